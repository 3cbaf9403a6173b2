"""Finds the numbers that decide a branch, a count or an index, where a change in the last bit changes the result.

A sum among them must be added up in the order of its source.
"""

from __future__ import annotations

from collections import defaultdict

from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Function, Op, Value
from adjoint.ir.operations import Call, If, Invocation, Loop, Map, Raise, is_map

_STEPS = "floor", "ceil", "trunc", "rint", "floor_divide", "sign"
_ORDERINGS: tuple[Name, ...] = "less", "less_equal", "greater", "greater_equal"


def deciding_values(entry: Function) -> set[Value]:
    """It follows scalars, and not what they are stored in."""
    sources: dict[Value, list[Value]] = defaultdict(list)
    pending: list[Value] = []
    for op in entry.walk():
        for source, target in Invocation.flows(op) if isinstance(op, Call) else op.flows():
            sources[target].append(source)
        if isinstance(op, Map):
            sources[op.result] += op.args
        pending += _decided_by(op)
    found = set(pending)
    while pending:
        new = set(sources[pending.pop()]) - found
        found |= new
        pending += new
    return found


def _decided_by(op: Op) -> list[Value]:
    if isinstance(op, If):
        is_check = any(isinstance(inner, Raise) for block in op.blocks for inner in block.ops)
        return [] if is_check else [op.condition]
    if isinstance(op, Loop):
        return [op.begins, op.continues]
    if is_map(op, "where"):
        return [op.args[0]] if is_map(op.args[0].op, *_ORDERINGS) else []
    if isinstance(op, Map) and (op.name in _STEPS or op.result.dtype.kind in "iu"):
        return [arg for arg in op.args if arg.dtype.kind == "f" or is_map(arg.op, *_ORDERINGS)]
    return []
