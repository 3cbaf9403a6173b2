"""Random draws in the parameters of their shapes, and shuffles. `adjoint.library.numpy.random` has location and scale.

The derivative is that of the program as it ran: the generator's bits stay as they are while the parameters move.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import is_inert, reaches_active
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.slots import base_view, is_active, is_array, slots_of
from adjoint.generic.core.tables import handles_each, kernels
from adjoint.generic.numpy.conversion import as_array
from adjoint.generic.numpy.definitions import undifferentiated, with_slots_of, without_handler

# Eigenvalues that are nearer than this, as a share of the largest, count as equal.
_LEAST_GAP = 1e-12


def _methods(name: str) -> list[Any]:
    return [vars(cls)[name] for cls in (Generator, RandomState) if name in vars(cls)]


def _require_above_one(shape: Any) -> None:
    if (slots := slots_of(shape)) is not None and np.any((slots != 0) & (shape <= 1)):
        refuse(
            "a draw from a gamma distribution has no derivative in a shape of 1 or less",
            "Draw with the shape + 1, and multiply by a uniform draw to the power of 1 / shape.",
        )


def _gamma(drawn: Any, at: Any, shape: Any) -> Any:
    """By Marsaglia and Tsang's method, a draw is a cubic in a normal one, which this recovers."""
    before, now = np.maximum(at, 1) - 1 / 3, np.where(at > 1, shape, 1) - 1 / 3
    return now * (1 + (np.cbrt(drawn / before) - 1) * np.sqrt(before / now)) ** 3


def _triangular(drawn: Any, low: Any, peak: Any, high: Any, left: Any, mode: Any, right: Any) -> Any:
    rising = left + (drawn - low) * np.sqrt((mode - left) * (right - left) / ((peak - low) * (high - low)))
    falling = right - (high - drawn) * np.sqrt((right - mode) * (right - left) / ((high - peak) * (high - low)))
    return np.where(drawn < peak, rising, falling)


# For each distribution: its parameters with their defaults, the value of its first one for which a gamma distribution
# has the shape 1, and a draw as a function of the one that was made, the parameters that made it, and those again.
_DISTRIBUTIONS: dict[str, tuple[dict[str, Any], float | None, Any]] = {
    "rayleigh": ({"scale": 1.0}, None, lambda drawn, at, scale: drawn / at * scale),
    "weibull": ({"a": None}, None, lambda drawn, at, a: drawn ** (at / a)),
    "power": ({"a": None}, None, lambda drawn, at, a: drawn ** (at / a)),
    "pareto": ({"a": None}, None, lambda drawn, at, a: np.expm1(np.log1p(drawn) * at / a)),
    "triangular": ({"left": None, "mode": None, "right": None}, None, _triangular),
    "standard_gamma": ({"shape": None}, 1.0, _gamma),
    "chisquare": ({"df": None}, 2.0, lambda drawn, at, df: 2 * _gamma(drawn / 2, at / 2, df / 2)),
}


def _define(name: str, defaults: dict[str, Any], least: float | None, model: Any) -> None:
    @handles_each(*_methods(name))
    def make(method: Any) -> Any:
        general = undifferentiated(method)

        def handler(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_inert((args, kwargs)) or kwargs.get("out") is not None:
                return general(self, *args, **kwargs)
            drawn, given = method(self, *args, **kwargs), defaults | dict(zip(defaults, args)) | kwargs
            parameters = [base_view(as_array(given[key])) for key in defaults]
            if np.any(parameters[0] == 0) and len(parameters) == 1:
                refuse(f"a draw by {name} has no derivative where its parameter is 0")
            if least:
                _require_above_one(call(np.divide, as_array(parameters[0]), least))
            with np.errstate(all="ignore"):
                computed = call(model, np.array(drawn), *map(np.array, parameters), *parameters)
            return with_slots_of(drawn, computed)

        return handler


for _name, _row in _DISTRIBUTIONS.items():
    _define(_name, *_row)


_DISCRETE = "binomial negative_binomial multinomial poisson geometric logseries zipf"


@handles_each(*(method for name in _DISCRETE.split() for method in _methods(name)))
def _discrete(method: Any) -> Any:
    def handler(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if reaches_active((args, kwargs)):
            refuse(
                f"a draw by {method.__name__} is a whole number, so it has no derivative in an active parameter",
                "Its mean does vary, which a zero would hide. Use that mean, or a continuous draw about it.",
            )
        return method(self, *args, **kwargs)

    return handler


def _shares(generator: Any, shapes: Any, size: Any) -> Any:
    """Draws from gamma distributions along a last axis, each over their sum."""
    drawn = generator.standard_gamma(shapes, (*size, shapes.shape[-1]))
    return drawn / drawn.sum(-1, keepdims=True)


def _foreseen(method: Any, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What NumPy draws. The generator is left to give the same bits again."""
    is_legacy = isinstance(generator, RandomState)
    state = generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state
    drawn = method(generator, *args, **kwargs)
    generator.set_state(state) if is_legacy else setattr(generator.bit_generator, "state", state)
    return drawn


def _replayed(method: Any, generator: Any, shapes: Any, *args: Any) -> tuple[Any, Any]:
    """What NumPy draws, and the shares that the same bits give."""
    drawn = _foreseen(method, generator, *args)
    size = np.shape(drawn)[: -1 if method.__name__ == "dirichlet" else None]
    return drawn, call(_shares, generator, shapes, size)


@handles_each(*_methods("dirichlet"))
def _dirichlet(method: Any) -> Any:
    def handler(self: Any, /, alpha: Any, size: Any = None) -> Any:
        if is_inert([alpha]):
            return method(self, alpha, size)
        return with_slots_of(*_replayed(method, self, as_array(alpha), alpha, size))

    return handler


@handles_each(*_methods("beta"))
def _beta(method: Any) -> Any:
    def handler(self: Any, /, a: Any, b: Any, size: Any = None) -> Any:
        if is_inert([a, b]):
            return method(self, a, b, size)
        shapes = call(np.stack, call(np.broadcast_arrays, a, b), -1)
        # With both shapes small, NumPy draws by another method.
        if np.any(shapes.max(-1) <= 1):
            refuse("a draw from a beta distribution has no derivative where both shapes are 1 or less")
        drawn, shares = _replayed(method, self, shapes, a, b, size)
        return with_slots_of(drawn, shares[..., 0])

    return handler


def _correlated(normals: Any, mean: Any, cov: Any, method: str, is_legacy: bool) -> Any:
    if method == "cholesky":
        return mean + normals @ np.linalg.cholesky(cov).T
    if method == "eigh":
        values, vectors = np.linalg.eigh(cov)
    else:
        left, values, right = np.linalg.svd(cov)
        vectors = right.T if is_legacy else left
    return mean + normals @ (vectors * np.sqrt(np.abs(values))).T


@handles_each(*_methods("multivariate_normal"))
def _multivariate_normal(method: Any) -> Any:
    def handler(self: Any, /, mean: Any, cov: Any, *args: Any, **kwargs: Any) -> Any:
        if is_inert([mean, cov]):
            return method(self, mean, cov, *args, **kwargs)
        drawn, how = _foreseen(method, self, mean, cov, *args, **kwargs), kwargs.get("method", "svd")
        mean, cov = call(np.asarray, mean, float), call(np.asarray, cov, float)
        if how != "cholesky" and is_active(cov):
            values = np.linalg.eigvalsh(cov)
            if np.any(np.diff(values, prepend=0) <= _LEAST_GAP * values[-1]):
                refuse(
                    "this draw has no derivative, since its covariance is singular or has a repeated eigenvalue",
                    'Pass method="cholesky" to a Generator, or multiply standard normal draws by a factor yourself.',
                )
        normals = self.standard_normal(drawn.shape)
        return with_slots_of(drawn, call(_correlated, normals, mean, cov, how, isinstance(self, RandomState)))

    return handler


# These only move elements, to places that the shape alone decides.


def _places(array: Any) -> Any:
    return np.arange(array.size).reshape(array.shape)


def _gathered(array: Any, places: Any) -> Any:
    return kernels.get_item(call(np.ravel, array), places)


@handles_each(*_methods("shuffle"))
def _shuffler(method: Any) -> Any:
    def handler(self: Any, /, x: Any, *args: Any, **kwargs: Any) -> Any:
        if type(x) is list or is_inert([x]) or is_array(x) and x.dtype == object:
            return method(self, x, *args, **kwargs)
        if type(x) is not np.ndarray:
            return without_handler(method)(self, x, *args, **kwargs)
        method(self, places := _places(x), *args, **kwargs)
        return kernels.set_item(_gathered(x, places), x, ...)

    return handler


@handles_each(*_methods("permutation"), *_methods("permuted"), *_methods("choice"))
def _picker(method: Any) -> Any:
    general = without_handler(method)

    def handler(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not args or is_inert(args[:1]) or not is_inert((args[1:], kwargs)) or kwargs.get("out") is not None:
            return general(self, *args, **kwargs)
        array = base_view(as_array(args[0]))
        return _gathered(array, method(self, _places(array), *args[1:], **kwargs))

    return handler
