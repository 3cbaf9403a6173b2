"""Runs a large package's own code as it is wherever nothing active is in sight, which spares rewriting most of it."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import traceback
import types
from collections.abc import Iterator
from typing import Any

from adjoint.generic.core.calls import rewritten
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.recording import thread
from adjoint.support.ownership import Owner, owner_of

# They give iterators that read an array later, when it may have become active.
_LAZY = "__iter__", "itertuples"
# After so many calls in a row with something active, a function is called without a look.
_MOST_MISSES = 4


def screened(function: types.FunctionType) -> Any:
    """What to call for a function of a package in `SCREENED`."""
    if function.__code__.co_flags & inspect.CO_GENERATOR or function.__name__ in _LAZY:
        return rewritten(function)
    cells, misses = function.__closure__ or (), 0
    version: Any = None

    def handler(*args: Any, **kwargs: Any) -> Any:
        nonlocal misses, version
        if misses < _MOST_MISSES:
            if is_inert((*args, *kwargs.values(), *cells)):
                misses = 0
                return function(*args, **kwargs)
            misses, version = misses + 1, version or rewritten(function)
            if misses == _MOST_MISSES and thread.recording and thread.recording.callees.get(id(function)) is handler:
                thread.recording.callees[id(function)] = version
        return version(*args, **kwargs)

    handler.__code__ = _filed_beside(handler.__code__, os.path.dirname(function.__code__.co_filename))
    return handler


@functools.cache
def _filed_beside(code: types.CodeType, folder: str) -> types.CodeType:
    """A package's warnings point at the first frame whose file is not in the package."""
    return code.replace(co_filename=os.path.join(folder, "<adjoint>"))


def stack_level(package: str) -> int:
    """The `stacklevel` with which a package's function, as generic code, blames its first caller outside."""
    names = (str(frame.f_globals.get("__name__")).partition(".")[0] for frame in callers())
    return next((level for level, name in enumerate(names, 1) if name != package), 1)


def callers() -> Iterator[types.FrameType]:
    """The running frames that are not our own, innermost first."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return (frame for frame in frames if owner_of(frame.f_globals) is not Owner.ADJOINT)


def entry_point(package: str) -> str | None:
    """The name of the function through which the program entered a package that is running now."""
    name = None
    for frame in callers():
        code = frame.f_code
        if str(frame.f_globals.get("__name__")).partition(".")[0] != package:
            if name and owner_of(frame.f_globals) is Owner.USER:
                break
        elif "<locals>" not in code.co_qualname:
            receiver = frame.f_locals.get("self")
            name = code.co_name if receiver is None else f"{type(receiver).__name__}.{code.co_name}"
    return name
