"""The types of abstract values. A value of a given type passes through a region as a flat list of IR values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from adjoint.ir.nodes import Value
from adjoint.ir.types import FLOAT, INT, OBJECT, Scalar, Type
from adjoint.specialize.core.values import Const, Dynamic, Lazy, Ref, Struct, Typed, as_typed, wrap


@dataclass(frozen=True, slots=True)
class Known:
    """One constant, one virtual object or one unread part of an argument. `inner`: made inside the region."""

    key: Any
    value: Const | Ref | Lazy = field(compare=False)
    inner: bool = field(default=False, compare=False)
    content: Callable[[], Shape] | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Leaf:
    type: Type
    weak: bool


@dataclass(frozen=True, slots=True)
class Numbers:
    kinds: frozenset[int]


@dataclass(frozen=True, slots=True)
class Record:
    cls: type
    keys: Any
    items: tuple[Shape, ...]


@dataclass(frozen=True, slots=True)
class Frozen:
    """Any of several virtual objects, passed by value. That is right as long as nobody writes to one of them."""

    sites: frozenset[int]
    content: Record


@dataclass(frozen=True, slots=True)
class Either:
    options: tuple[Shape, ...]


@dataclass(frozen=True, slots=True)
class Boxed:
    cls: type | None = None


Shape = Known | Leaf | Numbers | Record | Frozen | Either | Boxed


def options(shape: Shape) -> tuple[Shape, ...]:
    return shape.options if isinstance(shape, Either) else (shape,)


def as_leaf(shape: Shape) -> Shape:
    if isinstance(shape, Known) and (typed := as_typed(shape.value)):
        return Leaf(typed.value.type, typed.weak)
    return shape


def leaf_types(shape: Shape) -> list[Type]:
    match shape:
        case Leaf():
            return [shape.type]
        case Numbers():
            return [FLOAT, INT, INT]
        case Boxed():
            return [OBJECT]
        case Record():
            return [type for item in shape.items for type in leaf_types(item)]
        case Frozen():
            return leaf_types(shape.content)
        case Either():
            return [INT, *(type for option in shape.options for type in leaf_types(option))]
    return []


def objects_in(shape: Shape) -> Iterator[Ref]:
    match shape:
        case Known(value=Ref() as ref):
            yield ref
        case Record(items=parts) | Either(options=parts):
            for part in parts:
                yield from objects_in(part)
        case Frozen():
            yield from objects_in(shape.content)


@dataclass(frozen=True, slots=True)
class Layout:
    """The keys of a packed list: the shape of its items, or None while nothing has been put in."""

    item: Shape | None

    @property
    def types(self) -> list[Type]:
        return leaf_types(self.item) if self.item else []


def packed_contents(layout: Layout, size: Value, columns: Sequence[Value]) -> Struct:
    held = [Typed(column) if column.is_array else Dynamic(column, list) for column in columns]
    return Struct(list, (wrap(size, True), *held), layout)


def outside_contents(column: Value, weak: bool, size: Value) -> Struct:
    """The contents of a long list of numbers that is only read, and so can come in as an array."""
    return packed_contents(Layout(Leaf(Scalar(column.dtype), weak)), size, [column])
