"""The factorizations and eigenvalue problems of `scipy.linalg` that the library's definitions leave out."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from adjoint.generic.libraries.scipy.mechanisms import fixed, matching, plainly, require, single, undefined
from adjoint.generic.libraries.scipy.models import modelled
from adjoint.library.numpy.linalg import hermitian


def eliminated(a: Any) -> tuple[Any, Any]:
    """The factors of Gaussian elimination without pivoting."""
    a, count = np.array(a), min(np.shape(a))
    for k in range(min(count, len(a) - 1)):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return np.tril(a[:, :count], -1) + np.eye(len(a), count), np.triu(a[:count])


def _signed(ours: Any, theirs: Any, what: str) -> Any:
    """Columns with the signs that LAPACK has chosen. How it chooses a complex phase is not known."""
    if np.any(np.imag(theirs)):
        return undefined(theirs, f"a complex vector of scipy.linalg.{what}")
    return np.real(ours) * np.where(np.sum(np.real(fixed(ours) * theirs), 0) < 0, -1.0, 1.0)


@modelled(*single("lu"))
def _lu(found: Any, a: Any, permute_l: bool = False, *options: Any, **others: Any) -> Any:
    require(np.ndim(a) == 2)
    places = plainly(linalg.lu, a, p_indices=True)[0]
    lower, upper = eliminated(np.asarray(a, found[-1].dtype)[np.argsort(places)])
    return (lower[places], upper) if permute_l else (None, lower, upper)


@modelled(*single("ldl"))
def _ldl(found: Any, A: Any, lower: bool = True, *options: Any, **others: Any) -> Any:
    """With pivots of one row, or two, in the order that LAPACK has chosen."""
    order = found[2] if lower else found[2][::-1]
    turn = slice(None, None, 1 if lower else -1)
    rest, pattern = hermitian(A, lower)[np.ix_(order, order)], found[1][turn, turn]
    factor, middle, start = np.eye(len(rest), dtype=rest.dtype), np.zeros_like(rest), 0
    while start < len(rest):
        stop = start + 1 + (start + 1 < len(rest) and pattern[start + 1, start] != 0)
        pivot, after = slice(start, stop), slice(stop, None)
        middle[pivot, pivot] = rest[pivot, pivot]
        if stop < len(rest):
            factor[after, pivot] = rest[after, pivot] @ np.linalg.inv(rest[pivot, pivot])
            rest[after, after] -= factor[after, pivot] @ rest[pivot, after]
        start = stop
    return factor[np.argsort(order)][:, turn], middle[turn, turn]


@modelled(*single("qr"))
def _qr(
    found: Any,
    a: Any,
    overwrite_a: Any = 0,
    lwork: Any = None,
    mode: str = "full",
    pivoting: bool = False,
    *_: Any,
    **others: Any,
) -> Any:
    require(mode != "raw")
    q, r = np.linalg.qr(np.asarray(a)[:, found[-1]] if pivoting else a, "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@modelled(*single("qr_multiply"))
def _qr_multiply(
    found: Any, a: Any, c: Any, mode: str = "right", pivoting: bool = False, conjugate: bool = False, **others: Any
) -> Any:
    q, r = np.linalg.qr(np.asarray(a)[:, found[-1]] if pivoting else a)
    q = q.conj() if conjugate else q
    return c @ q if mode == "right" else q @ c, r


@modelled(*single("rq"))
def _rq(found: Any, a: Any, overwrite_a: Any = 0, lwork: Any = None, mode: str = "full", *_: Any, **others: Any) -> Any:
    q, r = np.linalg.qr(np.flip(a).conj().T, "reduced" if mode == "economic" else "complete")
    r, q = np.flip(r.conj().T), np.flip(q.conj().T)
    return r if mode == "r" else (r, q)


@modelled(*single("hessenberg"))
def _hessenberg(found: Any, a: Any, calc_q: bool = False, *options: Any, **others: Any) -> Any:
    """The basis is Arnoldi's, from the first unit vector."""
    a = np.asarray(a)
    form, basis = found if calc_q else plainly(linalg.hessenberg, a, True)
    require(len(a) < 3 or np.all(np.abs(np.diag(form, -1)) > 1e-8 * np.max(np.abs(form))))
    for k in range(1, len(a) if len(a) > 2 else 0):
        known, new = basis[:, :k], a @ basis[:, k - 1]
        for _ in range(2):
            new = new - known @ (known.conj().T @ new)
        basis = np.column_stack((known, new / np.linalg.norm(new) * np.sign(form[k, k - 1].real)))
    form = np.triu(basis.conj().T @ a @ basis, -1)
    return (form, basis) if calc_q else form


@modelled(*single("schur"))
def _schur(found: Any, a: Any, *options: Any, **others: Any) -> Any:
    """For real, distinct eigenvalues, whose vectors give the basis once they are orthogonal."""
    require(not np.any(np.diag(found[0], -1)) and not np.iscomplexobj(found[0]))
    values, vectors = np.linalg.eig(a)
    basis = _signed(np.linalg.qr(vectors[:, matching(np.diag(found[0]), fixed(values))])[0], found[1], "schur")
    return np.triu(basis.T @ a @ basis), basis


@modelled(*single("eig"))
def _eig(found: Any, a: Any, b: Any = None, left: bool = False, right: bool = True, *_: Any, **others: Any) -> Any:
    wanted, *theirs = found if left or right else (found,)
    require(wanted.ndim == 1 and np.all(np.isfinite(wanted)))
    reduced = a if b is None else np.linalg.solve(b, a)
    if not theirs:
        values = np.linalg.eigvals(reduced)
        return values[matching(wanted, fixed(values))]
    values, vectors = np.linalg.eig(reduced)
    order = matching(wanted, fixed(values))
    ours = [np.linalg.inv(vectors if b is None else b @ vectors).conj().T] if left else []
    ours = [part[:, order] / np.linalg.norm(part[:, order], axis=0) for part in ours + [vectors] * right]
    return values[order], *(_signed(part, other, "eig") for part, other in zip(ours, theirs))


def _spectrum(found: Any, a: Any, b: Any = None) -> Any:
    """Some of the eigenvalues of Hermitian matrices, alone or with their vectors."""
    back = None if b is None else np.linalg.inv(np.linalg.cholesky(b)).conj().T
    a, wanted = a if back is None else back.conj().T @ a @ back, found[0] if type(found) is tuple else found
    values, vectors = np.linalg.eigh(a) if type(found) is tuple else (np.linalg.eigvalsh(a), None)
    gaps = [
        np.max(np.abs(fixed(values)[k : k + len(wanted)] - wanted), initial=0) for k in range(len(a) - len(wanted) + 1)
    ]
    chosen = np.argmin(gaps) + np.arange(len(wanted))
    if vectors is None:
        return values[chosen]
    # Within a repeated eigenvalue, two routines choose different vectors.
    vectors = vectors[:, chosen] if back is None else back @ vectors[:, chosen]
    vectors = _signed(vectors, found[1], "eigh")
    return values[chosen], vectors if np.allclose(fixed(vectors), found[1], atol=1e-7) else undefined(
        found[1], "a repeated eigenvalue's own vector"
    )


@modelled(*single("eigh"))
def _eigh(found: Any, a: Any, b: Any = None, *, lower: bool = True, **others: Any) -> Any:
    return _spectrum(found, hermitian(a, lower), None if b is None else hermitian(b, lower))


@modelled(*single("eigh_tridiagonal"))
def _eigh_tridiagonal(found: Any, d: Any, e: Any, *options: Any, **others: Any) -> Any:
    return _spectrum(found, np.diag(d) + np.diag(e, 1) + np.diag(e, -1))


@modelled(*single("eig_banded"))
def _eig_banded(found: Any, a_band: Any, lower: bool = False, *options: Any, **others: Any) -> Any:
    bands = np.asarray(a_band)[:: 1 if lower else -1]
    size = bands.shape[1]
    parts = [np.diag(band[: size - k], -k) if lower else np.diag(band[k:], k) for k, band in enumerate(bands[:size])]
    return _spectrum(found, hermitian(sum(parts), lower))


@modelled(*single("svd"))
def _svd(found: Any, a: Any, full_matrices: bool = True, compute_uv: bool = True, *options: Any, **others: Any) -> Any:
    if not compute_uv:
        return np.linalg.svdvals(a)
    u, values, vh = np.linalg.svd(a, full_matrices)
    return _signed(u, found[0], "svd"), values, _signed(vh.T, found[2].T, "svd").T


@modelled(*single("pinv"))
def _pinv(found: Any, a: Any, *, return_rank: bool = False, **limits: Any) -> Any:
    values = plainly(np.linalg.svdvals, a)
    rank = plainly(linalg.pinv, a, return_rank=True, **limits)[1]
    dropped = values[rank] if rank < len(values) else 0.0
    inverse = np.linalg.pinv(a, (values[rank - 1] + dropped) / 2 / values[0] if rank else 2.0)
    return (inverse,) if return_rank else inverse


@modelled(*single("pinvh"))
def _pinvh(
    found: Any, a: Any, atol: Any = None, rtol: Any = None, lower: bool = True, return_rank: bool = False, **_: Any
) -> Any:
    return _pinv(found, hermitian(a, lower), return_rank=return_rank, atol=atol, rtol=rtol)


@modelled(*single("lstsq"))
def _lstsq(found: Any, a: Any, b: Any, cond: Any = None, *options: Any, **others: Any) -> Any:
    x, residuals, _, values = np.linalg.lstsq(a, b, np.finfo(found[0].dtype).eps if cond is None else cond)
    return x, residuals if np.size(found[1]) else None, None, values


@modelled(*single("matrix_balance"))
def _balanced(found: Any, A: Any, *options: Any, separate: bool = False, **others: Any) -> Any:
    """The scales are powers of two."""
    change = np.diag(found[1][0])[np.argsort(found[1][1])] if type(found[1]) is tuple else found[1]
    return (np.linalg.inv(change) @ A @ change,)
