"""Emits the arithmetic of `range(start, stop, step)`, for any bounds that fit in 64 bits.

The ends of a range may be up to 2**64 - 1 apart, so `stop - start` can overflow. Each formula here is right both where
integers wrap around, as in native code, and where they grow, as in generated Python.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, Protocol

from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Constant, Value, is_constant
from adjoint.ir.types import BOOL, INT

_NEVER = Constant(False, BOOL)


class Arithmetic(Protocol):
    """The part of a `Builder` that is needed here."""

    def map(
        self,
        name: Name,
        *operands: Value | float,
        dtype: Any = None,
        checks_overflow: bool = False,
        modular: bool = False,
        saturates: bool = False,
    ) -> Value: ...


def _integer(value: int) -> Constant:
    return Constant(value, INT)


def _is_natural(value: Value) -> bool:
    return isinstance(value, Constant) and value.value >= 0


def _by_direction(builder: Arithmetic, step: Value, ascending: Value, descending: Value) -> Value:
    if isinstance(step, Constant):
        return ascending if step.value > 0 else descending
    return builder.map("where", builder.map("greater", step, 0), ascending, descending)


def _count(start: int, stop: int, step: int) -> int:
    return max(0, -((start - stop) // step))


def _length(builder: Arithmetic, start: Value, stop: Value, step: Value) -> tuple[Value, Value]:
    """The number of items modulo 2**64, and whether it has wrapped around, which makes it negative."""
    if isinstance(start, Constant) and isinstance(stop, Constant) and isinstance(step, Constant) and step.value:
        if (count := _count(start.value, stop.value, step.value)) <= sys.maxsize:
            return _integer(count), _NEVER
    low, high = _by_direction(builder, step, start, stop), _by_direction(builder, step, stop, start)
    if isinstance(step, Constant) and (abs(step.value) == 1 or _is_natural(low)):
        length = builder.map("subtract", builder.map("maximum", high, low), low)
        if abs(step.value) > 1:
            length = builder.map("floor_divide", length if step.value < 0 else builder.map("negative", length), step)
            length = builder.map("negative", length)
        return length, _NEVER if _is_natural(low) else builder.map("less", length, 0)
    # Dividing the two ends one by one keeps their distance from ever being formed.
    ends = builder.map("subtract", stop, _by_direction(builder, step, _integer(1), _integer(-1))), start
    steps = builder.map("subtract", *(builder.map("floor_divide", end, step, modular=True) for end in ends))
    last, first = (builder.map("remainder", end, step) for end in ends)
    reaches = _by_direction(
        builder, step, builder.map("less_equal", first, last), builder.map("less_equal", last, first)
    )
    length = builder.map("add", steps, builder.map("cast", reaches, dtype=INT.dtype))
    length = builder.map("where", builder.map("less", low, high), length, 0)
    return length, builder.map("less", length, 0)


def trips(builder: Arithmetic, start: Value, stop: Value, step: Value) -> Value:
    """The number of items. Where that does not fit in 64 bits, it is a number of trips that no loop lives to see."""
    if isinstance(start, Constant) and isinstance(stop, Constant) and isinstance(step, Constant) and step.value:
        return _integer(min(_count(start.value, stop.value, step.value), sys.maxsize))
    length, wrapped = _length(builder, start, stop, step)
    return length if wrapped is _NEVER else builder.map("where", wrapped, sys.maxsize, length)


def checked_length(builder: Arithmetic, start: Value, stop: Value, step: Value) -> tuple[Value, Value]:
    """`len` of the range, and whether that raises OverflowError instead."""
    length, wrapped = _length(builder, start, stop, step)
    if wrapped is _NEVER:
        return length, wrapped
    return length, builder.map("bitwise_or", wrapped, builder.map("greater", length, sys.maxsize))


def item(builder: Arithmetic, start: Value, step: Value, position: Value) -> Value:
    """The item at a position that is counted from the start, modulo 2**64."""
    return builder.map("add", start, builder.map("multiply", position, step, modular=True))


def last_item(builder: Arithmetic, start: Value, stop: Value, step: Value) -> Value:
    """The last item, if there is any."""
    return item(builder, start, step, builder.map("subtract", _length(builder, start, stop, step)[0], 1))


def item_from_end(builder: Arithmetic, last: Value, step: Value, position: Value) -> Value:
    """The item that comes `position` places before the last."""
    return builder.map("subtract", last, builder.map("multiply", position, step, modular=True))


def subscript(builder: Arithmetic, start: Value, stop: Value, step: Value, index: Value) -> tuple[Value, Value]:
    """`range(start, stop, step)[index]`, and whether that raises IndexError instead."""
    length, wrapped = _length(builder, start, stop, step)
    position = builder.map("where", builder.map("less", index, 0), builder.map("add", index, length), index)
    outside = builder.map("bitwise_or", builder.map("less", position, 0), builder.map("less_equal", length, position))
    # A range too long to count has an item for every index that fits in 64 bits.
    return item(builder, start, step, position), builder.map("bitwise_and", outside, builder.map("invert", wrapped))


def reversed_bounds(builder: Arithmetic, start: Value, stop: Value, step: Value, made: Value | None) -> list[Value]:
    """The bounds of a loop that takes a loop's indices in reverse. `made` counts the trips of one that may end early.

    The new stop lies just before `start`. If 64 bits have no such number, native code raises OverflowError.
    """
    is_plain = isinstance(start, Constant) and abs(start.value) < 2**62
    before = builder.map(
        "subtract", start, _by_direction(builder, step, _integer(1), _integer(-1)), checks_overflow=not is_plain
    )
    if made is None and is_constant(step, 1):
        # A stop of -2**63 stays as it is, so that this loop is empty like the other.
        return [builder.map("subtract", stop, 1, saturates=True), before, _integer(-1)]
    made = made or trips(builder, start, stop, step)
    last = item(builder, start, step, builder.map("subtract", made, 1))
    if not (isinstance(step, Constant) and abs(step.value) < (2**62 if is_plain else 2)):
        last = builder.map("where", builder.map("greater", made, 0), last, before)
    if isinstance(step, Constant):
        return [last, before, _integer(-step.value)]
    return [last, before, builder.map("negative", step, checks_overflow=True)]


def slice_bound(bound: Value) -> Value:
    """A slice takes integers of any size, and treats those beyond 64 bits as the nearest that fit."""
    return _integer(min(max(bound.value, -sys.maxsize), sys.maxsize)) if isinstance(bound, Constant) else bound


def is_extreme(bounds: Sequence[Value]) -> bool:
    """Whether a bound is a constant near the limits of 64 bits or beyond them.

    Such a range is walked by a count from 0: a loop's own bounds must leave room for `reversed_bounds`, and the
    largest stop means that it is endless.
    """
    return any(isinstance(bound, Constant) and abs(bound.value) >= 2**62 for bound in bounds)
