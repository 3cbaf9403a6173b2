"""The pieces of the derivatives of reductions that both modes use."""

from __future__ import annotations

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Op, Value
from adjoint.ir.types import Array


def with_reduced_axes(builder: Builder, op: Op, value: Value) -> Value:
    """A value shaped like a reduction's result, made to broadcast against its operand."""
    if op.attrs.get("keepdims") or value.is_scalar:
        return value
    ndim = op.args[0].ndim
    index = tuple(None if axis in op.attrs["axes"] else (False, False, False) for axis in range(ndim))
    return builder.emit("view", [value], Array(value.dtype, ndim), index=index)


def extremum_weights(builder: Builder, op: Op, array: Value, extremum: Value) -> Value:
    """The share of each element in a maximum or minimum: ties share equally."""
    hits = builder.cast(builder.map("equal", array, with_reduced_axes(builder, op, extremum)), array.dtype)
    count = builder.repeat(op, [hits], name="sum").result
    count.name = ""
    return builder.map("multiply", hits, builder.map("divide", 1, with_reduced_axes(builder, op, count)))
