"""Finds the indices that cannot be negative, and so never count from the end of an array.

    loop %i in 1..%n                         loop %i in 1..%n
      load[checked] %x, %i - 1        =>       load[checked, nonnegative] %x, %i - 1
      load %y, %i                              load[in_bounds] %y, %i

An access that is not `checked` is known not to fail, so there a nonnegative index is in bounds.
"""

from __future__ import annotations

import math

from adjoint.ir.nodes import Constant, Function, Value
from adjoint.ir.operations import Access, Dim, Loop, Map
from adjoint.ir.types import INT


def mark_signs(entry: Function) -> None:
    lower_bounds: dict[Value, float] = {}

    def low(value: Value) -> float:
        return value.value if isinstance(value, Constant) else lower_bounds.get(value, -math.inf)

    for op in entry.walk():
        match op:
            case Loop(step=Constant(value=step)):
                lower_bounds[op.index] = low(op.start) if step > 0 else low(op.stop) + 1
            case Dim():
                lower_bounds[op.result] = 0
            case Map() if op.result.type == INT and all(arg.type == INT for arg in op.args[-2:]):
                lower_bounds[op.result] = _lower_bound(op, [low(arg) for arg in op.args[-2:]])
            case Access():
                axes = {axis for axis, index in enumerate(op.index) if low(index) >= 0}
                if op.checked:
                    op.nonnegative = tuple(sorted(axes.union(op.nonnegative)))
                else:
                    op.in_bounds = tuple(sorted(axes.union(op.in_bounds)))


def _lower_bound(op: Map, lows: list[float]) -> float:
    """A bound for an operation's result, from those of its last two operands. NumPy's sums and products may wrap."""
    a, b, last = lows[0], lows[-1], op.args[-1]
    match op.name:
        case "subtract" if isinstance(last, Constant) and last.value >= 0:
            return a - b if a - b > -(2**62) else -math.inf
        case "add" if op.checks_overflow:
            return a + b
        case "multiply" if op.checks_overflow and a >= 0 and b >= 0:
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
