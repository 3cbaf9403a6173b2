"""The array operations of the IR that NumPy has no function for."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds


def scale(a: Any, b: Any) -> Any:
    """`a * b`, except that zero times anything, NaN and infinity included, is zero."""
    product = a * b
    if isinstance(product, np.ndarray):
        if np.isnan(product).any():
            product[(a == 0) | (b == 0)] = 0
        return product
    return type(product)(0) if product != product and (a == 0 or b == 0) else product


def scaled_matmul(a: Any, b: Any) -> Any:
    """`a @ b`, with `scale` for the products."""
    product = a @ b
    if np.isnan(product.sum()):
        product[...] = 0
        for k in range(a.shape[-1]):
            product += scale(a[..., :, k, None], b[..., None, k, :])
    return product


def summing_dtype(dtype: Any) -> Any:
    """The dtype for a long sum that is taken term by term, where single precision would stop growing."""
    return np.result_type(dtype, np.float64) if dtype.kind in "fc" else dtype


def sum_to(array: Any, shape: tuple[int, ...]) -> Any:
    """Undo broadcasting by adding up; the result is new memory."""
    extra = array.ndim - len(shape)
    axes = (*range(extra), *(extra + k for k, length in enumerate(shape) if length != array.shape[extra + k]))
    return np.asarray(array.sum(axes, summing_dtype(array.dtype)), array.dtype).reshape(shape)


def accumulate(target: Any, value: Any) -> None:
    """`target += value`, where `value` may be broadcast from `target`, and `target` may repeat its elements."""
    value = np.asarray(value)
    if value.shape != target.shape:
        value = np.broadcast_to(value, np.broadcast_shapes(value.shape, target.shape))
    if 0 in target.strides and target.size:
        value = np.broadcast_to(value, np.broadcast_shapes(value.shape, target.shape))
        target = target[tuple(slice(None) if stride else slice(1) for stride in target.strides)]
    target += value if value.shape == target.shape else sum_to(value, target.shape)


def broadcast(value: Any, shape: tuple[int, ...]) -> Any:
    """Like `np.broadcast_to`, but a shadow stays writeable."""
    view = np.broadcast_to(value, shape)
    view.flags.writeable = isinstance(value, np.ndarray) and value.flags.writeable
    return view


def diagonal(array: Any) -> Any:
    """A view of the diagonal of the last two axes that stays writeable."""
    view = np.diagonal(array, axis1=-2, axis2=-1)
    view.flags.writeable = array.flags.writeable
    return view


def viewable(array: Any, shape: tuple[int, ...]) -> bool:
    return bool(not array.size or np.may_share_memory(array, array.reshape(shape)))


def address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def overlaps_itself(array: Any) -> bool:
    """Whether two elements may share memory; it errs towards yes."""
    reach = array.itemsize
    for stride, length in sorted((abs(stride), length) for stride, length in zip(array.strides, array.shape)):
        if length > 1:
            if stride < reach:
                return True
            reach += stride * (length - 1)
    return False


def has_odd_strides(array: Any) -> bool:
    """Whether some step is no whole number of elements, as in a complex field of a structured array."""
    return any(stride % array.itemsize for stride in array.strides)


def overlap(first: Any, second: Any) -> bool:
    """Whether two arrays share memory; where that is too hard to tell, yes."""
    try:
        return bool(np.may_share_memory(first, second) and np.shares_memory(first, second, max_work=100_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def mirror(array: Any) -> Any:
    """Zeros with an array's shape and, unless it overlaps itself, its strides."""
    if array.flags.c_contiguous or overlaps_itself(array):
        return np.zeros(array.shape, array.dtype)
    low, high = byte_bounds(array)
    return np.ndarray(array.shape, array.dtype, np.zeros(high - low, np.uint8), address(array) - low, array.strides)


def mirrored_copy(array: Any) -> Any:
    copy = mirror(array)
    copy[...] = array
    return copy


class Detached:
    """Stands between an array and a view of it, so that the view counts as the owner of its memory."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.__array_interface__ = array.__array_interface__


def detach(array: Any) -> Any:
    return np.asarray(Detached(array))


def window(memory: Any, start: int, like: Any) -> Any:
    """A view of `memory` that starts at the address `start`, with the shape, strides and dtype of `like`."""
    if memory.flags.forc:
        return np.ndarray(like.shape, like.dtype, memory, start - address(memory), like.strides)
    interface = {**like.__array_interface__, "data": (start, False), "strides": like.strides}
    return np.asarray(SimpleNamespace(__array_interface__=interface, base=memory))


def fresh(number: Any) -> Any:
    """An equal number that is another object, so that a shadow table can tell it from all others."""
    flipped = -number
    return -flipped


def make_complex(real: Any, imag: Any) -> Any:
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real, imag, 1j))
    result.real, result.imag = real, imag
    return result[()]


def add_stack(target: list[Any], source: list[Any]) -> None:
    """Add the items of a stack to those of another, and empty it. An empty one counts as zeros."""
    target[:] = [a + b for a, b in zip(target, source, strict=True)] if target and source else target or source
    source.clear()
