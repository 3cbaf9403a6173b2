"""Packed lists: virtual lists whose length, or the places at which they are written, only the run can tell.

All items have one shape, a fact of the list's site. Each of its leaves has a column: a growable array for a scalar,
a private Python list for an array. The contents of the list are its length and then its columns.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adjoint.ir.builder import TRUE, integer
from adjoint.ir.kinds import Role
from adjoint.ir.nodes import Constant, Value
from adjoint.ir.types import OBJECT, Scalar, Type, differentiable
from adjoint.library.python import sequences
from adjoint.primitives import intrinsics as library
from adjoint.runtime.objects import structure
from adjoint.specialize import boxing, calls, containers, control, shapes
from adjoint.specialize.context import Context, Decline, Restart
from adjoint.specialize.entry import Fixed
from adjoint.specialize.intrinsics import intrinsic
from adjoint.specialize.values import Abstract, Const, Dynamic, Kwargs, Lazy, Ref, Struct, Typed, wrap

FIRST_CAPACITY = 16
# How deeply objects may nest in an item. This ends the growth of shapes for linked structures.
DEEPEST = 3


@dataclass(frozen=True, slots=True)
class Layout:
    """The shape of the items; None while nothing has been put in."""

    item: shapes.Shape | None

    @property
    def types(self) -> list[Type]:
        return shapes.leaf_types(self.item) if self.item else []


def _open(cx: Context, ref: Ref) -> tuple[Layout, Value, list[Value]]:
    content = cx.held(cx.state, ref)
    assert isinstance(content, Struct)
    size, *columns = content.items
    held = [column.value for column in columns if isinstance(column, Typed | Dynamic)]
    return content.keys, containers.as_index(cx, size), held


def _content(layout: Layout, size: Value, columns: Sequence[Value]) -> Struct:
    held = [Typed(column) if column.is_array else Dynamic(column, list) for column in columns]
    return Struct(list, (wrap(size, True), *held), layout)


def _can_pass_by_value(cx: Context, item: Ref) -> bool:
    """Whether every later write to an object is yet to be specialised, and so will find it frozen."""
    is_data = item.cls in (list, dict) or structure.is_record_class(item.cls)
    return is_data and item not in cx.before_loop and item not in cx.entry.origins and item not in cx.originals


def _storable(cx: Context, ref: Ref, shape: shapes.Shape, depth: int = 0) -> shapes.Shape:
    """A shape that means the same on every attempt. A list of anything else has to be real."""
    match shape:
        case shapes.Known(value=Lazy() as lazy):
            return _storable(cx, ref, shapes.shape_of(cx, cx.force(lazy), cx.state))
        case shapes.Known(value=Const()) | shapes.Leaf() | shapes.Numbers():
            return shapes.as_leaf(shape)
        case shapes.Record() if issubclass(shape.cls, tuple):
            return shapes.Record(shape.cls, shape.keys, tuple(_storable(cx, ref, item, depth) for item in shape.items))
        case shapes.Known(value=Ref() as item) if depth < DEEPEST and _can_pass_by_value(cx, item):
            return _storable(cx, ref, shapes.freeze(cx, shape), depth)
        case shapes.Frozen(content=content) if depth < DEEPEST:
            items = tuple(_storable(cx, ref, item, depth + 1) for item in content.items)
            return shapes.Frozen(shape.sites, shapes.Record(content.cls, content.keys, items))
        case shapes.Either():
            return shapes.join_all(cx, [_storable(cx, ref, option, depth) for option in shape.options])
    cx.escape(ref)


def _widen(cx: Context, ref: Ref, items: Sequence[Abstract]) -> Layout:
    known = cx.facts.packed[ref.site]
    found = [_storable(cx, ref, shapes.shape_of(cx, item, cx.state)) for item in items]
    if found:
        known = cx.facts.packed[ref.site] = _storable(cx, ref, shapes.join_all(cx, [known or found[0], *found]))
    return Layout(known)


def _put(cx: Context, layout: Layout, columns: Sequence[Value], index: Value, item: Abstract) -> None:
    assert layout.item is not None
    for column, leaf in zip(columns, shapes.flatten(cx, item, layout.item)):
        if column.is_array:
            cx.op("store", [column, index, leaf])
        else:
            cx.foreign(structure.put, [column, _boxed(cx, index), cx.emit("box", [leaf], OBJECT)], [], Role.MOVES)


def _boxed(cx: Context, index: Value) -> Value:
    return boxing.box(cx, wrap(index, True))


def pack(cx: Context, ref: Ref, items: Sequence[Abstract]) -> Struct:
    """The contents of a new list."""
    layout, capacity = _widen(cx, ref, items), integer(max(len(items), FIRST_CAPACITY))
    columns = [
        cx.alloc([capacity], type.dtype, zero=True)
        if isinstance(type, Scalar)
        else cx.foreign(list, [], [OBJECT], Role.MOVES)[0]
        for type in layout.types
    ]
    for k, item in enumerate(items):
        _put(cx, layout, columns, integer(k), item)
    return _content(layout, integer(len(items)), columns)


def outside_contents(column: Value, weak: bool, size: Value) -> Struct:
    """The contents of a long list of numbers that is only read, and so can come in as an array."""
    return _content(Layout(shapes.Leaf(Scalar(column.dtype), weak)), size, [column])


def floats_in(cx: Context, ref: Ref) -> tuple[Layout, Value] | None:
    """The layout of a list of floats of one class, and a view of them."""
    layout, size, columns = _open(cx, ref)
    if not isinstance(layout.item, shapes.Leaf) or not isinstance(type := layout.item.type, Scalar):
        return None
    return (layout, _head(cx, columns[0], size)) if differentiable(type) else None


def over_array(cx: Context, layout: Layout, array: Value) -> Abstract:
    """A list of the items of an array. It becomes real if it is written."""
    ref = Ref(cx.site(), list)
    cx.frozen.pop(ref, None)
    cx.state[ref] = _content(layout, cx.dim(array, 0), [array])
    return real_copy(cx, ref) if ref.site in cx.facts.heap else ref


def length(cx: Context, ref: Ref) -> Value:
    return _open(cx, ref)[1]


def element(cx: Context, ref: Ref, index: Value) -> Abstract:
    """The item at an index that is known to be in range."""
    layout, _, columns = _open(cx, ref)
    if layout.item is None:
        control.fail(cx, IndexError, "list index out of range")

    def read(column: Value, type: Type) -> Value:
        if column.is_array:
            return cx.load(column, [index])
        return cx.emit("unbox", cx.foreign(operator.getitem, [column, _boxed(cx, index)], [OBJECT], Role.MOVES), type)

    return shapes.rebuild(cx, layout.item, map(read, columns, layout.types))


def _position(cx: Context, ref: Ref, key: Abstract, message: str) -> Value:
    index, size = containers.as_index(cx, key), length(cx, ref)
    index = cx.map("where", cx.map("less", index, 0), cx.map("add", index, size), index)
    outside = cx.map("bitwise_or", cx.map("less", index, 0), cx.map("greater_equal", index, size))
    control.fail_if(cx, outside, IndexError, message)
    return index


def get(cx: Context, ref: Ref, key: Abstract) -> Abstract:
    return element(cx, ref, _position(cx, ref, key, "list index out of range"))


def _open_to_write(cx: Context, ref: Ref) -> tuple[Layout, Value, list[Value]]:
    if ref in cx.frozen or ref.site not in cx.facts.packed:
        cx.escape(ref)
    return _open(cx, ref)


def _admit(cx: Context, ref: Ref, item: Abstract) -> tuple[Layout, Value, list[Value]]:
    """Open a list in order to put an item in it."""
    layout, size, columns = _open_to_write(cx, ref)
    if _widen(cx, ref, [item]) != layout:
        raise Restart
    return layout, size, columns


def put(cx: Context, ref: Ref, key: Abstract, item: Abstract) -> None:
    index = _position(cx, ref, key, "list assignment index out of range")
    layout, size, columns = _admit(cx, ref, item)
    _put(cx, layout, columns, index, item)
    boxing.update(cx, ref, _content(layout, size, columns))


def _grown(cx: Context, column: Value, size: Value) -> Value:
    larger = cx.alloc([cx.map("multiply", size, 2)], column.dtype, zero=True)
    cx.op("assign", [_head(cx, larger, size), column])
    return larger


def _head(cx: Context, column: Value, size: Value) -> Value:
    return cx.emit("view", [column, size], column.type, index=((False, True, False),))


def append(cx: Context, ref: Ref, item: Abstract) -> None:
    layout, size, columns = _admit(cx, ref, item)
    arrays = [column for column in columns if column.is_array]
    known = size.value if isinstance(size, Constant) else None
    if arrays and (known is None or known >= FIRST_CAPACITY):
        full = cx.map("equal", size, cx.dim(arrays[0], 0))
        roomy = iter(cx.branch(full, lambda: [_grown(cx, array, size) for array in arrays], lambda: arrays))
        columns = [next(roomy) if column.is_array else column for column in columns]
    _put(cx, layout, columns, size, item)
    boxing.update(cx, ref, _content(layout, cx.map("add", size, 1) if known is None else integer(known + 1), columns))


@intrinsic(library.truncate)
def _truncate(cx: Context, ref: Abstract, size: Abstract) -> None:
    assert isinstance(ref, Ref)
    layout, _, columns = _open_to_write(cx, ref)
    boxing.update(cx, ref, _content(layout, containers.as_index(cx, size), columns))


def real_copy(cx: Context, ref: Ref) -> Dynamic:
    [copy] = cx.foreign(list, [], [OBJECT], Role.MOVES)

    def transfer(index: Value) -> None:
        cx.foreign(list.append, [copy, boxing.box(cx, element(cx, ref, index))], [], Role.MOVES)

    control.loop(cx, [integer(0), length(cx, ref), integer(1)], TRUE, transfer)
    return Dynamic(copy, list)


def _is_uniform(shape: shapes.Shape | None) -> bool:
    if isinstance(shape, shapes.Frozen) and shape.content.cls is list and shape.content.keys is None:
        shape = shape.content
    return isinstance(shape, shapes.Leaf) or isinstance(shape, shapes.Record) and all(map(_is_uniform, shape.items))


def as_array(cx: Context, ref: Ref) -> Abstract | None:
    """`np.array` of a list of scalars."""
    layout, size, columns = _open(cx, ref)
    parts = [Typed(_head(cx, column, size)) for column in columns if column.is_array]
    if layout.item is None:
        return Typed(cx.alloc([integer(0)], np.float64))
    if isinstance(layout.item, shapes.Leaf) and parts:
        return Typed(cx.copy(parts[0].value))
    return calls.call_definition(cx, sequences.mixed, parts, {}) if isinstance(layout.item, shapes.Numbers) else None


def _model(cx: Context, value: Abstract) -> Typed | None:
    """The array that a long list or tuple makes, if it is an argument and nothing has run yet that could change it."""
    if cx.frames or not isinstance(value, Dynamic) or value.cls not in (list, tuple):
        return None
    if value.value not in cx.entry.paths:
        return None
    path, thing = cx.entry.paths[value.value]
    try:
        model = cx.entry.peek(("{}({})", Fixed(np.array), path), np.array(thing))
    except ValueError:
        return None
    return model if isinstance(model, Typed) else None


def has_run_time_length(cx: Context, value: Abstract, depth: int = 0) -> bool:
    """Whether a value is, or holds, a sequence that only `call_numpy` can make an array of."""
    value = cx.force(value)
    if cx.is_packed(value) or _model(cx, value):
        return True
    nested = isinstance(value, Ref | Struct) and value.cls in (list, tuple) and depth < 8
    return nested and any(has_run_time_length(cx, item, depth + 1) for item in containers.static_items(cx, value) or ())


def call_numpy(cx: Context, function: Any, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
    """Call a function that takes lists for the arrays that they make, and neither changes nor keeps them."""
    first, joins = cx.force(args[0]) if args else Const(None), sequences.JOINS.get(function)
    if joins and cx.is_packed(first) and _is_uniform(_open(cx, first)[0].item):
        roll_back = cx.checkpoint()
        try:
            return calls.call_definition(cx, joins, args, kwargs)
        except Decline:
            roll_back()

    def converted(value: Abstract) -> Abstract:
        value = cx.force(value)
        if cx.is_packed(value):
            if array := as_array(cx, value):
                return array
            stacks = _is_uniform(_open(cx, value)[0].item) and (
                function in sequences.STACKING or isinstance(function, np.ufunc)
            )
            return calls.call_definition(cx, sequences.stacked, [value], {}) if stacks else real_copy(cx, value)
        if model := _model(cx, value):
            return calls.call_definition(cx, sequences.gathered, [value, model], {})
        if not has_run_time_length(cx, value):
            return value
        assert isinstance(value, Ref | Struct)
        items = Struct(value.cls, tuple(map(converted, containers.static_items(cx, value) or ())))
        return boxing.allocate(cx, items) if value.cls is list else items

    named = {name: converted(value) for name, value in kwargs.items()}
    return calls.call(cx, Const(function), list(map(converted, args)), named)
