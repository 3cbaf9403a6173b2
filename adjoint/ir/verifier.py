"""Checks the invariants of typed IR. A failure is a bug in a pass, never in the user's program."""

from __future__ import annotations

from collections.abc import Sequence

from adjoint.ir.kinds import KINDS, flows
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.types import BOOL, INT, OBJECT, Scalar, Stack


class InvalidIR(AssertionError):
    """A pass made IR that breaks an invariant."""


def verify(entry: Function) -> None:
    defined: set[Value] = set()
    for function in entry.reachable():
        _verify_block(function.body, set(), defined)


def _verify_block(block: Block, visible: set[Value], defined: set[Value]) -> None:
    local: list[Value] = []

    def define(values: Sequence[Value], op: Op | None) -> None:
        for value in values:
            if value in defined or isinstance(value, Constant) or value.op is not op:
                raise InvalidIR(f"{value} is not assigned exactly once, at {op}")
            defined.add(value)
            visible.add(value)
            local.append(value)

    def use(values: Sequence[Value], user: object) -> None:
        for value in values:
            if value not in visible and not isinstance(value, Constant):
                raise InvalidIR(f"{user} uses {value} out of scope")

    define(block.params, None)
    for op in block.ops:
        use(op.args, op)
        for inner in op.blocks:
            _verify_block(inner, visible, defined)
        if op.kind not in KINDS or not _is_well_typed(op):
            raise InvalidIR(f"{op} has the wrong operands or results")
        define(op.results, op)
    use(block.yields, "a yield")
    visible.difference_update(local)


def _is_well_typed(op: Op) -> bool:
    types = [arg.type for arg in op.args]
    if any(source.type != target.type for source, target in flows(op)):
        return False
    match op.kind:
        case "if":
            return types == [BOOL] and all(len(block.yields) == len(op.results) for block in op.blocks)
        case "loop":
            [body] = op.blocks
            counts = {len(types) - 4, len(body.params) - 1, len(body.yields) - 1, len(op.results)}
            return types[:4] == [INT, INT, INT, BOOL] and body.yields[0].type == BOOL and len(counts) == 1
        case "call":
            body = op.attrs["callee"].body
            return len(body.params) == len(types) and len(body.yields) == len(op.results)
        case "map":
            return op.result.ndim == max(arg.ndim for arg in op.args) and all(a.ndim or a.is_scalar for a in op.args)
        case "load":
            return types[1:] == [INT] * op.args[0].ndim and op.result.type == Scalar(op.args[0].dtype)
        case "store" | "increment":
            return types[1:] == [INT] * op.args[0].ndim + [Scalar(op.args[0].dtype)]
        case "assign" | "accumulate":
            return op.args[0].is_array and op.args[0].dtype == op.args[1].dtype
        case "alloc":
            return types == [INT] * op.result.ndim
        case "reshape" | "broadcast" | "sum_to":
            return types[1:] == [INT] * op.result.ndim
        case "push":
            return types[0] == Stack(types[1])
        case "pop":
            return types[0] == Stack(op.result.type)
        case "dynamic" | "unbox":
            return all(type == OBJECT for type in types)
    return True
