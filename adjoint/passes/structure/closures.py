"""Closes functions: a value that one takes from its callers becomes a parameter."""

from __future__ import annotations

from adjoint.ir.nodes import Function, Value
from adjoint.ir.rewrite import definitions, free_values, substitute


def close_functions(entry: Function) -> None:
    """The entry function's own free values stay free."""
    functions = entry.reachable()
    free = {function: dict.fromkeys(free_values(function.body)) for function in functions}
    calls = {function: [op for op in function.body.walk() if "callee" in op.attrs] for function in functions}
    defined = {function: set(definitions(function.body)) for function in functions}
    changed = True
    while changed:
        before = sum(map(len, free.values()))
        for function in functions:
            for op in calls[function]:
                free[function].update({v: None for v in free[op.attrs["callee"]] if v not in defined[function]})
        changed = sum(map(len, free.values())) != before
    for function in functions:
        for op in calls[function]:
            count = len(op.attrs["callee"].params)
            op.args[count:count] = free[op.attrs["callee"]]
    for function in functions[1:]:
        params: dict[Value, Value] = {value: value.like() for value in free[function]}
        function.body.params = [*function.params, *params.values()]
        substitute(function.body, params)
