"""`scipy.sparse.linalg` for typed code, which has `spsolve` alone."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import linalg

from adjoint.library.numpy.elementwise import inexact
from adjoint.library.scipy.sparse import readable
from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import scale
from adjoint.primitives.definitions import implements, seal
from adjoint.primitives.registry import primitive
from adjoint.runtime.arrays.sparse import is_sparse, solve_triplets


def _solve(values: Any, b: Any, rows: Any, columns: Any) -> Any:
    return intrinsics.primitive("solve_triplets", b.dtype, 2, values, b, rows, columns)


def _values_tangent(d: Any, values: Any, b: Any, rows: Any, columns: Any, x: Any) -> Any:
    moved = np.zeros(x.shape, x.dtype)
    np.add.at(moved, rows, scale(d[:, None], x[columns]))
    return -_solve(values, moved, rows, columns)


def _transposed(d: Any, values: Any, b: Any, rows: Any, columns: Any, x: Any) -> Any:
    return _solve(values.conj(), d, columns, rows)


primitive(
    solve_triplets,
    (_values_tangent, lambda d, values, b, rows, columns, x: _solve(values, d, rows, columns)),
    (
        lambda d, values, b, rows, columns, x: (
            -np.sum(scale(_transposed(d, values, b, rows, columns, x)[rows], x[columns].conj()), 1)
        ),
        _transposed,
    ),
)


@implements(linalg.spsolve)
def spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    if is_sparse(b):
        intrinsics.decline()
    matrix, b = readable(A), inexact(b)
    if matrix.shape[0] != matrix.shape[1] or matrix.shape[0] != len(b):
        raise ValueError("spsolve needs a square matrix, with a row for each of the right-hand side")
    dtype = np.result_type(matrix.values, b)
    right = np.asarray(b if b.ndim == 2 else b[:, None], dtype)
    x = _solve(np.asarray(matrix.values, dtype), right, matrix.rows, matrix.columns)
    return x if b.ndim == 2 and b.shape[1] != 1 else x[:, 0]


seal(
    "Use the default backend, which runs it as generic code.",
    *(getattr(linalg, name) for name in "spsolve cg cgs bicg bicgstab gmres lgmres minres qmr lsqr lsmr".split()),
    *(linalg.splu, linalg.factorized, linalg.eigs, linalg.eigsh, linalg.svds, linalg.lobpcg),
)
