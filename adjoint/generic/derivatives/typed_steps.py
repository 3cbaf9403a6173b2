"""Runs typed code under generic code, as one step of the recording.

Typed code finds the shadows of its operands in a `Shadows` table, and leaves those of its results there. The table of
one call therefore lists all that it has read and made, and each entry is matched with slots.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from adjoint.generic.core.recording import Sweep, at_depth, thread
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.slots import is_active, is_array, slots_now
from adjoint.generic.core.tables import kernels
from adjoint.generic.derivatives.levels import innermost
from adjoint.generic.python.text import remember
from adjoint.runtime.arrays.operations import overlap, overlaps_itself
from adjoint.runtime.derivatives.modes import DynamicMode
from adjoint.runtime.derivatives.shadows import Shadows, clear_all, owner
from adjoint.support.position import Position


class Compiled(Protocol):
    """A call that is specialized for one derivative around it."""

    # The positions among its operands of the numbers and arrays that may be active, and of the arrays that it writes.
    numeric: list[int]
    written: set[int]
    # The pairs of its arrays of which it writes to one.
    pairs: list[tuple[int, ...]]

    def run(self, leaves: tuple[Any, ...], tables: tuple[Shadows, ...]) -> Any: ...


def mode_now() -> DynamicMode:
    lanes = innermost().lanes
    return DynamicMode("forward", len(lanes)) if lanes else DynamicMode("split")


def can_run(compiled: Compiled, leaves: tuple[Any, ...]) -> bool:
    """An array that repeats its elements would have their cotangents counted once for each place. Two that share
    memory but have different owners, as from two calls of `np.frombuffer`, would not share their shadows."""
    pairs = ((leaves[j], leaves[k]) for j, k in compiled.pairs)
    return not any(owner(a) is not owner(b) and overlap(a, b) for a, b in pairs) and not any(
        is_array(leaves[k]) and overlaps_itself(leaves[k]) and is_active(leaves[k]) for k in compiled.numeric
    )


def _shadow(table: Shadows, value: Any) -> Any:
    if is_array(value):
        return table.array(value, varied=True)
    return table.number(value) if id(value) in table.numbers else table.bind_number(value)


def _put(shadow: Any, derivatives: Any) -> None:
    shadow[...] = 0 if derivatives is None else derivatives


class TypedStep:
    """One run of a compiled loop, or of any other typed call. `sweep_of` runs the reverse sweep of a residual."""

    def __init__(self, position: Position | None, sweep_of: Callable[[Any], None]) -> None:
        self.position, self.sweep_of = position, sweep_of
        self.table = Shadows()
        # Each shadow with its slots: those that the call begins with, and those that it ends with.
        self.inputs: list[tuple[Any, Any]] = []
        self.outputs: list[tuple[Any, Any]] = []
        # In forward mode, for the sweep of each lane: the tangent of each output.
        self.tangents: dict[Any, list[Any]] | None = None

    def run(self, compiled: Compiled, leaves: tuple[Any, ...], held: Iterable[Any] = ()) -> Any:
        """`held` are numbers and arrays that the code may find inside the objects among its operands."""
        table, lanes = self.table, innermost().lanes
        given = {id(value): value for value in (*(leaves[k] for k in compiled.numeric), *held)}
        active = list(filter(is_active, given.values()))
        self.inputs = [(_shadow(table, value), slots_now(value)) for value in active]
        tables = [table, *map(table.lane, range(1, len(lanes)))]
        for sweep, lane in zip(lanes, tables):
            sweep.catch_up()
            for value, (_, slots) in zip(active, self.inputs):
                _put(_shadow(lane, value), sweep.read(slots))
        arrays: list[Any] = []
        table.log = arrays
        try:
            with at_depth(0):
                result = compiled.run(leaves, (table,))
        except MemoryError as error:
            thread.recording.refusal = thread.recording.refusal or error
            raise
        table.log = None
        for text in table.texts.values():
            remember(text.getvalue() if isinstance(text, io.StringIO) else text)
        old = {id(owner(leaf) if is_array(leaf) else leaf) for leaf in (*leaves, *given.values())}
        made = [entry[0] for key, entry in table.numbers.items() if key not in old]
        made += [array for array in arrays if id(owner(array)) not in old]
        made += [leaves[k] for k in compiled.written.intersection(compiled.numeric)]
        for value in made:
            kernels.new_slots(value)
        self.outputs = [(table.of(value), slots_now(value)) for value in made if np.size(value)]
        size = sum(2 * slots.nbytes for _, slots in (*self.inputs, *self.outputs))
        if lanes:
            made = [value for value in made if np.size(value)]
            self.tangents = {sweep: [lane.of(value).copy() for value in made] for sweep, lane in zip(lanes, tables)}
            self.inputs = []
        thread.recording.add_step(self, size)
        return result

    def push(self, sweep: Sweep) -> None:
        if self.tangents is None or sweep not in self.tangents:
            if self.tangents or any(sweep.read(slots) is not None for _, slots in self.inputs):
                refuse("a compiled loop cannot be differentiated again", 'Make the pullback with backend="generic".')
            return
        # Outputs may overlap each other or themselves, and then have the same slots and tangents where they do.
        for (shadow, slots), tangent in zip(self.outputs, self.tangents[sweep]):
            if overlaps_itself(shadow):
                slots, places = np.unique(slots, return_index=True)
                tangent = tangent.ravel()[places]
            known = sweep.read(slots)
            sweep.add(slots, tangent if known is None else np.where(known == 0, tangent, 0))

    def pull(self, sweep: Sweep) -> None:
        if self.tangents is not None:
            refuse("a loop that is compiled for forward mode has no reverse sweep")
        cotangents = [sweep.read(slots) for _, slots in self.outputs]
        if all(cotangent is None for cotangent in cotangents):
            return
        clear_all(self.table.rewind())
        for (shadow, _), cotangent in zip(self.outputs, cotangents):
            _put(shadow, cotangent)
        self.sweep_of(self.table.take())
        for shadow, slots in self.inputs:
            sweep.add(slots, shadow)
            shadow[...] = 0
