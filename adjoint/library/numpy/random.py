"""Random draws. Each is a constant; a location and a scale act on it afterwards, and so have derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.ir.operations import Role
from adjoint.library.numpy.elementwise import operand
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements, typed_call

Generator, RandomState = np.random.Generator, np.random.RandomState

_SHARED = "standard_normal random standard_exponential standard_gamma standard_t poisson binomial beta"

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


def _draw(self: Any, name: str, /, *args: Any, **options: Any) -> Any:
    return getattr(self, name)(*args, **options)


typed_call(Role.COMPUTES, _draw)


def _define_location_and_scale(name: str) -> None:
    implements(getattr(Generator, name), getattr(RandomState, name))(
        lambda self, loc=0.0, scale=1.0, size=None: (
            _parameter(loc) + _scale(scale) * _draw(self, name, 0.0, 1.0, _size(size, loc, scale))
        )
    )


for _name in ("laplace", "logistic", "gumbel"):
    _define_location_and_scale(_name)

implements(Generator.multivariate_normal, RandomState.multivariate_normal)(
    lambda self, mean, cov, size=None: mean + _draw(self, "multivariate_normal", np.zeros(len(mean)), cov, size)
)


@implements(Generator.permutation, RandomState.permutation)
def permutation(self: Any, x: Any) -> Any:
    if isinstance(x, (int, np.integer)):
        return _draw(self, "permutation", x)
    return np.asarray(x)[_draw(self, "permutation", len(x))]


@implements(Generator.shuffle, RandomState.shuffle)
def shuffle(self: Any, x: Any) -> None:
    if not isinstance(x, np.ndarray):
        intrinsics.decline()
    x[...] = permutation(self, x)


@implements(Generator.choice, RandomState.choice)
def choice(self: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
    if isinstance(a, (int, np.integer)):
        return _draw(self, "choice", a, size, replace, p)
    return np.asarray(a)[_draw(self, "choice", len(a), size, replace, p)]
