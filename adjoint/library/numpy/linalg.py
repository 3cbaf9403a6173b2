"""`numpy.linalg`."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import EighResult, EigResult, QRResult, SlogdetResult, SVDResult

from adjoint.ir.operations import Role
from adjoint.library.numpy.elementwise import inexact
from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import constant, scale, select, variation
from adjoint.primitives.definitions import implements, typed_call
from adjoint.rules import eigen
from adjoint.rules import linalg as rules
from adjoint.rules.linalg import like_first
from adjoint.rules.linear import conjugate_transpose
from adjoint.runtime.arrays.linalg import complete_basis, eigen_factors, general_factors, sign_and_log, singular_factors
from adjoint.runtime.arrays.repeated import split_eigenpairs, split_singular_factors
from adjoint.runtime.derivatives.questions import derivative_order
from adjoint.support.errors import UnsupportedError

typed_call(Role.COMPUTES, complete_basis, eigen_factors, general_factors, sign_and_log, singular_factors)
typed_call(Role.COMPUTES, split_eigenpairs, split_singular_factors)
typed_call(Role.DISCARDS, derivative_order)


def eigen_operands(a: Any, factors: tuple[Any, Any], has_vectors: bool) -> tuple[Any, Any, Any]:
    """What the primitives for the eigenvalues and eigenvectors of `a` take."""
    return a, *split_eigenpairs(*factors, intrinsics.derivative_order(a), has_vectors)


def matrices(a: Any, square: bool = True) -> Any:
    a = inexact(a)
    if a.ndim < 2:
        raise LinAlgError(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional")
    if square and a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return a


def hermitian(a: Any, lower: bool) -> Any:
    """The matrix that LAPACK sees when it reads one triangle."""
    a = matrices(a)
    a, below = a if lower else conjugate_transpose(a), np.tri(a.shape[-1], k=-1, dtype=bool)
    return np.where(below, a, np.where(below.T, conjugate_transpose(a), a.real))


# For a definition with a parameter of that name.
_hermitian = hermitian


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = matrices(a), inexact(b)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    if not b.ndim or a.shape[-1] != b.shape[-2]:
        raise ValueError("solve: the right-hand side has a mismatch in its core dimension")
    dtype = np.result_type(a, b)
    if a.ndim > 2 or b.ndim > 2:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = np.broadcast_to(a, batch + a.shape[-2:]), np.broadcast_to(b, batch + b.shape[-2:])
    return like_first("solve_system", np.asarray(a, dtype), np.asarray(b, dtype))


implements(np.linalg.inv)(lambda a: like_first("invert_matrix", matrices(a)))


@implements(np.linalg.det)
def det(a: Any) -> Any:
    a = matrices(a)
    return intrinsics.primitive("determinant", a.dtype, a.ndim - 2, a)


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    a = matrices(a)
    real, ndim = a.real.dtype, a.ndim - 2
    sign, log = sign_and_log(constant(a))
    if a.dtype.kind == "c":
        sign = intrinsics.primitive("determinant_sign", a.dtype, ndim, a, sign)
    return SlogdetResult(sign, intrinsics.primitive("determinant_log", real, ndim, a, log))


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    factor = like_first("cholesky_factor", hermitian(a, not upper))
    return conjugate_transpose(factor).copy() if upper else factor


def _eigen_factors(a: Any, triangle: str, has_vectors: bool) -> tuple[Any, Any, Any]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    a = hermitian(a, triangle.upper() == "L")
    return eigen_operands(a, eigen_factors(constant(a), triangle.upper() == "L"), has_vectors)


implements(np.linalg.eigvalsh)(lambda a, UPLO="L": rules.eigenvalues(*_eigen_factors(a, UPLO, False)))


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    factors = _eigen_factors(a, UPLO, True)
    return EighResult(rules.eigenvalues(*factors), eigenvectors(factors, UPLO.upper() == "L"))


def _phase_keeping_real(elements: Any) -> Any:
    """Ones, whose derivatives turn each of some real numbers so that it stays real. NaN, for one that is not real."""
    turn = variation(select(elements == 0, 1, np.sign(elements).conj() * np.sign(elements.real)))
    return 1 + select(np.abs(elements.imag) > 8 * np.finfo(elements.dtype).eps, _unknown(turn), turn)


def eigenvectors(factors: tuple[Any, Any, Any], lower: bool) -> Any:
    """LAPACK makes the first element of each vector real, or the last if it reads the upper triangle."""
    vectors = rules.eigenvectors(*factors)
    if vectors.dtype.kind != "c":
        return vectors
    return vectors * _phase_keeping_real(vectors[..., :1, :] if lower else vectors[..., -1:, :])


def general_eigenvalues(a: Any) -> Any:
    return eigen.general_eigenvalues(
        *eigen_operands(np.asarray(a, np.result_type(a, 1j)), general_factors(constant(a)), False)
    )


def general_eigenpairs(a: Any) -> tuple[Any, Any]:
    """Both as complex. LAPACK gives each vector the length 1, and makes its largest element real."""
    factors = eigen_operands(np.asarray(a, np.result_type(a, 1j)), general_factors(constant(a)), True)
    vectors = eigen.general_eigenvectors(*factors)
    largest = np.take_along_axis(vectors, np.argmax(np.abs(vectors) * (vectors.imag == 0), -2)[..., None, :], -2)
    vectors = vectors * _phase_keeping_real(largest) / (1 + variation(_vector_norm(vectors, 2, -2, True)))
    return eigen.general_eigenvalues(*factors), vectors


# Newer versions of NumPy give complex results even where all eigenvalues are real.
REAL_SPECTRA = np.linalg.eigvals(np.eye(1)).dtype.kind == "f"


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    a = matrices(a)
    values = general_eigenvalues(a)
    return values.real.copy() if REAL_SPECTRA and a.dtype.kind != "c" and np.all(values.imag == 0) else values


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    a = matrices(a)
    values, vectors = general_eigenpairs(a)
    if REAL_SPECTRA and a.dtype.kind != "c" and np.all(values.imag == 0):
        return EigResult(values.real.copy(), vectors.real.copy())
    return EigResult(values, vectors)


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    a = matrices(a, square=False)
    u, s, v = singular_factors(constant(a), compute_uv and full_matrices)
    factors = a, *split_singular_factors(u, s, v, intrinsics.derivative_order(a), compute_uv)
    values = rules.singular_values(*factors)
    if not compute_uv:
        return values
    left, right = rules.left_vectors(*factors), rules.right_vectors(*factors)
    if a.dtype.kind == "c":
        left, right = _in_phase(left, right, values.shape[-1])
    return SVDResult(left, values, conjugate_transpose(right).copy())


def _in_phase(left: Any, right: Any, count: int) -> tuple[Any, Any]:
    """LAPACK makes the first element of each of the shorter vectors real. It says nothing of vectors beyond `count`."""
    phases = _phase_keeping_real((right if right.shape[-2] == count else left)[..., :1, :])
    left, right = (np.concatenate((v[..., :count] * phases, _unknown(v[..., count:])), -1) for v in (left, right))
    return left, right


def _unknown(x: Any) -> Any:
    """The same values, with NaN for derivatives."""
    return constant(x) + scale(np.nan, variation(x))


implements(np.linalg.svdvals)(lambda x, /: svd(x, compute_uv=False))


def _turning_of_complement(q: Any) -> Any:
    """Zeros with the derivatives of the columns that LAPACK adds to `q`.

    The whole basis is a product of as many reflections as `q` has columns, so it differs from the identity in that
    rank, which determines it. Where LAPACK skips a reflection, the basis jumps.
    """
    count = q.shape[-1]
    moved = q - np.eye(q.shape[-2], count, dtype=q.dtype)
    top = conjugate_transpose(moved[..., :count, :])
    jumps = np.asarray(slogdet(constant(top))[0] == 0)[..., None, None]
    shift = moved @ solve(np.where(jumps, np.eye(count, dtype=q.dtype), top), conjugate_transpose(q[..., count:, :]))
    return np.where(jumps, _unknown(variation(shift) + variation(np.sum(q))), variation(shift))


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    a = matrices(a, square=False)
    if mode not in ("reduced", "r", "complete"):
        intrinsics.decline()
    q = like_first("orthonormal_basis", a[..., : a.shape[-2]])
    r = np.triu(conjugate_transpose(q) @ a)
    if mode == "complete":
        extra = complete_basis(constant(a))[..., q.shape[-1] :] + _turning_of_complement(q)
        return QRResult(
            np.concatenate((q, extra), -1), np.concatenate((r, np.zeros_like(a[..., q.shape[-1] :, :])), -2)
        )
    return r if mode == "r" else QRResult(q, r)


def _pseudo_inverse(a: Any, cutoff: Any) -> Any:
    """The rule holds for a matrix of constant rank, not for one whose small singular values are cut off."""
    values = svd(constant(a), compute_uv=False)
    shares = values / np.max(values, -1, keepdims=True, initial=0)
    if np.any((shares <= cutoff) & (shares > 1e3 * np.finfo(a.dtype).eps)) and intrinsics.derivative_order(a):
        raise UnsupportedError(
            "this cutoff drops singular values that are not zero, so the pseudo-inverse has no derivative here",
            "Lower the cutoff, or write the truncation with np.linalg.svd.",
        )
    return like_first("pseudo_inverse", a, float(cutoff))


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    a = _hermitian(a, True) if hermitian else matrices(a, square=False)
    if rcond is None and rtol is None:
        return like_first("pseudo_inverse", a, 1e-15)
    return _pseudo_inverse(a, rtol if rcond is None else rcond)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, Any, Any, Any]:
    a, b = matrices(a, square=False), inexact(b)
    if a.ndim != 2 or b.ndim not in (1, 2):
        intrinsics.decline()
    if len(a) != len(b):
        raise LinAlgError("Incompatible dimensions")
    dtype, eps = np.result_type(a, b), float(np.finfo(float).eps)
    cutoff = eps * max(a.shape) if rcond is None else float(rcond) if 0 < rcond < 1 else eps / 2
    a = np.asarray(a, np.result_type(dtype, np.float64))
    x, values = _pseudo_inverse(a, cutoff) @ b, svd(a, compute_uv=False)
    rank, misfit = np.sum(values > cutoff * np.max(values, initial=0), dtype=np.int32), a @ x - b
    residuals = np.atleast_1d(np.sum((misfit * misfit.conj()).real, 0))
    residuals = residuals if rank == a.shape[1] < len(a) else residuals[:0]
    real = np.finfo(dtype).dtype
    return np.asarray(x, dtype), np.asarray(residuals, real), rank, np.asarray(values, real)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    matrices(a)
    square, left = np.linalg.inv(a) if n < 0 else np.asarray(a), abs(operator.index(n))
    if left == 1:
        return square
    result = np.broadcast_to(np.eye(square.shape[-1], dtype=square.dtype), square.shape).copy()
    while left:
        result = result @ square if left % 2 else result
        left //= 2
        square = square @ square if left else square
    return result


implements(np.linalg.multi_dot)(lambda arrays: functools.reduce(np.dot, arrays))


def _vector_norm(x: Any, ord: Any, axis: Any, keepdims: bool) -> Any:
    if ord is None or ord == 2:
        return np.sqrt(np.sum(x.real**2 + x.imag**2 if x.dtype.kind == "c" else x * x, axis, keepdims=keepdims))
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord == np.inf:
        return np.max(np.abs(x), axis, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(np.abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(x != 0, axis, x.real.dtype, keepdims=keepdims)
    return np.sum(np.abs(x) ** float(ord), axis, keepdims=keepdims) ** (1 / float(ord))


def _matrix_norm(x: Any, ord: Any) -> Any:
    if ord == "fro":
        return _vector_norm(x, 2, (-2, -1), False)
    if ord == "nuc":
        return np.sum(svd(x, compute_uv=False), -1)
    if isinstance(ord, str) or abs(ord) not in (1, 2, np.inf):
        raise ValueError("Invalid norm order for matrices.")
    sizes = svd(x, compute_uv=False) if abs(ord) == 2 else np.sum(np.abs(x if abs(ord) == 1 else x.mT), -2)
    return np.max(sizes, -1, initial=0) if ord > 0 else np.min(sizes, -1)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = inexact(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(intrinsics.static(axis), x.ndim)
    if len(axes) == 1 or ord is None and (axis is None or len(axes) == 2):
        return _vector_norm(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    result = _matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord)
    return np.expand_dims(result, axes) if keepdims else result


implements(np.linalg.vector_norm)(
    lambda x, /, *, axis=None, keepdims=False, ord=2: _vector_norm(inexact(x), ord, axis, keepdims)
)


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    if p is not None and p != 2:
        return _matrix_norm(matrices(x), p) * _matrix_norm(np.linalg.inv(x), p)
    values = svd(x, compute_uv=False)
    return values[..., 0] / values[..., -1]
