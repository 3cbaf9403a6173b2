"""After a run of generic code, finds out whether a tiny change of the input would flip one of its tied decisions.

One forward sweep moves the inputs by a step in a fixed direction. Where some step of the recording has no forward
rule, a reverse sweep from the ties does instead.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from adjoint.generic.core.recording import Recording, running
from adjoint.generic.core.refusals import position_from
from adjoint.generic.core.tables import kernel, kernels
from adjoint.generic.core.ties import COLUMNS
from adjoint.generic.derivatives.inputs import leaves_of
from adjoint.generic.derivatives.sweeps import Sweep
from adjoint.support import flips
from adjoint.support.errors import AdjointError
from adjoint.support.suspicion import one_call

# If no more than this share of its terms' changes is left in a residual, its slope has converged too.
_LEFT_OVER = 1e-7
# An exact tie parts in a higher order if a whole step, a million times the usual one, changes it by this share.
_PARTING = 1e-3


class Run(Protocol):
    """One derivative's part of a recording."""

    recording: Recording
    number: int
    start: tuple[int, int]
    end: tuple[int, int]
    outputs: Any
    lanes: list[Sweep]
    unknown: AdjointError | None


@kernel
def displace(edges: Any, changes: Any) -> None:
    """Like `propagate` forwards, but it follows the marks of `note_bends`. An infinite slope is that of a root."""
    values = memoryview(changes).cast("B").cast("d")
    held = 0.0
    for target, source, weight in edges.tolist():
        part = weight % 1 if not target and weight > 0 else 0.0
        if part == 0.25:
            held = values[source]
        elif part == 0.75:
            values[int(weight)], held = values[int(weight)] + held * values[source], 0.0
        elif source and weight and (change := values[source]):
            if not target:
                values[int(abs(weight))] += change * change if weight > 0 else abs(change)
            else:
                values[target] += math.sqrt(abs(change)) if math.isinf(weight) else weight * change


def _marks_squares(edges: Any) -> Any:
    """Which edges mark a term of a sum of squares, or of a norm."""
    found = edges["target"] == 0
    weights = edges["weight"][found]
    found[found] = (weights > 0) | (weights % 1 != 0)
    return found


class _Probe(Sweep):
    """A forward sweep. It leaves out the squares of those slots for which `ignored` holds."""

    ignored: Any = None

    def _follow(self, start: int, stop: int) -> None:
        edges = self.recording.edges[start:stop]
        if self.ignored is not None:
            edges = edges[~(_marks_squares(edges) & self.ignored[edges["source"]])]
        kernels.displace(edges, self.derivatives)


class _ReverseProbe(Sweep):
    """A reverse sweep, for which the absolute value of zero has slope 1."""

    def _follow(self, start: int, stop: int) -> None:
        edges = self.recording.edges[start:stop].copy()
        marks = np.flatnonzero((edges["target"] == 0) & (edges["weight"] < 0))
        edges["target"][marks], edges["weight"][marks] = -edges["weight"][marks], 1.0
        self._cover_all_slots()
        kernels.propagate(edges, self.derivatives, False)


def check_ties(run: Run, inputs: list[tuple[Any, Any]], ties: Any) -> None:
    """`inputs` has the slots and the value of each number and array."""
    # The rules that these sweeps run leave no trace: no slots, no refusal and no warning.
    with one_call(is_checked=False), running(Recording()), np.errstate(all="ignore"):
        search = _Search(run, inputs, ties)
        unknown, found = run.unknown, search.first_suspect()
        run.unknown = unknown
    if found is not None:
        kind, decision, frames = search.sites[search.owners[found]]
        flips.report(kind, decision.text, position_from(frames))


class _Search:
    """Its arrays have a row for each pair of tied numbers."""

    def __init__(self, run: Run, inputs: list[tuple[Any, Any]], ties: Any) -> None:
        self.run, self.moves = run, list(_moves(inputs))
        self.sites = [site for _, site in run.recording.sites.values()]
        self.a, self.b, self.a_slots, self.b_slots, owners, self.steps = np.reshape(ties, (-1, COLUMNS)).T
        self.owners = owners.astype(np.intp)
        self.guards = np.array([site.decision.guards_division for site in self.sites])[self.owners]
        self.kinds = np.array([site.kind for site in self.sites])[self.owners]
        self.roles = np.array([site.decision.role for site in self.sites])[self.owners]

    def _least(self, is_first_moved: Any) -> Any:
        """For each row, the change that is suspect. Of a residual and its tolerance, the first is moved further."""
        a, b, least = self.a, self.b, np.empty(len(self.a))
        is_settled = (abs(a) <= abs(b)) == is_first_moved
        for role in {site.decision.role for site in self.sites}:
            found = flips.least_change(a, b, abs(a) + abs(b), role, is_settled, flips.STEP, flips.EPSILON)
            least = np.where(self.roles == role, found, least)
        least = np.where(self.kinds == flips.ROUNDING, np.minimum(least, np.maximum(b, flips.REACH)), least)
        return np.where(self.kinds == flips.CLOSENESS, flips.least_parting(b, flips.STEP), least)

    def _sweep(self, cls: Callable[..., Any], forward: bool) -> Any:
        return cls(self.run.recording, self.run.number, *self.run.start, forward)

    def first_suspect(self) -> int | None:
        flipped, reached = self._forwards(None)
        with contextlib.suppress(AdjointError):
            if (flipped & self.guards).any() and self.run.number == 1 and self._has_squares():
                flipped = np.where(self.guards, self._forwards(self._useful())[0], flipped)
            if not flipped.any() and not reached.all() and not self.run.lanes:
                return self._backwards(np.flatnonzero(~reached))
            if not flipped.any() and (exact := (self.a == self.b) & (self.kinds == flips.BRANCH) & ~self.guards).any():
                flipped = exact & self._part_later() if self._has_squares() else flipped
        return int(np.argmax(flipped)) if flipped.any() else None

    def _probe(self, ignored: Any, factor: float = 1.0) -> tuple[Any, Any]:
        """The change of each slot under a multiple of the step, and the rows that the sweep got as far as."""
        probe, steps = self._sweep(_Probe, True), self.run.recording.steps
        probe.ignored = ignored
        for slots, move in self.moves:
            probe.add(slots, factor * move)
        with contextlib.suppress(AdjointError):
            for count in range(probe.first_step, int(self.steps.max()) + 1):
                probe.run(steps[count][0] if count < self.run.end[1] else self.run.end[0], count)
        probe.derivatives[0] = 0.0
        return probe.derivatives, self.steps <= probe.first_step

    def _part_later(self) -> Any:
        """Which rows part by a product of several zeros, which the usual step leaves far below rounding."""
        changes, reached = self._probe(None, 1 / flips.STEP)
        change = abs(changes[self.a_slots.astype(np.intp)] - changes[self.b_slots.astype(np.intp)])
        return reached & (change > _PARTING * (1 + abs(self.a) + self._gross(changes)))

    def _forwards(self, ignored: Any) -> tuple[Any, Any]:
        """Which rows are suspect, and which depend on no step without a forward rule, which raises or gives NaN."""
        changes, reached = self._probe(ignored)
        first, second = changes[self.a_slots.astype(np.intp)], changes[self.b_slots.astype(np.intp)]
        reached &= ~np.isnan(change := first - second)
        flipped = reached & (abs(change) > self._least(abs(first) > abs(second)))
        if flipped.any():
            flipped &= abs(change) > _LEFT_OVER * self._gross(changes)
        return flipped, reached

    def _gross(self, changes: Any) -> Any:
        """For each row, the changes of the terms that its numbers are sums of, with no cancellation."""
        edges = self.run.recording.edges[self.run.start[0] : self.run.end[0]]
        terms = np.nan_to_num(abs(edges["weight"] * changes[edges["source"]]), posinf=0.0)
        totals = np.bincount(edges["target"], terms, len(changes))
        totals[0] = 0.0
        return totals[self.a_slots.astype(np.intp)] + totals[self.b_slots.astype(np.intp)]

    def _has_squares(self) -> bool:
        edges = self.run.recording.edges[self.run.start[0] : self.run.end[0]]
        return bool(_marks_squares(edges).any())

    def _useful(self) -> Any:
        """The slots in which the result has a slope. A guard against dividing by their squares has taken a series."""
        sweep = self._sweep(Sweep, False)
        for leaf in leaves_of(self.run.outputs):
            sweep.add(leaf.slots, flips.direction(np.real(leaf.slots)))
        sweep.run(*self.run.end)
        return sweep.derivatives != 0

    def _change(self, rows: Any) -> float:
        """How far a step moves a mixture of these ties, in each of which it takes 1 to be suspect."""
        sweep = self._sweep(_ReverseProbe, False)
        weights = flips.direction(rows) / self._least(self.a_slots > self.b_slots)[rows]
        sweep.add(self.a_slots[rows], weights)
        sweep.add(self.b_slots[rows], -weights)
        sweep.run(*self.run.end)
        slopes = ((sweep.read(slots), move) for slots, move in self.moves)
        return float(abs(sum(np.sum(np.conj(slope) * move).real for slope, move in slopes if slope is not None)))

    def _backwards(self, rows: Any) -> int | None:
        """One sweep clears all the ties. Only if it does not, more find the culprit by halving."""
        change = self._change(rows)
        while change > 0.5 and len(rows) > 1:
            change, rows = max(((self._change(half), half) for half in np.array_split(rows, 2)), key=lambda x: x[0])
        return int(rows[0]) if change > flips.direction(rows[0]) and len(rows) == 1 else None


def _moves(inputs: list[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    """The slots of each input, and how far a step moves it."""
    count = 0
    for slots, value in inputs:
        size = np.where(np.isfinite(value) & (value != 0), np.abs(value), 1.0).astype(float)
        numbers = count + np.arange(size.size).reshape(size.shape)
        share = flips.direction(numbers) + (1j * flips.direction(numbers + 0.5) if np.iscomplexobj(slots) else 0)
        yield slots, flips.STEP * size * share
        count += size.size
