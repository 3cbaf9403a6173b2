"""The Jacobian of a function at one point, read from the part of the recording that one call of it has made."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.generic.core.recording import Recording, at_depth, depth, running, thread
from adjoint.generic.core.slots import slots_of
from adjoint.generic.core.tables import kernels, runs_as_is
from adjoint.generic.derivatives import levels
from adjoint.generic.derivatives.sweeps import Sweep

# From a float64 vector to a new one. It is a handler, so it runs the user's code through `call`.
VectorFunction = Callable[[Any], Any]


def _indices(vector: Any) -> Any:
    slots = slots_of(vector)
    return np.zeros(len(vector), np.intp) if slots is None else slots.astype(np.intp)


class Segment:
    """What one call has recorded. Its argument has new slots that depend on nothing, and so is constant outside it."""

    def __init__(self, function: VectorFunction, x: Any) -> None:
        self.recording = recording = thread.recording
        state, x = recording.state, x.copy()
        self.level, self.first_slot, self.start = depth(), state.next_slot, (state.edge_count, len(recording.steps))
        self.inputs = kernels.new_slots(x).astype(np.intp)
        self.value = function(x)
        self.outputs, self.end = _indices(self.value), (state.edge_count, len(recording.steps))
        self.slots = slice(self.first_slot, state.next_slot)
        self.steps = [step for _, step in recording.steps[self.start[1] :]]
        self.sweeps: dict[bool, Sweep] = {}

    @property
    def edges(self) -> Any:
        return self.recording.edges[self.start[0] : self.end[0]]

    def outer_slots(self) -> Any:
        """The slots from before the call that its edges read, or that it returns."""
        read = np.concatenate([self.edges["source"], self.outputs])
        return read[(read < self.first_slot) & (read > 0)]

    def apply(self, vector: Any, forward: bool) -> Any:
        """The product of the Jacobian, or backwards of its transpose, with a vector."""
        if forward not in self.sweeps:
            self.sweeps[forward] = Sweep(self.recording, self.level, *self.start, forward)
        derivatives = (sweep := self.sweeps[forward]).derivatives
        derivatives[self.slots] = 0.0
        if forward:
            derivatives[self.inputs] = vector
        else:
            np.add.at(derivatives, self.outputs, vector)
        self.run(sweep)
        return sweep.derivatives[self.outputs if forward else self.inputs]

    def run(self, sweep: Sweep) -> None:
        if self.steps:
            sweep.start, sweep.first_step = self.start
            with at_depth(0):
                sweep.run(*self.end)
        else:
            kernels.propagate(self.edges, sweep.derivatives, sweep.forward)
        sweep.derivatives[0] = 0.0


class Linearization:
    """`value` is `function(x)` with `x` constant, and `segment` has the Jacobian in `x`."""

    def __init__(self, function: VectorFunction, x: Any) -> None:
        self.segment = segment = Segment(function, x)
        self.value, self.size = segment.value, len(x)
        self.is_varied = bool(segment.steps or len(segment.outer_slots()))
        # A step with a level, such as a rule of the user's, serves one derivative and that derivative's mode alone.
        self.goes_forward = not any(hasattr(step, "level") for step in segment.steps)
        if not self.goes_forward:
            with running(Recording()):
                levels.augment("", lambda _: _keep_segment(self, function, x), ())

    def dense(self, blocks: int = 1) -> Any:
        """The Jacobian's square blocks, if the function maps so many equal parts of its argument each by itself."""
        size = self.size // blocks
        found, direction = np.empty((size, blocks, size)), np.zeros((blocks, size))
        for k in range(size):
            direction[:, k] = 1.0
            found[k] = self.segment.apply(direction.ravel(), self.goes_forward).reshape(blocks, size)
            direction[:, k] = 0.0
        return found.transpose((1, 2, 0) if self.goes_forward else (1, 0, 2))


def _keep_segment(linearization: Linearization, function: VectorFunction, x: Any) -> tuple[None, None]:
    linearization.segment = Segment(function, x)
    return None, None


runs_as_is(_keep_segment)
