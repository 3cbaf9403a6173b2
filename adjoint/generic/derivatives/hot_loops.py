"""Finds the loops of generic code that are worth compiling, by counting what their first trips record.

The counts begin again in each derivative, so which tier runs a loop never depends on timing or on earlier calls.
"""

from __future__ import annotations

import functools
import itertools
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.generic.core.recording import thread
from adjoint.generic.core.tables import handles, kernel, kernels
from adjoint.generic.python.identity import stand_ins_may_show
from adjoint.primitives import intrinsics

# A loop is compiled once it has done or is about to do this much in all, counted in edges; and then runs compiled
# whenever it is about to do the second, which costs about as much as a call of compiled code.
_WORK_TO_COMPILE, _WORK_TO_CALL = 60_000, 2_000
_WORK_OF_A_STEP = 500
_FEWEST_TRIPS, _TRIPS_OF_A_SAMPLE = 8, 64
# In `Recording.notes`, the work of a loop that cannot be compiled.
_NEVER = -1


@handles(intrinsics.checkpointed_items)
class Checkpointed:
    """The items of a checkpointed loop. Generic code records such a loop like any other, and typed code does not."""

    def __init__(self, items: Any, snapshots: int) -> None:
        self.items, self.snapshots = items, snapshots

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)


@kernel
def loop(given: Any) -> Any:
    """What a `for` statement iterates."""
    items = given.items if type(given) is Checkpointed else given
    cls = type(items)
    if (cls is range or cls is np.ndarray and items.ndim) and len(items[:_FEWEST_TRIPS]) == _FEWEST_TRIPS:
        if thread.compiler and thread.compiler.has_loops and thread.recording and thread.recording.state.depth == 1:
            return itertools.chain.from_iterable(
                _for_stages(items, sys._getframe(1), getattr(given, "snapshots", None))
            )
    return kernels.iterate(items)


@kernel
def forever() -> Any:
    """What a `while` statement iterates: empty tuples, until typed code has run it to its end."""
    if not (thread.compiler and thread.compiler.has_loops):
        return itertools.repeat(())
    return itertools.chain.from_iterable(_while_stages(sys._getframe(1)))


def _work() -> int:
    recording = thread.recording
    return int(recording.state.edge_count + _WORK_OF_A_STEP * len(recording.steps)) if recording else 0


def _finish(frame: types.FrameType, items: Any, work: int) -> bool:
    recording = thread.recording
    if work < _WORK_TO_CALL or not recording or recording.state.depth != 1 or not thread.compiler:
        return False
    # The loops of handlers call functions that look after slots, which typed code has none of.
    if str(frame.f_globals.get("__name__")).startswith("adjoint.generic."):
        return False
    site = _finish, id(frame.f_code), frame.f_lasti
    if (total := recording.notes.get(site, 0)) == _NEVER:
        return False
    recording.notes[site] = total + work
    is_due = total + work >= _WORK_TO_COMPILE and not stand_ins_may_show()
    is_done = is_due and thread.compiler.finish_loop(frame, items, work)
    if is_done is None:
        recording.notes[site] = _NEVER
    return bool(is_done)


def _for_stages(items: Any, frame: types.FrameType, snapshots: int | None) -> Iterator[Any]:
    before = _work()
    yield kernels.iterate(items[:1])
    rest = items[1:]
    given = rest if snapshots is None else functools.partial(intrinsics.checkpointed_items, rest, snapshots)
    if not _finish(frame, given, (_work() - before + 1) * len(rest[: 1 << 40])):
        yield kernels.iterate(rest)


def _while_stages(frame: types.FrameType) -> Iterator[Any]:
    """A loop that has run for long is taken to run for as long again."""
    before, trips = _work(), _TRIPS_OF_A_SAMPLE
    while True:
        yield itertools.repeat((), trips)
        if _finish(frame, None, _work() - before + trips):
            return
        trips = min(2 * trips, 1 << 40)
