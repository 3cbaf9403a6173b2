"""Errors of generic code. Its frames have the files and lines of their originals, which say where it is."""

from __future__ import annotations

import ast
import importlib
import itertools
import linecache
import sys
import types
from collections.abc import Iterator
from typing import Any, NoReturn

from adjoint.generic.core.recording import thread
from adjoint.generic.core.tables import kernel
from adjoint.support.errors import AdjointError, UnsupportedError
from adjoint.support.ownership import Owner, owner_of
from adjoint.support.position import Position


class _Mark:
    """cloudpickle copies the constants of a function that generic code has defined, to a process without kernels."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _mark_with_kernels, ()


def _mark_with_kernels() -> _Mark:
    importlib.import_module("adjoint.generic.entry")
    return GENERIC


# The last constant of every generic code object.
GENERIC = _Mark()
_LONGEST_CHAIN = 40


def is_generic(code: types.CodeType) -> bool:
    return bool(code.co_consts) and code.co_consts[-1] is GENERIC


def _frames() -> Iterator[types.FrameType]:
    """The running frames of generic code that is not our own, innermost first."""
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None:
        if is_generic(frame.f_code) and owner_of(frame.f_globals) is not Owner.ADJOINT:
            yield frame
        frame = frame.f_back


def position_of(code: types.CodeType, offset: int, caller: Position | None = None) -> Position:
    line, last, start, end = next(itertools.islice(code.co_positions(), offset // 2, None))
    line = line or code.co_firstlineno
    return Position(code.co_filename, line, code.co_name, start or 0, end if last == line else None, caller)


def places() -> list[tuple[types.CodeType, int]]:
    """What `position_from` needs to know of the running frames. It is quicker to get than a position."""
    return [(frame.f_code, frame.f_lasti) for frame in itertools.islice(_frames(), _LONGEST_CHAIN)]


def position_from(frames: list[tuple[types.CodeType, int]]) -> Position | None:
    position = None
    for code, offset in reversed(frames):
        position = position_of(code, offset, position)
    return position


@kernel
def here() -> Position | None:
    return position_from(places())


def position_in(traceback: types.TracebackType | None) -> Position | None:
    """The user's lines that an exception has come through."""
    position = None
    while traceback is not None:
        frame = traceback.tb_frame
        if is_generic(frame.f_code) and owner_of(frame.f_globals) is not Owner.ADJOINT:
            position = position_of(frame.f_code, traceback.tb_lasti, position)
        traceback = traceback.tb_next
    return position


def fail(error: AdjointError) -> NoReturn:
    error.position = error.position or here()
    if recording := thread.recording:
        recording.refusal = recording.refusal or error
    raise error


def refuse(problem: str, advice: str = "") -> NoReturn:
    fail(UnsupportedError(problem, advice))


def called_as(name: str) -> str:
    """The name of the function of SciPy that the program has called, if what runs now is a part of that."""
    for frame in _frames():
        module, inner = str(frame.f_globals.get("__name__")), frame.f_code.co_qualname
        if not module.startswith("scipy."):
            break
        if "<" not in inner and not module.startswith("scipy._lib"):
            # A method is named after the class of its object, since most are inherited from private ones.
            if "." in inner and "self" in frame.f_locals:
                inner = f"{type(frame.f_locals['self']).__name__}.{frame.f_code.co_name}"
            name = f"{module.partition('._')[0]}.{inner.removesuffix('.__init__')}"
    return name


def refuse_call(name: str) -> NoReturn:
    name = called_as(name)
    short = name.rpartition(".")[2]
    refuse(
        f"{name} has no derivative, and an active value reaches it",
        "Give it one with adjoint.register_elementwise or adjoint.custom_vjp, or call the derivative under\n"
        f"`with adjoint.substitute({{{short}: adjoint.by_differences({short})}})`.",
    )


@kernel
def overflow(error: MemoryError) -> MemoryError:
    """Add the outermost loop that is running to the error of a recording that has outgrown its limit."""
    chain = list(position.chain()) if (position := here()) else []
    if place := next(filter(None, map(_loop_around, chain)), position):
        error.add_note(place.describe())
    thread.recording.refusal = thread.recording.refusal or error
    return error


def _loop_around(position: Position) -> Position | None:
    try:
        tree: Any = ast.parse("".join(linecache.getlines(position.file)))
    except (SyntaxError, ValueError):
        return None
    around: list[Any] = [
        node
        for node in ast.walk(tree)
        if getattr(node, "lineno", 2**31) <= position.line <= getattr(node, "end_lineno", 0)
    ]
    loop: Any = None
    for node in around:
        is_loop = isinstance(node, ast.For | ast.While)
        loop = None if isinstance(node, ast.FunctionDef) else loop or (node if is_loop else None)
    return loop and Position(position.file, loop.lineno, position.function, loop.col_offset, None, position.caller)
