"""Passes over the edges and steps of a recording, forwards for tangents and backwards for cotangents.

Inside another derivative a sweep is itself recorded: each product of a weight and a derivative gets a slot.
"""

from __future__ import annotations

import bisect
import itertools
import operator
from typing import Any

import numpy as np

from adjoint.generic.core.recording import Recording, at_depth, depth, thread
from adjoint.generic.core.slots import attach, slots_of
from adjoint.generic.core.tables import kernel, kernels
from adjoint.runtime.arrays.operations import scale
from adjoint.support.errors import AdjointError


@kernel
def propagate(edges: Any, derivatives: Any, forward: bool) -> None:
    """The chain rule along some edges. Zero times anything is zero."""
    values = memoryview(derivatives).cast("B").cast("d")
    for target, source, weight in (edges if forward else edges[::-1]).tolist():
        start, end = (source, target) if forward else (target, source)
        if weight and start and values[start]:
            values[end] += weight * values[start]


def _parts(slots: Any) -> list[Any]:
    """The slots of the real parts and, if there are any, of the imaginary ones, as indices."""
    slots = np.asarray(slots)
    return [part.astype(np.intp) for part in ((slots.real, slots.imag) if slots.dtype.kind == "c" else (slots,))]


class Sweep:
    """One derivative's pass over what was recorded from the edge `start` and the step `first_step` on."""

    def __init__(self, recording: Recording, level: int, start: int, first_step: int, forward: bool) -> None:
        self.recording, self.level, self.forward = recording, level, forward
        self.start, self.first_step = start, first_step
        self.derivatives = np.zeros(recording.state.next_slot)

    def _cover_all_slots(self) -> None:
        if (count := self.recording.state.next_slot) > len(self.derivatives):
            self.derivatives = np.concatenate([self.derivatives, np.zeros(2 * count - len(self.derivatives))])

    def read(self, slots: Any) -> Any:
        self._cover_all_slots()
        self.derivatives[0] = 0.0
        real, *imaginary = (self.derivatives[part] for part in _parts(slots))
        found = np.array(real, complex if imaginary else float)
        if imaginary:
            found.imag = imaginary[0]
        return found if np.count_nonzero(found) else None

    def add(self, slots: Any, derivatives: Any) -> None:
        if derivatives is not None:
            self._cover_all_slots()
            for part, values in zip(_parts(slots), (np.real(derivatives), np.imag(derivatives))):
                np.add.at(self.derivatives, part.ravel(), np.broadcast_to(values, part.shape).ravel())

    def _follow(self, start: int, stop: int) -> None:
        if start < stop:
            self._cover_all_slots()
            if self.recording.positions is None or thread.check is None:
                return kernels.propagate(self.recording.edges[start:stop], self.derivatives, self.forward)  # type: ignore[no-any-return]
            self._follow_checked(start, stop, self.recording.positions, thread.check)

    def _follow_checked(self, start: int, stop: int, positions: list[tuple[int, Any]], check: Any) -> None:
        first, last = (bisect.bisect_left(positions, edge, key=operator.itemgetter(0)) for edge in (start, stop))
        pieces = list(itertools.pairwise([*positions[first:last], (stop, None)]))
        for (low, position), (high, _) in pieces if self.forward else reversed(pieces):
            edges = self.recording.edges[low:high]
            kernels.propagate(edges, self.derivatives, self.forward)
            self.derivatives[0] = 0.0
            factors = self.derivatives[edges["source" if self.forward else "target"]], edges["weight"]
            products = np.where(edges["source"], scale(*factors), 0)
            try:
                for k in np.flatnonzero(~np.isfinite(products))[:1]:
                    check(products[k], *(factor[k] for factor in factors))
            except AdjointError as error:
                error.position = position
                raise

    def run(self, stop: int, last_step: int) -> None:
        """Go over everything before the edge `stop` and the step `last_step`. Forwards, the next run goes on there."""
        steps = self.recording.steps[self.first_step : last_step]
        with np.errstate(all="ignore"):
            if self.forward:
                for edge, step in steps:
                    self._follow(self.start, edge)
                    self.start = edge
                    step.push(self)
                self._follow(self.start, stop)
                self.start, self.first_step = stop, last_step
                return
            for edge, step in reversed(steps):
                self._follow(edge, stop)
                stop = edge
                step.pull(self)
            self._follow(self.start, stop)

    def catch_up(self) -> None:
        """Bring the tangents up to date with what has been recorded."""
        with at_depth(self.level - 1):
            self.run(self.recording.state.edge_count, len(self.recording.steps))
        # What this sweep has recorded for the derivatives further out is none of its own business.
        self.start, self.first_step = self.recording.state.edge_count, len(self.recording.steps)


class RecordedSweep(Sweep):
    """A sweep whose derivatives are active. Each is a pair of a value and a slot, and those that are absent are 0."""

    def __init__(self, recording: Recording, level: int, start: int, first_step: int, forward: bool) -> None:
        self.recording, self.level, self.forward = recording, level, forward
        self.start, self.first_step = start, first_step
        self.known: dict[int, tuple[float, int]] = {}

    def read(self, slots: Any) -> Any:
        self.known.pop(0, None)
        parts = _parts(slots)
        found = np.array([[self.known.get(slot, (0.0, 0)) for slot in part.ravel().tolist()] for part in parts], float)
        if not np.count_nonzero(found):
            return None
        values, varying = (np.array(np.moveaxis(found[..., k], 0, -1), order="C") for k in (0, 1))
        kind, shape = complex if len(parts) == 2 else float, parts[0].shape
        return attach(values.view(kind).reshape(shape).copy(), varying.view(kind).reshape(shape))

    def add(self, slots: Any, derivatives: Any) -> None:
        if derivatives is None:
            return
        varying = slots_of(derivatives)
        terms = []
        for part, pick in zip(_parts(slots), (np.real, np.imag)):
            given = np.broadcast_arrays(part, pick(derivatives), pick(0.0 if varying is None else varying))
            terms += [(end, value, int(slot), 1.0, 0) for end, value, slot in zip(*(x.ravel().tolist() for x in given))]
        self._accumulate(iter(terms))

    def _follow(self, start: int, stop: int) -> None:
        edges = self.recording.edges[start:stop]
        ends, starts = ("target", "source") if self.forward else ("source", "target")
        columns = edges[ends], edges[starts], edges["weight"], self.recording.slots_of_weights(slice(start, stop))
        rows, known = zip(*(column[:: 1 if self.forward else -1].tolist() for column in columns)), self.known
        self._accumulate((end, *known[start], *weight) for end, start, *weight in rows if start and start in known)

    def _accumulate(self, terms: Any) -> None:
        """Add products. Each term is the slot that gains one, then the value and slot of each of its two factors."""
        known, recording = self.known, thread.recording
        edges: list[tuple[int, int, float, int]] = []
        for end, value, slot, weight, weight_slot in terms:
            total, old = known.get(end, (0.0, 0))
            total += value * weight if value and weight else 0.0
            new = old
            if not old and not weight_slot and weight == 1.0:
                new = slot
            elif slot or weight_slot:
                new, sign = recording.reserve_slots(1), -1 if weight_slot < 0 else 1
                found = (old, 1.0, 0), (slot, weight, weight_slot), (abs(weight_slot), sign * value, sign * slot)
                edges += [(new, *edge) for edge in found if edge[0]]
            if total or new or end in known:
                known[end] = total, new
        if edges:
            span = recording.reserve_edges(len(edges))
            written = recording.edges[span]
            written["target"], written["source"], written["weight"], varying = zip(*edges)
            if depth() > 1:
                recording.slots_of_weights(span)[...] = varying
