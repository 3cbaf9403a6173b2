"""B-splines: `BSpline`, `splev` and `bisplev` at one point after another, by the recurrence of Cox and de Boor."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import interpolate

from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements


def _basis(t: Any, k: int, x: Any, nu: int) -> tuple[int, Any]:
    """The first of the `k + 1` basis functions that are not zero at `x`, and their derivatives of order `nu`."""
    last = min(max(int(np.searchsorted(t, x, "right")) - 1, k), len(t) - k - 2)
    values = np.zeros(k + 1)
    values[0] = nu <= k
    for degree in range(1, k + 1):
        carried = 0.0
        for j in range(degree):
            left, right = t[last + 1 + j - degree], t[last + 1 + j]
            share = float(values[j] / (right - left)) if right > left else 0.0
            if degree > k - nu:
                values[j], carried = carried - degree * share, degree * share
            else:
                values[j], carried = carried + (right - x) * share, float((x - left) * share)
        values[degree] = carried
    return last - k, values


def _evaluated(t: Any, c: Any, k: int, x: Any, nu: int) -> Any:
    points = np.asarray(x, float).reshape(-1)
    result = np.zeros((len(points), *c.shape[1:]), np.result_type(c, np.float64))
    for n in range(len(points)):
        first, values = _basis(t, k, points[n], nu)
        for j in range(k + 1):
            result[n] += values[j] * c[first + j]
    return result.reshape(np.shape(x) + c.shape[1:])


@implements(interpolate.BSpline.__call__)
def call_spline(self: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
    t, k, x = self.t, self.k, np.asarray(x, float)
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    if intrinsics.static(self.axis):
        intrinsics.decline()
    low, high = t[k], t[len(t) - k - 1]
    result = _evaluated(t, self.c, k, low + (x - low) % (high - low) if extrapolate == "periodic" else x, nu)
    if not extrapolate:
        result[np.asarray((x < low) | (x > high))] = np.nan
    return result


@implements(interpolate.splev)
def splev(x: Any, tck: Any, der: int = 0) -> Any:
    if not isinstance(tck, (tuple, list)) or np.asarray(tck[1]).ndim != 1:
        intrinsics.decline()
    return _evaluated(np.asarray(tck[0], float), np.asarray(tck[1], float), tck[2], np.asarray(x), der)


@implements(interpolate.bisplev)
def bisplev(x: Any, y: Any, tck: Any) -> Any:
    """Outside the knots, FITPACK takes the value at the nearest edge."""
    if np.ndim(x) or np.ndim(y):
        intrinsics.decline()
    tx, ty, kx, ky = np.asarray(tck[0], float), np.asarray(tck[1], float), tck[3], tck[4]
    table = np.asarray(tck[2], float)[: (len(tx) - kx - 1) * (len(ty) - ky - 1)].reshape(-1, len(ty) - ky - 1)
    row, across = _basis(tx, kx, min(max(np.float64(x), tx[kx]), tx[-kx - 1]), 0)
    column, down = _basis(ty, ky, min(max(np.float64(y), ty[ky]), ty[-ky - 1]), 0)
    return np.sum(across[:, None] * table[row : row + kx + 1, column : column + ky + 1] * down)
