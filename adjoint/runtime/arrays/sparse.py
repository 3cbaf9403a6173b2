"""A sparse matrix as typed code reads it, for its product with an array and for `spsolve`."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

def solve_triplets(values: Any, b: Any, rows: Any, columns: Any) -> Any:
    from scipy.sparse.linalg import spsolve  # It is slow to import.

    matrix = scipy.sparse.csc_array((values, (rows, columns)), shape=(len(b), len(b)))
    return spsolve(matrix, b).reshape(b.shape).astype(b.dtype, copy=False)


class Triplets:
    """Entries with their rows and columns, in any order. Those in one place add up."""

    def __init__(self, values: Any, rows: Any, columns: Any, shape: tuple[int, int]) -> None:
        self.values, self.rows, self.columns, self.shape = values, rows, columns, shape

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def T(self) -> Triplets:
        return Triplets(self.values, self.columns, self.rows, self.shape[::-1])

    def __matmul__(self, other: Any) -> Any:
        x, values, rows, columns = np.asarray(other), self.values, self.rows, self.columns
        if x.ndim not in (1, 2) or len(x) != self.shape[1]:
            raise ValueError("matmul: dimension mismatch")
        result = np.zeros((self.shape[0], *x.shape[1:]), np.result_type(values, x))
        for k in range(len(values)):
            result[rows[k]] += values[k] * x[columns[k]]
        return result

def is_sparse(thing: Any) -> bool:
    return isinstance(thing, (scipy.sparse.sparray, scipy.sparse.spmatrix))


def _expanded(starts: Any) -> Any:
    """For each entry of a compressed matrix, the row or column that holds it."""
    owners = np.empty(starts[-1], np.int64)
    for k in range(len(starts) - 1):
        for entry in range(starts[k], starts[k + 1]):
            owners[entry] = k
    return owners


def compressed(values: Any, indices: Any, starts: Any, shape: Any, by_rows: bool) -> Triplets:
    outer = _expanded(starts)
    values, inner = values[: len(outer)], np.asarray(indices[: len(outer)], np.int64)
    return Triplets(values, outer if by_rows else inner, inner if by_rows else outer, shape)


def banded(bands: Any, offsets: Any, shape: Any) -> Triplets:
    """Column j of each band belongs to column j of the matrix."""
    columns = np.broadcast_to(np.arange(bands.shape[1]), bands.shape)
    rows = columns - offsets[:, None]
    inside = (rows >= 0) & (rows < shape[0]) & (columns < shape[1])
    return Triplets(bands[inside], rows[inside], columns[inside], shape)


def triplets_of(matrix: Any) -> Any:
    """A matrix in the format CSR, CSC, COO or DIA, read from the arrays that hold it so that their derivatives are kept."""
    if matrix.format in ("csr", "csc"):
        return compressed(matrix.data, matrix.indices, matrix.indptr, matrix.shape, matrix.format == "csr")
    if matrix.format == "coo":
        rows, columns = (np.asarray(index, np.int64) for index in matrix.coords)
        return Triplets(matrix.data, rows, columns, matrix.shape)
    return banded(matrix.data, matrix.offsets, matrix.shape)
