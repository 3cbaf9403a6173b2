"""Inlines every call, except those of recursive functions, of large shared ones, and of the parts of a custom rule."""

from __future__ import annotations

from collections import Counter

from adjoint.analysis.weight import weight
from adjoint.ir.nodes import Function, Value
from adjoint.ir.operations import Call
from adjoint.ir.rewrite import rewrite, splice, substitute

# A shared function of no more weight than this costs less as a copy than as a call.
LIGHT = 10


def _is_recursive(function: Function) -> bool:
    return any(function in op.callees() for op in function.walk())


def _is_light(function: Function) -> bool:
    return weight(function.body) <= LIGHT and not any(op.callees() for op in function.body.walk())


def inline_calls(entry: Function) -> None:
    kept = set(filter(_is_recursive, entry.reachable()))
    sites = Counter(op.callee for op in entry.walk() if isinstance(op, Call) and op.shared)
    kept |= {function for function, count in sites.items() if count > 1 and not _is_light(function)}
    for function in reversed(entry.reachable()):
        replaced: dict[Value, Value] = {}
        for block in list(function.body.nested()):
            for builder, op in rewrite(block):
                if isinstance(op, Call) and op.callee not in kept and op.rule is None:
                    replaced.update(zip(op.results, splice(op.callee.body, op.args, block)))
                else:
                    builder.keep(op)
        substitute(function.body, replaced)
