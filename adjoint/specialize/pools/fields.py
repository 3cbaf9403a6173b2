"""Reads and writes the fields of rows. A field's type covers all that is put in it, with a column for each leaf.

What is stored differs from what the program holds: a string or an array is a number, and a small object that is never
changed is a `Struct` of its attributes.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Iterator

import numpy as np

from adjoint.ir.builder import integer
from adjoint.ir.nodes import Value
from adjoint.ir.types import Scalar
from adjoint.runtime.objects.structure import is_record_class
from adjoint.specialize.core import control, joins, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.signals import Unpoolable
from adjoint.specialize.core.values import (
    FLOATING,
    Abstract,
    Choice,
    Const,
    Dynamic,
    Lazy,
    Number,
    Ref,
    Row,
    Struct,
    Typed,
    class_of,
    is_array,
)
from adjoint.specialize.pools import arrays, memory, symbols

# An object with more attributes than this is stored by reference.
MOST_BY_VALUE = 4
_COMPOSITES = tuple, slice, range, types.MethodType, types.FunctionType, functools.partial, dict


def read(cx: Context, family: int, name: str, row: Value) -> Abstract | None:
    """None if nothing is ever put in the field."""
    if (value_type := cx.schema.type_of(family, name)) is None:
        return None
    leaves = (memory.load(cx, column, row) for column in columns_of(cx, family, name, value_type))
    return loaded(cx, joins.rebuild(cx, value_type, leaves))


def write(cx: Context, family: int, name: str, row: Value, value: Abstract) -> None:
    value = stored(cx, value)
    value_type = admit(cx, family, name, joins.type_of(cx, value, cx.heap.state))
    for column, leaf in zip(columns_of(cx, family, name, value_type), joins.flatten(cx, value, value_type)):
        memory.store(cx, column, row, leaf)


def admit(cx: Context, family: int, name: str, value_type: lattice.ValueType) -> lattice.ValueType:
    """Widen a field to hold a type too, and give its type then."""
    cx.schema.widen(family, name, _general(cx, value_type), functools.partial(joins.join, cx))
    wide = cx.schema.type_of(family, name)
    _scalars(wide)
    assert wide is not None
    return wide


def _scalars(value_type: lattice.ValueType | None) -> list[Scalar]:
    """The types of a field's columns."""
    leaves = lattice.leaf_types(value_type) if value_type else []
    scalars = [type for type in leaves if isinstance(type, Scalar)]
    if value_type is None or len(scalars) < len(leaves):
        raise Unpoolable("a field or a container holds values of too many kinds")
    return scalars


def columns_of(cx: Context, family: int, name: str, value_type: lattice.ValueType) -> Iterator[Value]:
    pool = memory.pool_of(cx, family)
    for leaf, type in enumerate(_scalars(value_type)):
        yield pool.column(name, type, leaf)


def _general(cx: Context, value_type: lattice.ValueType) -> lattice.ValueType:
    """A constant number stands for any of its class, which saves an attempt."""
    match value_type:
        case lattice.Record():
            items = tuple(_general(cx, item) for item in value_type.items)
            return lattice.Record(value_type.cls, value_type.keys, items)
        case lattice.Either():
            return joins.join_all(cx, [_general(cx, option) for option in value_type.options])
    return lattice.as_leaf(value_type)


def stored(cx: Context, value: Abstract, within: tuple[type, ...] = ()) -> Abstract:
    """A value as columns hold it. It is a part of instances of the classes `within`, which are stored by value."""
    value = cx.force(value)
    if _is_plain(value):
        return value
    match value:
        case Choice():
            return control.split(cx, value, lambda one: stored(cx, one, within), numbers=False)
        case Typed():
            return arrays.stored(cx, value.value)
        case Const() | Dynamic() if class_of(value) is str or symbols.is_generator(class_of(value)):
            return symbols.numbered(cx, value)
        case Struct(items=(Lazy(), *_)) if value.cls is types.FunctionType:
            return value
        case Struct() if issubclass(value.cls, _COMPOSITES):
            return Struct(value.cls, tuple(stored(cx, item, within) for item in value.items), value.keys)
        case Ref():
            return _stored_object(cx, value, within)
    raise Unpoolable(f"a {(class_of(value) or object).__name__} is kept in an object")


def _is_plain(value: Abstract) -> bool:
    if isinstance(value, Choice):
        return all(map(_is_plain, value.options.values()))
    if isinstance(value, Const):
        return type(value.value) is not str and not (type(value.value) is int and abs(value.value) >= 2**63)
    return isinstance(value, Row | Number | Typed) and not is_array(value)


def values_site(cx: Context) -> int:
    """The site of all objects that have been read by value."""
    return cx.facts.sites.setdefault("by value", len(cx.facts.sites) + 1)


def _stored_object(cx: Context, ref: Ref, within: tuple[type, ...]) -> Abstract:
    heap, content = cx.heap, cx.heap.held(cx.heap.state, ref)
    if is_record_class(ref.cls) and ref.cls not in cx.schema.identities and isinstance(content, Struct):
        is_small = len(content.items) <= MOST_BY_VALUE and not {list, dict} & set(map(class_of, content.items))
        if is_small and ref.cls not in within and ref not in cx.columns.unfinished:
            heap.frozen[ref] = heap.sites_of(ref)
            cx.schema.by_value.setdefault(ref.cls, set()).update(heap.frozen[ref])
            items = tuple(stored(cx, item, (*within, ref.cls)) for item in heap.content(ref).items)
            return Struct(ref.cls, items, content.keys)
    if ref in heap.originals:
        # The private copy of an active argument is one object for the whole derivative, and stays virtual.
        return ref
    sites = heap.sites_of(ref)
    places = [cx.schema.places[site] for site in sites if site in cx.schema.places]
    if ref in cx.entry.origins or not places or not isinstance(content, Struct) or heap.is_packed(ref):
        heap.escape(ref)
    cx.schema.pool(sites, ref.cls, early=ref in cx.columns.unfinished)
    if not cx.schema.revised or ref in cx.columns.moving:
        heap.escape(ref)
    # This attempt's code is now wrong, but it goes on with a copy, to learn what else it can.
    with cx.columns.setting(moving=cx.columns.moving | {ref}):
        return cx.new_row(content, places[0])


def loaded(cx: Context, value: Abstract) -> Abstract:
    """The inverse of `stored`."""
    match value:
        case Row(cls=np.ndarray):
            return arrays.loaded(cx, value)
        case Row() if symbols.is_generator(value.cls):
            return Dynamic(symbols.boxed(cx, value), value.cls)
        case Const(value=arrays.Input() as given):
            return arrays.loaded_input(cx, given)
        case Choice() if _needs_code(value):
            return control.split(cx, value, functools.partial(loaded, cx), numbers=False)
        case Choice():
            return Choice(value.tag, {tag: loaded(cx, option) for tag, option in value.options.items()})
        case Struct():
            parts = Struct(value.cls, tuple(loaded(cx, item) for item in value.items), value.keys)
            if not is_record_class(value.cls) or issubclass(value.cls, _COMPOSITES):
                return parts
            ref = Ref(cx.site(), value.cls)
            cx.heap.frozen[ref], cx.heap.state[ref] = frozenset([values_site(cx)]), parts
            return ref
        case Number() if all(kind & FLOATING for kind in value.kinds):
            # No kind of it uses this leaf, so its column is never read, and is dropped.
            return Number(value.tag, value.kinds, value.real, integer(0))
    return value


def _needs_code(value: Abstract) -> bool:
    """Whether `loaded` emits anything, which must not run for an option that a `Choice` does not hold."""
    if isinstance(value, Choice | Struct):
        return any(map(_needs_code, value.options.values() if isinstance(value, Choice) else value.items))
    return class_of(value) in (np.ndarray, arrays.Input) or symbols.is_generator(class_of(value))
