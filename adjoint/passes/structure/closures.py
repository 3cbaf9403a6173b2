"""Lambda lifting: a value that a function takes from its callers' scope becomes one of its parameters."""

from __future__ import annotations

from adjoint.ir.nodes import Function, Value
from adjoint.ir.operations import Invocation
from adjoint.ir.rewrite import definitions, free_values, substitute


def close_functions(entry: Function) -> None:
    """The entry function's own free values stay free."""
    functions = entry.reachable()
    free = {function: dict.fromkeys(free_values(function.body)) for function in functions}
    calls = {function: [op for op in function.body.walk() if isinstance(op, Invocation)] for function in functions}
    defined = {function: set(definitions(function.body)) for function in functions}
    changed = True
    while changed:
        before = sum(map(len, free.values()))
        for function in functions:
            for call in calls[function]:
                free[function].update({v: None for v in free[call.callee] if v not in defined[function]})
        changed = sum(map(len, free.values())) != before
    for function in functions:
        for call in calls[function]:
            # The operands of a derivative go on after the callee's arguments.
            count = len(call.callee.params)
            call.args[count:count] = free[call.callee]
    for function in functions[1:]:
        params: dict[Value, Value] = {value: value.like() for value in free[function]}
        function.body.params = [*function.params, *params.values()]
        substitute(function.body, params)
