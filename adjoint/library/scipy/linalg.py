"""`scipy.linalg`, mostly for single matrices. The `overwrite_*` options are ignored: no argument is changed."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from adjoint.ir.operations import Role
from adjoint.library.numpy.elementwise import inexact
from adjoint.library.numpy.linalg import eigen_operands, general_eigenpairs, general_eigenvalues, hermitian
from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import constant
from adjoint.primitives.definitions import implements, typed_call
from adjoint.rules.linalg import eigenvalues, eigenvectors, like_first
from adjoint.rules.linear import conjugate_transpose
from adjoint.rules.scipy_linalg import hermitian_factors, lu_factors
from adjoint.support.errors import UnsupportedError

typed_call(Role.COMPUTES, lu_factors, hermitian_factors)


def _checked(a: Any, check_finite: bool) -> Any:
    a = inexact(a)
    if check_finite and not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


def _square(a: Any, check_finite: bool, stacked: bool = False) -> Any:
    a = _checked(a, check_finite)
    if a.ndim < 2 or a.ndim > 2 and not stacked:
        intrinsics.decline()
    if a.shape[-2] != a.shape[-1]:
        raise ValueError("expected square matrix")
    return a


def _solved(name: str, a: Any, b: Any, **options: Any) -> Any:
    if b.ndim not in (1, 2):
        intrinsics.decline()
    if a.shape[1] != len(b):
        raise ValueError(f"shapes of a {a.shape} and b {b.shape} are incompatible")
    dtype = np.result_type(a, b)
    x = like_first(name, np.asarray(a, dtype), np.asarray(b if b.ndim == 2 else b[:, None], dtype), **options)
    return x if b.ndim == 2 else x[:, 0]


@implements(scipy.linalg.solve)
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: Any = None,
    transposed: bool = False,
) -> Any:
    a, b = _square(a, check_finite, assume_a in (None, "gen", "general")), _checked(b, check_finite)
    if transposed and a.dtype.kind == "c":
        intrinsics.decline()
    if assume_a in ("pos", "positive definite"):
        return cho_solve((cholesky(a, lower, False, False), lower), b, False, False)
    if assume_a in ("her", "hermitian") or assume_a in ("sym", "symmetric") and a.dtype.kind == "f":
        return _solved("solve_system", hermitian(a, lower), b)
    if assume_a not in (None, "gen", "general"):
        intrinsics.decline()
    return np.linalg.solve(a.mT if transposed else a, b)


@implements(scipy.linalg.solve_triangular)
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    a, turn = _square(a, check_finite), {0: "N", 1: "T", 2: "C"}.get(intrinsics.static(trans), trans)
    a = np.tril(a) if lower else np.triu(a)
    a = np.where(np.eye(len(a), dtype=bool), 1, a) if unit_diagonal else a
    a = a if turn == "N" else a.T if turn == "T" else conjugate_transpose(a)
    if lower == (turn == "N"):
        return _solved("solve_triangle", a, _checked(b, check_finite), lower=True)
    return _solved("solve_triangle", a, _checked(b, check_finite), lower=False)


@implements(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: Any, ab: Any, b: Any, overwrite_ab: bool = False, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    (below, above), bands = intrinsics.static(l_and_u), _checked(ab, check_finite)
    if bands.ndim != 2 or below + above >= 16:
        intrinsics.decline()
    return _solved("solve_bands", bands, _checked(b, check_finite), below=below, above=above)


@implements(scipy.linalg.cholesky)
def cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.cholesky(_square(a, check_finite), upper=not lower)


# From 1.18, SciPy clears it.
_KEEPS_OTHER_TRIANGLE = bool(scipy.linalg.cho_factor(np.eye(2) + 1)[0][1, 0])


@implements(scipy.linalg.cho_factor)
def cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Any, bool]:
    factor = cholesky(a, lower, False, check_finite)
    return factor + (np.triu(a, 1) if lower else np.tril(a, -1)) if _KEEPS_OTHER_TRIANGLE else factor, lower


@implements(scipy.linalg.cho_solve)
def cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    factor, lower = c_and_lower
    factor = factor if lower else conjugate_transpose(factor)
    return solve_triangular(
        factor, solve_triangular(factor, b, "N", True, False, False, check_finite), "C", True, False, False, False
    )


def _row_order(pivots: Any) -> Any:
    order = np.arange(len(pivots))
    for k in range(len(pivots)):
        order[k], order[pivots[k]] = order[pivots[k]], order[k]
    return order


@implements(scipy.linalg.lu_factor)
def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Any, Any]:
    a = _checked(a, check_finite)
    if a.ndim != 2:
        intrinsics.decline()
    if a.shape[0] != a.shape[1]:
        raise UnsupportedError("lu_factor needs a square matrix here", "Use np.linalg.qr or np.linalg.svd.")
    packed, pivots = lu_factors(constant(a))
    return like_first("packed_lu", a[_row_order(pivots)], packed), pivots


@implements(scipy.linalg.lu_solve)
def lu_solve(lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    (packed, pivots), b = lu_and_piv, _checked(b, check_finite)
    if len(b) != len(packed):
        raise ValueError(f"Shapes of lu {packed.shape} and b {b.shape} are incompatible")
    if intrinsics.static(trans):
        halfway = solve_triangular(packed, b, trans, check_finite=False)
        return solve_triangular(packed, halfway, trans, True, True, False, False)[np.argsort(_row_order(pivots))]
    halfway = solve_triangular(packed, b[_row_order(pivots)], lower=True, unit_diagonal=True, check_finite=False)
    return solve_triangular(packed, halfway, check_finite=False)


@implements(scipy.linalg.eigh)
def eigh(a: Any, b: Any = None, *, lower: bool = True, eigvals_only: bool = False, check_finite: bool = True) -> Any:
    a = hermitian(_square(a, check_finite), lower)
    if b is not None:
        return _generalized(a, hermitian(_square(b, check_finite), lower), lower, eigvals_only)
    factors = eigen_operands(a, hermitian_factors(constant(a), lower), not eigvals_only)
    if eigvals_only:
        return eigenvalues(*factors)
    if a.dtype.kind == "c":
        intrinsics.decline()
    return eigenvalues(*factors), eigenvectors(*factors)


def _generalized(a: Any, b: Any, lower: bool, values_only: bool) -> Any:
    """The standard problem in the basis of `b`'s Cholesky factor. The vectors take the signs that SciPy chooses."""
    back = conjugate_transpose(np.linalg.inv(np.linalg.cholesky(b)))
    values, vectors = np.linalg.eigh(conjugate_transpose(back) @ a @ back)
    if values_only:
        return values
    if vectors.dtype.kind == "c":
        intrinsics.decline()
    _, theirs = intrinsics.run_as_is((values, vectors), scipy.linalg.eigh, a, b, lower=lower)
    vectors = back @ vectors
    return values, vectors * np.where(np.sum(vectors * (b @ theirs), 0) < 0, -1, 1).astype(vectors.dtype)


implements(scipy.linalg.inv)(
    lambda a, overwrite_a=False, check_finite=True: np.linalg.inv(_square(a, check_finite, True))
)
implements(scipy.linalg.expm)(lambda A: like_first("matrix_exponential", _square(A, False)))
implements(scipy.linalg.eigvalsh)(
    lambda a, b=None, *, lower=True, check_finite=True: eigh(a, b, lower=lower, eigvals_only=True)
)
implements(scipy.linalg.norm)(
    lambda a, ord=None, axis=None, keepdims=False, check_finite=True: np.linalg.norm(
        _checked(a, check_finite), ord, axis, keepdims
    )
)


@implements(scipy.linalg.det)
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = _square(a, check_finite, True)
    return np.linalg.det(np.asarray(a, np.result_type(a, np.float64)))


@implements(scipy.linalg.block_diag)
def block_diag(first: Any, /, *others: Any) -> Any:
    blocks = tuple(np.atleast_2d(block) for block in (first, *others))
    if any(block.ndim > 2 for block in blocks):
        intrinsics.decline()
    result = np.zeros(tuple(sum(block.shape[k] for block in blocks) for k in (0, 1)), np.result_type(*blocks))
    rest = result
    for block in blocks:
        rest[: block.shape[0], : block.shape[1]] = block
        rest = rest[block.shape[0] :, block.shape[1] :]
    return result


@implements(scipy.linalg.toeplitz)
def toeplitz(c: Any, r: Any = None) -> Any:
    column, row = np.asarray(c), np.conj(c) if r is None else np.asarray(r)
    if column.ndim != 1 or row.ndim != 1:
        intrinsics.decline()
    return np.concatenate((column, row[:0:-1]))[np.arange(len(column))[:, None] - np.arange(len(row))]


@implements(scipy.linalg.circulant)
def circulant(c: Any) -> Any:
    column = np.asarray(c)
    if column.ndim != 1:
        intrinsics.decline()
    return column[np.arange(len(column))[:, None] - np.arange(len(column))]


@implements(scipy.linalg.hankel)
def hankel(c: Any, r: Any = None) -> Any:
    column, row = np.ravel(c), np.ravel(np.zeros_like(c) if r is None else r)
    return np.concatenate((column, row[1:]))[np.arange(len(column))[:, None] + np.arange(len(row))]


def _rectangle(a: Any, check_finite: bool) -> Any:
    a = _checked(a, check_finite)
    if a.ndim != 2:
        intrinsics.decline()
    return a


implements(scipy.linalg.eigvals)(lambda a, *, check_finite=True: general_eigenvalues(_square(a, check_finite)))
implements(scipy.linalg.svdvals)(lambda a, *, check_finite=True: np.linalg.svdvals(_rectangle(a, check_finite)))
implements(scipy.linalg.svd)(
    lambda a, full_matrices=True, compute_uv=True, *, check_finite=True: (
        tuple(np.linalg.svd(_rectangle(a, check_finite), full_matrices)) if compute_uv else scipy.linalg.svdvals(a)
    )
)
implements(scipy.linalg.pinv)(
    lambda a, *, check_finite=True: np.linalg.pinv(
        _rectangle(a, check_finite), max(np.shape(a)) * np.finfo(inexact(a).dtype).eps
    )
)


@implements(scipy.linalg.eig)
def eig(a: Any, *, check_finite: bool = True) -> tuple[Any, Any]:
    a = _square(a, check_finite)
    values, vectors = general_eigenpairs(a)
    return values, vectors.real.copy() if a.dtype.kind != "c" and np.all(values.imag == 0) else vectors


@implements(scipy.linalg.qr)
def qr(a: Any, *, mode: str = "full", check_finite: bool = True) -> tuple[Any, ...]:
    if mode not in ("full", "economic", "r"):
        intrinsics.decline()
    q, r = np.linalg.qr(_rectangle(a, check_finite), "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@implements(scipy.linalg.lstsq)
def lstsq(a: Any, b: Any, cond: Any = None, *, check_finite: bool = True) -> tuple[Any, ...]:
    a, b = _rectangle(a, check_finite), _checked(b, check_finite)
    x, residuals, rank, values = np.linalg.lstsq(a, b, np.finfo(a.dtype).eps if cond is None else cond)
    return x, residuals[0] if b.ndim == 1 and len(residuals) else residuals, int(rank), values


@implements(scipy.linalg.solve_sylvester)
def solve_sylvester(a: Any, b: Any, q: Any) -> Any:
    """As one linear system, which suits small matrices only."""
    a, b, q = _square(a, True), _square(b, True), _rectangle(q, True)
    system = np.kron(a, np.eye(len(b), dtype=a.dtype)) + np.kron(np.eye(len(a), dtype=b.dtype), b.T)
    return np.linalg.solve(system, q.ravel()).reshape(len(a), len(b))


implements(scipy.linalg.solve_continuous_lyapunov)(lambda a, q: solve_sylvester(a, conjugate_transpose(inexact(a)), q))
