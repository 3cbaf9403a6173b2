"""Rolls; gathers along leading axes by one mask or integer array; and the scatters that are their transposes."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.runtime.arrays.operations import summing_dtype


def rolled(a: Any, shift: int, axis: int) -> Any:
    return np.ascontiguousarray(np.roll(a, shift, axis))


def masked_rows(a: Any, mask: Any) -> Any:
    return np.ascontiguousarray(a[mask])


def unmasked_rows(rows: Any, mask: Any) -> Any:
    result = np.zeros(mask.shape + rows.shape[1:], rows.dtype)
    result[mask] = rows
    return result


def taken_rows(a: Any, index: Any) -> Any:
    return a.take(index, 0)


def added_rows(rows: Any, index: Any, length: int) -> Any:
    result = np.zeros((length, *rows.shape[index.ndim :]), summing_dtype(rows.dtype))
    np.add.at(result, index, np.asarray(rows, result.dtype))
    return np.asarray(result, rows.dtype)
