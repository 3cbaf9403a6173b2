"""Moves the pushes and pops of a loop out of its branches, or does without them."""

from __future__ import annotations

from collections.abc import Collection

from adjoint.analysis.loops import is_counted
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Function, Op, Value, placeholder
from adjoint.ir.rewrite import substitute, use_counts

# A tape may grow by this factor, so that every trip puts the same on it.
MOST_PADDING = 3


def take_pushes(block: Block, stacks: Collection[Value]) -> dict[Value, Value]:
    """Remove pushes, also from branches. Give the items, with a placeholder where a branch pushed none."""
    found = {op.args[0]: op.args[1] for op in block.ops if op.kind == "push" and op.args[0] in stacks}
    block.ops = [op for op in block.ops if op.kind != "push" or op.args[0] not in stacks]
    for op in block.ops:
        arms = [take_pushes(arm, stacks) for arm in op.blocks] if op.kind == "if" else []
        for stack, value in (pair for arm in arms for pair in arm.items()):
            for arm, inner in zip(op.blocks, arms):
                arm.yields = [*arm.yields, inner.get(stack) or placeholder(value.type)]
            found[stack] = op.add_result(value.like())
    return found


def replace_pops(block: Block, items: dict[Value, Value]) -> None:
    pops = {op: items[op.args[0]] for op in block.walk() if op.kind == "pop" and op.args[0] in items}
    for inner in list(block.nested()):
        inner.ops = [op for op in inner.ops if op not in pops]
    substitute(block, {op.result: item for op, item in pops.items()})


def once_a_trip(block: Block, kind: str) -> list[Op]:
    """The operations of a kind that are in no loop within a block."""
    nested = [op for outer in block.ops if outer.kind == "if" for arm in outer.blocks for op in once_a_trip(arm, kind)]
    return [op for op in block.ops if op.kind == kind] + nested


def _fewest_pushes(block: Block) -> int:
    arms = (min(map(_fewest_pushes, op.blocks)) for op in block.ops if op.kind == "if" and not _raises(op))
    return sum(op.kind == "push" for op in block.ops) + sum(arms)


def _raises(branch: Op) -> bool:
    return any(op.kind == "raise" for arm in branch.blocks for op in arm.ops)


def level_tapes(function: Function) -> None:
    """Have each trip of an innermost loop push the same number of items, so that they can go on the tape as vectors."""
    loops = [op.blocks[0] for op in function.body.walk() if op.kind == "loop" and is_counted(op)]
    bodies = [body for body in loops if all(op.kind != "loop" for op in body.walk())]
    sweeps = {op.args[0]: body for body in bodies for op in once_a_trip(body, "pop")}
    counts = use_counts(function.body)
    for body in bodies:
        pushes = once_a_trip(body, "push")
        tapes = [op.args[0] for op in pushes if op not in body.ops and op.args[1].is_scalar]
        tapes = [tape for tape in tapes if tape.op and "tape" in tape.op.attrs and counts[tape] == 2 and tape in sweeps]
        if tapes and len(pushes) <= MOST_PADDING * _fewest_pushes(body):
            for tape, item in take_pushes(body, tapes).items():
                Builder(body, pushes[0].position).op("push", [tape, item])
                start = Builder()
                replace_pops(sweeps[tape], {tape: start.pop(tape)})
                sweeps[tape].ops[:0] = start.block.ops
