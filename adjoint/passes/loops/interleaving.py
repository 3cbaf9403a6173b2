"""Vectorizes interleaved accesses: those to all places of a short row, such as the three coordinates of a particle.

%x = load %p, %i, 0          %rows: <12 x f64> = load %p, %i, 0
%y = load %p, %i, 1    =>    %x = shuffle %rows [0, 3, 6, 9]
%z = load %p, %i, 2          %y = shuffle %rows [1, 4, 7, 10], and so on
"""

from __future__ import annotations

from collections import defaultdict

from adjoint.analysis.shapes import Shapes
from adjoint.ir.builder import integer
from adjoint.ir.nodes import Op, Value
from adjoint.ir.operations import Access, Increment, Load
from adjoint.ir.types import Vector
from adjoint.passes.loops.affine import Affine, AffineForms
from adjoint.passes.loops.dependence import Dependences
from adjoint.passes.loops.widening import Widener, shuffle
from adjoint.support.immutable import immutable


@immutable
class InterleavedGroup:
    """The loads of one row in each iteration, or the increments of it."""

    array: Value
    # The indices before the last, of which only the last one moves.
    forms: tuple[Affine, ...]
    # The accesses to each place in the row.
    columns: list[list[Access]]

    @property
    def ops(self) -> list[Access]:
        return [op for column in self.columns for op in column]

    @property
    def is_read(self) -> bool:
        return isinstance(self.columns[0][0], Load)

    def tests(self, forms: AffineForms) -> list[Value]:
        """The conditions under which consecutive rows form one block of memory."""
        before, axis = forms.before, self.array.ndim - 1
        steps = {axis: 1, axis - 1: len(self.columns)}
        return [before.map("equal", before.stride(self.array, k), step) for k, step in steps.items()]

    def _layout(self, wide: Widener, forms: AffineForms, iteration: Value) -> tuple[list[Value], list[int]]:
        """Where the block starts, and the place in a vector that each of its rows belongs to."""
        direction = self.forms[-1].slope.constant
        lowest = wide.lane(iteration, 0 if direction > 0 else wide.width - 1)
        start = [self.array, *(forms.at(wide, form, lowest) for form in self.forms), integer(0)]
        return start, wide.places[::direction]

    def _block_access(self, args: list[Value]) -> Access:
        access = self.columns[0][0].with_operands(args)
        access.unit_axis = self.array.ndim - 1
        return access

    def load(self, wide: Widener, forms: AffineForms, iteration: Value) -> None:
        (start, rows), length = self._layout(wide, forms, iteration), len(self.columns)
        block = wide.append(self._block_access(start), Vector(self.array.dtype, length * wide.width)).result
        for place, column in enumerate(self.columns):
            for op in column:
                wide.define(op.result, shuffle(wide, [(block, length * row + place) for row in rows]))

    def increment(self, wide: Widener, forms: AffineForms, iteration: Value) -> None:
        start, rows = self._layout(wide, forms, iteration)
        sums = [wide.sum([wide.vector(op.item) for op in ops if isinstance(op, Increment)]) for ops in self.columns]
        # LLVM shuffles two vectors at a time.
        pairs = [shuffle(wide, [(v, k) for v in (sums * 2)[at : at + 2] for k in range(wide.width)]) for at in (0, 2)]
        picks = [(pairs[place // 2], place % 2 * wide.width + row) for row in rows for place in range(len(sums))]
        wide.append(self._block_access([*start, shuffle(wide, picks)]))


def find_interleaved(graph: Dependences, shapes: Shapes) -> list[InterleavedGroup]:
    """The rows of two to four floats that a loop only reads, or only adds to, in every place."""
    found: dict[tuple[type[Op], Value, tuple[Affine, ...]], dict[int, list[Access]]] = defaultdict(dict)
    for op, reference in graph.references.items():
        if (
            not isinstance(op, Load | Increment)
            or op is not reference.node
            or graph.conflicts[op]
            or op in graph.serial
        ):
            continue
        array, forms = op.array, tuple(reference.known_forms)
        if len(forms) < max(array.ndim, 2) or array in graph.forms.inner or array.dtype.kind != "f":
            continue
        *leading, row, column = (form.slope.known for form in forms)
        if row in (1, -1) and {*leading, column} == {0} and (place := forms[-1].first.known) is not None:
            found[type(op), array, forms[:-1]].setdefault(place, []).append(op)
    return [
        InterleavedGroup(array, forms, [columns[place] for place in sorted(columns)])
        for (_, array, forms), columns in found.items()
        if 2 <= len(columns) <= 4 and len(columns) == shapes(array)[-1] and max(columns) == len(columns) - 1
    ]
