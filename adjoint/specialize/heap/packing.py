"""Packed lists: virtual lists whose length, or the places at which they are written, only the run can tell.

All items have one type, a fact of the list's site. Each of its leaves has a column: a growable array for a scalar,
a private Python list for an array. The contents of the list are its length and then its columns.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

from adjoint.ir.builder import TRUE, integer
from adjoint.ir.nodes import Constant, Value
from adjoint.ir.operations import Loop, Role, Subscript
from adjoint.ir.types import OBJECT, Scalar, Type, differentiable
from adjoint.primitives import intrinsics as library
from adjoint.runtime.objects import structure
from adjoint.specialize.core import control, exceptions, joins, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.signals import Restart
from adjoint.specialize.core.values import Abstract, Const, Dynamic, Lazy, Ref, Struct, Typed, wrap

FIRST_CAPACITY = 16
# How deeply objects may nest in an item. This ends the growth of types for linked structures.
MOST_ITEM_DEPTH = 3


def open_list(cx: Context, ref: Ref) -> tuple[lattice.Layout, Value, list[Value]]:
    content = cx.heap.held(cx.heap.state, ref)
    assert isinstance(content, Struct)
    size, *columns = content.items
    held = [column.value for column in columns if isinstance(column, Typed | Dynamic)]
    return content.keys, cx.as_index(size), held


def _can_pass_by_value(cx: Context, item: Ref) -> bool:
    """Whether every later write to an object is yet to be specialized, and so will find it frozen."""
    is_data = item.cls in (list, dict) or structure.is_record_class(item.cls)
    return (
        is_data and item not in cx.heap.before_loop and item not in cx.entry.origins and item not in cx.heap.originals
    )


def _storable(cx: Context, ref: Ref, value_type: lattice.ValueType, depth: int = 0) -> lattice.ValueType:
    """A type that means the same on every attempt. A list of anything else has to be real."""
    match value_type:
        case lattice.Known(value=Lazy() as lazy):
            return _storable(cx, ref, joins.type_of(cx, cx.force(lazy), cx.heap.state))
        case lattice.Known(value=Const()) | lattice.Leaf() | lattice.Numbers():
            return lattice.as_leaf(value_type)
        case lattice.Record() if issubclass(value_type.cls, tuple):
            return lattice.Record(
                value_type.cls, value_type.keys, tuple(_storable(cx, ref, item, depth) for item in value_type.items)
            )
        case lattice.Known(value=Ref() as item) if depth < MOST_ITEM_DEPTH and _can_pass_by_value(cx, item):
            return _storable(cx, ref, joins.freeze(cx, value_type), depth)
        case lattice.Frozen(content=content) if depth < MOST_ITEM_DEPTH:
            items = tuple(_storable(cx, ref, item, depth + 1) for item in content.items)
            return lattice.Frozen(value_type.sites, lattice.Record(content.cls, content.keys, items))
        case lattice.Either():
            return joins.join_all(cx, [_storable(cx, ref, option, depth) for option in value_type.options])
    cx.heap.escape(ref)


def _widen(cx: Context, ref: Ref, items: Sequence[Abstract]) -> lattice.Layout:
    known = cx.facts.packed[ref.site]
    types = [known] * bool(known) + [joins.type_of(cx, item, cx.heap.state) for item in items]
    if found := [_storable(cx, ref, one) for one in types]:
        known = cx.facts.packed[ref.site] = _storable(cx, ref, joins.join_all(cx, found))
    return lattice.Layout(known)


def _put(cx: Context, layout: lattice.Layout, columns: Sequence[Value], index: Value, item: Abstract) -> None:
    assert layout.item is not None
    for column, leaf in zip(columns, joins.flatten(cx, item, layout.item)):
        if column.is_array:
            cx.store(column, [index], leaf)
        else:
            cx.foreign(structure.put, [column, _boxed(cx, index), cx.box(leaf)], [], Role.MOVES)


def _boxed(cx: Context, index: Value) -> Value:
    return cx.as_object(wrap(index, True))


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
    return lattice.packed_contents(layout, integer(len(items)), columns)


def floats_in(cx: Context, ref: Ref) -> tuple[lattice.Layout, Value] | None:
    """The layout of a list of floats of one class, and a view of them."""
    layout, size, columns = open_list(cx, ref)
    if not isinstance(layout.item, lattice.Leaf) or not isinstance(type := layout.item.type, Scalar):
        return None
    return (layout, used_part(cx, columns[0], size)) if differentiable(type) else None


def over_array(cx: Context, layout: lattice.Layout, array: Value) -> Abstract:
    """A list of the items of an array. It becomes real if it is written."""
    ref = cx.new_ref(list)
    cx.heap.state[ref] = lattice.packed_contents(layout, cx.dim(array, 0), [array])
    return real_copy(cx, ref) if ref.site in cx.facts.heap else ref


def length(cx: Context, ref: Ref) -> Value:
    return open_list(cx, ref)[1]


def element(cx: Context, ref: Ref, index: Value) -> Abstract:
    """The item at an index that is known to be in range."""
    layout, _, columns = open_list(cx, ref)
    if layout.item is None:
        exceptions.fail(cx, IndexError, "list index out of range")

    def read(column: Value, type: Type) -> Value:
        if column.is_array:
            return cx.load(column, [index])
        return cx.unbox(cx.foreign(operator.getitem, [column, _boxed(cx, index)], [OBJECT], Role.MOVES)[0], type)

    return joins.rebuild(cx, layout.item, map(read, columns, layout.types))


def _position(cx: Context, ref: Ref, key: Abstract, message: str) -> Value:
    index, size = cx.as_index(key), length(cx, ref)
    index = cx.map("where", cx.map("less", index, 0), cx.map("add", index, size), index)
    outside = cx.map("bitwise_or", cx.map("less", index, 0), cx.map("greater_equal", index, size))
    exceptions.fail_if(cx, outside, IndexError, message)
    return index


def get(cx: Context, ref: Ref, key: Abstract) -> Abstract:
    return element(cx, ref, _position(cx, ref, key, "list index out of range"))


def _open_to_write(cx: Context, ref: Ref) -> tuple[lattice.Layout, Value, list[Value]]:
    cx.require_writable(ref)
    if ref.site not in cx.facts.packed:
        cx.heap.escape(ref)
    return open_list(cx, ref)


def _admit(cx: Context, ref: Ref, item: Abstract) -> tuple[lattice.Layout, Value, list[Value]]:
    """Open a list in order to put an item in it."""
    layout, size, columns = _open_to_write(cx, ref)
    if _widen(cx, ref, [item]) != layout:
        raise Restart(cx.heap.sites_of(ref))
    return layout, size, columns


def put(cx: Context, ref: Ref, key: Abstract, item: Abstract) -> None:
    index = _position(cx, ref, key, "list assignment index out of range")
    layout, size, columns = _admit(cx, ref, item)
    _put(cx, layout, columns, index, item)
    cx.heap.state[ref] = lattice.packed_contents(layout, size, columns)


def _grown(cx: Context, columns: Sequence[Value], size: Value) -> list[Value]:
    """This runs seldom and stands at each `append`, so it is one plain loop, which is quick to compile."""
    larger = [cx.alloc([cx.map("multiply", size, 2)], column.dtype, zero=True) for column in columns]

    def copy(index: Value) -> list[Value]:
        for new, old in zip(larger, columns):
            cx.store(new, [index], cx.load(old, [index], in_bounds=(0,)), in_bounds=(0,))
        return []

    cx.count(size, [], copy, bounded=True)
    assert isinstance(loop := cx.block.ops[-1], Loop)
    loop.short = True
    return larger


def used_part(cx: Context, column: Value, size: Value) -> Value:
    return cx.append(Subscript([column, size], pattern=((False, True, False),)), column.type).result


def append(cx: Context, ref: Ref, item: Abstract) -> None:
    layout, size, columns = _admit(cx, ref, item)
    arrays = [column for column in columns if column.is_array]
    known = size.value if isinstance(size, Constant) else None
    if arrays and (known is None or known >= FIRST_CAPACITY):
        full = cx.map("equal", size, cx.dim(arrays[0], 0))
        roomy = iter(cx.branch(full, lambda: _grown(cx, arrays, size), lambda: arrays))
        columns = [next(roomy) if column.is_array else column for column in columns]
    _put(cx, layout, columns, size, item)
    cx.heap.state[ref] = lattice.packed_contents(
        layout, cx.map("add", size, 1) if known is None else integer(known + 1), columns
    )


@intrinsic(library.truncate)
def _truncate(cx: Context, ref: Abstract, size: Abstract) -> None:
    assert isinstance(ref, Ref)
    layout, _, columns = _open_to_write(cx, ref)
    cx.heap.state[ref] = lattice.packed_contents(layout, cx.as_index(size), columns)


def real_copy(cx: Context, ref: Ref) -> Dynamic:
    [copy] = cx.foreign(list, [], [OBJECT], Role.MOVES)

    def transfer(index: Value) -> None:
        cx.foreign(list.append, [copy, cx.as_object(element(cx, ref, index))], [], Role.MOVES)

    control.loop(cx, [integer(0), length(cx, ref), integer(1)], TRUE, transfer)
    return Dynamic(copy, list)
