"""The root finders of `scipy.optimize`. Each row states the equation that SciPy has solved."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from adjoint.generic.core.calls import call
from adjoint.generic.solvers.callbacks import Callbacks
from adjoint.generic.solvers.entries import as_tuple, completed, finishes
from adjoint.generic.solvers.implicit import root_of
from adjoint.generic.solvers.vectors import with_derivatives

_QUASI_NEWTON = "newton_krylov anderson broyden1 broyden2 diagbroyden excitingmixing linearmixing".split()


def _reported(result: Any, root: Any) -> Any:
    """A root alone, or before a report that may hold it too."""
    if not isinstance(result, tuple):
        return root
    if isinstance(result[1], optimize.RootResults):
        result[1].root = with_derivatives(result[1].root, root)
    return result._replace(root=root) if hasattr(result, "_replace") else (root, *result[1:])


def _found(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


@finishes(optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder, optimize.toms748)
def _bracketing(callbacks: Callbacks, result: Any, given: Any) -> Any:
    f, args = given.f, as_tuple(given.args)
    return _reported(result, root_of(callbacks, lambda x: f(x, *args), _found(result), 1, (given.a, given.b)))


@finishes(optimize.newton)
def _newton(callbacks: Callbacks, result: Any, given: Any) -> Any:
    f, args, x = given.func, given.args, _found(result)
    return _reported(result, root_of(callbacks, lambda x: f(x, *args), x, np.size(x)))


@finishes(optimize.root_scalar)
def _root_scalar(callbacks: Callbacks, result: Any, given: Any) -> Any:
    f, args = given.f, as_tuple(given.args)
    gives_slope = any(flag and not callable(flag) for flag in (given.fprime, given.fprime2))
    bracket = None if given.bracket is None else given.bracket[:2]
    result.root = root_of(callbacks, lambda x: f(x, *args)[0] if gives_slope else f(x, *args), result.root, 1, bracket)
    return result


@finishes(optimize.fsolve)
def _fsolve(callbacks: Callbacks, result: Any, given: Any) -> Any:
    f, args = given.func, as_tuple(given.args)
    x = root_of(callbacks, lambda x: f(x, *args), _found(result))
    # At a root, the residual is constant.
    return (x, completed(result[1], {}, exempt=("fvec",)), *result[2:]) if given.full_output else x


@finishes(optimize.root)
def _root(callbacks: Callbacks, result: Any, given: Any) -> Any:
    f, args, gives_slope = given.fun, as_tuple(given.args), given.jac and not callable(given.jac)
    x = root_of(callbacks, lambda x: f(x, *args)[0] if gives_slope else f(x, *args), result.x)
    return completed(result, {"x": x}, exempt=("fun",))


@finishes(*(getattr(optimize, name) for name in _QUASI_NEWTON))
def _quasi_newton(callbacks: Callbacks, result: Any, given: Any) -> Any:
    return root_of(callbacks, given.F, result)


@finishes(optimize.fixed_point)
def _fixed_point(callbacks: Callbacks, result: Any, given: Any) -> Any:
    f, args = given.func, given.args
    return root_of(callbacks, lambda x: f(x, *args) - x, call(np.asarray, result) if type(result) is list else result)
