"""Dates, and spans of whole days, which a program with pools holds as integers."""

from __future__ import annotations

import functools
import operator
from datetime import date, timedelta

import numpy as np

from adjoint.ir.nodes import Value
from adjoint.ir.operations import Role
from adjoint.library.python import dates
from adjoint.specialize.core import control
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import pooled_intrinsic
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import Abstract, Const, Row, Struct, Typed, class_of
from adjoint.specialize.heap import boxing
from adjoint.specialize.pools import memory

_PARTS = "year", "month", "day"
_ZERO = Const(0)


def _days(value: Abstract, cls: type) -> Value:
    if not isinstance(value, Row) or value.cls is not cls:
        raise Decline
    return value.index


def _dated(cx: Context, days: Value, cls: type) -> Row:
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
    left, right = (right, left) if class_of(right) is date else (left, right)
    cls = date if class_of(left) is date else timedelta
    return _dated(cx, cx.map("add", _days(left, cls), _days(right, timedelta)), cls)


@pooled_intrinsic(operator.mul, numbers=True)
def _multiply(cx: Context, left: Abstract, right: Abstract) -> Abstract:
    span, count = (right, left) if class_of(right) is timedelta else (left, right)
    if class_of(count) is not int:
        raise Decline
    return _timedelta(cx, cx.invoke(operator.mul, _whole_days(cx, span), count))


@pooled_intrinsic(timedelta)
def _timedelta(cx: Context, days: Abstract = _ZERO, *, weeks: Abstract = _ZERO) -> Abstract:
    if class_of(days) is not int or class_of(weeks) is not int:
        raise Decline
    if weeks is not _ZERO:
        days = cx.invoke(operator.add, days, cx.invoke(operator.mul, weeks, Const(7)))
    return _dated(cx, cx.as_index(days), timedelta)


@pooled_intrinsic(date)
def _date(cx: Context, year: Abstract, month: Abstract, day: Abstract) -> Abstract:
    if any(class_of(part) not in (int, np.int64) for part in (year, month, day)):
        raise Decline
    [days] = memory.call_routine(cx, _to_ordinal, None, *map(cx.as_index, (year, month, day)))
    # Python raises its own error.
    refuse = functools.partial(boxing.foreign, cx, date, [year, month, day], None, Role.DISCARDS)
    control.branch(cx, cx.map("equal", days, 0), refuse)
    return Row(days, date)


def _to_ordinal(cx: Context, _: None, *numbers: Value) -> list[Value]:
    parts = [Typed(number, True) for number in numbers]
    return [cx.as_index(cx.call_definition(dates.ordinal, parts, {}))]


def _to_parts(cx: Context, _: None, days: Value) -> list[Value]:
    parts = cx.call_definition(dates.parts, [Typed(days, True)], {})
    assert isinstance(parts, Struct)
    return list(map(cx.as_index, parts.items))


def _parts(cx: Context, day: Abstract) -> dict[str, Abstract]:
    numbers = memory.call_routine(cx, _to_parts, None, _days(day, date))
    return {name: Typed(number, True) for name, number in zip(_PARTS, numbers)}


def _part(name: str, cx: Context, day: Abstract) -> Abstract:
    return _parts(cx, day)[name]


for _name in _PARTS:
    pooled_intrinsic(vars(date)[_name])(functools.partial(_part, _name))


@pooled_intrinsic(date.replace)
def _replace(cx: Context, day: Abstract, /, **changes: Abstract) -> Abstract:
    if not changes.keys() <= set(_PARTS):
        raise Decline
    return _date(cx, **_parts(cx, day) | changes)


@pooled_intrinsic(vars(timedelta)["days"])
def _whole_days(cx: Context, span: Abstract) -> Abstract:
    return Typed(_days(span, timedelta), True)


@pooled_intrinsic(date.toordinal)
def _ordinal(cx: Context, day: Abstract) -> Abstract:
    return Typed(_days(day, date), True)


@pooled_intrinsic(date.weekday)
def _weekday(cx: Context, day: Abstract) -> Abstract:
    return Typed(cx.map("remainder", memory.plus(cx, _days(day, date), 6), 7), True)
