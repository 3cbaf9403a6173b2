"""Gathers array statements of one shape, and emits them as a single nest of loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.shapes import Shapes
from adjoint.ir.builder import Builder, integer
from adjoint.ir.kinds import Effect, Role, effect, is_removable, reads, writes
from adjoint.ir.nodes import Constant, Op, Value, is_constant
from adjoint.ir.rewrite import operands, within
from adjoint.ir.types import INT
from adjoint.passes.arrays.equal_lengths import Lengths, is_same_shape

# The most operations in one nest, and the most elements for which it is written out instead.
MOST_GATHERED, MOST_UNROLLED = 120, 9
Index = Sequence[Value]


@dataclass(frozen=True, slots=True)
class Operand:
    """An array as a nest sees it."""

    array: Value
    view: Value
    # The axes of the nest that the view follows; None for one of its own that has length 1.
    axes: tuple[int | None, ...]
    starts: list[int]
    # Whether each place in the nest surely has an element of its own.
    whole: bool

    def at(self, builder: Builder, index: Index) -> list[Value]:
        places = (integer(0) if axis is None else index[axis] for axis in self.axes)
        return [self.view, *(builder.map("add", k, start) if start else k for k, start in zip(places, self.starts))]

    @property
    def attrs(self) -> dict[str, Any]:
        return {"inside": tuple(range(len(self.axes)))}


# The elements at one place that have been read or computed already.
Found = dict[Value, Value]


@dataclass(frozen=True, slots=True)
class Statement:
    """Stores or adds `element(index, found)` to `target`; or, with `kind` a function, reduces it to `result`."""

    kind: str
    element: Callable[[Index, Found], Value]
    sources: list[Operand]
    size: int
    target: Operand | None = None
    start: Value | None = None
    result: Value | None = None
    attrs: dict[str, Any] = field(default_factory=dict)


class Nests(Lengths):
    """Statements wait here until an operation comes that must follow them."""

    def __init__(self, fixed: Shapes, aliases: Aliases, visible: set[Value]) -> None:
        """The caller can see the classes `visible`, so their writes must be done before an error is raised."""
        super().__init__(fixed)
        self.aliases, self.visible = aliases, visible
        self._shape: list[Value] = []
        self._waiting: list[Statement] = []
        # Arithmetic on the results of waiting reductions, and all such results.
        self._after: list[Op] = []
        self._later: set[Value] = set()

    def operand(self, array: Value, shape: list[Value]) -> Operand:
        own = self.shape(array)
        first = len(shape) - len(own)
        axes = tuple(None if is_constant(length, 1) else k for k, length in enumerate(own, first))
        fitted = [length if axis is None else shape[axis] for axis, length in zip(axes, own)]
        view, starts = self._unsliced(array if is_same_shape(own, fitted) else self.broadcast(array, fitted))
        return Operand(array, view, axes, starts, is_same_shape(own, shape))

    def _unsliced(self, array: Value) -> tuple[Value, list[int]]:
        """The array of which this one is a plain slice, and where it starts. Stencils then show as what they are."""
        op, starts = array.op, [0] * array.ndim
        if op is None or op.kind != "view" or not all(isinstance(e, tuple) and not e[2] for e in op.attrs["index"]):
            return array, starts
        bounds = iter(op.args[1:])
        for axis, entry in enumerate(op.attrs["index"]):
            start, _ = (next(bounds) if given else integer(0) for given in entry[:2])
            if not (isinstance(start, Constant) and 0 <= start.value < 2**30):
                return array, [0] * array.ndim
            starts[axis] = start.value
        whole, outer = self._unsliced(op.args[0])
        return whole, [a + b for a, b in zip(starts, outer)]

    def add(self, statement: Statement, shape: list[Value], scalars: Sequence[Value]) -> None:
        fits = is_same_shape(shape, self._shape) and self._later.isdisjoint(scalars)
        small = sum(other.size for other in self._waiting) + statement.size <= MOST_GATHERED
        if not (fits and small and all(self._may_interleave(other, statement) for other in self._waiting)):
            self.flush()
        self._shape = shape
        self._waiting.append(statement)
        if statement.result:
            self._later.add(statement.result)
            # Shapes are asked for at once, and may follow from an integer.
            if statement.result.dtype.kind not in "fc":
                self.flush()

    def _may_interleave(self, a: Statement, b: Statement) -> bool:
        for writer, other in (a, b), (b, a):
            written = writer.target
            adds = writer.kind == other.kind == "increment"
            for used in [*other.sources, *([other.target] if other.target and not adds else [])] if written else ():
                assert written is not None
                in_step = used.array is written.array and used.whole and written.whole
                if self.aliases.of(used.array) is self.aliases.of(written.array) and not in_step:
                    return False
        return True

    def keep(self, op: Op) -> None:
        """Emit an operation that is no array statement: before those that wait, if nobody can tell."""
        if not self._waiting:
            self.block.ops.append(op)
        elif op.kind == "map" and op.result.dtype.kind in "fc" and not self._later.isdisjoint(op.args):
            self._after.append(op)
            self._later.add(op.result)
        else:
            if not self._may_precede(op):
                self.flush()
            self.block.ops.append(op)

    def _may_precede(self, op: Op) -> bool:
        written = {self.aliases.of(s.target.array) for s in self._waiting if s.target}
        used = written | {self.aliases.of(source.array) for s in self._waiting for source in s.sources}
        for inner in within(op):
            if inner.kind in ("loop", "box") or writes_unseen(inner):
                return False
            harmless = is_removable(inner) and not inner.attrs.get("exact") or effect(inner) is Effect.REGION
            if not harmless and inner.kind != "push" and written & self.visible:
                return False
            if written.intersection(map(self.aliases.of, reads(inner))) and inner.kind != "push":
                return False
            if used.intersection(self.aliases.of(target) for target in writes(inner) if target.is_array):
                return False
        return self._later.isdisjoint(operands(op))

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """For the blocks of an operation that `keep` has placed."""
        outer = self._shape, self._waiting, self._after, self._later
        self._waiting, self._after, self._later = [], [], set()
        yield
        self._shape, self._waiting, self._after, self._later = outer

    def require(self, condition: Value, error: Callable[..., BaseException], *payload: Value) -> None:
        if any(s.target and self.aliases.of(s.target.array) in self.visible for s in self._waiting):
            self.flush()
        super().require(condition, error, *payload)

    def flush(self) -> None:
        statements, after, self._waiting, self._after, self._later = self._waiting, self._after, [], [], set()
        if not statements:
            return
        sums = [statement for statement in statements if statement.start]

        def body(index: Index, *totals: Value) -> list[Value]:
            found, carried = Found(), iter(totals)
            following = []
            for s in statements:
                element = s.element(index, found)
                if s.target is None:
                    total = next(carried)
                    following.append(self.map(s.kind, total, self.cast(element, total.dtype), **s.attrs))
                    continue
                self.op(s.kind, [*s.target.at(self, index), element], **s.target.attrs, **s.attrs)
                found.pop(s.target.array, None)
                found.update({s.target.array: element} if s.kind == "store" else {})
            return following

        used = [operand for s in statements for operand in (*s.sources, s.target) if operand]
        shape = self._shape if _is_tiny(self._shape) else self._merged(self._shape, used)
        totals = self.nest(shape, [s.start for s in sums if s.start], body)
        for s, total in zip(sums, totals):
            assert s.result is not None
            self.replaced[s.result] = self.cast(total, s.result.dtype)
        self.block.ops += after

    def _merged(self, shape: list[Value], used: list[Operand]) -> list[Value]:
        """Where all rows follow each other in memory, the last loop runs through them all."""
        views = {operand.view for operand in used if any(axis is not None for axis in operand.axes)}
        if len(shape) < 2 or any(o.view in views and o.axes != tuple(range(len(shape))) for o in used):
            return shape
        shape, tests = list(shape), []
        strides = [[self.emit("stride", [v], INT, axis=k) for k in range(len(shape))] for v in sorted(views, key=_age)]
        for axis in reversed(range(len(shape) - 1)):
            tests += [self.map("equal", steps[axis], self.map("multiply", steps[-1], shape[-1])) for steps in strides]
            follow = self.all(tests)
            shape[-1] = self.map("where", follow, self.map("multiply", shape[-1], shape[axis]), shape[-1])
            shape[axis] = self.map("where", follow, 1, shape[axis])
            tests = [follow]
        return shape

    def nest(
        self, shape: Index, carried: list[Value], body: Callable[..., list[Value]], index: Index = ()
    ) -> list[Value]:
        """Loop over a shape. No trip of the innermost loop may depend on another, but for sums."""
        if len(index) == len(shape):
            return body(index, *carried)
        length = shape[len(index)]
        inner = lambda k, *values: self.nest(shape, list(values), body, (*index, k))
        if isinstance(length, Constant) and (length.value == 1 or _is_tiny(shape)):
            for k in range(length.value):
                carried = inner(integer(k), *carried)
            return carried
        return self.count(length, carried, inner, fused=True, independent=len(index) == len(shape) - 1)


def writes_unseen(op: Op) -> bool:
    """Whether an operation may touch arrays that are not among its operands."""
    return op.kind == "call" and "kernel" not in op.attrs or op.attrs.get("role") is Role.MOVES


def _is_tiny(shape: Index) -> bool:
    lengths = [length.value for length in shape if isinstance(length, Constant)]
    return len(lengths) == len(shape) and math.prod(lengths) <= MOST_UNROLLED


def _age(value: Value) -> int:
    return value.serial
