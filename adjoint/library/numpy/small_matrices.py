"""Linear algebra for matrices so small that a call of BLAS or LAPACK would take longer than the work.

Each function gives whether its result is valid. Where it is not, the library is called after all, so large,
singular and non-finite matrices get NumPy's own results and errors. Shapes have been checked before.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.primitives import intrinsics

# The most multiplications in a product, and in each of a stack of them; and the most rows of a matrix to factorise.
MOST_TERMS, MOST_STACKED_TERMS, MOST_ROWS = 16384, 512, 12
# A pivot that is this much smaller than the matrix might have been 0 with other rounding.
SINGULAR = 1e-10


def _is_small(a: Any, b: Any) -> bool:
    """Complex numbers take four multiplications, and have no vectors."""
    terms = float(a.shape[-2]) * float(b.shape[-2]) * float(b.shape[-1]) * (16 if a.dtype.kind == "c" else 1)
    return terms <= (MOST_TERMS if a.ndim == 2 else MOST_STACKED_TERMS)


def matmul(a: Any, b: Any, out: Any) -> bool:
    """The result goes to `out`."""
    if not _is_small(a, b):
        return False
    if out.ndim == 2 and out.shape[1] == 1 and intrinsics.strides(a)[1] != 1:
        # The transposed product runs along the memory of `a`.
        a, b, out = b.T, a.T, out.T
    _multiply(a, b, out)
    return True


def _multiply(a: Any, b: Any, out: Any) -> None:
    for i in range(len(a)):
        if a.ndim > 2:
            _multiply(a[i], b[i], out[i])
            continue
        for j in range(b.shape[1]):
            total = a.dtype.type(0)
            for k in range(len(b)):
                total += a[i, k] * b[k, j]
            out[i, j] = total


def scaled_matmul(a: Any, b: Any, out: Any) -> bool:
    return matmul(a, b, out) and not np.isnan(np.sum(out))


def _eliminate(a: Any, b: Any) -> tuple[Any, Any, bool]:
    """The solution and the determinant, by Gaussian elimination with partial pivoting."""
    n, m = b.shape
    if n > MOST_ROWS or m > MOST_ROWS or n == 0:
        return np.empty((0, 0)), np.float64(0), False
    u, x, volume, size = np.empty((n, n)), np.empty((n, m)), np.float64(1), np.float64(0)
    for i in range(n):
        for j in range(n):
            u[i, j] = a[i, j]
            size += abs(a[i, j])
        for j in range(m):
            x[i, j] = b[i, j]
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            best = i if abs(u[i, k]) > abs(u[best, k]) else best
        if not abs(u[best, k]) > SINGULAR * size:
            return x, volume, False
        if best != k:
            volume = -volume
            for j in range(k, n):
                u[k, j], u[best, j] = u[best, j], u[k, j]
            for j in range(m):
                x[k, j], x[best, j] = x[best, j], x[k, j]
        volume *= u[k, k]
        for i in range(k + 1, n):
            factor = u[i, k] / u[k, k]
            for j in range(k + 1, n):
                u[i, j] -= factor * u[k, j]
            for j in range(m):
                x[i, j] -= factor * x[k, j]
    for i in range(n - 1, -1, -1):
        for j in range(m):
            rest = x[i, j]
            for k in range(i + 1, n):
                rest -= u[i, k] * x[k, j]
            x[i, j] = rest / u[i, i]
    # Between these sizes the product of the pivots cannot have overflowed or underflowed on the way.
    return x, volume, bool(1e-15 < size < 1e20)


def _identity(a: Any) -> Any:
    return np.eye(min(len(a), MOST_ROWS + 1))


def solve_system(a: Any, b: Any) -> tuple[Any, bool]:
    x, _, valid = _eliminate(a, b)
    return x, valid


def invert_matrix(a: Any) -> tuple[Any, bool]:
    return solve_system(a, _identity(a))


def determinant(a: Any) -> tuple[Any, bool]:
    _, volume, valid = _eliminate(a, a[:, :0])
    return volume, valid


def cofactors(a: Any) -> tuple[Any, bool]:
    x, volume, valid = _eliminate(a.T, _identity(a))
    return volume * x, valid


def cholesky_factor(a: Any) -> tuple[Any, bool]:
    n = len(a)
    if n > MOST_ROWS:
        return np.empty((0, 0)), False
    factor = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if i == j and not rest > SINGULAR * a[i, i]:
                return factor, False
            factor[i, j] = np.sqrt(rest) if i == j else rest / factor[j, j]
    return factor, True


def cholesky_pullback(d: Any, factor: Any) -> tuple[Any, bool]:
    n = len(factor)
    if n > MOST_ROWS:
        return np.empty((0, 0)), False
    result = np.empty((n, n))
    for j in range(n - 1, -1, -1):
        for i in range(n - 1, j - 1, -1):
            rest = 0.5 * d[i, j]
            for k in range(j + 1, n):
                rest -= result[i, k] * factor[k, j]
            result[i, j] = result[j, i] = rest / factor[j, j]
    return result, True


def for_each(factorise: Any, *stacks: Any) -> tuple[Any, bool]:
    """A factorisation of stacks of matrices, which is valid if that of each is."""
    if stacks[0].ndim == 2:
        return factorise(*stacks)  # type: ignore[no-any-return]
    result = np.empty(stacks[-1].shape[:-2] if factorise is determinant else stacks[-1].shape)
    if stacks[0].shape[-1] > MOST_ROWS:
        return result, False
    for i in range(len(result)):
        one, valid = for_each(factorise, *(stack[i] for stack in stacks))
        if not valid:
            return result, False
        result[i] = one
    return result, True


PRODUCTS = matmul, scaled_matmul
FACTORISATIONS = solve_system, invert_matrix, determinant, cofactors, cholesky_factor, cholesky_pullback
