"""Replaces the lengths of axes that are known at compile time by constants."""

from __future__ import annotations

from adjoint.analysis.shapes import Shapes
from adjoint.ir.builder import integer
from adjoint.ir.nodes import Function, Op, Value
from adjoint.ir.operations import Alloc, ArrayWrite, Dim, Loop, Map, Pop, Primitive
from adjoint.ir.rewrite import substitute_program
from adjoint.ir.types import INT

# Code is compiled for each length up to this one, where loops make that worthwhile.
SHORT = 6


def gains_from_lengths(function: Function) -> bool:
    """Whether a loop makes whole arrays or runs along an axis, which for small ones costs more than the arithmetic."""
    inside = (op for loop in function.walk() if isinstance(loop, Loop) for op in loop.body.walk())
    return any(map(_has_overhead, inside))


def _has_overhead(op: Op) -> bool:
    if isinstance(op, Loop):
        return isinstance(length := op.stop.op, Dim) and length.axis > 0
    whole = isinstance(op, Map | Primitive | Alloc | ArrayWrite)
    return whole and any(value.is_array for value in (*op.args, *op.results))


def fix_lengths(function: Function, shapes: Shapes) -> None:
    asked = (op.result for op in function.walk() if isinstance(op, (Dim, Pop)) and op.result.type == INT)
    known: dict[Value, Value] = {value: integer(n) for value in asked if (n := shapes(value)[0]) is not None}
    substitute_program(function, known)
