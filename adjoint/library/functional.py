"""NumPy functions that call a function of the user's."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.library import intrinsics
from adjoint.library.registry import implements
from adjoint.library.shapes import axis_of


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
