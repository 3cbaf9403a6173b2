"""NumPy functions that call a function of the user's."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.library import intrinsics
from adjoint.library.registry import implements
from adjoint.library.shapes import axis_of


@implements(np.vectorize.__call__)
def call_vectorized(self: Any, *args: Any) -> Any:
    """As in NumPy, an extra call on the first elements finds the dtype, unless `otypes` gives it."""
    if self.signature is not None or len(self.excluded) or self.cache or not args:
        intrinsics.decline()
    arrays = np.broadcast_arrays(*args)
    flat = tuple(a.reshape(-1) for a in arrays)
    if self.otypes is not None:
        dtype = np.dtype(self.otypes[0])
    elif not len(flat[0]):
        raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    else:
        dtype = np.asarray(self.pyfunc(*(a[0] for a in flat))).dtype
    result = np.empty(len(flat[0]), dtype)
    for k in range(len(result)):
        item = self.pyfunc(*(a[k].item() for a in flat))
        if isinstance(item, tuple):
            intrinsics.decline()
        result[k] = item
    return result.reshape(arrays[0].shape)


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    k = axis_of(np.asarray(arr), axis)
    lanes = np.moveaxis(np.asarray(arr), k, -1)
    if lanes.ndim > 2:
        intrinsics.decline()
    if lanes.ndim == 1:
        return np.array(func1d(lanes, *args, **kwargs))
    if not len(lanes):
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    first = np.asarray(func1d(lanes[0], *args, **kwargs))
    result = np.empty((len(lanes), *first.shape), first.dtype)
    result[0] = first
    for lane in range(1, len(lanes)):
        result[lane] = func1d(lanes[lane], *args, **kwargs)
    return result if k else np.moveaxis(result, 0, -1)


@implements(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float) -> Any:
    return function(*np.meshgrid(*(np.arange(length, dtype=dtype) for length in shape), indexing="ij"))
