"""`scipy.fft`, by NumPy's transforms."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.fft

from adjoint.library.numpy.elementwise import inexact
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements


def _define(name: str, axes: Any) -> None:
    ours = getattr(np.fft, name)
    if axes == -1:
        implements(getattr(scipy.fft, name))(lambda x, n=None, axis=-1, norm=None: ours(x, n, axis, norm))
    else:
        implements(getattr(scipy.fft, name))(lambda x, s=None, axes=axes, norm=None: ours(x, s, axes, norm))


for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _axes in (("", -1), ("2", (-2, -1)), ("n", None)):
        _define(_name + _suffix, _axes)


def _cosine(x: Any, type: int, axis: int, norm: Any, inverse: bool) -> Any:
    """Types 2 and 3, each the transpose of the other, from a Fourier transform of twice the length."""
    x = np.moveaxis(inexact(x), axis, -1)
    if intrinsics.static(type) not in (2, 3) or x.dtype.kind == "c":
        intrinsics.decline()
    n = x.shape[-1]
    k = np.arange(n)
    turn = np.exp(-0.5j * np.pi * k / n)
    first = np.sqrt(0.5) if norm == "ortho" else 1.0 if (type == 2) != inverse else 0.5
    size = (2 * n) ** (-0.5 if norm == "ortho" else -1.0 if inverse != (norm == "forward") else 0.0)
    weights = 2 * size * np.where(k == 0, first, 1) * turn
    if (intrinsics.static(type) == 2) != inverse:
        result = np.fft.fft(x, 2 * n)[..., :n] * weights
    else:
        result = np.fft.fft(x * weights, 2 * n)[..., :n]
    return np.moveaxis(np.array(result.real, x.dtype), -1, axis)


implements(scipy.fft.dct)(lambda x, type=2, *, axis=-1, norm=None: _cosine(x, type, axis, norm, False))
implements(scipy.fft.idct)(lambda x, type=2, *, axis=-1, norm=None: _cosine(x, type, axis, norm, True))
