"""Tells a person who is waiting what is being compiled. A pipe or a file gets nothing."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from adjoint.support.position import running_shell

SECONDS_OF_SILENCE = 2.0


def _is_watched(stream: TextIO | None) -> bool:
    with suppress(AttributeError, ValueError):
        return stream is not None and (hasattr(running_shell(), "kernel") or stream.isatty())
    return False


def _write(stream: TextIO, text: str) -> None:
    with suppress(OSError, ValueError):
        print(text, end="", file=stream, flush=True)


@contextmanager
def announcing(name: str, seconds_so_far: float = 0.0) -> Iterator[None]:
    """Show a line once the wait for a function has grown long, and wipe it at the end."""
    stream, shown = sys.stderr, threading.Event()
    if not _is_watched(stream):
        yield
        return
    line = "adjoint is compiling " + "".join(filter(str.isprintable, name))[:50] + " ..."

    def show() -> None:
        shown.set()
        _write(stream, line)

    timer = threading.Timer(SECONDS_OF_SILENCE - seconds_so_far, show)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        if shown.is_set():
            _write(stream, "\r" + " " * len(line) + "\r")
