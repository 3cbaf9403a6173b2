"""Refuses to hand an active value to another thread, where nothing is recorded.

A thread that can reach one cannot start, since the function that starts it is compiled code. This module watches what
is handed over later: through a queue, or through what a thread was given at its start.
"""

from __future__ import annotations

import _thread
import queue
import threading
from typing import Any

from adjoint.generic.core.calls import from_source, opaque
from adjoint.generic.core.looking import reaches_active
from adjoint.generic.core.recording import depth, thread
from adjoint.generic.core.refusals import here, refuse
from adjoint.generic.core.tables import handles, handles_each, runs_as_is
from adjoint.support.errors import UnsupportedError

_PROBLEM = "an active value is handed to another thread, where its derivative would be lost"
_ADVICE = "Compute with it in the thread that takes the derivative, or wrap it in adjoint.stop_gradient."

runs_as_is(_thread.get_ident, _thread.allocate_lock, _thread.RLock, _thread._local, _thread._local.__new__)
runs_as_is(*(member for cls in (_thread.LockType, _thread.RLock) for member in vars(cls).values() if callable(member)))
runs_as_is(threading.current_thread, threading.Condition.wait, threading.Event.wait, threading.Thread.is_alive)


def _started() -> list[Any]:
    """What the threads that this recording has started were given."""
    return thread.recording.notes.setdefault(_started, []) if depth() else []


@handles(threading.Thread.start)
def _start(self: Any) -> None:
    # A thread forgets its target once that has returned.
    given = self, *(vars(self).get(name) for name in ("_target", "_args", "_kwargs"))
    if reaches_active(given):
        refuse(_PROBLEM, _ADVICE)
    _started().append(given)
    threading.Thread.start(self)


@handles_each(threading.Thread.join, threading.Event.set, threading.Condition.notify, threading.Semaphore.release)
def _meeting(function: Any) -> Any:
    def meet(*args: Any, **kwargs: Any) -> Any:
        if reaches_active(_started()):
            refuse(_PROBLEM, _ADVICE)
        return function(*args, **kwargs)

    return meet


@handles(queue.SimpleQueue.put, queue.SimpleQueue.put_nowait)
def _put_simply(self: Any, item: Any, *args: Any, **kwargs: Any) -> None:
    opaque(queue.SimpleQueue.put, lambda: UnsupportedError(_PROBLEM, _ADVICE))(self, item, *args, **kwargs)


@handles(queue.Queue.put)
def _put(self: Any, item: Any, *args: Any, **kwargs: Any) -> None:
    """One thread may use a queue as a plain container, so only taking from it in another is refused."""
    if "_get" not in vars(self) and reaches_active([item]):
        _watch(self)
    from_source(queue.Queue.put)(self, item, *args, **kwargs)


def _watch(shared: Any) -> None:
    recording, owner, take = thread.recording, _thread.get_ident(), shared._get
    error = UnsupportedError(_PROBLEM, _ADVICE, here())

    def watched() -> Any:
        if _thread.get_ident() != owner:
            recording.refusal = recording.refusal or error
        return take()

    shared._get = watched
    recording.cleanups.append(lambda: vars(shared).pop("_get", None))
