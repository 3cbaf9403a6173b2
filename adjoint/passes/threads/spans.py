"""Emits, before a `prange` loop, bounds on its integers and an estimate of its work.

    loop %i in 0..%n
      loop %j in 0..%m
        %k = %i * %m + %j       has the span: slope %m, low 0, high %m - 1

The bounds are floats, which cannot overflow. They are exact as long as the conditions that come with them hold.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable

from adjoint.ir.builder import Builder, scalar
from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Block, Constant, Value, is_constant
from adjoint.ir.operations import AxisQuery, Call, Foreign, Loop, Map, is_map
from adjoint.ir.rewrite import definitions
from adjoint.ir.types import BOOL, INT
from adjoint.support.immutable import immutable

# Floats below this are added and compared without rounding.
LARGEST = 2.0**44
# Through how many operations an integer is followed back.
FORMULA_DEPTH = 8
# In units of one cheap operation: a costly one, a call, and the trip count of an inner loop with unknown bounds.
COSTLY, CALL, UNKNOWN_TRIPS = 20, 2000, 256
ZERO, ONE = scalar(0, float), scalar(1, float)


@immutable
class Span:
    """With the loop's index at i, an integer is between `slope * i + low` and `slope * i + high`."""

    slope: Value
    low: Value
    high: Value
    conditions: tuple[Value, ...] = ()


def _widened(loop: Loop) -> Value:
    """A loop's `stop`, or one that leaves out none of its trips: `size` for `range(min(size, rest))`."""
    return loop.stop.op.args[0] if is_map(loop.stop.op, "minimum") and is_constant(loop.step, 1) else loop.stop


class Spans(Builder):
    """Emits into a block that goes before a loop."""

    def __init__(self, block: Block, loop: Loop) -> None:
        super().__init__(block, loop.position)
        self.inner = set(definitions(loop.body))
        # The inner loops, by their indices.
        self.loops = {op.index: op for op in loop.body.walk() if isinstance(op, Loop)}
        self.hoisted: dict[Value, Value | None] = {}
        self.known: dict[Value, Span | None] = {loop.index: Span(ONE, ZERO, ZERO)}
        self.first, stop, self.step = (self.cast(bound, float) for bound in loop.bounds)
        span = self.map("divide", self.map("subtract", stop, self.first), self.step)
        self.trip_count = self.map("maximum", self.map("ceil", span), 0)
        self.last = self.map(
            "add", self.first, self.map("multiply", self.map("subtract", self.trip_count, 1), self.step)
        )
        self.is_exact = self.all(list(map(self.is_small, (self.first, stop, self.step))))

    def fold(self, name: Name, values: Iterable[Value]) -> Value:
        return functools.reduce(functools.partial(self.map, name), values)

    def is_small(self, value: Value) -> Value:
        return self.map("less", self.map("absolute", value), LARGEST)

    def invariant(self, value: Value, depth: int = 0) -> Value | None:
        """The value before the loop, if it is the same in every iteration and computing it cannot fail."""
        if value not in self.inner:
            return value
        if value not in self.hoisted:
            op, found = value.op, None
            is_plain = isinstance(op, Map) and op.name != "int" and value.type in (INT, BOOL) and op.is_cheap
            if op and (is_plain or isinstance(op, AxisQuery)) and depth < FORMULA_DEPTH:
                if args := self.invariants(op.args, depth + 1):
                    found = (again := self.repeat(op, args)).result
                    if isinstance(again, Map):
                        again.checks_overflow = False
            self.hoisted[value] = found
        return self.hoisted[value]

    def invariants(self, values: list[Value], depth: int = 0) -> list[Value] | None:
        found = [fixed for value in values if (fixed := self.invariant(value, depth))]
        return found if len(found) == len(values) else None

    def of(self, value: Value, depth: int = 0) -> Span | None:
        if value not in self.known:
            self.known[value] = self._span(value, depth + 1) if value.type == INT and depth < FORMULA_DEPTH else None
        return self.known[value]

    def _span(self, value: Value, depth: int) -> Span | None:
        if fixed := self.invariant(value):
            number = self.cast(fixed, float)
            return Span(ZERO, number, number, (self.is_small(number),))
        if loop := self.loops.get(value):
            start, stop, step = self.of(loop.start, depth), self.of(_widened(loop), depth), loop.step
            if not (start and stop and isinstance(step, Constant)):
                return None
            return self.between(start, stop) if step.value > 0 else self.between(self.after(stop), self.after(start))
        op = value.op
        if not is_map(op, "add", "subtract", "negative", "multiply"):
            return None
        a, b = self.of(op.args[0], depth), self.of(op.args[-1], depth)
        if a is None or b is None:
            return None
        if op.name == "multiply":
            a, b = (b, a) if self.invariant(op.args[0]) else (a, b)
            return self.times(a, b) if any(map(self.invariant, op.args)) else None
        if op.name != "add":
            b = self.times(b, Span(ZERO, scalar(-1, float), scalar(-1, float)))
        return b if op.name == "negative" else self.plus(a, b)

    def plus(self, a: Span, b: Span) -> Span:
        slope, low, high = (self.map("add", *pair) for pair in ((a.slope, b.slope), (a.low, b.low), (a.high, b.high)))
        return Span(slope, low, high, a.conditions + b.conditions)

    def after(self, span: Span) -> Span:
        return self.plus(span, Span(ZERO, ONE, ONE))

    def times(self, span: Span, factor: Span) -> Span:
        slope, *ends = products = [self.map("multiply", part, factor.low) for part in (span.slope, span.low, span.high)]
        conditions = (*span.conditions, *factor.conditions, *map(self.is_small, products))
        return Span(slope, self.map("minimum", *ends), self.map("maximum", *ends), conditions)

    def between(self, start: Span, stop: Span) -> Span:
        """The integers from `start` up to `stop`, which is left out. `low` bounds both."""
        conditions = (*start.conditions, *stop.conditions, self.map("equal", start.slope, stop.slope))
        return Span(
            start.slope, self.map("minimum", start.low, stop.low), self.map("subtract", stop.high, 1), conditions
        )

    def hull(self, spans: list[Span]) -> Span:
        """A span that holds all of several indices. None may be negative, and so count from the end."""
        slope = spans[0].slope
        low, high = self.fold("minimum", (s.low for s in spans)), self.fold("maximum", (s.high for s in spans))
        ends = [self.map("multiply", slope, index) for index in (self.first, self.last)]
        conditions = (
            *dict.fromkeys(condition for span in spans for condition in span.conditions),
            *(self.map("equal", span.slope, slope) for span in spans[1:]),
            *map(self.is_small, ends),
            self.map("greater_equal", self.map("add", self.map("minimum", *ends), low), 0),
        )
        return Span(slope, low, high, conditions)

    def advance(self, span: Span) -> Value:
        """How far a span moves in each iteration."""
        return self.map("absolute", self.map("multiply", span.slope, self.step))

    def work(self, block: Block) -> Value:
        """About how many cheap operations a block takes, in the middle iteration."""
        fixed, parts = 0, []
        for op in block.ops:
            if isinstance(op, Loop):
                parts.append(self.map("multiply", self._trips(op), self.work(op.body)))
            elif op.blocks:
                parts.append(self.fold("maximum", map(self.work, op.blocks)))
            else:
                fixed += CALL if isinstance(op, Call | Foreign) else 1 if op.is_cheap or not op.results else COSTLY
        return self.fold("add", [scalar(fixed, float), *parts])

    def _trips(self, loop: Loop) -> Value:
        start, stop, step = map(self._typical, loop.bounds)
        if not (start and stop and step and is_constant(loop.continues, True)):
            return scalar(UNKNOWN_TRIPS, float)
        return self.map("maximum", self.map("divide", self.map("subtract", stop, start), step), 1)

    def _typical(self, value: Value, depth: int = 0) -> Value | None:
        """A guess at an integer. Of two lengths that are broadcast together, one may be known."""
        if span := self.of(value):
            ends = self.map("multiply", span.slope, self.map("add", self.first, self.last))
            return self.map("multiply", self.fold("add", (ends, span.low, span.high)), 0.5)
        arms = value.op.args[1:] if is_map(value.op, "where") and depth < FORMULA_DEPTH else []
        guesses = [guess for arm in arms if (guess := self._typical(arm, depth + 1))]
        return self.fold("maximum", guesses) if guesses else None
