"""`numpy.fft`, on one complex transform and two real ones."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from adjoint.library.numpy.elementwise import inexact
from adjoint.library.numpy.reshaping import along, axis_of
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements
from adjoint.rules.fourier import half_spectrum, real_signal
from adjoint.rules.linalg import like_first


def _require_points(n: int) -> None:
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")


def _resized(a: Any, n: Any, k: int) -> Any:
    """Cut or filled up with zeros along one axis, unless `n` is None."""
    _require_points(a.shape[k] if n is None else n)
    if n is None:
        return a
    result = np.zeros((*a.shape[:k], int(n), *a.shape[k + 1 :]), a.dtype)
    result[along(k, slice(a.shape[k]))] = a[along(k, slice(int(n)))]
    return result


def _as_complex(a: Any) -> Any:
    a = inexact(a)
    return np.asarray(a, np.result_type(a, 1j))


def _normalized(result: Any, n: int, norm: Any, inverse: bool) -> Any:
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return result * n**-0.5 if norm == "ortho" else result * (1 / n) if (norm == "forward") != inverse else result


def _transform(a: Any, n: Any, axis: int, norm: Any, inverse: bool) -> Any:
    a = _as_complex(a)
    k = axis_of(a, axis)
    a = _resized(a, n, k)
    return _normalized(like_first("fourier_sum", a, axis=k, inverse=inverse), a.shape[k], norm, inverse)


implements(np.fft.fft)(lambda a, n=None, axis=-1, norm=None: _transform(a, n, axis, norm, False))
implements(np.fft.ifft)(lambda a, n=None, axis=-1, norm=None: _transform(a, n, axis, norm, True))


@implements(np.fft.rfft)
def rfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    a = inexact(a)
    if a.dtype.kind == "c":
        raise TypeError("rfft takes real input")
    k = axis_of(a, axis)
    a = _resized(a, n, k)
    return _normalized(half_spectrum(a, k), a.shape[k], norm, False)


@implements(np.fft.irfft)
def irfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    a = _as_complex(a)
    k = axis_of(a, axis)
    length = 2 * (a.shape[k] - 1) if n is None else int(n)
    _require_points(length)
    return _normalized(real_signal(a if n is None else _resized(a, length // 2 + 1, k), length, k), length, norm, True)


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
