"""Builds the dependence graph of a loop's body, over as many iterations as a vector has lanes, and schedules it.

An operation can run for all those iterations before the next operation does, unless it is in a cycle of the graph.

    %a = load %x, %i          in no cycle, so it becomes one vector load
    %b = load %u, %i - 1      the store feeds this load in the next iteration,
    %c = add %a, %b           so these three are a cycle,
    store %u, %i, %c          and run lane by lane
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.components import ordered_components
from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Op, Value
from adjoint.ir.operations import Access, Address, Increment, ItemTransfer, Load, Loop, Store
from adjoint.ir.rewrite import operands, within
from adjoint.ir.types import INT
from adjoint.passes.loops.affine import Affine, AffineForms
from adjoint.support.immutable import immutable

# An operation at the top level of the body, or a carried value, which takes what the iteration before has yielded.
Node = Op | Value
# The accesses to one alias class are compared pair by pair, so there must not be more than this.
MOST_ACCESSES = 200


class NotVectorizable(Exception):
    """A loop cannot run on vectors."""


@immutable
class Reference:
    """An operation that touches memory, with what is known of the place."""

    op: Access | ItemTransfer
    # The array or the stack.
    memory: Value
    # The operation at the top level of the body that it is, or is nested in.
    node: Op
    # For each axis, the index if it is affine and in bounds.
    forms: tuple[Affine | None, ...]

    @property
    def known_forms(self) -> list[Affine]:
        return [form for form in self.forms if form]


class Dependences:
    """Two accesses count as independent wherever one of `tests` can show that they are when the loop starts."""

    def __init__(
        self,
        loop: Loop,
        forms: AffineForms,
        aliases: Aliases,
        lanes: int,
        private: Collection[Value],
        self_overlapping: Collection[Value],
    ) -> None:
        """The last two are alias classes: with new memory in each iteration, and whose elements may coincide."""
        self.loop, self.forms, self.lanes = loop, forms, lanes
        self.edges: dict[Node, set[Node]] = defaultdict(set)
        # The nodes in which one iteration must wait for another.
        self.serial: set[Node] = set()
        # For each operation on memory, the others that touch the same elements, or may.
        self.conflicts: dict[Op, list[Op]] = defaultdict(list)
        self.references: dict[Op, Reference] = {}
        self._tests: dict[object, Value] = {}
        classes: dict[Value, list[Reference]] = defaultdict(list)
        for node in loop.body.ops:
            for op in within(node):
                if isinstance(op, Access):
                    known = tuple(forms.of(index) if k in op.in_bounds else None for k, index in enumerate(op.index))
                    reference = Reference(op, op.array, node, known)
                elif isinstance(op, ItemTransfer):
                    reference = Reference(op, op.stack, node, ())
                else:
                    continue
                self.references[op] = reference
                classes[aliases.of(reference.memory)].append(reference)
        for cls, references in classes.items():
            if all(isinstance(reference.op, Load) for reference in references):
                continue
            if len(references) > MOST_ACCESSES:
                raise NotVectorizable
            for a, b in itertools.combinations_with_replacement(references, 2):
                commute = type(a.op) is type(b.op) and isinstance(a.op, Load | Increment)
                if not commute:
                    self._relate(a, b, [0] if cls in private else self._distances(a, b, cls in self_overlapping))

    @property
    def tests(self) -> list[Value]:
        return list(self._tests.values())

    def _relate(self, a: Reference, b: Reference, distances: list[int]) -> None:
        for distance in distances:
            first, second = (a.node, b.node) if distance >= 0 else (b.node, a.node)
            if first is not second:
                self.edges[first].add(second)
            elif distance:
                self.serial.add(first)
        if distances and a is not b:
            self.conflicts[a.op].append(b.op)
            self.conflicts[b.op].append(a.op)

    def _distances(self, a: Reference, b: Reference, self_overlapping: bool) -> list[int]:
        """By how many iterations `b` may come after `a` and touch the same element. [1, -1] stands for any number."""
        unknown, before = [1, -1], self.forms.before
        if self.loop.independent:
            return [0]
        if not (a.memory.is_array and b.memory.is_array) or {a.memory, b.memory} & self.forms.inner:
            return unknown
        if a.memory is not b.memory:
            self._require_disjoint_arrays(a.memory, b.memory)
            return []
        axes = [(x, y) for x, y in zip(a.forms, b.forms) if x and y]
        if self_overlapping:
            moving = [k for k, form in enumerate(a.forms) if not form or form.slope.known != 0]
            if a.forms != b.forms or len(axes) < len(a.forms) or len(moving) != 1 or not axes[moving[0]][0].slope.known:
                return unknown
            self._tests[a.memory, moving[0]] = before.map("not_equal", before.stride(a.memory, moving[0]), 0)
            return [0]
        known = [(offset, x.slope.known) for x, y in axes if (offset := x.offset_from(y)) is not None]
        if any(slope is not None and (offset % slope if slope else offset) for offset, slope in known):
            return []
        for offset, slope in known:
            if slope:
                return [offset // slope] if abs(offset // slope) < self.lanes else []
        if moving_alike := [x for x, y in axes if x == y and x.slope.known is None]:
            step = moving_alike[0].slope
            self._tests[step] = before.map("not_equal", self.forms.value(step), 0)
            return [0]
        if different := [(x, y) for x, y in axes if x != y]:
            self._require_disjoint_indices(different)
            return []
        return unknown

    def _require_disjoint_indices(self, axes: list[tuple[Affine, Affine]]) -> None:
        """Test that, on one of some axes, the intervals in which two indices move do not meet."""
        before, found = self.forms.before, None
        if tuple(axes) not in self._tests:
            for x, y in axes:
                disjoint = _are_disjoint(before, self.forms.ends(x), self.forms.ends(y))
                found = before.map("bitwise_or", found, disjoint) if found else disjoint
                self._tests[tuple(axes)] = found

    def _require_disjoint_arrays(self, a: Value, b: Value) -> None:
        if (key := frozenset((a, b))) not in self._tests:
            before = self.forms.before
            self._tests[key] = _are_disjoint(before, _extent(before, a), _extent(before, b))

    def stored_before(self, cycle: list[Node]) -> dict[Load, Value]:
        """The loads in a cycle that read just what the iteration before has stored, each with that value."""
        found, later = {}, set[Node]()
        for load in reversed(cycle):
            later.add(load)
            if not isinstance(load, Load) or load.array in self.forms.inner or len(self.conflicts[load]) != 1:
                continue
            [store] = self.conflicts[load]
            if isinstance(store, Store) and store in later and store.array is load.array:
                axes = zip(self.references[load].forms, self.references[store].forms)
                if all(x and y and x.slope.known is not None and y.offset_from(x) == x.slope.known for x, y in axes):
                    found[load] = store.item
        return found

    def schedule(self, carried: dict[Value, Value]) -> Iterator[list[Node]]:
        """The components, in an order that keeps all dependences. `carried` maps parameters to their updates."""
        nodes: list[Node] = [*carried, *self.loop.body.ops]
        order = {node: k for k, node in enumerate(nodes)}
        for node in nodes:
            for value in operands(node) if isinstance(node, Op) else [carried[node]]:
                if (source := value if value in carried else value.op) in order:
                    self.edges[source].add(node)
        for group in ordered_components([[order[target] for target in self.edges[node]] for node in nodes]):
            if len(group) > 1:
                self.serial.update(nodes[k] for k in group)
            yield [nodes[k] for k in group]


def _are_disjoint(builder: Builder, a: tuple[Value, Value], b: tuple[Value, Value]) -> Value:
    return builder.map("bitwise_or", builder.map("less", a[1], b[0]), builder.map("less", b[1], a[0]))


def _extent(builder: Builder, array: Value) -> tuple[Value, Value]:
    """The addresses of an array's first and last byte."""
    size = array.dtype.itemsize
    low = builder.append(Address([array]), INT).result
    high = builder.map("add", low, size - 1)
    for axis in range(array.ndim):
        step = builder.map("multiply", builder.stride(array, axis), size)
        reach = builder.map("multiply", builder.map("subtract", builder.dim(array, axis), 1), step)
        low = builder.map("add", low, builder.map("minimum", reach, integer(0)))
        high = builder.map("add", high, builder.map("maximum", reach, integer(0)))
    return low, high
