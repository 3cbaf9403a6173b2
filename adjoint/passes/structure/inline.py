"""Inlines every call that does not recur."""

from __future__ import annotations

from adjoint.ir.nodes import Function, Value
from adjoint.ir.rewrite import splice, substitute


def _recurs(function: Function) -> bool:
    return any(op.attrs.get("callee") is function for op in function.walk())


def inline_calls(entry: Function) -> None:
    kept = set(filter(_recurs, entry.reachable()))
    for function in reversed(entry.reachable()):
        replaced: dict[Value, Value] = {}
        for block in list(function.body.nested()):
            ops, block.ops = block.ops, []
            for op in ops:
                if op.kind == "call" and op.attrs["callee"] not in kept and "rule" not in op.attrs:
                    replaced.update(zip(op.results, splice(op.attrs["callee"].body, op.args, block)))
                else:
                    block.ops.append(op)
        substitute(function.body, replaced)
