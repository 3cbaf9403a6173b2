"""Structured control flow: branches, loops, labeled blocks and raising."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Block, Effect, Op, Value, operation
from adjoint.ir.operations.base import Operand, Operands, Region, are_integers
from adjoint.ir.types import BOOL, INT

# The stop of a `while` loop.
FOREVER = 2**63 - 1
# The most chunks that a loop is split into. It is odd, so that a reversed loop has the same chunks, in reverse.
MOST_CHUNKS = 31
# The `parallel` of a loop over the parts of an array statement.
ARRAY_STATEMENT = -1


@operation
class If(Op):
    """Runs one of two blocks, each of which yields the results."""

    effect = Effect.REGION
    condition = Operand(0)
    then, otherwise = Region(0), Region(1)

    # The condition nearly always holds.
    likely: bool = False
    # Most programs only ever take one of the two blocks, so each is compiled when it is first needed.
    either: bool = False
    # In vectorized code: it skips work that no lane needs, so its condition is one scalar for all lanes.
    guard: bool = False

    def flows(self) -> Iterator[tuple[Value, Value]]:
        for block in self.blocks:
            yield from zip(block.yields, self.results)

    def is_well_typed(self) -> bool:
        counts = [len(block.yields) for block in self.blocks]
        return [arg.type for arg in self.args] == [BOOL] and counts == [len(self.results)] * 2


@operation
class Loop(Op):
    """Runs its body for each index in `range(start, stop, step)`, if it `begins` and for as long as it `continues`.

    The carried values enter as `carried`, are `params` in the body, pass to the next iteration as `updated`, and leave
    as the results.
    """

    effect = Effect.REGION
    start, stop, step, begins = Operand(0), Operand(1), Operand(2), Operand(3)
    bounds, carried = Operands(0, 3), Operands(4)
    body = Region(0)

    # It is a `prange` loop. The number is shared with the loop that reverses it.
    parallel: int | None = None
    # It has too few iterations to be worth vectorizing.
    short: bool = False
    # It was made from operations on whole arrays.
    fused: bool = False
    # No iteration touches an element that another writes.
    independent: bool = False
    # It has no more iterations than some array has elements, so it need not poll for interrupts.
    bounded: bool = False
    # Its lanes run ahead of the program's order, so a failed check means running the program again without vectors.
    speculative: bool = False

    @staticmethod
    def over(start: Value, stop: Value, step: Value, begins: Value, carried: Iterable[Value], body: Block) -> Loop:
        """A loop that has no results yet."""
        return Loop([start, stop, step, begins, *carried], blocks=[body])

    @property
    def index(self) -> Value:
        return self.blocks[0].params[0]

    @property
    def params(self) -> Sequence[Value]:
        return self.blocks[0].params[1:]

    @params.setter
    def params(self, values: Iterable[Value]) -> None:
        self.blocks[0].params[1:] = values

    @property
    def continues(self) -> Value:
        return self.blocks[0].yields[0]

    @continues.setter
    def continues(self, value: Value) -> None:
        self.blocks[0].yields[0] = value

    @property
    def updated(self) -> Sequence[Value]:
        return self.blocks[0].yields[1:]

    @updated.setter
    def updated(self, values: Iterable[Value]) -> None:
        self.blocks[0].yields[1:] = values

    def flows(self) -> Iterator[tuple[Value, Value]]:
        for start, param, end, result in zip(self.carried, self.params, self.updated, self.results):
            yield from ((start, param), (end, param), (param, result))

    def is_well_typed(self) -> bool:
        counts = {len(values) for values in (self.carried, self.params, self.updated, self.results)}
        tests = self.begins.type == self.continues.type == BOOL
        return (
            len(self.blocks) == len(counts) == 1 and are_integers(self.bounds, 3) and self.index.type == INT and tests
        )


@operation
class Chunks(Op):
    """In native code only: runs a `prange` loop in chunks, on several threads if it `splits`.

    The operands are `splits`, `bounds`, `carried`, `later_starts`, `copy_spans` and `private`. The body takes a chunk's
    start and stop, its carried values and its `own` arrays and stacks, and yields the carried values.
    """

    splits, start, stop, step = Operand(0), Operand(1), Operand(2), Operand(3)
    bounds = Operands(1, 4)
    body = Region(0)

    # The `parallel` of the loop.
    parallel: int
    # For each carried value, how the chunks' results are combined, and whether that checks for overflow. The way is a
    # function; or the place of the carried value that computes the same bits from all ones; or None to take the last.
    combine: tuple[tuple[Name | int | None, bool], ...] = ()
    # For each array of which a chunk may add to a private copy, the axis along which the chunk uses only a part.
    copy_axes: tuple[int, ...] = ()
    # For each stack that is pushed, the level that its chunks get; for each that is popped, the level they must have.
    pushed: tuple[int, ...] = ()
    popped: tuple[int, ...] = ()
    private_count: int = 0

    @property
    def carried(self) -> Sequence[Value]:
        return self.args[4 : 4 + len(self.results)]

    @property
    def later_starts(self) -> Sequence[Value]:
        """What the chunks after the first have in place of the carried values."""
        return self.args[4 + len(self.results) : 4 + 2 * len(self.results)]

    @property
    def copy_spans(self) -> Sequence[Sequence[Value]]:
        """For each of `copy_axes`: whether copies are needed, and the slope, low and high of the part that is used."""
        first = 4 + 2 * len(self.results)
        return [self.args[first + 4 * k : first + 4 * k + 4] for k in range(len(self.copy_axes))]

    @property
    def private(self) -> Sequence[Value]:
        """The arrays that are copied, then the stacks that are pushed, popped, and used as scratch."""
        return self.args[len(self.args) - self.private_count :]

    @property
    def own(self) -> Sequence[Value]:
        """The body's parameters for `private`."""
        return self.body.params[2 + len(self.results) :]

    def flows(self) -> Iterable[tuple[Value, Value]]:
        return zip(self.private, self.own)

    def is_well_typed(self) -> bool:
        count = 4 + 2 * len(self.results) + 4 * len(self.copy_axes) + self.private_count
        return len(self.args) == count and self.splits.type == BOOL and are_integers(self.bounds, 3)


@operation
class Labeled(Op):
    """Runs a block, which an `Exit` with the same label leaves early."""

    effect = Effect.REGION
    body = Region(0)

    label: object

    def is_well_typed(self) -> bool:
        return not self.args and len(self.blocks) == 1


@operation
class Exit(Op):
    """Leaves the `Labeled` block around it that has the same label. The operands become that block's results."""

    label: object


@operation
class Raise(Op):
    """Raises an exception, or what a callable makes of the other operands. With no operands, it raises `Retry`."""

    error, arguments = Operand(0), Operands(1)


@operation
class Checkpoint(Op):
    """Has reverse mode checkpoint the loop around it."""

    # How many snapshots to keep; 0 for a default.
    snapshots = Operand(0)

    def is_well_typed(self) -> bool:
        return are_integers(self.args, 1)
