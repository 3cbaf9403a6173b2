"""Decides in which order machine code lays out the arrays that it makes. Passes may rely on the answer."""

from __future__ import annotations

import enum
from collections import defaultdict

import numpy as np

from adjoint.analysis.activity import closure
from adjoint.analysis.aliases import Aliases, is_contiguous, root_of
from adjoint.analysis.flows import Sources, known_contiguous
from adjoint.ir.nodes import Constant, Function, Op, Value
from adjoint.ir.operations import Foreign, Map, Reduce, Reshape, Stride, SumTo, is_primitive


class Order(enum.Enum):
    C = enum.auto()
    # What a ufunc would choose from the strides of its operands, since the program can tell.
    AS_NUMPY = enum.auto()
    # C's or Fortran's, whichever is the faster.
    EITHER = enum.auto()


class Layouts:
    """The order is chosen for whole alias classes."""

    def __init__(self, function: Function, aliases: Aliases, sources: Sources) -> None:
        self._aliases, self.contiguous = aliases, known_contiguous(function, sources)
        ops = list(function.walk())
        reshapes = [op for op in ops if isinstance(op, Reshape)]
        # These must be in C order: for a reshape that counts on it, or for Python, which needs a shadow to have its
        # array's strides. What a reshape says of an argument is a fact, and no demand.
        promised = (op.array for op in reshapes if op.contiguous and root_of(op.array) not in function.params)
        fixed = aliases.boxed | set(map(aliases.of, promised))
        # All else that is reshaped or passed on had better be.
        passed_on = (value for values in sources.values() for value in values)
        self._in_c_order = fixed | set(map(aliases.of, (*(op.array for op in reshapes), *passed_on)))
        # Whether a write shows in a reshaped array depends on the strides.
        measured = {aliases.of(op.array) for op in ops if isinstance(op, Stride) and aliases.is_written(op.array)}
        self.as_numpy = measured | (self._models(ops) - fixed)

    def _models(self, ops: list[Op]) -> set[Value]:
        """The classes of elementwise results from whose order `np.empty_like` takes that of a new array."""
        class_of, models = self._aliases.of, list[Value]()
        follows: dict[Value, list[Value]] = defaultdict(list)
        for op in ops:
            if isinstance(op, Foreign) and isinstance(op.function, Constant) and op.function.value is np.empty_like:
                models += map(class_of, op.args)
            elif isinstance(op, Map) and not is_contiguous(op.result, self.contiguous):
                follows[class_of(op.result)] += map(class_of, op.args)
        return closure(models, follows).intersection(follows)

    def order(self, op: Op) -> Order:
        """That of the memory which `fuse` gives to an operation's result."""
        result = op.result
        if not isinstance(op, Map | SumTo) or is_contiguous(result, self.contiguous):
            return Order.C
        if isinstance(op, Map) and self._aliases.of(result) in self.as_numpy:
            return Order.AS_NUMPY
        return Order.C if self._aliases.of(result) in self._in_c_order else Order.EITHER

    def gets_c_order(self, array: Value, once_reshaped: bool) -> bool:
        """Whether an array is sure to be made in C order; with `once_reshaped`, if a reshape then counts on it."""
        if isinstance(op := array.op, Map):
            is_free = once_reshaped and self.order(op) is not Order.AS_NUMPY
            return op.is_native and (is_free or is_contiguous(array, self.contiguous))
        return isinstance(op, Reduce) or is_primitive(op, "matmul", "scaled_matmul") and array.dtype.kind in "fc"
