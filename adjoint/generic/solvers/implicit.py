"""The implicit function theorem under generic code.

A solution keeps its value, and takes steps of Newton's method with a frozen Jacobian in its derivatives alone. Each
step makes one more order exact.
"""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from adjoint.generic.core.recording import at_depth, depth
from adjoint.generic.core.refusals import fail, here, refuse
from adjoint.generic.core.slots import attach, copy_of, is_active, slots_now, slots_of
from adjoint.generic.core.tables import handles, kernels
from adjoint.generic.derivatives.inputs import leaves_of
from adjoint.generic.solvers.callbacks import Callbacks
from adjoint.generic.solvers.inverses import LARGEST_DENSE, LargeInverse, Operator, inverted, subtract_product
from adjoint.generic.solvers.linearization import Linearization, VectorFunction
from adjoint.generic.solvers.vectors import as_vector, flattened, shaped_like, unflattened
from adjoint.library.implicit import bracketed_root
from adjoint.runtime.arrays import solvers
from adjoint.support.errors import ActivityError, UnsupportedError
from adjoint.support.naming import public_name

# Two pairs of a problem and its advice.
Problems = tuple[tuple[str, str], tuple[str, str]]


def newton_steps(residual: VectorFunction, x: Any, value: Any, inverse: Operator) -> Any:
    """A copy of `x` with the derivatives that keep the residual constant. `value` is that at the constant `x`."""
    moved = x
    for order in range(depth()):
        value = residual(attach(x.copy(), slots_of(moved))) if order else value
        before, moved = slots_now(moved) if order else None, x.copy()
        targets = kernels.new_slots(moved)
        kernels.link(targets, before, 1.0)
        subtract_product(targets, inverse, slots_of(value))
    return moved


def _is_solved(linearization: Linearization, inverse: Operator, x: Any) -> bool:
    """For a large system, where a residual that rounding explains needs no solve."""
    value, size = linearization.value, 1 + np.max(np.abs(x))
    typical = np.max(np.abs(linearization.segment.apply(np.cos(np.arange(len(x)) ** 2.0), forward=False)))
    if np.max(np.abs(value)) <= (1e-13 if linearization.goes_forward else solvers.CLOSE) * typical * size:
        return True
    return bool(np.max(np.abs(inverse(value.copy(), True))) <= solvers.CLOSE * size)


def follow(residual: VectorFunction, x: Any, problems: Problems | None, blocks: int = 1) -> Any:
    """A copy of the float64 vector `x`, where the residual is zero, with the derivatives that keep it so.

    The system may consist of so many independent `blocks`. If it is singular or unsolved, the first or second of the
    `problems` is raised. Without them, the derivative is NaN and a warning says so.
    """
    x = x.copy()
    linearization = Linearization(residual, x)
    if len(linearization.value) != len(x):
        fail(ActivityError(f"the residual has {len(linearization.value)} real elements, and the solution {len(x)}"))
    if not len(x) or not (problems or linearization.is_varied):
        return x
    inverse: Operator
    if len(x) > LARGEST_DENSE * blocks:
        singular, unsolved = problems or (solvers.singular("a solver"), solvers.unsolved("a solver"))
        inverse = LargeInverse(linearization.segment, UnsupportedError(*singular, here()))
        if not _is_solved(linearization, inverse, x):
            refuse(*unsolved)
    else:
        inverse = inverted(linearization.dense(blocks))
        steps = np.abs(inverse @ linearization.value.reshape(blocks, -1, 1)).max((1, 2))
        is_solved = steps <= solvers.CLOSE * (1 + np.abs(x).reshape(blocks, -1).max(1))
        if not is_solved.all():
            if problems:
                refuse(*problems[bool(np.isfinite(inverse).all())])
            warnings.warn(solvers.NO_ROOT, RuntimeWarning, stacklevel=2)
            inverse[~is_solved] = np.nan
    return newton_steps(residual, x, linearization.value, inverse)


def solution_of(name: str, residual: Any, y: Any, callbacks: Callbacks | None = None) -> Any:
    """A copy of `y` with the derivatives that keep `residual(y)` at zero. Both are numbers, arrays or structures.

    `residual` runs as generic code, and may capture anything. `name` is that of the solver, for errors.
    """
    again = callbacks.again if callbacks else lambda function, y: kernels.callee(function)(y)
    x = flattened(y)
    problems = solvers.singular(name), solvers.unsolved(name)
    return unflattened(y, follow(lambda x: flattened(again(residual, unflattened(y, x))), x, problems))


@handles(solvers.solve_implicitly)
def _solve_implicitly(residual: Any, solve: Any, /, *args: Any, **kwargs: Any) -> Any:
    callbacks, name = Callbacks(residual, solve, args, kwargs), public_name(solve)
    if not callbacks.is_active:
        return solve(*args, **kwargs)
    found = callbacks.run(solve, *args, **kwargs)
    if not (leaves := leaves_of(found)):
        refuse(f"the result of {name} holds no float", "Return floats or arrays of floats, alone or in a structure.")
    y = unflattened(found, flattened(found).copy())
    with callbacks:
        y = solution_of(name, lambda y: residual(y, *args, **kwargs), y, callbacks)
        callbacks.results = dict(zip(map(id, leaves), leaves_of(y)))
        callbacks.settle(lambda: kernels.callee(residual)(y, *args, **kwargs))
    return y


def root_of(callbacks: Callbacks, residual: Any, x: Any, blocks: int = 1, bracket: Any = None) -> Any:
    """For a library's root finder: a copy of the number or array `x`, with the derivatives of a root of `residual`."""

    def at(vector: Any) -> Any:
        value = as_vector(callbacks.again(residual, shaped_like(x, vector)), np.iscomplexobj(x))
        if len(value) > len(vector):
            refuse("a root has no derivative for more equations than unknowns", "Use scipy.optimize.least_squares.")
        return value

    vector = follow(at, as_vector(x), None, blocks)
    if bracket is not None and not is_active(vector):
        # An active value may move a change of sign through a comparison alone.
        with at_depth(0):
            middle, *ends = (abs(at(np.array([point], float))[0]) for point in (x, *bracket))
        if middle > solvers.CLOSE * max(ends):
            refuse(*solvers.JUMP)
    root = shaped_like(x, vector)
    callbacks.settle(lambda: at(vector))
    return root


@handles(bracketed_root)
def _bracketed_root(solver: Any, f: Any, a: Any, b: Any, args: Any, keywords: Any, options: Any) -> Any:
    callbacks = Callbacks(f, args, keywords)
    x = copy_of(float(callbacks.run(solver, f, a, b, args, **options)))
    with callbacks:
        return root_of(callbacks, lambda x: f(x, *args, **keywords), x, 1, (a, b)) if callbacks.is_active else x
