"""Runs a derivative on its input objects themselves, where private copies would not do.

A copy of a structure shares what it cannot take apart: keys, sets, weak references, iterators. If one of those leads
back to an object that was copied, the function would meet two objects in place of one.
"""

from __future__ import annotations

import threading
from typing import Any

from adjoint.generic.core.partials import is_inexact
from adjoint.generic.core.refusals import fail
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.containers import container_of
from adjoint.runtime.objects.reachability import reachable
from adjoint.runtime.objects.walking import DESCEND, IMMUTABLE, copy_replacing, variables
from adjoint.support.errors import ActivityError

# Two threads must not lend one object their active values at once.
_lock = threading.RLock()


def _holds_numbers(part: Any) -> bool:
    if isinstance(part, tuple):
        return any(map(_holds_numbers, part))
    return is_inexact(part) or bool(container_of(type(part)))


def _refill(target: Any, parts: dict[Any, Any]) -> None:
    held = variables(target) or {}
    if any(part is not held.get(key) for key, part in parts.items()):
        structure.refill(target, structure.build(type(target), tuple(parts), *parts.values()))


class InPlace:
    """Gives each original the active numbers and arrays of its copy, until `end`. `private` holds the originals.

    `others` is all else that the function can reach, to which the objects would have to look constant.
    """

    def __init__(self, private: Any, pairs: list[tuple[Any, Any]], others: Any) -> None:
        self.originals = {id(copy): original for original, copy in pairs}
        self.root = private
        self.private = self._translated(private)
        lent = [(original, self._parts(copy)) for original, copy in pairs]
        varied = {id(original) for original, parts in lent if any(map(_holds_numbers, parts.values()))}
        is_given_twice = len({id(original) for original, _ in pairs}) < len(pairs)
        if is_given_twice or any(id(thing) in varied for thing in reachable([others])):
            fail(
                ActivityError(
                    "an object that is differentiated is also reached from outside its argument, and that argument "
                    "refers to its parts through a key, a set or a weak reference",
                    "Reach the object through the argument alone, or pass a copy.deepcopy of the argument.",
                )
            )
        _lock.acquire()
        # By the identity of each part that is lent: that part, and the one in whose place it stands.
        self.replaced: dict[int, tuple[Any, Any]] = {}
        for original, parts in lent:
            held = variables(original) or {}
            self.replaced |= {id(part): (part, held[key]) for key, part in parts.items() if key in held}
            _refill(original, parts)

    def _parts(self, copy: Any) -> dict[Any, Any]:
        return {key: self._translated(part) for key, part in (variables(copy) or {}).items()}

    def _translated(self, thing: Any) -> Any:
        def replace(part: Any, _: Any) -> Any:
            is_rebuilt = isinstance(part, IMMUTABLE) or part is self.root
            return self.originals.get(id(part), DESCEND if is_rebuilt else part)

        return copy_replacing(thing, replace)

    def end(self) -> None:
        try:
            for original in self.originals.values():
                held = variables(original) or {}
                _refill(original, {key: self.replaced.get(id(part), (0, part))[1] for key, part in held.items()})
        finally:
            _lock.release()
