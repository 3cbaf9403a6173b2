"""Run-time helpers for the definitions of SciPy's solvers. None of them has a derivative."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from adjoint.support.errors import UnsupportedError

# A point counts as a solution if Newton's method would move it by less than this, relative to 1 + |x|.
CLOSE = 1e-3
NO_ROOT = "a solver stopped at a point that is no regular solution, so its derivative is NaN"
JUMP = (
    "the function jumps where it changes sign, so that place has no derivative as a root",
    "Solve for a continuous function, such as the difference of the two sides of the comparison.",
)
NO_MINIMUM = (
    "this minimum has no derivative: it is at a kink or not isolated, or the solver stopped short of it",
    "Make the function smooth there, or tighten the tolerance.",
)


def singular(name: str) -> tuple[str, str]:
    return (
        f"the result of {name} has no derivative: the residual's Jacobian there is singular, or too ill-conditioned",
        "State equations that determine the solution, each of them once.",
    )


def unsolved(name: str) -> tuple[str, str]:
    return (
        f"the result of {name} is no solution: the residual there is not near zero",
        "Check that the residual states the equation that is solved, and that the solver converges.",
    )


def solve_implicitly(residual: Any, solve: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What a function under `adjoint.implicit` calls."""
    return solve(*args, **kwargs)


def ignore(*args: Any, **kwargs: Any) -> None:
    """Takes the place of `print` in the extra calls of a callback."""


def solve(solver: Callable[..., Any], like: Any, /, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    """A solver's solution, with the class, dtype and rank of `like`, and its whole result."""
    result = solver(*args, **kwargs)
    found = result[0] if isinstance(result, tuple) else result
    found = np.asarray(found.get("root", found.get("x")) if isinstance(found, dict) else found)
    if not np.can_cast(found.dtype, np.result_type(like), "same_kind") or found.ndim != np.ndim(like):
        raise UnsupportedError(
            f"{solver.__name__} found a solution of another dtype or rank than its starting point",
            "Give the starting point the dtype and shape of the solution.",
        )
    if solver.__name__ == "root" and np.size(result.fun) != found.size:
        raise UnsupportedError("root has no derivative for more equations than unknowns", "Use minimize.")
    return (found.astype(like.dtype) if isinstance(like, np.ndarray) else type(like)(found)), result


def _if_solved(gain: Any, step: Any, x: Any, problem: str) -> Any:
    """`problem` is "root", "minimum" or "equation"; modules that were saved earlier pass True for a minimum.

    At a kink the slope need not depend on what moves the minimum, and then no NaN would reach the derivative.
    """
    solved = np.abs(step) <= CLOSE * (1 + np.abs(x))
    if not np.all(solved):
        if problem in ("minimum", True):
            raise UnsupportedError(*NO_MINIMUM)
        if problem == "equation":
            raise UnsupportedError(*(unsolved if np.all(np.isfinite(gain)) else singular)("the solver"))
        warnings.warn(NO_ROOT, RuntimeWarning, stacklevel=2)
    return np.where(solved, gain, np.nan)


def newton_factor(slope: Any, residual: Any, x: Any, problem: str) -> Any:
    """What turns a change of each residual into a change of its solution."""
    with np.errstate(all="ignore"):
        return _if_solved(np.reciprocal(slope), np.divide(residual, slope), x, problem)[()]


def newton_matrix(jacobian: Any, residual: Any, x: Any, problem: str) -> Any:
    try:
        inverse = np.linalg.inv(jacobian)
    except np.linalg.LinAlgError:
        inverse = np.full_like(jacobian, np.nan)
    step = np.max(np.abs(inverse @ residual), initial=0)
    return _if_solved(inverse, step, np.max(np.abs(x), initial=0), problem)


class Solution:
    """Stands for SciPy's result object in differentiated code. Its own attributes have derivatives."""

    def __init__(self, result: Any, **tracked: Any) -> None:
        self.result = result
        for name, value in tracked.items():
            setattr(self, name, value)

    def __getattr__(self, name: str) -> Any:
        return untracked(self.result, name)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __repr__(self) -> str:
        return repr(self.result)


def untracked(result: Any, name: str) -> Any:
    """A count, flag or message of a result object."""
    value = getattr(result, name)
    if not isinstance(value, str | type(None)) and np.asarray(value).dtype.kind not in "biu":
        raise UnsupportedError(
            f"`{name}` of a solver's result has no derivative", "Compute it from the solution, which has one."
        )
    return value
