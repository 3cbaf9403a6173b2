"""Guesses how an array lies in memory. Only speed may depend on the answer."""

from __future__ import annotations

from adjoint.ir.nodes import Value
from adjoint.ir.operations import ComplexPart, Diagonal, Reshape, Subscript, Transpose, View


def dense_axis(array: Value) -> int | None:
    """The axis along which an array's elements are most likely to be neighbours in memory."""
    op = array.op
    if not isinstance(op, View) or not op.array.is_array or isinstance(op, Reshape):
        return array.ndim - 1 if array.ndim else None
    axis = dense_axis(op.array)
    if axis is None or isinstance(op, ComplexPart | Diagonal):
        return None
    if isinstance(op, Transpose):
        return op.axes.index(axis)
    if isinstance(op, Subscript):
        places = [k for k, entry in enumerate(op.pattern) if entry is not None]
        if axis < len(places):
            entry, earlier = op.pattern[places[axis]], op.pattern[: places[axis]]
            return sum(other != "i" for other in earlier) if isinstance(entry, tuple) and not entry[2] else None
    return axis + array.ndim - op.array.ndim
