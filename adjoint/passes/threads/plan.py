"""Decides which `prange` loops may run in chunks on several threads, and emits the tests that only a run can settle.

    loop[parallel] %i in 0..%n            %splits = %y and %d do not overlap, and there is enough work
      store %y, %i, %a              =>    chunks %splits, 0..%n, %d
      increment %d, %j, %a                  do(%start, %stop, %own_d)
                                              loop %i in %start..%stop: the same body, on %own_d

Nothing is taken on trust from the user or from earlier passes. An array that the loop changes must be owned, which
means that each iteration keeps to elements of its own, or else only added to. Then each chunk adds to a private copy.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from adjoint.analysis.aliases import Aliases, is_contiguous, root_of
from adjoint.ir.builder import FALSE, TRUE, integer
from adjoint.ir.nodes import Block, Constant, Function, Value, identity, is_constant
from adjoint.ir.operations import MOST_CHUNKS, Address, Chunks, Loop, Map, NewStack, is_map
from adjoint.ir.rewrite import rewrite, substitute, use_counts
from adjoint.ir.types import INT
from adjoint.passes.scalar.algebra import simplify_map
from adjoint.passes.threads.accesses import Accesses, NotParallelizable, SharedAccess, Use, holds_stacks
from adjoint.passes.threads.carried import Carried, carried_values
from adjoint.passes.threads.parts import hoist_slices, separate_rows
from adjoint.passes.threads.spans import ONE, ZERO, Span, Spans
from adjoint.support.immutable import immutable
from adjoint.support.position import Position

# In cheap operations, the least work that pays for a chunk, and for an element of its private copies.
CHUNK_WORK, COPY_WORK = 256, 4
# The levels of a partition, which says how a stack was filled: in chunks; and also with memory that each chunk made.
CHUNKED, PRIVATE = 1, 2
# The most arrays of one alias class that are tested against each other, pair by pair.
MOST_ARRAYS = 200


@immutable
class PrivateCopy:
    """Whether chunks need copies of an array this time, and the part of each copy that is used.

    On `axis`, the iteration with index i keeps between `slope * i + low` and `slope * i + high`. So a stencil's chunk
    clears and merges little more than its own rows.
    """

    axis: int
    needed: Value
    slope: Value
    low: Value
    high: Value


@dataclass(slots=True)
class Plan:
    # Whether to split the loop this time.
    splits: Value
    carried: list[Carried]
    # The arrays that are only added to.
    copies: dict[Value, PrivateCopy] = field(default_factory=dict)
    # The level that each pushed stack records, and the level that each popped stack must have recorded.
    pushed: dict[Value, int] = field(default_factory=dict)
    popped: dict[Value, int] = field(default_factory=dict)
    # The stacks on which an iteration pops just what it has pushed.
    scratch: list[Value] = field(default_factory=list)


class Verdict(NamedTuple):
    """Why a `prange` loop, or a loop that was derived from one, runs on one thread. None if it may be split."""

    position: Position | None
    is_derived: bool
    obstacle: str | None


def plan_threads(entry: Function, find_aliases: Callable[[], Aliases]) -> list[Verdict]:
    """Wrap in `chunks` each `prange` loop that may be split and is in no other such loop. All become plain loops."""
    loops = [op for op in entry.walk() if isinstance(op, Loop) and op.parallel is not None]
    if not loops:
        return []
    called = {callee for loop in loops for callee in Function("", loop.body).reachable()}
    aliases, obstacles = find_aliases(), dict[Loop, str | None]()
    for function in entry.reachable():
        if function not in called:
            _visit(function.body, use_counts(function.body), aliases, obstacles)
    firsts = {loop.parallel: loop for loop in reversed(loops)}
    nested = "it is part of another `prange` loop"
    verdicts = [
        Verdict(loop.position, loop is not firsts[loop.parallel], obstacles.get(loop, nested))
        for loop in loops
        if not loop.fused
    ]
    for loop in loops:
        loop.parallel = None
    return verdicts


def _visit(block: Block, counts: Counter[Value], aliases: Aliases, obstacles: dict[Loop, str | None]) -> None:
    """`counts` has the uses of each value in the whole function."""
    for builder, op in rewrite(block):
        if isinstance(op, Loop) and op.parallel is not None:
            try:
                builder.keep(_wrap(op, op.parallel, _Planner(block, op, counts, aliases).plan()))
                obstacles[op] = None
                continue
            except NotParallelizable as obstacle:
                obstacles[op] = str(obstacle)
        builder.keep(op)
        for inner in op.blocks:
            _visit(inner, counts, aliases, obstacles)


def _folded(value: Value, depth: int = 8) -> Value:
    """A constant in place of a value that a few operations compute from constants."""
    if not (depth and isinstance(op := value.op, Map) and value.is_scalar):
        return value
    found = simplify_map(op.with_operands([_folded(arg, depth - 1) for arg in op.args], [value.like()]))
    return found if isinstance(found, Constant) else value


def _wrap(loop: Loop, tag: int, plan: Plan) -> Chunks:
    """Make a loop run over one chunk, with that chunk's own copies and stacks."""
    private, results = [*plan.copies, *plan.pushed, *plan.popped, *plan.scratch], loop.results
    starts = [carried.start for carried in plan.carried]
    spans = [value for copy in plan.copies.values() for value in (copy.needed, copy.slope, copy.low, copy.high)]
    args = [plan.splits, *loop.bounds, *loop.carried, *starts, *spans, *private]
    start, stop = Value(INT), Value(INT)
    initial, own = [result.like() for result in results], [value.like() for value in private]
    substitute(loop.body, dict(zip(private, own)))
    loop.start, loop.stop, loop.carried, loop.results = start, stop, initial, []
    body = Block([start, stop, *initial, *own], [loop], [loop.add_result(result.like()) for result in results])
    return Chunks(
        args,
        results=results,
        blocks=[body],
        position=loop.position,
        parallel=tag,
        combine=tuple((carried.combine, carried.checks_overflow) for carried in plan.carried),
        copy_axes=tuple(copy.axis for copy in plan.copies.values()),
        pushed=tuple(plan.pushed.values()),
        popped=tuple(plan.popped.values()),
        private_count=len(private),
    )


class _Planner(Spans):
    def __init__(self, block: Block, loop: Loop, counts: Counter[Value], aliases: Aliases) -> None:
        super().__init__(block, loop)
        self.loop, self.counts, self.aliases = loop, counts, aliases
        self.extents: dict[Value, tuple[Value, Value]] = {}
        # For each copied array, about how many elements a chunk clears and merges.
        self.copy_sizes: list[Value] = []

    def plan(self) -> Plan:
        body = self.loop.body
        if not (is_constant(self.loop.begins, True) and is_constant(self.loop.continues, True)):
            raise NotParallelizable("it may end early")
        hoist_slices(self, body, self.aliases)
        tests = [self.is_exact, self.map("greater", self.trip_count, 1), *separate_rows(self, body, self.aliases)]
        accesses = Accesses(self.loop)
        self.check_scratch(accesses.scratch)
        plan = Plan(TRUE, [], scratch=accesses.scratch)
        plan.popped = {stack: PRIVATE if holds_stacks(stack) else CHUNKED for stack in accesses.popped}
        plan.pushed = {stack: PRIVATE if accesses.is_private(stack) else CHUNKED for stack in accesses.pushed}
        classes: dict[Value, dict[Value, list[SharedAccess]]] = defaultdict(lambda: defaultdict(list))
        for access in accesses.found:
            classes[self.aliases.of(root_of(access.base))][access.base].append(access)
        for bases in classes.values():
            if any(access.use is not Use.READS for found in bases.values() for access in found):
                tests += self.separate(bases, plan)
        if any(is_constant(_folded(test), False) for test in tests):
            raise NotParallelizable("one trip may write an element that another uses")
        if (carried := carried_values(self.loop)) is None:
            raise NotParallelizable("a trip uses a value from the one before, which is no plain sum")
        plan.splits, plan.carried = self.all([*tests, self.pays()]), carried
        return plan

    def check_scratch(self, stacks: list[Value]) -> None:
        """A tape that nothing outside the loop uses holds nothing from one iteration to the next."""
        inside = use_counts(self.loop.body)
        if any(inside[stack] != self.counts[stack] or not isinstance(stack.op, NewStack) for stack in stacks):
            raise NotParallelizable("it shares a list or a tape between its trips")

    def separate(self, bases: dict[Value, list[SharedAccess]], plan: Plan) -> list[Value]:
        """The conditions under which iterations do not meet in one alias class, which some of them change."""
        plan.popped.update({base: PRIVATE for base in bases if base in plan.popped})
        uses = {base: {access.use for access in found} for base, found in bases.items() if base not in plan.popped}
        if not all(base.is_array for base in uses) or len(uses) > MOST_ARRAYS:
            raise NotParallelizable("it changes a list, or a great many arrays that may overlap")
        # Private copies would change the order of sums, and an array statement keeps the bits that it has unsplit.
        copied = {base for base in uses if uses[base] == {Use.ADDS} and not self.loop.fused}
        tests, alone = [], defaultdict(list)
        for a, b in itertools.combinations(uses, 2):
            if a in copied and b in copied:
                alone[a].append(disjoint := self.are_disjoint(a, b))
                alone[b].append(disjoint)
            elif uses[a] | uses[b] != {Use.READS}:
                tests.append(self.are_disjoint(a, b))
        for base in [base for base in uses if uses[base] != {Use.READS}]:
            hulls = self.hulls(base, bases[base])
            owned = self.is_owned(base, bases[base], hulls)
            tests.append(self.has_distinct_elements(base))
            if base in copied:
                plan.copies[base] = self.private_copy(base, self.map("invert", self.all([owned, *alone[base]])), hulls)
            else:
                tests.append(owned)
        return tests

    def hulls(self, base: Value, accesses: list[SharedAccess]) -> dict[int, tuple[Span, Value]]:
        """For each axis on which all accesses move with the iterations, their span, and whether it holds."""
        found = {}
        for axis in range(base.ndim):
            spans = [self.span_on(axis, access) for access in accesses]
            if None not in spans:
                hull = self.hull(list(dict.fromkeys(filter(None, spans))))
                found[axis] = hull, self.all([self.map("not_equal", self.stride(base, axis), 0), *hull.conditions])
        return found

    def private_copy(self, base: Value, needed: Value, hulls: dict[int, tuple[Span, Value]]) -> PrivateCopy:
        first, end = self.extent(base)
        size = self.map("divide", self.cast(self.map("subtract", end, first), float), base.dtype.itemsize)
        axis = next(iter(hulls), 0)
        length = self.cast(self.dim(base, axis), float) if base.ndim else ONE
        parts: list[Value] = [ZERO, ZERO, length]
        if hulls:
            hull, holds = hulls[axis]
            parts = [self.map("where", holds, *pair) for pair in zip((hull.slope, hull.low, hull.high), parts)]
            moved = self.map("multiply", self.advance(Span(parts[0], ZERO, ZERO)), self.trip_count)
            used = self.map("add", self.map("divide", moved, self.chunks()), self.map("subtract", parts[2], parts[1]))
            unused = self.map("maximum", self.map("subtract", self.map("subtract", length, used), 1), 0)
            step = self.map("absolute", self.cast(self.stride(base, axis), float))
            size = self.map("subtract", size, self.map("multiply", unused, step))
        self.copy_sizes.append(self.map("where", needed, size, ZERO))
        slope, low, high = (self.cast(part, int) for part in parts)
        return PrivateCopy(axis, needed, slope, low, high)

    def is_owned(self, base: Value, accesses: list[SharedAccess], hulls: dict[int, tuple[Span, Value]]) -> Value:
        """Whether the iterations' spans on some axis are disjoint, or the indices on two are `i // n` and `i % n`."""
        ways = [
            self.all([holds, self.map("less", self.map("subtract", hull.high, hull.low), self.advance(hull))])
            for hull, holds in hulls.values()
        ]
        for axes in itertools.permutations(range(base.ndim), 2):
            divisors = {self.divisor(axes, access) for access in accesses}
            if len(divisors) == 1 and (divisor := divisors.pop()):
                both_move = [self.map("not_equal", self.stride(base, axis), 0) for axis in axes]
                forward = self.map("greater_equal", self.map("minimum", self.first, self.last), 0)
                ways.append(self.all([*both_move, forward, self.map("greater", divisor, 0)]))
        return self.fold("bitwise_or", ways) if ways else FALSE

    def divisor(self, axes: tuple[int, ...], access: SharedAccess) -> Value | None:
        """The n for which the indices on two axes are `i // n` and `i % n`."""
        ops = {axis: start.op for axis, start, stop in access.confined if stop is None}
        quotient, rest = map(ops.get, axes)
        if not (is_map(quotient, "floor_divide") and is_map(rest, "remainder")):
            return None
        same = list(map(identity, quotient.args)) == list(map(identity, rest.args))
        return self.invariant(rest.args[1]) if same and rest.args[0] is self.loop.index else None

    def span_on(self, axis: int, access: SharedAccess) -> Span | None:
        for _, start, stop in (entry for entry in access.confined if entry[0] == axis):
            first, end = self.of(start), stop and self.of(stop)
            span = first if stop is None else first and end and self.between(first, end)
            if span and span.slope is not ZERO:
                return span
        return None

    def reaches(self, array: Value) -> list[Value]:
        """For each axis, how many elements on from the first its last one is."""
        lasts = [self.map("maximum", self.map("subtract", length, 1), 0) for length in self.shape(array)]
        return [self.map("multiply", last, self.stride(array, axis)) for axis, last in enumerate(lasts)]

    def extent(self, array: Value) -> tuple[Value, Value]:
        """The address of an array's first byte, and that after its last."""
        if array not in self.extents:
            address, reaches, size = (
                self.append(Address([array]), INT).result,
                self.reaches(array),
                array.dtype.itemsize,
            )
            low = self.fold("add", [integer(0), *(self.map("minimum", reach, 0) for reach in reaches)])
            high = self.fold("add", [integer(1), *(self.map("maximum", reach, 0) for reach in reaches)])
            first, end = (self.map("add", address, self.map("multiply", offset, size)) for offset in (low, high))
            self.extents[array] = first, end
        return self.extents[array]

    def are_disjoint(self, a: Value, b: Value) -> Value:
        (a_first, a_end), (b_first, b_end) = self.extent(a), self.extent(b)
        return self.map("bitwise_or", self.map("less_equal", a_end, b_first), self.map("less_equal", b_end, a_first))

    def has_distinct_elements(self, array: Value) -> Value:
        """Whether each axis, unless it stands still, steps over all that the axes with shorter steps reach."""
        if array.ndim < 2 or is_contiguous(array):
            return TRUE
        reaches = [self.map("absolute", reach) for reach in self.reaches(array)]
        steps = [self.map("absolute", self.stride(array, axis)) for axis in range(array.ndim)]
        tests = []
        for axis, step in enumerate(steps):
            others = (k for k in range(array.ndim) if k != axis)
            below = [self.map("where", self.map("less_equal", steps[k], step), reaches[k], integer(0)) for k in others]
            clear = self.map("greater", step, self.fold("add", below))
            tests.append(self.map("bitwise_or", clear, self.map("equal", reaches[axis], 0)))
        return self.all(tests)

    def chunks(self) -> Value:
        return self.map("minimum", self.trip_count, MOST_CHUNKS)

    def pays(self) -> Value:
        """Whether the loop's work outweighs that of splitting it. This never depends on the number of threads."""
        each = self.map("add", self.map("multiply", self.fold("add", [ZERO, *self.copy_sizes]), COPY_WORK), CHUNK_WORK)
        work = self.map("multiply", self.work(self.loop.body), self.trip_count)
        return self.map("greater_equal", work, self.map("multiply", each, self.chunks()))
