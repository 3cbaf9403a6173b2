"""Computes a counter that a loop carries from the loop's index, so that it is never taped and its checks can hoist."""

from __future__ import annotations

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant
from adjoint.ir.rewrite import substitute
from adjoint.ir.types import INT


def replace_counters(function: Function) -> None:
    replaced: dict[Value, Value] = {}
    for block in list(function.blocks()):
        ops, block.ops = block.ops, []
        for op in ops:
            block.ops.append(op)
            if op.kind == "loop" and is_constant(op.args[2], 1):
                if is_constant(op.args[3], True) and is_constant(op.blocks[0].yields[0], True):
                    _replace(Builder(block, op.position), op, replaced)
    for callee in function.reachable():
        substitute(callee.body, replaced)


def _replace(after: Builder, loop: Op, replaced: dict[Value, Value]) -> None:
    [body] = loop.blocks
    inside = Builder(Block(), loop.position)
    for start, param, end, result in zip(loop.args[4:], body.params[1:], body.yields[1:], loop.results):
        step = end.op
        if param.type != INT or not step or step.name not in ("add", "subtract") or step.args[0] is not param:
            continue
        if isinstance(step.args[1], Constant) and param not in replaced:
            exact = bool(step.attrs.get("exact"))
            counts = (
                (inside, param, inside.map("subtract", body.params[0], loop.args[0])),
                (after, result, after.trips(*loop.args[:3])),
            )
            for builder, value, count in counts:
                change = builder.map("multiply", count, step.args[1], exact=exact)
                replaced[value] = builder.map(step.name, start, change, exact=exact)
                replaced[value].name = value.name
    body.ops[:0] = inside.block.ops
