"""Gives a minimum the derivatives that keep its optimality conditions, those of Karush, Kuhn and Tucker, true.

The constraints that hold the minimum in place are found first. They then count as equations, and the rest are dropped.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import nnls

from adjoint.generic.core.calls import call
from adjoint.generic.solvers.callbacks import Callbacks
from adjoint.generic.solvers.implicit import follow
from adjoint.generic.solvers.inverses import LARGEST_DENSE, inverted
from adjoint.generic.solvers.linearization import Linearization, gradient, unrewritten
from adjoint.generic.solvers.vectors import as_vector, joined, shaped_like
from adjoint.runtime.arrays.solvers import CLOSE, NO_MINIMUM

# A function of the unknowns, or None for the unknowns themselves, with the least and the greatest value allowed.
Constraint = tuple[Any, Any, Any]


def _margins(values: Any, low: Any, high: Any) -> Any:
    return np.concatenate((values - low, high - values))


def _lagrangian(objective: Any, margins: Any, rows: Any, multipliers: Any, x: Any) -> Any:
    return objective(x) - np.sum(multipliers * margins(x)[rows]) if len(rows) else objective(x)


def _independent(normals: Any, rows: Any) -> list[int]:
    """Those of the rows, in order, whose normals are no combinations of earlier ones."""
    basis, kept = np.empty((0, normals.shape[1])), list[int]()
    for row in rows:
        rest = normals[row] - (basis @ normals[row]) @ basis
        if (length := np.linalg.norm(rest)) > 1e-8 * np.linalg.norm(normals[row]):
            basis, kept = np.vstack([basis, rest / length]), [*kept, row]
    return kept


class _Problem:
    """Each element of a constraint gives two *rows*, its margins from the two limits, which must not be negative."""

    def __init__(self, callbacks: Callbacks, objective: Any, model: Any, constraints: list[Constraint]) -> None:
        self.callbacks, self.function, self.model, self.constraints = callbacks, objective, model, constraints
        self.x = as_vector(model).copy()

    def objective(self, x: Any) -> Any:
        return shaped_like(0.0, as_vector(self.callbacks.again(self.function, shaped_like(self.model, x))))

    def margins(self, x: Any) -> Any:
        parts, is_equation, is_repeated = [], [], []
        for function, low, high in self.constraints:
            values = x if function is None else as_vector(self.callbacks.again(function, shaped_like(self.model, x)))
            parts.append(call(_margins, values, low := as_vector(low), high := as_vector(high)))
            same = np.broadcast_to(low == high, values.shape)
            is_equation += [same, np.zeros_like(same)]
            is_repeated += [np.zeros_like(same), same]
        self.is_equation, self.is_repeated = np.concatenate(is_equation), np.concatenate(is_repeated)
        return joined(parts)

    def conditions(self, rows: Any) -> Any:
        """The residual, as a function of the unknowns and the multipliers of these rows."""
        objective, margins, size = unrewritten(self.objective), unrewritten(self.margins), len(self.x)

        def residual(both: Any) -> Any:
            slope = gradient(lambda x: call(_lagrangian, objective, margins, rows, both[size:], x), both[:size])
            return joined([slope, call(np.take, self.margins(both[:size]), rows)]) if len(rows) else slope

        return residual

    def binding(self) -> tuple[Any, Any]:
        """The rows that hold the minimum in place, and their multipliers."""
        x = self.x
        slope = Linearization(lambda x: as_vector(self.objective(x)), x).segment.apply(np.ones(1), forward=False)
        linearization = Linearization(self.margins, x)
        margins = linearization.value
        if len(x) > LARGEST_DENSE and all(function is None for function, *_ in self.constraints):
            pushes = np.concatenate([slope, -slope])
            is_held = (margins <= 1e-8 * (1 + np.abs(np.tile(x, 2)))) & (pushes > 0) & ~self.is_repeated
            return (rows := np.flatnonzero(is_held | self.is_equation)), pushes[rows]
        rows = np.flatnonzero(np.isfinite(margins) & ~self.is_repeated)
        normals = np.zeros((len(rows), len(x)))
        for normal, row in zip(normals, rows):
            normal[:] = linearization.segment.apply(np.eye(1, len(margins), int(row))[0], forward=False)
        is_near = (margins[rows] <= CLOSE * np.abs(normals) @ (1 + np.abs(x))) | self.is_equation[rows]
        rows, normals = rows[is_near], normals[is_near]
        if not len(rows):
            return rows, np.zeros(0)
        is_equation = self.is_equation[rows]
        shares = nnls(np.vstack([normals, -normals[is_equation]]).T, slope, maxiter=50 * len(rows) + 50)[0]
        multipliers = shares[: len(rows)]
        multipliers[is_equation] -= shares[len(rows) :]
        chosen = _independent(
            normals, [*np.flatnonzero(is_equation), *np.flatnonzero(~is_equation & (multipliers > 0))]
        )
        if not is_equation.all():
            curvature = Linearization(self.conditions(rows), np.append(x, multipliers)).dense()[0][: len(x), : len(x)]
            chosen = _corrected(chosen, curvature, slope, normals, margins[rows], is_equation)
        return rows[chosen], np.linalg.lstsq(normals[chosen].T, slope)[0]


def _corrected(
    chosen: list[int], curvature: Any, slope: Any, normals: Any, margins: Any, is_equation: Any
) -> list[int]:
    """A solver may stop short of a limit that binds, or next to one that does not. The quadratic model tells which."""
    size = len(slope)
    for _ in range(2 * len(margins)):
        held = normals[chosen]
        matrix = np.block([[curvature, -held.T], [held, np.zeros((len(held), len(held)))]])
        found = inverted(matrix[None])[0] @ -np.append(slope, margins[chosen])
        pulls = np.where(is_equation[chosen], 0.0, found[size:])
        others = [row for row in np.argsort(margins + normals @ found[:size]) if row not in chosen]
        if np.any(pulls < 0):
            chosen = [row for row in chosen if row != chosen[np.argmin(pulls)]]
            continue
        # With no curvature, as in a linear program, only more rows can determine the step.
        broken = [row for row in others if not margins[row] + normals[row] @ found[:size] >= 0]
        if len(more := _independent(normals, chosen + broken)) == len(chosen):
            break
        chosen = more[: len(chosen) + 1]
    return chosen


def minimum_of(callbacks: Callbacks, objective: Any, x: Any, constraints: list[Constraint]) -> tuple[Any, Any]:
    """A copy of the number or array `x` where the objective is least, and that value, both with their derivatives."""
    problem = _Problem(callbacks, objective, x, constraints)
    rows, multipliers = problem.binding() if constraints else (np.zeros(0, int), np.zeros(0))
    both = follow(problem.conditions(rows), np.append(problem.x, multipliers), (NO_MINIMUM, NO_MINIMUM))
    vector = both[: len(problem.x)]
    value = problem.objective(vector)
    callbacks.settle(lambda: problem.objective(vector))
    return shaped_like(x, vector), value
