"""Reshaping, reordering and joining arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from adjoint.library.numpy.creation import as_shape
from adjoint.library.numpy.reductions import deliver
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements
from adjoint.rules.gathering import rolled

ALL = slice(None)


implements(normalize_axis_index)(
    lambda axis, ndim, msg_prefix=None: normalize_axis_index(intrinsics.static(axis), intrinsics.static(ndim))
)


def axis_of(array: Any, axis: Any, extra: int = 0) -> int:
    return normalize_axis_index(intrinsics.static(axis), array.ndim + extra)


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The index that applies `index` to one axis."""
    return (ALL,) * axis + (index,)


@implements(np.shape)
def shape_of(a: Any) -> Any:
    return () if np.isscalar(a) else np.asarray(a).shape


@implements(np.size, vars(np.ndarray)["size"], vars(np.generic)["size"])
def size(a: Any, axis: Any = None) -> int:
    return math.prod(np.shape(a)) if axis is None else np.shape(a)[axis]  # type: ignore[no-any-return]


implements(vars(np.ndarray)["itemsize"])(lambda self: self.dtype.itemsize)
implements(vars(np.ndarray)["nbytes"])(lambda self: self.size * self.dtype.itemsize)


@implements(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C") -> Any:
    a, wanted = np.asarray(a), as_shape(shape)
    if order == "F":
        return reshape(a.T, wanted[::-1]).T
    if order != "C":
        intrinsics.decline()
    known = math.prod(1 if length < 0 else length for length in wanted)
    unknown = sum(length < 0 for length in wanted)
    if unknown > 1 or (known == 0 or a.size % known if unknown else known != a.size):
        raise ValueError(f"cannot reshape array of size {a.size} into shape {wanted}")
    return intrinsics.reshape(a, tuple(a.size // max(known, 1) if length < 0 else length for length in wanted))


implements(np.ndarray.reshape)(
    lambda self, *shape, order="C": reshape(self, shape[0] if len(shape) == 1 else shape, order)
)


@implements(np.ravel, np.ndarray.ravel)
def ravel(a: Any, order: str = "C") -> Any:
    """Unlike `reshape(-1)`, this copies whatever is not contiguous."""
    a = np.asarray(a)
    if order not in ("C", "F"):
        if a.ndim > 1 and not intrinsics.is_contiguous(a):
            intrinsics.decline()
        order = "C"
    return intrinsics.reshape(ascontiguousarray(a if order == "C" else a.T), (a.size,))


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    a = np.atleast_1d(np.asarray(a, dtype))
    if intrinsics.is_contiguous(a):
        return a
    dense, step = True, 1
    for length, stride in zip(a.shape[::-1], intrinsics.strides(a)[::-1]):
        dense, step = dense & ((length == 1) | (stride == step)), step * length
    return a if dense else intrinsics.copy(a)


implements(np.ndarray.flatten)(lambda self, order="C": ravel(np.copy(self, order), order))
implements(vars(np.ndarray)["mT"], np.matrix_transpose)(lambda x: np.swapaxes(x, -1, -2))


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    if np.isscalar(a):
        return a
    a = np.asarray(a)
    order = tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(intrinsics.static(axes), a.ndim)
    if len(order) != a.ndim:
        raise ValueError("axes don't match array")
    return intrinsics.transpose(a, order)


implements(vars(np.ndarray)["T"], vars(np.generic)["T"])(lambda self: transpose(self))
implements(np.ndarray.transpose)(
    lambda self, *axes: transpose(self, None if not axes else axes[0] if len(axes) == 1 else axes)
)


@implements(np.swapaxes, np.ndarray.swapaxes)
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    a = np.asarray(a)
    first, second = axis_of(a, axis1), axis_of(a, axis2)
    return transpose(a, tuple(second if k == first else first if k == second else k for k in range(a.ndim)))


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    a = np.asarray(a)
    sources, targets = (normalize_axis_tuple(intrinsics.static(axes), a.ndim) for axes in (source, destination))
    order = [axis for axis in range(a.ndim) if axis not in sources]
    for target, axis in sorted(tuple(zip(targets, sources))):
        order.insert(target, axis)
    return transpose(a, tuple(order))


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    a, new = np.asarray(a), as_shape(intrinsics.static(axis))
    new = normalize_axis_tuple(new, a.ndim + len(new))
    return a[tuple(None if k in new else ALL for k in range(a.ndim + len(new)))]


@implements(np.squeeze, np.ndarray.squeeze)
def squeeze(a: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if axis is None:
        return _squeeze_from(a, 0)
    axes = normalize_axis_tuple(intrinsics.static(axis), a.ndim)
    if any(a.shape[k] != 1 for k in axes):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return a[(*(0 if k in axes else ALL for k in range(a.ndim)), ...)]


def _squeeze_from(a: Any, axis: int) -> Any:
    if axis == a.ndim:
        return a
    return _squeeze_from(a[(*along(axis, 0), ...)], axis) if a.shape[axis] == 1 else _squeeze_from(a, axis + 1)


def _define_at_least(target: Any, change: Any) -> None:
    implements(target)(
        lambda *arys: change(np.asarray(arys[0])) if len(arys) == 1 else tuple(change(np.asarray(a)) for a in arys)
    )


_define_at_least(np.atleast_1d, lambda a: a if a.ndim else a[None])
_define_at_least(np.atleast_2d, lambda a: a if a.ndim > 1 else np.atleast_1d(a)[None])
_define_at_least(np.atleast_3d, lambda a: a if a.ndim > 2 else np.atleast_2d(a)[..., None])


@implements(np.broadcast_shapes)
def broadcast_shapes(*shapes: Any) -> tuple[int, ...]:
    result: tuple[int, ...] = as_shape(shapes[0]) if shapes else ()
    for shape in map(as_shape, shapes[1:]):
        ours, theirs = (1,) * (len(shape) - len(result)) + result, (1,) * (len(result) - len(shape)) + shape
        for a, b in zip(ours, theirs):
            if (a != b) & (a != 1) & (b != 1):
                raise ValueError("shape mismatch: objects cannot be broadcast to a single shape")
        result = tuple(b if a == 1 else a for a, b in zip(ours, theirs))
    return result


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Any:
    array, shape = np.asarray(array), as_shape(shape)
    wrong = array.ndim > len(shape)
    for length, own in zip(shape[::-1], array.shape[::-1] + (1,) * len(shape)):
        wrong = wrong | (length < 0) | (own != 1) & (own != length)
    if wrong:
        raise ValueError("operands could not be broadcast together with remapped shapes")
    return intrinsics.broadcast(array, shape)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Any, ...]:
    arrays = tuple(np.asarray(a) for a in args)
    shapes = tuple(a.shape for a in arrays if a.ndim)
    if not shapes:
        return arrays
    shape = broadcast_shapes(*shapes)
    return tuple(a if a.ndim and len(shapes) == 1 else intrinsics.broadcast(a, shape) for a in arrays)


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    m = np.asarray(m)
    axes = tuple(range(m.ndim)) if axis is None else normalize_axis_tuple(intrinsics.static(axis), m.ndim)
    return m[tuple(slice(None, None, -1) if k in axes else ALL for k in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))


@implements(np.rot90)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    m = np.asarray(m)
    first, second = normalize_axis_tuple(intrinsics.static(axes), m.ndim)
    for _ in range(k % 4):
        m = swapaxes(flip(m, second), first, second)
    return m[...]


def _joined_rows(a: Any, axis: Any) -> Any:
    """What concatenating the rows of an array gives."""
    if axis is None:
        return a.flatten()
    k = axis_of(a, axis, -1)
    return moveaxis(a, 0, k).copy().reshape((*a.shape[1 : k + 1], len(a) * a.shape[k + 1], *a.shape[k + 2 :]))


@implements(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    if out is not None:
        return deliver(concatenate(arrays, axis), out)
    if isinstance(arrays, np.ndarray):
        return np.asarray(_joined_rows(arrays, axis), dtype)
    if not intrinsics.is_static(len(arrays)):
        intrinsics.decline()
    parts = tuple(ravel(a) if axis is None else np.asarray(a) for a in arrays)
    if not parts or any(part.ndim != parts[0].ndim or not part.ndim for part in parts):
        raise ValueError("all the input arrays must have same number of dimensions, and at least one")
    k, shape = axis_of(parts[0], 0 if axis is None else axis), parts[0].shape
    if any(part.shape[:k] + part.shape[k + 1 :] != shape[:k] + shape[k + 1 :] for part in parts[1:]):
        raise ValueError("all the input array dimensions except for the concatenation axis must match exactly")
    result = np.empty(
        (*shape[:k], sum(part.shape[k] for part in parts), *shape[k + 1 :]), dtype or np.result_type(*parts)
    )
    start = 0
    for part in parts:
        result[along(k, slice(start, start + part.shape[k]))] = part
        start += part.shape[k]
    return result


def _each(change: Any, arrays: Any) -> Any:
    """The parts of a join, each given more axes. The rows of an array stay one array."""
    if isinstance(arrays, np.ndarray):
        return arrays.reshape((len(arrays), *change(np.asarray(arrays[0])).shape))
    if not intrinsics.is_static(len(arrays)):
        intrinsics.decline()
    return tuple(change(np.asarray(a)) for a in arrays)


@implements(np.stack)
def stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    if isinstance(arrays, np.ndarray):
        return np.array(moveaxis(arrays, 0, axis), dtype, order="C")
    return concatenate(_each(lambda a: expand_dims(a, axis), arrays), axis, dtype=dtype)


def _depth(nested: Any) -> int:
    return 1 + _depth(nested[0]) if isinstance(nested, list) else 0


def _rank(nested: Any) -> int:
    return max(_rank(item) for item in nested) if isinstance(nested, list) else np.asarray(nested).ndim


def _blocks(nested: Any, depth: int, ndim: int) -> Any:
    if _depth(nested) != depth:
        raise ValueError("List depths are mismatched.")
    if not depth:
        return np.array(nested, ndmin=ndim)
    return concatenate(tuple(_blocks(item, depth - 1, ndim) for item in nested), -depth)


implements(np.block)(lambda arrays: _blocks(arrays, _depth(arrays), max(_depth(arrays), _rank(arrays))))
implements(np.dstack)(lambda tup: concatenate(_each(np.atleast_3d, tup), 2))
implements(np.vstack)(lambda tup, *, dtype=None: concatenate(_each(np.atleast_2d, tup), dtype=dtype))
implements(np.hstack)(
    lambda tup, *, dtype=None: concatenate(_each(np.atleast_1d, tup), int(np.asarray(tup[0]).ndim > 1), dtype=dtype)
)
implements(np.column_stack)(lambda tup: concatenate(_each(lambda a: np.atleast_2d(a).T if a.ndim < 2 else a, tup), 1))
implements(np.append)(lambda arr, values, axis=None: concatenate((arr, values), axis))


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if axis is None:
        return roll(a, shift, 0) if a.ndim == 1 else roll(ravel(a), shift, 0).reshape(a.shape)
    if isinstance(axis, (tuple, list)):
        if isinstance(shift, np.ndarray) or isinstance(shift, (tuple, list)) and len(shift) != len(axis):
            intrinsics.decline()
        for k, one in enumerate(axis):
            a = roll(a, shift[k] if isinstance(shift, (tuple, list)) else shift, one)
        return a
    return rolled(a, int(sum(as_shape(shift))), axis_of(a, axis))


@implements(np.diagonal, np.ndarray.diagonal)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    matrices = moveaxis(np.asarray(a), (axis1, axis2), (-2, -1))
    return intrinsics.diagonal(matrices[..., max(-offset, 0) :, max(offset, 0) :])


@implements(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    v = np.asarray(v)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    result = np.zeros((len(v) + abs(k), len(v) + abs(k)), v.dtype)
    diagonal(result, k)[:] = v
    return result


implements(np.diagflat)(lambda v, k=0: diag(ravel(v), k))


@implements(np.tri)
def tri(N: int, M: Any = None, k: int = 0, dtype: Any = float) -> Any:
    return np.asarray(np.arange(N)[:, None] + k >= np.arange(N if M is None else M), dtype)


def _triangle(m: Any, k: int, lower: bool) -> Any:
    m = np.asarray(m)
    below, zero = tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, bool), intrinsics.cast(0, m.dtype)
    return np.where(below, m, zero) if lower else np.where(below, zero, m)


implements(np.tril)(lambda m, k=0: _triangle(m, k, True))
implements(np.triu)(lambda m, k=0: _triangle(m, k - 1, False))


@implements(type(np.r_).__getitem__)
def join_by_index(self: Any, key: Any) -> Any:
    items = key if isinstance(key, tuple) else (key,)
    if (self is not np.r_ and self is not np.c_) or any(isinstance(item, (str, slice)) for item in items):
        intrinsics.decline()
    dtype = np.result_type(*(item if intrinsics.is_typed(item) else np.asarray(item) for item in items))
    if self is np.r_:
        return concatenate(_each(np.atleast_1d, items), dtype=dtype)
    return concatenate(_each(lambda a: np.atleast_2d(a).T if a.ndim < 2 else a, items), -1, dtype=dtype)
