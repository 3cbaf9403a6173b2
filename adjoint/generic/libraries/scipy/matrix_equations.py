"""The functions of `scipy.linalg` whose result solves an equation: matrix functions, Riccati's, and banded systems."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from adjoint.generic.core.calls import from_source
from adjoint.generic.core.tables import handles_each
from adjoint.generic.libraries.scipy.mechanisms import as_is, fixed, plainly, require, single, solved
from adjoint.generic.libraries.scipy.models import modelled
from adjoint.library.numpy.linalg import hermitian


def _flipped(a: Any) -> Any:
    return a.conj().T


@as_is
def _sylvester(a: Any, b: Any) -> tuple[Any, Any]:
    """The inverse of `x -> a @ x + x @ b`, and its conjugate transpose."""

    def solve(a: Any, b: Any, q: Any) -> Any:
        return linalg.solve_sylvester(*(x.astype(np.result_type(a, b, q)) for x in (a, b, q)))

    a, b = fixed(a), fixed(b)
    return lambda q: solve(a, b, q), lambda q: solve(_flipped(a), _flipped(b), q)


# The library's definitions of these suit small problems only.
handles_each(linalg.solve_sylvester, linalg.solve_continuous_lyapunov, linalg.solve_banded)(from_source)


@modelled(*single("solve_sylvester"))
def _solve_sylvester(x: Any, a: Any, b: Any, q: Any) -> Any:
    return solved(x, lambda y: a @ y + y @ b - q, *_sylvester(a, b))


@modelled(*single("solve_continuous_lyapunov"))
def _lyapunov(x: Any, a: Any, q: Any) -> Any:
    return _solve_sylvester(x, np.atleast_2d(a), _flipped(np.atleast_2d(a)), q)


def _riccati_model(is_discrete: bool) -> Any:
    def model(x: Any, a: Any, b: Any, q: Any, r: Any, e: Any = None, s: Any = None, balanced: bool = True) -> Any:
        a, b, q, r = map(np.atleast_2d, (a, b, q, r))
        e, s = np.eye(len(a)) if e is None else np.atleast_2d(e), np.zeros(b.shape) if s is None else np.atleast_2d(s)

        def gain(y: Any) -> tuple[Any, Any]:
            coupling = _flipped(a if is_discrete else e) @ y @ b + s
            return coupling, np.linalg.solve(r + _flipped(b) @ y @ b if is_discrete else r, _flipped(coupling))

        def residual(y: Any) -> Any:
            first, second = (a, -e) if is_discrete else (e, a)
            terms = _flipped(a) @ y @ first + _flipped(e) @ y @ second + q - np.matmul(*gain(y))
            return _flipped(back) @ terms @ back

        # The Jacobian is the Lyapunov operator of the closed loop.
        back = np.linalg.inv(fixed(e))
        loop = plainly(lambda: (a - b @ gain(x)[1]) @ back)
        y = solved(x, residual, *(_stein(loop) if is_discrete else _sylvester(_flipped(loop), loop)))
        return (y + _flipped(y)) / 2

    return model


@as_is
def _stein(a: Any) -> tuple[Any, Any]:
    """The inverse of `x -> a.H @ x @ a - x`, and its conjugate transpose."""
    return (
        lambda q: -linalg.solve_discrete_lyapunov(_flipped(a).astype(np.result_type(a, q)), q),
        lambda q: -linalg.solve_discrete_lyapunov(a.astype(np.result_type(a, q)), q),
    )


modelled(linalg.solve_continuous_are)(_riccati_model(False))
modelled(linalg.solve_discrete_are)(_riccati_model(True))


def _first(found: Any) -> Any:
    return found[0] if type(found) is tuple else found


def _like(found: Any, model: Any) -> Any:
    """With `disp=False`, an estimate of rounding follows the result."""
    return (model,) if type(found) is tuple else model


@modelled(*single("sqrtm"))
def _sqrtm(found: Any, A: Any, *options: Any, **others: Any) -> Any:
    x, A = _first(found), np.asarray(A)
    if x.ndim > 2:
        return np.array([_sqrtm(*pair) for pair in zip(x, A)])
    return _like(found, solved(x, lambda y: y @ y - A, *_sylvester(x, x)))


@as_is
def _logarithm_change(a: Any) -> Any:
    """A corner of the logarithm of a block matrix."""

    def change(d: Any) -> Any:
        size = np.max(np.abs(d)) / np.max(np.abs(a)) or 1.0
        return size * linalg.logm(np.block([[a, d / size], [np.zeros(a.shape), a]]))[: len(a), len(a) :]

    return change


@modelled(*single("logm"))
def _logm(found: Any, A: Any, *options: Any, **others: Any) -> Any:
    change = _logarithm_change(fixed(A))
    x = solved(_first(found), lambda y: linalg.expm(y) - A, change, lambda d: _flipped(change(_flipped(d))))
    return _like(found, x)


@modelled(*single("fractional_matrix_power"))
def _power(x: Any, A: Any, t: Any) -> Any:
    return np.linalg.matrix_power(A, t) if isinstance(t, int) else linalg.expm(t * linalg.logm(A))


@modelled(*single("signm"))
def _signm(found: Any, A: Any, *options: Any, **others: Any) -> Any:
    return _like(found, np.linalg.solve(linalg.sqrtm(np.matmul(A, A)), A))


@modelled(*single("funm"))
def _funm(found: Any, A: Any, func: Any, *options: Any, **others: Any) -> Any:
    values, vectors = np.linalg.eig(A)
    gaps = np.abs(np.subtract.outer(fixed(values), fixed(values))) + np.diag(np.full(len(values), np.inf))
    require(np.min(gaps) > 1e-7 * np.max(np.abs(fixed(values))))
    return _like(found, vectors * func(values) @ np.linalg.inv(vectors))


@modelled(*single("expm_frechet"))
def _frechet(found: Any, A: Any, E: Any, *options: Any, **others: Any) -> Any:
    A, E = np.asarray(A), np.asarray(E)
    both = linalg.expm(np.block([[A, E], [np.zeros(A.shape), A]]))[: len(A)]
    return (both[:, : len(A)], both[:, len(A) :]) if type(found) is tuple else both[:, len(A) :]


@modelled(linalg.expm, second=True)
def _stacked_exponential(x: Any, A: Any) -> Any:
    return np.array([linalg.expm(matrix) for matrix in A]) if x.ndim > 2 else np.exp(A)


# Systems with structure


def _band_product(bands: Any, above: int, x: Any) -> Any:
    """Column j of each band belongs to column j of the matrix."""
    total, size = np.zeros(x.shape, np.result_type(bands, x)), len(x)
    for k, band in enumerate(bands.reshape(bands.shape + (1,) * (x.ndim - 1))):
        first, last = max(above - k, 0), min(size + above - k, size)
        if first < last:
            total[first + k - above : last + k - above] += band[first:last] * x[first:last]
    return total


def _mirrored(bands: Any, above: int) -> Any:
    """The bands of the conjugate transpose."""
    return np.array([np.roll(band.conj(), k - above) for k, band in enumerate(bands)][::-1])


def banded_solution(x: Any, bands: Any, above: int, b: Any) -> Any:
    ours, below = fixed(bands), len(bands) - 1 - above
    return solved(
        x,
        lambda y: _band_product(bands, above, y) - np.reshape(b, x.shape),
        lambda r: linalg.solve_banded((below, above), ours, r, check_finite=False),
        lambda r: linalg.solve_banded((above, below), _mirrored(ours, above), r, check_finite=False),
    )


modelled(*single("solve_banded"))(
    lambda x, l_and_u, ab, b, *options, **others: banded_solution(x, np.asarray(ab), l_and_u[1], b)
)


def _lower_bands(ab: Any, lower: bool) -> Any:
    return np.asarray(ab) if lower else _mirrored(np.asarray(ab), len(ab) - 1)


@modelled(*single("solveh_banded"))
def _hermitian_bands(
    x: Any, ab: Any, b: Any, overwrite_ab: Any = 0, overwrite_b: Any = 0, lower: bool = False, *_: Any, **others: Any
) -> Any:
    bands = _lower_bands(ab, lower)
    return banded_solution(x, np.concatenate((_mirrored(bands, 0)[:-1], bands[:1].real, bands[1:])), len(bands) - 1, b)


@modelled(*single("cholesky_banded"))
def _banded_factor(found: Any, ab: Any, overwrite_ab: Any = 0, lower: bool = False, *_: Any, **others: Any) -> Any:
    bands = np.array(_lower_bands(ab, lower), found.dtype)
    for j in range(bands.shape[1]):
        count = min(len(bands), bands.shape[1] - j)
        bands[0, j] = np.sqrt(bands[0, j].real)
        bands[1:count, j] /= bands[0, j]
        for k in range(1, count):
            bands[: count - k, j + k] -= bands[k:count, j] * bands[k, j].conjugate()
    return bands if lower else _mirrored(bands, 0)


@modelled(linalg.cho_solve_banded)
def _by_banded_factor(x: Any, cb_and_lower: Any, b: Any, *options: Any, **others: Any) -> Any:
    factor = _lower_bands(*cb_and_lower)
    require(factor.ndim == 2)
    halfway = linalg.solve_banded((len(factor) - 1, 0), factor, b, check_finite=False)
    return linalg.solve_banded((0, len(factor) - 1), _mirrored(factor, 0), halfway, check_finite=False)


@modelled(linalg.solve_toeplitz)
def _toeplitz_system(x: Any, c_or_cr: Any, b: Any, check_finite: bool = True) -> Any:
    return np.linalg.solve(linalg.toeplitz(*c_or_cr) if type(c_or_cr) is tuple else linalg.toeplitz(c_or_cr), b)


@modelled(linalg.solve, second=True)
def _structured_system(
    x: Any, a: Any, b: Any, lower: bool = False, *options: Any, assume_a: Any = None, transposed: bool = False, **_: Any
) -> Any:
    """SciPy reads only the part of the matrix that its stated structure leaves free."""
    require(len(options) < 4)
    a = np.atleast_2d(a)
    offsets = np.arange(a.shape[-1]) - np.arange(a.shape[-1])[:, None]
    if assume_a in ("sym", "symmetric"):
        a = np.where(offsets <= 0 if lower else offsets >= 0, a, a.mT)
    elif assume_a in ("her", "hermitian", "pos", "positive definite"):
        a = hermitian(a, lower)
    parts = {"diagonal": offsets == 0, "tridiagonal": abs(offsets) < 2}
    a = np.where(
        (parts | {"upper triangular": offsets >= 0, "lower triangular": offsets <= 0}).get(assume_a, True), a, 0
    )
    return np.linalg.solve(a.mT if transposed else a, np.atleast_1d(b))
