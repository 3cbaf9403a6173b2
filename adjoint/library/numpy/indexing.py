"""Indexing by integer arrays and masks, as loops over basic indexing."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adjoint.ir.operations import Role
from adjoint.library.numpy.creation import as_shape
from adjoint.library.numpy.reductions import deliver
from adjoint.library.numpy.reshaping import ALL, along, axis_of
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements, typed_call
from adjoint.rules import gathering
from adjoint.runtime.derivatives.questions import stays_unchanged


def _as_index(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    array = np.asarray(item, int) if isinstance(item, (tuple, list)) and not len(item) else np.asarray(item)
    if array.dtype.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    return np.asarray(array, int) if array.dtype.kind == "u" else array


def _axes_taken(item: Any) -> int:
    if isinstance(item, np.ndarray):
        return item.ndim if item.dtype.kind == "b" else 1
    return int(isinstance(item, slice))


def _locate(a: Any, key: Any) -> tuple[Any, tuple[Any, ...], tuple[int, ...], int]:
    """A view of `a` with the indexed axes first, flat indices for them, their common shape, and where that goes."""
    items = tuple(_as_index(item) for item in (key if isinstance(key, tuple) else (key,)))
    spare = a.ndim - sum(_axes_taken(item) for item in items)
    if spare < 0:
        raise IndexError("too many indices for array")
    basic: list[Any] = []
    axes: list[int] = []
    indices: list[Any] = []
    for item in items:
        if isinstance(item, np.ndarray) and item.dtype.kind == "b" and not item.ndim:
            axes.append(len(basic))
            basic.append(None)
            indices += nonzero(item[None])
        elif isinstance(item, np.ndarray):
            found = nonzero(item) if item.dtype.kind == "b" else (item,)
            axes += range(len(basic), len(basic) + len(found))
            basic += [ALL] * len(found)
            indices += found
            if item.dtype.kind == "b" and a[tuple(basic)].shape[len(basic) - item.ndim : len(basic)] != item.shape:
                raise IndexError("boolean index did not match indexed array")
        else:
            basic += [ALL] * spare if item is ... else [item]
    places = [k for k, item in enumerate(items) if isinstance(item, np.ndarray)]
    try:
        shape = np.broadcast_shapes(*(index.shape for index in indices))
    except ValueError:
        raise IndexError("shape mismatch: indexing arrays could not be broadcast together") from None
    # Copies, because a store may change the very array that holds its indices.
    flat = tuple(np.broadcast_to(index, shape).flatten() for index in indices)
    view = np.moveaxis(a[tuple(basic)], tuple(axes), tuple(range(len(axes))))
    for index, length in zip(flat, view.shape):
        for k in range(len(index)):
            if (index[k] >= length) | (index[k] < -length):
                raise IndexError(f"index {index[k]} is out of bounds for an axis with size {length}")
    return view, flat, shape, axes[0] if places[-1] - places[0] == len(places) - 1 else 0


def _is_lone(a: Any, key: Any, kind: str) -> bool:
    return (
        isinstance(key, np.ndarray) and key.dtype.kind == kind and (a.ndim >= key.ndim if kind == "b" else a.ndim > 0)
    )


def _fitted(a: Any, mask: Any) -> tuple[Any, Any]:
    """An array and a mask for its leading axes, which is not of rank 0."""
    if a.shape[: mask.ndim] != mask.shape:
        raise IndexError("boolean index did not match indexed array")
    return (a, mask) if mask.ndim else (a[None], mask[None])


def _first_outside(indices: Any, length: int) -> int:
    return int(indices[(indices >= length) | (indices < -length)][0])


typed_call(Role.DISCARDS, _first_outside)


def get_advanced(a: Any, key: Any) -> Any:
    key = np.asarray(key) if isinstance(key, (bool, np.bool_)) else key
    if _is_lone(a, key, "b"):
        return gathering.masked(*_fitted(a, key))
    # Native code adds the cotangents of an element one by one, which in single precision may lose too much.
    is_single = a.dtype == np.float32 or a.dtype == np.complex64
    if _is_lone(a, key, "i") and key.ndim and not is_single:
        if np.any((key >= len(a)) | (key < -len(a))):
            index = intrinsics.run_as_is(0, _first_outside, key, len(a))
            raise IndexError(f"index {index} is out of bounds for axis 0 with size {len(a)}")
        return gathering.taken(a, key)
    view, flat, shape, place = _locate(a, key)
    rest = view.shape[len(flat) :]
    result = np.empty((len(flat[0]), *rest), a.dtype)
    if a.dtype == np.float32 and result.size > 256 * view.size:
        # The many cotangents of each element then add up in double precision.
        _pick(view.astype(np.float64), flat, result)
    else:
        _pick(view, flat, result)
    result = result.reshape(shape + rest)
    return np.moveaxis(result, tuple(range(len(shape))), tuple(range(place, place + len(shape)))) if place else result


def _pick(view: Any, flat: tuple[Any, ...], result: Any) -> None:
    for k in range(len(result)):
        result[k] = view[tuple(index[k] for index in flat)]


def _scatter(a: Any, key: Any, value: Any, combine: Any) -> None:
    view, flat, shape, place = _locate(a, key)
    rest = view.shape[len(flat) :]
    value = np.asarray(value)
    while_larger = value.ndim - len(shape) - len(rest)
    value = np.squeeze(value, tuple(range(while_larger))) if while_larger > 0 else value
    spread = np.broadcast_to(value, rest[:place] + shape + rest[place:])
    spread = np.moveaxis(spread, tuple(range(place, place + len(shape))), tuple(range(len(shape))))
    rows = spread.copy().reshape((len(flat[0]), *rest))
    for k in range(len(rows)):
        at = tuple(index[k] for index in flat)
        view[at] = rows[k] if combine is None else combine(view[at], rows[k])


def set_advanced(a: Any, key: Any, value: Any) -> None:
    key = np.asarray(key) if isinstance(key, (bool, np.bool_)) else key
    if isinstance(key, np.ndarray) and key.dtype.kind == "b" and key.ndim == a.ndim and np.ndim(value) > 1:
        raise TypeError("NumPy boolean array indexing assignment requires a 0 or 1-dimensional input")
    if _is_lone(a, key, "b") and (not np.ndim(value) or key.ndim == a.ndim):
        a, mask = _fitted(a, key)
        value = intrinsics.cast(value, a.dtype)
        if np.ndim(value):
            count = len(gathering.masked(mask, mask))
            if len(value) != count and len(value) != 1:
                raise ValueError(
                    f"NumPy boolean array indexing assignment cannot assign {len(value)} input values "
                    f"to the {count} output values where the mask is true"
                )
            value = gathering.unmasked(intrinsics.broadcast(value, (count,)), mask)
        a[...] = np.where(mask[(..., *(None,) * (a.ndim - mask.ndim))], value, a)
    else:
        _scatter(a, key, value, None)


@implements(np.ufunc.at)
def at(ufunc: Any, a: Any, indices: Any, b: Any = None) -> None:
    if b is None:
        at(lambda x, _: ufunc(x), a, indices, 0)
    elif not any(
        isinstance(item, (np.ndarray, list)) for item in (indices if isinstance(indices, tuple) else (indices,))
    ):
        a[indices] = ufunc(a[indices], b)
    else:
        _scatter(a, indices, b, ufunc)


@implements(np.nonzero, np.ndarray.nonzero)
def nonzero(a: Any) -> tuple[Any, ...]:
    mask = np.asarray(a).astype(bool, copy=False)
    if not mask.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    flat = mask.reshape(-1)
    found, count = np.empty(int(np.sum(flat)), int), 0
    for k in range(len(flat)):
        if flat[k]:
            found[count] = k
            count += 1
    indices: tuple[Any, ...] = ()
    for length in mask.shape[:0:-1]:
        indices, found = (found % max(length, 1), *indices), found // max(length, 1)
    return (found, *indices)


implements(np.flatnonzero)(lambda a: nonzero(np.ravel(a))[0])


implements(np.diag_indices)(lambda n, ndim=2: (np.arange(n),) * intrinsics.static(ndim))


@implements(np.ix_)
def open_mesh(*args: Any) -> tuple[Any, ...]:
    vectors = tuple(_as_index(item) for item in args)
    if any(vector.ndim != 1 for vector in vectors):
        raise ValueError("Cross index must be 1 dimensional")
    return np.meshgrid(*(nonzero(v)[0] if v.dtype.kind == "b" else v for v in vectors), sparse=True, indexing="ij")


def _confined(indices: Any, length: int, mode: str) -> Any:
    whole = _as_index(indices).astype(int)
    return whole if mode == "raise" else whole % length if mode == "wrap" else np.clip(whole, 0, length - 1)


@implements(np.take, np.ndarray.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    a = np.ravel(a) if axis is None else np.asarray(a)
    k = axis_of(a, 0 if axis is None else axis)
    taken = a[along(k, _confined(indices, a.shape[k], mode))]
    return deliver(taken.copy() if np.ndim(indices) == 0 else taken, out)


implements(np.ndarray.compress)(lambda self, condition, axis=None: take(self, np.flatnonzero(condition), axis))
implements(np.compress)(lambda condition, a, axis=None: take(a, np.flatnonzero(condition), axis))
implements(np.extract)(lambda condition, arr: take(arr, np.flatnonzero(condition)))


@implements(np.choose, np.ndarray.choose)
def choose(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    table = np.asarray(choices) if isinstance(choices, np.ndarray) else np.stack(np.broadcast_arrays(*choices))
    index = _confined(a, len(table), mode)
    if np.any((index < 0) | (index >= len(table))):
        raise ValueError("invalid entry in choice array")
    index, places = np.broadcast_arrays(index, np.arange(table[0].size).reshape(table.shape[1:]))
    return table.reshape(len(table), -1)[index, places]


def _along_axis(a: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    if a.ndim != indices.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(
        indices if k == axis_of(a, axis) else np.arange(a.shape[k])[(..., *(None,) * (a.ndim - k - 1))]
        for k in range(a.ndim)
    )


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    return take(arr, indices) if axis is None else arr[_along_axis(arr, indices, axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    arr[_along_axis(arr, indices, axis)] = values


def _put_flat(a: Any, position: int, value: Any) -> None:
    if (position >= a.size) | (position < -a.size):
        raise IndexError(f"index {position} is out of bounds for axis 0 with size {a.size}")
    index: tuple[int, ...] = ()
    for length in a.shape[::-1]:
        index, position = (position % length, *index), position // length
    a[index] = value


@implements(np.put, np.ndarray.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    positions, values = np.ravel(_confined(ind, a.size, mode)), np.asarray(v).flatten()
    for k in range(len(positions) if len(values) else 0):
        _put_flat(a, positions[k], values[k % len(values)])


def _marked(a: Any, mask: Any) -> Any:
    if np.size(mask) != a.size:
        raise ValueError("mask and data must be the same size")
    return np.flatnonzero(mask)


implements(np.place)(lambda arr, mask, vals: put(arr, _marked(arr, mask), vals))
implements(np.putmask)(lambda a, mask, values: put(a, _marked(a, mask), take(values, _marked(a, mask), mode="wrap")))


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim != 2:
        intrinsics.decline()
    values = np.asarray(val).flatten()
    for k in range(min(a.shape) if len(values) else 0):
        a[k, k] = values[k % len(values)]


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    rest, lengths = np.asarray(indices)[()], as_shape(shape)
    if np.any((rest < 0) | (rest >= math.prod(lengths))):
        raise ValueError("an index is out of bounds for an array of this shape")
    found: tuple[Any, ...] = ()
    for length in lengths[::-1]:
        found, rest = (rest % length, *found), rest // length
    return found


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    """A copy, which equals NumPy's read-only view as long as nothing writes to the array."""
    x, widths = np.asarray(x), as_shape(window_shape)
    axes = tuple(range(x.ndim)) if axis is None else as_shape(intrinsics.static(axis))
    if len(axes) != len(widths):
        raise ValueError("Must provide matching length window_shape and axis")
    intrinsics.run_as_is(None, stays_unchanged, x)
    result = x
    for k, width in zip(tuple(axis_of(x, k) for k in axes), widths):
        count = result.shape[k] - width + 1
        if width < 0 or count < 1:
            raise ValueError("window shape cannot be negative, or larger than input array shape")
        windows = np.empty((*result.shape[:k], count, *result.shape[k + 1 :], width), x.dtype)
        for offset in range(width):
            windows[..., offset] = result[along(k, slice(offset, offset + count))]
        result = windows
    return result
