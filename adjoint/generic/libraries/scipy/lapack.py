"""The common routines of BLAS and LAPACK, for programs that call them by name."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from adjoint.generic.core.tables import runs_as_is
from adjoint.generic.libraries.scipy.matrix_equations import banded_solution
from adjoint.generic.libraries.scipy.mechanisms import named, undefined
from adjoint.generic.libraries.scipy.models import modelled
from adjoint.library.numpy.linalg import hermitian

runs_as_is(linalg.get_blas_funcs, linalg.get_lapack_funcs)


def _routine(name: str) -> Any:
    """A model for each precision. The parameters that it lacks, such as strides, are refused."""
    names = " ".join(prefix + name for prefix in ("s", "d", "c", "z", "sc", "dz"))
    return modelled(*named(blas, names), *named(lapack, names), overwrites=True)


def _turned(a: Any, trans: int) -> Any:
    a = np.asarray(a)
    return a if not trans else a.T if trans == 1 else a.conj().T


def _plus(total: Any, beta: Any, c: Any) -> Any:
    return total if c is None else total + beta * np.asarray(c)


def _triangle(a: Any, lower: int, is_unit: int = 0) -> Any:
    part = np.tril(a) if lower else np.triu(a)
    return np.where(np.eye(len(part), dtype=bool), 1, part) if is_unit else part


def _unused(*factors: Any) -> list[Any]:
    return [undefined(factor, "a factor that a LAPACK solver leaves behind") for factor in factors]


_routine("dot")(lambda found, x, y: np.dot(np.ravel(x, "F"), np.ravel(y, "F")))
_routine("dotu")(lambda found, x, y: np.dot(np.ravel(x, "F"), np.ravel(y, "F")))
_routine("dotc")(lambda found, x, y: np.vdot(np.ravel(x, "F"), np.ravel(y, "F")))
_routine("nrm2")(lambda found, x: np.linalg.norm(np.ravel(x)))
_routine("asum")(lambda found, x: np.sum(np.abs(np.real(x)) + np.abs(np.imag(x))))
_routine("scal")(lambda found, a, x: a * np.asarray(x))
_routine("axpy")(lambda found, x, y, n=None, a=1.0: _plus(np.asarray(y), a, x))
_routine("ger")(lambda found, alpha, x, y, *, a=None, **overwrite: _plus(alpha * np.outer(x, y), 1.0, a))
_routine("gemv")(
    lambda found, alpha, a, x, beta=0.0, y=None, *, trans=0, overwrite_y=0: _plus(
        alpha * (_turned(a, trans) @ x), beta, y
    )
)
_routine("symv")(
    lambda found, alpha, a, x, beta=0.0, y=None, *, lower=0, overwrite_y=0: _plus(
        alpha * (hermitian(a, lower) @ x), beta, y
    )
)


@_routine("gemm")
def _gemm(
    found: Any,
    alpha: Any,
    a: Any,
    b: Any,
    beta: Any = 0.0,
    c: Any = None,
    trans_a: int = 0,
    trans_b: int = 0,
    overwrite_c: int = 0,
) -> Any:
    a, b = (np.reshape(x, (len(x), -1)) for x in (a, b))
    return _plus(alpha * (_turned(a, trans_a) @ _turned(b, trans_b)), beta, c)


@_routine("syrk")
def _syrk(found: Any, alpha: Any, a: Any, *, trans: int = 0, lower: int = 0) -> Any:
    return _triangle(alpha * (_turned(a, trans) @ _turned(a, trans).T), lower)


@_routine("trsm")
def _trsm(
    found: Any,
    alpha: Any,
    a: Any,
    b: Any,
    side: int = 0,
    lower: int = 0,
    trans_a: int = 0,
    diag: int = 0,
    overwrite_b: int = 0,
) -> Any:
    a = _turned(_triangle(a, lower, diag), trans_a)
    return alpha * (np.linalg.solve(a.T, np.transpose(b)).T if side else np.linalg.solve(a, b))


@_routine("trtrs")
def _trtrs(found: Any, a: Any, b: Any, lower: int = 0, trans: int = 0, unitdiag: int = 0, **overwrite: Any) -> Any:
    return (linalg.solve_triangular(a, b, trans, bool(lower), bool(unitdiag)),)


@_routine("gtsv")
def _gtsv(found: Any, dl: Any, d: Any, du: Any, b: Any, *options: Any, **overwrite: Any) -> Any:
    return *_unused(*found[:3]), banded_solution(found[3], np.array([np.append(0, du), d, np.append(dl, 0)]), 1, b)


@_routine("ptsv")
def _ptsv(found: Any, d: Any, e: Any, b: Any, *options: Any, **overwrite: Any) -> Any:
    return *_unused(*found[:2]), banded_solution(
        found[2], np.array([np.append(0, np.conj(e)), d, np.append(e, 0)]), 1, b
    )


@_routine("potrf")
def _potrf(found: Any, a: Any, lower: int = 0, clean: int = 1, overwrite_a: int = 0) -> Any:
    return (linalg.cholesky(a, bool(lower)) if clean else linalg.cho_factor(a, bool(lower))[0],)


@_routine("posv")
def _posv(found: Any, a: Any, b: Any, lower: int = 0, **overwrite: Any) -> Any:
    factor = linalg.cho_factor(a, bool(lower))
    return factor[0], linalg.cho_solve(factor, b)


@_routine("potri")
def _potri(found: Any, c: Any, lower: int = 0, overwrite_c: int = 0) -> Any:
    inverse = linalg.cho_solve((c, bool(lower)), np.eye(len(c)))
    return (np.where(_triangle(np.ones(inverse.shape), lower) != 0, inverse, c),)


@_routine("trtri")
def _trtri(found: Any, c: Any, lower: int = 0, *, overwrite_c: int = 0) -> Any:
    return (np.where(_triangle(np.ones(np.shape(c)), lower) != 0, np.linalg.inv(_triangle(c, lower)), c),)


_routine("potrs")(lambda found, c, b, lower=0, overwrite_b=0: (linalg.cho_solve((c, bool(lower)), b),))
_routine("gesv")(lambda found, a, b, **overwrite: (linalg.lu_factor(a)[0], None, np.linalg.solve(a, b)))
_routine("getrf")(lambda found, a, overwrite_a=0: (linalg.lu_factor(a)[0],))
_routine("getrs")(lambda found, lu, piv, b, trans=0, overwrite_b=0: (linalg.lu_solve((lu, piv), b, trans),))
