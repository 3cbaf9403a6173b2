"""Moves the pushes and pops of a loop out of its branches, so that every trip puts the same number of items on a tape.

    loop:                               loop:
      if c: push tape, y        =>        item = if c: yield y  else: yield 0
                                          push tape, item

The sweep then pops in every trip too, and both loops can move their items as vectors.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import TypeVar

from adjoint.analysis.loops import is_counted
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Function, Value, placeholder
from adjoint.ir.operations import If, ItemTransfer, Loop, NewStack, Pop, Push, Raise
from adjoint.ir.rewrite import substitute, use_counts

# A tape may grow by this factor, so that every trip puts the same on it.
MOST_PADDING = 3

Transfer = TypeVar("Transfer", bound=ItemTransfer)


def is_tape(stack: Value) -> bool:
    return isinstance(stack.op, NewStack) and stack.op.tape


def take_pushes(block: Block, stacks: Collection[Value]) -> dict[Value, Value]:
    """Remove pushes, also from branches. Give the items, with a placeholder where a branch pushed none."""
    found = {op.stack: op.item for op in block.ops if isinstance(op, Push) and op.stack in stacks}
    block.ops = [op for op in block.ops if not (isinstance(op, Push) and op.stack in stacks)]
    for op in block.ops:
        arms = [take_pushes(arm, stacks) for arm in op.blocks] if isinstance(op, If) else []
        for stack, value in (pair for arm in arms for pair in arm.items()):
            for arm, inner in zip(op.blocks, arms):
                arm.yields = [*arm.yields, inner.get(stack) or placeholder(value.type)]
            found[stack] = op.add_result(value.like())
    return found


def replace_pops(block: Block, items: dict[Value, Value]) -> None:
    """Remove the pops of the stacks in `items`, and use those items in their place."""
    pops = {op: items[op.stack] for op in block.walk() if isinstance(op, Pop) and op.stack in items}
    for inner in list(block.nested()):
        inner.ops = [op for op in inner.ops if op not in pops]
    substitute(block, {op.result: item for op, item in pops.items()})


def once_a_trip(block: Block, transfer: type[Transfer]) -> list[Transfer]:
    """The pushes, or the pops, of a block and its branches that are in no inner loop."""
    arms = [arm for op in block.ops if isinstance(op, If) for arm in op.blocks]
    nested = [op for arm in arms for op in once_a_trip(arm, transfer)]
    return [op for op in block.ops if isinstance(op, transfer)] + nested


def _fewest_pushes(block: Block) -> int:
    arms = (min(map(_fewest_pushes, op.blocks)) for op in block.ops if isinstance(op, If) and not _raises(op))
    return sum(isinstance(op, Push) for op in block.ops) + sum(arms)


def _raises(branch: If) -> bool:
    return any(isinstance(op, Raise) for arm in branch.blocks for op in arm.ops)


def level_tapes(function: Function) -> None:
    """Only innermost loops are changed."""
    loops = [op.body for op in function.body.walk() if isinstance(op, Loop) and is_counted(op)]
    bodies = [body for body in loops if not any(isinstance(op, Loop) for op in body.walk())]
    sweeps = {op.stack: body for body in bodies for op in once_a_trip(body, Pop)}
    counts = use_counts(function.body)
    for body in bodies:
        pushes, unconditional = once_a_trip(body, Push), set(body.ops)
        stacks = (op.stack for op in pushes if op not in unconditional and op.item.is_scalar)
        tapes = {stack for stack in stacks if is_tape(stack) and counts[stack] == 2 and stack in sweeps}
        if tapes and len(pushes) <= MOST_PADDING * _fewest_pushes(body):
            popped: dict[Block, dict[Value, Value]] = {}
            starts: dict[Block, Builder] = {}
            for tape, item in take_pushes(body, tapes).items():
                Builder(body, pushes[0].position).append(Push([tape, item]))
                popped.setdefault(sweeps[tape], {})[tape] = starts.setdefault(sweeps[tape], Builder()).pop(tape)
            for sweep, items in popped.items():
                replace_pops(sweep, items)
                sweep.ops[:0] = reversed(starts[sweep].block.ops)
