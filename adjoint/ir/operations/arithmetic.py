"""Operations that compute numbers: elementwise functions, reductions, array primitives, and the lanes of vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeGuard

import numpy as np

from adjoint.ir.elementwise import LIBRARY_EXTERNALS, TRAITS, Lowering, Name, Traits, name_of
from adjoint.ir.nodes import Constant, Effect, Op, Value, operation
from adjoint.ir.operations.base import Operand, Operands, are_integers

Reduction = Literal["sum", "max", "min"]


@operation
class Map(Op):
    """Applies an elementwise function to scalars and arrays, which broadcast."""

    effect = Effect.READ

    name: Name
    # The function itself, if `name` is "external".
    function: Callable[..., Any] | None = None
    # It is arithmetic on Python's integers, which raises where 64 bits overflow.
    checks_overflow: bool = False
    # It is integer arithmetic that is known not to overflow.
    no_wrap: bool = False
    # Only its result modulo 2**64 matters, and no divisor is 0, so integers that wrap do as well as those that grow.
    modular: bool = False
    # It is an int64 sum or difference that stops at the limits of 64 bits, where integers cannot grow.
    saturates: bool = False
    # It gives an element of an array, whose last bit depends on the processor in NumPy too. Numbers get CPython's bits.
    of_array: bool = False

    @staticmethod
    def applying(function: Any, args: Sequence[Value]) -> Map:
        """The operation for any function, which is a callable or the name of a row of `TRAITS`."""
        name = name_of(function)
        return Map(list(args), name=name, function=function if name == "external" else None)

    @property
    def traits(self) -> Traits:
        return TRAITS[self.name]

    @property
    def exponent(self) -> Any:
        """Of a power: its exponent, if that is a constant. Otherwise None."""
        last = self.args[-1]
        return last.value if self.name == "power" and isinstance(last, Constant) else None

    @property
    def small_exponent(self) -> int | None:
        """The exponent of a power that native code computes by multiplying."""
        exponent, lowest = self.exponent, 0 if self.result.dtype.kind in "iu" else -4
        return None if exponent is None else next((n for n in range(lowest, 9) if exponent == n), None)

    @property
    def is_half_power(self) -> bool:
        """Whether it is a power that native code computes by a square root and multiplying."""
        return self.exponent in (-2.5, -1.5, -0.5, 0.5, 1.5, 2.5) and self.result.dtype.kind == "f"

    @property
    def is_native(self) -> bool:
        """Whether there is native code for it. If not, it is left to NumPy."""
        dtype = self.args[-1].dtype
        if self.function is not None:
            return self.function in LIBRARY_EXTERNALS and dtype == np.float64
        if dtype == np.complex128 and self.traits.complex_library or self.small_exponent is not None:
            return True
        return dtype.kind.replace("u", "i") in self.traits.native

    @property
    def is_simple_power(self) -> bool:
        return self.small_exponent is not None or self.is_half_power

    @property
    def has_array_series(self) -> bool:
        return self.traits.array_series and self.result.dtype.kind == "f" and not self.is_simple_power

    @property
    def is_series(self) -> bool:
        """Whether its native code is a polynomial of our own."""
        is_always = self.traits.lowering is Lowering.SERIES and self.result.dtype.kind == "f"
        return is_always or self.of_array and self.has_array_series

    @property
    def calls_library(self) -> bool:
        """Whether its native code is one call of the C library for each lane."""
        if self.traits.lowering is not Lowering.LIBRARY or self.is_simple_power or self.is_series:
            return False
        return self.function is not None or self.args[-1].dtype.kind in "fc"

    @property
    def is_cheap(self) -> bool:
        return self.traits.cheap or self.exponent in (1, 2, 3, 4, -1, -2, 0.5)

    def is_well_typed(self) -> bool:
        return (
            self.result.ndim == max(arg.ndim for arg in self.args)
            and all(arg.ndim or arg.is_scalar for arg in self.args)
            and (self.name == "external") == (self.function is not None)
        )


def is_map(op: Op | None, *names: Name) -> TypeGuard[Map]:
    """Whether an operation applies one of these elementwise functions."""
    return isinstance(op, Map) and op.name in names


@operation
class Reduce(Op):
    """Reduces an array over some axes."""

    effect = Effect.READ
    array = Operand(0)

    name: Reduction
    axes: tuple[int, ...]
    # The axes stay, with length 1.
    keepdims: bool = False

    def is_well_typed(self) -> bool:
        return len(self.args) == 1 and all(0 <= axis < self.array.ndim for axis in self.axes)


@operation
class SumTo(Op):
    """Sums an array down to the shape from which it was broadcast."""

    effect = Effect.READ
    array, shape = Operand(0), Operands(1)

    def is_well_typed(self) -> bool:
        return are_integers(self.shape, self.result.ndim)


@operation
class Primitive(Op):
    """Applies a pure function of whole arrays, such as `matmul` or `solve`."""

    effect = Effect.READ

    # Its key in `adjoint.primitives.registry.PRIMITIVES`.
    name: str
    # Its keyword arguments, which are constants.
    options: tuple[tuple[str, Any], ...] = ()

    @property
    def is_cheap(self) -> bool:
        return self.name in ("rolled", "taken_rows")

    @property
    def is_native(self) -> bool:
        """Whether it only moves elements, so that loops can do it in passing. Long sums in single precision are not."""
        return self.is_cheap or self.name == "added_rows" and self.result.dtype in (np.float64, np.complex128)


def is_primitive(op: Op | None, *names: str) -> TypeGuard[Primitive]:
    return isinstance(op, Primitive) and op.name in names


@operation
class Shuffle(Op):
    """Makes a vector or a scalar from lanes of its operands, which are vectors and scalars."""

    effect = Effect.NONE

    # For each lane of the result: the place of an operand, and a lane of it.
    picks: tuple[tuple[int, int], ...]

    def is_well_typed(self) -> bool:
        return all(0 <= place < len(self.args) for place, _ in self.picks)


@operation
class AnyLane(Op):
    """Whether any lane of a vector of booleans is true."""

    effect = Effect.NONE
    vector = Operand(0)

    def is_well_typed(self) -> bool:
        return len(self.args) == 1 and self.vector.dtype == self.result.dtype == bool
