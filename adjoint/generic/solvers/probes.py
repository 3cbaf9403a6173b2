"""Tangents by which a mesh is fitted to a derivative, before it is known which derivative will be asked for.

Whatever a segment reads from earlier in the recording is moved in a few fixed directions. A slot's number chooses its
direction, so neighbours are kept apart however much their scales differ.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.generic.core.recording import at_depth
from adjoint.generic.core.slots import slots_of
from adjoint.generic.derivatives.levels import innermost
from adjoint.generic.derivatives.sweeps import Sweep
from adjoint.generic.solvers.linearization import Segment


def _shares(slots: Any) -> Any:
    return 0.5 + (slots * 0.6180339887498949) % 1.0


def probes_of(vector: Any, count: int) -> Any:
    """The tangents of a vector that was there before, with a row for each direction."""
    if (slots := slots_of(vector)) is None:
        return np.zeros((count, len(vector)))
    return np.where((slots > 0) & (slots % count == np.arange(count)[:, None]), _shares(slots), 0.0)


class _Probe(Sweep):
    """It gives the earlier slots their tangents as the steps ask for them."""

    def __init__(self, segment: Segment, direction: int, count: int) -> None:
        super().__init__(segment.recording, segment.level, *segment.start, True)
        self.first_slot, self.direction, self.count = segment.first_slot, direction, count

    def read(self, slots: Any) -> Any:
        asked = np.append(np.real(slots), np.imag(slots)).astype(np.intp)
        moved = asked[(asked < self.first_slot) & (asked % self.count == self.direction)]
        self.derivatives[moved] = _shares(moved)
        return super().read(slots)


def probed(segment: Segment, count: int, parts: int) -> Any:
    """The tangents of a segment's value, which so many calls have made, by direction, call and element."""
    found = np.zeros((count, len(segment.outputs)))
    if segment.goes_forward:
        outer = segment.outer_slots()
        directions = outer % count
        for direction in range(count) if segment.steps else np.flatnonzero(np.bincount(directions)).tolist():
            moved, sweep = outer[directions == direction], _Probe(segment, direction, count) if segment.steps else None
            found[direction] = segment.swept(moved, _shares(moved), segment.outputs, True, sweep)
    elif lanes := innermost().lanes:
        for row, lane in zip(found, lanes):
            lane.catch_up()
            with at_depth(0):
                tangents = lane.read(segment.outputs.astype(float))
            row[:] = 0.0 if tangents is None else tangents
    else:
        # Reverse sweeps give one combination of each call's tangents, which stands for all of them.
        earlier = slice(segment.first_slot)
        shares = _shares(np.arange(segment.first_slot))
        for row, outputs in zip(found[0].reshape(parts, -1), segment.outputs.reshape(parts, -1)):
            row[:] = segment.swept(outputs, _shares(np.arange(len(row))), earlier, False) @ shares
    found[~np.isfinite(found)] = 0.0
    return found.reshape(count, parts, -1)
