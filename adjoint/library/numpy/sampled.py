"""Functions given by samples or coefficients: differences, integrals, interpolation, convolution and polynomials."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]
from numpy.lib.array_utils import normalize_axis_tuple

from adjoint.library.numpy.elementwise import inexact, operand
from adjoint.library.numpy.reshaping import along, axis_of
from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import scale
from adjoint.primitives.definitions import implements


def _as_edge(values: Any, a: Any, k: int) -> tuple[Any, ...]:
    if values is None:
        return ()
    return (values if np.ndim(operand(values)) else np.broadcast_to(values, (*a.shape[:k], 1, *a.shape[k + 1 :])),)


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    a = np.asarray(a)
    k = axis_of(a, axis)
    if n and (prepend is not None or append is not None):
        a = np.concatenate((*_as_edge(prepend, a, k), a, *_as_edge(append, a, k)), k)
    for _ in range(n):
        later, earlier = a[along(k, slice(1, None))], a[along(k, slice(-1))]
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


implements(np.ediff1d)(lambda ary: diff(np.ravel(ary)))


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(np.asarray(y), axis, -1)
    widths = dx if x is None else diff(x if np.asarray(x).ndim == 1 else np.moveaxis(np.asarray(x), axis, -1))
    if x is None and np.ndim(dx):
        intrinsics.decline()
    return np.sum(widths * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


def _slopes(f: Any, spacing: Any, axis: int) -> Any:
    result = np.empty_like(f)
    values, slopes = np.moveaxis(f, axis, -1), np.moveaxis(result, axis, -1)
    if values.shape[-1] < 2:
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    if np.ndim(spacing):
        if spacing.shape != values.shape[-1:]:
            raise ValueError("when 1d, distances must match the length of the corresponding dimension")
        widths = diff(inexact(spacing))
        secants = diff(values) / widths
        slopes[..., 1:-1] = (secants[..., 1:] * widths[:-1] + secants[..., :-1] * widths[1:]) / (
            widths[1:] + widths[:-1]
        )
        slopes[..., 0], slopes[..., -1] = secants[..., 0], secants[..., -1]
    else:
        slopes[..., 1:-1] = (values[..., 2:] - values[..., :-2]) / (2.0 * spacing)
        slopes[..., 0] = (values[..., 1] - values[..., 0]) / spacing
        slopes[..., -1] = (values[..., -1] - values[..., -2]) / spacing
    return result


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None) -> Any:
    f = inexact(f)
    axes = tuple(range(f.ndim)) if axis is None else normalize_axis_tuple(intrinsics.static(axis), f.ndim)
    spacings = tuple(operand(spacing) for spacing in varargs or (1.0,))
    spacings = spacings * len(axes) if len(spacings) == 1 and not np.ndim(spacings[0]) else spacings
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    slopes = tuple(_slopes(f, spacing, k) for spacing, k in zip(spacings, axes))
    return slopes[0] if len(slopes) == 1 else slopes


def _interpolated(x: Any, xp: Any, fp: Any) -> Any:
    """At a knot, the slope is that of the piece to its right; at the last, of the piece to its left."""
    low, high = 0, len(xp) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if xp[middle] <= x else (low, middle)
    if xp[high] == xp[low]:
        return fp[high]
    share = (x - xp[low]) / (xp[high] - xp[low])
    return scale(fp[low], 1 - share) + scale(fp[high], share)


@implements(np.interp, _multiarray_umath.interp, _multiarray_umath.interp_complex)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp)
    fp = np.asarray(fp, np.result_type(fp, np.float64))
    if xp.ndim != 1 or xp.shape != fp.shape or not len(xp):
        raise ValueError("fp and xp are not of the same length, or are empty")
    points = x.reshape(-1)
    result = np.empty(len(points), fp.dtype)
    for k in range(len(points)):
        if points[k] < xp[0]:
            result[k] = fp[0] if left is None else left
        elif points[k] > xp[-1]:
            result[k] = fp[-1] if right is None else right
        elif np.isnan(points[k]) and len(xp) > 1:
            result[k] = points[k]
        else:
            result[k] = _interpolated(points[k], xp, fp)
    return result.reshape(x.shape)[()]


def _convolved(a: Any, v: Any, mode: str, late: bool) -> Any:
    """If `late`, a centre that falls between two elements is rounded up."""
    if a.ndim != 1 or v.ndim != 1 or not len(a) or not len(v) or mode not in ("full", "same", "valid"):
        raise ValueError("the operands must be vectors that are not empty, and the mode 'full', 'same' or 'valid'")
    shorter = min(len(a), len(v))
    dropped = {"full": 0, "same": shorter - 1, "valid": 2 * shorter - 2}[mode]
    result, start = np.zeros(len(a) + len(v) - 1 - dropped, np.result_type(a, v)), (dropped + late) // 2
    for j in range(len(v)):
        low, high = max(j - start, 0), min(len(a) + j - start, len(result))
        if low < high:
            result[low:high] += a[low + start - j : high + start - j] * v[j]
    return result


implements(np.convolve)(lambda a, v, mode="full": _convolved(np.atleast_1d(a), np.atleast_1d(v), mode, False))
implements(np.correlate)(
    lambda a, v, mode="valid": _convolved(np.asarray(a), np.asarray(v)[::-1].conj(), mode, len(a) < len(v))
)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    p, x = np.asarray(p), np.asarray(x)
    result = np.zeros_like(x)
    for coefficient in p:
        result = result * x + coefficient
    return result


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    result = np.ones((len(x), len(x) if N is None else N), np.promote_types(x.dtype, int))
    rising = result if increasing else result[:, ::-1]
    for k in range(1, result.shape[1]):
        rising[:, k] = rising[:, k - 1] * x
    return result
