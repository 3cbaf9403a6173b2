"""A second way to compile a program that would have dynamic operations: for the sizes of its short arrays.

With its short loops unrolled, each object that they make has a site of its own and each index is a constant. Lists of
lists, objects written in loops and dicts with computed keys then need no real Python objects.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.ir.nodes import Constant, Op, Value, next_serial
from adjoint.specialize.core.budget import Hopeless
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.values import Path

# The longest loop that is unrolled and the largest size that is compiled for.
LONGEST = 32
# How many values a try may make, with all its restarts, and how many operations its program may have.
BUDGET, LARGEST = 40_000, 3000

_ON_INTEGERS = frozenset("add subtract multiply negative floor_divide remainder maximum minimum absolute".split())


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
    if cx.budget.unrolling and next_serial() - cx.budget.unrolling.first_serial > BUDGET:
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

    def outside(self, value: Value) -> Value:
        """The parameter of a function that is being differentiated stands for its argument."""
        while value in self.cx.nesting.arguments:
            value = self.cx.nesting.arguments[value]
        return value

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
        value = self.outside(value)
        if isinstance(value, Constant):
            return int(value.value)
        if value.dtype.kind == "i" and value in self.cx.entry.paths:
            return self.guarded("{}", *self.cx.entry.paths[value])
        op = value.op
        if op and op.kind == "dim":
            return self.length(op.args[0], op.attrs["axis"])
        if op and op.kind == "map" and op.name in _ON_INTEGERS and value.dtype.kind == "i":
            with np.errstate(all="ignore"):
                return int(getattr(np, op.name)(*map(self.number, op.args)))
        raise _Unknown

    def length(self, array: Value, axis: int) -> int:
        array = self.outside(array)
        if (array, axis) not in self.models:
            self.models[array, axis] = self._length(array, axis)
        return self.models[array, axis]

    def _length(self, array: Value, axis: int) -> int:
        if array in self.cx.entry.paths:
            path, thing = self.cx.entry.paths[array]
            return self.guarded(f"{{}}.shape[{axis}]", path, np.shape(thing)[axis] if type(thing) is np.ndarray else -1)
        if (op := array.op) is None:
            raise _Unknown
        match op.kind:
            case "alloc" | "reshape" | "broadcast":
                return self.number(op.args[axis + (op.kind != "alloc")])
            case "copy" | "part":
                return self.length(op.args[0], axis)
            case "transpose":
                return self.length(op.args[0], op.attrs["axes"][axis])
            case "map":
                lengths = [
                    self.length(arg, axis - array.ndim + arg.ndim) for arg in op.args if arg.ndim >= array.ndim - axis
                ]
                return int(np.broadcast_shapes(*lengths)[0])
            case "reduce" if not op.attrs.get("keepdims"):
                return self.length(op.args[0], [k for k in range(op.args[0].ndim) if k not in op.attrs["axes"]][axis])
            case "view":
                return self.of_view(op, axis)
        raise _Unknown

    def of_view(self, op: Op, axis: int) -> int:
        array, operands = op.args[0], iter(op.args[1:])
        axes: list[Any] = []
        sources = iter(range(array.ndim))
        for entry in op.attrs["index"]:
            if entry == "i":
                next(operands), next(sources)
            else:
                axes.append(entry and (next(sources), [next(operands) if given else None for given in entry]))
        axes += [(source, [None]) for source in sources]
        if axes[axis] is None:
            return 1
        source, bounds = axes[axis]
        return len(range(self.length(array, source))[slice(*(bound and self.number(bound) for bound in bounds))])
