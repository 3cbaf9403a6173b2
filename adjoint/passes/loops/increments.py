"""Adds up a vector loop's increments in registers, so that each element of memory is updated once.

The reverse sweep of a stencil adds to overlapping runs of elements. The lanes that reach past this iteration's run are
carried to the next iteration, and those of the last are added after the loop.

    increment %d, %i, %a              %b' = shuffle %carried [3], %b [0, 1, 2]
    increment %d, %i + 1, %b    =>    increment %d, %i, (add %a, %b')
                                      yield %b                                     the next %carried

Increments of one fixed element become a carried vector of sums.
"""

from __future__ import annotations

from collections import defaultdict

from adjoint.analysis.linear import Linear
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Value
from adjoint.ir.operations import Increment
from adjoint.passes.loops.affine import Affine
from adjoint.passes.loops.dependence import Dependences
from adjoint.passes.loops.widening import Widener, reduce_lanes, shuffle
from adjoint.support.immutable import immutable


@immutable
class Pending:
    """What a carried vector still owes to memory when the loop ends."""

    increment: Increment
    # How many of its last lanes are owed, each to an element of its own; or 0 if their sum is owed to one element.
    lanes: int


class Increments:
    def __init__(self, graph: Dependences, wide: Widener) -> None:
        self.graph, self.wide = graph, wide
        # One for each carried vector that `emit` has added to the loop.
        self.pending: list[Pending] = []
        self.groups = self._find_groups()

    def _find_groups(self) -> list[list[Increment]]:
        """The increments that can be added up first, by the element or the run of elements that they go to."""
        graph, found = self.graph, defaultdict(list)
        for op in graph.loop.body.ops:
            if not isinstance(op, Increment) or graph.conflicts[op] or op.array in graph.forms.inner:
                continue
            forms = graph.references[op].known_forms
            if len(forms) < op.array.ndim or op.array.dtype.kind != "f" or op in graph.serial:
                continue
            if op in self.wide.consecutive and (axis := op.unit_axis) is not None:
                forms[axis] = Affine(Linear(forms[axis].first.terms), forms[axis].slope)
            elif any(form.slope.known != 0 for form in forms):
                continue
            found[op.array, tuple(forms)].append(op)
        return list(found.values())

    def emit(self) -> None:
        """Emit all groups at the end of the vector loop's body, which gains parameters and yields."""
        wide = self.wide
        for group in self.groups:
            wide.position = group[0].position
            if group[0] in wide.consecutive:
                self._emit_runs(group)
            else:
                wide.block.yields.append(wide.sum([self._carry(group[0], 0), *(wide.vector(op.item) for op in group)]))

    def _carry(self, increment: Increment, lanes: int) -> Value:
        self.pending.append(Pending(increment, lanes))
        for form in self.graph.references[increment].known_forms:
            self.graph.forms.invariants(form)
        self.wide.block.params.append(param := Value(self.wide.widened(increment.item.type)))
        return param

    def _offset(self, op: Increment) -> int:
        """The constant part of an increment's index, counted in the direction in which that index moves."""
        assert op.unit_axis is not None
        return self.wide.consecutive[op] * self.graph.references[op].known_forms[op.unit_axis].first.constant

    def _emit_runs(self, group: list[Increment]) -> None:
        wide = self.wide
        by_offset = defaultdict(list)
        for op in group:
            by_offset[self._offset(op)].append(op)
        for lowest in sorted(by_offset):
            if lowest not in by_offset:
                continue
            base, terms = by_offset[lowest][0], []
            for shift in range(wide.width):
                if ops := by_offset.pop(lowest + shift, None):
                    now = wide.sum([wide.vector(op.item) for op in ops])
                    if shift:
                        sources = self._carry(ops[0], shift), now
                        wide.block.yields.append(now)
                        picks = [(sources[lane >= shift], wide.places[lane - shift]) for lane in wide.places]
                        now = shuffle(wide, picks)
                    terms.append(now)
            wide.write_vector(base, wide.sum(terms))

    def flush(self, builder: Builder, vectors: list[Value], stop: Value) -> None:
        """After a vector loop that has ended at iteration `stop`, add what its carried vectors still owe."""
        for pending, vector in zip(self.pending, vectors, strict=True):
            op = pending.increment
            forms = self.graph.references[op].known_forms
            for back in range(1, pending.lanes + 1) if pending.lanes else [0]:
                index = [self.graph.forms.at(builder, form, builder.map("subtract", stop, back)) for form in forms]
                if back:
                    term = shuffle(builder, [(vector, self.wide.places[-back])])
                else:
                    term = reduce_lanes(builder, "add", vector)
                builder.append(op.with_operands([op.array, *index, term]))
