"""Warns of a right-hand side that jumps at a time or level that a derivative moves.

The steps on either side of such a jump have no derivative for its place, so they miss what moving it would change.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import adjoint as ad
from adjoint.diffeq.model import Model
from adjoint.support.suspicion import suspect

# By what factor the change of the slope must grow from one step to the next for a jump to be looked for.
ABRUPT = 3.0
# How often a stretch is quartered. What is left of a change after that, if it has not shrunk, is a jump.
QUARTERINGS = 6
# A jump that would change the state by less than this share over the whole span is taken for rounding.
NEGLIGIBLE = 1e-5

_JUMPS = "the right-hand side jumps near t = {:.6g}, and the derivative leaves out that this time may move"
_ADVICE = "Solve up to the jump with adjoint.diffeq.solve_until or odeint, and go on from there with another call."


def _report(t: float) -> None:
    suspect(_JUMPS.format(t), _ADVICE)


class Watch:
    """Keeps the time, state and mean slope from the start of the last step, and the change of slope that led to it."""

    def __init__(self, t: float, y: Any, end: float) -> None:
        self.span = ad.stop_gradient(abs(end - t))
        self.numbers = np.array([ad.stop_gradient(t), 0.0])
        self.arrays = np.zeros((2, len(y)), y.dtype)
        self.arrays[0] = ad.stop_gradient(y)

    def check(self, model: Model, t: float, y: Any, after: float, new: Any) -> None:
        """Look at a step from `t` to `after` in which something active was compared."""
        t, y, after, new = ad.stop_gradient((t, y, after, new))
        if after == t:
            return
        slope = (new - y) / (after - t)
        weights = self.span / (np.abs(y) + np.abs(new) + self.span * np.abs(slope) + 1e-30)
        change = float(np.max(weights * np.abs(slope - self.arrays[1]), initial=0))
        if change > ABRUPT * self.numbers[1] + NEGLIGIBLE:
            _search(model, float(self.numbers[0]), self.arrays[0].copy(), after, new, weights)
        self.numbers[1] = change if t != self.numbers[0] else 0.0
        self.numbers[0], self.arrays[0], self.arrays[1] = t, y, slope


def _search(model: Model, t: float, y: Any, after: float, new: Any, weights: Any) -> None:
    """Narrow the straight line between two points down to the quarter whose change of slope is least like the rest."""
    slopes, start, width, size = np.empty((5, len(y)), y.dtype), 0.0, 0.25, 2 * NEGLIGIBLE
    for _ in range(QUARTERINGS):
        for k in range(len(slopes)):
            s = start + k * width
            slopes[k] = ad.stop_gradient(model.slope(t + s * (after - t), y + s * (new - y)))
        oddities = (weights * np.abs(slopes[1:] - slopes[:-1] - (slopes[4] - slopes[0]) / 4)).ravel()
        oddest = int(np.argmax(oddities))
        if not oddities[oddest] > size / 2:
            return
        start, width, size = start + oddest // len(y) * width, width / 4, float(oddities[oddest])
    _report(t + start * (after - t))
