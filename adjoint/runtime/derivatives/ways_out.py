"""What the calls of `inactive` and `by_differences` functions come to, and the substitutes that are in force."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any, NamedTuple

from adjoint.support.errors import UnsupportedError


class Detours(NamedTuple):
    """While there are any, derivatives run as generic code, which decides each call as it is made."""

    # Pairs of an original and its replacement; a later one wins.
    substitutes: tuple[tuple[Any, Any], ...] = ()
    # If it is a list, a refusal is added to it and the run goes on.
    obstacles: list[UnsupportedError] | None = None


detours: ContextVar[Detours | None] = ContextVar("detours", default=None)


def call_inactive(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def call_by_differences(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)
