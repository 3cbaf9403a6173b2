"""`implicit`, which gives a solver the derivative of the equation that it solves."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from adjoint.library.implicit import GENERIC_ONLY, follow_each, like
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements, seal
from adjoint.runtime.arrays.solvers import solve_implicitly

Function = Callable[..., Any]


def implicit(residual: Function) -> Callable[[Function], Function]:
    """A decorator for a solver, which is then never differentiated.

    `y = solve(*args)` has the derivatives that keep `residual(y, *args)` at zero. `y` is a float, an array or a
    structure of them, and the residual has as many elements.
    """
    if not callable(residual):
        raise TypeError(f"the residual must be a function, not {type(residual).__name__!r}")

    def decorate(solve: Function) -> Function:
        if not callable(solve):
            raise TypeError(f"what implicit decorates must be a function, not {type(solve).__name__!r}")

        def solved(*args: Any, **kwargs: Any) -> Any:
            return solve_implicitly(residual, solve, *args, **kwargs)

        return functools.update_wrapper(solved, solve)

    return decorate


seal(GENERIC_ONLY, solve_implicitly)


@implements(solve_implicitly)
def _solve_for_float(residual: Any, solve: Any, /, *args: Any) -> Any:
    """Typed code takes one equation in numbers, whose copies the solver cannot tell from the originals."""
    for arg in args:
        if not isinstance(arg, int | float):
            intrinsics.decline()
    y = intrinsics.stop_gradient(solve(*intrinsics.stop_gradient(args)))
    if not isinstance(y, float):
        intrinsics.decline()

    def at(y: Any) -> Any:
        return like(y, intrinsics.call_again(residual, y, *args))

    return follow_each(at, y, intrinsics.derivative_order(at(y)), problem="equation")
