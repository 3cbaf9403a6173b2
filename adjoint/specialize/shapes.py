"""The types of abstract values. Where paths meet, shapes are joined and values pass as flat lists of IR values."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from adjoint.ir.builder import integer
from adjoint.ir.nodes import Value, placeholder
from adjoint.ir.types import FLOAT, INT, OBJECT, Scalar, Type
from adjoint.runtime.objects.structure import is_record_class
from adjoint.specialize import boxing
from adjoint.specialize.context import Context, State
from adjoint.specialize.values import (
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
    Struct,
    Typed,
    as_typed,
    wrap,
)

# Beyond these, a value becomes Dynamic. That also ends the growth of shapes in loops.
MOST_OPTIONS, DEEPEST = 8, 12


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


def shape_of(cx: Context, value: Abstract, before: State, repeats: bool = False, depth: int = 0) -> Shape:
    """The shape of a value that leaves a region entered in the state `before`. If the region `repeats`, its
    objects are made anew each time, and so cannot be known by their sites."""
    state = cx.state

    def inside(item: Abstract) -> Shape:
        with cx.setting(state=state):
            return shape_of(cx, item, before, repeats, depth + 1)

    match value:
        case Const():
            by_value = isinstance(value.value, str | int | float | complex) or as_typed(value)
            return Known((type(value.value), repr(value.value) if by_value else id(value.value)), value)
        case Lazy():
            return Known(value, value)
        case Typed():
            return Leaf(value.value.type, value.weak)
        case Number():
            return Numbers(value.kinds)
        case Dynamic():
            return Boxed(value.cls)
        case Choice():
            return join_all(cx, map(inside, value.options.values()))
        case _ if depth > DEEPEST:
            return Boxed()
        case Struct():
            return Record(value.cls, value.keys, tuple(map(inside, value.items)))
    inner = value not in before and value not in cx.entry.origins
    known = Known(value, value, inner, lambda: inside(cx.held(state, value) or UNBOUND))
    return freeze(cx, known) if inner and repeats else known


def freeze(cx: Context, shape: Known | Frozen) -> Shape:
    if isinstance(shape, Frozen):
        return shape
    assert isinstance(shape.value, Ref) and shape.content
    content = shape.content()
    if not isinstance(content, Record):
        cx.escape(shape.value)
    return Frozen(cx.frozen.get(shape.value, frozenset([shape.value.site])), content)


def options(shape: Shape) -> tuple[Shape, ...]:
    return shape.options if isinstance(shape, Either) else (shape,)


def _is_marker(shape: Shape) -> bool:
    """Whether a shape stands for something that is no Python object, and so cannot be boxed."""
    return isinstance(shape, Known) and shape.value is UNBOUND or isinstance(shape, Record) and shape.cls is Failure


def join(cx: Context, first: Shape, second: Shape) -> Shape:
    if first == second:
        return first
    first, second = (shape_of(cx, cx.force(s.value), cx.state) if _is_lazy(s) else s for s in (first, second))  # type: ignore[union-attr]
    found = list(options(first))
    for option in options(second):
        if option not in found:
            for k, other in enumerate(found):
                if merged := _merge(cx, other, option):
                    found[k] = merged
                    break
            else:
                found.append(option)
    if len(found) > MOST_OPTIONS or Boxed() in found:
        found = [Boxed(), *filter(_is_marker, found)]
    return found[0] if len(found) == 1 else Either(tuple(found))


def join_all(cx: Context, shapes: Iterable[Shape]) -> Shape:
    return functools.reduce(functools.partial(join, cx), shapes)


def _is_lazy(shape: Shape) -> bool:
    return isinstance(shape, Known) and isinstance(shape.value, Lazy)


def as_leaf(shape: Shape) -> Shape:
    if isinstance(shape, Known) and (typed := as_typed(shape.value)):
        return Leaf(typed.value.type, typed.weak)
    return shape


def _kinds(shape: Shape) -> frozenset[int] | None:
    if isinstance(shape, Leaf) and (shape.type, shape.weak) in KIND_OF:
        assert isinstance(shape.type, Scalar)
        return frozenset([KIND_OF[shape.type, shape.weak]])
    return shape.kinds if isinstance(shape, Numbers) else None


def _object_class(shape: Shape) -> type | None:
    if isinstance(shape, Known) and isinstance(shape.value, Ref):
        return shape.value.cls
    return shape.content.cls if isinstance(shape, Frozen) else None


def _merge(cx: Context, first: Shape, second: Shape) -> Shape | None:
    """One shape for both, if that needs no tag of its own."""
    first, second = as_leaf(first), as_leaf(second)
    if first == second:
        return first
    if (ours := _kinds(first)) and (theirs := _kinds(second)):
        return Numbers(ours | theirs)
    if isinstance(first, Record) and isinstance(second, Record) and first.cls is second.cls:
        if is_record_class(first.cls):
            keys = tuple(dict.fromkeys(first.keys + second.keys))
            first, second = (_with_keys(cx, record, keys) for record in (first, second))
        if first.keys == second.keys and len(first.items) == len(second.items):
            if first.cls is not types.MethodType or first.items[0] == second.items[0]:
                return Record(first.cls, first.keys, tuple(join(cx, a, b) for a, b in zip(first.items, second.items)))
    if _object_class(first) and _object_class(first) is _object_class(second):
        if any(isinstance(shape, Frozen) or isinstance(shape, Known) and shape.inner for shape in (first, second)):
            ours_, theirs_ = freeze(cx, first), freeze(cx, second)  # type: ignore[arg-type]
            assert isinstance(ours_, Frozen) and isinstance(theirs_, Frozen)
            content = _merge(cx, ours_.content, theirs_.content)
            if isinstance(content, Record):
                return Frozen(ours_.sites | theirs_.sites, content)
    return None


def _with_keys(cx: Context, record: Record, keys: tuple[str, ...]) -> Record:
    held = dict(zip(record.keys, record.items))
    return Record(record.cls, keys, tuple(held.get(key) or shape_of(cx, UNBOUND, {}) for key in keys))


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


def flatten(cx: Context, value: Abstract, shape: Shape) -> list[Value]:
    """The IR values that carry `value` as one of the shape `shape`, which is at least as wide as its own."""
    if isinstance(shape, Known):
        return []
    value = cx.force(value)
    if isinstance(value, Choice):
        return _flatten_choice(cx, value, shape)
    match shape:
        case Boxed():
            return [boxing.box(cx, value)]
        case Either():
            return _place(cx, shape, integer(index := _option_for(cx, value, shape)), {index: value})
        case Frozen():
            assert isinstance(value, Ref)
            cx.frozen[value] = shape.sites
            return flatten(cx, cx.held(cx.state, value) or cx.content(value), shape.content)
        case Record():
            assert isinstance(value, Struct)
            items = value.items
            if value.keys != shape.keys:
                items = tuple(dict(zip(value.keys, items)).get(key, UNBOUND) for key in shape.keys)
            return [leaf for item, part in zip(items, shape.items) for leaf in flatten(cx, item, part)]
    if isinstance(value, Number):
        return [value.real, value.whole, value.tag]
    typed = as_typed(value)
    assert typed is not None
    if isinstance(shape, Leaf):
        return [typed.value]
    assert isinstance(typed.value.type, Scalar)
    kind = KIND_OF[typed.value.type, typed.weak]
    whole = integer(0) if kind & FLOATING else cx.cast(typed.value, INT.dtype)
    return [cx.cast(typed.value, FLOAT.dtype), whole, integer(kind)]


def _option_for(cx: Context, value: Abstract, shape: Either) -> int:
    own = shape_of(cx, value, cx.state)
    if own in shape.options:
        return shape.options.index(own)
    for index, option in enumerate(shape.options):
        if _is_within(cx, own, option):
            return index
    return shape.options.index(Boxed())


def _is_within(cx: Context, shape: Shape, wider: Shape) -> bool:
    if isinstance(wider, Frozen) and isinstance(shape, Known) and _object_class(shape) is wider.content.cls:
        frozen = freeze(cx, shape)
        return isinstance(frozen, Frozen) and _merge(cx, wider.content, frozen.content) is not None
    return not isinstance(wider, Known) and _merge(cx, wider, shape) is not None


def _place(cx: Context, shape: Either, tag: Value, values: dict[int, Abstract]) -> list[Value]:
    leaves = [tag]
    for index, option in enumerate(shape.options):
        leaves += flatten(cx, values[index], option) if index in values else map(placeholder, leaf_types(option))
    return leaves


def _flatten_choice(cx: Context, choice: Choice, shape: Shape) -> list[Value]:
    if isinstance(shape, Either):
        tags = {tag: _option_for(cx, option, shape) for tag, option in choice.options.items()}
        if len(set(tags.values())) == len(tags) and Boxed() not in shape.options:
            new_tag = choice.tag
            for old, new in tags.items():
                if old != new:
                    new_tag = cx.map("where", cx.map("equal", choice.tag, old), integer(new), new_tag)
            return _place(cx, shape, new_tag, {tags[tag]: option for tag, option in choice.options.items()})

    def chain(pairs: list[tuple[int, Abstract]]) -> list[Value]:
        (tag, option), *rest = pairs
        if not rest:
            return flatten(cx, option, shape)
        return cx.branch(cx.map("equal", choice.tag, tag), lambda: flatten(cx, option, shape), lambda: chain(rest))

    return chain(list(choice.options.items()))


def rebuild(cx: Context, shape: Shape, leaves: Iterator[Value]) -> Abstract:
    """The inverse of `flatten`."""
    match shape:
        case Known():
            return shape.value
        case Leaf():
            return wrap(next(leaves), shape.weak)
        case Numbers():
            real, whole, tag = next(leaves), next(leaves), next(leaves)
            return Number(tag, shape.kinds, real, whole)
        case Boxed():
            return Dynamic(next(leaves), shape.cls)
        case Record():
            return Struct(shape.cls, tuple(rebuild(cx, item, leaves) for item in shape.items), shape.keys)
        case Either():
            return Choice(next(leaves), {k: rebuild(cx, option, leaves) for k, option in enumerate(shape.options)})
    ref = Ref(cx.site(), shape.content.cls)
    cx.frozen[ref] = shape.sites
    cx.state[ref] = rebuild(cx, shape.content, leaves)
    return ref


def instance(cx: Context, number: Number, kind: int) -> Abstract:
    """A `Number` on a path where it is of the given kind."""
    type, weak = KINDS[kind]
    return wrap(number.real if kind & FLOATING else cx.cast(number.whole, type.dtype), weak)
