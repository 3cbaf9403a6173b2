"""Generators that compiled code suspends and resumes, and the steps of a `for` loop inside one."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.runtime.derivatives import dynamic
from adjoint.support.errors import UnsupportedError

DONE = object()


class Resumable:
    """A generator as a closure over all its variables. `step(sent, error)` runs it up to its next `yield`."""

    def __init__(self, step: Any) -> None:
        self.step = step

    def resume(self, sent: Any, error: Any) -> Any:
        """`step` exists only as IR, so it is compiled even where nothing is active."""
        return dynamic.compiled_call((), (), False, self.step, (sent, error), {})

    def __iter__(self) -> Resumable:
        return self

    def __next__(self) -> Any:
        return self.resume(None, None)

    def send(self, value: Any) -> Any:
        return self.resume(value, None)

    def throw(self, error: Any, value: Any = None, traceback: Any = None) -> Any:
        return self.resume(None, error if value is None else value)

    def close(self) -> None:
        try:
            self.throw(GeneratorExit())
        except (GeneratorExit, StopIteration):
            return
        raise RuntimeError("generator ignored GeneratorExit")


def begin(iterable: Any) -> Any:
    """A sequence is walked by a count, which needs no iterator object to be kept."""
    return iterable if type(iterable) in (list, tuple, range, np.ndarray) else iter(iterable)


def capped_length(sequence: Any) -> int:
    """`len`, but for a range that is too long for it, a count that no walk ever reaches."""
    return len(sequence[: sys.maxsize] if type(sequence) is range else sequence)


def item_at(source: Any, count: int) -> Any:
    if type(source) in (list, tuple, range, np.ndarray):
        return source[count] if count < capped_length(source) else DONE
    return next(source, DONE)


def delegate(iterable: Any, returned: list[Any]) -> Iterator[Any]:
    """The items of `yield from iterable`. Its value is added to `returned`."""
    source = iter(iterable)
    while True:
        try:
            item = source.__next__()
        except StopIteration as end:
            returned.append(end.args[0] if end.args else None)
            return
        yield item


def refuse_sent() -> None:
    raise UnsupportedError("a value cannot be sent on through `yield from`", "Send it to the inner generator.")
