"""The private copies of real objects on which a derivative runs its function."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

from adjoint.runtime.objects import structure
from adjoint.support.errors import ActivityError

WRITTEN_TWICE = (
    "an object that is differentiated is also reached in another way, and the function changes it",
    "Pass a copy, or reach the object through the argument alone.",
)


_copies: contextvars.ContextVar[list[Copies]] = contextvars.ContextVar("copies")


@contextlib.contextmanager
def keeping_changes() -> Iterator[None]:
    """If an exception ends the call in here, what it has done to its `Copies` still reaches the originals."""
    made: list[Copies] = []
    token = _copies.set(made)
    try:
        yield
    except BaseException:
        for copies in reversed(made):
            if not copies.is_written_back:
                copies.write_back(shared=False)
        raise
    finally:
        _copies.reset(token)


def _differs(before: dict[Any, Any], after: dict[Any, Any]) -> bool:
    return list(after) != list(before) or any(after[key] is not part for key, part in before.items())


class Copies:
    """Real private copies of active arguments, whose changes go back to the originals after the call."""

    def __init__(self, *objects: Any) -> None:
        half = len(objects) // 2
        self.pairs = [(original, copy, self._held(copy)) for original, copy in zip(objects[:half], objects[half:])]
        self.is_written_back = False
        _copies.get([]).append(self)

    @staticmethod
    def _held(thing: Any) -> dict[Any, Any]:
        return structure.fields(thing) if type(thing) in structure.CELLS else structure.parts(thing) or {}

    def changed(self) -> list[Any]:
        """The originals whose copies no longer hold what they held at first."""
        return [original for original, copy, before in self.pairs if _differs(before, self._held(copy))]

    def write_back(self, shared: bool) -> None:
        self.is_written_back = True
        originals = {id(copy): original for original, copy, _ in self.pairs}
        for original, _, before in self.pairs:
            held = self._held(original)
            originals |= {id(part): held[key] for key, part in before.items() if key in held}
        for original, copy, before in self.pairs:
            after = self._held(copy)
            if _differs(before, after):
                if shared:
                    raise ActivityError(*WRITTEN_TWICE)
                parts = [originals.get(id(part), part) for part in after.values()]
                structure.refill(original, structure.build(type(copy), tuple(after), *parts))
