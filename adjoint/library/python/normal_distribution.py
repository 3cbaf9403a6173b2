"""`statistics.NormalDist.inv_cdf`, whose implementation is in C."""

from __future__ import annotations

import math
import statistics

from adjoint.library.implicit import follow_each
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements

_inverse = statistics._normal_dist_inv_cdf  # type: ignore[attr-defined]


@implements(_inverse)
def inverse_cdf(p: float, mu: float, sigma: float) -> float:
    z = intrinsics.run_as_is(0.0, _inverse, p, 0.0, 1.0)
    z = follow_each(lambda x: 0.5 * math.erfc(-x / math.sqrt(2)) - p, z, intrinsics.derivative_order(float(p)))
    return float(mu + z * sigma)
