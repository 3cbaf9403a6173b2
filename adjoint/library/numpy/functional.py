"""NumPy functions that call a function of the user's."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from adjoint.library.numpy.reshaping import axis_of
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    k = axis_of(np.asarray(arr), axis)
    lanes = np.moveaxis(np.asarray(arr), k, -1)
    if lanes.ndim > 2:
        rows = apply_along_axis(func1d, 1, lanes.reshape(-1, lanes.shape[-1]), *args, **kwargs)
        own = tuple(range(1 - rows.ndim, 0))
        return np.moveaxis(rows.reshape(lanes.shape[:-1] + rows.shape[1:]), own, tuple(range(k, k + len(own))))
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


@implements(np.vectorize.__init__)
def make_vectorized(
    self: Any, pyfunc: Any, otypes: Any = None, doc: Any = None, excluded: Any = None, cache: bool = False
) -> None:
    self.pyfunc, self.otypes, self.cache, self.signature = pyfunc, otypes, cache, None
    self.excluded = () if excluded is None else excluded
    self._ufunc, self._doc, self._in_and_out_core_dims = {}, doc, None


def _as_outputs(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


@implements(np.vectorize.__call__)
def call_vectorized(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    """As in NumPy, the function gets Python's numbers, after one call with NumPy's if `otypes` is not given."""
    if self.signature is not None or self.pyfunc is np._NoValue or self.cache:  # type: ignore[attr-defined]
        intrinsics.decline()
    excluded = intrinsics.members(self.excluded)
    given: dict[Any, Any] = dict(enumerate(args)) | kwargs
    keys = tuple(key for key in given if key not in excluded)
    arrays = np.broadcast_arrays(*(given[key] for key in keys))
    flat = tuple(array.reshape(-1) for array in arrays)

    def call(items: Any) -> tuple[Any, ...]:
        values = given | dict(zip(keys, items))
        return _as_outputs(self.pyfunc(*(values[k] for k in range(len(args))), **{key: values[key] for key in kwargs}))

    if self.otypes is not None:
        dtypes = tuple(np.dtype(otype) for otype in self.otypes)
    elif not len(flat[0]):
        raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    else:
        dtypes = tuple(np.asarray(output).dtype for output in call(tuple(array[0] for array in flat)))
    return _filled(call, flat, arrays[0].shape, *dtypes)


def _filled(call: Any, flat: tuple[Any, ...], shape: tuple[int, ...], *dtypes: Any) -> Any:
    results = tuple(np.empty(len(flat[0]), dtype) for dtype in dtypes)
    for k in range(len(flat[0])):
        for result, output in zip(results, call(tuple(array[k].item() for array in flat))):
            result[k] = output
    return results[0].reshape(shape) if len(results) == 1 else tuple(result.reshape(shape) for result in results)


@implements(np.ndindex)
def ndindex(*shape: Any) -> Any:
    return itertools.product(*(range(length) for length in (shape[0] if isinstance(shape[0], tuple) else shape)))


@implements(np.ndenumerate)
def ndenumerate(arr: Any) -> Any:
    a = np.asarray(arr)
    return ((index, a[index]) for index in ndindex(a.shape))
