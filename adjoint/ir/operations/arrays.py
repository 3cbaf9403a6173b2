"""Operations that make, measure, view, read and write arrays. As in NumPy, an index may be negative."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from adjoint.ir.nodes import Effect, Op, Value, operation
from adjoint.ir.operations.base import Operand, Operands, are_integers
from adjoint.ir.types import INT, Scalar

# One entry of a subscript: "i" for an integer, None for a new axis, or whether a slice has a start, a stop and a step.
Entry = Literal["i"] | tuple[bool, bool, bool] | None


@operation
class Alloc(Op):
    """Makes an array in C order."""

    effect = Effect.FRESH
    shape = Operands(0)

    # Its elements are 0, rather than undefined.
    zero: bool = False
    # It lives in the native function's frame, where it takes this many bytes.
    frame_size: int | None = None

    def is_well_typed(self) -> bool:
        return are_integers(self.shape, self.result.ndim)


@operation
class ZerosLike(Op):
    """Makes zeros with an array's shape and, unless the array overlaps itself, its strides."""

    effect = Effect.FRESH
    array = Operand(0)

    def is_well_typed(self) -> bool:
        return len(self.args) == 1 and self.array.ndim == self.result.ndim


@operation
class Copy(Op):
    """Copies an array."""

    effect = Effect.READ
    array = Operand(0)

    # The copy is laid out as `ZerosLike` would be, rather than in C order.
    keeps_strides: bool = False

    def is_well_typed(self) -> bool:
        return [arg.type for arg in self.args] == [self.result.type]


@operation
class LayoutQuery(Op):
    """Any operation that asks where an array's elements are, and looks at none of them."""

    effect = Effect.NONE
    array = Operand(0)

    def is_well_typed(self) -> bool:
        return self.array.is_array and self.result.is_scalar


@operation
class AxisQuery(LayoutQuery):
    """`Dim` or `Stride`."""

    axis: int

    def is_well_typed(self) -> bool:
        return len(self.args) == 1 and 0 <= self.axis < self.array.ndim and self.result.type == INT


@operation
class Dim(AxisQuery):
    """The length of an array along an axis."""

    @property
    def is_cheap(self) -> bool:
        return True


@operation
class Stride(AxisQuery):
    """The step of an array along an axis, in elements."""


@operation
class Address(LayoutQuery):
    """The address of an array's first element."""


@operation
class Viewable(LayoutQuery):
    """Whether an array can take a shape without a copy."""

    shape = Operands(1)

    @property
    def is_cheap(self) -> bool:
        return True


@operation
class View(Op):
    """Any operation that gives another view of its first operand's buffer."""

    effect = Effect.VIEW
    array = Operand(0)

    @property
    def is_cheap(self) -> bool:
        return True

    def is_well_typed(self) -> bool:
        return self.array.is_array and self.result.is_array


@operation
class Subscript(View):
    """NumPy's basic indexing."""

    # The integers that the pattern takes, in order.
    integers = Operands(1)

    pattern: tuple[Entry, ...]

    def entries(self) -> Iterator[Value | tuple[Value | None, Value | None, Value | None] | None]:
        """The pattern with its integers filled in: an index, a slice's start, stop and step, or None."""
        rest = iter(self.integers)
        for entry in self.pattern:
            if isinstance(entry, tuple):
                start, stop, step = (next(rest) if given else None for given in entry)
                yield start, stop, step
            else:
                yield next(rest) if entry else None

    def is_well_typed(self) -> bool:
        count = sum(sum(entry) if isinstance(entry, tuple) else entry == "i" for entry in self.pattern)
        return self.array.is_array and are_integers(self.integers, count)


@operation
class Transpose(View):
    """Puts an array's axes in another order."""

    axes: tuple[int, ...]

    def is_well_typed(self) -> bool:
        return sorted(self.axes) == list(range(self.array.ndim))


@operation
class Reshape(View):
    """Gives an array another shape. Like NumPy's, it copies if it has to."""

    shape = Operands(1)

    # It is known to need no copy.
    never_copies: bool = False
    # The array is known to be in C order, so the result is too.
    contiguous: bool = False

    def reads(self) -> Sequence[Value]:
        return () if self.never_copies or self.contiguous else [self.array]

    def is_well_typed(self) -> bool:
        return are_integers(self.shape, self.result.ndim)


@operation
class Broadcast(View):
    """Repeats an array, or a scalar in its place, to fill a shape."""

    shape = Operands(1)

    def is_well_typed(self) -> bool:
        return are_integers(self.shape, self.result.ndim)


@operation
class ComplexPart(View):
    """The real or the imaginary part of a complex array."""

    imag: bool = False


@operation
class Diagonal(View):
    """Makes the last two axes of an array one."""


@operation
class Detach(View):
    """The same array, which Python sees as a buffer of its own."""

    @property
    def is_cheap(self) -> bool:
        return False


@operation
class Access(Op):
    """Any operation on one element of an array, or on as many adjacent ones as a vector has lanes."""

    array = Operand(0)

    # The axes on which the index is known to be at least 0 and less than the length.
    in_bounds: tuple[int, ...] = ()
    # The axes on which it is known to be at least 0.
    nonnegative: tuple[int, ...] = ()
    # An axis whose stride is known to be 1. A vector lies along it.
    unit_axis: int | None = None

    @property
    def index(self) -> Sequence[Value]:
        """An integer for each axis."""
        return self.args[1 : 1 + self.array.ndim]

    @index.setter
    def index(self, values: Iterable[Value]) -> None:
        self.args[1 : 1 + self.array.ndim] = values

    def set_index(self, axis: int, value: Value) -> None:
        self.args[1 + axis] = value


def _is_element(value: Value, array: Value) -> bool:
    return isinstance(value.type, Scalar) and value.dtype == array.dtype


@operation
class Load(Access):
    """`array[index]`."""

    effect = Effect.READ

    # A later increment repeats its check, so it can go if its result is unused.
    rechecked: bool = False

    @property
    def is_cheap(self) -> bool:
        return True

    def is_well_typed(self) -> bool:
        return are_integers(self.args[1:], self.array.ndim) and _is_element(self.result, self.array)


@operation
class ElementWrite(Access):
    """`Store` or `Increment`."""

    effect = Effect.WRITE
    item = Operand(-1)

    def is_well_typed(self) -> bool:
        return are_integers(self.args[1:-1], self.array.ndim) and _is_element(self.item, self.array)


@operation
class Store(ElementWrite):
    """`array[index] = item`."""

    def reads(self) -> Sequence[Value]:
        return ()


@operation
class Increment(ElementWrite):
    """`array[index] += item`."""


@operation
class ArrayWrite(Op):
    """`Assign` or `Accumulate`. The source is an array or a scalar that broadcasts to the array."""

    effect = Effect.WRITE
    array, source = Operand(0), Operand(1)

    def is_well_typed(self) -> bool:
        return len(self.args) == 2 and self.array.is_array and self.array.dtype == self.source.dtype


@operation
class Assign(ArrayWrite):
    """`array[...] = source`."""

    def reads(self) -> Sequence[Value]:
        return () if self.source.is_scalar else [self.source]


@operation
class Accumulate(ArrayWrite):
    """`array[...] += source`."""

    # The source may be the larger, and is then summed down to the array's shape.
    sums: bool = False
