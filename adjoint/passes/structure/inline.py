"""Inlines every call, except those of recursive functions and those that are part of a custom rule."""

from __future__ import annotations

from adjoint.ir.nodes import Function, Value
from adjoint.ir.operations import Call
from adjoint.ir.rewrite import rewrite, splice, substitute


def _is_recursive(function: Function) -> bool:
    return any(function in op.callees() for op in function.walk())


def inline_calls(entry: Function) -> None:
    kept = set(filter(_is_recursive, entry.reachable()))
    for function in reversed(entry.reachable()):
        replaced: dict[Value, Value] = {}
        for block in list(function.body.nested()):
            for builder, op in rewrite(block):
                if isinstance(op, Call) and op.callee not in kept and op.rule is None:
                    replaced.update(zip(op.results, splice(op.callee.body, op.args, block)))
                else:
                    builder.keep(op)
        substitute(function.body, replaced)
