"""Piecewise polynomials: `PPoly`, `BPoly`, and so `CubicSpline`, `PchipInterpolator` and their kin."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import _ppoly

from adjoint.generic.libraries.scipy.mechanisms import as_is, fixed, require, roots
from adjoint.generic.libraries.scipy.models import filling, modelled


@as_is
def _pieces(breaks: Any, points: Any) -> Any:
    sign = 1.0 if breaks[-1] >= breaks[0] else -1.0
    return np.clip(np.searchsorted(sign * breaks, sign * points, "right") - 1, 0, len(breaks) - 2)


def _horner(c: Any, offsets: Any, nu: int) -> Any:
    """`c[k]` multiplies the k-th highest power."""
    total = np.zeros(c.shape[1:], c.dtype)
    for k in range(len(c) - nu):
        total = total * offsets[:, None] + math.perm(len(c) - 1 - k, nu) * c[k]
    return total


@filling(_ppoly.evaluate, at=5)
def _evaluate(c: Any, x: Any, xp: Any, dx: int, extrapolate: Any = None, out: Any = None) -> Any:
    pieces = _pieces(x, xp)
    return _horner(c[:, pieces], xp - x[pieces], dx) if dx >= 0 else None


@filling(_ppoly.evaluate_bernstein, at=5)
def _evaluate_bernstein(c: Any, x: Any, xp: Any, nu: int, extrapolate: Any, out: Any) -> Any:
    pieces = _pieces(x, xp)
    width = (x[pieces + 1] - x[pieces])[:, None]
    if nu >= len(c):
        return None
    c, share = c[:, pieces], (xp - x[pieces])[:, None] / width
    for k in range(len(c) - 1):
        c = (c[1:] - c[:-1]) * ((len(c) - 1) / width) if k < nu else c[:-1] + share * (c[1:] - c[:-1])
    return c[0]


@filling(_ppoly.fix_continuity, at=0)
def _continuous(c: Any, x: Any, order: int) -> Any:
    """Each piece starts with the lowest derivatives with which the one before it ends."""
    c = c.copy()
    for nu in range(order, -1, -1):
        first, c[-1 - nu] = c[-1 - nu, 0].copy(), 0
        gains = _horner(c, np.diff(x), nu)[:-1] / math.factorial(nu)
        c[-1 - nu] = np.cumsum(np.concatenate((first[None], gains)), 0)
    return c


@filling(_ppoly.integrate, at=5)
def _integrate(c: Any, x: Any, a: Any, b: Any, extrapolate: Any, out: Any) -> Any:
    raised = np.concatenate((c / np.arange(len(c), 0, -1)[:, None, None], np.zeros_like(c[:1])))
    ends = _evaluate(_continuous(raised, x, 0), x, np.array([a, b], float), 0)
    return ends[1] - ends[0]


@modelled(interpolate.PPoly.solve)
def _solve(found: Any, self: Any, y: Any = 0.0, discontinuity: bool = True, extrapolate: Any = None) -> Any:
    require(found.dtype != object and np.all(np.isfinite(found)))
    pieces = _pieces(self.x, found)
    is_jump = np.abs(fixed(self(found, 0, True) - y)) > 1e-8 * np.max(np.abs(fixed(self.c)))
    crossings = roots(found, lambda at: self(at, 0, True) - y, np.where(is_jump, 1.0, self(found, 1, True)))
    return np.where(is_jump, self.x[pieces], crossings)
