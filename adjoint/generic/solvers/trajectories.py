"""The solution of a differential equation as a polynomial on each panel, whose values at the nodes are active."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from adjoint.generic.core.calls import call
from adjoint.generic.core.recording import depth
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.slots import attach, is_active, slots_of
from adjoint.generic.core.tables import kernels


class Collocation(NamedTuple):
    """Radau's method on [0, 1], with 0 as one more node that only error estimates use."""

    nodes: Any
    # From the slopes at the nodes to the changes of value since 0.
    integral: Any
    # From the values at the nodes to Legendre's coefficients, to the slopes, and to the last of Chebyshev's.
    coefficients: Any
    derivative: Any
    tail: Any
    # From the slopes to how far the one at 0 is from the polynomial through the others.
    defect: Any


@functools.cache
def collocation(stages: int) -> Collocation:
    points = np.append(-1.0, legendre.legroots([0] * (stages - 1) + [-1, 1]))
    points[-1] = 1.0
    basis = legendre.legvander(points, stages)
    integral, coefficients = np.zeros_like(basis), np.linalg.inv(basis)
    integral[1:, 1:] = basis[1:] @ legendre.legint(np.linalg.inv(basis[1:, :-1]), lbnd=-1, scl=0.5)
    derivative = basis[:, :-1] @ legendre.legder(coefficients, scl=2)
    leading = 1 / (points[:, None] - points + np.eye(stages + 1)).prod(1)
    tail = leading / 2 ** (stages - 1)
    return Collocation(0.5 * (points + 1), integral, coefficients, derivative, tail, leading / leading[0])


def _series(terms: list[Any], change: Any) -> Any:
    total = terms.pop()
    while terms:
        total = terms.pop() + change * total
    return total


class Trajectory:
    def __init__(self, stages: int) -> None:
        self.stages = stages
        # For each panel: its ends, and a row of values for each node.
        self.panels: list[tuple[float, float]] = []
        self.values: list[Any] = []

    def at(self, times: Any) -> Any:
        """A row for each of the times, which may be active."""
        rule, (starts, ends) = collocation(self.stages), np.transpose(self.panels)
        sign = np.sign(ends[0] - starts[0])
        which = np.minimum(np.searchsorted(sign * ends, sign * times), len(ends) - 1)
        widths = (ends - starts)[which]
        places = (times - starts[which]) / widths
        if np.any(np.abs(places - 0.5) > 0.6):
            refuse(
                "the solution of a differential equation has no derivative outside the interval that it was solved on",
                "Solve on a longer one.",
            )
        used, which = np.unique(which, return_inverse=True)
        values = np.array([self.values[k] for k in used])[which]
        found = [slots_of(self.values[k]) for k in used]
        slots = np.array([np.zeros(values.shape[1:]) if part is None else part for part in found])[which]
        weights = legendre.legvander(2 * places - 1, self.stages) @ rule.coefficients
        weights[places == 0], weights[places == 1] = np.eye(self.stages + 1)[[0, -1]]
        terms = []
        for order in range(1 + depth() * is_active(times)):
            terms.append(np.einsum("mk,mkn->mn", weights, values))
            kernels.link(kernels.new_slots(terms[-1])[:, None], slots, weights[..., None])
            weights = weights @ rule.derivative / ((order + 1) * widths[:, None])
        return call(_series, terms, attach(np.zeros(len(times)), slots_of(times))[:, None]) if order else terms[0]
