"""The discrete Fourier transforms, as linear primitives. None is normalized."""

from typing import Any

import numpy as np

from adjoint.primitives import intrinsics
from adjoint.primitives.registry import primitive
from adjoint.rules.linalg import like_first
from adjoint.runtime.arrays import linalg


def half_spectrum(a: Any, axis: int) -> Any:
    return intrinsics.primitive("half_spectrum", np.result_type(a, 1j), a.ndim, a, axis=axis)


def real_signal(a: Any, n: int, axis: int) -> Any:
    return intrinsics.primitive("real_signal", a.real.dtype, a.ndim, a, n, axis=axis)


def _weighted(half: Any, n: int, axis: int, weight: float) -> Any:
    """With a weight on each frequency that has a negative partner."""
    k = np.arange(half.shape[axis])
    weights = np.where((k > 0) & (2 * k < n), weight, 1.0).astype(half.real.dtype)
    return half * weights[(..., *(None,) * (half.ndim - 1 - axis))]


primitive(
    linalg.fourier_sum,
    (lambda d, a, out, axis, inverse: like_first("fourier_sum", d, axis=axis, inverse=inverse),),
    (lambda d, a, out, axis, inverse: like_first("fourier_sum", d, axis=axis, inverse=not inverse),),
)
primitive(
    linalg.half_spectrum,
    (lambda d, a, out, axis: half_spectrum(d, axis),),
    (lambda d, a, out, axis: real_signal(_weighted(d, a.shape[axis], axis, 0.5), a.shape[axis], axis),),
)
primitive(
    linalg.real_signal,
    (lambda d, a, n, out, axis: real_signal(d, n, axis),),
    (lambda d, a, n, out, axis: _weighted(half_spectrum(d, axis), n, axis, 2.0),),
)
