"""A sparse matrix as typed code reads it, for its product with an array and for `spsolve`.

The rest of `Triplets` serves the modules that version 0.1.0 saved.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from adjoint.support.errors import UnsupportedError

_ADVICE = "Build it from triplets or diagonals, and use it in sums, in `@` with an array, and in spsolve."


def solve_triplets(values: Any, b: Any, rows: Any, columns: Any) -> Any:
    from scipy.sparse.linalg import spsolve  # It is slow to import.

    matrix = scipy.sparse.csc_array((values, (rows, columns)), shape=(len(b), len(b)))
    return spsolve(matrix, b).reshape(b.shape).astype(b.dtype, copy=False)


class Triplets:
    """Entries with their rows and columns, in any order. Those in one place add up."""

    __array_ufunc__ = None
    ndim = 2

    def __init__(self, values: Any, rows: Any, columns: Any, shape: tuple[int, int], is_matrix: bool) -> None:
        self.values, self.rows, self.columns, self.shape = values, rows, columns, shape
        # Whether `*` is the matrix product, as it is for `csr_matrix`.
        self.is_matrix = is_matrix

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def T(self) -> Triplets:
        return Triplets(self.values, self.columns, self.rows, self.shape[::-1], self.is_matrix)

    def transpose(self) -> Triplets:
        return self.T

    def asformat(self, format: Any = None, copy: bool = False) -> Triplets:
        return self

    def tocsr(self, copy: bool = False) -> Triplets:
        return self

    tocsc = tocoo = copy = tocsr

    def toarray(self) -> Any:
        result = np.zeros(self.shape, self.dtype)
        np.add.at(result, (self.rows, self.columns), self.values)
        return result

    def diagonal(self) -> Any:
        result, on = np.zeros(min(self.shape), self.dtype), self.rows == self.columns
        np.add.at(result, self.rows[on], self.values[on])
        return result

    def _with(self, values: Any) -> Triplets:
        return Triplets(values, self.rows, self.columns, self.shape, self.is_matrix)

    def __neg__(self) -> Triplets:
        return self._with(-self.values)

    def __mul__(self, other: Any) -> Any:
        if self.is_matrix and not _is_number(other):
            return self @ other
        return self._with(self.values * _number(other))

    def __rmul__(self, other: Any) -> Any:
        if self.is_matrix and not _is_number(other):
            return self.__rmatmul__(other)
        return self._with(_number(other) * self.values)

    def __truediv__(self, other: Any) -> Triplets:
        return self._with(self.values / _number(other))

    def __add__(self, other: Any) -> Triplets:
        if _is_number(other) and other == 0:
            return self
        other = triplets_of(other)
        if other.shape != self.shape:
            raise ValueError("inconsistent shapes")
        pairs = (self.values, other.values), (self.rows, other.rows), (self.columns, other.columns)
        values, rows, columns = (np.concatenate(pair) for pair in pairs)
        return Triplets(values, rows, columns, self.shape, self.is_matrix)

    def __radd__(self, other: Any) -> Triplets:
        return self + other if _is_number(other) else triplets_of(other) + self

    def __sub__(self, other: Any) -> Triplets:
        return self + -triplets_of(other)

    def __rsub__(self, other: Any) -> Triplets:
        return triplets_of(other) + -self

    def __matmul__(self, other: Any) -> Any:
        if is_sparse(other):
            return _product(self, triplets_of(other))
        x, values, rows, columns = np.asarray(other), self.values, self.rows, self.columns
        if x.ndim not in (1, 2) or len(x) != self.shape[1]:
            raise ValueError("matmul: dimension mismatch")
        result = np.zeros((self.shape[0], *x.shape[1:]), np.result_type(values, x))
        for k in range(len(values)):
            result[rows[k]] += values[k] * x[columns[k]]
        return result

    def __rmatmul__(self, other: Any) -> Any:
        return triplets_of(other) @ self if is_sparse(other) else (self.T @ np.transpose(other)).T

    def dot(self, other: Any) -> Any:
        return self * other if _is_number(other) else self @ other

    def __getitem__(self, key: Any) -> Any:
        raise UnsupportedError("a sparse matrix with active entries cannot be indexed", _ADVICE)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise UnsupportedError("a sparse matrix with active entries cannot be changed", _ADVICE)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UnsupportedError(f"a sparse matrix with active entries has no `{name}`", _ADVICE)


def is_sparse(thing: Any) -> bool:
    return isinstance(thing, (Triplets, scipy.sparse.sparray, scipy.sparse.spmatrix))


def _is_number(thing: Any) -> bool:
    return isinstance(thing, (int, float, complex, np.number)) or isinstance(thing, np.ndarray) and not thing.ndim


def _number(thing: Any) -> Any:
    if not _is_number(thing):
        raise UnsupportedError("a sparse matrix has no derivative in an elementwise product with an array", _ADVICE)
    return thing


def _expanded(starts: Any) -> Any:
    """For each entry of a compressed matrix, the row or column that holds it."""
    owners = np.empty(starts[-1], np.int64)
    for k in range(len(starts) - 1):
        for entry in range(starts[k], starts[k + 1]):
            owners[entry] = k
    return owners


def compressed(values: Any, indices: Any, starts: Any, shape: Any, by_rows: bool, is_matrix: bool) -> Triplets:
    outer = _expanded(starts)
    values, inner = values[: len(outer)], np.asarray(indices[: len(outer)], np.int64)
    return Triplets(values, outer if by_rows else inner, inner if by_rows else outer, shape, is_matrix)


def banded(bands: Any, offsets: Any, shape: Any, is_matrix: bool) -> Triplets:
    """Column j of each band belongs to column j of the matrix."""
    columns = np.broadcast_to(np.arange(bands.shape[1]), bands.shape)
    rows = columns - offsets[:, None]
    inside = (rows >= 0) & (rows < shape[0]) & (columns < shape[1])
    return Triplets(bands[inside], rows[inside], columns[inside], shape, is_matrix)


def triplets_of(matrix: Any) -> Any:
    """Any sparse matrix, read from the arrays that hold it so that their derivatives are kept."""
    if isinstance(matrix, Triplets):
        return matrix
    if not is_sparse(matrix) or len(matrix.shape) != 2:
        raise UnsupportedError("a sparse matrix has a derivative here only in a sum with another one", _ADVICE)
    is_matrix = isinstance(matrix, scipy.sparse.spmatrix)
    if matrix.format in ("csr", "csc"):
        return compressed(matrix.data, matrix.indices, matrix.indptr, matrix.shape, matrix.format == "csr", is_matrix)
    if matrix.format == "coo":
        rows, columns = (np.asarray(index, np.int64) for index in matrix.coords)
        return Triplets(matrix.data, rows, columns, matrix.shape, is_matrix)
    if matrix.format == "dia":
        return banded(matrix.data, matrix.offsets, matrix.shape, is_matrix)
    return triplets_of(matrix.tocsr())


def _product(left: Triplets, right: Triplets) -> Triplets:
    if left.shape[1] != right.shape[0]:
        raise ValueError("matmul: dimension mismatch")
    order = np.argsort(right.rows, kind="stable")
    starts = np.searchsorted(right.rows[order], np.arange(right.shape[0] + 1))
    counts = starts[left.columns + 1] - starts[left.columns]
    ours = np.repeat(np.arange(len(counts)), counts)
    theirs = order[(starts[left.columns] + counts - np.cumsum(counts))[ours] + np.arange(len(ours))]
    shape = left.shape[0], right.shape[1]
    values = left.values[ours] * right.values[theirs]
    return Triplets(values, left.rows[ours], right.columns[theirs], shape, left.is_matrix)
