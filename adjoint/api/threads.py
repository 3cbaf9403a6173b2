"""The user's choice of a number of threads."""

from __future__ import annotations

from adjoint.driver import dispatch
from adjoint.runtime import threads
from adjoint.support.settings import settings


def set_num_threads(n: int) -> None:
    """Set how many threads `prange` loops and large array statements may use, the calling one included."""
    threads.set_num_threads(n)
    if threads.get_num_threads() > 1 and not settings.splits_arrays:
        settings.splits_arrays = True
        dispatch.forget()
