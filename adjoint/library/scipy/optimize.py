"""`scipy.optimize`. SciPy finds each solution, and the implicit function theorem gives its derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from adjoint.library.implicit import GENERIC_ONLY, as_tuple, follow_each, follow_system, gradient_of, like, slope_of
from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import variation
from adjoint.primitives.definitions import implements, seal
from adjoint.runtime.arrays.solvers import CLOSE, JUMP, Solution, solve
from adjoint.runtime.derivatives.rule_calls import shows_active
from adjoint.support.errors import UnsupportedError

_BRACKETING = optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder, optimize.toms748
_ITERATIVE = """newton root_scalar fsolve root fixed_point minimize minimize_scalar fminbound brent golden fmin
    fmin_cg fmin_bfgs fmin_ncg fmin_l_bfgs_b fmin_tnc fmin_slsqp fmin_cobyla least_squares leastsq curve_fit lsq_linear
    nnls linprog brute basinhopping differential_evolution dual_annealing shgo direct newton_krylov anderson broyden1
    broyden2 fmin_powell diagbroyden excitingmixing linearmixing"""

seal(GENERIC_ONLY, *_BRACKETING, *(getattr(optimize, name) for name in _ITERATIVE.split()))


def solved(solver: Any, model: Any, /, *args: Any, **options: Any) -> tuple[Any, Any]:
    """The solution, of the type of `model`, and all that the solver gives."""
    if options.get("callback") is not None:
        intrinsics.decline()
    return intrinsics.run_as_is((model, None), solve, solver, model, *args, **options)


def callback(function: Any, args: Any, model: Any) -> Any:
    return lambda x: like(model, intrinsics.call_again(function, x, *as_tuple(args)))


def root_of(residual: Any, x: Any, follow: Any = follow_each) -> Any:
    return follow(residual, x, intrinsics.derivative_order(residual(x)))


def _flag(result: Any, name: str) -> bool:
    return intrinsics.run_as_is(False, bool, intrinsics.run_as_is(None, getattr, result, name))  # type: ignore[no-any-return]


def _part(result: Any, k: int) -> Any:
    return intrinsics.run_as_is(None, tuple.__getitem__, result, k)


def _root_result(result: Any, x: Any) -> Any:
    return Solution(result, root=x, converged=_flag(result, "converged"))


def _refuse_jump(residual: Any, x: Any, a: Any, b: Any) -> None:
    """An active value may move a change of sign through a comparison alone, which the residual's slope hides."""
    value = residual(x)
    if not intrinsics.derivative_order(value) and shows_active(residual):
        if abs(value) > CLOSE * max(abs(residual(like(x, a))), abs(residual(like(x, b)))):
            raise UnsupportedError(*JUMP)


def _define_bracketing(solver: Any) -> None:
    @implements(solver)
    def bracketing(f: Any, a: Any, b: Any, args: Any = (), *, full_output: bool = False, **options: Any) -> Any:
        model = np.float64(0) if solver is optimize.toms748 else 0.0
        x, result = solved(solver, model, f, a, b, args, full_output=full_output, **options)
        _refuse_jump(callback(f, args, x), x, a, b)
        x = root_of(callback(f, args, x), x)
        return (x, _root_result(_part(result, 1), x)) if full_output else x


for _solver in _BRACKETING:
    _define_bracketing(_solver)


def _start(x0: Any) -> Any:
    x0 = np.asarray(x0)
    return np.asarray(x0, np.result_type(x0, np.float64))


@implements(optimize.newton)
def newton(func: Any, x0: Any, fprime: Any = None, args: Any = (), *, full_output: bool = False, **options: Any) -> Any:
    model = _start(x0)[()]
    if full_output and model.ndim:
        intrinsics.decline()
    x, result = solved(optimize.newton, model, func, x0, fprime, args, full_output=full_output, **options)
    x = root_of(callback(func, tuple(args), x), x)
    return (x, _root_result(_part(result, 1), x)) if full_output else x


@implements(optimize.root_scalar)
def root_scalar(f: Any, args: Any = (), method: Any = None, bracket: Any = None, **options: Any) -> Any:
    model = 0.0 if bracket is not None else _start(options.get("x0", 0.0))[()]
    x, result = solved(optimize.root_scalar, model, f, args, method, bracket, **options)
    gives_slope = options.get("fprime") is True or options.get("fprime2") is True
    residual = callback(_first(f) if gives_slope else f, args, x)
    if bracket is not None:
        _refuse_jump(residual, x, bracket[0], bracket[1])
    return _root_result(result, root_of(residual, x))


def _first(function: Any) -> Any:
    return lambda *args: function(*args)[0]


@implements(optimize.fsolve)
def fsolve(func: Any, x0: Any, args: Any = (), fprime: Any = None, full_output: Any = 0, **options: Any) -> Any:
    x, result = solved(optimize.fsolve, np.zeros(0), func, x0, args, fprime, full_output, **options)
    residual = callback(func, args, x)
    x = root_of(residual, x, follow_system)
    if not intrinsics.static(full_output):
        return x
    status = intrinsics.run_as_is(0, int, _part(result, 2))
    report = Solution(intrinsics.run_as_is(None, optimize.OptimizeResult, _part(result, 1)), fvec=residual(x))
    return x, report, status, _part(result, 3)


@implements(optimize.root)
def root(fun: Any, x0: Any, args: Any = (), method: str = "hybr", jac: Any = None, **options: Any) -> Any:
    x, result = solved(optimize.root, np.zeros(0), fun, x0, args, method, jac, **options)
    residual = callback(_first(fun) if jac is True else fun, args, x)
    x = root_of(residual, x, follow_system)
    return Solution(result, x=x, fun=residual(x), success=_flag(result, "success"))


@implements(optimize.fixed_point)
def fixed_point(func: Any, x0: Any, args: Any = (), **options: Any) -> Any:
    x, _ = solved(optimize.fixed_point, _start(x0), func, x0, args, **options)
    step = callback(func, tuple(args), x)
    return root_of(lambda y: np.ravel(step(y.reshape(x.shape))) - y, x.flatten(), follow_system).reshape(x.shape)


def _least(objective: Any, x: Any, bounds: Any) -> Any:
    """A minimum of a function of one number: where its slope is zero, or the bound that stops it."""
    slope = slope_of(objective)
    if bounds is None:
        return follow_each(slope, x, intrinsics.derivative_order(objective(x)), problem="minimum")
    low, high = float(bounds[0]), float(bounds[1])
    order = intrinsics.derivative_order(objective(x), low, high)
    nearest = low if x - low < high - x else high
    if order and abs(x - nearest) < CLOSE * (1 + abs(x)) and slope(like(x, nearest)) * (x - nearest) > 0:
        return like(x, x + variation(nearest))
    return follow_each(slope, x, order, problem="minimum")


@implements(optimize.minimize_scalar)
def minimize_scalar(fun: Any, bracket: Any = None, bounds: Any = None, args: Any = (), **options: Any) -> Any:
    x, result = solved(optimize.minimize_scalar, np.float64(0), fun, bracket, bounds, args, **options)
    objective = callback(fun, args, x)
    x = _least(objective, x, bounds)
    return Solution(result, x=x, fun=objective(x), success=_flag(result, "success"))


@implements(optimize.fminbound)
def fminbound(func: Any, x1: Any, x2: Any, args: Any = (), *, xtol: float = 1e-5, maxfun: int = 500) -> Any:
    x, _ = solved(optimize.fminbound, np.float64(0), func, x1, x2, args, xtol, maxfun)
    return _least(callback(func, args, x), x, (x1, x2))


@implements(optimize.minimize)
def minimize(
    fun: Any, x0: Any, args: Any = (), method: Any = None, jac: Any = None, *, tol: Any = None, options: Any = None
) -> Any:
    x, result = solved(optimize.minimize, np.zeros(0), fun, x0, args, method, jac, tol=tol, options=options)
    objective = callback(_first(fun) if jac is True else fun, args, 0.0)
    x = follow_system(gradient_of(objective), x, intrinsics.derivative_order(objective(x)), problem="minimum")
    return Solution(result, x=x, fun=objective(x), success=_flag(result, "success"))
