"""Converts between abstract values and real Python objects, and calls Python functions on them."""

from __future__ import annotations

import dis
import functools
import types
from typing import Any

from adjoint.ir.nodes import Constant, Value
from adjoint.ir.operations import Foreign, Role
from adjoint.ir.types import BOOL, OBJECT, Type
from adjoint.runtime.checks import attempt
from adjoint.runtime.objects import structure
from adjoint.specialize.core import control, exceptions, joins, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.lookup import find_member
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import (
    ITERATORS,
    NONE,
    UNBOUND,
    Abstract,
    Args,
    Choice,
    Const,
    Dynamic,
    Kwargs,
    Lazy,
    Number,
    Ref,
    Row,
    Struct,
    Typed,
    as_typed,
    is_none,
)
from adjoint.specialize.heap import packing
from adjoint.specialize.pools import objects, symbols

Copies = dict[Ref, Value]


def box(cx: Context, value: Abstract, copies: Copies | None = None) -> Value:
    """A value as a Python object.

    A virtual mutable object escapes, unless the caller passes `copies`, promising that nobody writes to or keeps
    what it gets, or that nothing runs afterwards.
    """
    if isinstance(value, Lazy):
        value = cx.force(value)
    match value:
        case Const():
            return Constant(value.value)
        case Dynamic():
            return value.value
        case Typed():
            return cx.box(value.value, weak=value.weak)
        case Choice() | Number():
            boxed = control.split(
                cx, value, lambda one: Dynamic(box(cx, one, None if copies is None else dict(copies)))
            )
            assert isinstance(boxed, Dynamic)
            return boxed.value
        case Row():
            return symbols.boxed(cx, value)
        case Struct():
            return _build(cx, value, copies)
    assert isinstance(value, Ref)
    if copies is None or value.cls in ITERATORS or _changes_when_shown(value.cls):
        # What a real object holds is real too. Finding that out link by link would take a restart for each.
        cx.heap.escape(*([value] if cx.has_pools or value.cls in ITERATORS else cx.heap.reachable(value)))
    original = cx.heap.originals.get(value, value)
    if original in cx.entry.origins:
        return cx.entry.boxed(*cx.entry.origins[original])
    if value not in copies and cx.heap.is_packed(value):
        copies[value] = packing.real_copy(cx, value).value
    elif value not in copies:
        copies[value] = Constant(UNBOUND)
        copies[value] = _build(cx, cx.heap.content(value), copies)
    elif isinstance(copies[value], Constant):
        cx.heap.escape(value)
    return copies[value]


def _changes_when_shown(cls: type) -> bool:
    """Whether printing or comparing an instance may set an attribute, by way of any members of its class."""
    names = ["__repr__", "__str__", "__format__", "__lt__", "__gt__", "__eq__"]
    for name in names:
        member = find_member(cls, name)
        code = getattr(member.fget if type(member) is property else member, "__code__", None)
        if type(member) is functools.cached_property or code and dis.opmap["STORE_ATTR"] in code.co_code[::2]:
            return True
        names += [other for other in code.co_names if other not in names] if code else ()
    return False


def _build(cx: Context, struct: Struct, copies: Copies | None) -> Value:
    if struct.cls is types.FunctionType:
        origin, defaults, keywords, *cells = struct.items
        if isinstance(origin, Lazy):
            for cell in cells if copies is None else ():
                box(cx, cell)
            return cx.entry.boxed(origin.path, origin.sample)
        shared = [Constant(struct.keys.code.thing), Constant(struct.keys.namespace.thing)]
        parts = [box(cx, item, copies) for item in (defaults, keywords, *cells)]
        return cx.foreign(structure.build_function, shared + parts, [OBJECT], Role.MOVES, pure=True)[0]
    if issubclass(struct.cls, tuple | slice) and (known := constant(cx, struct, force=False)):
        return Constant(known.value)
    for k, item in enumerate(struct.items):
        if isinstance(item, Choice) and UNBOUND in item.options.values():

            def one(option: Abstract) -> Dynamic:
                items = (*struct.items[:k], option, *struct.items[k + 1 :])
                return Dynamic(_build(cx, Struct(struct.cls, items, struct.keys), copies and dict(copies)))

            return box(cx, control.split(cx, item, one, numbers=False))
    keys = struct.keys and tuple(key for key, item in zip(struct.keys, struct.items) if item is not UNBOUND)
    parts = [box(cx, item, copies) for item in struct.items if item is not UNBOUND]
    return cx.foreign(structure.build, [Constant(struct.cls), Constant(keys), *parts], [OBJECT], Role.MOVES, pure=True)[
        0
    ]


def constant(cx: Context, value: Abstract, force: bool = True, demand: bool = False) -> Const | None:
    """The Python object for a value that is known in full. With `demand`, integer parameters are specialized on."""
    value = cx.force(value) if force else value
    if isinstance(value, Const):
        return None if value is UNBOUND else value
    if demand and isinstance(value, Typed) and value.value.is_scalar and value.value.dtype.kind in "iu":
        return cx.entry.fix(value.value)
    if isinstance(value, Ref) and value.cls is list and force and not cx.heap.is_packed(value):
        # The list counts as read only if its contents turn out to be of use.
        found = constant(cx, cx.heap.held(cx.heap.state, value) or UNBOUND, force, demand)
        cx.heap.touched.update([value] if found else [])
        return found
    if isinstance(value, Struct) and issubclass(value.cls, tuple | slice | range | list):
        items = []
        for item in value.items:
            if (known := constant(cx, item, force, demand)) is None:
                return None
            items.append(known.value)
        return Const(structure.build(value.cls, None, *items))
    return None


def lift(cx: Context, thing: Any) -> Abstract:
    """The abstract value of an object that was computed at compile time."""
    if isinstance(thing, tuple):
        return Struct(type(thing), tuple(lift(cx, item) for item in thing))
    if isinstance(thing, slice | range):
        return Struct(type(thing), (Const(thing.start), Const(thing.stop), Const(thing.step)))
    if type(thing) is list:
        return allocate(cx, Struct(list, tuple(lift(cx, item) for item in thing)))
    return Const(thing)


def allocate(cx: Context, content: Struct) -> Ref | Dynamic | Row:
    """A new mutable object: virtual, unless an earlier attempt saw it escape."""
    ref = cx.new_ref(content.cls)
    if cx.has_pools and (row := objects.allocate(cx, ref, content)):
        return row
    if ref.site in cx.facts.heap:
        made = _build(cx, content, None)
        assert isinstance(made.op, Foreign)
        made.op.pure = False
        return Dynamic(made, content.cls)
    cx.heap.state[ref] = packing.pack(cx, ref, content.items) if ref.site in cx.facts.packed else content
    return ref


def update(cx: Context, ref: Ref, content: Struct) -> None:
    """Change a virtual object. One from outside is written through at once, so that an exception loses nothing."""
    cx.require_writable(ref)
    if cx.has_pools:
        objects.note_write(cx, ref)
    original = cx.heap.originals.get(ref, ref)
    if original in cx.entry.origins:
        if cx.facts.dynamic:
            cx.heap.escape(ref)
        cx.entry.exposed = True
        cx.entry.written.add(original)
        if not cx.has_pools:
            _write_through(cx, cx.entry.boxed(*cx.entry.origins[original]), cx.heap.content(ref), content)
    cx.heap.state[ref] = content


def refill(cx: Context, target: Ref | Dynamic | Row, content: Struct) -> None:
    """Replace all the contents of an object, virtual or real."""
    if isinstance(target, Ref):
        update(cx, target, content)
    else:
        cx.foreign(structure.refill, [box(cx, target), _build(cx, content, None)], [], Role.MOVES)


def _write_through(cx: Context, target: Value, old: Struct, new: Struct) -> None:
    def publish(item: Abstract) -> Value:
        if isinstance(item, Lazy):
            return cx.entry.boxed(item.path, item.sample)
        outside = isinstance(item, Ref) and cx.heap.originals.get(item, item) in cx.entry.origins
        return box(cx, item, {} if outside else None)

    # A dynamic operation's caller reads the object again, and finds derivatives by what it then holds.
    role = Role.MOVES if cx.facts.nested else Role.DISCARDS
    keys = ("cell_contents",) if new.cls in structure.CELLS else new.keys or range(len(new.items))
    if (
        len(new.items) < len(old.items)
        or any(item is UNBOUND for item in new.items)
        or new.cls is list
        and len(new.items) != len(old.items)
    ):
        whole = Struct(
            new.cls, tuple(item if item is UNBOUND else Dynamic(publish(item)) for item in new.items), new.keys
        )
        cx.foreign(structure.refill, [target, _build(cx, whole, None)], [], role)
        return
    put = new.cls.__setitem__ if new.cls in (list, dict) else structure.set_field  # type: ignore[attr-defined]
    for k, (key, item) in enumerate(zip(keys, new.items)):
        if k >= len(old.items) or old.items[k] is not item:
            cx.foreign(put, [target, Constant(key), publish(item)], [], role)


def foreign(
    cx: Context,
    function: Any,
    args: Args,
    result: lattice.ValueType | None,
    role: Role,
    kwargs: Kwargs | None = None,
) -> Abstract:
    """Call a Python function that is known to play `role` and to give a result of a known type, or else None."""
    copies: Copies | None = None if role is Role.MOVES else {}

    def operand(value: Abstract) -> Value:
        typed = as_typed(cx.force(value))
        plain = typed and copies is not None and (typed.value.is_array or typed.weak)
        return typed.value if typed and plain else box(cx, value, copies)

    operands = [operand(value) for value in (*args, *(kwargs or {}).values())]
    keywords = tuple(kwargs or ())
    leaves: list[Type] = lattice.leaf_types(result) if result else []
    unpacks = isinstance(result, lattice.Record)
    if not exceptions.catches_computations(cx):
        results = cx.foreign(function, operands, leaves, role, unpacks=unpacks, keywords=keywords)
    else:
        failed, outcome = cx.foreign(
            attempt, [Constant(function), *operands], [BOOL, OBJECT], role, unpacks=True, keywords=keywords
        )
        control.branch(cx, failed, lambda: exceptions.throw(cx, Dynamic(outcome)))
        results = cx.foreign(structure.same, [outcome], leaves, role, unpacks=unpacks, pure=True)
    return joins.rebuild(cx, result, iter(results)) if result else NONE


def look(cx: Context, function: Any, args: Args, type: Type = BOOL) -> Abstract:
    """Call a function that only looks at its arguments, and gives one of Python's numbers."""
    return foreign(cx, function, args, lattice.Leaf(type, True), Role.DISCARDS)


def unbox(cx: Context, value: Abstract, type: Type, weak: bool = False) -> Typed:
    """A Dynamic value that is known to hold a scalar or array of the given type."""
    return Typed(cx.unbox(box(cx, value), type), weak)


def static(cx: Context, value: Abstract) -> Any:
    """The Python object for a value that the call being specialized needs to know now."""
    known = NONE if is_none(value) else constant(cx, value, demand=True)
    if known is None:
        raise Decline
    return known.value
