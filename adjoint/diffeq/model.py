"""The user's problem, checked, in the form that the solvers take: the state is a flat array, and time a float."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import adjoint as ad

_WRONG_SHAPE = "{} must return the shape {}, but at t = {:.6g} it returns {}"


class SolverError(ad.AdjointError, RuntimeError):
    """A solve cannot go on: its state is no longer finite, or its steps get nowhere."""

    __module__ = "adjoint.diffeq"


class Model(NamedTuple):
    """All that a solution depends on, besides its initial state and its times."""

    drift: Any
    diffusion: Any
    args: tuple[Any, ...]
    shape: tuple[int, ...]

    def shaped(self, y: Any) -> Any:
        """A flat state as the user has it."""
        return y.reshape(self.shape) if len(self.shape) > 1 else y if self.shape else y[0]

    def call(self, function: Any, t: float, y: Any) -> Any:
        """The result is new memory in the dtype of the state, even if the function fills one buffer each time."""
        result = np.asarray(function(t, self.shaped(y), *self.args))
        if result.dtype.kind not in ("biufc" if y.dtype.kind == "c" else "biuf"):
            raise TypeError(f"the state has dtype {y.dtype}, and a function returns {result.dtype} for it")
        return result.astype(y.dtype, order="C")

    def slope(self, t: float, y: Any) -> Any:
        name = "f" if self.diffusion is None else "the drift"
        return _flat(name, self.call(self.drift, t, y), self.shape, t)

    def noise(self, t: float, y: Any, sources: int | None) -> Any:
        """The diffusion: a vector for diagonal noise, or a matrix with a column for each of the `sources`."""
        result = self.call(self.diffusion, t, y)
        if sources is None:
            return _flat("the diffusion, with diagonal noise,", result, self.shape, t)
        return _flat("the diffusion, with general noise,", result, (*self.shape, sources), t).reshape(len(y), sources)


def _flat(name: str, result: Any, shape: tuple[int, ...], t: float) -> Any:
    if result.shape != shape:
        raise ValueError(_WRONG_SHAPE.format(name, shape, t, result.shape))
    return result if result.ndim == 1 else result.ravel()


def _require_sorted(times: Any) -> None:
    for k in range(len(times)):
        if not math.isfinite(times[k]):
            raise ValueError(f"ts must be finite, but ts[{k}] is {times[k]}")
        if k and (times[k] < times[k - 1] if times[-1] >= times[0] else times[k] > times[k - 1]):
            raise ValueError(f"ts must be sorted, but ts[{k}] = {times[k]:.6g} follows {times[k - 1]:.6g}")


def prepare(drift: Any, diffusion: Any, y0: Any, ts: Any, args: Any) -> tuple[Model, Any, Any]:
    """The model, the flat initial state and the times."""
    if not isinstance(args, tuple | list):
        raise TypeError("args must be a tuple; for one argument, write args=(value,)")
    y, times = np.asarray(y0), np.array(ts, np.float64)
    if y.dtype.kind not in "biufc":
        raise TypeError("y0 must be a number or an array of numbers")
    if times.ndim != 1 or len(times) == 0:
        raise ValueError("ts must be a sequence of times, of which the first is that of y0")
    _require_sorted(ad.stop_gradient(times))
    flat = y.astype(y.dtype if y.dtype.kind in "fc" else np.float64, order="C").ravel()
    require_finite(flat, times[0], "Check y0.")
    return Model(drift, diffusion, tuple(args), y.shape), flat, times


def is_same(t: float, other: float) -> bool:
    return bool(ad.stop_gradient(t - other) == 0)


def positive(name: str, value: Any) -> float:
    """An option of a solver, which has no derivative."""
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}")
    return float(ad.stop_gradient(value))


def require_finite(y: Any, t: float, advice: str) -> None:
    if not np.isfinite(y).all():
        raise SolverError(f"the state is NaN or infinite at t = {t:.6g}", advice)
