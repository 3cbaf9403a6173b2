"""Gives an integral the derivatives of Leibniz's rule, on a mesh that fits both the integrand and its probes.

The integral is taken again, over a fixed interval that is mapped onto the real one. The derivative of that sum is the
same sum over the integrand's derivative, and the moving nodes supply the terms of the limits. The limits themselves
are never evaluated, so the integrand may be singular there.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from adjoint.generic.core.calls import call
from adjoint.generic.core.recording import depth
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.slots import slots_of
from adjoint.generic.core.tables import kernels
from adjoint.generic.solvers.breaks import find_jump
from adjoint.generic.solvers.callbacks import Callbacks, Unrecorded
from adjoint.generic.solvers.linearization import Segment
from adjoint.generic.solvers.probes import probed
from adjoint.generic.solvers.vectors import as_vector, gathered, joined, split

_TOLERANCE = 1e-9
_DEGREE, _DIRECTIONS = 20, 7
_MOST_PANELS = 3000
# An inner panel that is still too wide at the first width is searched for a jump. At the second it holds a kink.
_NARROW, _NARROWEST = 1e-3, 1e-6
_ROUGH = (
    "the integrand jumps or bends sharply between the limits, which Leibniz's rule does not allow for",
    "Split the integral there, or name the place in `points`.",
)


@functools.cache
def _rule(has_start: bool, has_end: bool) -> tuple[Any, Any, Any]:
    """Chebyshev's points in [0, 1], their weights, and what gives the last two coefficients of the values there."""
    points = -np.cos(np.arange(1 - has_start, _DEGREE + has_end) * np.pi / _DEGREE)
    coefficients = np.linalg.inv(chebyshev.chebvander(points, len(points) - 1))
    return 0.5 * (points + 1), chebyshev.chebint(coefficients, lbnd=-1, scl=0.5).sum(0), coefficients[-2:]


def _mapped(u: Any, low: Any, high: Any, is_straight: bool) -> tuple[Any, Any]:
    """The real points, and the slope of that map. Unless it is straight, the slope vanishes at both ends."""
    if is_straight:
        return low + (high - low) * u, (high - low) * np.ones_like(u)
    near, far, slope = u * u * (3 - 2 * u), (1 - u) * (1 - u) * (1 + 2 * u), 6 * u * (1 - u)
    if np.isinf(low):
        if np.isinf(high):
            return 1 / far - 1 / near, slope / (far * far) + slope / (near * near)
        return high - far / near, slope / (near * near)
    if np.isinf(high):
        return low + near / far, slope / (far * far)
    return np.where(u < 0.5, low + (high - low) * near, high - (high - low) * far), (high - low) * slope


class Quadrature:
    """`integrand(t)` is run as generic code, and gives what is a real vector of this size for `as_vector`."""

    def __init__(self, callbacks: Callbacks, integrand: Any, size: int, is_complex: bool) -> None:
        self.callbacks, self.integrand, self.size, self.is_complex = callbacks, integrand, size, is_complex
        # About the integral of the magnitude: of the integrand, and of each of its probes.
        self.magnitudes = np.zeros(1 + _DIRECTIONS)
        self.panels = 0

    def _value(self, t: Any, low: Any, high: Any) -> Any:
        """Values and slots. Next to a limit, where SciPy did not look, an arithmetic error counts as zero."""
        try:
            if low < t < high or low == high:
                value = split(self.callbacks.again(self.integrand, t), self.is_complex)
                if math.isfinite(value[0].sum()):
                    return value
        except ArithmeticError:
            pass
        return np.zeros(self.size), None

    def _panel(self, start: float, end: float, low: Any, high: Any, is_straight: bool) -> tuple[Any, Any, Any, Any]:
        """The panel's share of the integral, its times and values, and whether each of the magnitudes is resolved."""
        nodes, weights, tail = _rule(start > 0, end < 1)
        kept = []

        def terms(_: Any) -> Any:
            times, slopes = call(_mapped, start + (end - start) * nodes, low, high, is_straight)
            values = gathered([self._value(t, low, high) for t in kernels.method(times, "tolist")()])
            kept.extend([times, values.reshape(len(nodes), -1)])
            return call(np.multiply, kept[1], slopes[:, None]).ravel()

        segment = Segment(terms, np.zeros(0))
        every = np.concatenate([segment.value.reshape(1, len(nodes), -1), probed(segment, _DIRECTIONS, len(nodes))])
        weights = (end - start) * weights
        self.magnitudes = np.maximum(self.magnitudes, (weights @ np.abs(every)).max(1))
        self.panels += 1
        if self.panels > _MOST_PANELS:
            refuse("this integrand is too rough or too noisy for its integral to be differentiated")
        # Rounding grows next to a limit, and noise must not keep the mesh splitting.
        share = _TOLERANCE * 10.0 ** (self.panels // 600) + 1e-15 / min(end, 1 - start)
        errors = (end - start) * np.abs(tail @ every).max((1, 2))
        total, slots = weights @ every[0], slots_of(segment.value)
        if slots is not None:
            kernels.link(kernels.new_slots(total), slots.reshape(len(nodes), -1), weights[:, None])
        return total, kept[0], kept[1], errors <= share * self.magnitudes + 1e-14 * self.magnitudes[0]

    def between(self, low: Any, high: Any, least: float = 0.0) -> Any:
        """The integral, for floats in rising order. Its magnitude is known to be at least `least`."""
        if np.isfinite(low) and np.isfinite(high):
            total, _, _, is_resolved = self._panel(0.0, 1.0, low, high, True)
            if is_resolved.all() and (self.magnitudes[0] >= 0.5 * least and self.magnitudes.any() or low == high):
                return total
        # An integrand that is zero so far says nothing about where it varies.
        count = 32 if least > 2 * self.magnitudes[0] or self.panels and not self.magnitudes.any() else 2
        self.magnitudes[0] = max(self.magnitudes[0], least)
        pending, parts = [(k / count, (k + 1) / count) for k in range(count)], []
        while pending:
            start, end = pending.pop()
            part, times, values, is_resolved = self._panel(start, end, low, high, False)
            if is_resolved.all() or end - start < 1e-14:
                parts.append(part)
                continue
            if end - start < _NARROW < min(start, 1 - end):
                if jump := self._fixed_jump(times, values, low, high):
                    return kernels.add(self.between(low, jump[0]), self.between(jump[1], high))
                if end - start < _NARROWEST and (depth() > 1 or not is_resolved[0]):
                    refuse(*_ROUGH)
            pending += [(start, middle := 0.5 * (start + end)), (middle, end)]
        return call(np.sum, joined(parts).reshape(len(parts), -1), 0)

    def _fixed_jump(self, times: Any, values: Any, low: Any, high: Any) -> tuple[float, float] | None:
        with Unrecorded():
            jump = find_jump(lambda t: self._value(t, low, high)[0], times, values)
            if jump is None:
                return None
            *ends, element = jump
            size = abs(np.subtract(*(self._value(t, low, high)[0][element] for t in ends)))
        if size * abs(times[-1] - times[0]) <= 1e-3 * _TOLERANCE * self.magnitudes[0]:
            return None
        with self.callbacks.nudged(self.integrand) as integrand:
            sides = [as_vector(integrand(t), self.is_complex)[element] for t in ends] if integrand else [0, 0]
        return (ends[0], ends[1]) if abs(sides[1] - sides[0]) > 0.5 * size else refuse(*_ROUGH)
