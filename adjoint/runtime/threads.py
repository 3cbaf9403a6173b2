"""`prange`, and how many threads it runs on."""

from __future__ import annotations

import ctypes
import operator
import os

from adjoint.support.errors import AdjointError

# Native code reads this. It is 0 until the number is first needed.
thread_count = ctypes.c_int64(0)
# Native code counts here the loops that it has split into chunks.
split_count = ctypes.c_int64(0)


def prange(*bounds: int) -> range:
    """`range`, for a loop whose iterations may run on several threads when it is differentiated.

    A loop whose iterations may depend on each other runs in order. Results do not depend on the number of threads.
    """
    return range(*bounds)


def set_num_threads(n: int) -> None:
    """Set how many threads a `prange` loop may use, the calling one included."""
    if operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {n}")
    thread_count.value = min(operator.index(n), 2**31)


def get_num_threads() -> int:
    """What `set_num_threads` set; or else `ADJOINT_NUM_THREADS`, or the number of CPUs that this process may use."""
    if thread_count.value:
        return thread_count.value
    if setting := os.environ.get("ADJOINT_NUM_THREADS"):
        try:
            set_num_threads(int(setting))
        except ValueError:
            raise AdjointError(f"ADJOINT_NUM_THREADS must be a positive integer, not {setting!r}") from None
    else:
        set_num_threads(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    return thread_count.value
