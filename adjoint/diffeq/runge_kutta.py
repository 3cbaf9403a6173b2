"""One step of a method that a table describes.

Stages are a loop, so that the compiler, which inlines calls, makes one copy of the user's function for all of them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import adjoint as ad
from adjoint.diffeq.model import Model
from adjoint.diffeq.tables import Row, Table

State = tuple[Any, ...]


def _matrix(rows: tuple[Row, ...], width: int) -> Any:
    matrix = np.zeros((len(rows), width))
    for i, row in enumerate(rows):
        for j, coefficient in enumerate(row):
            matrix[i, j] = coefficient
    return matrix


def combine(start: Any, weights: Any, stages: Any) -> Any:
    """`start + weights @ stages`, for as many stages as there are weights."""
    total = start.copy()
    for j in range(len(weights)):
        if weights[j]:
            total += float(weights[j]) * stages[j]
    return total


class Explicit:
    def __init__(self, table: Table) -> None:
        self.order = table.order
        self.points = _matrix(table.points, len(table.nodes))
        rows = _matrix((table.nodes, table.weights, table.error, *table.dense), len(table.nodes))
        self.nodes, self.weights, self.error, self.dense = rows[0], rows[1], rows[2], rows[3:]

    def stages(self, model: Model, t: float, h: float, y: Any) -> Any:
        stages = np.empty((len(self.nodes), len(y)), y.dtype)
        for i in range(len(stages)):
            stages[i] = h * model.slope(t + float(self.nodes[i]) * h, combine(y, self.points[i, :i], stages))
        return stages

    def outcome(self, y: Any, stages: Any) -> tuple[Any, Any]:
        """The state after a step, and the estimate of its error."""
        new, miss = y.copy(), np.zeros_like(y)
        for j in range(len(stages)):
            stage, weight, error = stages[j], float(self.weights[j]), float(self.error[j])
            new += weight * stage
            miss += error * stage
        return new, miss

    def interpolate(self, y: Any, stages: Any, s: float) -> Any:
        """The state at the fraction `s` of a step."""
        total = y.copy()
        for j in range(len(stages)):
            p, q, r = self.dense[0, j], self.dense[1, j], self.dense[2, j]
            total += float(s * (self.weights[j] + (1 - s) * (p + s * (q + (1 - s) * r)))) * stages[j]
        return total

    def start(self, model: Model, t: float, y: Any) -> State:
        return (y,)

    def step(self, model: Model, number: int, t: float, h: float, state: State) -> State:
        return (combine(state[0], self.weights, self.stages(model, t, h, state[0])),)

    def undo(self, model: Model, number: int, t: float, h: float, state: State) -> State:
        """About the state from which the step that starts at `t` led here."""
        return self.step(model, number, t + h, -h, state)


class Rosenbrock(Explicit):
    """Each stage of the explicit step also solves a linear system, which makes it stable on stiff problems."""

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        self.gamma = table.gamma
        rows = _matrix((table.timing, *table.coupling), len(table.nodes))
        self.timing, self.coupling = rows[0], rows[1:]

    def stages(self, model: Model, t: float, h: float, y: Any) -> Any:
        size = len(y)
        partials = np.empty((size + 1, size), y.dtype)
        for j in range(size + 1):
            direction = float(j == size), (np.arange(size) == j).astype(y.dtype)
            partials[j] = ad.jvp(lambda t, y: model.slope(t, y), (t, y), direction)[1]
        inverse = np.linalg.inv(np.eye(size, dtype=y.dtype) / (self.gamma * h) - partials[:size].T)
        stages = np.empty((len(self.nodes), size), y.dtype)
        for i in range(len(stages)):
            slope = model.slope(t + float(self.nodes[i]) * h, combine(y, self.points[i, :i], stages))
            forcing = h * slope + float(self.timing[i]) * h * h * partials[size]
            stages[i] = inverse @ combine(forcing, self.coupling[i, :i], stages) / h
        return stages
