"""`numpy.linalg`."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import EighResult, QRResult, SlogdetResult, SVDResult

from adjoint.ir.kinds import Role
from adjoint.library import intrinsics
from adjoint.library.elementwise import constant, inexact
from adjoint.library.registry import implements, typed_call
from adjoint.rules import linalg as rules
from adjoint.rules.linalg import like_first
from adjoint.rules.linear import conjugate_transpose
from adjoint.runtime.linalg import eigen_factors, sign_and_log, singular_factors

typed_call(Role.COMPUTES, eigen_factors, sign_and_log, singular_factors)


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


def _eigen_factors(a: Any, triangle: str) -> tuple[Any, Any, Any]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    a = hermitian(a, triangle.upper() == "L")
    return a, *eigen_factors(constant(a), triangle.upper() == "L")


implements(np.linalg.eigvalsh)(lambda a, UPLO="L": rules.eigenvalues(*_eigen_factors(a, UPLO)))


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    """The phase of a complex eigenvector is LAPACK's choice, which the rule does not follow."""
    if np.iscomplexobj(np.asarray(a)):
        intrinsics.decline()
    factors = _eigen_factors(a, UPLO)
    return EighResult(rules.eigenvalues(*factors), rules.eigenvectors(*factors))


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    a = matrices(a, square=False)
    factors = a, *singular_factors(constant(a), compute_uv and full_matrices)
    values = rules.singular_values(*factors)
    if not compute_uv:
        return values
    return SVDResult(rules.left_vectors(*factors), values, conjugate_transpose(rules.right_vectors(*factors)).copy())


implements(np.linalg.svdvals)(lambda x, /: svd(x, compute_uv=False))


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    a = matrices(a, square=False)
    if mode not in ("reduced", "r") or a.dtype.kind == "c":
        intrinsics.decline()
    q = like_first("orthonormal_basis", a[..., : a.shape[-2]])
    return np.triu(q.mT @ a) if mode == "r" else QRResult(q, np.triu(q.mT @ a))


implements(np.linalg.pinv)(lambda a: like_first("pseudo_inverse", matrices(a, square=False), 1e-15))


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, Any, Any, Any]:
    """A cutoff of one's own drops singular values that are not zero, which the rule does not allow for."""
    a, b = matrices(a, square=False), inexact(b)
    if rcond is not None or a.ndim != 2 or b.ndim not in (1, 2):
        intrinsics.decline()
    if len(a) != len(b):
        raise LinAlgError("Incompatible dimensions")
    dtype, cutoff = np.result_type(a, b), np.finfo(float).eps * max(a.shape)
    a = np.asarray(a, np.result_type(dtype, np.float64))
    x, values = like_first("pseudo_inverse", a, cutoff) @ b, svd(a, compute_uv=False)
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
def cond(x: Any) -> Any:
    values = svd(x, compute_uv=False)
    return values[..., 0] / values[..., -1]
