"""Inlines every call, except those of recursive functions, of large shared ones, and of the parts of a custom rule."""

from __future__ import annotations

from collections import Counter

from adjoint.analysis.calls import CallGraph
from adjoint.analysis.weight import weight
from adjoint.ir.nodes import Function, Value
from adjoint.ir.operations import Call
from adjoint.ir.rewrite import rewrite, splice, substitute

# A shared function of no more weight than this costs less as a copy than as a call.
LIGHT = 10
# With a single call it stays only from this weight on, or if a callee stays. Its machine code can then be reused.
HEAVY = 100


def _kept(entry: Function) -> set[Function]:
    graph = CallGraph(entry)
    kept, sites = set(graph.recursive), Counter(op.callee for op in entry.walk() if isinstance(op, Call) and op.shared)
    for function in (function for group in reversed(graph.groups) for function in group if function in sites):
        callees, size = graph.callees[function], weight(function.body)
        if size >= HEAVY or kept.intersection(callees) or sites[function] > 1 and (size > LIGHT or callees):
            kept.add(function)
    return kept


def inline_calls(entry: Function) -> None:
    kept = _kept(entry)
    for function in reversed(entry.reachable()):
        replaced: dict[Value, Value] = {}
        for block in list(function.body.nested()):
            for builder, op in rewrite(block):
                if isinstance(op, Call) and op.callee not in kept and op.rule is None:
                    replaced.update(zip(op.results, splice(op.callee.body, op.args, block)))
                else:
                    builder.keep(op)
        substitute(function.body, replaced)
