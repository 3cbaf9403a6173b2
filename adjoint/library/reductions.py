"""Sums, extrema, moments and running totals."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from adjoint.library import intrinsics
from adjoint.library.registry import implements
from adjoint.library.shapes import along, axis_of


def _axes(a: Any, axis: Any) -> tuple[int, ...]:
    return (
        tuple(range(a.ndim)) if axis is None else tuple(sorted(normalize_axis_tuple(intrinsics.static(axis), a.ndim)))
    )


def _count(a: Any, axis: Any) -> int:
    return math.prod(a.shape[k] for k in _axes(a, axis))  # type: ignore[no-any-return]


def _widened(a: Any, dtype: Any) -> Any:
    """An operand in the dtype in which NumPy accumulates it."""
    a = np.asarray(a)
    return np.asarray(a, dtype or {"b": np.int64, "i": np.int64, "u": np.uint64}.get(a.dtype.kind))


def _deliver(result: Any, out: Any) -> Any:
    if out is None:
        return result
    if np.shape(result) != out.shape:
        raise ValueError("output parameter for reduction operation has the wrong shape")
    out[...] = result
    return out


def _reduce(name: str, a: Any, axis: Any, keepdims: bool) -> Any:
    return intrinsics.reduce(name, a, _axes(a, axis), keepdims) if a.ndim else a[()]


@implements(np.sum, np.ndarray.sum)
def total(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a = _widened(a, dtype)
    result = _reduce("sum", a if where is True else np.where(where, a, 0), axis, keepdims)
    return _deliver(result if initial is None else result + initial, out)


def _extremum(name: str, pairwise: Any, a: Any, axis: Any, out: Any, keepdims: bool, initial: Any) -> Any:
    a = np.asarray(a)
    if a.dtype.kind == "c":
        intrinsics.decline()
    if initial is None and _count(a, axis) == 0:
        raise ValueError("zero-size array to reduction operation which has no identity")
    result = (
        _reduce(name, a, axis, keepdims)
        if initial is None
        else _with_initial(name, pairwise, a, axis, keepdims, initial)
    )
    return _deliver(result, out)


def _with_initial(name: str, pairwise: Any, a: Any, axis: Any, keepdims: bool, initial: Any) -> Any:
    if _count(a, axis) == 0:
        return _reduce("sum", a, axis, keepdims) + intrinsics.cast(initial, a.dtype)
    return pairwise(_reduce(name, a, axis, keepdims), intrinsics.cast(initial, a.dtype))


@implements(np.max, np.amax, np.ndarray.max)
def largest(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
    return _extremum("max", np.maximum, a, axis, out, keepdims, initial)


@implements(np.min, np.amin, np.ndarray.min)
def smallest(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
    return _extremum("min", np.minimum, a, axis, out, keepdims, initial)


implements(np.ptp)(
    lambda a, axis=None, keepdims=False: largest(a, axis, None, keepdims) - smallest(a, axis, None, keepdims)
)
implements(np.count_nonzero)(lambda a, axis=None, *, keepdims=False: total(np.not_equal(a, 0), axis, keepdims=keepdims))
implements(np.any, np.ndarray.any)(
    lambda a, axis=None, *, keepdims=False: np.count_nonzero(a, axis, keepdims=keepdims) > 0
)
implements(np.all, np.ndarray.all)(
    lambda a, axis=None, *, keepdims=False: total(np.equal(a, 0), axis, keepdims=keepdims) == 0
)
implements(np.nansum)(lambda a, axis=None, *, keepdims=False: total(a, axis, keepdims=keepdims, where=~np.isnan(a)))
implements(np.trace, np.ndarray.trace)(
    lambda a, offset=0, axis1=0, axis2=1: total(np.diagonal(a, offset, axis1, axis2), -1)
)


@implements(np.mean, np.ndarray.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    summed = total(a, axis, dtype or (float if a.dtype.kind in "biu" else None), None, keepdims)
    return _deliver(summed / _count(a, axis), out)


@implements(np.var, np.ndarray.var)
def var(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    spread = a - mean(a, axis, dtype, None, True)
    squares = spread.real**2 + spread.imag**2 if a.dtype.kind == "c" else spread * spread
    return _deliver(total(squares, axis, None, None, keepdims) / max(_count(a, axis) - ddof, 0), out)


@implements(np.std, np.ndarray.std)
def std(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: bool = False) -> Any:
    return _deliver(np.sqrt(var(a, axis, dtype, None, ddof, keepdims)), out)


@implements(np.prod, np.ndarray.prod)
def prod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """One factor at a time, so that zeros need no care."""
    result = _widened(a, dtype)
    axes = _axes(result, axis)
    for k in axes[::-1]:
        factors = np.moveaxis(result, k, 0)
        result = np.ones(factors.shape[1:], factors.dtype)[()]
        for factor in factors:
            result = result * factor
    return _deliver(np.expand_dims(result, axes) if keepdims else result[()], out)


@implements(np.ufunc.accumulate)
def accumulate(ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    result = (_widened(array, dtype) if ufunc is np.add or ufunc is np.multiply else np.asarray(array, dtype)).copy()
    rows = np.moveaxis(result, axis, 0)
    for k in range(1, len(rows)):
        rows[k] = ufunc(rows[k - 1], rows[k])
    return _deliver(result, out)


def _define_running(ufunc: Any, *targets: Any) -> None:
    implements(*targets)(
        lambda a, axis=None, dtype=None, out=None: accumulate(
            ufunc, np.ravel(a) if axis is None else a, axis or 0, dtype, out
        )
    )


_define_running(np.add, np.cumsum, np.ndarray.cumsum)
_define_running(np.multiply, np.cumprod, np.ndarray.cumprod)


@implements(np.ufunc.reduce)
def reduce(ufunc: Any, array: Any, axis: Any = 0, **options: Any) -> Any:
    for known, reduction in ((np.add, total), (np.multiply, prod), (np.maximum, largest), (np.minimum, smallest)):
        if ufunc is known:
            return reduction(array, axis, **options)  # type: ignore[operator]
    intrinsics.decline()


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    a = np.asarray(a)
    k = axis_of(a, axis)
    for _ in range(n):
        later, earlier = a[along(k, slice(1, None))], a[along(k, slice(-1))]
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    a = np.ravel(a) if axis is None else np.asarray(a)
    rows = np.moveaxis(a, axis or 0, -1)
    flat = rows.reshape(math.prod(rows.shape[:-1]), rows.shape[-1])
    ordered = flat[np.arange(len(flat))[:, None], np.argsort(flat, kind="stable")]
    return np.moveaxis(ordered.reshape(rows.shape), -1, axis or 0)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = np.asarray(x)
    vectors = len(_axes(x, axis)) == 1
    size = np.abs(x) if x.dtype.kind == "c" else np.asarray(x, float if x.dtype.kind != "f" else None)
    if ord is None or (ord == "fro" and not vectors if isinstance(ord, str) else vectors and ord == 2):
        return np.sqrt(total(size * size, axis, keepdims=keepdims))
    if not vectors or isinstance(ord, str):
        intrinsics.decline()
    if ord == np.inf or ord == -np.inf:
        return largest(np.abs(size), axis, None, keepdims) if ord > 0 else smallest(np.abs(size), axis, None, keepdims)
    if ord == 0:
        return total(size != 0, axis, size.dtype, None, keepdims)
    return total(np.abs(size) ** ord, axis, keepdims=keepdims) ** (1 / ord)
