"""The evaluation of piecewise polynomials, such as `CubicSpline` and `PchipInterpolator`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.interpolate import _ppoly

from adjoint.primitives.definitions import implements


@implements(_ppoly.evaluate)
def evaluate(c: Any, x: Any, xp: Any, dx: int, extrapolate: Any, out: Any) -> None:
    """`c[k, i]` multiplies the k-th highest power on the piece that starts at `x[i]`; `dx` derivatives are taken."""
    if dx < 0:
        raise ValueError("Order of derivative cannot be negative")
    sign = 1.0 if x[-1] >= x[0] else -1.0
    pieces = np.clip(np.searchsorted(sign * x, sign * xp, "right") - 1, 0, len(x) - 2)
    for n in range(len(xp)):
        if np.isnan(xp[n]) or not extrapolate and not sign * x[0] <= sign * xp[n] <= sign * x[-1]:
            out[n] = np.nan
            continue
        for column in range(c.shape[2]):
            value = c.dtype.type(0)
            for k in range(len(c) - dx):
                factor = 1.0
                for step in range(dx):
                    factor *= len(c) - 1 - k - step
                value = value * (xp[n] - x[pieces[n]]) + factor * c[k, pieces[n], column]
            out[n, column] = value
