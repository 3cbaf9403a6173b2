"""Refuses to hand an active value to another thread, where nothing is recorded.

A thread that can reach one cannot start, since the function that starts it is compiled code. This module watches what
is handed over later: through a queue, or through what a thread was given at its start. A thread that was running before
the derivative began is looked at when it is woken, and when this one waits or sleeps.
"""

from __future__ import annotations

import _thread
import queue
import sys
import threading
import time
import traceback
from typing import Any

from adjoint.generic.core.calls import from_source, opaque
from adjoint.generic.core.looking import reaches_active
from adjoint.generic.core.recording import depth, thread
from adjoint.generic.core.refusals import here, is_generic, refuse
from adjoint.generic.core.slots import is_active
from adjoint.generic.core.tables import handles, handles_each, kernels, runs_as_is
from adjoint.runtime.objects.reachability import reachable
from adjoint.support.errors import UnsupportedError
from adjoint.support.ownership import Owner, owner_of, package_of

_PROBLEM = "an active value is handed to another thread, where its derivative would be lost"
_ADVICE = "Compute with it in the thread that takes the derivative, or wrap it in adjoint.stop_gradient."

runs_as_is(_thread.get_ident, _thread.allocate_lock, _thread.RLock, _thread._local, _thread._local.__new__)
runs_as_is(*(member for cls in (_thread.LockType, _thread.RLock) for member in vars(cls).values() if callable(member)))
runs_as_is(threading.current_thread, threading.Thread.is_alive)


def _started() -> list[Any]:
    """What the threads that this recording has started were given."""
    return thread.recording.notes.setdefault(_started, []) if depth() else []


def _given(worker: threading.Thread) -> tuple[Any, ...]:
    """A thread forgets its target once that has returned."""
    return worker, *(vars(worker).get(name) for name in ("_target", "_args", "_kwargs"))


def _check_woken(signal: Any = None) -> None:
    """Refuse to wake a thread of the program's that can reach an active value. Without a signal, any may be awake.

    Those of other packages, such as a notebook's, can reach everything and compute nothing for the program.
    """
    others = set(threading.enumerate()) - {threading.current_thread(), threading.main_thread()}
    for worker in others if depth() else ():
        work = vars(worker).get("_target") or type(worker).run
        namespace = getattr(getattr(work, "func", work), "__globals__", None)
        if namespace is None or owner_of(namespace) is not Owner.USER or package_of(namespace) not in _running():
            continue
        things = list(reachable(_given(worker)))
        if (signal is None or any(thing is signal for thing in things)) and any(map(is_active, things)):
            refuse(_PROBLEM, _ADVICE)


def _running() -> set[str]:
    """The packages whose generic code is running."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return {"", *(package_of(frame.f_globals) for frame in frames if is_generic(frame.f_code))}


@handles(threading.Thread.start)
def _start(self: Any) -> None:
    if reaches_active(given := _given(self)):
        refuse(_PROBLEM, _ADVICE)
    _started().append(given)
    threading.Thread.start(self)


@handles_each(
    threading.Thread.join, threading.Event.set, threading.Condition.notify, threading.Condition.notify_all,
    threading.Semaphore.release, threading.BoundedSemaphore.release, threading.Barrier.wait,
)  # fmt: skip
def _meeting(function: Any) -> Any:
    def meet(self: Any, *args: Any, **kwargs: Any) -> Any:
        if reaches_active(_started()):
            refuse(_PROBLEM, _ADVICE)
        _check_woken(self)
        return function(self, *args, **kwargs)

    return meet


@handles_each(time.sleep, threading.Event.wait, threading.Condition.wait)
def _waiting(function: Any) -> Any:
    def wait(*args: Any, **kwargs: Any) -> Any:
        _check_woken(*(() if function is time.sleep else args[:1]))
        return function(*args, **kwargs)

    return wait


@handles(queue.SimpleQueue.put, queue.SimpleQueue.put_nowait)
def _put_simply(self: Any, item: Any, *args: Any, **kwargs: Any) -> None:
    _check_woken(self)
    opaque(queue.SimpleQueue.put, lambda: UnsupportedError(_PROBLEM, _ADVICE))(self, item, *args, **kwargs)


@handles(queue.Queue.put_nowait)
def _put_at_once(self: Any, item: Any) -> None:
    kernels.method(self, "put")(item, block=False)


@handles(queue.Queue.put)
def _put(self: Any, item: Any, *args: Any, **kwargs: Any) -> None:
    """One thread may use a queue as a plain container, so only taking from it in another is refused."""
    _check_woken(self)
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
