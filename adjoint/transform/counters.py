"""Expresses counters that step with a loop in terms of its index, so that a sweep needs no tape for them."""

from __future__ import annotations

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Function, Op, Value, is_constant
from adjoint.ir.rewrite import definitions, substitute
from adjoint.ir.types import INT


def close_counters(function: Function) -> None:
    for block in list(function.blocks()):
        ops, block.ops = block.ops, []
        for op in ops:
            if op.kind == "loop" and (is_constant(op.args[2], 1) or is_constant(op.args[2], -1)):
                _close(op, Builder(block, op.position))
            block.ops.append(op)


def _close(loop: Op, before: Builder) -> None:
    [body] = loop.blocks
    inside = Builder(Block(), loop.position)
    closed: dict[Value, Value] = {}
    for first, counter, following in zip(loop.args[4:], body.params[1:], body.yields[1:]):
        update = following.op
        if counter.type != INT or not update or update.name not in ("add", "subtract") or update.args[0] is not counter:
            continue
        if update.args[1] not in definitions(body):
            rising = (update.name == "add") == is_constant(loop.args[2], 1)
            slope = update.args[1] if rising else before.map("negative", update.args[1])
            origin = before.map("subtract", first, before.map("multiply", loop.args[0], slope))
            closed[counter] = inside.map("add", origin, inside.map("multiply", body.params[0], slope))
            closed[counter].name = counter.name
    substitute(body, closed)
    body.ops[:0] = inside.block.ops
