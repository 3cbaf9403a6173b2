"""Comparisons and other operations on immutable values, which a program with pools does without calling Python."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.ir.builder import integer
from adjoint.ir.nodes import Value
from adjoint.ir.operations import Role
from adjoint.ir.types import FLOAT, INT, Array, Scalar
from adjoint.library.python import pooled as library
from adjoint.primitives import intrinsics
from adjoint.runtime.objects.pools import Symbols
from adjoint.specialize.core import control, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import pooled_intrinsic
from adjoint.specialize.core.lookup import find_member, has_special
from adjoint.specialize.core.protocols import is_generated
from adjoint.specialize.core.signals import Decline, Unpoolable
from adjoint.specialize.core.values import (
    KINDS,
    Abstract,
    Args,
    Const,
    Number,
    Ref,
    Row,
    Struct,
    Typed,
    as_typed,
    class_of,
    is_array,
    make_tuple,
)
from adjoint.specialize.heap import boxing
from adjoint.specialize.pools import arrays, memory, symbols
from adjoint.specialize.python import numeric, pooled_classes

_RELATIONS: dict[str, Any] = {
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal", "ne": "not_equal",
}  # fmt: skip


def _compare(name: str, cx: Context, left: Abstract, right: Abstract) -> Abstract:
    classes = {class_of(left), class_of(right)}
    if len(classes) == 1 and classes <= set(symbols.CLASSES) and any(isinstance(v, Row) for v in (left, right)):
        if str not in classes or name in ("eq", "ne"):
            numbers = (symbols.numbered(cx, value).index for value in (left, right))
            return Typed(cx.map(_RELATIONS[name], *numbers), True)
    if name in ("eq", "ne") and classes in ({list}, {tuple}) and any(isinstance(v, Row) for v in (left, right)):
        same = cx.invoke(intrinsics.same_items, left, right)
        return same if name == "eq" else cx.invoke(operator.not_, same)
    if isinstance(left, Struct) and isinstance(right, Struct):
        if all(find_member(cls, f"__{name}__") is vars(tuple)[f"__{name}__"] for cls in classes):
            return _compare_items(cx, name, left.items, right.items)
    raise Decline


for _name in _RELATIONS:
    pooled_intrinsic(getattr(operator, _name), numbers=True)(functools.partial(_compare, _name))


def _compare_items(cx: Context, name: str, left: Args, right: Args) -> Abstract:
    """As tuples are compared: by the first two items that are neither one object nor equal."""
    if not left or not right:
        return Const(getattr(operator, name)(len(left), len(right)))
    pair = left[0], right[0]
    if cx.budget.limits and pooled_classes.have_no_order(name, *pair):
        memory.abandon(cx, "two tuples tie up to items that have no order")
    if pooled_classes.are_equal_if_one(*pair):
        alike = as_typed(cx.invoke(operator.eq, *pair))
    else:
        alike = as_typed(control.split_all(cx, pair, functools.partial(_are_alike, cx), numbers=False))
    assert alike is not None

    def decide() -> Abstract:
        return Const(name == "ne") if name in ("eq", "ne") else cx.invoke(getattr(operator, name), *pair)

    def go_on() -> Abstract:
        # Later items are often there to be carried along, and are never reached.
        return memory.or_abandon(cx, lambda: _compare_items(cx, name, left[1:], right[1:]))

    return control.branch(cx, alike.value, go_on, decide)


def _are_alike(cx: Context, left: Abstract, right: Abstract) -> Abstract:
    def are_equal() -> Abstract:
        return cx.invoke(bool, cx.invoke(operator.eq, left, right))

    if is_array(left) or is_array(right):
        raise Unpoolable("arrays are compared as items of a tuple")
    if number := numeric.as_operand(left):
        if (value := number.real if isinstance(number, Number) else number.value).dtype.kind in "fc":
            is_number = cx.map("invert", cx.map("isnan", value))
            memory.abandon_unless(cx, is_number, "a NaN is compared as an item of a tuple, where its identity counts")
        return are_equal()
    if not has_special(class_of(left), "__eq__") or is_generated(find_member(class_of(left), "__eq__")):
        return are_equal()
    is_same = as_typed(cx.invoke(operator.is_, left, right))
    assert is_same is not None
    return control.branch(cx, is_same.value, lambda: Const(True), are_equal)


def compare_fields(cx: Context, method: Any, left: Abstract, right: Abstract) -> Abstract:
    """What a comparison that `dataclasses` wrote does with two instances of one class."""
    cls = next(base for base in (class_of(left) or object).__mro__ if vars(base).get(method.__name__) is method)
    names = [Const(field.name) for field in dataclasses.fields(cls) if field.compare]
    if method.__name__ == "__eq__" and cls in cx.columns.comparing:
        raise Unpoolable("a comparison of dataclasses recurs")
    items = [make_tuple(*(cx.invoke(getattr, side, name) for name in names)) for side in (left, right)]
    with cx.columns.setting(comparing=cx.columns.comparing | {cls}):
        return _compare_items(cx, method.__name__.strip("_"), items[0].items, items[1].items)


def as_array(cx: Context, items: Row, stacks: bool) -> Abstract:
    """`np.array` of a list, for a function that takes a list of numbers for that; or if it `stacks`, any list."""
    item = cx.schema.type_of(items.family, "item")
    if item is None:
        memory.abandon_unless(cx, cx.map("equal", cx.as_index(cx.invoke(len, items)), 0), "an item was never put")
        return Typed(cx.alloc([integer(0)], np.float64))
    if _dtypes(cx, item) == {FLOAT.dtype, INT.dtype} and (stacks or isinstance(item, lattice.Numbers)):
        memory.require_fallback(cx, "an array is made of items of several types")
        return cx.call_definition(library.as_floats, [items], {})
    if not has_one_dtype(cx, items) or not (stacks or isinstance(item, lattice.Leaf | lattice.Numbers)):
        raise Unpoolable("an array is made of items of several types")
    is_float = isinstance(item, lattice.Numbers) and all(KINDS[kind][0] == FLOAT for kind in item.kinds)
    if is_float or isinstance(item, lattice.Leaf) and item.type == FLOAT:
        array = cx.alloc([cx.as_index(cx.invoke(len, items))], np.float64)
        return cx.call_definition(library.filled, [Typed(array), items], {})
    return cx.call_definition(library.as_array, [items], {})


@functools.cache
def load_statistics() -> None:
    from adjoint.library.python import samples

    def of_floats(definition: Any, cx: Context, data: Abstract) -> Abstract:
        items = cx.invoke(list, data)
        if isinstance(items, Ref):
            cx.heap.escape(items)
        item = cx.schema.type_of(items.family, "item") if isinstance(items, Row) else None
        if not isinstance(item, lattice.Leaf | lattice.Numbers) or _dtypes(cx, item) != {FLOAT.dtype}:
            raise Decline
        return cx.call_definition(definition, [items], {})

    for function, definition in samples.DEFINITIONS.items():
        pooled_intrinsic(function)(functools.partial(of_floats, definition))


def has_one_dtype(cx: Context, items: Row) -> bool:
    """Whether the numbers in a list, at any depth, all have the dtype of its first item."""
    found = _dtypes(cx, cx.schema.type_of(items.family, "item"))
    return len(found) == 1 and None not in found


def _dtypes(cx: Context, value_type: lattice.ValueType | None, depth: int = 0) -> set[Any]:
    match value_type:
        case lattice.Leaf(type=Scalar(dtype)) | lattice.Rows(family=Array(dtype)):
            return {dtype}
        case lattice.Numbers():
            return {KINDS[kind][0].dtype for kind in value_type.kinds}
        case lattice.Record(items=parts) | lattice.Either(options=parts) if getattr(value_type, "cls", tuple) is tuple:
            return set().union(*(_dtypes(cx, part, depth) for part in parts))
        case lattice.Rows() if value_type.cls in (list, tuple) and depth < 4:
            return _dtypes(cx, cx.schema.type_of(value_type.family, "item"), depth + 1)
        case lattice.Known(value=Const(value=arrays.Input() as given)):
            return {given.sample.dtype}
    return {None}


@pooled_intrinsic(operator.add, numbers=True)
def _add_text(cx: Context, left: Abstract, right: Abstract) -> Abstract:
    if class_of(left) is not str or class_of(right) is not str or isinstance(left, Const) and isinstance(right, Const):
        raise Decline
    return boxing.foreign(cx, operator.add, [left, right], lattice.Boxed(str), Role.FORMATS)


@pooled_intrinsic(operator.getitem, splits=1)
def _part_of_text(cx: Context, text: Abstract, key: Abstract) -> Abstract:
    if class_of(text) is not str or class_of(cx.force(key)) not in (int, np.int64, slice):
        raise Decline
    return boxing.foreign(cx, operator.getitem, [text, key], lattice.Boxed(str), Role.FORMATS)


def letters(cx: Context, text: Abstract) -> tuple[Callable[[Value], Abstract], Value]:
    """What gives the letter for each trip of a loop over a string, and how many there are."""
    operands = [symbols.table(cx), symbols.numbered(cx, text).index]
    [numbers] = cx.foreign(Symbols.letters, operands, [Array(INT.dtype, 1)], Role.DISCARDS, pure=True)
    return lambda count: Row(cx.load(numbers, [count]), str), cx.dim(numbers, 0)


def _of_text(method: Any, cx: Context, text: Abstract, *args: Abstract) -> Abstract:
    if isinstance(text, Const) or any(class_of(arg) not in (str, int) for arg in (text, *args)):
        raise Decline
    if method in _TESTS_OF_TEXT:
        return boxing.look(cx, method, [text, *args])
    return boxing.foreign(cx, method, [text, *args], lattice.Boxed(str), Role.FORMATS)


_TESTS_OF_TEXT = str.startswith, str.endswith, str.isdigit, str.isalpha, str.isupper, str.islower
for _method in (*_TESTS_OF_TEXT, str.upper, str.lower, str.strip, str.replace):
    pooled_intrinsic(_method)(functools.partial(_of_text, _method))
