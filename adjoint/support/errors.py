"""The errors that adjoint raises about the user's program."""

from __future__ import annotations

from typing import Any

from adjoint.support.position import Position


class AdjointError(Exception):
    """Says what went wrong, at which line of the user's program, and what to do instead."""

    __module__ = "adjoint"

    def __init__(self, problem: str, advice: str = "", position: Position | None = None) -> None:
        super().__init__(problem)
        self.problem, self.advice, self.position = problem, advice, position

    def __str__(self) -> str:
        parts = self.problem, self.position.describe() if self.position else "", self.advice
        return "\n".join(part for part in parts if part)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problem, self.advice, self.position), vars(self)


class UnsupportedError(AdjointError):
    """An active value reaches something that has no derivative, or the back end asked for cannot run the program."""

    __module__ = "adjoint"


class SourceError(AdjointError):
    """A function's source cannot be found, or no longer matches the running function."""

    __module__ = "adjoint"


class ActivityError(AdjointError, TypeError):
    """Annotations, shadows or results do not fit the derivative that was asked for."""

    __module__ = "adjoint"


class NonFiniteError(AdjointError):
    """Under `debug_nans`, a derivative became NaN or infinite."""

    __module__ = "adjoint"


class GradientMismatch(AdjointError, AssertionError):
    """`check_grads` has found a derivative that disagrees with finite differences."""

    __module__ = "adjoint"


def locate(error: BaseException, position: Position | None) -> None:
    """Make an exception that is leaving generated code point at the user's line."""
    if position is None:
        return
    if isinstance(error, AdjointError):
        error.position = error.position.called_from(position) if error.position else position
    else:
        error.add_note(position.describe())


MOST_SITES = 1 << 32


def locate_site(sites: tuple[Position | None, ...], error: BaseException, site: int) -> None:
    """For machine code, which knows the places where it can fail by number.

    A position in a shared function has no callers, so the upper half of the number has the outermost call of one.
    """
    call, inner = (sites[k] for k in divmod(site, MOST_SITES))
    locate(error, inner and inner.called_from(call))
