"""A second way to compile a program that would have dynamic operations: for the sizes of its short arrays.

With its short loops unrolled, each object that they make has a site of its own and each index is a constant. Lists of
lists, objects written in loops and dicts with computed keys then need no real Python objects.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Constant, Value, next_serial
from adjoint.ir.operations import (
    Alloc,
    Broadcast,
    ComplexPart,
    Copy,
    Dim,
    Map,
    Reduce,
    Reshape,
    Subscript,
    Transpose,
    is_map,
)
from adjoint.specialize.core.budget import Hopeless
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.values import Path

# The longest loop that is unrolled and the largest size that is compiled for.
LONGEST = 32
# How many values a try may make, with all its restarts, and how many operations its program may have.
BUDGET, LARGEST = 40_000, 3000
# Both are divided by this where generic code could run the program at once.
HASTE = 2.5

_ON_INTEGERS: tuple[Name, ...] = (
    "add", "subtract", "multiply", "negative", "floor_divide", "remainder", "maximum", "minimum", "absolute",
)  # fmt: skip


class _Unknown(Exception):
    """A size depends on more than the sizes of the arguments."""


def wants(cx: Context, plainly_useful: bool) -> bool:
    """Whether to unroll a loop or a recursion."""
    unrolling = cx.budget.unrolling
    if unrolling is None:
        return False
    unrolling.has_left_some |= not plainly_useful
    return plainly_useful or unrolling.thorough


def check_budget(cx: Context) -> None:
    if cx.budget.unrolling and next_serial() - cx.budget.unrolling.first_serial > BUDGET / (
        HASTE if cx.budget.limits else 1
    ):
        raise Hopeless


def fixed(cx: Context, value: Value) -> Value:
    """An integer as a constant, if this try unrolls and the integer follows from small sizes of the arguments."""
    if cx.budget.unrolling is None or isinstance(value, Constant):
        return value
    try:
        return Constant(_Sizes(cx).number(value), value.type)
    except (_Unknown, ValueError, IndexError, ZeroDivisionError):
        return value


class _Sizes:
    def __init__(self, cx: Context) -> None:
        self.cx, self.models = cx, dict[Any, Any]()

    def guarded(self, template: str, path: Path, size: int) -> int:
        assert self.cx.budget.unrolling is not None
        small = 0 <= size <= LONGEST
        self.cx.budget.unrolling.guards.append(
            (f"{template} == {size}" if small else f"not 0 <= {template} <= {LONGEST}", path)
        )
        if not small:
            raise _Unknown
        return size

    def number(self, value: Value) -> int:
        value = self.cx.nesting.outside(value)
        if isinstance(value, Constant):
            return int(value.value)
        if value.dtype.kind == "i" and value in self.cx.entry.paths:
            return self.guarded("{}", *self.cx.entry.paths[value])
        op = value.op
        if isinstance(op, Dim):
            return self.length(op.array, op.axis)
        if is_map(op, *_ON_INTEGERS) and value.dtype.kind == "i":
            with np.errstate(all="ignore"):
                return int(getattr(np, op.name)(*map(self.number, op.args)))
        raise _Unknown

    def length(self, array: Value, axis: int) -> int:
        array = self.cx.nesting.outside(array)
        if (array, axis) not in self.models:
            self.models[array, axis] = self._length(array, axis)
        return self.models[array, axis]

    def _length(self, array: Value, axis: int) -> int:
        if array in self.cx.entry.paths:
            path, thing = self.cx.entry.paths[array]
            return self.guarded(f"{{}}.shape[{axis}]", path, np.shape(thing)[axis] if type(thing) is np.ndarray else -1)
        match op := array.op:
            case Alloc() | Reshape() | Broadcast():
                return self.number(op.shape[axis])
            case Copy() | ComplexPart():
                return self.length(op.array, axis)
            case Transpose():
                return self.length(op.array, op.axes[axis])
            case Map():
                lengths = [
                    self.length(arg, axis - array.ndim + arg.ndim) for arg in op.args if arg.ndim >= array.ndim - axis
                ]
                return int(np.broadcast_shapes(*lengths)[0])
            case Reduce(keepdims=False):
                return self.length(op.array, [k for k in range(op.array.ndim) if k not in op.axes][axis])
            case Subscript():
                return self.of_subscript(op, axis)
        raise _Unknown

    def of_subscript(self, op: Subscript, axis: int) -> int:
        axes: list[tuple[int, Sequence[Value | None]] | None] = []
        sources = iter(range(op.array.ndim))
        for entry in op.entries():
            if isinstance(entry, Value):
                next(sources)
            else:
                axes.append(entry and (next(sources), entry))
        axes += [(source, [None]) for source in sources]
        if (found := axes[axis]) is None:
            return 1
        source, bounds = found
        numbers: list[Any] = [bound and self.number(bound) for bound in bounds]
        return len(range(self.length(op.array, source))[slice(*numbers)])
