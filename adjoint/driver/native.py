"""Finds out whether machine code loads in this process. Where it does not, "native" raises and "auto" warns once."""

from __future__ import annotations

import functools
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from adjoint.backends.llvm.errors import LoadError, cannot_load
from adjoint.support.system import lacks_runtime

if TYPE_CHECKING:
    from adjoint.backends.llvm.assembler import Links

# The first warning takes it, for good.
_unwarned = threading.Lock()


@functools.cache
def llvm_obstacle() -> str | None:
    """Why LLVM cannot be used at all. This compiles nothing."""
    if reason := lacks_runtime():
        return reason
    try:
        from adjoint.backends.llvm import jit

        jit.host()
    except RecursionError:
        raise
    except (ImportError, OSError, RuntimeError) as error:
        return f"llvmlite does not load ({str(error).strip()})"
    return None


def require_llvm(what: str) -> None:
    """For `what` there is no fallback."""
    if reason := llvm_obstacle():
        raise LoadError(f"{what} needs LLVM: {reason}", "See docs/platforms.md.")


def host() -> tuple[str, ...]:
    """The part of a cache key that stands for the machine."""
    if llvm_obstacle():
        return ()
    from adjoint.backends.llvm import jit

    return jit.host()


@functools.cache
def _runtime_failure() -> LoadError | None:
    if reason := llvm_obstacle():
        return cannot_load(reason)
    from adjoint.backends.llvm import jit

    try:
        jit.runtime()
    except LoadError as error:
        return error.with_traceback(None)
    return None


def is_available(backend: str) -> bool:
    """Whether the native runtime loads, which all typed machine code needs. If not, this calls `give_up`."""
    if failure := _runtime_failure():
        give_up(failure, backend)
    return failure is None


def link_stored(codes: Sequence[bytes], links: Sequence[Links]) -> Callable[..., Any] | None:
    """Machine code from the disk cache. If it does not load, the caller compiles afresh and learns why."""
    from adjoint.backends.llvm import jit

    try:
        return None if _runtime_failure() else jit.link(codes, links)
    except LoadError:
        return None


def give_up(failure: LoadError, backend: str) -> None:
    """Tell the user who asked for `backend` that there is no machine code."""
    if backend == "native":
        raise LoadError(failure.problem, failure.advice) from None
    if backend != "python" and _unwarned.acquire(blocking=False):
        level, frame = 1, sys._getframe()
        while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] == "adjoint":
            level, frame = level + 1, frame.f_back
        text = f'{failure.problem}. Derivatives run as Python, which is slower; backend="python" does so in silence.'
        warnings.warn(text, RuntimeWarning, stacklevel=level)
