"""Decides which `prange` loops may run in chunks, and adds the tests that only their operands can settle.

Nothing is taken on trust from the user or from earlier passes. An array that a loop changes must be *owned*, each trip
keeping to elements of its own, or else only added to, in which case each chunk adds to a private *twin* of it.
"""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from adjoint.analysis.aliases import Aliases, is_contiguous, root_of
from adjoint.ir.builder import FALSE, TRUE, integer
from adjoint.ir.nodes import Block, Function, Op, Value, identity, is_constant
from adjoint.ir.rewrite import substitute, use_counts
from adjoint.ir.types import INT
from adjoint.passes.threads.accesses import Access, Accesses, Dependent, Use, holds_stacks
from adjoint.passes.threads.carried import Carried, carried_values
from adjoint.passes.threads.parts import hoist_slices, name_rows
from adjoint.passes.threads.spans import ONE, ZERO, Span, Spans

# As in runtime/chunks.ll.
MOST_CHUNKS = 31
# In cheap operations, the least work that pays for a chunk, and for an element of its twins.
CHUNK_WORK, TWIN_WORK = 256, 4
# The levels of a mark in runtime/marks.ll: a stack was filled in chunks; and with memory of their own.
CHUNKED, PRIVATE = 1, 2
# The most arrays of one alias class that are tested against each other, pair by pair.
MOST_ARRAYS = 200


@dataclass(frozen=True, slots=True)
class Twin:
    """Whether an array needs twins this time, and the part of each that is used: on `axis`, trip i keeps between
    `slope * i + low` and `slope * i + high`. So a stencil's chunk clears and merges little more than its own rows."""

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
    twins: dict[Value, Twin] = field(default_factory=dict)
    # The level with which each stack that is pushed gets marked, and that which each that is popped must have.
    pushed: dict[Value, int] = field(default_factory=dict)
    popped: dict[Value, int] = field(default_factory=dict)
    # The stacks on which a trip pops just what it has pushed.
    scratch: list[Value] = field(default_factory=list)


def plan_threads(entry: Function, find_aliases: Callable[[], Aliases]) -> None:
    """Wrap in `chunks` each `prange` loop that may be split and is in no other such loop. The rest become plain."""
    loops = [op for op in entry.walk() if "parallel" in op.attrs]
    if not loops:
        return
    called = {callee for loop in loops for callee in Function("", loop.blocks[0]).reachable()}
    aliases = find_aliases()
    for function in entry.reachable():
        if function not in called:
            _visit(function.body, function, aliases)
    for loop in loops:
        del loop.attrs["parallel"]


def _visit(block: Block, function: Function, aliases: Aliases) -> None:
    for op in list(block.ops):
        if "parallel" in op.attrs:
            before, at, wrapped = Block(), block.ops.index(op), op
            with contextlib.suppress(Dependent):
                wrapped = _wrap(op, _Planner(before, op, function, aliases).plan())
            block.ops[at : at + 1] = [*before.ops, wrapped]
            if wrapped is not op:
                continue
        for inner in op.blocks:
            _visit(inner, function, aliases)


def _wrap(loop: Op, plan: Plan) -> Op:
    """Make a loop run over one chunk, with that chunk's own twins and stacks."""
    private, results = [*plan.twins, *plan.pushed, *plan.popped, *plan.scratch], loop.results
    starts = [carried.start for carried in plan.carried]
    twins = [value for twin in plan.twins.values() for value in (twin.needed, twin.slope, twin.low, twin.high)]
    args = [plan.splits, *loop.args[:3], *loop.args[4:], *starts, *twins, *private]
    attrs = {
        "parallel": loop.attrs["parallel"],
        "combine": tuple((carried.combine, carried.exact) for carried in plan.carried),
        "twins": tuple(twin.axis for twin in plan.twins.values()),
        "pushed": tuple(plan.pushed.values()),
        "popped": tuple(plan.popped.values()),
        "private": len(private),
    }
    bounds, initial, own = [Value(INT), Value(INT)], [r.like() for r in results], [value.like() for value in private]
    substitute(loop.blocks[0], dict(zip(private, own)))
    loop.args, loop.results = [*bounds, loop.args[2], TRUE, *initial], []
    body = Block([*bounds, *initial, *own], [loop], [loop.add_result(result.like()) for result in results])
    return Op("chunks", args, results, attrs, [body], loop.position)


class _Planner(Spans):
    def __init__(self, block: Block, loop: Op, function: Function, aliases: Aliases) -> None:
        super().__init__(block, loop)
        self.loop, self.function, self.aliases = loop, function, aliases
        self.extents: dict[Value, tuple[Value, Value]] = {}
        # For each twin, about how many elements a chunk clears and merges.
        self.twin_sizes: list[Value] = []

    def plan(self) -> Plan:
        [body] = self.loop.blocks
        if not (is_constant(self.loop.args[3], True) and is_constant(body.yields[0], True)):
            raise Dependent
        hoist_slices(self, body, self.aliases)
        tests = [self.is_exact, self.map("greater", self.count_of_trips, 1), *name_rows(self, body, self.aliases)]
        accesses = Accesses(self.loop)
        self.check_scratch(accesses.scratch)
        plan = Plan(TRUE, [], scratch=accesses.scratch)
        plan.popped = {stack: PRIVATE if holds_stacks(stack) else CHUNKED for stack in accesses.popped}
        plan.pushed = {stack: PRIVATE if accesses.is_private(stack) else CHUNKED for stack in accesses.pushed}
        classes: dict[Value, dict[Value, list[Access]]] = defaultdict(lambda: defaultdict(list))
        for access in accesses.found:
            classes[self.aliases.of(root_of(access.base))][access.base].append(access)
        for bases in classes.values():
            if any(access.use is not Use.READS for found in bases.values() for access in found):
                tests += self.separate(bases, plan)
        if any(is_constant(test, False) for test in tests) or (carried := carried_values(self.loop)) is None:
            raise Dependent
        plan.splits, plan.carried = self.all([*tests, self.pays()]), carried
        return plan

    def check_scratch(self, stacks: list[Value]) -> None:
        """A tape that nothing outside the loop uses holds nothing from one trip to the next."""
        if not stacks:
            return
        inside, everywhere = use_counts(self.loop.blocks[0]), use_counts(self.function.body)
        if any(inside[s] != everywhere[s] or not (s.op and s.op.kind == "stack") for s in stacks):
            raise Dependent

    def separate(self, bases: dict[Value, list[Access]], plan: Plan) -> list[Value]:
        """The conditions under which trips do not meet in one alias class, which some of them change."""
        plan.popped.update({base: PRIVATE for base in bases if base in plan.popped})
        uses = {base: {access.use for access in found} for base, found in bases.items() if base not in plan.popped}
        if not all(base.is_array for base in uses) or len(uses) > MOST_ARRAYS:
            raise Dependent
        tests, alone = [], defaultdict(list)
        for a, b in itertools.combinations(uses, 2):
            if uses[a] == uses[b] == {Use.ADDS}:
                alone[a].append(disjoint := self.are_disjoint(a, b))
                alone[b].append(disjoint)
            elif uses[a] | uses[b] != {Use.READS}:
                tests.append(self.are_disjoint(a, b))
        for base in [base for base in uses if uses[base] != {Use.READS}]:
            hulls = self.hulls(base, bases[base])
            owned = self.is_owned(base, bases[base], hulls)
            tests.append(self.has_distinct_elements(base))
            if uses[base] == {Use.ADDS}:
                plan.twins[base] = self.twin(base, self.map("invert", self.all([owned, *alone[base]])), hulls)
            else:
                tests.append(owned)
        return tests

    def stride(self, array: Value, axis: int) -> Value:
        return self.emit("stride", [array], INT, axis=axis)

    def hulls(self, base: Value, accesses: list[Access]) -> dict[int, tuple[Span, Value]]:
        """For each axis on which all accesses move with the trips, their span, and whether it holds."""
        found = {}
        for axis in range(base.ndim):
            spans = [self.span_on(axis, access) for access in accesses]
            if None not in spans:
                hull = self.hull(list(dict.fromkeys(filter(None, spans))))
                found[axis] = hull, self.all([self.map("not_equal", self.stride(base, axis), 0), *hull.conditions])
        return found

    def twin(self, base: Value, needed: Value, hulls: dict[int, tuple[Span, Value]]) -> Twin:
        first, end = self.extent(base)
        size = self.map("divide", self.cast(self.map("subtract", end, first), float), base.dtype.itemsize)
        axis = next(iter(hulls), 0)
        length = self.cast(self.dim(base, axis), float) if base.ndim else ONE
        parts: list[Value] = [ZERO, ZERO, length]
        if hulls:
            hull, holds = hulls[axis]
            parts = [self.map("where", holds, *pair) for pair in zip((hull.slope, hull.low, hull.high), parts)]
            moved = self.map("multiply", self.advance(Span(parts[0], ZERO, ZERO)), self.count_of_trips)
            used = self.map("add", self.map("divide", moved, self.chunks()), self.map("subtract", parts[2], parts[1]))
            unused = self.map("maximum", self.map("subtract", self.map("subtract", length, used), 1), 0)
            step = self.map("absolute", self.cast(self.stride(base, axis), float))
            size = self.map("subtract", size, self.map("multiply", unused, step))
        self.twin_sizes.append(self.map("where", needed, size, ZERO))
        slope, low, high = (self.cast(part, int) for part in parts)
        return Twin(axis, needed, slope, low, high)

    def is_owned(self, base: Value, accesses: list[Access], hulls: dict[int, tuple[Span, Value]]) -> Value:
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

    def divisor(self, axes: tuple[int, ...], access: Access) -> Value | None:
        """The n for which the indices on two axes are `i // n` and `i % n`."""
        ops = {axis: start.op for axis, start, stop in access.confined if stop is None}
        quotient, rest = map(ops.get, axes)
        if not (quotient and rest and (quotient.name, rest.name) == ("floor_divide", "remainder")):
            return None
        same = list(map(identity, quotient.args)) == list(map(identity, rest.args))
        return self.invariant(rest.args[1]) if same and rest.args[0] is self.loop.blocks[0].params[0] else None

    def span_on(self, axis: int, access: Access) -> Span | None:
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
            address, reaches, size = self.emit("address", [array], INT), self.reaches(array), array.dtype.itemsize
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
        return self.map("minimum", self.count_of_trips, MOST_CHUNKS)

    def pays(self) -> Value:
        """Whether the loop's work outweighs that of splitting it. This never depends on the number of threads."""
        each = self.map("add", self.map("multiply", self.fold("add", [ZERO, *self.twin_sizes]), TWIN_WORK), CHUNK_WORK)
        work = self.map("multiply", self.work(self.loop.blocks[0]), self.count_of_trips)
        return self.map("greater_equal", work, self.map("multiply", each, self.chunks()))
