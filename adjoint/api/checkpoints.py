"""`checkpointed` and `checkpoint`: memory traded for recomputation in reverse mode."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def checkpointed(iterable: Iterable[T], snapshots: int | None = None) -> Iterable[T]:
    """Mark a `for` loop whose reverse sweep keeps O(log n) states, or `snapshots` of them, and recomputes the rest.

    Outside differentiation this is `iterable` itself.
    """
    _count(snapshots)
    return iterable


def _count(snapshots: Any) -> int:
    if snapshots is None:
        return 0
    if operator.index(snapshots) < 1:
        raise ValueError("a checkpointed loop needs at least one snapshot")
    return int(snapshots)


@implements(checkpointed)
def _checkpointed(iterable: Any, snapshots: Any = None) -> Any:
    return intrinsics.checkpointed_items(iterable, _count(snapshots))


def checkpoint(f: F) -> F:
    """`f`, except that reverse mode tapes nothing inside a call, and runs the call again when the sweep gets there."""
    if not callable(f):
        raise TypeError(f"checkpoint takes a function, not {type(f).__name__!r}; for a loop, use checkpointed")

    @functools.wraps(f)
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        return _call(f, *args, **kwargs)

    return cast(F, recomputed)


@implements(checkpoint)
def _checkpoint(f: Any) -> Any:
    return lambda *args, **kwargs: _call(f, *args, **kwargs)


def _call(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    return f(*args, **kwargs)


@implements(_call)
def _call_marked(f: Any, /, *args: Any, **kwargs: Any) -> Any:
    return intrinsics.recomputed(lambda: f(*args, **kwargs))
