"""Computes a loop's induction variables from its index, so that they are never taped and their checks can be hoisted.

n = loop i in range(a, b) (k = s):              loop i in range(a, b):
      load x[k]                         =>        load x[s + (i - a) * 2]
      yield k + 2                               n = s + len(range(a, b)) * 2
"""

from __future__ import annotations

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Constant, Function, Value, is_constant
from adjoint.ir.operations import Loop, is_map
from adjoint.ir.rewrite import rewrite_program, substitute_program
from adjoint.ir.types import INT


def replace_counters(function: Function) -> None:
    replaced: dict[Value, Value] = {}
    for builder, op in rewrite_program(function):
        builder.keep(op)
        if isinstance(op, Loop) and is_constant(op.step, 1):
            if is_constant(op.begins, True) and is_constant(op.continues, True):
                _replace(builder, op, replaced)
    substitute_program(function, replaced)


def _replace(after: Builder, loop: Loop, replaced: dict[Value, Value]) -> None:
    inside = Builder(Block(), loop.position)
    for start, param, end, result in zip(loop.carried, loop.params, loop.updated, loop.results):
        step = end.op
        if param.type != INT or not is_map(step, "add", "subtract") or step.args[0] is not param:
            continue
        if isinstance(amount := step.args[1], Constant) and param not in replaced:
            counts = (
                (inside, param, inside.map("subtract", loop.index, loop.start)),
                (after, result, after.trips(*loop.bounds)),
            )
            for builder, value, count in counts:
                change = builder.map("multiply", count, amount, checks_overflow=step.checks_overflow)
                replaced[value] = builder.map(step.name, start, change, checks_overflow=step.checks_overflow)
                replaced[value].name = value.name
    loop.body.ops[:0] = inside.block.ops
