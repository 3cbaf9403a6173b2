"""Means, moments and order statistics."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.library.numpy.elementwise import inexact
from adjoint.library.numpy.reductions import count, deliver, total
from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import select
from adjoint.primitives.definitions import implements


def _counted(a: Any, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True:
        return count(a, axis)
    return total(np.broadcast_to(where, a.shape), axis, inexact(a).real.dtype, None, keepdims)


@implements(np.mean, np.ndarray.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    a = np.asarray(a)
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        intrinsics.decline()
    return deliver(
        total(inexact(a), axis, dtype, None, keepdims, None, where) / _counted(a, axis, keepdims, where), out
    )


@implements(np.var, np.ndarray.var)
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    a = np.asarray(a)
    spread = a - mean(a, axis, dtype, None, True, where=where)
    squares = spread.real**2 + spread.imag**2 if a.dtype.kind == "c" else spread * spread
    freedom = intrinsics.cast(np.maximum(_counted(a, axis, keepdims, where) - ddof, 0), squares.dtype)
    return deliver(total(squares, axis, dtype, None, keepdims, None, where) / freedom, out)


@implements(np.std, np.ndarray.std)
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    return deliver(np.sqrt(var(a, axis, dtype, None, ddof, keepdims, where=where)), out)


def _define_skipping_nan(target: Any, reduction: Any) -> None:
    implements(target)(
        lambda a, axis=None, *rest, where=True, **options: reduction(
            a, axis, *rest, where=~np.isnan(a) & where, **options
        )
    )


for _name in ("sum", "prod", "mean", "var", "std"):
    _define_skipping_nan(getattr(np, "nan" + _name), getattr(np, _name))


implements(np.nancumsum)(lambda a, axis=None: np.cumsum(np.where(np.isnan(a), 0, a), axis))


def _nan_extremum(reduction: Any, worst: float, a: Any, axis: Any, keepdims: bool) -> Any:
    a = np.asarray(a)
    if a.dtype.kind != "f":
        return reduction(a, axis, keepdims=keepdims)
    found = reduction(np.where(np.isnan(a), worst, a), axis, keepdims=keepdims)
    return select(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, found)


implements(np.nanmax)(lambda a, axis=None, *, keepdims=False: _nan_extremum(np.max, -np.inf, a, axis, keepdims))
implements(np.nanmin)(lambda a, axis=None, *, keepdims=False: _nan_extremum(np.min, np.inf, a, axis, keepdims))


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    a = inexact(a)
    weights = np.ones_like(a) if weights is None else np.asarray(weights)
    if weights.ndim != a.ndim:
        if weights.ndim != 1 or not isinstance(axis, int):
            intrinsics.decline()
        if len(weights) != a.shape[axis]:
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
        weights = np.moveaxis(weights[(..., *(None,) * (a.ndim - 1))], 0, axis)
    elif weights.shape != a.shape:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    mass = total(np.broadcast_to(weights, a.shape), axis, np.result_type(a, weights), None, keepdims)
    if np.any(mass == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    result = total(a * weights, axis, keepdims=keepdims) / mass
    return (result, mass) if returned else result


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    parts = tuple(np.atleast_2d(a if rowvar else np.transpose(a)) for a in ((m,) if y is None else (m, y)))
    if any(part.ndim > 2 for part in parts):
        raise ValueError("m has more than 2 dimensions")
    rows = np.concatenate(parts, dtype=np.result_type(np.float64, *parts))
    spread = rows - mean(rows, 1, keepdims=True)
    result = spread @ spread.T.conj() / max(rows.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    return result[0, 0, ...] if y is None and len(result) == 1 else result


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    moments = cov(x, y, rowvar)
    if moments.dtype.kind == "c":
        intrinsics.decline()
    if not moments.ndim:
        return moments / moments
    spread = np.sqrt(np.diag(moments))
    return np.clip(moments / spread[:, None] / spread, -1, 1)


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    bins = np.asarray(x)
    if bins.ndim != 1 or bins.dtype.kind not in "iu":
        intrinsics.decline()
    values = np.ones(len(bins), int) if weights is None else np.asarray(weights, float)
    if np.any(bins < 0) or values.shape != bins.shape or minlength < 0:
        raise ValueError("bincount needs no negative numbers, and one weight for each")
    result = np.zeros(max(int(np.max(bins)) + 1 if len(bins) else 0, minlength), values.dtype)
    for k in range(len(bins)):
        result[bins[k]] += values[k]
    return result
