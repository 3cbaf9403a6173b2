"""NumPy implementations of the linear algebra primitives. Matrices are stacked along leading axes; results are new."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.support.errors import UnsupportedError

_BLOCK = 48


def no_derivative(like: Any, what: str) -> Any:
    raise UnsupportedError(f"{what} has no derivative here", "Wrap its argument in adjoint.stop_gradient.")


def solve_system(a: Any, b: Any) -> Any:
    return np.linalg.solve(a, b)


def invert_matrix(a: Any) -> Any:
    return np.linalg.inv(a)


def pseudo_inverse(a: Any, cutoff: Any) -> Any:
    return np.linalg.pinv(a, cutoff)


def cholesky_factor(a: Any) -> Any:
    return np.linalg.cholesky(a)


def cholesky_pullback(d: Any, factor: Any) -> Any:
    """The Hermitian cotangent of a matrix, from that of its factor: by blocks of columns, from the last."""
    result, size = np.empty(factor.shape, factor.dtype), factor.shape[-1]
    for start in reversed(range(0, size, _BLOCK)):
        own, rest = slice(start, start + _BLOCK), slice(start + _BLOCK, None)
        upper, d_own = factor[..., own, own].mT.conj(), d[..., own, own]
        # The triangle is small, and a general solver finds nothing to eliminate in it.
        inverse = np.linalg.inv(upper)
        if start + _BLOCK < size:
            below = factor[..., rest, own]
            half = (0.5 * d[..., rest, own] - result[..., rest, rest] @ below) @ inverse.mT.conj()
            result[..., rest, own], result[..., own, rest] = half, half.mT.conj()
            d_own = d_own - 2 * (half.mT.conj() @ below)
        inner = upper @ np.tril(d_own)
        whole = inverse @ (np.tril(inner) + np.tril(inner, -1)) @ inverse.mT.conj()
        result[..., own, own] = 0.25 * (whole + whole.mT.conj())
    return result


def orthonormal_basis(a: Any) -> Any:
    return np.linalg.qr(a).Q


def complete_basis(a: Any) -> Any:
    return np.linalg.qr(a, "complete").Q


def determinant(a: Any) -> Any:
    return np.linalg.det(a)


def _products_of_others(values: Any) -> Any:
    return np.where(np.eye(values.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)


def _rotated_back(u: Any, middle: Any, vh: Any) -> Any:
    return (np.linalg.det(u) * np.linalg.det(vh))[..., None, None] * (u.conj() @ middle @ vh.conj())


def cofactors(a: Any) -> Any:
    """The derivative of the determinant. A singular matrix has one too, which the singular values give."""
    volume = np.linalg.det(a)
    if np.all(volume != 0) or not np.isfinite(a).all():
        return volume[..., None, None] * np.linalg.inv(a).mT
    u, s, vh = np.linalg.svd(a)
    return _rotated_back(u, _products_of_others(s)[..., None] * np.eye(s.shape[-1], dtype=s.dtype), vh)


def cofactors_change(a: Any, direction: Any) -> Any:
    """The derivative of `cofactors` in a direction."""
    u, s, vh = np.linalg.svd(a)
    turned, diagonal = u.mT.conj() @ direction @ vh.mT.conj(), np.eye(s.shape[-1], dtype=bool)
    minors = np.zeros(a.shape, s.dtype)
    for k, skipped in enumerate(diagonal):
        minors[..., k, :] = np.where(skipped, 0, _products_of_others(np.where(skipped, 1, s)))
    along = minors @ np.diagonal(turned, axis1=-2, axis2=-1)[..., None]
    return _rotated_back(u, np.where(diagonal, along, -minors * turned.mT), vh)


# A factorisation runs once, on a constant copy of the matrix. Each of its results then passes through a primitive of
# its own that also takes the matrix, so that a result that goes unused costs nothing and can do no harm.


def sign_and_log(a: Any) -> tuple[Any, Any]:
    sign, log = np.linalg.slogdet(a)
    return sign, log


def determinant_sign(a: Any, sign: Any) -> Any:
    return np.array(sign)[()]


def determinant_log(a: Any, log: Any) -> Any:
    return np.array(log)[()]


def eigen_factors(a: Any, lower: bool) -> tuple[Any, Any]:
    values, vectors = np.linalg.eigh(a, "L" if lower else "U")
    return values, vectors


def eigenvalues(a: Any, w: Any, v: Any) -> Any:
    return w.copy()


def eigenvectors(a: Any, w: Any, v: Any) -> Any:
    return v.copy()


def general_factors(a: Any) -> tuple[Any, Any]:
    values, vectors = (part.astype(np.result_type(a, 1j)) for part in np.linalg.eig(a))
    return values, vectors


def general_eigenvalues(a: Any, w: Any, v: Any) -> Any:
    return w.copy()


def general_eigenvectors(a: Any, w: Any, v: Any) -> Any:
    return v.copy()


def singular_factors(a: Any, full: bool) -> tuple[Any, Any, Any]:
    u, s, vh = np.linalg.svd(a, full)
    return u, s, vh.mT.conj()


def singular_values(a: Any, u: Any, s: Any, v: Any) -> Any:
    return s.copy()


def singular_vectors(a: Any, u: Any, s: Any, v: Any) -> Any:
    return u.copy()


def fourier_sum(a: Any, axis: int, inverse: bool) -> Any:
    """The discrete Fourier transform in either direction, with no normalisation."""
    return np.fft.ifft(a, axis=axis, norm="forward") if inverse else np.fft.fft(a, axis=axis)


def half_spectrum(a: Any, axis: int) -> Any:
    return np.fft.rfft(a, axis=axis)


def real_signal(a: Any, n: int, axis: int) -> Any:
    return np.fft.irfft(a, n, axis, norm="forward")
