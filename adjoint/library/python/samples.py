"""The means and spreads of `statistics`, for floats. CPython sums exact fractions, so the last bits may differ."""

from __future__ import annotations

import math
import statistics
from typing import Any

import numpy as np


def _like(data: list[Any], number: float) -> Any:
    return np.float64(number) if any(isinstance(item, np.floating) for item in data) else number


def _variance(data: list[Any], lost: int) -> float:
    if len(data) <= lost:
        raise statistics.StatisticsError("there are too few data points")
    centre = math.fsum(data) / len(data)
    return math.fsum((item - centre) ** 2 for item in data) / (len(data) - lost)


def mean(data: list[Any]) -> Any:
    if not data:
        raise statistics.StatisticsError("mean requires at least one data point")
    return _like(data, math.fsum(data) / len(data))


DEFINITIONS: dict[Any, Any] = {
    statistics.mean: mean,
    statistics.variance: lambda data: _like(data, _variance(data, 1)),
    statistics.pvariance: lambda data: _like(data, _variance(data, 0)),
    statistics.stdev: lambda data: math.sqrt(_variance(data, 1)),
    statistics.pstdev: lambda data: math.sqrt(_variance(data, 0)),
}
