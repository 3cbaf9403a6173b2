"""Emits the loops that visit each place of a shape."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Sequence

from adjoint.analysis.shapes import LeastLengths, Shapes
from adjoint.ir.builder import integer
from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Constant, Value
from adjoint.ir.operations import ARRAY_STATEMENT, MOST_CHUNKS, Loop
from adjoint.passes.arrays.equal_lengths import LengthBuilder

# The most places for which the last axes are written out, and the fewest that are cut into parts.
MOST_UNROLLED, LEAST_SPLIT = 9, 1 << 15
# Parts of an innermost loop start at multiples of this, so that the same elements are left over by its vectors.
_ALIGNMENT = 256
Index = Sequence[Value]
# How far an operand is rolled along an axis, which is less than the length of that axis; and that length.
Shift = tuple[Value, Value]
# Given a place and the carried values, it emits what is done there and gives the next carried values.
Body = Callable[..., list[Value]]


class Traverser(LengthBuilder):
    def __init__(self, fixed: Shapes, least: LeastLengths) -> None:
        super().__init__(fixed, least)
        # For the index of a loop in which no rolled operand wraps around, what each of them adds to it.
        self._offsets: dict[tuple[Value, Shift], Value] = {}

    def offset(self, index: Value, shift: Shift) -> Value:
        """What a rolled operand adds to an index of the nest."""
        if found := self._offsets.get((index, shift)):
            return found
        by, length = shift
        return self.map("subtract", self.map("where", self.map("less", index, by), length, integer(0)), by)

    def nest(
        self,
        shape: Index,
        carried: list[Value],
        body: Body,
        shifts: Sequence[Shift] = (),
        ordered: Collection[int] = (),
        is_long: bool = False,
    ) -> list[Value]:
        """Loop over a shape. But for sums, only trips along the axes `ordered` may depend on each other.

        The innermost loop is cut where one of the `shifts` wraps around. A body that `is_long` is never written out.
        """
        last = len(shape) - 1 if is_long else last_loop(shape)

        def visit(index: Index, values: list[Value]) -> list[Value]:
            if (axis := len(index)) == len(shape):
                return body(index, *values)
            length, inner = shape[axis], lambda k, *values: visit((*index, k), list(values))
            if isinstance(length, Constant) and (length.value == 1 or axis > last):
                for k in range(length.value):
                    values = inner(integer(k), *values)
                return values
            if axis == last and shifts:
                return self._in_stretches(length, values, inner, shifts)
            return self.count(length, values, inner, fused=True, independent=axis == last and axis not in ordered)

        return visit((), carried)

    def _in_stretches(self, length: Value, carried: list[Value], body: Body, shifts: Sequence[Shift]) -> list[Value]:
        """One loop for all the stretches between the places where shifts wrap around."""

        def stretch(_: Value, start: Value, *values: Value) -> list[Value]:
            stop, offsets = length, {shift: self.offset(start, shift) for shift in shifts}
            for by, _ in shifts:
                stop = self.map("where", self.map("greater", by, start), self.map("minimum", stop, by), stop)

            def trip(k: Value, *values: Value) -> list[Value]:
                index = self.map("add", start, k)
                self._offsets = {(index, shift): offset for shift, offset in offsets.items()}
                return body(index, *values)

            return [stop, *self.count(self.map("subtract", stop, start), values, trip, fused=True, independent=True)]

        return self.count(integer(len(shifts) + 1), [integer(0), *carried], stretch, fused=True)[1:]

    def in_parts(
        self,
        shape: list[Value],
        axis: int,
        folds: list[tuple[Name, Value]],
        body: Body,
        shifts: list[Shift],
        splits: bool,
    ) -> list[Value]:
        """A nest inside a loop over parts of one axis. How many there are depends on the shape alone.

        Each carried value is one of `folds`, given by its function and the neutral start. If it `splits`, threads may
        take the parts.
        """
        starts = [start for _, start in folds]
        length, unit = shape[axis], _ALIGNMENT if axis == last_loop(shape) else 1
        size = functools.reduce(functools.partial(self.map, "multiply"), shape[axis:])
        is_large = self.map("greater_equal", size, LEAST_SPLIT)
        share = self.map("multiply", self.map("add", self.map("floor_divide", length, MOST_CHUNKS * unit), 1), unit)
        share = self.map("where", is_large, share, length)

        def part(k: Value, *totals: Value) -> list[Value]:
            start = self.map("multiply", k, share)

            def trip(index: Index, *values: Value) -> list[Value]:
                return body([*index[:axis], self.map("add", start, index[axis]), *index[axis + 1 :]], *values)

            own = [*shape[:axis], self.map("minimum", share, self.map("subtract", length, start)), *shape[axis + 1 :]]
            found = self.nest(own, starts, trip, shifts)
            return [self.map(name, total, value) for (name, _), total, value in zip(folds, totals, found)]

        count = self.map("where", is_large, integer(MOST_CHUNKS), integer(1))
        totals = self.count(count, starts, part, fused=True)
        assert isinstance(loop := self.block.ops[-1], Loop)
        loop.parallel = ARRAY_STATEMENT if splits else None
        return totals


def flipped(body: Body) -> Body:
    """The body of a nest, for one over the reversed shape."""
    return lambda index, *values: body(index[::-1], *values)


def known_size(shape: Index) -> int | None:
    lengths = [length.value for length in shape if isinstance(length, Constant)]
    return math.prod(lengths) if len(lengths) == len(shape) else None


def is_tiny(shape: Index) -> bool:
    return (size := known_size(shape)) is not None and size <= MOST_UNROLLED


def last_loop(shape: Index) -> int:
    """The last axis that is not written out, or -1."""
    return next(axis for axis in range(len(shape) + 1) if is_tiny(shape[axis:])) - 1
