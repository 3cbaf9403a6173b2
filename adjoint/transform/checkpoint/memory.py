"""Copies of arrays, and cotangents that pass from one run's shadows to another's."""

from __future__ import annotations

from adjoint.analysis.aliases import Aliases
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Constant, Value
from adjoint.ir.types import INT
from adjoint.transform.mirror import zero_of


def private_copy(builder: Builder, aliases: Aliases, array: Value, model: Value) -> Value:
    """A copy of an array that stands for `model`, with its strides if a reshape could tell."""
    return builder.copy(array, mirror=aliases.of(model) in aliases.reshaped)


def zeros_like(builder: Builder, aliases: Aliases, array: Value, model: Value) -> Value:
    if aliases.of(model) in aliases.reshaped:
        return builder.emit("mirror", [array], array.type)
    return builder.alloc(builder.shape(array), array.dtype, zero=True)


def move(builder: Builder, source: Value, target: Value, shared: bool) -> None:
    """Take a cotangent from the shadow that an array had in one run to the shadow that it has in another.

    If `shared`, others may see `source`, which is then left at zero; and it may be `target`, or repeat its elements.
    """
    if isinstance(target, Constant):
        return
    sums = not (target.op and target.op.kind == "alloc")
    if not shared:
        builder.op("accumulate", [target, source], sums=sums)
        return

    def distinct(axis: int) -> Value:
        repeats = builder.map("equal", builder.emit("stride", [source], INT, axis=axis), 0)
        return builder.map("where", repeats, 1, builder.dim(source, axis))

    def add() -> list[Value]:
        stops, index = list(map(distinct, range(source.ndim))), ((False, True, False),) * source.ndim
        old, new = (builder.emit("view", [array, *stops], array.type, index=index) for array in (source, target))
        builder.op("accumulate", [new, old], sums=sums)
        builder.op("assign", [old, zero_of(old)])
        return []

    builder.branch(builder.map("not_equal", *(builder.emit("address", [a], INT) for a in (source, target))), add)
