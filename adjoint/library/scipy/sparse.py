"""`scipy.sparse`. A matrix is made by SciPy unless its entries are active, and is read as triplets either way."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements, seal, when_active
from adjoint.runtime.arrays.sparse import Triplets, banded, compressed, is_sparse, triplets_of

_FORMATS = "csr", "csc", "coo", "dia", "bsr", "lil", "dok"
_CLASSES = [getattr(sparse, f"{name}_{kind}") for name in _FORMATS for kind in ("array", "matrix")]
_ADVICE = "Build it with csr_array, csc_array or coo_array from triplets, or with diags_array."

implements(sparse.issparse)(lambda x: is_sparse(x))


def _methods(*names: str) -> list[Any]:
    """Each implementation that the formats have of some methods."""
    return list({getattr(cls, name): None for cls in _CLASSES for name in names if hasattr(cls, name)})


def _dense(other: Any) -> Any:
    if not intrinsics.is_typed(other) or not np.ndim(other):
        intrinsics.decline()
    return other


def _star(self: Any, other: Any) -> Any:
    if not isinstance(self, sparse.spmatrix):
        intrinsics.decline()
    return triplets_of(self) @ _dense(other)


implements(*_methods("__matmul__", "dot"))(lambda self, other: triplets_of(self) @ _dense(other))
implements(*_methods("__rmatmul__"))(lambda self, other: triplets_of(self).__rmatmul__(_dense(other)))
implements(*_methods("__mul__"))(_star)


def _define_by_triplets(name: str) -> None:
    when_active(_ADVICE, *_methods(name))(lambda self, *args: getattr(triplets_of(self), name)(*args))


for _name in "add radd sub rsub mul rmul truediv neg matmul rmatmul".split():
    _define_by_triplets(f"__{_name}__")
for _name in "dot transpose toarray diagonal tocsr tocsc tocoo asformat copy".split():
    _define_by_triplets(_name)


def from_dense(a: Any, is_matrix: bool) -> Triplets:
    """Zeros stay, because their derivatives need not be zero."""
    if a.ndim != 2:
        intrinsics.decline()
    places = np.arange(a.size)
    return Triplets(a.flatten(), places // a.shape[1], places % a.shape[1], a.shape, is_matrix)


def _from_triplets(values: Any, rows: Any, columns: Any, shape: Any, is_matrix: bool) -> Triplets:
    rows, columns = np.array(rows, np.int64), np.array(columns, np.int64)
    shape = (int(np.max(rows)) + 1, int(np.max(columns)) + 1) if shape is None else tuple(shape)
    if values.ndim != 1 or rows.shape != values.shape or columns.shape != values.shape:
        raise ValueError("all index and data arrays must have the same length")
    if np.any((rows < 0) | (rows >= shape[0]) | (columns < 0) | (columns >= shape[1])):
        raise ValueError("an index lies outside the matrix")
    return Triplets(values, rows, columns, shape, is_matrix)


def _define_constructor(cls: Any, format: str, is_matrix: bool) -> None:
    @when_active(_ADVICE, cls)
    def construct(arg1: Any, shape: Any = None, dtype: Any = None, copy: bool = False) -> Triplets:
        if is_sparse(arg1):
            old = triplets_of(arg1)
            return Triplets(np.asarray(old.values, dtype), old.rows, old.columns, old.shape, is_matrix)
        if not isinstance(arg1, tuple):
            return from_dense(np.asarray(arg1, dtype), is_matrix)
        values = np.array(arg1[0], dtype)
        if format == "dia":
            return banded(np.atleast_2d(values), np.atleast_1d(arg1[1]), tuple(shape), is_matrix)
        if format in ("csr", "csc", "coo") and len(arg1) == 2:
            return _from_triplets(values, arg1[1][0], arg1[1][1], shape, is_matrix)
        if format not in ("csr", "csc") or shape is None:
            intrinsics.decline()
        return compressed(values, np.array(arg1[1]), np.array(arg1[2]), tuple(shape), format == "csr", is_matrix)


for _cls in _CLASSES:
    _define_constructor(_cls, _cls.__name__[:3], issubclass(_cls, sparse.spmatrix))
seal(_ADVICE, *_methods("__setitem__", "setdiag"))


def _diagonals(diagonals: Any, offsets: Any, shape: Any, dtype: Any, is_matrix: bool) -> Triplets:
    if not isinstance(offsets, (tuple, list, np.ndarray)):
        diagonals, offsets = (diagonals,), (offsets,)
    if len(diagonals) != len(offsets):
        raise ValueError("Different number of diagonals and offsets.")
    parts = [np.atleast_1d(diagonal) for diagonal in diagonals]
    size = len(parts[0]) + abs(int(offsets[0]))
    shape = (size, size) if shape is None else tuple(shape)
    kind = np.result_type(1.0, *parts) if dtype is None else dtype
    bands = np.zeros((len(parts), shape[1]), kind)
    for k, part in enumerate(parts):
        offset = int(offsets[k])
        first, length = max(offset, 0), min(shape[0] + offset, shape[1] - offset, min(shape))
        bands[k, first : first + length] = part[:length]
    return banded(bands, np.asarray(offsets), shape, is_matrix)


when_active(_ADVICE, sparse.diags)(
    lambda diagonals, offsets=0, shape=None, format=None, dtype=None: _diagonals(diagonals, offsets, shape, dtype, True)
)
when_active(_ADVICE, sparse.diags_array)(
    lambda diagonals, /, *, offsets=0, shape=None, format=None, dtype=None: _diagonals(
        diagonals, offsets, shape, dtype, False
    )
)
