"""The functions of `statistics` that add exact fractions, in which a derivative would be lost."""

from __future__ import annotations

import math
import statistics
from typing import Any

from adjoint.generic.core.calls import call, from_source
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.slots import attach, copy_of, slots_of
from adjoint.generic.core.tables import handles_each, kernels


def _mean(data: list[Any]) -> Any:
    return sum(data) / len(data)


def _squares(data: list[Any], center: Any) -> Any:
    center = _mean(data) if center is None else center
    return sum((value - center) ** 2 for value in data)


def _harmonic_mean(data: list[Any], weights: list[Any] | None = None) -> Any:
    weights = [1.0] * len(data) if weights is None else weights
    return sum(weights) / sum(weight / value for weight, value in zip(weights, data) if value)


_FORMULAS: dict[Any, Any] = {
    statistics.mean: _mean,
    statistics.harmonic_mean: _harmonic_mean,
    statistics.variance: lambda data, xbar=None: _squares(data, xbar) / (len(data) - 1),
    statistics.pvariance: lambda data, mu=None: _squares(data, mu) / len(data),
    statistics.stdev: lambda data, xbar=None: math.sqrt(_squares(data, xbar) / (len(data) - 1)),
    statistics.pstdev: lambda data, mu=None: math.sqrt(_squares(data, mu) / len(data)),
}


@handles_each(*_FORMULAS)
def _exactly(function: Any) -> Any:
    """The function gives the value, and its formula the derivative."""

    def handler(data: Any, *args: Any, **kwargs: Any) -> Any:
        data = list(kernels.iterate(data))
        if function is statistics.harmonic_mean and (weights := args[0] if args else kwargs.get("weights")) is not None:
            args, kwargs = (list(kernels.iterate(weights)), *args[1:]), {}
        if not is_inert((data, args, kwargs)) and all(isinstance(item, int | float) for item in data):
            if isinstance(value := function(data, *args, **kwargs), float):
                return attach(copy_of(value), slots_of(call(_FORMULAS[function], data, *args, **kwargs)))
        return from_source(function)(data, *args, **kwargs)

    return handler
