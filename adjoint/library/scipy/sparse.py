"""`scipy.sparse` for typed code: the product of a matrix and an array. Generic code does everything else."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements, seal
from adjoint.runtime.arrays.sparse import triplets_of

_FORMATS = "csr", "csc", "coo", "dia", "bsr", "lil", "dok"
_CLASSES = [getattr(sparse, f"{name}_{kind}") for name in _FORMATS for kind in ("array", "matrix")]


def _methods(names: str) -> list[Any]:
    """Each implementation that the formats have of some methods."""
    return list({getattr(cls, name): None for cls in _CLASSES for name in names.split() if hasattr(cls, name)})


def readable(matrix: Any) -> Any:
    if not isinstance(matrix, (sparse.sparray, sparse.spmatrix)) or len(matrix.shape) != 2:
        intrinsics.decline()
    if matrix.format not in ("csr", "csc", "coo", "dia"):
        intrinsics.decline()
    return triplets_of(matrix)


def _dense(other: Any) -> Any:
    if not intrinsics.is_typed(other) or np.ndim(other) not in (1, 2):
        intrinsics.decline()
    return other


def _star(self: Any, other: Any) -> Any:
    if not isinstance(self, sparse.spmatrix):
        intrinsics.decline()
    return readable(self) @ _dense(other)


implements(*_methods("__matmul__ dot"))(lambda self, other: readable(self) @ _dense(other))
implements(*_methods("__rmatmul__"))(lambda self, other: (readable(self).T @ _dense(other).T).T)
implements(*_methods("__mul__"))(_star)

# Their source drops entries that are zero, or ends in compiled code.
TYPED_ONLY = [
    *_CLASSES, sparse.diags, sparse.diags_array,
    *_methods("__add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __truediv__ __neg__ __matmul__ __rmatmul__"),
    *_methods("__setitem__ setdiag dot transpose toarray diagonal tocsr tocsc tocoo asformat copy"),
]  # fmt: skip
seal("Use the default backend, which runs it as generic code.", *TYPED_ONLY)
