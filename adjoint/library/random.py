"""Random draws. Each is a constant; a location and a scale act on it afterwards, and so have derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.ir.kinds import Role
from adjoint.library.elementwise import operand
from adjoint.library.registry import implements, typed_call

Generator, RandomState = np.random.Generator, np.random.RandomState

_SHARED = "standard_normal random standard_exponential standard_gamma standard_t poisson binomial permutation beta"

typed_call(Role.COMPUTES, np.random.default_rng, RandomState, Generator.integers)
typed_call(Role.COMPUTES, RandomState.rand, RandomState.randn, RandomState.randint, RandomState.random_sample)
typed_call(Role.COMPUTES, *(getattr(cls, name) for cls in (Generator, RandomState) for name in _SHARED.split()))


def _parameter(value: Any) -> Any:
    """As NumPy takes it: a Python float, or an array of float64."""
    return np.asarray(value, float) if np.ndim(operand(value)) else float(value)


def _scale(value: Any) -> Any:
    if np.any(_parameter(value) < 0):
        raise ValueError("scale < 0")
    return _parameter(value)


def _size(size: Any, *parameters: Any) -> Any:
    if size is None:
        return np.broadcast_shapes(*(np.shape(parameter) for parameter in parameters)) or None
    for parameter in parameters:
        np.broadcast_to(parameter, size)
    return size


@implements(Generator.normal, RandomState.normal)
def normal(self: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _parameter(loc) + _scale(scale) * self.standard_normal(_size(size, loc, scale))


@implements(Generator.lognormal, RandomState.lognormal)
def lognormal(self: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return _parameter(np.exp(normal(self, mean, sigma, size)))


@implements(Generator.uniform, RandomState.uniform)
def uniform(self: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    width = _parameter(high) - _parameter(low)
    if not np.all(np.isfinite(width)):
        raise OverflowError("Range exceeds valid bounds")
    if isinstance(self, Generator) and np.any(width < 0):
        raise ValueError("high - low < 0")
    return _parameter(low) + width * self.random(_size(size, low, high))


@implements(Generator.exponential, RandomState.exponential)
def exponential(self: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _scale(scale) * self.standard_exponential(_size(size, scale))


@implements(Generator.gamma, RandomState.gamma)
def gamma(self: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _scale(scale) * self.standard_gamma(shape, _size(size, shape, scale))
