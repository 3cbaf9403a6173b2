"""Copies arrays, and moves cotangents from the shadows of one run of a loop to those of another."""

from __future__ import annotations

from adjoint.analysis.aliases import Aliases
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Constant, Value
from adjoint.ir.operations import Accumulate, Address, Alloc, Assign, Subscript, ZerosLike
from adjoint.ir.types import INT
from adjoint.transform.partials import zero_of


def private_copy(builder: Builder, aliases: Aliases, array: Value, model: Value) -> Value:
    """A copy of an array that stands for `model`, with its strides if a reshape could tell."""
    return builder.copy(array, keeps_strides=aliases.of(model) in aliases.reshaped)


def zeros_like(builder: Builder, aliases: Aliases, array: Value, model: Value) -> Value:
    if aliases.of(model) in aliases.reshaped:
        return builder.append(ZerosLike([array]), array.type).result
    return builder.alloc(builder.shape(array), array.dtype, zero=True)


def move(builder: Builder, source: Value, target: Value, shared: bool) -> None:
    """Take a cotangent from the shadow that an array had in one run to the shadow that it has in another.

    If `shared`, others may see `source`, which is then left at zero; and it may be `target`, or repeat its elements.
    """
    if isinstance(target, Constant):
        return
    sums = not isinstance(target.op, Alloc)
    if not shared:
        builder.append(Accumulate([target, source], sums=sums))
        return

    def distinct(axis: int) -> Value:
        repeats = builder.map("equal", builder.stride(source, axis), 0)
        return builder.map("where", repeats, 1, builder.dim(source, axis))

    def add() -> list[Value]:
        stops, pattern = list(map(distinct, range(source.ndim))), ((False, True, False),) * source.ndim
        old, new = (builder.append(Subscript([a, *stops], pattern=pattern), a.type).result for a in (source, target))
        builder.append(Accumulate([new, old], sums=sums))
        builder.append(Assign([old, zero_of(old)]))
        return []

    builder.branch(builder.map("not_equal", *(builder.append(Address([a]), INT).result for a in (source, target))), add)
