"""Making arrays."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from adjoint.library.numpy.array_objects import Flat
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements


def as_shape(shape: Any) -> tuple[int, ...]:
    if isinstance(shape, np.ndarray) and shape.ndim:
        return tuple(int(shape[k]) for k in range(intrinsics.static(_length(shape))))
    return tuple(shape) if isinstance(shape, (tuple, list)) else (shape,)


def _length(array: Any) -> int:
    length = intrinsics.known_length(array, 0)
    if length is None:
        intrinsics.decline()
    return length


def _in_order(a: Any, order: Any) -> Any:
    """An array itself if it is laid out as `order` asks, or else a copy that is."""
    if order == "A":
        intrinsics.decline()
    if order is None or order == "K" or not a.ndim:
        return a
    return np.ascontiguousarray(a) if order == "C" else np.ascontiguousarray(a.T).T


@implements(np.empty)
def empty(shape: Any, dtype: Any = None, order: str = "C") -> Any:
    if order == "F":
        return empty(as_shape(shape)[::-1], dtype).T
    return intrinsics.allocate(as_shape(shape), np.dtype(dtype), False)


implements(np.ndarray)(lambda shape, dtype=float, *, order="C": empty(shape, dtype, order))


@implements(np.zeros)
def zeros(shape: Any, dtype: Any = None, order: str = "C") -> Any:
    if order == "F":
        return zeros(as_shape(shape)[::-1], dtype).T
    return intrinsics.allocate(as_shape(shape), np.dtype(dtype), True)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Any:
    result = empty(shape, asarray(fill_value).dtype if dtype is None else dtype, order)
    result[...] = fill_value
    return result


implements(np.ones)(lambda shape, dtype=None, order="C": full(shape, 1, np.dtype(dtype), order))


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None) -> Any:
    a = asarray(a)
    if order == "A":
        intrinsics.decline()
    result = zeros(a.shape if shape is None else shape, a.dtype if dtype is None else dtype, order)
    return intrinsics.laid_out_like(result, a) if order == "K" and shape is None else result


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Any:
    result = zeros_like(a, dtype, order, subok, shape)
    result[...] = fill_value
    return result


implements(np.ones_like)(
    lambda a, dtype=None, order="K", subok=True, shape=None: full_like(a, 1, dtype, order, subok, shape)
)


def _dtype_of(nested: Any) -> Any:
    if isinstance(nested, (tuple, list)):
        return np.result_type(*[_dtype_of(item) for item in nested]) if len(nested) else np.dtype(float)
    return np.dtype(int) if isinstance(nested, range) else asarray(nested).dtype


def _shape_of(nested: Any) -> tuple[int, ...]:
    if isinstance(nested, (tuple, list)):
        return (len(nested), *_shape_of(nested[0])) if len(nested) else (0,)
    return (len(nested),) if isinstance(nested, range) else np.shape(nested)


def _fill(target: Any, nested: Any) -> None:
    if _shape_of(nested) != target.shape:
        raise ValueError("setting an array element with a sequence. The requested array has an inhomogeneous shape.")
    if not isinstance(nested, (tuple, list, range)):
        target[...] = nested
    elif target.ndim == 1:
        for k, item in enumerate(nested):
            if np.ndim(item) or isinstance(item, (tuple, list)):
                raise ValueError("setting an array element with a sequence.")
            target[k] = item
    else:
        for k, item in enumerate(nested):
            _fill(target[k], item)


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    if copy is not None:
        return array(a, dtype, copy=copy, order=order or "K")
    if order is not None:
        return _in_order(asarray(a, dtype), order)
    if isinstance(a, Flat):
        return asarray(a.array.flatten(), dtype)
    if isinstance(a, (tuple, list, range)):
        if not isinstance(a, range) and not intrinsics.is_static(len(a)):
            intrinsics.decline()
        result = empty(_shape_of(a), _dtype_of(a) if dtype is None else dtype)
        _fill(result, a)
        return result
    if not intrinsics.is_typed(a):
        return asarray(intrinsics.call_special(a, "__array__"), dtype)
    if isinstance(a, np.ndarray):
        return a if dtype is None else intrinsics.cast(a, np.dtype(dtype))
    result = empty((), np.result_type(a) if dtype is None else dtype)
    result[()] = a
    return result


@implements(np.array)
def array(object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0) -> Any:
    copy = None if copy is np._CopyMode.IF_NEEDED else copy
    result, rank = asarray(object, dtype), intrinsics.static(ndmin)
    if copy is not None and copy is not True and (copy is not False or result is not object or order != "K"):
        intrinsics.decline()
    result = duplicate(result, order) if copy and isinstance(object, np.ndarray) else _in_order(result, order)
    return result[(None,) * (rank - result.ndim)] if rank > result.ndim else result


implements(np.asfortranarray)(lambda a, dtype=None: _in_order(array(a, dtype, copy=None, ndmin=1), "F"))


@implements(np.copy)
def duplicate(a: Any, order: str = "K") -> Any:
    a = asarray(a)
    if order == "A":
        intrinsics.decline()
    if order == "F":
        return intrinsics.copy(a.T).T
    return intrinsics.copy(a) if order == "C" else intrinsics.laid_out_like(intrinsics.copy(a), a)


implements(np.ndarray.copy)(lambda self, order="C": duplicate(self, order) if isinstance(self, np.ndarray) else self)


@implements(np.ndarray.astype)
def astype(self: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", *, copy: bool = True) -> Any:
    if not np.can_cast(self.dtype, np.dtype(dtype), casting):
        raise TypeError(f"Cannot cast array data according to the rule {casting!r}")
    if not isinstance(self, np.ndarray):
        return intrinsics.cast(self, np.dtype(dtype))
    if copy and self.dtype == np.dtype(dtype):
        return duplicate(self, order)
    return asarray(self, dtype, order)


def _define_scalar_type(cls: type) -> None:
    implements(cls)(
        lambda value=0: intrinsics.cast(value if intrinsics.is_typed(value) else asarray(value), np.dtype(cls))
    )


for _cls in (np.float64, np.float32, np.complex128, np.complex64, np.int64, np.int32, np.bool_):
    _define_scalar_type(_cls)


@implements(np.ndarray.fill)
def fill(self: Any, value: Any) -> None:
    self[...] = value


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    src = src if intrinsics.is_typed(src) else asarray(src)
    if not np.can_cast(np.result_type(src, dst.dtype), dst.dtype, casting):
        raise TypeError(f"Cannot cast the source to the destination according to the rule {casting!r}")
    dst[...] = src if where is True else np.where(where, intrinsics.cast(src, dst.dtype), dst)


@implements(np.ndarray.item)
def item(self: Any, *index: Any) -> Any:
    if not index and self.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    flat = len(index) == 1 and not isinstance(index[0], tuple)
    element = self.reshape(-1)[index] if flat else self[index[0] if len(index) == 1 else index or (0,) * self.ndim]
    return {"f": float, "c": complex, "b": bool}.get(self.dtype.kind, int)(element)


implements(np.ndarray.tolist)(lambda self: [row.tolist() for row in self] if self.ndim else item(self))


@implements(np.fromiter)
def fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    result = array(list(iter if count < 0 else itertools.islice(iter, count)), dtype)
    if len(result) < count:
        raise ValueError("iterator too short")
    return result


@implements(np.arange)
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    kind = np.result_type(start, stop, step)
    if kind.kind in "iu":
        result = empty(len(range(start, stop, step)), np.result_type(kind, int))
    else:
        if kind.kind == "c" or dtype is not None and np.dtype(dtype).kind != "f":
            intrinsics.decline()
        result = empty(max(int(np.ceil((stop - start) / step)), 0))
        step = (start + step) - start
    for k in range(len(result)):
        result[k] = start + k * step
    return asarray(result, dtype)


@implements(np.linspace)
def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None
) -> Any:
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        intrinsics.decline()
    start, stop = (end if intrinsics.is_typed(end) else asarray(end) for end in (start, stop))
    kind, gaps = np.result_type(start, stop, 1.0), num - 1 if endpoint else num
    step = np.subtract(stop, start, dtype=kind) / max(gaps, 1)
    result = empty((num, *np.shape(step)), kind)
    for k in range(len(result)):
        result[k] = k * step + start
    if endpoint and num > 1:
        result[-1] = stop
    return (asarray(result, dtype), step if gaps > 0 else np.nan) if retstep else asarray(result, dtype)


@implements(np.logspace)
def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    if np.ndim(base):
        intrinsics.decline()
    return np.power(base, linspace(start, stop, num, endpoint))


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    if np.iscomplexobj(start) or np.iscomplexobj(stop):
        intrinsics.decline()
    if np.any(np.equal(start, 0)) or np.any(np.equal(stop, 0)):
        raise ValueError("Geometric sequence cannot include zero")
    start, stop, sign = asarray(start, float), asarray(stop, float), np.sign(start)
    result = sign * logspace(np.log10(start * sign), np.log10(stop * sign), num, endpoint)
    result[:1] = start
    if endpoint and num > 1:
        result[-1] = stop
    return result


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Any, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    places = (1, 0, *range(2, len(xi))) if indexing == "xy" and len(xi) > 1 else tuple(range(len(xi)))
    axes = tuple(np.reshape(x, tuple(-1 if k == at else 1 for k in range(len(xi)))) for x, at in zip(xi, places))
    return tuple(axis.copy() if copy else axis for axis in (axes if sparse else np.broadcast_arrays(*axes)))


@implements(np.eye)
def eye(N: int, M: Any = None, k: int = 0, dtype: Any = float) -> Any:
    result = zeros((N, N if M is None else M), dtype)
    for row in range(max(0, -k), min(N, result.shape[1] - k)):
        result[row, row + k] = 1
    return result


implements(np.identity)(lambda n, dtype=None: eye(n, dtype=dtype))
