"""The derivatives of solvers, determinants and factorizations. All operands have the same batch shape."""

from typing import Any

import numpy as np

from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import scale, select
from adjoint.primitives.registry import primitive
from adjoint.rules.linear import conjugate_transpose as flipped
from adjoint.rules.linear import product
from adjoint.runtime.arrays import linalg

primitive(linalg.no_derivative, (), ())


def like_first(name: str, first: Any, *others: Any, **options: Any) -> Any:
    """A primitive whose result has the dtype and rank of its first operand."""
    return intrinsics.primitive(name, first.dtype, first.ndim, first, *others, **options)


def _sandwich(left: Any, middle: Any, right: Any) -> Any:
    return product(product(left, middle), right)


def _paired(a: Any, b: Any) -> Any:
    return np.sum(scale(a, b), (-2, -1))


def _spread(d: Any, a: Any) -> Any:
    """One number for each matrix, times that matrix."""
    return scale(d[..., None, None] if d.ndim else d, a)


def _solve(a: Any, b: Any) -> Any:
    return like_first("solve_system", a, b)


def _inverse(a: Any) -> Any:
    return like_first("invert_matrix", a)


primitive(
    linalg.solve_system,
    (lambda d, a, b, x: -_solve(a, product(d, x)), lambda d, a, b, x: _solve(a, d)),
    (lambda d, a, b, x: -product(_solve(flipped(a), d), flipped(x)), lambda d, a, b, x: _solve(flipped(a), d)),
)
primitive(
    linalg.invert_matrix,
    (lambda d, a, out: -_sandwich(out, d, out),),
    (lambda d, a, out: -_sandwich(flipped(out), d, flipped(out)),),
)


def _pseudo_inverse_tangent(d: Any, a: Any, cutoff: Any, p: Any) -> Any:
    """At constant rank. The transpose of this map is the same map for the conjugate transpose of the matrix."""
    left, right = _sandwich(p, flipped(p), flipped(d)), _sandwich(flipped(d), flipped(p), p)
    return left - _sandwich(left, a, p) + right - _sandwich(p, a, right) - _sandwich(p, d, p)


primitive(
    linalg.pseudo_inverse,
    (_pseudo_inverse_tangent,),
    (lambda d, a, cutoff, p: _pseudo_inverse_tangent(d, flipped(a), cutoff, flipped(p)),),
)


def _change(a: Any, d: Any) -> Any:
    return like_first("cofactors_change", a, d)


def _third_order(d: Any, *operands: Any) -> Any:
    return like_first("no_derivative", d, what="the second derivative of a determinant")


primitive(
    linalg.determinant,
    (lambda d, a, out: _paired(d, like_first("cofactors", a)),),
    (lambda d, a, out: _spread(d, like_first("cofactors", a).conj()),),
)
primitive(linalg.cofactors, (lambda d, a, out: _change(a, d),), (lambda d, a, out: _change(a.conj(), d),))
primitive(
    linalg.cofactors_change,
    (_third_order, lambda d, a, direction, out: _change(a, d)),
    (_third_order, lambda d, a, direction, out: _change(a.conj(), d)),
)
primitive(
    linalg.determinant_log,
    (lambda d, a, log, out: np.positive(_paired(d, _inverse(a).mT).real),),
    (lambda d, a, log, out: _spread(d, flipped(_inverse(a))),),
)
primitive(
    linalg.determinant_sign,
    (lambda d, a, sign, out: 1j * out * _paired(d, _inverse(a).mT).imag,),
    (lambda d, a, sign, out: _spread((d * out.conj()).imag * 1j, flipped(_inverse(a))),),
)


def _lower_half(a: Any) -> Any:
    """The part below the diagonal, and half of the diagonal."""
    return 0.5 * (np.tril(a) + np.tril(a, -1))


def _divided_both_sides(factor: Any, a: Any) -> Any:
    return flipped(_solve(factor, flipped(_solve(factor, a))))


def _hermitian_part(a: Any) -> Any:
    return 0.5 * (a + flipped(a))


def _factor_tangent(d: Any, factor: Any) -> Any:
    return product(factor, _lower_half(_divided_both_sides(factor, d)))


def _pullback_tangent(change: Any, d: Any, factor: Any, out: Any) -> Any:
    direct = _divided_both_sides(flipped(factor), _lower_half(product(flipped(change), d)))
    return _hermitian_part(direct - 2 * _solve(flipped(factor), product(flipped(change), out)))


def _pullback_cotangent(seed: Any, d: Any, factor: Any, out: Any) -> Any:
    divided = _solve(factor, _hermitian_part(seed))
    return product(d, flipped(_lower_half(_solve(factor, flipped(divided))))) - 2 * product(out, flipped(divided))


primitive(
    linalg.cholesky_factor,
    (lambda d, a, out: _factor_tangent(d, out),),
    (lambda d, a, out: like_first("cholesky_pullback", d, out),),
)
primitive(
    linalg.cholesky_pullback,
    (lambda change, d, factor, out: like_first("cholesky_pullback", change, factor), _pullback_tangent),
    (lambda seed, d, factor, out: _factor_tangent(_hermitian_part(seed), factor), _pullback_cotangent),
)


def _upper_part(a: Any) -> Any:
    """What lies above the diagonal, and the diagonal's real part."""
    return np.triu(a) - _phases(a)


def _phases(a: Any) -> Any:
    """The imaginary part of the diagonal, in its place."""
    return select(np.eye(a.shape[-1], dtype=bool), a - a.real, 0) if a.dtype.kind == "c" else 0


def _basis_tangent(d: Any, a: Any, q: Any) -> Any:
    moved = flipped(_solve(product(flipped(a), q), flipped(d)))
    within = product(flipped(q), moved)
    return moved - product(q, _upper_part(within) + flipped(np.tril(within, -1)))


def _basis_cotangent(d: Any, a: Any, q: Any) -> Any:
    within = product(flipped(q), d)
    moved = d - product(q, _upper_part(within) + flipped(np.triu(within, 1)))
    return flipped(_solve(product(flipped(q), a), flipped(moved)))


primitive(linalg.orthonormal_basis, (_basis_tangent,), (_basis_cotangent,))


def eigenvalues(a: Any, w: Any, v: Any) -> Any:
    return intrinsics.primitive("eigenvalues", w.dtype, w.ndim, a, w, v)


def eigenvectors(a: Any, w: Any, v: Any) -> Any:
    return like_first("eigenvectors", a, w, v)


def inverse_gaps(w: Any) -> Any:
    """1 / (w[j] - w[i]) off the diagonal; NaN where rounding cannot tell two values apart."""
    gaps, size = w[..., None, :] - w[..., :, None], w.shape[-1]
    noise = size * np.finfo(w.dtype).eps * np.max(np.abs(w), -1, keepdims=True, initial=0)[..., None]
    return select(np.eye(size, dtype=bool), 0, select(np.abs(gaps) > noise, 1 / gaps, np.nan))


def _diagonal_between(left: Any, d: Any, right: Any) -> Any:
    return np.sum(scale(left.conj(), product(d, right)).real, -2)


def _with_diagonal(left: Any, d: Any, right: Any) -> Any:
    return product(scale(left, d[..., None, :]), flipped(right))


primitive(
    linalg.eigenvalues,
    (lambda d, a, w, v, out: _diagonal_between(eigenvectors(a, w, v), d, eigenvectors(a, w, v)),),
    (lambda d, a, w, v, out: _with_diagonal(eigenvectors(a, w, v), d, eigenvectors(a, w, v)),),
)
primitive(
    linalg.eigenvectors,
    (lambda d, a, w, v, q: product(q, scale(inverse_gaps(eigenvalues(a, w, v)), _sandwich(flipped(q), d, q))),),
    (
        lambda d, a, w, v, q: _sandwich(
            q, scale(inverse_gaps(eigenvalues(a, w, v)), product(flipped(q), d)), flipped(q)
        ),
    ),
)


def singular_values(a: Any, u: Any, s: Any, v: Any) -> Any:
    return intrinsics.primitive("singular_values", s.dtype, s.ndim, a, u, s, v)


def left_vectors(a: Any, u: Any, s: Any, v: Any) -> Any:
    return like_first("singular_vectors", a, u, s, v)


def right_vectors(a: Any, u: Any, s: Any, v: Any) -> Any:
    return left_vectors(flipped(a), v, s, u)


def _thin(vectors: Any, s: Any) -> Any:
    return vectors[..., : s.shape[-1]]


def _widened(a: Any, width: int) -> Any:
    """With zeros added to each row."""
    return np.concatenate((a, np.zeros((*a.shape[:-1], width - a.shape[-1]), a.dtype)), -1)


def _mixing(s: Any, width: int) -> Any:
    """The inverse gaps between the squares of singular values; a vector beyond the rank has the value zero."""
    s = _widened(s, width)
    return scale(inverse_gaps(s), 1 / (s[..., None, :] + s[..., :, None]))


def _outside(u: Any, a: Any, s: Any) -> Any:
    """The part of some columns that the vectors do not span, divided by the singular values."""
    return select(u.shape[-1] == u.shape[-2], 0, scale(a - _sandwich(u, flipped(u), a), 1 / s[..., None, :]))


def _shared_phases(within: Any, s: Any) -> Any:
    """The left and the right vector each turn by half of the phase that their value must not take up."""
    if within.dtype.kind != "c":
        return 0
    return scale(_phases(within), _widened(0.5 / (s * s), within.shape[-1])[..., None, :])


def _vectors_tangent(d: Any, a: Any, u: Any, s: Any, v: Any, out: Any) -> Any:
    values, width = singular_values(a, u, s, v), out.shape[-1]
    moved = product(d, _thin(right_vectors(a, u, s, v), s))
    within = _widened(product(flipped(out), moved) * values[..., None, :], width)
    turn = scale(_mixing(values, width), within + flipped(within)) + _shared_phases(within, values)
    return product(out, turn) + _widened(_outside(out, moved, values), width)


def _vectors_cotangent(d: Any, a: Any, u: Any, s: Any, v: Any, out: Any) -> Any:
    values = singular_values(a, u, s, v)
    turn = product(flipped(out), d)
    within = scale(_mixing(values, out.shape[-1]), turn)
    within = within + flipped(within) + _shared_phases(turn, values)
    moved = product(out, _thin(within, s)) * values[..., None, :] + _outside(out, _thin(d, s), values)
    return product(moved, flipped(_thin(right_vectors(a, u, s, v), s)))


def _by_vectors(combine: Any, d: Any, a: Any, u: Any, s: Any, v: Any) -> Any:
    return combine(_thin(left_vectors(a, u, s, v), s), d, _thin(right_vectors(a, u, s, v), s))


primitive(linalg.singular_vectors, (_vectors_tangent,), (_vectors_cotangent,))
primitive(
    linalg.singular_values,
    (lambda d, a, u, s, v, out: _by_vectors(_diagonal_between, d, a, u, s, v),),
    (lambda d, a, u, s, v, out: _by_vectors(_with_diagonal, d, a, u, s, v),),
)
