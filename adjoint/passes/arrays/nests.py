"""Gathers array statements of one shape, and emits them as a single nest of loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from adjoint.analysis.aliases import Aliases, is_contiguous
from adjoint.analysis.memory_order import dense_axis
from adjoint.analysis.shapes import LeastLengths, Shapes
from adjoint.ir.builder import integer
from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Constant, Op, Value, identity, is_constant
from adjoint.ir.operations import (
    Box,
    Call,
    Effect,
    Foreign,
    Increment,
    Loop,
    Map,
    Push,
    Reshape,
    Role,
    Store,
    Subscript,
    View,
)
from adjoint.ir.rewrite import operands, resolve, within
from adjoint.passes.arrays.traversal import (
    LEAST_SPLIT,
    Index,
    Shift,
    Traverser,
    flipped,
    is_tiny,
    known_size,
    last_loop,
)
from adjoint.support.immutable import immutable

# The most operations in one nest, and the fewest for which it is cut into parts for threads.
MOST_GATHERED, LEAST_WORK = 120, 4


@immutable
class Operand:
    """An array as a nest sees it."""

    array: Value
    view: Value
    # The axes of the nest that the view follows; None for one of its own that has length 1.
    axes: tuple[int | None, ...]
    starts: list[int]
    # Whether each place in the nest surely has an element of its own.
    whole: bool
    # By the axes of the nest.
    shifts: tuple[tuple[int, Shift], ...] = ()
    # The integers that choose its rows, and how many rows there are.
    picks: tuple[Operand, Value] | None = None

    @property
    def parts(self) -> list[Operand]:
        return [self, self.picks[0]] if self.picks else [self]

    def at(self, builder: NestBuilder, index: Index) -> list[Value]:
        """The index into `view` for a place in the nest."""
        index = list(index)
        for k, shift in self.shifts:
            index[k] = builder.map("add", index[k], builder.offset(index[k], shift))
        places = [integer(0) if axis is None else index[axis] for axis in self.axes]
        if self.picks:
            picks, count = self.picks
            row = builder.cast(
                builder.load(picks.view, picks.at(builder, index), in_bounds=picks.in_bounds), count.dtype
            )
            places[0] = builder.map("where", builder.map("less", row, 0), builder.map("add", row, count), row)
        return [builder.map("add", k, start) if start else k for k, start in zip(places, self.starts)]

    @property
    def in_bounds(self) -> tuple[int, ...]:
        """A nest stays in bounds on every axis."""
        return tuple(range(len(self.axes)))


# The elements at one place that have been read or computed already.
Found = dict[Value, Value]


@immutable
class Expression:
    """An elementwise expression of `size` values, which reads `sources` and `scalars`."""

    # Emits its element at one place in the nest.
    element: Callable[[Index, Found], Value]
    sources: list[Operand]
    scalars: list[Value]
    size: int


@immutable
class Write:
    """A statement that stores an expression in an array, or adds it to the array."""

    expression: Expression
    target: Operand
    adds: bool
    contract: bool


@immutable
class Fold:
    """A statement that reduces an expression to the scalar `result`."""

    expression: Expression
    combine: Name
    start: Value
    result: Value
    contract: bool


Statement = Write | Fold


def _read_by(statement: Statement) -> list[Operand]:
    picks = statement.target.parts[1:] if isinstance(statement, Write) else []
    return [*(part for source in statement.expression.sources for part in source.parts), *picks]


class NestBuilder(Traverser):
    """A builder in which statements wait until an operation comes that must follow them."""

    def __init__(
        self,
        fixed: Shapes,
        least: LeastLengths,
        aliases: Aliases,
        visible: set[Value],
        contiguous: set[Value],
        splits: bool,
    ) -> None:
        """The caller can see the classes `visible`, so their writes must be done before an error is raised.

        If it `splits`, large nests are made fit for threads.
        """
        super().__init__(fixed, least)
        self.aliases, self.visible, self.contiguous, self.splits = aliases, visible, contiguous, splits
        self._shape: list[Value] = []
        self._waiting: list[Statement] = []
        # Arithmetic on the results of waiting reductions, and all such results.
        self._after: list[Op] = []
        self._later: set[Value] = set()

    def operand(self, array: Value, shape: list[Value]) -> Operand:
        own = self.shape(array)
        self.fit(own, shape)
        first = len(shape) - len(own)
        axes = tuple(None if is_constant(length, 1) else k for k, length in enumerate(own, first))
        fitted = [length if axis is None else shape[axis] for axis, length in zip(axes, own)]
        view, starts = self._unsliced(array if self.is_same_shape(own, fitted) else self.broadcast(array, fitted))
        return Operand(array, view, axes, starts, self.is_same_shape(own, shape))

    def rolled(self, operand: Operand, axis: int, by: Value) -> Operand:
        """An operand rolled along an axis, which counts from the end."""
        if (along := operand.axes[axis]) is None:
            return operand
        shifts, length = dict(operand.shifts), self.dim(operand.array, operand.array.ndim + axis)
        if along in shifts:
            by = self.map("add", shifts[along][0], self.map("remainder", by, length))
        shifts[along] = self.wrapped(by, length), length
        return replace(operand, shifts=tuple(shifts.items()), whole=False)

    def picked(self, array: Value, index: Value, count: Value, shape: list[Value]) -> Operand:
        """The rows that an array of integers chooses among `count`, which are in bounds."""
        split = len(shape) - array.ndim + 1
        rows, picks = self.operand(array, [count, *shape[split:]]), self.operand(index, shape[:split])
        axes = None, *(None if axis is None else axis + split - 1 for axis in rows.axes[1:])
        if rows.axes[0] is None:
            return replace(rows, axes=axes, whole=False)
        return replace(rows, axes=axes, whole=False, picks=(replace(picks, whole=False), count))

    def _unsliced(self, array: Value) -> tuple[Value, list[int]]:
        """The array of which this one is a plain slice, and where it starts. Stencils then show as what they are."""
        op, starts = array.op, [0] * array.ndim
        if not isinstance(op, Subscript):
            return array, starts
        for axis, entry in enumerate(op.entries()):
            start = entry[0] or integer(0) if isinstance(entry, tuple) and entry[2] is None else None
            if not (isinstance(start, Constant) and 0 <= start.value < 2**30):
                return array, [0] * array.ndim
            starts[axis] = start.value
        whole, outer = self._unsliced(op.array)
        return whole, [a + b for a, b in zip(starts, outer)]

    def add(self, statement: Statement, shape: list[Value]) -> None:
        """Have a statement wait, after emitting those with which it cannot share a nest."""
        fits = self.is_same_shape(shape, self._shape) and self._later.isdisjoint(statement.expression.scalars)
        small = sum(other.expression.size for other in (*self._waiting, statement)) <= MOST_GATHERED
        if not (fits and small and all(self._may_interleave(other, statement) for other in self._waiting)):
            self.flush()
        self._shape = shape
        self._waiting.append(statement)
        if isinstance(statement, Fold):
            self._later.add(statement.result)
            # Shapes are asked for at once, and may follow from an integer.
            if statement.result.dtype.kind not in "fc":
                self.flush()

    def _may_interleave(self, a: Statement, b: Statement) -> bool:
        for writer, other in (a, b), (b, a):
            if isinstance(writer, Write):
                written = writer.target
                # Additions to one array may come in any order.
                ordered = [other.target] if isinstance(other, Write) and not (writer.adds and other.adds) else []
                for used in (*_read_by(other), *ordered):
                    in_step = used.whole and written.whole and self.are_parallel(used.array, written.array)
                    if self.aliases.of(used.array) is self.aliases.of(written.array) and not in_step:
                        return False
        return True

    def are_parallel(self, a: Value, b: Value) -> bool:
        """Whether two arrays can share an element only at the same index, as do two rows of one matrix."""
        if a is b or not (isinstance(a.op, Subscript) and isinstance(b.op, Subscript)):
            return a is b
        is_alike = a.op.array is b.op.array and a.op.pattern == b.op.pattern and _bounds(a.op) == _bounds(b.op)
        return is_alike and is_contiguous(a.op.array, self.contiguous)

    def place(self, op: Op) -> None:
        """Emit an operation that is no array statement: before those that wait, if nobody can tell."""
        if not self._waiting:
            self.keep(op)
        elif isinstance(op, Map) and op.result.dtype.kind in "fc" and not self._later.isdisjoint(op.args):
            self._after.append(op)
            self._later.add(op.result)
        else:
            if not self._may_precede(op):
                self.flush()
            self.keep(op)

    def _written(self) -> set[Value]:
        """The alias classes that the waiting statements write."""
        return {self.aliases.of(s.target.array) for s in self._waiting if isinstance(s, Write)}

    def _may_precede(self, op: Op) -> bool:
        written = self._written()
        used = written | {self.aliases.of(source.array) for s in self._waiting for source in _read_by(s)}
        for inner in within(op):
            if isinstance(inner, Loop) or isinstance(inner, Box) and not inner.value.is_scalar or writes_unseen(inner):
                return False
            if not isinstance(inner, Push):
                may_overflow = isinstance(inner, Map) and inner.checks_overflow
                harmless = inner.is_removable and not may_overflow or inner.effect is Effect.REGION
                if not harmless and written & self.visible or written.intersection(map(self.aliases.of, inner.reads())):
                    return False
            if used.intersection(self.aliases.of(target) for target in inner.writes() if target.is_array):
                return False
        return self._later.isdisjoint(operands(op))

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """For the blocks of an operation that `place` has emitted."""
        outer = self._shape, self._waiting, self._after, self._later
        self._waiting, self._after, self._later = [], [], set()
        yield
        self._shape, self._waiting, self._after, self._later = outer

    def require(self, condition: Value, error: Callable[..., BaseException], *payload: Value) -> None:
        if self._written() & self.visible:
            self.flush()
        super().require(condition, error, *payload)

    def flush(self) -> None:
        """Emit the nest for the waiting statements."""
        statements, after, self._waiting, self._after, self._later = self._waiting, self._after, [], [], set()
        if not statements:
            return
        folds = [statement for statement in statements if isinstance(statement, Fold)]

        def body(index: Index, *totals: Value) -> list[Value]:
            found, carried = Found(), iter(totals)
            following = []
            for s in statements:
                element = s.expression.element(index, found)
                if isinstance(s, Fold):
                    total = next(carried)
                    following.append(self.map(s.combine, total, self.cast(element, total.dtype), contract=s.contract))
                    continue
                args = [s.target.view, *s.target.at(self, index), element]
                self.append((Increment if s.adds else Store)(args, in_bounds=s.target.in_bounds, contract=s.contract))
                changed = self.aliases.of(s.target.array)
                found = {value: element for value, element in found.items() if self.aliases.of(value) is not changed}
                found.update({} if s.adds else {s.target.array: element})
            return following

        used = [source for s in statements for source in s.expression.sources]
        used += [s.target for s in statements if isinstance(s, Write)]
        is_flipped = self.prefers_first_axis(used)
        shape = self.oldest(self._shape)[::-1] if is_flipped else self._merged(self.oldest(self._shape), used)
        shifts = list(dict.fromkeys(shift for o in used for axis, shift in o.shifts if axis == last_loop(shape)))
        trip = flipped(body) if is_flipped else body
        if (axis := self._axis_to_cut(statements, shape, bool(shifts))) is not None:
            totals = self.in_parts(shape, axis, [(f.combine, f.start) for f in folds], trip, shifts, self.splits)
        else:
            totals = self.nest(shape, [fold.start for fold in folds], trip, shifts)
        for fold, total in zip(folds, totals):
            self.replaced[fold.result] = self.cast(total, fold.result.dtype)
        self.block.ops += after

    def prefers_first_axis(self, used: Sequence[Operand]) -> bool:
        """Whether a nest should run in Fortran's order, because most of its operands lie so in memory."""
        if any(operand.shifts or operand.picks for operand in used):
            return False
        spread = {o.view: o for o in used if len(o.axes) > 1 and o.axes == tuple(range(len(o.axes)))}
        axes = [dense_axis(resolve(view, self.replaced)) for view in spread]
        return axes.count(0) > len(axes) - axes.count(0)

    def _axis_to_cut(self, statements: list[Statement], shape: Index, has_shifts: bool) -> int | None:
        """That of the outermost loop, if the nest may be worth threads and they would not change its bits.

        Parts change the order of a sum, so a nest with a reduction has them whether or not threads take them.
        """
        is_small = (known_size(shape) or LEAST_SPLIT) < LEAST_SPLIT or is_tiny(shape)
        if is_small or sum(s.expression.size for s in statements) < LEAST_WORK:
            return None
        axis = next(axis for axis, length in enumerate(shape) if not is_constant(length, 1))
        sums = [s.target for s in statements if isinstance(s, Write) and s.adds]
        # The order of several terms for one element depends on whether a loop gets vectors, which parts may change.
        have_one_term = all(o.whole for o in sums) and len({self.aliases.of(o.array) for o in sums}) == len(sums)
        is_wanted = any(isinstance(s, Fold) for s in statements) or self.splits and have_one_term
        return axis if is_wanted and not (has_shifts and axis == last_loop(shape)) else None

    def _is_dense(self, operand: Operand) -> bool:
        is_plain = operand.whole and operand.view is operand.array
        return is_plain and is_contiguous(resolve(operand.array, self.replaced), self.contiguous)

    def _merged(self, shape: list[Value], used: list[Operand]) -> list[Value]:
        """Where all rows follow each other in memory, the last loop runs through them all."""
        views = {operand.view for operand in used if any(axis is not None for axis in operand.axes)}
        is_irregular = any(o.shifts or o.picks or o.view in views and o.axes != tuple(range(len(shape))) for o in used)
        # Short rows that may have gaps between them are better written out.
        has_gaps = any(
            isinstance(o.array.op, View) and not isinstance(o.array.op, Reshape) for o in used if o.view in views
        )
        if len(shape) < 2 or is_irregular or is_tiny(shape) or has_gaps and is_tiny(shape[-1:]):
            return shape
        views = {o.view for o in used if o.view in views and not self._is_dense(o)}
        shape, tests = list(shape), []
        strides = [[self.stride(v, k) for k in range(len(shape))] for v in sorted(views, key=_age)]
        for axis in reversed(range(len(shape) - 1)):
            tests += [self.map("equal", steps[axis], self.map("multiply", steps[-1], shape[-1])) for steps in strides]
            merged = self.map("multiply", shape[-1], shape[axis])
            if tests:
                tests = [follow := self.all(tests)]
                shape[-1] = self.map("where", follow, merged, shape[-1])
                shape[axis] = self.map("where", follow, 1, shape[axis])
            else:
                shape[-1], shape[axis] = merged, integer(1)
        return shape


def writes_unseen(op: Op) -> bool:
    """Whether an operation may touch arrays that are not among its operands."""
    return isinstance(op, Call) and not op.kernel or isinstance(op, Foreign) and op.role is Role.MOVES


def _bounds(op: Subscript) -> list[object]:
    """Those of its slices."""
    return [identity(bound) for entry in op.entries() if isinstance(entry, tuple) for bound in entry if bound]


def _age(value: Value) -> int:
    return value.serial
