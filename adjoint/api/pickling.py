"""Lets a derivative take the source of its functions along when cloudpickle sends them by value.

joblib and Dask do that with functions from `__main__` or a notebook, and their code then arrives with no file name.
"""

from __future__ import annotations

import contextvars
import io
import linecache
import types
from typing import Any

_rehearsing = contextvars.ContextVar("rehearsing", default=False)


def cloud_pickler(frame: types.FrameType | None) -> Any:
    """The class of cloudpickle's pickler, if that is what `frame` is running. `__reduce__` is not told."""
    if frame is not None and "cloudpickle" in frame.f_globals.get("__name__", ""):
        return frame.f_globals.get("Pickler")
    return None


def sources_for(thing: Any, pickler: Any) -> Any:
    """For `restore_sources`: the functions that a pickler would send by value, with their files, and those texts."""
    if _rehearsing.get():
        return None
    functions: list[types.FunctionType] = []

    class Rehearsal(pickler):
        def reducer_override(self, other: Any) -> Any:
            reduced = super().reducer_override(other)
            if isinstance(other, types.FunctionType) and reduced is not NotImplemented:
                functions.append(other)
            return reduced

    token = _rehearsing.set(True)
    try:
        # Arrays go out of band, to nowhere.
        Rehearsal(io.BytesIO(), protocol=5, buffer_callback=lambda _: None).dump(thing)
    finally:
        _rehearsing.reset(token)
    homes = [(function, function.__code__.co_filename) for function in functions]
    return homes, {file: linecache.getlines(file) for _, file in homes}


def restore_sources(_: Any, sources: Any) -> None:
    homes, texts = sources
    for file, lines in texts.items():
        if lines and linecache.getlines(file) != lines:
            linecache.cache[file] = sum(map(len, lines)), None, lines, file
    for function, file in homes:
        if function.__code__.co_filename != file:
            function.__code__ = _renamed(function.__code__, file)


def _renamed(code: types.CodeType, file: str) -> types.CodeType:
    constants = (_renamed(item, file) if isinstance(item, types.CodeType) else item for item in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(constants))
