"""Brownian increments as a pure function of a seed and the number of a step, so that no sweep has to store them."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

# SplitMix64, by Steele, Lea and Flood (2014): its n-th number is a hash of n times this.
_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def _random_bits(places: Any) -> Any:
    bits = places.astype(np.uint64) * _STEP
    bits = (bits ^ (bits >> 30)) * _FIRST
    bits = (bits ^ (bits >> 27)) * _SECOND
    return bits ^ (bits >> 31)


class Brownian:
    """Independent Brownian motions. The seed says where in one long sequence of random numbers they start."""

    def __init__(self, seed: int, size: int) -> None:
        if not 0 <= operator.index(seed) < 2**63 - 1:
            raise ValueError(f"seed must be an integer from 0 to 2**63 - 2, not {seed}")
        self.places = np.arange(size) + _random_bits(np.full(1, seed + 1)).astype(np.int64)

    def increments(self, number: int, h: float) -> Any:
        """The changes in a step of length `h`, in float64, by Box and Muller's transform of two halves of the bits."""
        bits = _random_bits(self.places + number * len(self.places))
        first, second = (bits >> 32).astype(np.float64), (bits & 0xFFFFFFFF).astype(np.float64)
        return math.sqrt(h) * (np.sqrt(-2.0 * np.log((first + 0.5) / 2**32)) * np.cos(second * (2 * math.pi / 2**32)))
