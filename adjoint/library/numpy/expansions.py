"""Operations of the IR that native code computes by other operations, once derivatives have been taken."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import select


def masked_rows(a: Any, mask: Any) -> Any:
    """Single elements are written whether they are selected or not, so that no branch depends on the mask."""
    rows = np.empty((int(np.sum(mask)), *a.shape[mask.ndim :]), a.dtype)
    _gather(a, mask, rows, 0)
    return rows


def _gather(a: Any, mask: Any, rows: Any, count: int) -> int:
    for i in range(len(mask)):
        if mask.ndim > 1:
            count = _gather(a[i], mask[i], rows, count)
        elif count < len(rows) if a.ndim == 1 else mask[i]:
            rows[count] = a[i]
            count += int(mask[i])
    return count


def unmasked_rows(rows: Any, mask: Any) -> Any:
    result = np.zeros(mask.shape + rows.shape[1:], rows.dtype)
    if len(rows):
        _scatter(rows, mask, result, 0)
    return result


def _scatter(rows: Any, mask: Any, a: Any, count: int) -> int:
    for i in range(len(mask)):
        if mask.ndim > 1:
            count = _scatter(rows, mask[i], a[i], count)
        elif a.ndim == 1 or mask[i]:
            row = rows[min(count, len(rows) - 1)]
            a[i] = row if a.ndim > 1 else intrinsics.elementwise("where", a.dtype, mask[i], row, a.dtype.type(0))
            count += int(mask[i])
    return count


def complex_exp(z: Any) -> Any:
    """By real functions, which have vectors. The modulus may overflow although neither part does."""
    real = z.real.dtype
    x, y = intrinsics.elementwise("real", real, z), intrinsics.elementwise("imag", real, z)
    limit = math.floor(math.log(np.finfo(real).max))
    size, rest = np.exp(np.where(x > limit, x - limit, x)), np.where(x > limit, real.type(math.exp(limit)), 1)
    angle = np.where((x == -np.inf) & ~np.isfinite(y), 0, y)
    imag = np.where(y == 0, y, size * np.sin(angle) * rest)
    return intrinsics.elementwise("complex", z.dtype, size * np.cos(angle) * rest, imag)


def log_add_exp(x: Any, y: Any) -> Any:
    """Equal infinities have no difference."""
    return np.maximum(x, y) + np.log1p(np.exp(-np.abs(select(x == y, 0, x - y))))


def integer_power(base: Any, exponent: Any) -> int:
    """After 64 factors it has overflowed, or only their parity counts."""
    result = 1
    for _ in range(min(int(exponent), 64 + int(exponent) % 2)):
        result *= int(base)
    return result
