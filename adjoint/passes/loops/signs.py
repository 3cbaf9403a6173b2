"""Finds the indices that cannot be negative, and so never count from the end."""

from __future__ import annotations

import math

from adjoint.ir.nodes import Constant, Function, Op, Value
from adjoint.ir.types import INT
from adjoint.passes.loops.hoisting import ACCESSES, indices


def mark_signs(entry: Function) -> None:
    """Such an axis is `positive`. If its index was checked earlier, it is then known to be `inside`."""
    lowest: dict[Value, float] = {}

    def low(value: Value) -> float:
        return value.value if isinstance(value, Constant) else lowest.get(value, -math.inf)

    for op in entry.walk():
        if op.kind == "loop" and isinstance(step := op.args[2], Constant):
            lowest[op.blocks[0].params[0]] = low(op.args[0]) if step.value > 0 else low(op.args[1]) + 1
        elif op.kind == "dim":
            lowest[op.result] = 0
        elif op.kind == "map" and op.result.type == INT and all(arg.type == INT for arg in op.args[-2:]):
            lowest[op.result] = _lowest(op, [low(arg) for arg in op.args[-2:]])
        elif op.kind in ACCESSES:
            axes = {axis for axis, index in enumerate(indices(op)) if low(index) >= 0}
            key = "positive" if op.attrs.get("checked") else "inside"
            op.attrs[key] = tuple(sorted(axes.union(op.attrs.get(key, ()))))


def _lowest(op: Op, lows: list[float]) -> float:
    a, b, last = lows[0], lows[-1], op.args[-1]
    # Python's integers raise where NumPy's would wrap around.
    exact = op.attrs.get("exact")
    match op.name:
        case "subtract" if isinstance(last, Constant) and last.value >= 0:
            return a - b if a - b > -(2**62) else -math.inf
        case "add" if exact:
            return a + b
        case "multiply" if exact and a >= 0 and b >= 0:
            return a * b
        case "remainder" if b >= 0:
            return 0
        case "floor_divide" if a >= 0 and b >= 0:
            return 0
        case "maximum":
            return max(a, b)
        case "minimum" | "where":
            return min(a, b)
    return -math.inf
