"""Repeating, padding, splitting, inserting and deleting."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.library.numpy.creation import as_shape
from adjoint.library.numpy.reshaping import ALL, along, axis_of
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:
    counts = as_shape(reps)
    a = np.array(A, copy=None, ndmin=len(counts))
    counts = (1,) * (a.ndim - len(counts)) + counts
    result = np.empty(tuple(length for pair in zip(counts, a.shape) for length in pair), a.dtype)
    result[...] = a[(None, ALL) * a.ndim]
    return result.reshape(tuple(count * length for count, length in zip(counts, a.shape)))


@implements(np.repeat, np.ndarray.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a = np.ravel(a) if axis is None else np.asarray(a)
    k = axis_of(a, 0 if axis is None else axis)
    counts = np.broadcast_to(repeats, a.shape[k])
    if np.any(counts < 0):
        raise ValueError("repeats may not contain negative values.")
    result = np.empty((*a.shape[:k], np.sum(counts), *a.shape[k + 1 :]), a.dtype)
    end = 0
    for source in range(len(counts)):
        for _ in range(counts[source]):
            result[along(k, end)] = a[along(k, source)]
            end += 1
    return result


def _source(position: int, length: int, mode: str) -> int:
    """The element that padding repeats at a position outside an axis."""
    if mode == "edge":
        return min(max(position, 0), length - 1)
    if mode == "wrap":
        return position % length
    period = 2 * length if mode == "symmetric" else max(2 * length - 2, 1)
    phase = position % period
    return phase if phase < length else period - phase - (mode == "symmetric")


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    a = np.asarray(array)
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric") or isinstance(pad_width, dict):
        intrinsics.decline()
    widths, values = np.broadcast_to(pad_width, (a.ndim, 2)), np.broadcast_to(constant_values, (a.ndim, 2))
    if np.any(widths < 0):
        raise ValueError("index can't contain negative values")
    result = np.zeros(tuple(widths[k, 0] + a.shape[k] + widths[k, 1] for k in range(a.ndim)), a.dtype)
    result[tuple(slice(widths[k, 0], widths[k, 0] + a.shape[k]) for k in range(a.ndim))] = a
    for k in range(a.ndim):
        before, length = int(widths[k, 0]), a.shape[k]
        if mode == "constant":
            result[along(k, slice(before))] = values[k, 0]
            result[along(k, slice(before + length, None))] = values[k, 1]
            continue
        for added in range(result.shape[k] - length):
            if not length:
                raise ValueError("can't extend empty axis using modes other than 'constant' or 'empty'")
            target = added if added < before else added + length
            result[along(k, target)] = result[along(k, before + _source(target - before, length, mode))]
    return result


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    a = np.asarray(ary)
    k = axis_of(a, axis)
    if isinstance(indices_or_sections, (tuple, list)):
        cuts = (0, *indices_or_sections, a.shape[k])
    else:
        sections = intrinsics.static(indices_or_sections)
        if sections <= 0:
            raise ValueError("number sections must be larger than 0.")
        cuts = tuple(n * (a.shape[k] // sections) + min(n, a.shape[k] % sections) for n in range(sections + 1))
    return [a[along(k, slice(start, stop))] for start, stop in zip(cuts, cuts[1:])]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    if np.isscalar(indices_or_sections) and np.shape(ary)[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


implements(np.hsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, min(np.ndim(ary) - 1, 1)))
implements(np.vsplit)(lambda ary, indices_or_sections: split(ary, indices_or_sections, -max(np.ndim(ary), 2)))


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    a = np.ravel(arr) if axis is None else np.asarray(arr)
    k = axis_of(a, 0 if axis is None else axis)
    kept = np.ones(a.shape[k], bool)
    kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return a[along(k, kept)]


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    if not isinstance(obj, (int, np.integer)):
        intrinsics.decline()
    a = np.ravel(arr) if axis is None else np.asarray(arr)
    k = axis_of(a, 0 if axis is None else axis)
    if (obj < -a.shape[k]) | (obj > a.shape[k]):
        raise IndexError(f"index {obj} is out of bounds for axis {k} with size {a.shape[k]}")
    new = np.moveaxis(np.array(values, a.dtype, ndmin=a.ndim), 0, k)
    new = np.broadcast_to(new, (*a.shape[:k], new.shape[k], *a.shape[k + 1 :]))
    return np.concatenate((a[along(k, slice(obj))], new, a[along(k, slice(obj, None))]), k)


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    result = np.zeros(new_shape, np.asarray(a).dtype)
    np.put(result, np.arange(result.size), a)
    return result
