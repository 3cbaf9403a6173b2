"""The schedule, followed as the generated code follows it, against the best that exhaustive search finds."""

import functools
import itertools
import math

import pytest

from adjoint.transform.checkpoint.schedule import capacity, next_horizon, stride


@functools.cache
def fewest_advances(trips, snapshots):
    if trips == 1 or snapshots == 1:
        return trips * (trips - 1) // 2
    return min(k + fewest_advances(trips - k, snapshots - 1) + fewest_advances(k, snapshots) for k in range(1, trips))


def follow(trips, room, known):
    """How often each trip runs without a tape."""
    held, due, horizon, runs = [], 0, trips * known, [1] * (trips - 1)
    for trip in range(trips):
        if trip == due:
            if trip == horizon:
                held, horizon = held[:1], next_horizon(trip, room)
            due = trip + stride(horizon - trip, room - len(held))
            held.append(trip)
            assert len(held) <= room + 1
    for last in reversed(range(trips)):
        at = held.pop()
        while at < last:
            end = at + stride(last - at + 1, room - len(held))
            held.append(at)
            assert len(held) <= room
            runs[at:end] = [count + 1 for count in runs[at:end]]
            at = end
        assert at == last
    return runs


@pytest.mark.parametrize("room", [1, 2, 3, 5])
def test_known_length_is_optimal(room):
    for trips in range(1, 70):
        assert sum(follow(trips, room, known=True)) == fewest_advances(trips, room)


@pytest.mark.parametrize("room", [1, 2, 3, 5])
def test_unknown_length_repeats_no_trip_more_often(room):
    for trips in range(2, 70):
        least = next(runs for runs in itertools.count() if math.comb(room + runs, runs) >= trips)
        assert max(follow(trips, room, known=False)) == least


def test_default_grows_with_the_logarithm():
    assert [capacity(0, trips, 10**6) for trips in (10**3, 10**6, 10**9)] == [20, 40, 60]
