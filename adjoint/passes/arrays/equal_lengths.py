"""Value numbering for the lengths of axes: lengths that are surely equal are emitted as the same value."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from adjoint.analysis.shapes import SHAPED_LIKE, LeastLengths, Shapes
from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Block, Constant, Op, Value, identity, is_constant
from adjoint.ir.operations import (
    Alloc,
    Broadcast,
    ComplexPart,
    Copy,
    Detach,
    Primitive,
    Reshape,
    Subscript,
    SumTo,
    Transpose,
    ZerosLike,
)
from adjoint.ir.rewrite import resolve


def mismatch(first: int, second: int) -> ValueError:
    return ValueError(f"operands could not be broadcast together: an axis has the lengths {first} and {second}")


class LengthBuilder(Builder):
    """A builder that remembers the lengths it has asked for, as long as they are in scope."""

    def __init__(self, fixed: Shapes, least: LeastLengths) -> None:
        super().__init__()
        self.fixed, self.least = fixed, least
        self.replaced: dict[Value, Value] = {}
        self.shapes: dict[Value, list[Value]] = {}
        self._known: ChainMap[Any, Value] = ChainMap()
        # Lengths that are another's less a constant, but not below 0; and those that others were broadcast to.
        self._trimmed: dict[Value, tuple[Value, int]] = {}
        self._joined: dict[Value, frozenset[Any]] = {}

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self._known = self._known, self._known.new_child()
        with super().inside(block):
            yield block
        self._known = outer

    def dim(self, array: Value, axis: int) -> Value:
        if (length := self.fixed(array)[axis]) is not None:
            return integer(length)
        if array not in self.shapes and (array, axis) not in self._known:
            derived = self._derive(array.op, axis) if array.op else None
            self._known[array, axis] = derived or super().dim(array, axis)
        found = self.shapes[array][axis] if array in self.shapes else self._known[array, axis]
        found = self._oldest(found)
        if (self.least(array)[axis] or 0) > 1:
            self._known["plural", found] = found
        return found

    def _oldest(self, length: Value) -> Value:
        """The one value that stands for all lengths that are known here to equal this one."""
        while ("equals", length) in self._known:
            length = self._known["equals", length]
        return length

    def oldest(self, shape: Sequence[Value]) -> list[Value]:
        return list(map(self._oldest, shape))

    def wrapped(self, offset: Value, length: Value) -> Value:
        """`offset % length`, as the same value each time."""
        if (key := ("wrapped", identity(offset), identity(length))) not in self._known:
            self._known[key] = self.map("remainder", offset, length)
        return self._known[key]

    def never_broadcasts(self, length: Value) -> bool:
        length = self._oldest(length)
        if isinstance(length, Constant):
            return bool(length.value != 1)
        return ("plural", length) in self._known or (self.least(length)[0] or 0) > 1

    def is_same_shape(self, a: Sequence[Value], b: Sequence[Value]) -> bool:
        return list(map(identity, self.oldest(a))) == list(map(identity, self.oldest(b)))

    def _derive(self, op: Op, axis: int) -> Value | None:
        """The length of an axis of an operation's result, in terms of its operands."""
        match op:
            case Alloc() | Reshape() | Broadcast() | SumTo():
                return resolve(op.shape[axis], self.replaced)
            case Transpose():
                return self.dim(op.array, op.axes[axis])
            case Copy() | ZerosLike() | ComplexPart() | Detach():
                return self.dim(op.array, axis)
            case Primitive() if op.name in SHAPED_LIKE:
                return self.dim(op.args[SHAPED_LIKE[op.name][axis == op.result.ndim - 1]], axis)
            case Subscript():
                source = 0
                for entry in op.entries():
                    if not isinstance(entry, Value):
                        if not axis:
                            return integer(1) if entry is None else self._slice(self.dim(op.array, source), *entry)
                        axis -= 1
                    source += entry is not None
                return self.dim(op.array, source + axis)
        return None

    def _slice(self, length: Value, *bounds: Value | None) -> Value | None:
        if not all(bound is None or isinstance(bound, Constant) for bound in bounds):
            return None
        start, stop, step = (bound.value if isinstance(bound, Constant) else None for bound in bounds)
        if isinstance(length, Constant) and step != 0:
            return integer(len(range(length.value)[start:stop:step]))
        if step not in (None, 1) or not 0 <= (start or 0) < 2**31 or stop is not None and not -(2**31) < stop < 0:
            return None
        whole, cut = self._trimmed.get(length, (length, 0))
        if not (cut := cut + (start or 0) - (stop or 0)):
            return length
        if ("trim", whole, cut) not in self._known:
            trimmed = self._known["trim", whole, cut] = self.map("maximum", self.map("subtract", whole, cut), 0)
            self._trimmed[trimmed] = whole, cut
        return self._known["trim", whole, cut]

    def _parts(self, length: Value) -> frozenset[Any]:
        return self._joined.get(length) or frozenset([] if is_constant(length, 1) else [identity(length)])

    def _join(self, a: Value, b: Value) -> Value:
        a, b = self._oldest(a), self._oldest(b)
        if plural := next(filter(self.never_broadcasts, (a, b)), None):
            return plural
        parts = self._parts(a) | self._parts(b)
        for length in (a, b):
            if parts == self._parts(length):
                return length
        if parts not in self._known:
            self._known[parts] = self.map("where", self.map("equal", a, 1), b, a)
            self._joined[self._known[parts]] = parts
        return self._known[parts]

    def joined_shape(self, shapes: Sequence[list[Value]]) -> list[Value]:
        """The shape to which some others broadcast, if they do."""
        result = max(shapes, key=len).copy()
        for shape in shapes:
            for k, length in enumerate(shape, len(result) - len(shape)):
                result[k] = self._join(result[k], length)
        return result

    def common_shape(self, shapes: Sequence[list[Value]], checked: bool) -> list[Value]:
        result = self.joined_shape(shapes)
        for shape in shapes:
            self.fit(shape, result, checked)
        return self.oldest(result)

    def fit(self, shape: Sequence[Value], wanted: Sequence[Value], checked: bool = False) -> None:
        """Note that a shape broadcasts to another, after a test of that if it is `checked`."""
        for pair in zip(shape[::-1], wanted[::-1]):
            length, target = map(self._oldest, pair)
            key = "fits", identity(length), identity(target)
            if key[1] == key[2] or is_constant(length, 1):
                continue
            if checked and key not in self._known:
                fits = self.map("equal", length, target)
                if not self.never_broadcasts(length):
                    fits = self.map("bitwise_or", fits, self.map("equal", length, 1))
                self.require(fits, mismatch, target, length)
                self._known[key] = fits
            older, newer = sorted((length, target), key=lambda value: (not isinstance(value, Constant), value.serial))
            if self.never_broadcasts(length) and not isinstance(newer, Constant):
                self._known["equals", newer] = older
                self._known["plural", older] = older
