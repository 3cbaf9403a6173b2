"""The vectorizer's cost model: a rough estimate of the time that a block takes, in units of one addition."""

from __future__ import annotations

from adjoint.ir.nodes import Block, Constant, Op
from adjoint.ir.operations import Alloc, AnyLane, If, Increment, Load, Loop, Map, Pop, Push, Raise, Shuffle, Store
from adjoint.ir.types import INT, lanes_of

# The trip count that is assumed for an inner loop whose bounds are not constants.
TYPICAL_TRIPS = 16
# A body that costs less than this is bound by the latency of its chain of sums.
LIGHT = 8
_COSTS: dict[type[Op], float] = {Load: 1.0, Store: 1.5, Increment: 3.0, Push: 4.0, Pop: 3.0, Alloc: 30.0, AnyLane: 1.0}


def of(block: Block) -> float:
    if any(isinstance(op, Raise) for op in block.ops):
        return 0.0
    # However little else there is to do, a carried sum waits for the addition before.
    waits = 6.0 * any(param.is_scalar and param.dtype.kind == "f" for param in block.params)
    return max(sum(map(_cost, block.ops)) + 1.0 * bool(block.params), waits)


def _cost(op: Op) -> float:
    if isinstance(op, Loop):
        return 4.0 + of(op.body) * _trips(op)
    if isinstance(op, If):
        arms = of(op.then), of(op.otherwise)
        return 1.0 + (max(arms) if op.guard else 0.7 * max(arms) + 0.3 * min(arms))
    if isinstance(op, Shuffle):
        if all(arg.is_scalar and lanes_of(arg.type) == 1 for arg in op.args):
            return 0.75 * (len(op.args) - 1)
        return 0.0 if op.picks == ((0, 0),) else 1.0
    lanes = max((lanes_of(value.type) for value in (*op.args, *op.results)), default=1)
    if not isinstance(op, Map):
        return _COSTS.get(type(op), 0.0) * _registers(op, lanes)
    if op.result.type == INT:
        return 12.0 if op.name in ("remainder", "floor_divide") else 0.5 * op.checks_overflow + 0.1
    if op.calls_library:
        return 50.0 * lanes
    cost = 1.0 if op.is_simple_power else op.traits.cost
    return cost * _registers(op, lanes) * (4 if op.result.dtype.kind == "c" else 1)


def _trips(loop: Loop) -> int:
    match loop.bounds:
        case Constant(value=start), Constant(value=stop), Constant(value=step) if step:
            return int(max(-((start - stop) // step), 0))
    return TYPICAL_TRIPS


def _registers(op: Op, lanes: int) -> float:
    """How many registers of 32 bytes the operation's widest vector fills."""
    if lanes == 1:
        return 1.0
    size = max(value.dtype.itemsize for value in (*op.args, *op.results) if lanes_of(value.type) > 1)
    return max(1.0, lanes * size / 32)
