"""Gives a solution that was found without derivatives those of the implicit function theorem.

The solution takes steps of Newton's method with a frozen Jacobian, in which only the residual's variation counts. Its
value therefore stays as it is, and each step makes one more order of derivative exact.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.ir.operations import Role
from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import scale, variation
from adjoint.primitives.definitions import typed_call
from adjoint.rules.linear import product
from adjoint.runtime.arrays.solvers import newton_factor, newton_matrix
from adjoint.runtime.derivatives.questions import derivative_order

typed_call(Role.DISCARDS, derivative_order, newton_factor, newton_matrix)

GENERIC_ONLY = 'Only generic code differentiates this call. Use backend="auto".'


def like(model: Any, value: Any) -> Any:
    """A value with the class, dtype and shape of another. The callback that gave it may be dynamic."""
    if not isinstance(model, np.ndarray):
        return type(model)(value if isinstance(value, type(model)) else _only(model, value))
    result = np.empty(model.shape, model.dtype)
    result[...] = value
    return result


def _only(model: Any, value: Any) -> Any:
    return like(np.zeros(1, np.result_type(model)), value)[0]


def as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def _ones(x: Any) -> Any:
    return np.ones_like(x) if isinstance(x, np.ndarray) else 1.0


def _along(function: Any, x: Any, direction: Any) -> tuple[Any, Any]:
    value, _, (slope,) = intrinsics.push_forward(
        function, lambda given: (function(given[0]), None), (x,), ((direction,),)
    )
    return value, slope


def slope_of(function: Any) -> Any:
    """The derivative of a function that acts on each element apart."""
    return lambda x: _along(function, x, _ones(x))[1]


def gradient_of(function: Any) -> Any:
    return lambda x: intrinsics.pull_back(function, lambda given: (function(given[0]), None), (x,), (1.0,))[2][0][0]


def follow_each(residual: Any, x: Any, order: int, problem: str = "root") -> Any:
    """`x`, where each element of `residual(x)` is zero and depends on that element of `x` alone."""
    if order:
        value, slope = _along(residual, x, _ones(x))
        factor = newton_factor(slope, value, x, problem)
        for _ in range(order):
            x = like(x, x - scale(factor, variation(residual(x))))
    return x


def bracketed_root(solver: Any, f: Any, a: Any, b: Any, args: Any, keywords: Any, options: Any) -> Any:
    """What `solver(f, a, b, args, **options)` finds, where `f(x, *args, **keywords)` is zero."""
    x = intrinsics.run_as_is(0.0, float, intrinsics.run_as_is(None, solver, f, a, b, args, **options))

    def residual(x: float) -> Any:
        return like(0.0, intrinsics.call_again(lambda: f(x, *args, **keywords)))

    return follow_each(residual, x, intrinsics.derivative_order(residual(x)))


def follow_system(residual: Any, x: Any, order: int, problem: str = "root") -> Any:
    """The vector `x`, where `residual(x)` is zero."""
    if order:
        jacobian, value = np.empty((len(x), len(x)), x.dtype), x
        for k in range(len(x)):
            direction = np.zeros_like(x)
            direction[k] = 1
            value, jacobian[:, k] = _along(residual, x, direction)
        inverse = newton_matrix(jacobian, value, x, problem)
        for _ in range(order):
            x = x - product(inverse, variation(residual(x))[:, None])[:, 0]
    return x
