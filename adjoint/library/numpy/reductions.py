"""Sums, extrema, moments and running totals."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements


def axes_of(a: Any, axis: Any) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(a.ndim))
    return tuple(sorted(normalize_axis_tuple(intrinsics.static(axis), a.ndim)))


def count(a: Any, axis: Any) -> int:
    return math.prod(a.shape[k] for k in axes_of(a, axis))  # type: ignore[no-any-return]


def _widened(a: Any, dtype: Any) -> Any:
    """An operand in the dtype in which NumPy accumulates it."""
    a = np.asarray(a)
    return np.asarray(a, dtype or {"b": np.int64, "i": np.int64, "u": np.uint64}.get(a.dtype.kind))


def deliver(result: Any, out: Any) -> Any:
    if out is None:
        return result
    if np.shape(result) != out.shape:
        raise ValueError("output parameter for reduction operation has the wrong shape")
    out[...] = result
    return out


def _masked(a: Any, where: Any, neutral: Any) -> Any:
    return a if where is True else np.where(np.broadcast_to(where, a.shape), a, intrinsics.cast(neutral, a.dtype))


def _reduce(name: str, a: Any, axis: Any, keepdims: bool) -> Any:
    return intrinsics.reduce(name, a, axes_of(a, axis), keepdims) if a.ndim else a[()]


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
    result = _reduce("sum", _masked(a, where, 0), axis, keepdims)
    return deliver(result if initial is None else result + intrinsics.cast(initial, a.dtype), out)


def _define_extremum(name: str, pairwise: Any, *targets: Any) -> Any:
    @implements(*targets)
    def extremum(
        a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        a = np.asarray(a)
        if a.dtype.kind == "c" or initial is None and where is not True:
            intrinsics.decline()
        if initial is None:
            if count(a, axis) == 0:
                raise ValueError("zero-size array to reduction operation which has no identity")
            return deliver(_reduce(name, a, axis, keepdims), out)
        start = intrinsics.cast(initial, a.dtype)
        if count(a, axis) == 0:
            return deliver(_reduce("sum", a, axis, keepdims) + start, out)
        return deliver(pairwise(_reduce(name, _masked(a, where, start), axis, keepdims), start), out)

    return extremum


largest = _define_extremum("max", np.maximum, np.max, np.amax, np.ndarray.max)
smallest = _define_extremum("min", np.minimum, np.min, np.amin, np.ndarray.min)

if hasattr(np, "minmax"):
    implements(np.minmax)(
        lambda a, axis=None, *, keepdims=False: (np.min(a, axis, keepdims=keepdims), np.max(a, axis, keepdims=keepdims))
    )
implements(np.ptp)(
    lambda a, axis=None, keepdims=False: np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)
)
implements(np.trace, np.ndarray.trace)(
    lambda a, offset=0, axis1=0, axis2=1, dtype=None: total(np.diagonal(a, offset, axis1, axis2), -1, dtype)
)


# Older versions of NumPy count a whole array with a Python integer.
_COUNT = type(np.count_nonzero(np.ones(1)))


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    count = total(np.not_equal(a, 0), axis, keepdims=keepdims)
    return _COUNT(count) if axis is None and not keepdims else count


@implements(np.any, np.ndarray.any)
def any_true(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return total(np.not_equal(a, 0), axis, keepdims=keepdims, where=where) > 0


@implements(np.all, np.ndarray.all)
def all_true(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return total(np.equal(a, 0), axis, keepdims=keepdims, where=where) == 0


@implements(np.prod, np.ndarray.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """One factor at a time, so that zeros need no care."""
    result = _masked(_widened(a, dtype), where, 1)
    axes = axes_of(result, axis)
    for k in axes[::-1]:
        factors = np.moveaxis(result, k, 0)
        result = np.ones(factors.shape[1:], factors.dtype)[()]
        for factor in factors:
            result = result * factor
    result = result if initial is None else result * intrinsics.cast(initial, result.dtype)
    return deliver((np.expand_dims(result, axes) if keepdims else result).copy()[()], out)


@implements(np.ufunc.accumulate)
def accumulate(ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    result = (_widened(array, dtype) if ufunc is np.add or ufunc is np.multiply else np.asarray(array, dtype)).copy()
    rows = np.moveaxis(result, axis, 0)
    for k in range(1, len(rows)):
        rows[k] = ufunc(rows[k - 1], rows[k])
    return deliver(result, out)


def _define_running(ufunc: Any, *targets: Any) -> None:
    implements(*targets)(
        lambda a, axis=None, dtype=None, out=None: accumulate(
            ufunc, np.ravel(a) if axis is None else a, 0 if axis is None else axis, dtype, out
        )
    )


_define_running(np.add, np.cumsum, np.ndarray.cumsum)
_define_running(np.multiply, np.cumprod, np.ndarray.cumprod)


@implements(np.ufunc.reduce)
def reduce(
    ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None, keepdims: bool = False, **options: Any
) -> Any:
    a = np.asarray(array, None if ufunc is np.logical_or or ufunc is np.logical_and else dtype)
    for known, reduction in _REDUCTIONS:
        if ufunc is known:
            return deliver(reduction(a, axis if a.ndim else None, keepdims=keepdims, **options), out)
    axes = axes_of(a, axis)
    if options or a.dtype.kind != "f":
        intrinsics.decline()
    moved = np.moveaxis(a, axes, tuple(range(len(axes))))
    rows = moved.reshape((count(a, axis), *moved.shape[len(axes) :]))
    if ufunc.identity is None:
        if not len(rows):
            raise ValueError("zero-size array to reduction operation which has no identity")
        result, rest = rows[0].copy(), rows[1:]
    else:
        result, rest = np.full(rows.shape[1:], ufunc.identity, rows.dtype)[()], rows
    if ufunc(result, result).dtype != rows.dtype:
        intrinsics.decline()
    for row in rest:
        result = ufunc(result, row)
    return deliver(np.expand_dims(result, axes) if keepdims else result, out)


_REDUCTIONS = (
    *((np.add, total), (np.multiply, prod), (np.maximum, largest), (np.minimum, smallest)),
    *((np.logical_or, any_true), (np.logical_and, all_true)),
)


@implements(np.ufunc.reduceat)
def reduceat(ufunc: Any, array: Any, indices: Any, axis: int = 0) -> Any:
    rows, starts = np.moveaxis(np.asarray(array), axis, 0), np.asarray(indices)
    if np.any((starts < 0) | (starts >= len(rows))):
        raise IndexError("index out of bounds in reduceat")
    result = np.empty((len(starts), *rows.shape[1:]), np.result_type(reduce(ufunc, rows[:1])))
    for k, start in enumerate(starts):
        result[k] = reduce(ufunc, rows[start : max(starts[k + 1], start + 1) if k + 1 < len(starts) else len(rows)])
    return np.moveaxis(result, 0, axis)
