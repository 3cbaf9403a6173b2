"""Finite differences that choose their own step and know their own error. Only checks use them."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# Each step is this much shorter than the last.
RATIO = 4.0
# Differences that vary from step to step by more than this share of themselves excuse no greater mismatch.
ROUGHEST = 1e-3


@dataclass(frozen=True, slots=True)
class Slope:
    """For each element: the best estimate, how far it is from that of the next step, and what rounding could add."""

    value: Any
    spread: Any
    noise: Any

    def tolerance(self, rtol: float, eps: float) -> Any:
        size = np.abs(self.value)
        # Where terms cancel, all that is left of the slope is rounding, of a size that nothing here tells.
        excused = np.minimum(4 * self.spread, np.maximum(ROUGHEST * size, eps ** (5 / 9)))
        return rtol * size + excused + self.noise + (size == 0) * eps ** (3 / 4)


def slope_of(function: Callable[[float], Any], eps: float, longest: float) -> Slope:
    """The derivative at 0 of a function that gives a vector, by central differences of fourth order.

    A step that leaves the function's domain is passed over. None reaches further than twice `longest`.
    """
    centre = function(0.0)

    def at(distance: float) -> Any:
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                result = function(distance)
        except (ArithmeticError, ValueError):
            result = None
        return result if np.shape(result) == centre.shape else np.full_like(centre, np.nan)

    def estimate(step: float) -> tuple[Any, Any]:
        far, near, back, far_back = (at(k * step) for k in (2, 1, -1, -2))
        return (8 * (near - back) - (far - far_back)) / (12 * step), 4 * eps * (np.abs(near) + np.abs(back)) / step

    best = Slope(np.full_like(centre, np.nan), np.full(centre.shape, np.inf), np.zeros(centre.shape))
    usual = eps ** (1 / 5) / RATIO
    with np.errstate(all="ignore"):
        for step, last in ((usual, eps ** (3 / 5)), (longest, usual)):
            value, noise = estimate(step) if step > last else (None, None)
            while step > last:
                step /= RATIO
                following, next_noise = estimate(step)
                spread = np.abs(following - value)
                error, least = spread + noise, best.spread + best.noise
                # Steps that cross a kink may agree with each other, but not with a shorter one that is sure of itself.
                better = np.where(np.abs(value - best.value) > 2 * (error + least), last < usual, error < least)
                old, new = (best.value, best.spread, best.noise), (value, spread, noise)
                best = Slope(*(np.where(better, ours, theirs) for ours, theirs in zip(new, old)))
                if np.all(best.spread + best.noise <= eps ** (1 / 2) * np.max(np.abs(best.value), initial=0.0)):
                    return best
                value, noise = following, next_noise
    return best
