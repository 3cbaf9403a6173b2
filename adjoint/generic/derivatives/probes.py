"""Answers the questions of `runtime/derivatives/probes.py` in generic code.

A probe is a forward sweep of its own over the recording. It begins at the derivative's inputs. After a step that it
cannot pass, it begins again, and moves every slot that is there by then.
"""

from __future__ import annotations

import bisect
import math
from typing import Any

import numpy as np

from adjoint.generic.core.partials import is_inexact
from adjoint.generic.core.recording import Recording, at_depth, depth, thread
from adjoint.generic.core.slots import slots_of
from adjoint.generic.core.tables import handles, kernels
from adjoint.generic.core.ties import count_switch
from adjoint.generic.derivatives.inputs import leaves_of
from adjoint.generic.derivatives.levels import innermost
from adjoint.generic.derivatives.rules import _RuleStep
from adjoint.generic.derivatives.sweeps import RecordedSweep, Sweep
from adjoint.generic.derivatives.typed_steps import TypedStep
from adjoint.runtime.derivatives import probes
from adjoint.support.errors import AdjointError

_TO_INTEGERS: list[Any] = [
    int,
    round,
    math.floor,
    math.ceil,
    math.trunc,
    np.int32,
    np.int64,
    np.ndarray.astype,
    np.generic.astype,
]
_TO_INTEGERS += [bisect.bisect_left, bisect.bisect_right, np.searchsorted, np.digitize, np.argmax, np.argmin]


class _Probe:
    """One sweep for the first derivative and, inside another derivative, a recorded one for the second."""

    def __init__(self, recording: Recording, start: tuple[int, int], slots: int) -> None:
        """It begins after so many edges, steps and slots."""
        self.recording, self.start, self.slots = recording, start, slots
        self.sweeps: list[Sweep] = []

    def _begin(self) -> None:
        moved = np.arange(1, self.slots)
        for kind, level in [(RecordedSweep, depth())] * (depth() > 1) + [(Sweep, 1)]:
            self.sweeps.append(kind(self.recording, level, *self.start, True))
            self.sweeps[-1].add(moved, probes.irregular(moved + level * self.slots))

    def read(self, array: Any) -> Any:
        """None after a step that serves only the sweeps that it was made for."""
        recording, refusal = self.recording, self.recording.refusal
        steps = recording.steps[self.sweeps[-1].first_step if self.sweeps else self.start[1] :]
        if any(isinstance(step, _RuleStep | TypedStep) for _, step in steps):
            return None
        if not self.sweeps:
            self._begin()
        total, asked = np.zeros(array.shape, array.dtype), [slots_of(array)]
        for sweep in self.sweeps:
            try:
                sweep.catch_up()
            except AdjointError:
                recording.refusal = refusal
                return None
            with at_depth(sweep.level - 1):
                found = [sweep.read(slots) for slots in asked if slots is not None]
                asked = [slots_of(tangent) for tangent in found]
            total += sum(tangent for tangent in found if tangent is not None)
        return total


@handles(probes.probe)
def _probe(array: Any) -> Any:
    if not depth():
        return probes.probe(array)
    recording, level = thread.recording, innermost()
    # Inner derivatives come and go, and the probe of each is dropped when the next one asks.
    owner, known = recording.notes.get(key := (_Probe, depth()), (None, None))
    if owner is not level:
        parts = (part(leaf.slots) for leaf in leaves_of(level.inputs) for part in (np.real, np.imag))
        last = max((int(np.max(slots, initial=0)) for slots in parts), default=0)
        recording.notes[key] = level, (known := _Probe(recording, level.start, last + 1))
    with np.errstate(all="ignore"):
        if (found := known.read(array)) is not None:
            return found
    state = recording.state
    recording.notes[key] = level, _Probe(recording, (state.edge_count, len(recording.steps)), state.next_slot)
    return np.full(array.shape, np.nan, array.dtype)


@handles(probes.count_switches)
def _count_switches(*results: Any) -> int:
    if not depth():
        return 0
    recording = thread.recording
    if not recording.state.switches:
        recording.state.switches = 1
        # Only from now on is it worth slowing these down.
        recording.callees.update({id(function): _counting(kernels.callee(function)) for function in _TO_INTEGERS})
    return int(recording.state.switches)


def _counting(handler: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        if not is_inexact(result := handler(*args, **kwargs)):
            count_switch(*args[:2])
        return result

    return call
