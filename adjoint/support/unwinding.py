"""Fatal errors: those that run `finally` clauses and `__exit__` methods, but that the program cannot catch.

They are adjoint's own errors, an interrupt, and whatever leaves a derivative half computed. To go on after one would
give the derivative of another program than the one that Python runs.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

from adjoint.support.errors import AdjointError, locate
from adjoint.support.position import Position

_FATAL = "_adjoint_fatal"


def is_fatal(error: BaseException) -> bool:
    return bool(vars(error).get(_FATAL, isinstance(error, AdjointError)))


def make_fatal(error: BaseException) -> BaseException:
    vars(error)[_FATAL] = True
    return error


def make_catchable(error: BaseException) -> BaseException:
    """For the time that `__exit__` has an error, which may throw it into a generator and catch it again."""
    vars(error)[_FATAL] = False
    return error


def is_caught(error: BaseException, classes: tuple[type, ...]) -> bool:
    return isinstance(error, classes) and not is_fatal(error)


def locate_if_fatal(error: BaseException, fields: tuple[Any, ...] | None) -> None:
    """A fatal error is located where it arises, and not by the statements that pass it on."""
    if is_fatal(error):
        locate(error, position_from(fields))


def position_from(fields: tuple[Any, ...] | None) -> Position | None:
    """Generated source spells a position as its fields."""
    if fields is None:
        return None
    file, line, function, start, end, caller = fields
    return Position(file, line, function, start, end, position_from(caller))


class _Entered(threading.local):
    def __init__(self) -> None:
        # The context managers that generated code is in, innermost last, each with the frame that entered it.
        self.managers: list[tuple[Any, FrameType]] = []


_entered = _Entered()


def note_entered(manager: Any) -> None:
    _entered.managers.append((manager, sys._getframe(1)))


def note_exited(manager: Any) -> None:
    if _entered.managers and _entered.managers[-1][0] is manager:
        _entered.managers.pop()


def exit_abandoned(error: BaseException) -> None:
    """Exit the context managers that were entered under the caller, after an error with no path to their handlers.

    Those are errors that can arise at any operation: an interrupt, a full tape, a check that a transform has added.
    """
    caller, managers = sys._getframe(1), _entered.managers
    while managers and _is_under(managers[-1][1], caller):
        with contextlib.suppress(Exception):
            managers.pop()[0].__exit__(type(error), error, error.__traceback__)


def _is_under(frame: FrameType | None, caller: FrameType) -> bool:
    while frame is not None and frame is not caller:
        frame = frame.f_back
    return frame is not None


def landing_pad(*results: Any) -> None:
    """Follows an operation that a transform may have to refuse. If it does, it puts a `Refusal` here."""


class Refusal:
    """Stands in for a function, and raises `error(*texts)`."""

    def __init__(self, error: Callable[..., AdjointError], *texts: str) -> None:
        self.error, self.texts = error, texts

    def __call__(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        raise self.error(*self.texts)
