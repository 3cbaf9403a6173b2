"""Takes a derivative of generic code. These handle the four intrinsics in which `grad` and its relatives are written.

The outermost derivative starts a recording. One inside it shares that recording, and has new slots for its inputs and
sweeps over its own part alone, so neither can mistake the other's derivatives for its own.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import reaches_active
from adjoint.generic.core.recording import Recording, at_depth, depth, running, thread
from adjoint.generic.core.refusals import fail, refuse
from adjoint.generic.core.tables import handles, kernels
from adjoint.generic.derivatives.flips import check_ties
from adjoint.generic.derivatives.inputs import Inputs, derivatives_of, leaves_of, seed, skeleton
from adjoint.generic.derivatives.sweeps import RecordedSweep, Sweep
from adjoint.generic.numpy.intrinsics import constant_copy
from adjoint.primitives import intrinsics
from adjoint.runtime.objects.reachability import OutOfReach
from adjoint.support.errors import AdjointError


@dataclass(eq=False)
class Level(OutOfReach):
    """One derivative, and its part of a recording."""

    recording: Recording
    # How many derivatives are around its function, this one included.
    number: int
    shared: bool
    # No slot before this one depends on its inputs.
    first_slot: int
    # The numbers of edges and steps that were recorded before its function began, and before it ended.
    start: tuple[int, int] = (0, 0)
    end: tuple[int, int] = (0, 0)
    inputs: Any = None
    outputs: Any = None
    # In forward mode, a sweep for each lane. They run when a rule needs a tangent, and at the end.
    lanes: list[Sweep] = field(default_factory=list)
    # Why some tangents are not known. They are NaN, and this is raised if one reaches a result.
    unknown: AdjointError | None = None

    def sweep(self, forward: bool, is_recorded: bool) -> Sweep:
        return (RecordedSweep if is_recorded else Sweep)(self.recording, self.number, *self.start, forward)

    def is_varied(self, slots: Any) -> bool:
        """Whether any of these slots may depend on the inputs."""
        return slots is not None and bool(
            np.any(np.real(slots) >= self.first_slot) or np.any(np.imag(slots) >= self.first_slot)
        )


def innermost() -> Level:
    return thread.recording.notes[Level, depth()]  # type: ignore[no-any-return]


@contextlib.contextmanager
def _recording() -> Iterator[Recording]:
    with contextlib.nullcontext(thread.recording) if depth() else running(Recording()) as recording:
        yield recording
        if recording.refusal:
            raise recording.refusal


def _record(
    recording: Recording, function: Any, inputs: Any, shared: bool, tangents: Any = ()
) -> tuple[Level, Any, Any]:
    """Run `function(inputs)`, which gives outputs and something else."""
    state, notes = recording.state, recording.notes
    level = Level(recording, state.depth + 1, shared, state.next_slot)
    first_tie = len(recording.ties)
    hidden, notes[Level, level.number] = notes.get((Level, level.number)), level
    try:
        with at_depth(level.number):
            private = Inputs(inputs, shared, function)
            level.inputs, level.start = private.skeleton, (state.edge_count, len(recording.steps))
            try:
                with at_depth(level.number - 1):
                    for lane in tangents:
                        level.lanes.append(sweep := level.sweep(True, level.number > 1))
                        seed(level.inputs, lane, sweep, "tangent", shared)
                outputs, other = call(function, private.private)
                level.outputs, level.end = skeleton(outputs), (state.edge_count, len(recording.steps))
            except BaseException:
                private.write_back(is_failing=True)
                raise
            private.write_back(is_failing=False)
    finally:
        notes[Level, level.number] = hidden
    if recording.refusal:
        raise recording.refusal
    if ties := recording.ties[first_tie:]:
        check_ties(level, private.varied, ties)
    return level, outputs, other


@handles(intrinsics.push_forward)
def push_forward(name: Any, function: Any, inputs: Any, tangents: tuple[Any, ...], shared: bool = False) -> Any:
    with _recording() as recording:
        level, outputs, other = _record(recording, function, inputs, shared, tangents)
        for sweep in level.lanes:
            sweep.run(*level.end)
        found = tuple(derivatives_of(level.outputs, sweep) for sweep in level.lanes)
        if level.unknown and any(np.isnan(leaf).any() for leaf in leaves_of(found)):
            fail(level.unknown)
        return outputs, other, found


def _pull(level: Level, cotangent: Any, what: str) -> Sweep:
    sweep = level.sweep(False, is_recorded=depth() > 0)
    seed(level.outputs, cotangent, sweep, what, level.shared)
    sweep.run(*level.end)
    return sweep


@handles(intrinsics.pull_back)
def pull_back(name: Any, function: Any, inputs: Any, seeds: tuple[Any, ...], shared: bool = False) -> Any:
    with _recording() as recording:
        level, outputs, other = _record(recording, function, inputs, shared)
        return outputs, other, tuple(derivatives_of(level.inputs, _pull(level, lane, "shadow")) for lane in seeds)


@handles(intrinsics.augment)
def augment(name: Any, function: Any, inputs: Any, shared: bool = False) -> Any:
    with _recording() as recording:
        level, outputs, other = _record(recording, function, inputs, shared)
    return outputs, other, level


@handles(intrinsics.resume)
def resume(level: Any, cotangent: Any, what: str = "cotangent") -> Any:
    """The sweep of `augment`, which may run many times, and inside another derivative."""
    if not isinstance(level, Level):
        return thread.compiler and thread.compiler.resume(level, cotangent)
    if level.recording is thread.recording and depth():
        return derivatives_of(level.inputs, _pull(level, cotangent, what))
    is_varied = reaches_active([cotangent])
    given = skeleton(cotangent) if is_varied else None
    with running(Recording()):
        result = derivatives_of(level.inputs, _pull(level, cotangent, what))
    if is_varied:
        for value in leaves_of(result):
            kernels.new_slots(value)
        thread.recording.add_step(_ResumedStep(level, given, skeleton(result)))
    return result


@dataclass(slots=True)
class _ResumedStep:
    """A pullback from another recording is linear in its cotangent, and its transpose is the forward sweep."""

    level: Level
    cotangent: Any
    result: Any

    def push(self, sweep: Any) -> None:
        seed(self.result, resume(self.level, derivatives_of(self.cotangent, sweep)), sweep, "cotangent")

    def pull(self, sweep: Any) -> None:
        tangent = derivatives_of(self.result, sweep)
        if reaches_active([tangent]):
            refuse("a pullback that was made outside these derivatives can be differentiated only once in reverse mode")
        with running(Recording()):
            forward = self.level.sweep(True, is_recorded=False)
            seed(self.level.inputs, tangent, forward, "cotangent")
            forward.run(*self.level.end)
            found = derivatives_of(self.level.outputs, forward)
        if self.level.unknown:
            fail(self.level.unknown)
        seed(self.cotangent, found, sweep, "shadow")


handles(intrinsics.stop_gradient)(constant_copy)
