"""In which order the operations of a few neighbouring trips may run.

An operation can run for all those trips before the next one does, unless it is part of a cycle of dependences.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from adjoint.analysis.aliases import Aliases
from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Op, Value
from adjoint.ir.rewrite import operands, within
from adjoint.ir.types import INT
from adjoint.passes.loops.affine import Affine, Forms
from adjoint.passes.loops.components import ordered_components
from adjoint.passes.loops.hoisting import ACCESSES, indices

# An operation at the top of the body, or a carried value, which takes on what the trip before has yielded.
Node = Op | Value
# Beyond this many pairs of accesses, finding their dependences takes too long.
MOST_PAIRS = 20_000


class Unfit(Exception):
    """A loop cannot run on vectors."""


@dataclass(frozen=True, slots=True)
class Access:
    op: Op
    node: Op
    # For each axis, the index if it is affine and in range.
    forms: tuple[Affine | None, ...]

    @property
    def array(self) -> Value:
        return self.op.args[0]


class Dependences:
    """Accesses are taken to be apart wherever `tests` can show that when the loop starts."""

    def __init__(
        self, loop: Op, forms: Forms, aliases: Aliases, lanes: int, private: Collection[Value], odd: Collection[Value]
    ) -> None:
        """Each trip has its own memory of the classes `private`. Arrays of the classes `odd` may overlap themselves."""
        [self.body] = loop.blocks
        self.forms, self.lanes, self.independent = forms, lanes, "independent" in loop.attrs
        self.edges: dict[Node, set[Node]] = defaultdict(set)
        # Nodes in which one trip must wait for another.
        self.serial: set[Node] = set()
        # For each access, those that touch the same elements, or may.
        self.meets: dict[Op, list[Op]] = defaultdict(list)
        self.accesses: dict[Op, Access] = {}
        self._tests: dict[object, Value] = {}
        classes: dict[Value, list[Access]] = defaultdict(list)
        for node in self.body.ops:
            for op in within(node):
                if op.kind in (*ACCESSES, "push", "pop"):
                    inside = op.attrs.get("inside", ())
                    known = tuple(forms.of(index) if k in inside else None for k, index in enumerate(indices(op)))
                    self.accesses[op] = Access(op, node, known)
                    classes[aliases.of(op.args[0])].append(self.accesses[op])
        for cls, accesses in classes.items():
            if all(access.op.kind == "load" for access in accesses):
                continue
            if len(accesses) ** 2 > 2 * MOST_PAIRS:
                raise Unfit
            for a, b in itertools.combinations_with_replacement(accesses, 2):
                if not (a.op.kind == b.op.kind and a.op.kind in ("load", "increment")):
                    self._relate(a, b, [0] if cls in private else self._distances(a, b, cls in odd))

    @property
    def tests(self) -> list[Value]:
        return list(self._tests.values())

    def _relate(self, a: Access, b: Access, distances: list[int]) -> None:
        for distance in distances:
            first, second = (a.node, b.node) if distance >= 0 else (b.node, a.node)
            if first is not second:
                self.edges[first].add(second)
            elif distance:
                self.serial.add(first)
        if distances and a is not b:
            self.meets[a.op].append(b.op)
            self.meets[b.op].append(a.op)

    def _distances(self, a: Access, b: Access, odd: bool) -> list[int]:
        """By how many trips `b` may come after `a` and touch the same element; 1 and -1 stand for any number."""
        anyhow = [1, -1]
        if self.independent:
            return [0]
        if not (a.array.is_array and b.array.is_array) or {a.array, b.array} & self.forms.inner:
            return anyhow
        if a.array is not b.array:
            self._require_apart(a.array, b.array)
            return []
        axes = [(x, y) for x, y in zip(a.forms, b.forms) if x and y]
        if odd:
            moving = [k for k, form in enumerate(a.forms) if not form or form.slope.known != 0]
            if a.forms != b.forms or len(axes) < len(a.forms) or len(moving) != 1 or not axes[moving[0]][0].slope.known:
                return anyhow
            stride = self.forms.before.emit("stride", [a.array], INT, axis=moving[0])
            self._tests[a.array, moving[0]] = self.forms.before.map("not_equal", stride, 0)
            return [0]
        known = [(offset, x.slope.known) for x, y in axes if (offset := x.offset_from(y)) is not None]
        if any(slope is not None and (offset % slope if slope else offset) for offset, slope in known):
            return []
        for offset, slope in known:
            if slope:
                return [offset // slope] if abs(offset // slope) < self.lanes else []
        if moving_alike := [x for x, y in axes if x == y and x.slope.known is None]:
            step = moving_alike[0].slope
            self._tests[step] = self.forms.before.map("not_equal", self.forms.value(step), 0)
            return [0]
        if unknown := [(x, y) for x, y in axes if x != y]:
            self._require_ranges_apart(unknown)
            return []
        return anyhow

    def _require_ranges_apart(self, axes: list[tuple[Affine, Affine]]) -> None:
        before, found = self.forms.before, None
        if tuple(axes) not in self._tests:
            for x, y in axes:
                apart = _apart(before, self.forms.ends(x), self.forms.ends(y))
                found = before.map("bitwise_or", found, apart) if found else apart
                self._tests[tuple(axes)] = found

    def _require_apart(self, a: Value, b: Value) -> None:
        if (key := frozenset((a, b))) not in self._tests:
            before = self.forms.before
            self._tests[key] = _apart(before, _extent(before, a), _extent(before, b))

    def schedule(self, carried: dict[Value, Value]) -> Iterator[list[Node]]:
        """Groups of nodes in an order that keeps all dependences, given what each of some carried values becomes."""
        nodes: list[Node] = [*carried, *self.body.ops]
        order = {node: k for k, node in enumerate(nodes)}
        for node in nodes:
            for value in operands(node) if isinstance(node, Op) else [carried[node]]:
                if (source := value if value in carried else value.op) in order:
                    self.edges[source].add(node)
        following = [sorted(order[target] for target in self.edges[node]) for node in nodes]
        for group in ordered_components(following):
            if len(group) > 1:
                self.serial.update(nodes[k] for k in group)
            yield [nodes[k] for k in group]


def _apart(builder: Builder, a: tuple[Value, Value], b: tuple[Value, Value]) -> Value:
    return builder.map("bitwise_or", builder.map("less", a[1], b[0]), builder.map("less", b[1], a[0]))


def _extent(builder: Builder, array: Value) -> tuple[Value, Value]:
    """The addresses of an array's first and last byte."""
    size = array.dtype.itemsize
    low = builder.emit("address", [array], INT)
    high = builder.map("add", low, size - 1)
    for axis in range(array.ndim):
        step = builder.map("multiply", builder.emit("stride", [array], INT, axis=axis), size)
        reach = builder.map("multiply", builder.map("subtract", builder.dim(array, axis), 1), step)
        low = builder.map("add", low, builder.map("minimum", reach, integer(0)))
        high = builder.map("add", high, builder.map("maximum", reach, integer(0)))
    return low, high
