"""Replaces the lengths that are known at compile time by constants."""

from __future__ import annotations

from adjoint.analysis.shapes import Shapes
from adjoint.ir.builder import integer
from adjoint.ir.nodes import Function, Value
from adjoint.ir.rewrite import substitute
from adjoint.ir.types import INT

# Code is compiled for each length up to this one, where loops make that worthwhile.
SHORT = 6


def gains_from_lengths(function: Function) -> bool:
    """Whether a loop makes or writes whole arrays, which for small ones takes far longer than their arithmetic."""
    inside = (op for loop in function.walk() if loop.kind == "loop" for op in loop.blocks[0].walk())
    kinds = "map", "primitive", "alloc", "assign", "accumulate"
    return any(op.kind in kinds and any(value.is_array for value in (*op.args, *op.results)) for op in inside)


def fix_lengths(function: Function) -> None:
    shapes = Shapes(function)
    asked = (op.result for op in function.walk() if op.kind in ("dim", "pop") and op.result.type == INT)
    known: dict[Value, Value] = {value: integer(n) for value in asked if (n := shapes(value)[0]) is not None}
    for callee in function.reachable():
        substitute(callee.body, known)
