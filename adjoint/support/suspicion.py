"""The warning that a derivative may not be the slope of the result. One call of a derivative gives at most one."""

from __future__ import annotations

import contextlib
import sys
import threading
import warnings
from collections.abc import Iterator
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


@contextlib.contextmanager
def one_call(is_checked: bool = True) -> Iterator[list[SuspectDerivativeWarning]]:
    """A block that gives one warning at its end, if it ends well. One inside another leaves that to the outer one."""
    outer, was_checked = _call.found, _call.is_checked
    found = _call.found = [] if outer is None else outer
    _call.is_checked = was_checked and is_checked
    try:
        yield found
    finally:
        _call.found, _call.is_checked = outer, was_checked
    if found and outer is None:
        _issue(found[0])


def _issue(warning: SuspectDerivativeWarning) -> None:
    """Python's filters get the line that called the derivative."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_back and _is_plumbing(frame):
        level, frame = level + 1, frame.f_back
    warnings.warn(warning, stacklevel=level)


def _is_plumbing(frame: FrameType) -> bool:
    return frame.f_globals is vars(contextlib) or owner_of(frame.f_globals) is Owner.ADJOINT
