"""The types of abstract values. A value of a given type passes through a region as a flat list of IR values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import field
from typing import Any

from adjoint.ir.nodes import Value
from adjoint.ir.types import FLOAT, INT, OBJECT, Scalar, Type
from adjoint.specialize.core.values import FLOATING, Const, Dynamic, Lazy, Ref, Struct, Typed, as_typed, wrap
from adjoint.support.immutable import immutable

# Up to this many options of an `Either` each have leaves of their own, and so an activity of their own.
MOST_APART = 3


@immutable
class Known:
    """One constant, one virtual object or one unread part of an argument. `inner`: made inside the region."""

    key: Any
    value: Const | Ref | Lazy = field(compare=False)
    inner: bool = field(default=False, compare=False)
    content: Callable[[], ValueType] | None = field(default=None, compare=False)


@immutable
class Leaf:
    type: Type
    weak: bool


@immutable
class Numbers:
    kinds: frozenset[int]


@immutable
class Record:
    cls: type
    keys: Any
    items: tuple[ValueType, ...]


@immutable
class Frozen:
    """Any of several virtual objects, passed by value. That is right as long as nobody writes to one of them."""

    sites: frozenset[int]
    content: Record


@immutable
class Either:
    options: tuple[ValueType, ...]


@immutable
class Boxed:
    cls: type | None = None


@immutable
class Rows:
    cls: type
    family: Any = None


ValueType = Known | Leaf | Numbers | Record | Frozen | Either | Boxed | Rows


def options(value_type: ValueType) -> tuple[ValueType, ...]:
    return value_type.options if isinstance(value_type, Either) else (value_type,)


def as_leaf(value_type: ValueType) -> ValueType:
    if isinstance(value_type, Known) and (typed := as_typed(value_type.value)):
        return Leaf(typed.value.type, typed.weak)
    return value_type


def leaf_types(value_type: ValueType) -> list[Type]:
    match value_type:
        case Leaf():
            return [value_type.type]
        case Numbers():
            return [FLOAT, INT, INT]
        case Rows():
            return [INT]
        case Boxed():
            return [OBJECT]
        case Record():
            return [type for item in value_type.items for type in leaf_types(item)]
        case Frozen():
            return leaf_types(value_type.content)
        case Either():
            return arrangement(value_type)[0]
    return []


def arrangement(value_type: Either) -> tuple[list[Type], list[list[int]]]:
    """The types of the leaves, of which the first is the tag; and for each option, the numbers of its own.

    Many options share their scalars, or the code that stores each of them would grow with the number of all.
    """
    types: list[Type] = [INT]
    shares, common, places = len(value_type.options) > MOST_APART, defaultdict[Type, list[int]](list), []
    for option in value_type.options:
        free, own = {type: iter(tuple(numbers)) for type, numbers in common.items()}, []
        for type in leaf_types(option):
            own.append(next(free.get(type, iter(())), len(types)))
            if own[-1] == len(types):
                types.append(type)
                common[type] += own[-1:] if shares and isinstance(type, Scalar) else []
        places.append(own)
    return types, places


def is_whole(value_type: Leaf | Numbers) -> bool:
    if isinstance(value_type, Numbers):
        return not any(kind & FLOATING for kind in value_type.kinds)
    return isinstance(value_type.type, Scalar) and value_type.type.dtype.kind in "ib"


def holds_record(value_type: ValueType, cls: type) -> bool:
    if isinstance(value_type, Frozen):
        return holds_record(value_type.content, cls)
    return isinstance(value_type, Record) and value_type.cls is cls or nests(value_type, cls)


def nests(value_type: ValueType, cls: type) -> bool:
    """Whether a part of a type holds an instance of a class by value."""
    parts = (
        value_type.items
        if isinstance(value_type, Record)
        else value_type.options
        if isinstance(value_type, Either)
        else ()
    )
    return any(holds_record(part, cls) for part in parts)


def objects_in(value_type: ValueType) -> Iterator[Ref]:
    match value_type:
        case Known(value=Ref() as ref):
            yield ref
        case Record(items=parts) | Either(options=parts):
            for part in parts:
                yield from objects_in(part)
        case Frozen():
            yield from objects_in(value_type.content)


@immutable
class Layout:
    """The keys of a packed list: the type of its items, or None while nothing has been put in."""

    item: ValueType | None

    @property
    def types(self) -> list[Type]:
        return leaf_types(self.item) if self.item else []


def packed_contents(layout: Layout, size: Value, columns: Sequence[Value]) -> Struct:
    held = [Typed(column) if column.is_array else Dynamic(column, list) for column in columns]
    return Struct(list, (wrap(size, True), *held), layout)


def outside_contents(column: Value, weak: bool, size: Value) -> Struct:
    """The contents of a long list of numbers that is only read, and so can come in as an array."""
    return packed_contents(Layout(Leaf(Scalar(column.dtype), weak)), size, [column])
