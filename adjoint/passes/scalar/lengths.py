"""Replaces the lengths of axes that are known at compile time by constants, and tests that their bounds decide."""

from __future__ import annotations

from adjoint.analysis.flows import Sources
from adjoint.analysis.shapes import LeastLengths, Shapes
from adjoint.ir.builder import FALSE, TRUE, integer
from adjoint.ir.nodes import Function, Op, Value, is_constant
from adjoint.ir.operations import Alloc, ArrayWrite, Dim, Loop, Map, Pop, Primitive, is_map, is_primitive
from adjoint.ir.rewrite import substitute_program
from adjoint.ir.types import INT

# Code is compiled for each length up to the first number: where loops make that worthwhile, or in an array with as many
# elements as the second.
SHORT, LARGE = 6, 256
# And up to this, where a loop multiplies matrices. Their sizes are a model's, and seldom vary from call to call.
MODEL = 16


def always_fixed(function: Function) -> int:
    """Up to what length a function is compiled for each axis of its arguments, whatever their sizes.

    A loop that makes whole arrays, or runs along an axis, spends more on a short one than on its arithmetic. Other
    array code needs to know only which axes have length 1, since no others are broadcast.
    """
    inside = [op for loop in function.walk() if isinstance(loop, Loop) for op in loop.body.walk()]
    if any(is_primitive(op, "matmul") for op in inside):
        return MODEL
    if any(map(_has_overhead, inside)):
        return SHORT
    return int(any(_has_overhead(op) for op in function.walk() if not isinstance(op, Loop | Alloc)))


def _has_overhead(op: Op) -> bool:
    if isinstance(op, Loop):
        return isinstance(length := op.stop.op, Dim) and length.axis > 0
    whole = isinstance(op, Map | Primitive | Alloc | ArrayWrite)
    return whole and any(value.is_array for value in (*op.args, *op.results))


def fix_lengths(function: Function, shapes: Shapes, sources: Sources) -> None:
    asked = (op.result for op in function.walk() if isinstance(op, (Dim, Pop)) and op.result.type == INT)
    known: dict[Value, Value] = {value: integer(n) for value in asked if (n := shapes(value)[0]) is not None}
    if function.shortest:
        least = LeastLengths(function, sources)
        known.update((op.result, found) for op in function.walk() if (found := _decided(op, least)))
    substitute_program(function, known)


def _decided(op: Op, least: LeastLengths) -> Value | None:
    """The result of a test for a length of 1, or a negative one. A placeholder is empty, whatever it stands for."""
    if (
        not is_map(op, "equal", "not_equal", "less")
        or op.args[0].type != INT
        or (bound := least(op.args[0])[0]) is None
    ):
        return None
    if is_constant(op.args[1], 0) and bound >= 0 if op.name == "less" else is_constant(op.args[1], 1) and bound > 1:
        return TRUE if op.name == "not_equal" else FALSE
    return None
