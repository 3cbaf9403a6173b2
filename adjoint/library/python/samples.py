"""The means and spreads of `statistics`, for floats. CPython sums exact fractions, so the last bits may differ."""

from __future__ import annotations

import math
import statistics
from typing import Any

import numpy as np

from adjoint.primitives.intrinsics import abandon


def _like(data: list[Any], number: float) -> Any:
    return np.float64(number) if any(isinstance(item, np.floating) for item in data) else number


def _centre(data: list[Any]) -> float:
    """With the second pass, the mean of equal numbers is that number, and their variance is zero."""
    if not math.isfinite(rough := math.fsum(data) / len(data)):
        abandon("a sample's sum is not finite")
    return rough + math.fsum(item - rough for item in data) / len(data)


def _variance(data: list[Any], lost: int) -> float:
    if len(data) <= lost:
        raise statistics.StatisticsError("there are too few data points")
    centre = _centre(data)
    return math.fsum((item - centre) ** 2 for item in data) / (len(data) - lost)


def mean(data: list[Any]) -> Any:
    if not data:
        raise statistics.StatisticsError("mean requires at least one data point")
    return _like(data, _centre(data))


DEFINITIONS: dict[Any, Any] = {
    statistics.mean: mean,
    statistics.variance: lambda data: _like(data, _variance(data, 1)),
    statistics.pvariance: lambda data: _like(data, _variance(data, 0)),
    statistics.stdev: lambda data: math.sqrt(_variance(data, 1)),
    statistics.pstdev: lambda data: math.sqrt(_variance(data, 0)),
}
