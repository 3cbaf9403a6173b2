"""The pieces of the derivatives of reductions that both modes use."""

from __future__ import annotations

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Value
from adjoint.ir.operations import Reduce, Subscript
from adjoint.ir.types import Array


def with_reduced_axes(builder: Builder, op: Reduce, value: Value) -> Value:
    """A value shaped like a reduction's result, made to broadcast against its operand."""
    if op.keepdims or value.is_scalar:
        return value
    ndim = op.array.ndim
    pattern = tuple(None if axis in op.axes else (False, False, False) for axis in range(ndim))
    return builder.append(Subscript([value], pattern=pattern), Array(value.dtype, ndim)).result


def sum_like(builder: Builder, op: Reduce, array: Value, prefix: str = "") -> Value:
    """Sum an array over the axes of another reduction."""
    total = builder.repeat(op, [array], prefix)
    total.name = "sum"
    return total.result


def extremum_weights(builder: Builder, op: Reduce, array: Value, extremum: Value) -> Value:
    """The share of each element in a maximum or minimum: ties share equally."""
    hits = builder.cast(builder.map("equal", array, with_reduced_axes(builder, op, extremum)), array.dtype)
    count = sum_like(builder, op, hits)
    count.name = ""
    return builder.map("multiply", hits, builder.map("divide", 1, with_reduced_axes(builder, op, count)))
