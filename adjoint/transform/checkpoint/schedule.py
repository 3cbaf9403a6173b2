"""Where snapshots go. These functions are compiled into the derivative.

With s snapshots, and no trip run more than r times before it is taped, C(s + r, r) trips can be reversed (Griewank,
1992). The best plan for that many puts its second snapshot C(s + r - 1, r - 1) trips on, which is just where the plan
for r - 1 ends. So a loop of unknown length follows the plan for r = 1, and whenever it outlives a plan it keeps only
its first snapshot and finds itself on the next one.

The state from which a trip is about to be taped does not count as a snapshot.
"""

from __future__ import annotations

from typing import Any

# Snapshots that fit in this many bytes are not worth saving on.
FREE_BYTES = 1 << 18


def capacity(wanted: Any, trips: Any, size: Any) -> int:
    """How many snapshots of `size` bytes to keep: as many as `wanted`, or by default two for each bit of `trips`."""
    if wanted > 0:
        return int(wanted)
    count = FREE_BYTES // size
    if count < 128:
        bits = 8
        while trips >> bits:
            bits += 1
        count = max(count, 2 * bits)
    return int(count)


def stride(trips: Any, snapshots: Any) -> int:
    """How far on the next snapshot goes, to reverse `trips` trips with `snapshots`, of which one is at their start."""
    if snapshots <= 1:
        return int(max(trips - 1, 1))
    if trips - 1 <= snapshots:
        return 1
    runs, reach = 1, snapshots + 1
    while reach * (snapshots + runs + 1) < trips * (runs + 1):
        runs += 1
        reach = reach * (snapshots + runs) // runs
    return int(min(reach, trips - reach * snapshots // (snapshots + runs)))


def next_horizon(trip: Any, room: Any) -> int:
    """The length of the shortest plan that goes beyond a trip."""
    runs, reach = 1, min(room, 1 << 31) + 1
    while reach <= trip:
        runs += 1
        reach = reach * (room + runs) // runs
    return int(reach)
