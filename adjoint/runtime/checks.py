"""Checks that generated code makes while it runs."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from adjoint.runtime.arrays.operations import overlap
from adjoint.support.errors import ActivityError, AdjointError, UnsupportedError
from adjoint.support.system import spare_memory
from adjoint.support.unwinding import make_fatal

LARGE_INTEGER = "an integer outgrew 64 bits; pass backend='python' for integers of any size"
COMPLEX_POWER = "a negative float to a fractional power is complex"
TWO_NANS = "whether two NaNs match as items depends on their identity, which typed code does not keep"

# Whether `debug_nans` is in force.
debugging = ContextVar("debugging", default=False)


class Retry(Exception):
    """Raised by code that has had no effect yet, and needs its careful variant to run instead."""


def outgrows_its_type(error: BaseException) -> bool:
    """Whether typed code has failed only because a number needs one of Python's wider types, or an identity."""
    if type(error) is OverflowError:
        return error.args == (LARGE_INTEGER,)
    return type(error) is UnsupportedError and error.problem in (COMPLEX_POWER, TWO_NANS)


def attempt(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> tuple[bool, Any]:
    """Whether a call failed, and its exception or result."""
    try:
        return False, function(*args, **kwargs)
    except KeyboardInterrupt as error:
        return True, make_fatal(error)
    except BaseException as error:
        return True, error


def require_assignable(target: Any, source: Any) -> None:
    np.broadcast_to(source, target.shape)


def require_disjoint(first: Any, second: Any) -> None:
    if overlap(first, second):
        raise ActivityError(
            "an array that is differentiated overlaps another, and the function writes to one of them",
            "Pass a copy, or use adjoint.autodiff with shadows that overlap in the same way.",
        )


def expects_failure() -> bool:
    """Whether the user has asked for a check that can end a derivative at any operation."""
    return debugging.get() or bool(os.environ.get("ADJOINT_TAPE_LIMIT"))


def tape_limit() -> int:
    """How many bytes a tape may take."""
    if setting := os.environ.get("ADJOINT_TAPE_LIMIT"):
        try:
            return min(int(float(setting)), 2**62)
        except (ValueError, OverflowError):
            raise AdjointError(f"ADJOINT_TAPE_LIMIT must be a number of bytes, not {setting!r}") from None
    return spare_memory()


def tape_overflow(limit: int) -> MemoryError:
    return MemoryError(
        f"the tape of this loop has outgrown its limit of {limit} bytes. "
        "Loop over adjoint.checkpointed(...) to keep only a few states, or raise ADJOINT_TAPE_LIMIT."
    )
