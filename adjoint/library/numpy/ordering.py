"""Sorting, selection and quantiles: the order is found without derivatives, and the values are then gathered."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.ir.operations import Role
from adjoint.library.numpy.elementwise import inexact
from adjoint.library.numpy.reductions import axes_of, count
from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import scale
from adjoint.primitives.definitions import implements, typed_call


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a, axis = (np.ravel(a), 0) if axis is None else (np.asarray(a), axis)
    return np.take_along_axis(a, np.argsort(a, axis, kind="stable"), axis)


@implements(np.ndarray.sort)
def sort_in_place(self: Any, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    self[...] = sort(self, axis)


def _partition_order(a: Any, kth: Any, axis: int) -> Any:
    """`argpartition` may arrange each side otherwise than `partition` does, so the two are matched by rank."""
    order = np.empty(a.shape, np.int64)
    ranks = np.argsort(np.partition(a, kth, axis), axis, kind="stable")
    np.put_along_axis(order, ranks, np.argsort(a, axis, kind="stable"), axis)
    return order


@implements(np.ndarray.partition)
def partition(self: Any, kth: Any, axis: int = -1, kind: str = "introselect", order: Any = None) -> None:
    if kind != "introselect" or order is not None:
        intrinsics.decline()
    places = intrinsics.run_as_is(np.zeros((0,) * self.ndim, np.int64), _partition_order, self, kth, axis)
    self[...] = np.take_along_axis(self, places, axis)


@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    a = np.ravel(a) if axis is None else np.asarray(a)
    return intrinsics.run_as_is(
        np.zeros((0,) * a.ndim, np.int64), np.argpartition, a, kth, -1 if axis is None else axis
    )


def _unique_places(a: Any) -> tuple[Any, ...]:
    return np.unique(a, return_index=True, return_inverse=True, return_counts=True)[1:]


typed_call(Role.DISCARDS, _unique_places)


@implements(np.unique)
def unique(ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False) -> Any:
    """Of equal values, the first gives the derivative."""
    places = _unique_places(np.asarray(ar))
    values = np.ravel(ar)[places[0]]
    extra = tuple(part for part, wanted in zip(places, (return_index, return_inverse, return_counts)) if wanted)
    return (values, *extra) if extra else values


def _quantile(a: Any, q: Any, axis: Any, keepdims: bool, method: str, skips_nan: bool) -> Any:
    a = inexact(a)
    if a.dtype.kind == "c" or method not in ("linear", "lower", "higher", "nearest", "midpoint"):
        intrinsics.decline()
    dtype = a.dtype if type(q) in (int, float) or method != "linear" else np.result_type(a, np.asarray(q))
    q, axes, length = np.asarray(q, float), axes_of(a, axis), count(a, axis)
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    a = np.moveaxis(a, axes, tuple(range(len(axes))))
    rest = a.shape[len(axes) :]
    lanes = sort(a.reshape((length, int(np.prod(rest)))), 0)
    result = np.full((q.size, lanes.shape[1]), np.nan, dtype)
    for lane in range(lanes.shape[1]):
        ordered = lanes[:, lane]
        last = length - 1 - int(np.sum(np.isnan(ordered)))
        if last >= 0 and (skips_nan or last == length - 1):
            for k, share in enumerate(q.reshape(-1)):
                result[k, lane] = _at_rank(ordered, _rank(share * last, method), last)
    result = result.reshape(q.shape + rest)
    return np.expand_dims(result, tuple(q.ndim + k for k in axes)) if keepdims else result[()]


def _rank(place: Any, method: str) -> Any:
    if method == "midpoint":
        return (np.floor(place) + np.ceil(place)) / 2
    return {"linear": np.positive, "lower": np.floor, "higher": np.ceil, "nearest": np.rint}[method](place)


def _at_rank(ordered: Any, rank: Any, last: int) -> Any:
    below = min(int(rank), max(last - 1, 0))
    return scale(ordered[below], 1 - (rank - below)) + scale(ordered[min(below + 1, last)], rank - below)


def _define_quantiles(quantile: Any, percentile: Any, median: Any, skips_nan: bool) -> None:
    implements(quantile)(
        lambda a, q, axis=None, *, method="linear", keepdims=False: _quantile(a, q, axis, keepdims, method, skips_nan)
    )
    implements(percentile)(
        lambda a, q, axis=None, *, method="linear", keepdims=False: _quantile(
            a, q / 100 if type(q) in (int, float) else np.divide(q, 100), axis, keepdims, method, skips_nan
        )
    )
    implements(median)(lambda a, axis=None, *, keepdims=False: _quantile(a, 0.5, axis, keepdims, "linear", skips_nan))


_define_quantiles(np.quantile, np.percentile, np.median, False)
_define_quantiles(np.nanquantile, np.nanpercentile, np.nanmedian, True)
