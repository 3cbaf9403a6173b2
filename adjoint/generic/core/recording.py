"""The record of one run of generic code: which values have which slots, and the edges between slots."""

from __future__ import annotations

import array
import contextlib
import ctypes
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from adjoint.generic.core.tables import kernel, kernels
from adjoint.primitives.registry import USER_RULES
from adjoint.runtime.checks import tape_limit, tape_overflow
from adjoint.support.errors import AdjointError
from adjoint.support.suspicion import is_checked

# The derivative of `target` gains `weight` times that of `source`. Slot 0 stands for every constant.
EDGE = np.dtype([("target", np.int32), ("source", np.int32), ("weight", np.float64)])
MOST_SLOTS = 2**31 - 1
# An edge, and the derivative of a slot in the sweep.
_BYTES_PER_EDGE = EDGE.itemsize + 8
# How many bytes of arrays may get slots before those that are dead are looked for.
_LEAST_ALLOWANCE = 1 << 20
_GROWING_FAST = range(1 << 16, 1 << 23)


class State(ctypes.Structure):
    """The part of a recording that native kernels read and write."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            "depth",  # how many derivatives are being taken of what runs now; at 0, nothing is active
            "next_slot",
            "edge_count",
            "edge_capacity",
            "edge_memory",
            "allowance",  # bytes of arrays that may get slots before `tidy` is due
            "recording",  # this and the next two are addresses of Python objects
            "regions",
            "callees",
            "keys",  # the address of `Recording.keys`, or 0 if ties go unnoted
            "switches",  # grows when an active value is compared or rounded, once it is not 0
            "has_roots",  # whether an active root has been zero; see `adjoint.generic.core.squares`
            "table",  # the rest describe the native table of numbers
            "table_bits",
            "table_count",
        )
    )


class Sweep(Protocol):
    """What a step sees of a pass over the recording."""

    # The depth of the derivative that is being taken, which is 1 for the outermost.
    level: int

    def read(self, slots: Any) -> Any:
        """The derivatives of these slots as a new array, or None if all are zero."""

    def add(self, slots: Any, derivatives: Any) -> None: ...


class Step(Protocol):
    """A linear map between slots that is kept as code, because its edges would be too many or are not known."""

    def pull(self, sweep: Sweep) -> None: ...

    def push(self, sweep: Sweep) -> None: ...


class Recording:
    def __init__(self) -> None:
        # By the identity of the owner of a buffer: that owner, and its slots. See `adjoint.generic.core.slots`.
        self.regions: dict[int, tuple[Any, bytearray | None]] = {}
        self.watched: dict[int, Any] = {}
        # By the identity of a callable, what generic code calls in its place. `kept` keeps the keys' objects alive.
        # The key 0 is there if a method or nested function might have a rule; see the native `callee` for others.
        self.callees: dict[int, Any] = {0: True} if USER_RULES or thread.detour else {}
        self.kept: list[Any] = []
        self.numbers: dict[int, tuple[Any, int]] = {}
        # See `adjoint.generic.core.ties`. By its identity: a site that has ties, after its number.
        self.ties = array.array("d")
        self.sites: dict[int, tuple[int, Any]] = {}
        # By its identity: a key that is made from active values, and its slot.
        self.keys: dict[int, tuple[Any, float]] = {}
        self.state = State(0, 1, 0, 0, 0, _LEAST_ALLOWANCE, id(self), id(self.regions), id(self.callees))
        self.state.keys = id(self.keys) if is_checked() else 0
        self.edges = np.empty(0, EDGE)
        # Under several derivatives a weight is itself active. A negative slot stands for minus its value.
        self.weight_slots = np.empty(0, np.int32)
        # Each step, after the number of edges that came before it.
        self.steps: list[tuple[int, Step]] = []
        # Under `debug_nans`: the number of edges before each operation, and its position.
        self.positions: list[tuple[int, Any]] | None = [] if thread.check else None
        self.step_bytes = 0
        self.limit: int | None = None
        # The first refusal or lack of room, which ends the derivative even if the program swallows it.
        self.refusal: AdjointError | MemoryError | None = None
        # What handlers keep for the length of this run, each under a key of its own.
        self.notes: dict[Any, Any] = {}
        self.cleanups: list[Callable[[], None]] = []
        self.stdout = sys.stdout

    def reserve_slots(self, count: int) -> int:
        first = self.state.next_slot
        if first + count > MOST_SLOTS:
            raise kernels.overflow(tape_overflow(MOST_SLOTS * _BYTES_PER_EDGE))
        self.state.next_slot = first + count
        return int(first)

    def reserve_edges(self, count: int) -> slice:
        state = self.state
        start = state.edge_count
        if start + count > state.edge_capacity:
            self.grow(count)
        state.edge_count = start + count
        return slice(start, start + count)

    def grow(self, count: int) -> None:
        """Make room for `count` more edges, each with a new slot."""
        state = self.state
        needed = state.edge_count + count
        if self.positions is None:
            return self._enlarge(needed)
        # With no capacity to be seen, every operation comes here.
        self.positions.append((state.edge_count, kernels.here()))
        if needed > len(self.edges):
            self._enlarge(needed)
        state.edge_capacity = 0

    def _enlarge(self, needed: int) -> None:
        state = self.state
        # Memory that is not touched costs nothing, where each copy of a long recording costs as much as making it.
        capacity = max(2 * needed, 8 * needed if needed in _GROWING_FAST else 4096)
        if capacity > 4096:
            capacity = min(capacity, self._room(needed * _BYTES_PER_EDGE) // _BYTES_PER_EDGE)
        if state.next_slot + capacity - state.edge_count > MOST_SLOTS:
            raise kernels.overflow(tape_overflow(MOST_SLOTS * _BYTES_PER_EDGE))
        edges = np.empty(capacity, EDGE)
        edges.view(np.int64)[: 2 * state.edge_count] = self.edges.view(np.int64)[: 2 * state.edge_count]
        self.edges, state.edge_capacity, state.edge_memory = edges, capacity, edges.ctypes.data

    def _room(self, edge_bytes: int) -> int:
        """How many bytes the edges may take, if that is as many as they need."""
        self.limit = self.limit or tape_limit()
        if edge_bytes + self.step_bytes > self.limit:
            raise kernels.overflow(tape_overflow(self.limit))
        return self.limit - self.step_bytes

    def add_step(self, step: Step, size: int = 0) -> None:
        """`size` is how many bytes the step keeps."""
        self.steps.append((self.state.edge_count, step))
        self.step_bytes += size + 1000
        if self.step_bytes > 1 << 16:
            self._room(self.state.edge_count * _BYTES_PER_EDGE)

    def slots_of_weights(self, edges: slice) -> Any:
        if len(self.weight_slots) < edges.stop:
            more = np.zeros(len(self.edges) - len(self.weight_slots), np.int32)
            self.weight_slots = np.concatenate([self.weight_slots, more])
        return self.weight_slots[edges]

    def tidy(self) -> None:
        """Let go of the arrays that only this recording still holds."""
        regions, alone = self.regions, (object(), None)
        unshared = sys.getrefcount(alone[0])
        dead = [key for key, entry in regions.items() if sys.getrefcount(entry[0]) <= unshared and entry[1] is not None]
        for key in dead:
            regions.pop(key, None)
        live = sum(len(memory or ()) + 256 for _, memory in regions.values())
        self.state.allowance = max(live, _LEAST_ALLOWANCE)

    def finish(self) -> None:
        """Forget which values are active. The edges and steps stay, for sweeps."""
        while self.cleanups:
            self.cleanups.pop()()
        kernels.forget_numbers()
        for table in (self.regions, self.watched, self.callees, self.kept, self.notes, self.sites, self.keys):
            table.clear()
        del self.ties[:]


class Compiler(Protocol):
    """The typed tier, which lies in the layers above."""

    @property
    def has_loops(self) -> bool: ...

    def finish_loop(self, frame: types.FrameType, items: Any, work: int) -> bool | None:
        """Run the rest of the loop that a frame is in as typed code. Give whether it did, or None if it never will."""

    def resume(self, residual: Any, cotangent: Any) -> Any:
        """Run a pullback that typed code has made."""


class _Thread(threading.local):
    recording: Any = None
    compiler: Compiler | None = None
    # Given a callable and what generic code would call for it, what to call instead.
    detour: Callable[[Any, Any], Any] | None = None
    # Under `debug_nans`: what raises if a product of a derivative and a slope is not finite.
    check: Callable[[Any, Any, Any], None] | None = None


# Its `recording` is None where generic code runs after its derivative has ended, and then only computes.
thread = _Thread()


@contextlib.contextmanager
def running(recording: Recording) -> Iterator[Recording]:
    outer, thread.recording = thread.recording, recording
    kernels.enter(ctypes.addressof(recording.state))
    try:
        yield recording
    finally:
        try:
            recording.finish()
        finally:
            thread.recording = outer
            kernels.enter(ctypes.addressof(outer.state) if outer else 0)


def depth() -> int:
    recording = thread.recording
    return recording.state.depth if recording else 0  # type: ignore[no-any-return]


class at_depth:
    """A block that so many derivatives see. Partial derivatives and sweeps are computed one less deep than values."""

    def __init__(self, depth: int) -> None:
        self.state, self.depth = thread.recording.state, depth

    def __enter__(self) -> None:
        self.outer, self.state.depth = self.state.depth, self.depth

    def __exit__(self, *exception: object) -> None:
        self.state.depth = self.outer


@kernel
def enter(state: int) -> None:
    """Tell the native kernels the address of this thread's state."""


@kernel
def find(number: Any) -> int:
    """The slot of a number, or 0. The imaginary part of a complex number has the next one."""
    recording = thread.recording
    entry = recording.numbers.get(id(number)) if recording and recording.state.depth else None
    return entry[1] if entry else 0


@kernel
def bind(number: Any, slot: int) -> None:
    thread.recording.numbers[id(number)] = number, slot


@kernel
def forget_numbers() -> None:
    thread.recording.numbers.clear()
