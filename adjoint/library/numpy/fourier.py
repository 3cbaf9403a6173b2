"""`numpy.fft`, on one complex transform."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from adjoint.library.numpy.elementwise import inexact
from adjoint.library.numpy.reshaping import along, axis_of
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements
from adjoint.rules.linalg import like_first


def _resized(a: Any, n: int, k: int) -> Any:
    """A complex copy, cut or filled up with zeros along one axis."""
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    result = np.zeros((*a.shape[:k], n, *a.shape[k + 1 :]), np.result_type(a, 1j))
    result[along(k, slice(a.shape[k]))] = a[along(k, slice(n))]
    return result


def _transform(a: Any, n: Any, axis: int, norm: Any, inverse: bool) -> Any:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    a = inexact(a)
    k = axis_of(a, axis)
    n = a.shape[k] if n is None else int(n)
    result = like_first("fourier_sum", _resized(a, n, k), axis=k, inverse=inverse)
    return result * n**-0.5 if norm == "ortho" else result * (1 / n) if (norm == "forward") != inverse else result


implements(np.fft.fft)(lambda a, n=None, axis=-1, norm=None: _transform(a, n, axis, norm, False))
implements(np.fft.ifft)(lambda a, n=None, axis=-1, norm=None: _transform(a, n, axis, norm, True))


@implements(np.fft.rfft)
def rfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    if np.iscomplexobj(np.asarray(a)):
        raise TypeError("rfft takes real input")
    whole = _transform(a, n, axis, norm, False)
    return whole[along(axis_of(whole, axis), slice(whole.shape[axis] // 2 + 1))].copy()


@implements(np.fft.irfft)
def irfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    """Each frequency that has a negative partner counts twice."""
    a = inexact(a)
    k = axis_of(a, axis)
    n = 2 * (a.shape[k] - 1) if n is None else n
    half = _resized(a, n // 2 + 1, k)
    half[along(k, slice(1, (n + 1) // 2))] *= 2
    return _transform(half, n, k, norm, True).real.copy()


def _define_many(target: Any, last: Any, others: Any, default: Any) -> None:
    @implements(target)
    def transform(a: Any, s: Any = None, axes: Any = default, norm: Any = None) -> Any:
        a = np.asarray(a)
        axes = tuple(range(-(a.ndim if s is None else len(s)), 0)) if axes is None else intrinsics.static(axes)
        if s is not None and len(s) != len(axes):
            raise ValueError("Shape and axes have different lengths.")
        lengths = (None,) * len(axes) if s is None else tuple(a.shape[k] if n == -1 else n for n, k in zip(s, axes))
        a = last(a, lengths[-1], axes[-1], norm) if last is np.fft.rfft else a
        for n, axis in zip(lengths[:-1], axes[:-1]):
            a = others(a, n, axis, norm)
        return a if last is np.fft.rfft else last(a, lengths[-1], axes[-1], norm)


for _name in ("fft", "ifft", "rfft", "irfft"):
    for _suffix, _axes in (("2", (-2, -1)), ("n", None)):
        _define_many(
            getattr(np.fft, _name + _suffix), getattr(np.fft, _name), getattr(np.fft, _name.replace("r", "")), _axes
        )


def _shifted(x: Any, axes: Any, sign: int) -> Any:
    x = np.asarray(x)
    axes = tuple(range(x.ndim)) if axes is None else normalize_axis_tuple(intrinsics.static(axes), x.ndim)
    return np.roll(x, tuple(sign * (x.shape[k] // 2) for k in axes), axes)


implements(np.fft.fftshift)(lambda x, axes=None: _shifted(x, axes, 1))
implements(np.fft.ifftshift)(lambda x, axes=None: _shifted(x, axes, -1))
implements(np.fft.fftfreq)(lambda n, d=1.0: ((np.arange(n) + n // 2) % n - n // 2) * (1.0 / (n * d)))
implements(np.fft.rfftfreq)(lambda n, d=1.0: np.arange(n // 2 + 1) * (1.0 / (n * d)))
