"""`scipy.sparse.linalg`. SciPy solves each problem, and the equations that the solution meets give its derivative."""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse import linalg
from scipy.sparse.linalg._dsolve import _superlu

from adjoint.generic.core.calls import call, from_source, rewritten
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.recording import depth, thread
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.tables import handles, handles_each
from adjoint.generic.libraries.scipy.factorizations import eliminated
from adjoint.generic.libraries.scipy.mechanisms import (
    ADVICE,
    as_is,
    conceals,
    fixed,
    mapped,
    matching,
    named,
    nesting,
    plainly,
    require,
    solved,
    undefined,
    varies,
)
from adjoint.generic.libraries.scipy.models import by_model, instead, modelled
from adjoint.generic.solvers.implicit import solution_of

_TOLERANCE = 1e-12
# How many columns of an operator are computed at once. A system with more than this is solved without its matrix.
_BATCH = 256


def explicit(A: Any) -> Any:
    """Any matrix or operator, in compressed columns. An operator is read now, since what it closes over may change."""
    if sparse.issparse(A) or not hasattr(A, "matvec"):
        return sparse.csc_array(A if sparse.issparse(A) else np.atleast_2d(np.asarray(A)))
    A, count = linalg.aslinearoperator(A), A.shape[1]
    blocks = []
    for start in range(0, count, _BATCH):
        units = np.eye(min(_BATCH, count - start), count, start, np.result_type(A.dtype, float))
        blocks.append(sparse.csc_array(np.array([A.matvec(unit) for unit in units]).T))
    return sparse.hstack(blocks, format="csc")


@as_is
def frozen(A: Any) -> Any:
    """A constant copy in double precision."""
    return plainly(lambda: sparse.csc_array(A, dtype=np.result_type(A.dtype, float), copy=True))


def _by_parts(solve: Any, dtype: Any, b: Any) -> Any:
    if np.iscomplexobj(b) and dtype.kind != "c":
        return _by_parts(solve, dtype, b.real) + 1j * _by_parts(solve, dtype, b.imag)
    return solve(b.astype(dtype))


def _inverses(factors: Any, dtype: Any, trans: str = "N") -> tuple[Any, Any]:
    """The solve with `factors()`, and its conjugate transpose."""

    def solve(way: str, b: Any) -> Any:
        return _by_parts(lambda part: factors().solve(part, way), dtype, b)

    if trans == "T":
        return functools.partial(solve, "T"), lambda b: solve("N", b.conj()).conj()
    return functools.partial(solve, trans), functools.partial(solve, "H" if trans == "N" else "N")


@as_is
def inverses(matrix: Any) -> tuple[Any, Any]:
    """Those of a constant matrix, which is factorized when a sweep first needs that. A singular one gives NaN."""

    @functools.cache
    def factors() -> Any:
        try:
            return linalg.splu(matrix)
        except RuntimeError:
            return types.SimpleNamespace(solve=lambda b, trans: np.full_like(b, np.nan))

    return _inverses(factors, matrix.dtype)


# Direct solvers

handles_each(linalg.splu, linalg.factorized)(from_source)


@handles(linalg.spsolve)
def _spsolve(A: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
    if is_inert((A, b)):
        return linalg.spsolve(A, b, *args, **kwargs)
    if sparse.issparse(b) and b.ndim == 2 and b.shape[1] != 1:
        kind = type(A) if sparse.issparse(A) and A.format in ("csr", "csc") else sparse.csc_array
        return call(lambda: kind(linalg.spsolve(A, b.toarray(), *args, **kwargs)))
    if sparse.issparse(A) and A.format in ("csr", "csc"):
        call(A.sum_duplicates)  # SciPy does this in place.
    return by_model(linalg.spsolve, _direct_solution, (A, b, *args), kwargs)


def _direct_solution(x: Any, A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    A, b = (
        A if sparse.issparse(A) else explicit(A),
        (b.toarray() if sparse.issparse(b) else np.asarray(b)).reshape(x.shape),
    )
    if np.isnan(x).all():
        return undefined(x, "the solution of a singular system")
    return solved(x, lambda y: A @ y - b, *inverses(frozen(A)))


@modelled(linalg.spsolve_triangular)
def _triangular_solution(
    x: Any, A: Any, b: Any, lower: bool = True, overwrite_A: Any = 0, overwrite_b: Any = 0, unit_diagonal: bool = False
) -> Any:
    require(not overwrite_A and not (sparse.triu(A, 1) if lower else sparse.tril(A, -1)).count_nonzero())
    part = sparse.tril(A, -int(unit_diagonal)) if lower else sparse.triu(A, int(unit_diagonal))
    return _direct_solution(x, part + sparse.eye_array(len(x)) if unit_diagonal else part, b)


@handles(_superlu.gstrf)
def _factorize(size: int, count: int, data: Any, indices: Any, starts: Any, **options: Any) -> Any:
    factors = _superlu.gstrf(size, count, data, indices, starts, **options)
    if varies(data):
        matrix = call(sparse.csc_array, (data, indices, starts), shape=(size, size), copy=True)
        conceals(factors)
        thread.recording.notes[id(factors)] = factors, matrix, options.get("ilu", False)
    return factors


def _factorized_matrix(factors: Any) -> tuple[Any, bool]:
    """The active matrix that some factors came from, if any, and whether they are incomplete."""
    return thread.recording.notes.get(id(factors), (None, None, False))[1:] if depth() else (None, False)  # type: ignore[no-any-return]


@handles(linalg.SuperLU.solve)
def _solve_by_factors(factors: Any, rhs: Any, trans: str = "N") -> Any:
    x, (A, is_incomplete) = factors.solve(rhs, trans), _factorized_matrix(factors)
    if is_incomplete:
        return undefined(x, "a solve with the incomplete factors of scipy.sparse.linalg.spilu")
    maps = _inverses(lambda: factors, x.dtype, trans)
    if A is None:
        return solved(x, lambda y: -np.asarray(rhs), *maps, is_linear=True)
    return solved(x, lambda y: (A if trans == "N" else A.T if trans == "T" else A.T.conj()) @ y - rhs, *maps)


def _triangle(factors: Any, A: Any, name: str) -> Any:
    """As a dense matrix, by elimination in the order that SuperLU has chosen."""
    permuted = A.toarray()[np.argsort(factors.perm_r)][:, np.argsort(factors.perm_c)]
    return sparse.csc_array(eliminated(permuted)[name == "U"])


@handles_each(linalg.SuperLU.L, linalg.SuperLU.U)
def _factor(field: Any) -> Any:
    def handler(factors: Any) -> Any:
        A, is_incomplete = _factorized_matrix(factors)
        if is_incomplete:
            refuse("the incomplete factors of scipy.sparse.linalg.spilu have no derivative", ADVICE)
        return field.__get__(factors) if A is None else call(_triangle, factors, A, field.__name__)

    return handler


# Iterative solvers


@as_is
def _iterated(method: Any, matrix: Any) -> Any:
    """A solve for derivatives, by the user's method. It has its own tolerance, and factorizes if it misses that."""
    direct = inverses(matrix)[0]

    def solve(b: Any) -> Any:
        size = np.linalg.norm(b) or 1.0
        x = method(matrix, b / size, rtol=_TOLERANCE, maxiter=10 * len(b))[0]
        return x * size if np.linalg.norm(matrix @ x - b / size) <= 1e3 * _TOLERANCE else direct(b)

    return functools.partial(_by_parts, solve, matrix.dtype)


_implicit = as_is(lambda *args: solution_of(*args))


def _iterative_solution(method: Any, x: Any, A: Any, b: Any, shift: Any) -> Any:
    if hasattr(A, "matvec") and len(x) > _BATCH:
        b = np.ravel(b)
        return _implicit(f"scipy.sparse.linalg.{method.__name__}", lambda y: A.matvec(y) - shift * y - b, x)
    A = explicit(A) if not shift and not varies(shift) else explicit(A) - shift * sparse.eye_array(len(x))
    b, matrix = np.asarray(b).reshape(x.shape), frozen(A)
    return solved(x, lambda y: A @ y - b, _iterated(method, matrix), _iterated(method, matrix.conj().T.tocsc()))


@handles_each(*named(linalg, "cg cgs bicg bicgstab gmres lgmres gcrotmk minres qmr tfqmr"))
def _iterative(method: Any) -> Any:
    def handler(A: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
        if not depth() or is_inert((A, b, *args, *kwargs.values())):
            return method(A, b, *args, **kwargs)
        x, status = plainly(method, A, fixed(b), *args, **kwargs)
        if status:
            # It has stopped short of the solution, and so only the steps that it took explain its result.
            return rewritten(inspect.unwrap(method))(A, b, *args, **kwargs | {"callback": None})
        return call(_iterative_solution, method, x, A, b, kwargs.get("shift", 0.0)), status

    return handler


@as_is
def _pseudo_inverse(matrix: Any) -> Any:
    def solve(b: Any) -> Any:
        x, reason = linalg.lsmr(matrix, b, atol=1e-14, btol=1e-14, conlim=0, maxiter=100 * max(matrix.shape))[:2]
        if reason == 7:
            refuse("the derivative of a sparse least-squares solution does not converge", "Scale or damp the problem.")
        return x

    return solve


@modelled(linalg.lsqr, linalg.lsmr)
def _least_squares(found: Any, A: Any, b: Any, damp: Any = 0.0, *limits: Any, x0: Any = None, **options: Any) -> Any:
    """The solution meets the normal equations, and is `A.H @ w` for some `w`, which makes it the shortest."""
    require(found[1] not in (3, 6, 7) and x0 is None and len(limits) < 7)
    A, b = explicit(A), np.ravel(b)
    count, is_lsqr = len(b), len(found) == 10
    if damp or varies(damp):
        A, b = sparse.vstack([A, damp * sparse.eye_array(A.shape[1])]), np.append(b, np.zeros(A.shape[1]))
    matrix, adjoint = frozen(A), A.conj().T
    forth, back = _pseudo_inverse(matrix), _pseudo_inverse(matrix.conj().T)
    x = fixed(found[0])
    w = back(x)
    for _ in range(nesting()):
        outside = adjoint @ w - x
        change = mapped(mapped(adjoint @ (b - A @ x), back, forth) - matrix @ outside, forth, back) + outside
        x = x + (change - fixed(change))
        w = w + mapped(x - adjoint @ w, back, forth)
    estimates = [undefined(value, "an estimate of a sparse least-squares solver") for value in found[3:]]
    if is_lsqr and not damp:
        estimates[0] = estimates[1] = _shifted(np.linalg.norm((b - A @ x)[:count]), found[3])
    return x, None, None, *estimates


def _shifted(value: Any, exactly: Any) -> Any:
    return value - fixed(value) + exactly


# Eigenvalues and singular values


def _eigenpair(A: Any, M: Any, value: Any, vector: Any) -> tuple[Any, Any]:
    """The vector keeps its length in the norm of `M`, and its phase against the one given."""
    border = frozen(M) @ vector
    blocks = [[frozen(A) - value * frozen(M), -border[:, None]], [border.conj()[None], None]]

    def residual(y: Any) -> Any:
        return np.append(A @ y[:-1] - y[-1] * (M @ y[:-1]), border.conj() @ y[:-1])

    y = solved(np.append(vector, value), residual, *inverses(sparse.block_array(blocks, format="csc")))
    length = np.sqrt(np.vdot(y[:-1], M @ y[:-1]).real)
    return y[-1], y[:-1] * (fixed(length) / length)


def _is_simple(k: int, values: Any) -> bool:
    return bool(np.count_nonzero(np.abs(values - values[k]) <= 1e-9 * np.max(np.abs(values))) == 1)


def _eigenpairs(A: Any, M: Any, values: Any, vectors: Any, is_hermitian: bool) -> tuple[Any, Any]:
    M = sparse.eye_array(A.shape[0], format="csc") if M is None else explicit(M)
    pairs = []
    for k, (value, vector) in enumerate(zip(values, vectors.T)):
        if _is_simple(k, values):
            moved, direction = _eigenpair(A, M, value, vector)
        else:
            moved, direction = (undefined(part, "a repeated eigenvalue's own vector") for part in (value, vector))
        if is_hermitian:
            # Rayleigh's quotient is stationary, so its first derivative needs no solve.
            v = vector if nesting() == 1 else direction
            moved = (np.vdot(v, A @ v) / np.vdot(v, M @ v)).real
        pairs.append((_shifted(moved, value), direction))
    return np.array([pair[0] for pair in pairs]), np.array([pair[1] for pair in pairs]).T


def _eigen_model(solver: Any) -> Any:
    def model(found: Any, A: Any, k: int = 6, M: Any = None, *args: Any, **options: Any) -> Any:
        is_hermitian = solver is linalg.eigsh
        if type(found) is tuple:
            return _eigenpairs(explicit(A), M, found[0], found[1], is_hermitian)
        values, vectors = plainly(solver, A, k, M, *args[:6], **options | {"return_eigenvectors": True})
        return _eigenpairs(explicit(A), M, values, vectors, is_hermitian)[0][matching(found, values)]

    return model


for _solver in (linalg.eigs, linalg.eigsh):
    modelled(_solver)(_eigen_model(_solver))


@modelled(linalg.lobpcg)
def _block_eigenpairs(
    found: Any, A: Any, X: Any, B: Any = None, M: Any = None, Y: Any = None, *args: Any, **_: Any
) -> Any:
    require(Y is None and len(found) == 2 and not any(callable(x) and not hasattr(x, "shape") for x in (A, B)))
    return _eigenpairs(explicit(A), B, found[0], found[1], True)


@modelled(linalg.svds)
def _singular_triples(found: Any, A: Any, *args: Any, **options: Any) -> Any:
    """A left and a right singular vector together are an eigenvector of a Hermitian matrix."""
    is_whole = type(found) is tuple and all(part is not None for part in found)
    require(is_whole or type(found) is not tuple)
    u, s, vh = found if is_whole else plainly(linalg.svds, A, *args[:6], **options | {"return_singular_vectors": True})
    A = explicit(A)
    values, vectors = _eigenpairs(
        sparse.block_array([[None, A], [A.conj().T, None]], format="csc"), None, s, np.vstack((u, vh.conj().T)), True
    )
    return (vectors[: len(u)], values, vectors[len(u) :].conj().T) if is_whole else values[matching(found, s)]


# The exponential. SciPy cuts its series short by the size of the values, which says nothing about their slopes.


@instead(linalg.expm)
def _exponential(A: Any) -> Any:
    return type(A)(scipy.linalg.expm(A.toarray())) if sparse.issparse(A) else scipy.linalg.expm(A)


def _advanced(A: Any, B: Any, time: Any) -> Any:
    steps = int(abs(time) * plainly(linalg.norm, A, 1) / 3) + 1
    for _ in range(steps):
        term = B
        for order in range(1, 29):
            term = A @ term * (time / steps / order)
            B = B + term
    return B


@modelled(linalg.expm_multiply)
def _exponential_action(
    found: Any,
    A: Any,
    B: Any,
    start: Any = None,
    stop: Any = None,
    num: Any = None,
    endpoint: Any = None,
    traceA: Any = None,
) -> Any:
    require(not sparse.issparse(B))
    A, states = explicit(A), [np.asarray(B)]
    if start is None and stop is None:
        return _advanced(A, states[0], 1.0)
    for step in np.diff(np.linspace(start, stop, len(found), endpoint is None or endpoint), prepend=0.0):
        states.append(_advanced(A, states[-1], step))
    return np.array(states[1:])
