"""Finds out whether a program relies on two arrays sharing memory, so that a copy could not stand in for one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from adjoint.analysis.aliases import root_of
from adjoint.ir.nodes import Block, Function, Op, Value
from adjoint.ir.operations import Box, Effect, Loop
from adjoint.ir.rewrite import free_values


def relies_on_sharing(function: Function, start: Op, first: Value, second: Value) -> bool:
    """Whether, after `start`, one of two arrays is changed and then the other is read. It follows only views."""
    pair = root_of(first), root_of(second)
    if not any(root_of(target) in pair for op in function.walk() for target in op.writes()):
        return False
    stale: set[Value] = set()
    begun = False
    for step in _steps(function.body):
        begun = begun or step is start
        if not begun:
            continue
        if stale & {root_of(value) for value in _used(step)}:
            return True
        if isinstance(step, Op) and step.effect is Effect.WRITE and (changed := root_of(step.args[0])) in pair:
            stale |= set(pair) - {changed}
    return bool(stale & set(function.params))


def _steps(block: Block) -> Iterator[Op | list[Value]]:
    """Operations in order. A list has what is passed on at the end of a block, or used on a loop's next trip."""
    for op in block.ops:
        yield op
        for inner in op.blocks:
            yield from _steps(inner)
            if isinstance(op, Loop):
                yield list(free_values(inner))
    yield block.yields


def _used(step: Op | list[Value]) -> Sequence[Value]:
    if isinstance(step, list):
        return step
    return step.args if isinstance(step, Loop | Box) else step.reads()
