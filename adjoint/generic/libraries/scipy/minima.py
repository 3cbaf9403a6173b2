"""The minimizers, fits and linear programs of `scipy.optimize`. Each row states an objective and its constraints."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from adjoint.generic.core.calls import call
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.tables import runs_as_is
from adjoint.generic.solvers.callbacks import Callbacks
from adjoint.generic.solvers.entries import as_tuple, completed, finishes
from adjoint.generic.solvers.minima import Constraint, minimum_of

# Of the squared residual.
_LOSSES: dict[str, Any] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * np.sqrt(1 + z),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1)) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


def _pairs(bounds: Any) -> list[Constraint]:
    """For a `Bounds`, or a pair of limits for each unknown, in which None or NaN stands for no limit."""
    if bounds is None or isinstance(bounds, optimize.Bounds):
        return [] if bounds is None else [(None, bounds.lb, bounds.ub)]
    pairs = [call(list, pair) for pair in bounds]
    low, high = (
        [call(np.ravel, missing if pair[k] is None or pair[k] != pair[k] else pair[k]) for pair in pairs]
        for k, missing in enumerate((-np.inf, np.inf))
    )
    return [(None, low, high)] if pairs else []


def _box(bounds: Any) -> list[Constraint]:
    """For a `Bounds`, or all the lower limits and all the upper ones."""
    low, high = (bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else call(list, bounds)
    return [(None, low, high)] if np.isfinite(low).any() or np.isfinite(high).any() else []


def _times(matrix: Any) -> Any:
    return lambda x: (matrix if hasattr(matrix, "shape") else np.array(matrix)) @ x


def _bound(function: Any, args: Any, first: Any = False) -> Any:
    """With `first`, the function also returns its slope."""
    return (lambda x: function(x, *args)[0]) if first else lambda x: function(x, *args)


def _constraint(given: Any) -> Constraint:
    if isinstance(given, dict):
        return _bound(given["fun"], given.get("args", ())), 0.0, 0.0 if given["type"].lower() == "eq" else np.inf
    if isinstance(given, optimize.Bounds):
        return None, given.lb, given.ub
    return _times(given.A) if isinstance(given, optimize.LinearConstraint) else given.fun, given.lb, given.ub


def _constraints(given: Any) -> list[Constraint]:
    return [] if given is None else list(map(_constraint, given if isinstance(given, list | tuple) else [given]))


def _finish(callbacks: Callbacks, result: Any, objective: Any, constraints: list[Constraint]) -> Any:
    """The result is an `OptimizeResult`, a tuple that starts with the minimum and its value, or the minimum alone."""
    if isinstance(result, dict):
        return completed(result, dict(zip(("x", "fun"), minimum_of(callbacks, objective, result["x"], constraints))))
    if isinstance(result, tuple):
        return completed(result, dict(enumerate(minimum_of(callbacks, objective, result[0], constraints))))
    return minimum_of(callbacks, objective, result, constraints)[0]


@finishes(optimize.minimize)
def _minimize(callbacks: Callbacks, result: Any, given: Any) -> Any:
    method = given.method.lower() if isinstance(given.method, str) else None
    # SciPy warns of what a method cannot take, and goes on without it.
    is_free = method in ("cg", "bfgs", "newton-cg", "dogleg", "trust-ncg", "trust-exact", "trust-krylov")
    is_boxed = is_free or method in ("nelder-mead", "powell", "l-bfgs-b", "tnc")
    constraints = ([] if is_free else _pairs(given.bounds)) + ([] if is_boxed else _constraints(given.constraints))
    return _finish(callbacks, result, _bound(given.fun, as_tuple(given.args), given.jac is True), constraints)


@finishes(optimize.minimize_scalar)
def _minimize_scalar(callbacks: Callbacks, result: Any, given: Any) -> Any:
    bounds = _pairs(None if given.bounds is None else [given.bounds])
    return _finish(callbacks, result, _bound(given.fun, as_tuple(given.args)), bounds)


@finishes(optimize.fminbound)
def _fminbound(callbacks: Callbacks, result: Any, given: Any) -> Any:
    return _finish(callbacks, result, _bound(given.func, given.args), [(None, given.x1, given.x2)])


@finishes(*(getattr(optimize, name) for name in "brent golden fmin fmin_powell fmin_cg fmin_bfgs fmin_ncg".split()))
def _unconstrained(callbacks: Callbacks, result: Any, given: Any) -> Any:
    objective = _bound(given.func if hasattr(given, "func") else given.f, as_tuple(given.args))
    if isinstance(result, tuple) and not given.full_output:
        return completed(result, {0: _finish(callbacks, result[0], objective, [])})
    return _finish(callbacks, result, objective, [])


@finishes(optimize.fmin_l_bfgs_b, optimize.fmin_tnc)
def _boxed(callbacks: Callbacks, result: Any, given: Any) -> Any:
    objective = _bound(given.func, given.args, given.fprime is None and not given.approx_grad)
    x, value = minimum_of(callbacks, objective, result[0], _pairs(given.bounds))
    return completed(result, {0: x} if hasattr(given, "maxCGit") else {0: x, 1: value})


@finishes(optimize.fmin_slsqp)
def _slsqp(callbacks: Callbacks, result: Any, given: Any) -> Any:
    groups = ([*given.eqcons, given.f_eqcons], 0.0), ([*given.ieqcons, given.f_ieqcons], np.inf)
    constraints = [(_bound(f, given.args), 0.0, high) for group, high in groups for f in group if f is not None]
    return _finish(callbacks, result, _bound(given.func, given.args), _pairs(given.bounds) + constraints)


@finishes(optimize.fmin_cobyla)
def _cobyla(callbacks: Callbacks, result: Any, given: Any) -> Any:
    args = given.args if given.consargs is None else given.consargs
    constraints = [(_bound(f, args), 0.0, np.inf) for f in ([given.cons] if callable(given.cons) else given.cons)]
    return _finish(callbacks, result, _bound(given.func, given.args), constraints)


@finishes(optimize.differential_evolution, optimize.dual_annealing, optimize.shgo, optimize.direct)
def _global(callbacks: Callbacks, result: Any, given: Any) -> Any:
    if np.any(getattr(given, "integrality", None)):
        refuse("a minimum over integers has no derivative", "Fix the integers, and minimize over the rest.")
    constraints = _pairs(given.bounds) + _constraints(getattr(given, "constraints", None))
    return _finish(callbacks, result, _bound(given.func, given.args or ()), constraints)


@finishes(optimize.brute)
def _brute(callbacks: Callbacks, result: Any, given: Any) -> Any:
    f, args = given.func, given.args
    if given.finish is None:
        refuse("the best point of a grid has no derivative as a minimum", "Leave `finish` as it is.")
    return _finish(callbacks, result, lambda x: f(np.ravel(x), *args), [])


@finishes(optimize.basinhopping)
def _basinhopping(callbacks: Callbacks, result: Any, given: Any) -> Any:
    local = given.minimizer_kwargs or {}
    objective = _bound(given.func, as_tuple(local.get("args", ())), local.get("jac") is True)
    return _finish(callbacks, result, objective, _pairs(local.get("bounds")) + _constraints(local.get("constraints")))


def _fit(callbacks: Callbacks, residuals: Any, x: Any, constraints: list[Constraint], options: Any = None) -> Any:
    """The minimum of half the sum of squares, the residuals there, and that sum. `options` may name another loss."""
    loss, scale = (options or {}).get("loss", "linear"), (options or {}).get("f_scale", 1.0)
    if callable(loss):
        refuse("a fit with a loss function of your own has no derivative", "Name a loss, or use minimize.")
    rho, offset = _LOSSES[loss], 2.0 * (loss == "soft_l1")

    def cost(x: Any) -> Any:
        if loss == "linear":
            return 0.5 * np.sum(np.square(residuals(x)))
        return 0.5 * scale**2 * np.sum(rho(np.square(np.divide(residuals(x), scale))) - offset)

    x, value = minimum_of(callbacks, cost, x, constraints)
    return x, callbacks.again(residuals, x), value


@finishes(optimize.least_squares)
def _least_squares(callbacks: Callbacks, result: Any, given: Any) -> Any:
    f, args, kwargs = given.fun, given.args, given.kwargs or {}
    found = _fit(callbacks, lambda x: f(x, *args, **kwargs), result.x, _box(given.bounds), vars(given))
    return completed(result, dict(zip(("x", "fun", "cost"), found)))


def _with_report(result: Any, x: Any, residuals: Any) -> Any:
    """MINPACK's tuple, whose third item may be a dict with the residuals."""
    if len(result) > 2:
        completed(result[2], {"fvec": residuals})
    return completed(result, {0: x}, exempt=(2,))


@finishes(optimize.leastsq)
def _leastsq(callbacks: Callbacks, result: Any, given: Any) -> Any:
    return _with_report(result, *_fit(callbacks, _bound(given.func, as_tuple(given.args)), result[0], [])[:2])


@finishes(optimize.curve_fit)
def _curve_fit(callbacks: Callbacks, result: Any, given: Any) -> Any:
    f, points, sigma, data = given.f, given.xdata, given.sigma, call(np.asarray, given.ydata, float)
    points = call(np.asarray, points, float) if isinstance(points, list | tuple | np.ndarray) else points
    sigma = call(np.asarray, 1.0 if sigma is None else sigma, float)
    if given.nan_policy == "omit":
        kept = ~(np.isnan(data) | np.isnan(points).reshape(-1, len(data)).any(0))
        points, data = call(lambda: (points[..., kept], data[kept]))
        sigma = call(lambda: sigma[np.ix_(*[kept] * sigma.ndim)]) if np.size(sigma) > 1 else sigma
    factor = call(np.linalg.cholesky, sigma) if np.ndim(sigma) == 2 and np.size(sigma) > 1 else None

    def residuals(x: Any) -> Any:
        misses = f(points, *x) - data
        return misses / np.ravel(sigma) if factor is None else np.linalg.solve(factor, misses)

    return _with_report(result, *_fit(callbacks, residuals, result[0], _box(given.bounds), given.kwargs)[:2])


def _linear_residuals(given: Any) -> Any:
    product, right = _times(given.A), given.b
    return lambda x: product(x) - np.ravel(right)


@finishes(optimize.lsq_linear)
def _lsq_linear(callbacks: Callbacks, result: Any, given: Any) -> Any:
    found = _fit(callbacks, _linear_residuals(given), result.x, _box(given.bounds))
    return completed(result, dict(zip(("x", "fun", "cost"), found)))


@finishes(optimize.nnls)
def _nnls(callbacks: Callbacks, result: Any, given: Any) -> Any:
    x, residuals, _ = _fit(callbacks, _linear_residuals(given), result[0], [(None, 0.0, np.inf)])
    return completed(result, {0: x, 1: call(np.linalg.norm, residuals)})


# It returns indices, which a small change leaves as they are.
runs_as_is(optimize.linear_sum_assignment)


@finishes(optimize.linprog)
def _linprog(callbacks: Callbacks, result: Any, given: Any) -> Any:
    if result.x is None:
        return result
    if np.any(given.integrality):
        refuse("a minimum over integers has no derivative", "Fix the integers, and minimize over the rest.")
    bounds = (0.0, None) if given.bounds is None or not len(given.bounds) else given.bounds
    constraints, costs = _pairs([bounds] if np.ndim(bounds[0]) == 0 else bounds), given.c
    slacks = {}
    for name, matrix, limit in (("slack", given.A_ub, given.b_ub), ("con", given.A_eq, given.b_eq)):
        if matrix is not None and np.size(limit):
            constraints.append((_times(matrix), limit if name == "con" else -np.inf, limit))
            slacks[name] = constraints[-1]
    x, value = minimum_of(callbacks, lambda x: np.ravel(costs) @ x, result.x, constraints)
    computed = {name: call(lambda f, _, limit: np.ravel(limit) - f(x), *row) for name, row in slacks.items()}
    return completed(result, {"x": x, "fun": value, **computed})
