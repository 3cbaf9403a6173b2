"""The implicit function theorem under generic code.

A solution keeps its value, and takes steps of Newton's method with a frozen Jacobian in its derivatives alone. Each
step makes one more order exact.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.generic.core.recording import depth
from adjoint.generic.core.refusals import fail, here, refuse
from adjoint.generic.core.slots import attach, slots_now, slots_of
from adjoint.generic.core.tables import handles, kernels
from adjoint.generic.derivatives.inputs import leaves_of
from adjoint.generic.solvers.callbacks import Callbacks
from adjoint.generic.solvers.inverses import LARGEST_DENSE, Operator, applied, inverse_of
from adjoint.generic.solvers.linearization import Linearization, VectorFunction
from adjoint.generic.solvers.vectors import flattened, unflattened
from adjoint.runtime.arrays import solvers
from adjoint.support.errors import ActivityError, AdjointError, UnsupportedError
from adjoint.support.naming import public_name


def newton_steps(residual: VectorFunction, x: Any, value: Any, inverse: Operator) -> Any:
    """A copy of `x` with the derivatives that keep the residual constant. `value` is that at the constant `x`."""
    moved = x
    for order in range(depth()):
        if order:
            value = residual(attach(x.copy(), slots_of(moved)))
        before, step, moved = slots_now(moved), applied(inverse, value, value=x), x.copy()
        targets = kernels.new_slots(moved)
        kernels.link(targets, before, 1.0)
        kernels.link(targets, slots_of(step), -1.0)
    return moved


def _is_solved(linearization: Linearization, inverse: Operator, x: Any) -> bool:
    value, size = linearization.value, 1 + np.max(np.abs(x))
    if linearization.size > LARGEST_DENSE:
        # A residual that rounding explains needs no solve.
        typical = np.max(np.abs(linearization.segment.apply(np.cos(np.arange(len(x)) ** 2.0), forward=False)))
        if np.max(np.abs(value)) <= (1e-13 if linearization.goes_forward else solvers.CLOSE) * typical * size:
            return True
    return bool(np.max(np.abs(inverse(value.copy(), True))) <= solvers.CLOSE * size)


def follow(residual: VectorFunction, x: Any, singular: AdjointError, unsolved: AdjointError) -> Any:
    """A copy of the float64 vector `x`, where the residual is zero, with the derivatives that keep it so."""
    x = x.copy()
    linearization = Linearization(residual, x)
    if len(linearization.value) != len(x):
        fail(ActivityError(f"the residual has {len(linearization.value)} real elements, and the solution {len(x)}"))
    if not linearization.is_varied or not len(x):
        return x
    singular.position = singular.position or here()
    try:
        inverse = inverse_of(linearization, singular)
        if not _is_solved(linearization, inverse, x):
            raise unsolved
    except AdjointError as error:
        fail(error)
    return newton_steps(residual, x, linearization.value, inverse)


def solution_of(name: str, residual: Any, y: Any, callbacks: Callbacks | None = None) -> Any:
    """A copy of `y` with the derivatives that keep `residual(y)` at zero. Both are numbers, arrays or structures.

    `residual` runs as generic code, and may capture anything. `name` is that of the solver, for errors.
    """
    again = callbacks.again if callbacks else lambda function, y: kernels.callee(function)(y)
    x = flattened(y)
    errors = UnsupportedError(*solvers.singular(name)), UnsupportedError(*solvers.unsolved(name))
    return unflattened(y, follow(lambda x: flattened(again(residual, unflattened(y, x))), x, *errors))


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
