"""Sums and small matrix products of plain arrays, whose edges take one call to link."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.generic.core.tables import handles_each, kernels
from adjoint.generic.numpy.definitions import without_handler

_ADD: Any = np.add.reduce
# A product with more terms than this, and than its operands have elements, is kept as a step.
_MOST_TERMS = 512


def _is_plain(array: Any) -> bool:
    return type(array) is np.ndarray and array.dtype.kind in "biufc"


def total(
    array: Any, /, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, **others: Any
) -> Any:
    """The sum, or None if these arguments need more care."""
    if not _is_plain(array) or dtype is not None or out is not None or type(keepdims) is not bool:
        return None
    if any(value is not {"where": True}.get(name, np._NoValue) for name, value in others.items()):  # type: ignore[attr-defined]
        return None
    result = _ADD(array, axis, None, None, keepdims)
    if (slots := kernels.array_slots(array)) is not None:
        targets = kernels.new_slots(result)
        kernels.link(np.expand_dims(targets, axis) if result.ndim and not keepdims else targets, slots, 1.0)
    return result


@handles_each(np.sum, np.ndarray.sum)
def _sum(function: Any) -> Any:
    def handler(*args: Any, **kwargs: Any) -> Any:
        result = total(*args, **kwargs) if 0 < len(args) <= 5 else None
        return without_handler(function)(*args, **kwargs) if result is None else result

    return handler


def matrix_product(function: Any, a: Any, b: Any) -> Any:
    """The product of vectors and matrices, or None if it is large or these arguments need more care."""
    if not (_is_plain(a) and _is_plain(b) and 0 < a.ndim <= 2 and 0 < b.ndim <= 2):
        return None
    if a.size * (b.shape[1] if b.ndim == 2 else 1) > max(_MOST_TERMS, a.size + b.size):
        return None
    result, left, right = function(a, b), kernels.array_slots(a), kernels.array_slots(b)
    if left is None and right is None:
        return result
    targets = np.asarray(kernels.new_slots(result))
    # The axes are those of a's rows, the sum, and b's columns.
    targets, along_a = (targets[..., None, :], (..., None)) if b.ndim == 2 else (targets[..., None], (...,))
    kernels.link(targets, None if left is None else left[along_a], b)
    kernels.link(targets, right, a[along_a])
    return result


@handles_each(np.dot, np.ndarray.dot)
def _dot(function: Any) -> Any:
    def handler(*args: Any, **kwargs: Any) -> Any:
        result = matrix_product(function, *args) if len(args) == 2 and not kwargs else None
        return without_handler(function)(*args, **kwargs) if result is None else result

    return handler
