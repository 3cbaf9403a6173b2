"""SciPy's adaptive integrals. They give the values, and Leibniz's rule the derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import LowLevelCallable, integrate

from adjoint.generic.core.calls import call
from adjoint.generic.core.refusals import refuse, refuse_call
from adjoint.generic.core.slots import attach, slots_of
from adjoint.generic.core.tables import kernels
from adjoint.generic.solvers.callbacks import Callbacks
from adjoint.generic.solvers.entries import as_tuple, finishes
from adjoint.generic.solvers.linearization import unrewritten
from adjoint.generic.solvers.quadrature import Quadrature
from adjoint.generic.solvers.vectors import as_vector, shaped_like

_WEIGHTS = {
    "cos": lambda t, a, b, w: np.cos(w * t),
    "sin": lambda t, a, b, w: np.sin(w * t),
    "alg": lambda t, a, b, w: (t - a) ** w[0] * (b - t) ** w[1],
    "alg-loga": lambda t, a, b, w: (t - a) ** w[0] * (b - t) ** w[1] * np.log(t - a),
    "alg-logb": lambda t, a, b, w: (t - a) ** w[0] * (b - t) ** w[1] * np.log(b - t),
    "alg-log": lambda t, a, b, w: (t - a) ** w[0] * (b - t) ** w[1] * np.log(t - a) * np.log(b - t),
}


def _integral(callbacks: Callbacks, integrand: Any, limits: Any, options: Any, model: Any, least: float = 0.0) -> Any:
    """A real vector, and about the integral of its magnitude. `options` are those of `quad`."""
    a, b = (shaped_like(0.0, as_vector(limit)) for limit in call(list, limits))
    low, high = (a, b) if a <= b else (b, a)
    weight, points, variable = options.get("weight"), options.get("points"), options.get("wvar")
    if weight is not None and weight not in _WEIGHTS:
        refuse(f"an integral with the weight {weight!r} has no derivative", "Subtract the singularity yourself.")
    weighting = _WEIGHTS.get(weight)
    weighted = (lambda t: integrand(t) * weighting(t, low, high, variable)) if weighting else integrand
    inner = [] if points is None or weight else kernels.method(as_vector(points), "tolist")()
    edges = [low, *sorted(point for point in inner if low < point < high), high]
    quadrature = Quadrature(callbacks, weighted, len(as_vector(model)), np.iscomplexobj(model))
    parts = [quadrature.between(*pair, least if len(edges) == 2 else 0.0) for pair in zip(edges, edges[1:])]
    total = parts[0] if len(parts) == 1 else call(sum, parts)
    return total if a <= b else call(np.negative, total), quadrature.magnitudes[0]


def _finish(callbacks: Callbacks, result: Any, given: Any, integrand: Any, limits: Any, options: Any) -> Any:
    if isinstance(getattr(given, "func", None), LowLevelCallable):
        refuse_call("a LowLevelCallable")
    value, error = as_vector(result[0]).copy(), abs(result[1])
    total, magnitude = _integral(callbacks, integrand, limits, options, result[0], np.max(np.abs(value), initial=0))
    if not np.all(np.abs(total - value) <= 1e-6 * magnitude + 10 * error):
        refuse("this integral converges too slowly to be differentiated", "Remove the singularity by a substitution.")
    return shaped_like(result[0], attach(value, slots_of(total))), *result[1:]


@finishes(integrate.quad, integrate.quad_vec)
def _quad(callbacks: Callbacks, result: Any, given: Any) -> Any:
    f, args = given.func if hasattr(given, "func") else given.f, as_tuple(given.args)
    return _finish(callbacks, result, given, (lambda t: f(t, *args)) if args else f, (given.a, given.b), vars(given))


def _nested(callbacks: Callbacks, result: Any, given: Any, ranges: list[Any], options: list[Any]) -> Any:
    """The ranges and options of each variable, innermost first, may be functions of those further out and `args`."""

    def over(count: int, outer: tuple[Any, ...]) -> tuple[Any, Any, Any]:
        limits, chosen = (
            callbacks.again(rows[count], *outer) if callable(rows[count]) else rows[count] for rows in (ranges, options)
        )
        f = unrewritten(lambda *outer: _integral(callbacks, *over(count - 1, outer), 0.0)[0]) if count else given.func
        return lambda t: f(t, *outer), limits, chosen

    return _finish(callbacks, result, given, *over(len(ranges) - 1, tuple(given.args or ())))


@finishes(integrate.nquad)
def _nquad(callbacks: Callbacks, result: Any, given: Any) -> Any:
    options = given.opts if isinstance(given.opts, list | tuple) else [given.opts or {}] * len(given.ranges)
    return _nested(callbacks, result, given, list(given.ranges), list(options))


def _limits(low: Any, high: Any, count: int) -> Any:
    return lambda *outer: [limit(*outer[:count][::-1]) if callable(limit) else limit for limit in (low, high)]


@finishes(integrate.dblquad, integrate.tplquad)
def _multiple(callbacks: Callbacks, result: Any, given: Any) -> Any:
    ranges = [_limits(given.qfun, given.rfun, 2)] if hasattr(given, "qfun") else []
    ranges += [_limits(given.gfun, given.hfun, 1), (given.a, given.b)]
    return _nested(callbacks, result, given, ranges, [{}] * len(ranges))
