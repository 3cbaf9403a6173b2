"""Finds writes to arrays that typed code must not write to, because NumPy would refuse or would write elsewhere."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from adjoint.ir.nodes import Function, Value, next_serial
from adjoint.ir.operations import Exit, Labeled, View
from adjoint.specialize.core.budget import Cause
from adjoint.support.position import Position


@dataclass(slots=True)
class Protection:
    """Which arrays a write may reach is known only when the program is whole, so both are noted as they come."""

    # Each with the serial from which it is protected, and why.
    protected: list[tuple[Value, int, str]] = field(default_factory=list)
    writes: list[tuple[Value, int, Position | None]] = field(default_factory=list)

    def protect(self, array: Value, problem: str) -> None:
        self.protected.append((array, next_serial(), problem))

    def note_write(self, array: Value, position: Position | None) -> None:
        self.writes.append((array, next_serial(), position))

    def violation(self, function: Function) -> Cause | None:
        """A write to a protected array, or to a view of it, that comes after it was protected."""
        if not (self.protected and self.writes):
            return None
        successors = _successors(function)
        for array, since, problem in self.protected:
            reached, pending = {array}, [array]
            while pending:
                new = successors[pending.pop()] - reached
                reached |= new
                pending += new
            for target, serial, position in self.writes:
                if serial >= since and target in reached:
                    return Cause(problem, position)
        return None


def _successors(function: Function) -> dict[Value, set[Value]]:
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
