"""The primitives that `scipy.linalg` evaluates, with their derivatives. Matrices are not stacked."""

from typing import Any

import numpy as np
import scipy.linalg

from adjoint.primitives.arithmetic import constant, scale, select
from adjoint.primitives.registry import primitive
from adjoint.rules.linalg import like_first
from adjoint.rules.linear import conjugate_transpose as flipped
from adjoint.rules.linear import product


def solve_triangle(a: Any, b: Any, lower: bool) -> Any:
    return scipy.linalg.solve_triangular(a, b, lower=lower, check_finite=False)


def solve_bands(bands: Any, b: Any, below: int, above: int) -> Any:
    return scipy.linalg.solve_banded((below, above), bands, b, check_finite=False)


def matrix_exponential(a: Any) -> Any:
    return scipy.linalg.expm(a)


def lu_factors(a: Any) -> tuple[Any, Any]:
    packed, pivots = scipy.linalg.lu_factor(a, check_finite=False)
    return packed, pivots


def packed_lu(permuted: Any, packed: Any) -> Any:
    return packed.copy()


def hermitian_factors(a: Any, lower: bool) -> tuple[Any, Any]:
    """SciPy's driver may choose other signs than NumPy's."""
    values, vectors = scipy.linalg.eigh(a, lower=lower, check_finite=False)
    return values, vectors


def _triangle(a: Any, b: Any, lower: bool) -> Any:
    return like_first("solve_triangle", a, b, lower=lower)


# The definition zeroes the other triangle of the matrix, and so of its derivatives.
primitive(
    solve_triangle,
    (lambda d, a, b, x, lower: -_triangle(a, product(d, x), lower), lambda d, a, b, x, lower: _triangle(a, d, lower)),
    (
        lambda d, a, b, x, lower: -product(_triangle(flipped(a), d, not lower), flipped(x)),
        lambda d, a, b, x, lower: _triangle(flipped(a), d, not lower),
    ),
)


def _unpacked(packed: Any) -> tuple[Any, Any]:
    return np.tril(packed, -1) + np.eye(len(packed), dtype=packed.dtype), np.triu(packed)


def _between(left: Any, a: Any, right: Any, lower: bool) -> Any:
    """A matrix divided by one triangle from the left, and by an opposite one from the right."""
    return _triangle(right.T, _triangle(left, a, lower).T, lower).T


def _lu_tangent(d: Any, a: Any, packed: Any, out: Any) -> Any:
    low, up = _unpacked(out)
    within = _between(low, d, up, True)
    return product(low, np.tril(within, -1)) + product(np.triu(within), up)


def _lu_cotangent(d: Any, a: Any, packed: Any, out: Any) -> Any:
    low, up = map(flipped, _unpacked(out))
    return _between(low, np.tril(product(low, d), -1) + np.triu(product(d, up)), up, False)


primitive(packed_lu, (_lu_tangent,), (_lu_cotangent,))


def _shifted(a: Any, offset: int) -> Any:
    """Rows moved down, with zeros moving in."""
    zeros = np.zeros((abs(offset), *a.shape[1:]), a.dtype)
    return np.concatenate((zeros, a))[: len(a)] if offset > 0 else np.concatenate((a, zeros))[-offset:]


def _bands(bands: Any, b: Any, below: int, above: int) -> Any:
    return like_first("solve_bands", bands, b, below=below, above=above)


def _bands_transposed(d: Any, bands: Any, b: Any, x: Any, below: int, above: int) -> Any:
    rows = tuple(_shifted(bands[above + offset].conj(), offset) for offset in range(below, -above - 1, -1))
    return _bands(np.stack(rows), d, above, below)


def _bands_tangent(d: Any, bands: Any, b: Any, x: Any, below: int, above: int) -> Any:
    moved = sum(_shifted(scale(d[above + offset, :, None], x), offset) for offset in range(-above, below + 1))
    return -_bands(bands, moved, below, above)


def _bands_cotangent(d: Any, bands: Any, b: Any, x: Any, below: int, above: int) -> Any:
    back = _bands_transposed(d, bands, b, x, below, above)
    return -np.stack(tuple(np.sum(scale(_shifted(back, -k), x.conj()), 1) for k in range(-above, below + 1)))


primitive(
    solve_bands,
    (_bands_tangent, lambda d, bands, b, x, below, above: _bands(bands, d, below, above)),
    (_bands_cotangent, _bands_transposed),
)


def _exponential_change(a: Any, d: Any) -> Any:
    """A corner of the exponential of a block matrix. The direction is scaled so as not to affect its accuracy."""
    size = constant(np.max(np.abs(d), initial=0))
    size = select(size > 0, size, 1)
    blocks = np.block([[a, d / size], [np.zeros(a.shape, a.dtype), a]])
    return size * like_first("matrix_exponential", blocks)[: len(a), len(a) :]


primitive(
    matrix_exponential,
    (lambda d, a, out: _exponential_change(a, d),),
    (lambda d, a, out: _exponential_change(flipped(a), d),),
)
