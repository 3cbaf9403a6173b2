"""What adjoint needs to know of the operating system and the processor."""

from __future__ import annotations

import ctypes
import functools
import os
import platform
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

# For a system that does not say how much memory it has.
_ASSUMED_MEMORY = 4 << 30
_thread = threading.local()


class Conventions(NamedTuple):
    """How machine code is made and loaded, and how it calls C."""

    # The file of the native runtime that gives it threads, memory and a clock.
    interface: str = "posix"
    triple_suffix: str = ""
    # Gives the address of a symbol of C's or Python's, or 0. If there is none, LLVM searches the whole process.
    find_symbol: Callable[[str], int] | None = None
    # Whether a complex double is passed and returned through memory, and not as two doubles.
    complex_by_address: bool = False


# Functions that Microsoft's C runtime exports under another name, or lacks. The rounding mode is never changed.
_WINDOWS_NAMES = {"hypotf": "_hypotf", "roundeven": "rint", "roundevenf": "rintf"}


@functools.cache
def _windows_symbol(name: str) -> int:
    """A process may hold several C runtimes, each with a heap and an environment of its own. Python's is `ucrtbase`.

    `ntdll` has `__chkstk`, which a function with a large frame calls to touch its pages in order.
    """
    for library in (ctypes.pythonapi, ctypes.cdll.ucrtbase, ctypes.cdll.kernel32, ctypes.cdll.ntdll):
        with suppress(AttributeError):
            return ctypes.cast(library[_WINDOWS_NAMES.get(name, name)], ctypes.c_void_p).value or 0
    return 0


# llvmlite has only LLVM's older linker on Windows, which is reliable there only for ELF objects.
WINDOWS = Conventions("windows", "-elf", _windows_symbol, complex_by_address=True)
CONVENTIONS = WINDOWS if sys.platform == "win32" else Conventions()


def is_x86() -> bool:
    """Of this process. Windows on ARM names its own processor even to a Python that it emulates."""
    return "AMD64" in sys.version if sys.platform == "win32" else platform.machine().lower() in ("x86_64", "amd64")


def lacks_runtime() -> str | None:
    """Why the native runtime cannot serve this system."""
    if sys.maxsize < 2**32:
        return "adjoint's native runtime needs a 64-bit Python"
    if sys.platform == "win32" and not is_x86():
        return "on Windows, adjoint's native runtime needs a Python for x64"
    return None


def casts_saturate() -> bool:
    """Whether a float that no integer can hold becomes the nearest one, as on ARM. On x86 it becomes the lowest."""
    return not is_x86()


class _MemoryStatus(ctypes.Structure):
    """Windows' `MEMORYSTATUSEX`."""

    _fields_ = (
        ("length", ctypes.c_uint32),
        ("load", ctypes.c_uint32),
        ("total", ctypes.c_uint64),
        ("available", ctypes.c_uint64),
        ("virtual", ctypes.c_uint64 * 5),
    )


def spare_memory() -> int:
    """How many bytes one computation may take: three quarters of the available memory, or else half of all."""
    if sys.platform == "win32":
        status = _MemoryStatus(ctypes.sizeof(_MemoryStatus))
        with suppress(AttributeError, OSError):
            if ctypes.windll.kernel32.GlobalMemoryStatusEx(ctypes.byref(status)):
                return int(status.available) * 3 // 4
    with suppress(OSError, StopIteration), open("/proc/meminfo") as report:
        return next(int(line.split()[1]) * 1024 for line in report if line.startswith("MemAvailable")) * 3 // 4
    with suppress(AttributeError, OSError, ValueError):
        if (pages := os.sysconf("SC_PHYS_PAGES")) > 0:
            return pages * os.sysconf("SC_PAGE_SIZE") // 2
    return _ASSUMED_MEMORY // 2


def stack_floor(frame: int) -> int:
    """The lowest address that a frame of this thread may have, with room below it for calls back into Python."""
    if stack := _stack():
        low, size = stack
        return low + max(min(size // 2, 1 << 18), size - (1 << 30))
    return int(vars(_thread).setdefault("floor", frame - _assumed_room()))


def _stack() -> tuple[int, int] | None:
    """The lowest address and the size of this thread's stack, if the system tells them."""
    low, high, size = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_size_t()
    if sys.platform == "win32":
        ctypes.windll.kernel32.GetCurrentThreadStackLimits(ctypes.byref(low), ctypes.byref(high))
        return low.value, high.value - low.value
    libc = ctypes.CDLL(None)
    # Under gevent, `threading.get_ident` gives a greenlet's number and not a `pthread_t`.
    libc.pthread_self.restype = ctypes.c_void_p
    thread = ctypes.c_void_p(libc.pthread_self())
    if hasattr(libc, "pthread_get_stackaddr_np"):
        # macOS gives the address at which the stack starts, which is its highest.
        libc.pthread_get_stackaddr_np.restype = libc.pthread_get_stacksize_np.restype = ctypes.c_size_t
        length = libc.pthread_get_stacksize_np(thread)
        return libc.pthread_get_stackaddr_np(thread) - length, length
    attributes = ctypes.create_string_buffer(256)
    if not hasattr(libc, "pthread_getattr_np") or libc.pthread_getattr_np(thread, attributes):
        return None
    libc.pthread_attr_getstack(attributes, ctypes.byref(low), ctypes.byref(size))
    libc.pthread_attr_destroy(attributes)
    return low.value, size.value


def _assumed_room() -> int:
    """For a stack of unknown bounds. A thread has 512 KiB at least, and the first has the limit of the process."""
    import resource

    limit = resource.getrlimit(resource.RLIMIT_STACK)[0]
    return min(limit // 4, 1 << 30) if threading.get_native_id() == os.getpid() and limit > 0 else 200_000
