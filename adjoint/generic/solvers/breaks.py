"""Locates the places where a function of time jumps or bends, by plain calls. No derivative is taken from these."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

_MOST_HALVINGS, _FEWEST_HALVINGS = 100, 14


def find_jump(function: Callable[[float], Any], times: Any, values: Any) -> tuple[float, float, int] | None:
    """Two neighbouring times between which an element of the function jumps, and that element's index.

    Only the largest change among the `values`, which belong to the `times`, is followed.
    """
    changes = np.abs(np.diff(values, axis=0)) / (np.abs(values).max(0) + 1e-300)
    row, element = divmod(int(np.argmax(changes)), changes.shape[1])
    (low, high), (first, last) = map(float, times[row : row + 2]), values[row : row + 2, element]
    for count in range(_MOST_HALVINGS):
        if (middle := 0.5 * (low + high)) in (low, high):
            break
        before, value = abs(last - first), function(middle)[element]
        low, first, high, last = (
            (low, first, middle, value) if abs(value - first) > abs(last - value) else (middle, value, high, last)
        )
        if not abs(last - first) > (0.8 * before if count > 3 else 0.0):
            return None
    return (low, high, element) if first != last else None


def find_kink(function: Callable[[float], Any], low: float, high: float) -> float | None:
    """A time at which the slope jumps. A second difference across one shrinks with the width, not with its square."""
    width = 0.25 * (high - low)
    grid = np.array([function(low + k * width) for k in range(5)])
    bends = np.abs(np.diff(grid, 2, axis=0)) / (np.abs(grid).max(0) + 1e-300)
    if not bends.max() > 1e-9:
        return None
    element = int(np.argmax(bends)) % grid.shape[1]
    values, least = grid[:, element].tolist(), 0.0
    rounding = 1e-12 * np.abs(values).max()
    for count in range(_MOST_HALVINGS):
        sizes = [abs(values[k] - 2 * values[k + 1] + values[k + 2]) for k in range(3)]
        k = sizes.index(max(sizes))
        least = max(0.5 * least, 0.1 * sizes[k])
        if not sizes[k] > max(least, rounding):
            return low + (k + 1) * width if count >= _FEWEST_HALVINGS else None
        low, width = low + k * width, 0.5 * width
        inner = [function(low + step * width)[element] for step in (1, 3)]
        values = [values[k], inner[0], values[k + 1], inner[1], values[k + 2]]
    return None
