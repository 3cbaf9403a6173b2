"""The compiled parts of `scipy.signal` that convolutions and recursive filters need."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements


def _convolved(a: Any, v: Any, mode: str, late: bool = False) -> Any:
    """If `late`, a centre that falls between two elements is rounded up."""
    a, v = np.asarray(a), np.asarray(v)
    if a.ndim != v.ndim or mode not in ("full", "same", "valid"):
        raise ValueError("the operands must have one rank, and the mode be 'full', 'same' or 'valid'")
    full = np.zeros(tuple(p + q - 1 for p, q in zip(a.shape, v.shape)), np.result_type(a, v))
    for index in np.ndindex(v.shape):
        full[tuple(slice(k, k + length) for k, length in zip(index, a.shape))] += a * v[index]
    if mode == "same":
        return full[tuple(slice((q - 1 + late) // 2, (q - 1 + late) // 2 + p) for p, q in zip(a.shape, v.shape))].copy()
    if mode == "valid":
        if any([p < q for p, q in zip(a.shape, v.shape)]) and any([p > q for p, q in zip(a.shape, v.shape)]):
            raise ValueError("For 'valid' mode, one must be at least as large as the other in every dimension")
        return full[tuple(slice(min(p, q) - 1, max(p, q)) for p, q in zip(a.shape, v.shape))].copy()
    return full


implements(signal.convolve)(lambda in1, in2, mode="full", method="auto": _convolved(in1, in2, mode))
implements(signal.correlate)(lambda in1, in2, mode="full", method="auto": _convolved(in1, np.flip(in2).conj(), mode))
implements(signal.convolve2d)(lambda in1, in2, mode="full": _convolved(in1, in2, mode))
implements(signal.correlate2d)(lambda in1, in2, mode="full": _convolved(in1, np.flip(in2).conj(), mode, True))
implements(signal.fftconvolve)(lambda in1, in2, mode="full": _convolved(np.multiply(in1, 1.0), in2, mode))


@implements(signal.lfilter)
def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.moveaxis(x, axis, 0)
    dtype = np.result_type(b, a, x, 1.0, *(() if zi is None else (np.asarray(zi),)))
    if b.ndim != 1 or a.ndim != 1:
        intrinsics.decline()
    if a[0] == 0:
        raise ValueError("the first coefficient of the denominator must not be zero")
    order = max(len(a), len(b)) - 1
    top, bottom = np.zeros(order + 1, dtype), np.zeros(order + 1, dtype)
    top[: len(b)], bottom[: len(a)] = b / a[0], a / a[0]
    y, delays = np.empty(x.shape, dtype), np.zeros((order + 1, *x.shape[1:]), dtype)
    if zi is not None:
        delays[:order] = np.moveaxis(zi, axis, 0)
    for n in range(len(x)):
        y[n] = delays[0] + top[0] * x[n]
        for k in range(order):
            delays[k] = delays[k + 1] + top[k + 1] * x[n] - bottom[k + 1] * y[n]
    return np.moveaxis(y, 0, axis) if zi is None else (np.moveaxis(y, 0, axis), np.moveaxis(delays[:order], 0, axis))
