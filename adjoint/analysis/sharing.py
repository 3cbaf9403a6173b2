"""Whether a program could tell a copy of an array from the array itself."""

from __future__ import annotations

from collections.abc import Iterator

from adjoint.analysis.aliases import root_of
from adjoint.ir.kinds import Effect, effect, reads, writes
from adjoint.ir.nodes import Block, Function, Op, Value
from adjoint.ir.rewrite import free_values


def relies_on_sharing(function: Function, start: Op, first: Value, second: Value) -> bool:
    """Whether, after `start`, one of two arrays is changed and then the other is read. It follows only views."""
    pair = root_of(first), root_of(second)
    if not any(root_of(target) in pair for op in function.walk() for target in writes(op)):
        return False
    stale: set[Value] = set()
    begun = False
    for step in _steps(function.body):
        begun = begun or step is start
        if not begun:
            continue
        if stale & {root_of(value) for value in _used(step)}:
            return True
        if isinstance(step, Op) and effect(step) is Effect.WRITE and (changed := root_of(step.args[0])) in pair:
            stale |= set(pair) - {changed}
    return bool(stale & set(function.params))


def _steps(block: Block) -> Iterator[Op | list[Value]]:
    """Operations in order. A list has what is passed on at the end of a block, or used on a loop's next trip."""
    for op in block.ops:
        yield op
        for inner in op.blocks:
            yield from _steps(inner)
            if op.kind == "loop":
                yield list(free_values(inner))
    yield block.yields


def _used(step: Op | list[Value]) -> list[Value]:
    if isinstance(step, list):
        return step
    return step.args if step.kind in ("loop", "box") else reads(step)
