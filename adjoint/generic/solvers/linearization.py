"""The Jacobian of a function at one point, read from the part of the recording that one call of it has made."""

from __future__ import annotations

import functools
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
        # A compiled loop would serve one mode too.
        compiler, thread.compiler = thread.compiler, None
        try:
            self.value = function(x)
        finally:
            thread.compiler = compiler
        self.outputs, self.end = _indices(self.value), (state.edge_count, len(recording.steps))
        self.slots = slice(self.first_slot, state.next_slot)
        self.steps = [step for _, step in recording.steps[self.start[1] :]]
        # A rule of the user's serves one derivative, and that derivative's mode alone.
        self.goes_forward = not any(getattr(step, "level", None) is levels.innermost() for step in self.steps)

    @property
    def edges(self) -> Any:
        return self.recording.edges[self.start[0] : self.end[0]]

    def outer_slots(self) -> Any:
        """The slots from before the call that its edges read, or that it returns."""
        read = np.concatenate([self.edges["source"], self.outputs])
        return read[(read < self.first_slot) & (read > 0)]

    def apply(self, vector: Any, forward: bool) -> Any:
        """The product of the Jacobian, or backwards of its transpose, with a vector."""
        seeded, read = (self.inputs, self.outputs) if forward else (self.outputs, self.inputs)
        return self.swept(seeded, vector, read, forward)

    def swept(self, seeded: Any, seeds: Any, read: Any, forward: bool, sweep: Sweep | None = None) -> Any:
        """The derivatives of some slots, given those of others. `sweep` is the one that the steps are to see."""
        if not self.steps:
            derivatives = _scratch(self.slots.stop, forward)
        else:
            sweep = sweep or Sweep(self.recording, self.level, *self.start, forward)
            derivatives = sweep.derivatives
        if forward:
            derivatives[seeded] = seeds
        else:
            derivatives[self.slots] = 0.0
            np.add.at(derivatives, seeded, seeds)
        if sweep and self.steps:
            with at_depth(0):
                sweep.run(*self.end)
            derivatives = sweep.derivatives
        else:
            kernels.propagate(self.edges, derivatives, forward)
        derivatives[0] = 0.0
        found = derivatives[read]
        if forward:
            derivatives[self.slots], derivatives[seeded] = 0.0, 0.0
        return found


def _scratch(size: int, forward: bool) -> Any:
    """Room for a sweep, so that a short segment of a long recording is cheap. Forwards, it holds zeros."""
    notes = thread.recording.notes
    if len(found := notes.get((_scratch, forward), ())) < size:
        found = notes[_scratch, forward] = np.zeros(2 * size)
    return found


def _called(function: Any, *args: Any) -> Any:
    return function(*args)


runs_as_is(_called)


def unrewritten(handler: Any) -> Any:
    """The same function, which generic code calls as it is."""
    return functools.partial(_called, handler)


def gradient(function: Callable[[Any], Any], x: Any) -> Any:
    """That of a handler from a vector to a float. The derivatives that are being taken see it being computed."""
    return levels.pull_back("", unrewritten(lambda given: (function(given[0]), None)), (x,), (1.0,))[2][0][0]


class Linearization:
    """`value` is `function(x)` with `x` constant, as `recorded`. `segment` has the Jacobian in `x`."""

    def __init__(self, function: VectorFunction, x: Any) -> None:
        self.segment = self.recorded = segment = Segment(function, x)
        self.value, self.size = segment.value, len(x)
        self.is_varied = bool(segment.steps or len(segment.outer_slots()))
        self.goes_forward = segment.goes_forward
        if not self.goes_forward:
            with running(Recording()):
                self.segment = levels.augment("", unrewritten(lambda _: (None, Segment(function, x))), ())[1]

    def dense(self, blocks: int = 1) -> Any:
        """The Jacobian's square blocks, if the function maps so many equal parts of its argument each by itself."""
        size = self.size // blocks
        found, direction = np.empty((size, blocks, size)), np.zeros((blocks, size))
        for k in range(size):
            direction[:, k] = 1.0
            found[k] = self.segment.apply(direction.ravel(), self.goes_forward).reshape(blocks, size)
            direction[:, k] = 0.0
        return found.transpose((1, 2, 0) if self.goes_forward else (1, 0, 2))
