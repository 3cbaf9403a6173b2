"""A rough estimate of the time that scalar IR takes, in units of one addition."""

from __future__ import annotations

from adjoint.backends.llvm import arithmetic, elementary
from adjoint.ir.nodes import Block, Constant, Op
from adjoint.ir.types import INT, lanes_of

# How many trips an inner loop is taken to have, and the cost below which a body is bound by its chain of sums.
TRIPS, LIGHT = 16, 8
_KINDS = {"load": 1.0, "store": 1.5, "increment": 3.0, "push": 4.0, "pop": 3.0, "alloc": 30.0, "any": 1.0}
_FUNCTIONS = {"divide": 10.0, "reciprocal": 10.0, "sqrt": 18.0, "scale": 3.0, "maximum": 3.0, "minimum": 3.0}


def of(block: Block) -> float:
    if any(op.kind == "raise" for op in block.ops):
        return 0.0
    # However little else there is to do, a carried sum waits for the addition before.
    waits = 6.0 * any(param.is_scalar and param.dtype.kind == "f" for param in block.params)
    return max(sum(map(_cost, block.ops)) + 1.0 * bool(block.params), waits)


def _cost(op: Op) -> float:
    if op.kind == "loop":
        return 4.0 + of(op.blocks[0]) * _trips(op)
    if op.kind == "if":
        arms = [of(block) for block in op.blocks]
        return 1.0 + (max(arms) if "guard" in op.attrs else 0.7 * max(arms) + 0.3 * min(arms))
    lanes = max((lanes_of(value.type) for value in (*op.args, *op.results)), default=1)
    if op.kind == "shuffle":
        if all(arg.is_scalar and lanes_of(arg.type) == 1 for arg in op.args):
            return 0.75 * (len(op.args) - 1)
        return 0.0 if op.attrs["picks"] == ((0, 0),) else 1.0
    if op.kind != "map":
        return _KINDS.get(op.kind, 0.0) * _registers(op, lanes)
    if op.result.type == INT:
        return 12.0 if op.name in ("remainder", "floor_divide") else 0.5 * ("exact" in op.attrs) + 0.1
    if arithmetic.is_called(op):
        return 50.0 * lanes
    cost = 30.0 if op.name in elementary.FUNCTIONS else _FUNCTIONS.get(op.name, 1.0)
    return cost * _registers(op, lanes) * (4 if op.result.dtype.kind == "c" else 1)


def _trips(loop: Op) -> int:
    match loop.args[:3]:
        case Constant(value=start), Constant(value=stop), Constant(value=step) if step:
            return int(max(-((start - stop) // step), 0))
    return TRIPS


def _registers(op: Op, lanes: int) -> float:
    sizes = [value.dtype.itemsize for value in (*op.args, *op.results) if lanes_of(value.type) > 1]
    return max(1.0, lanes * max(sizes, default=1) / 32)
