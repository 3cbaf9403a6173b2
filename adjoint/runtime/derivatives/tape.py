"""The stacks of the Python back end, which together stay within the limit on a tape's size."""

from __future__ import annotations

import contextlib
import contextvars
import weakref
from collections.abc import Iterator
from typing import Any

from adjoint.runtime.checks import tape_limit, tape_overflow

# What a number costs as an item of a list, and how much a stack may grow between two looks at the limit, in bytes.
_ITEM = 40
_SLACK = 1 << 16

# The stacks of the running call that are big enough to count.
_large: contextvars.ContextVar[weakref.WeakValueDictionary[int, Tape]] = contextvars.ContextVar("large")


@contextlib.contextmanager
def own_limit() -> Iterator[None]:
    """Count the stacks that grow in here apart from those of other calls."""
    token = _large.set(weakref.WeakValueDictionary())
    try:
        yield
    finally:
        _large.reset(token)


def _size(item: Any) -> int:
    return _ITEM + (int(item.nbytes) if getattr(item, "ndim", 0) and item.base is None else 0)


class Tape(list[Any]):
    """A list that raises MemoryError before it takes more than `ADJOINT_TAPE_LIMIT` bytes."""

    size = checked_size = 0

    def append(self, item: Any) -> None:
        self.size += _size(item)
        if self.size - self.checked_size > _SLACK:
            self._check()
        list.append(self, item)

    def _check(self) -> None:
        self.checked_size = self.size
        large = _large.get(weakref.WeakValueDictionary())
        large[id(self)] = self
        if sum(tape.size for tape in large.values()) <= (limit := tape_limit()):
            return
        # The running totals still include what has been popped.
        for tape in large.values():
            tape.size = tape.checked_size = sum(map(_size, tape))
        if sum(tape.size for tape in large.values()) > limit:
            raise tape_overflow(limit)
