"""Short rows, such as the three coordinates of a particle: neighbouring trips read or add to them as one block."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from adjoint.analysis.shapes import Shapes
from adjoint.ir.builder import integer
from adjoint.ir.nodes import Op, Value
from adjoint.ir.types import INT, Vector
from adjoint.passes.loops.affine import Affine, Forms
from adjoint.passes.loops.dependence import Dependences
from adjoint.passes.loops.lanes import Lanes, shuffle


@dataclass(frozen=True, slots=True)
class Rows:
    array: Value
    # The indices before the last, of which only the last one moves.
    forms: tuple[Affine, ...]
    # The accesses to each place in a row.
    columns: list[list[Op]]

    @property
    def ops(self) -> list[Op]:
        return [op for column in self.columns for op in column]

    def tests(self, forms: Forms) -> list[Value]:
        before, axis = forms.before, self.array.ndim - 1
        steps = {axis: 1, axis - 1: len(self.columns)}
        return [before.map("equal", before.emit("stride", [self.array], INT, axis=k), n) for k, n in steps.items()]

    def _layout(self, lanes: Lanes, forms: Forms, trip: Value) -> tuple[list[Value], list[int]]:
        """Where the block starts, and the place in a vector that each of its rows belongs to."""
        direction = self.forms[-1].slope.constant
        lowest = lanes.lane(trip, 0 if direction > 0 else lanes.width - 1)
        start = [self.array, *(forms.at(lanes, form, lowest) for form in self.forms), integer(0)]
        return start, lanes.places[::direction]

    def _attrs(self) -> dict[str, object]:
        return {**self.ops[0].attrs, "unit": self.array.ndim - 1}

    def load(self, lanes: Lanes, forms: Forms, trip: Value) -> None:
        (start, rows), width = self._layout(lanes, forms, trip), len(self.columns)
        block = lanes.emit("load", start, Vector(self.array.dtype, width * lanes.width), **self._attrs())
        for place, column in enumerate(self.columns):
            for op in column:
                lanes.define(op.result, shuffle(lanes, [(block, width * row + place) for row in rows]))

    def add(self, lanes: Lanes, forms: Forms, trip: Value) -> None:
        start, rows = self._layout(lanes, forms, trip)
        sums = [lanes.sum([lanes.vector(op.args[-1]) for op in column]) for column in self.columns]
        # LLVM shuffles two vectors at a time.
        pairs = [shuffle(lanes, [(v, k) for v in (sums * 2)[at : at + 2] for k in range(lanes.width)]) for at in (0, 2)]
        picks = [(pairs[place // 2], place % 2 * lanes.width + row) for row in rows for place in range(len(sums))]
        lanes.op("increment", [*start, shuffle(lanes, picks)], **self._attrs())  # type: ignore[arg-type]


def find_rows(order: Dependences, shapes: Shapes) -> list[Rows]:
    """The rows that a loop only reads, or only adds to, in every place."""
    found: dict[tuple[str, Value, tuple[Affine, ...]], dict[int, list[Op]]] = defaultdict(lambda: defaultdict(list))
    for op, access in order.accesses.items():
        forms = tuple(form for form in access.forms if form)
        if op is not access.node or op.kind not in ("load", "increment") or order.meets[op] or op in order.serial:
            continue
        array = access.array
        if len(forms) < max(array.ndim, 2) or array in order.forms.inner or array.dtype.kind != "f":
            continue
        *leading, row, column = (form.slope.known for form in forms)
        if row in (1, -1) and {*leading, column} == {0} and (place := forms[-1].first.known) is not None:
            found[op.kind, array, forms[:-1]][place].append(op)
    return [
        Rows(array, forms, [columns[place] for place in sorted(columns)])
        for (_, array, forms), columns in found.items()
        if 2 <= len(columns) <= 4 and len(columns) == shapes(array)[-1] and max(columns) == len(columns) - 1
    ]
