"""Removes the parameters and results of inner functions that nobody uses, or that repeat another."""

from __future__ import annotations

from collections import defaultdict

from adjoint.ir.nodes import Constant, Function, Value, identity
from adjoint.ir.operations import Call, Invocation
from adjoint.ir.rewrite import substitute, uses


def trim_signatures(entry: Function) -> None:
    functions = entry.reachable()
    call_sites: dict[Function, list[Invocation]] = defaultdict(list)
    for op in entry.walk():
        if isinstance(op, Invocation):
            call_sites[op.callee].append(op)
    # Derivatives and custom rules know parameters and results by their places.
    trimmable = {
        function: calls
        for function, calls in call_sites.items()
        if function is not entry and all(isinstance(op, Call) and op.rule is None for op in calls)
    }
    used = {value for function in functions for value in uses(function.body)}
    replaced: dict[Value, Value] = {}
    for function, calls in trimmable.items():
        _trim_results(function, calls, used, replaced)
    for function in functions:
        substitute(function.body, replaced)
    for function, calls in trimmable.items():
        _trim_parameters(function, calls)


def _trim_results(function: Function, calls: list[Invocation], used: set[Value], replaced: dict[Value, Value]) -> None:
    body = function.body
    kept: dict[Value, int] = {}
    for k, value in enumerate(body.yields):
        if not any(op.results[k] in used for op in calls):
            continue
        first = k if isinstance(value, Constant) or value in body.params else kept.setdefault(value, k)
        for op in calls:
            if first != k:
                replaced[op.results[k]] = op.results[first]
            elif value not in kept:
                replaced[op.results[k]] = value if isinstance(value, Constant) else op.args[body.params.index(value)]
    body.yields = list(kept)
    for op in calls:
        op.results = [op.results[k] for k in kept.values()]


def _trim_parameters(function: Function, calls: list[Invocation]) -> None:
    body, used = function.body, set(uses(function.body))
    kept: dict[tuple[object, ...], int] = {}
    same: dict[Value, Value] = {}
    for k, param in enumerate(body.params):
        if param in used:
            given = tuple(param if isinstance(op.args[k], Constant) else identity(op.args[k]) for op in calls)
            if (first := kept.setdefault(given, k)) != k:
                same[param] = body.params[first]
    substitute(body, same)
    body.params = [body.params[k] for k in kept.values()]
    for op in calls:
        op.args = [op.args[k] for k in kept.values()]
