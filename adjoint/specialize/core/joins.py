"""Joins the types of abstract values where paths meet, and converts the values to and from flat lists of IR values."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterable, Iterator

from adjoint.ir.builder import integer
from adjoint.ir.nodes import Value, identity, placeholder
from adjoint.ir.types import FLOAT, INT, Scalar
from adjoint.runtime.objects.structure import is_record_class
from adjoint.specialize.core import lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.values import (
    FLOATING,
    KIND_OF,
    KINDS,
    UNBOUND,
    Abstract,
    Choice,
    Const,
    Dynamic,
    Failure,
    Lazy,
    Number,
    Ref,
    Row,
    State,
    Struct,
    Typed,
    as_typed,
    wrap,
)

# Beyond these, a value becomes Dynamic. That also ends the growth of types in loops.
MOST_OPTIONS, MOST_TYPE_DEPTH = 8, 12
# With pools, the instances of this many classes do not count as options.
MOST_CLASSES = 24


def type_of(cx: Context, value: Abstract, before: State, repeats: bool = False, depth: int = 0) -> lattice.ValueType:
    """The type of a value that leaves a region entered in the state `before`. If the region `repeats`, its
    objects are made anew each time, and so cannot be known by their sites."""
    state = cx.heap.state

    def inside(item: Abstract) -> lattice.ValueType:
        with cx.heap.setting(state=state):
            return type_of(cx, item, before, repeats, depth + 1)

    match value:
        case Const():
            by_value = isinstance(value.value, str | int | float | complex) or as_typed(value)
            return lattice.Known((type(value.value), repr(value.value) if by_value else id(value.value)), value)
        case Lazy():
            return lattice.Known(value, value)
        case Typed():
            return lattice.Leaf(value.value.type, value.weak)
        case Number():
            return lattice.Numbers(value.kinds)
        case Dynamic():
            return lattice.Boxed(value.cls)
        case Row():
            return lattice.Rows(value.cls, value.family)
        case Choice():
            return join_all(cx, map(inside, value.options.values()))
        case _ if depth > MOST_TYPE_DEPTH:
            return lattice.Boxed()
        case Struct():
            return lattice.Record(value.cls, value.keys, tuple(map(inside, value.items)))
    inner = value not in before and value not in cx.entry.origins
    known = lattice.Known(value, value, inner, lambda: inside(cx.heap.held(state, value) or UNBOUND))
    return freeze(cx, known) if inner and repeats else known


def freeze(cx: Context, value_type: lattice.Known | lattice.Frozen) -> lattice.ValueType:
    if isinstance(value_type, lattice.Frozen):
        return value_type
    assert isinstance(value_type.value, Ref) and value_type.content
    content = value_type.content()
    # An object that holds another of its class may be the head of a chain of any length.
    is_linked = cx.has_pools and is_record_class(cls := value_type.value.cls) and lattice.nests(content, cls)
    if not isinstance(content, lattice.Record) or is_linked:
        cx.heap.escape(value_type.value)
    return lattice.Frozen(cx.heap.sites_of(value_type.value), content)


def _is_sentinel(value_type: lattice.ValueType) -> bool:
    """Whether a type stands for something that is no Python object, and so cannot be boxed."""
    return (
        isinstance(value_type, lattice.Known)
        and value_type.value is UNBOUND
        or isinstance(value_type, lattice.Record)
        and value_type.cls is Failure
    )


def join(cx: Context, first: lattice.ValueType, second: lattice.ValueType) -> lattice.ValueType:
    if first == second:
        return first
    first, second = (type_of(cx, cx.force(s.value), cx.heap.state) if _is_lazy(s) else s for s in (first, second))  # type: ignore[union-attr]
    found = list(lattice.options(first))
    for option in lattice.options(second):
        if option not in found:
            for k, other in enumerate(found):
                if merged := _merge(cx, other, option):
                    found[k] = merged
                    break
            else:
                found.append(option)
    if len(found) > MOST_OPTIONS and cx.has_pools:
        # As rows, the objects of one class are one option.
        if virtual := list(lattice.objects_in(lattice.Either(tuple(found)))):
            cx.heap.escape(*virtual)
    instances = min(sum(map(_is_instance, found)), MOST_CLASSES) if cx.has_pools and len(found) > MOST_OPTIONS else 0
    if len(found) - instances > MOST_OPTIONS or lattice.Boxed() in found:
        found = [lattice.Boxed(), *filter(_is_sentinel, found)]
    return found[0] if len(found) == 1 else lattice.Either(tuple(found))


def _is_instance(value_type: lattice.ValueType) -> bool:
    """Whether an option is an instance of a class, or a method that is bound to one."""
    match value_type:
        case lattice.Record(cls=types.MethodType, items=(_, held)) | lattice.Frozen(content=held):
            return _is_instance(held)
    return isinstance(value_type, lattice.Rows | lattice.Record) and is_record_class(value_type.cls)


def join_all(cx: Context, value_types: Iterable[lattice.ValueType]) -> lattice.ValueType:
    return functools.reduce(functools.partial(join, cx), value_types)


def _is_lazy(value_type: lattice.ValueType) -> bool:
    return isinstance(value_type, lattice.Known) and isinstance(value_type.value, Lazy)


def _kinds(value_type: lattice.ValueType) -> frozenset[int] | None:
    if isinstance(value_type, lattice.Leaf) and (value_type.type, value_type.weak) in KIND_OF:
        assert isinstance(value_type.type, Scalar)
        return frozenset([KIND_OF[value_type.type, value_type.weak]])
    return value_type.kinds if isinstance(value_type, lattice.Numbers) else None


def _object_class(value_type: lattice.ValueType) -> type | None:
    if isinstance(value_type, lattice.Known) and isinstance(value_type.value, Ref):
        return value_type.value.cls
    return value_type.content.cls if isinstance(value_type, lattice.Frozen) else None


def _merge(cx: Context, first: lattice.ValueType, second: lattice.ValueType) -> lattice.ValueType | None:
    """One type for both, if that needs no tag of its own."""
    first, second = lattice.as_leaf(first), lattice.as_leaf(second)
    if first == second:
        return first
    if (ours := _kinds(first)) and (theirs := _kinds(second)):
        return lattice.Numbers(ours | theirs)
    if isinstance(first, lattice.Rows) and isinstance(second, lattice.Rows) and first.cls is second.cls:
        if isinstance(first.family, int):
            cx.schema.unite(first.family, second.family, functools.partial(join, cx))
            return first
    if isinstance(first, lattice.Record) and isinstance(second, lattice.Record) and first.cls is second.cls:
        if is_record_class(first.cls):
            keys = tuple(dict.fromkeys(first.keys + second.keys))
            first, second = (_with_keys(cx, record, keys) for record in (first, second))
        if first.keys == second.keys and len(first.items) == len(second.items):
            if first.cls is not types.MethodType or first.items[0] == second.items[0]:
                return lattice.Record(
                    first.cls, first.keys, tuple(join(cx, a, b) for a, b in zip(first.items, second.items))
                )
    if _object_class(first) and _object_class(first) is _object_class(second):
        if any(
            isinstance(value_type, lattice.Frozen) or isinstance(value_type, lattice.Known) and value_type.inner
            for value_type in (first, second)
        ):
            ours_, theirs_ = freeze(cx, first), freeze(cx, second)  # type: ignore[arg-type]
            assert isinstance(ours_, lattice.Frozen) and isinstance(theirs_, lattice.Frozen)
            content = _merge(cx, ours_.content, theirs_.content)
            if isinstance(content, lattice.Record):
                return lattice.Frozen(ours_.sites | theirs_.sites, content)
    return None


def _with_keys(cx: Context, record: lattice.Record, keys: tuple[str, ...]) -> lattice.Record:
    held = dict(zip(record.keys, record.items))
    return lattice.Record(record.cls, keys, tuple(held.get(key) or type_of(cx, UNBOUND, {}) for key in keys))


def flatten(cx: Context, value: Abstract, value_type: lattice.ValueType) -> list[Value]:
    """The IR values that carry `value` as a `value_type`, which is at least as wide as its own."""
    if isinstance(value_type, lattice.Known):
        return []
    value = cx.force(value)
    if isinstance(value, Choice):
        return _flatten_choice(cx, value, value_type)
    match value_type:
        case lattice.Boxed():
            return [cx.as_object(value)]
        case lattice.Either():
            return _place(cx, value_type, integer(index := _option_for(cx, value, value_type)), {index: value})
        case lattice.Frozen():
            assert isinstance(value, Ref)
            cx.heap.frozen[value] = value_type.sites
            return flatten(cx, cx.heap.held(cx.heap.state, value) or cx.heap.content(value), value_type.content)
        case lattice.Record():
            assert isinstance(value, Struct)
            items = value.items
            if value.keys != value_type.keys:
                items = tuple(dict(zip(value.keys, items)).get(key, UNBOUND) for key in value_type.keys)
            return [leaf for item, part in zip(items, value_type.items) for leaf in flatten(cx, item, part)]
    if isinstance(value, Row):
        return [value.index]
    if isinstance(value, Number):
        return [value.real, value.whole, value.tag]
    typed = as_typed(value)
    assert typed is not None
    if isinstance(value_type, lattice.Leaf):
        return [typed.value]
    assert isinstance(typed.value.type, Scalar)
    kind = KIND_OF[typed.value.type, typed.weak]
    whole = integer(0) if kind & FLOATING else cx.cast(typed.value, INT.dtype)
    return [cx.cast(typed.value, FLOAT.dtype), whole, integer(kind)]


def _option_for(cx: Context, value: Abstract, value_type: lattice.Either) -> int:
    own = type_of(cx, value, cx.heap.state)
    if own in value_type.options:
        return value_type.options.index(own)
    for index, option in enumerate(value_type.options):
        if _is_within(cx, own, option):
            return index
    return value_type.options.index(lattice.Boxed())


def _is_within(cx: Context, value_type: lattice.ValueType, wider: lattice.ValueType) -> bool:
    if (
        isinstance(wider, lattice.Frozen)
        and isinstance(value_type, lattice.Known)
        and _object_class(value_type) is wider.content.cls
    ):
        frozen = freeze(cx, value_type)
        return isinstance(frozen, lattice.Frozen) and _merge(cx, wider.content, frozen.content) is not None
    return not isinstance(wider, lattice.Known) and _merge(cx, wider, value_type) is not None


def _place(cx: Context, value_type: lattice.Either, tag: Value, values: dict[int, Abstract]) -> list[Value]:
    (types, places), leaves = lattice.arrangement(value_type), {0: tag}
    for index, value in sorted(values.items()):
        for place, leaf in zip(places[index], flatten(cx, value, value_type.options[index]), strict=True):
            if identity(other := leaves.setdefault(place, leaf)) != identity(leaf):
                leaves[place] = cx.map("where", cx.map("equal", tag, index), leaf, other)
    return [leaves.get(place) or placeholder(type) for place, type in enumerate(types)]


def _flatten_choice(cx: Context, choice: Choice, value_type: lattice.ValueType) -> list[Value]:
    if isinstance(value_type, lattice.Either):
        tags = {tag: _option_for(cx, option, value_type) for tag, option in choice.options.items()}
        if len(set(tags.values())) == len(tags) and lattice.Boxed() not in value_type.options:
            new_tag = choice.tag
            for old, new in tags.items():
                if old != new:
                    new_tag = cx.map("where", cx.map("equal", choice.tag, old), integer(new), new_tag)
            return _place(cx, value_type, new_tag, {tags[tag]: option for tag, option in choice.options.items()})

    def chain(pairs: list[tuple[int, Abstract]]) -> list[Value]:
        (tag, option), *rest = pairs
        if not rest:
            return flatten(cx, option, value_type)
        return cx.branch(cx.map("equal", choice.tag, tag), lambda: flatten(cx, option, value_type), lambda: chain(rest))

    return chain(list(choice.options.items()))


def rebuild(cx: Context, value_type: lattice.ValueType, leaves: Iterator[Value]) -> Abstract:
    """The inverse of `flatten`."""
    match value_type:
        case lattice.Known():
            return value_type.value
        case lattice.Leaf():
            return wrap(next(leaves), value_type.weak)
        case lattice.Numbers():
            real, whole, tag = next(leaves), next(leaves), next(leaves)
            return Number(tag, value_type.kinds, real, whole)
        case lattice.Rows():
            return Row(next(leaves), value_type.cls, value_type.family)
        case lattice.Boxed():
            return Dynamic(next(leaves), value_type.cls)
        case lattice.Record():
            return Struct(
                value_type.cls, tuple(rebuild(cx, item, leaves) for item in value_type.items), value_type.keys
            )
        case lattice.Either():
            types, places = lattice.arrangement(value_type)
            held = [next(leaves) for _ in types]
            options = (rebuild(cx, one, map(held.__getitem__, own)) for one, own in zip(value_type.options, places))
            return Choice(held[0], dict(enumerate(options)))
    ref = Ref(cx.site(), value_type.content.cls)
    cx.heap.frozen[ref] = value_type.sites
    cx.heap.state[ref] = rebuild(cx, value_type.content, leaves)
    return ref


def instance(cx: Context, number: Number, kind: int) -> Abstract:
    """A `Number` on a path where it is of the given kind."""
    type, weak = KINDS[kind]
    return wrap(number.real if kind & FLOATING else cx.cast(number.whole, type.dtype), weak)
