"""The warning that a derivative may not be the slope of the result. One call of a derivative gives at most one."""

from __future__ import annotations

import contextlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from adjoint.support.ownership import Owner, owner_of
from adjoint.support.position import Position


class SuspectDerivativeWarning(UserWarning):
    """A tiny change of the input would take another branch, so the result may have another slope than the steps."""

    __module__ = "adjoint"

    def __init__(self, problem: str = "", advice: str = "", position: Position | None = None) -> None:
        super().__init__(problem)
        self.problem, self.advice, self.position = problem, advice, position

    def __str__(self) -> str:
        parts = self.problem, self.position.describe() if self.position else "", self.advice
        return "\n".join(part for part in parts if part)

    def describe(self) -> str:
        """For a report, in which nothing else names the class."""
        return f"SuspectDerivativeWarning: {self}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problem, self.advice, self.position)


class _Call(threading.local):
    # What has been found during the outermost call of a derivative; None outside any.
    found: list[SuspectDerivativeWarning] | None = None
    is_checked = True


_call = _Call()


def is_checked() -> bool:
    """False under a derivative that was given `check_branches=False`."""
    return _call.is_checked


def suspect(problem: str, advice: str = "", position: Position | None = None) -> None:
    """Warn when the running derivative returns, unless it has something else to warn of already.

    Differentiated code may call this, in either tier.
    """
    if not _call.is_checked:
        return
    warning = SuspectDerivativeWarning(problem, advice, position)
    if _call.found is None:
        _issue(warning)
    elif not _call.found:
        _call.found.append(warning)


class one_call:
    """A block that gives one warning at its end, if it ends well. One inside another leaves that to the outer one."""

    def __init__(self, is_checked: bool = True) -> None:
        self.is_checked = is_checked

    def __enter__(self) -> list[SuspectDerivativeWarning]:
        outer, was_checked = self.outer = _call.found, _call.is_checked
        self.found = _call.found = [] if outer is None else outer
        _call.is_checked = was_checked and self.is_checked
        return self.found

    def __exit__(self, failure: object, *others: object) -> None:
        _call.found, _call.is_checked = self.outer
        if self.found and _call.found is None and failure is None:
            _issue(self.found[0])


def _issue(warning: SuspectDerivativeWarning) -> None:
    """Python's filters get the line that called the derivative."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_back and owner_of(frame.f_globals) is Owner.ADJOINT:
        level, frame = level + 1, frame.f_back
    warnings.warn(warning, stacklevel=level)


@contextlib.contextmanager
def showing(show: Callable[[str], object]) -> Iterator[None]:
    """A block whose warning goes to `show` as text, however the block ends, and not to Python's filters."""
    with one_call() as found:
        try:
            yield
        finally:
            while found:
                show(found.pop().describe())


def suspect_cache(cls: type, position: Position | None) -> None:
    """The program has found that an input is an object which it knew before the call."""
    suspect(
        f"this knows a differentiated {cls.__name__} by its identity, so a result that was remembered for it has no "
        "derivative",
        "Empty the cache before the call. If there is none, pass check_branches=False.",
        position,
    )
