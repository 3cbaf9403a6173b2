"""Comparisons and other operations on immutable values, which a program with pools does without calling Python."""

from __future__ import annotations

import dataclasses
import datetime
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.ir.builder import integer
from adjoint.ir.operations import Role
from adjoint.ir.types import FLOAT, INT, Array, Scalar
from adjoint.library.python import pooled as library
from adjoint.primitives import intrinsics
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
from adjoint.specialize.python import numeric

date, timedelta = datetime.date, datetime.timedelta
_RELATIONS: dict[str, Any] = {
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal", "ne": "not_equal",
}  # fmt: skip


def _compare(name: str, cx: Context, left: Abstract, right: Abstract) -> Abstract:
    classes = {class_of(left), class_of(right)}
    if len(classes) == 1 and classes <= set(symbols.CLASSES) and any(isinstance(v, Row) for v in (left, right)):
        if str not in classes or name in ("eq", "ne"):
            numbers = (symbols.numbered(cx, value).index for value in (left, right))
            return Typed(cx.map(_RELATIONS[name], *numbers), True)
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


@pooled_intrinsic(intrinsics.order, splits=1)
def _order(cx: Context, keys: Abstract, reverse: Abstract) -> Abstract:
    if not isinstance(keys, Row):
        raise Decline
    if not _is_totally_ordered(cx, cx.schema.type_of(keys.family, "item")):
        raise Unpoolable("a sort calls comparisons whose number and order are CPython's own")
    return cx.call_definition(library.order, [keys, reverse], {})


def _is_totally_ordered(cx: Context, value_type: lattice.ValueType | None, within: tuple[type, ...] = ()) -> bool:
    """Objects with no order pass, since they stand in tuples where no comparison reaches them."""
    parts: Sequence[lattice.ValueType | None]
    match value_type:
        case lattice.Either(options=parts):
            cls: type = object
        case lattice.Record(cls=cls, items=parts):
            pass
        case lattice.Rows(cls=cls) if has_special(cls, "__lt__") and dataclasses.is_dataclass(cls):
            names = [field.name for field in dataclasses.fields(cls) if field.compare and cls not in within]
            parts = [cx.schema.type_of(value_type.family, name) for name in names]
        case lattice.Rows(cls=cls):
            parts = ()
        case lattice.Known(value=known):
            cls, parts = class_of(known) or object, ()
        case _:
            return True
    methods = (find_member(cls, name) for name in ("__lt__", "__gt__", "__eq__") if has_special(cls, name))
    return all(map(is_generated, methods)) and all(_is_totally_ordered(cx, part, (*within, cls)) for part in parts)


def as_array(cx: Context, items: Row, stacks: bool) -> Abstract:
    """`np.array` of a list, for a function that takes a list of numbers for that; or if it `stacks`, any list."""
    item = cx.schema.type_of(items.family, "item")
    if item is None:
        memory.abandon_unless(cx, cx.map("equal", cx.as_index(cx.invoke(len, items)), 0), "an item was never put")
        return Typed(cx.alloc([integer(0)], np.float64))
    if not has_one_dtype(cx, items) or not (stacks or isinstance(item, lattice.Leaf | lattice.Numbers)):
        raise Unpoolable("an array is made of items of several types")
    is_float = isinstance(item, lattice.Numbers) and all(KINDS[kind][0] == FLOAT for kind in item.kinds)
    if is_float or isinstance(item, lattice.Leaf) and item.type == FLOAT:
        array = cx.alloc([cx.as_index(cx.invoke(len, items))], np.float64)
        return cx.call_definition(library.filled, [Typed(array), items], {})
    return cx.call_definition(library.as_array, [items], {})


def has_one_dtype(cx: Context, items: Row) -> bool:
    """Whether the numbers in a list, at any depth, all have the dtype of its first item."""

    def dtypes(value_type: lattice.ValueType | None, depth: int) -> set[Any]:
        match value_type:
            case lattice.Leaf(type=Scalar(dtype)) | lattice.Rows(family=Array(dtype)):
                return {dtype}
            case lattice.Numbers():
                return {KINDS[kind][0].dtype for kind in value_type.kinds}
            case lattice.Record(items=parts) | lattice.Either(options=parts) if (
                getattr(value_type, "cls", tuple) is tuple
            ):
                return set().union(*(dtypes(part, depth) for part in parts))
            case lattice.Rows() if value_type.cls in (list, tuple) and depth < 4:
                return dtypes(cx.schema.type_of(value_type.family, "item"), depth + 1)
            case lattice.Known(value=Const(value=arrays.Input() as given)):
                return {given.sample.dtype}
        return {None}

    found = dtypes(cx.schema.type_of(items.family, "item"), 0)
    return len(found) == 1 and None not in found


def _days(value: Abstract, cls: type) -> Any:
    if not isinstance(value, Row) or value.cls is not cls:
        raise Decline
    return value.index


def _dated(cx: Context, days: Any, cls: type) -> Row:
    low, high = (1, date.max.toordinal()) if cls is date else (timedelta.min.days, timedelta.max.days)
    fits = cx.all([cx.map("greater_equal", days, low), cx.map("less_equal", days, high)])
    memory.abandon_unless(cx, fits, "a date is out of range")
    return Row(days, cls)


@pooled_intrinsic(operator.sub, numbers=True)
def _subtract(cx: Context, left: Abstract, right: Abstract) -> Abstract:
    if class_of(right) is date:
        return Row(cx.map("subtract", _days(left, date), _days(right, date)), timedelta)
    cls = date if class_of(left) is date else timedelta
    return _dated(cx, cx.map("subtract", _days(left, cls), _days(right, timedelta)), cls)


@pooled_intrinsic(operator.add, numbers=True)
def _add(cx: Context, left: Abstract, right: Abstract) -> Abstract:
    if class_of(left) is str and class_of(right) is str and not (isinstance(left, Const) and isinstance(right, Const)):
        return boxing.foreign(cx, operator.add, [left, right], lattice.Boxed(str), Role.FORMATS)
    left, right = (right, left) if class_of(right) is date else (left, right)
    cls = date if class_of(left) is date else timedelta
    return _dated(cx, cx.map("add", _days(left, cls), _days(right, timedelta)), cls)


@pooled_intrinsic(timedelta)
def _timedelta(cx: Context, days: Abstract) -> Abstract:
    if class_of(days) is not int:
        raise Decline
    return _dated(cx, cx.as_index(days), timedelta)


@pooled_intrinsic(date)
def _date(cx: Context, *parts: Abstract) -> Abstract:
    made = boxing.foreign(cx, date, parts, lattice.Boxed(date), Role.DISCARDS)
    return Row(cx.as_index(boxing.look(cx, date.toordinal, [made], INT)), date)


@pooled_intrinsic(vars(timedelta)["days"])
def _whole_days(cx: Context, span: Abstract) -> Abstract:
    return Typed(_days(span, timedelta), True)


@pooled_intrinsic(date.toordinal)
def _ordinal(cx: Context, day: Abstract) -> Abstract:
    return Typed(_days(day, date), True)


def _of_text(method: Any, cx: Context, text: Abstract, *args: Abstract) -> Abstract:
    if isinstance(text, Const) or any(class_of(arg) not in (str, int) for arg in (text, *args)):
        raise Decline
    if method in _TESTS_OF_TEXT:
        return boxing.look(cx, method, [text, *args])
    return boxing.foreign(cx, method, [text, *args], lattice.Boxed(str), Role.FORMATS)


_TESTS_OF_TEXT = str.startswith, str.endswith, str.isdigit, str.isalpha, str.isupper, str.islower
for _method in (*_TESTS_OF_TEXT, str.upper, str.lower, str.strip, str.replace):
    pooled_intrinsic(_method)(functools.partial(_of_text, _method))
