"""Records the results of impure calls in a checkpointed loop, and replays them when a trip is recomputed."""

from __future__ import annotations

import bisect
import collections
import copy
from array import array
from typing import Any

import numpy as np

from adjoint.runtime.objects.reachability import reachable
from adjoint.support.errors import UnsupportedError


class Journal:
    """The results of calls that must not be repeated: for each site in the code, their trips and their values."""

    def __init__(self) -> None:
        self.trips: dict[int, array[int]] = collections.defaultdict(lambda: array("q"))
        self.values: dict[int, list[Any]] = collections.defaultdict(list)

    def record(self, site: int, trip: int, value: Any) -> None:
        self.trips[site].append(trip)
        self.values[site].append(value)

    def record_generators(self, site: int, trip: int, before: list[Any], *generators: Any) -> None:
        """Note where a call has left the random generators, if it has moved them."""
        after = generator_states(*generators)
        self.record(site, trip, None if _same(before, after) else after)


class Replay:
    """One sweep's way through a journal. A site that is reached several times in a trip gives its values in turn."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.cursors: dict[int, int] = {}

    def next(self, site: int, trip: int) -> Any:
        trips, at = self.journal.trips[site], self.cursors.get(site, -1) + 1
        if not (at < len(trips) and trips[at] == trip):
            at = bisect.bisect_left(trips, trip)
        if at == len(trips) or trips[at] != trip:
            raise UnsupportedError(
                "a checkpointed trip took another path when it was run again",
                "A branch here turns on rounding errors. Leave this loop without checkpoints.",
            )
        self.cursors[site] = at
        return self.journal.values[site][at]

    def move_generators(self, site: int, trip: int, *generators: Any) -> None:
        if (states := self.next(site, trip)) is not None:
            set_generators(states, *generators)


def copy_generators(*generators: Any) -> tuple[Any, ...]:
    """Copies that share their bits wherever the originals do."""
    return copy.deepcopy(generators)


def generator_states(*generators: Any) -> list[Any]:
    return [g.get_state(legacy=False) if hasattr(g, "get_state") else g.bit_generator.state for g in generators]


def set_generators(states: list[Any], *generators: Any) -> None:
    for state, generator in zip(states, generators):
        if hasattr(generator, "set_state"):
            generator.set_state(state)
        else:
            generator.bit_generator.state = state


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict):
        return _same(list(first.values()), list(second.values()))
    return all(map(_same, first, second)) if isinstance(first, list) else bool(np.array_equal(first, second))


def watch(count: int, *things: Any) -> list[tuple[Any, bytes]]:
    """Of the arrays after a call's `count` operands, those that the call can reach, with their contents."""
    found = [thing for thing in reachable(things[:count]) if isinstance(thing, np.ndarray)]
    return [(a, a.tobytes()) for a in things[count:] if any(np.may_share_memory(a, other) for other in found)]


def require_unchanged(watched: list[tuple[Any, bytes]]) -> None:
    if any(a.tobytes() != before for a, before in watched):
        raise UnsupportedError(
            "a call that cannot be compiled has changed an array of a checkpointed loop, which could not be repeated",
            "Have the call return the new values, or pass the array to it as an argument.",
        )
