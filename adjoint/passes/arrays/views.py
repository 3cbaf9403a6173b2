"""Has operations read and write an array itself, rather than a view that shows all of it just as it is.

    v = transpose[axes=(0, 1)] a
    b = sin v                       =>      b = sin a

An array that is only read whole needs no shadow, and no memory if it can be fused.
"""

from __future__ import annotations

from adjoint.analysis.shapes import LeastLengths
from adjoint.ir.nodes import Function, Op, Value, is_constant
from adjoint.ir.operations import (
    Access,
    ArrayWrite,
    Broadcast,
    Copy,
    Dim,
    Map,
    Primitive,
    Reduce,
    Subscript,
    SumTo,
    Transpose,
    View,
)

# Python could tell a view from its array, so what is passed on stays a view.
_USERS = Map, Reduce, SumTo, Primitive, Copy, ArrayWrite, Access, View, Dim


def _is_whole(entry: object) -> bool:
    match entry:
        case (start, None, None):
            return start is None or isinstance(start, Value) and is_constant(start, 0)
    return False


def _changes_nothing(op: Op, least: LeastLengths) -> bool:
    if not isinstance(op, View) or op.result.type != op.array.type:
        return False
    if isinstance(op, Broadcast):
        return all((bound or 0) > 1 or is_constant(n, 1) for bound, n in zip(least(op.array), op.shape))
    if isinstance(op, Transpose):
        return op.axes == tuple(range(op.array.ndim))
    return isinstance(op, Subscript) and all(map(_is_whole, op.entries()))


def skip_views(function: Function, least: LeastLengths) -> None:
    wholes: dict[Value, Value] = {}
    for op in function.walk():
        if isinstance(op, _USERS):
            op.args = [wholes.get(arg, arg) for arg in op.args]
        if _changes_nothing(op, least):
            wholes[op.result] = op.args[0]
            op.checked &= isinstance(op, Broadcast)
