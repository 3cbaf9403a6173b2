"""Finds uses of arrays that would not do in typed code what they do in NumPy.

They are writes that NumPy would refuse or make elsewhere, and reads of an operand that SciPy may have overwritten.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from adjoint.ir.nodes import Block, Function, Op, Value, next_serial
from adjoint.ir.operations import Exit, Labeled, View
from adjoint.specialize.core.budget import Cause
from adjoint.support.position import Position


@dataclass(slots=True)
class Protection:
    """Which arrays a write may reach is known only when the program is whole, so both are noted as they come."""

    # Each with the serial from which it is protected, and why.
    protected: list[tuple[Value, int, str]] = field(default_factory=list)
    writes: list[tuple[Value, int, Position | None]] = field(default_factory=list)
    # The operands that a call was allowed to overwrite, each with the last operation of that call.
    spent: list[tuple[Value, Op]] = field(default_factory=list)
    # The parameters of shared functions that only ever get read-only arrays from outside.
    read_only: set[Value] = field(default_factory=set)
    # Which of "prints" and "parses" the program does; see `exceptions.watch_text`.
    text_uses: set[str] = field(default_factory=set)

    def protect(self, array: Value, problem: str) -> None:
        self.protected.append((array, next_serial(), problem))

    def note_write(self, array: Value, position: Position | None) -> None:
        self.writes.append((array, next_serial(), position))

    def count(self) -> int:
        """How many uses of arrays have been noted."""
        return len(self.protected) + len(self.writes) + len(self.spent)

    def violation(self, function: Function) -> Cause | None:
        """A write to a protected array, or to a view of it, that comes after it was protected."""
        if not (self.protected and self.writes):
            return None
        successors = successors_in(function)
        for array, since, problem in self.protected:
            reached = _closure(array, successors)
            for target, serial, position in self.writes:
                if serial >= since and target in reached:
                    return Cause(problem, position)
        return None

    def read_of_spent(self, function: Function) -> Op | None:
        """An operation that reads a spent operand before anything has written to it again."""
        successors = successors_in(function) if self.spent else {}
        for array, last in self.spent:
            reached = _closure(array, successors)
            for op in next(filter(None, (_after(last, one.body) for one in function.reachable())), ()):
                if reached.intersection(op.writes()):
                    break
                if reached.intersection(op.reads()) and not op.blocks and not isinstance(op, Exit):
                    return op
        return None


def _after(last: Op, block: Block) -> list[Op] | None:
    """The operations that follow one in a block, at any depth; None if it is not in there."""
    for k, op in enumerate(block.ops):
        found = [[]] if op is last else [rest for inner in op.blocks if (rest := _after(last, inner)) is not None]
        if found:
            return [*found[0], *Block([], block.ops[k + 1 :]).walk()]
    return None


def _closure(array: Value, successors: dict[Value, set[Value]]) -> set[Value]:
    reached, pending = {array}, [array]
    while pending:
        new = successors[pending.pop()] - reached
        reached |= new
        pending += new
    return reached


def successors_in(function: Function) -> dict[Value, set[Value]]:
    """For each value, its views and the values that it is passed on to."""
    ops = list(function.walk())
    regions = {op.label: op for op in ops if isinstance(op, Labeled)}
    successors: dict[Value, set[Value]] = defaultdict(set)
    for op in ops:
        pairs = list(op.flows())
        if isinstance(op, View):
            pairs.append((op.array, op.result))
        elif isinstance(op, Exit):
            pairs += zip(op.args, regions[op.label].results)
        elif isinstance(op, Labeled):
            pairs += zip(op.body.yields, op.results)
        for source, target in pairs:
            successors[source].add(target)
    return successors
