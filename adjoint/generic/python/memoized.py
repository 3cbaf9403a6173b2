"""Functions under `lru_cache`, which must neither lose a derivative nor keep one."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import is_inert, reaches_active
from adjoint.generic.core.recording import thread
from adjoint.generic.core.slots import slots_of
from adjoint.generic.core.tables import handles, runs_as_is

_MEMOIZED: Any = type(functools.cache(len))
runs_as_is(functools.lru_cache, _MEMOIZED.cache_info, _MEMOIZED.__get__)


def for_memoized(function: Any) -> Any:
    """A second cache, which ends with the recording, stands before the real one. Active calls go no further."""
    if type(function) is not _MEMOIZED:
        return None

    def compute(slots: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_active = reaches_active((function.__wrapped__, *args, *kwargs.values()))
        return call(function.__wrapped__, *args, **kwargs) if is_active else function(*args, **kwargs)

    recording = thread.recording
    parameters: Any = getattr(function, "cache_parameters", dict)()
    second = recording.notes.setdefault((for_memoized, function), functools.lru_cache(**parameters)(compute))

    def memoized(*args: Any, **kwargs: Any) -> Any:
        if thread.recording is not recording:
            return call(function, *args, **kwargs)
        return second(_slots_in((*args, *kwargs.values())), *args, **kwargs)

    return memoized


@handles(_MEMOIZED.cache_clear)
def _clear(function: Any) -> None:
    for cache in (function, thread.recording and thread.recording.notes.get((for_memoized, function))):
        if cache:
            cache.cache_clear()


def _slots_in(things: Iterable[Any]) -> tuple[Any, ...]:
    """Equal arguments may have different derivatives."""
    return tuple(
        _slots_in(thing) if type(thing) is tuple else slots_of(thing) or is_inert([thing], quickly=True) or id(thing)
        for thing in things
    )
