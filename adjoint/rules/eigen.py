"""The derivatives of the eigenvalues and eigenvectors of a general matrix. Everything here is complex."""

from typing import Any

import numpy as np

from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import scale
from adjoint.primitives.registry import primitive
from adjoint.rules.linalg import inverse_gaps, like_first
from adjoint.rules.linear import conjugate_transpose as flipped
from adjoint.rules.linear import product
from adjoint.runtime.arrays import linalg


def general_eigenvalues(a: Any, w: Any, v: Any) -> Any:
    return intrinsics.primitive("general_eigenvalues", w.dtype, w.ndim, a, w, v)


def general_eigenvectors(a: Any, w: Any, v: Any) -> Any:
    """Each vector moves along the others only. The caller restores its length and phase."""
    return like_first("general_eigenvectors", a, w, v)


def _in_basis(q: Any, d: Any) -> Any:
    return like_first("solve_system", q, product(d, q))


def _from_basis(q: Any, d: Any) -> Any:
    """The transpose of `_in_basis`."""
    return like_first("solve_system", flipped(q), product(d, flipped(q)))


def _on_diagonal(d: Any) -> Any:
    return scale(np.eye(d.shape[-1], dtype=d.dtype), d[..., None, :])


primitive(
    linalg.general_eigenvalues,
    (lambda d, a, w, v, out: np.diagonal(_in_basis(general_eigenvectors(a, w, v), d), 0, -2, -1).copy(),),
    (lambda d, a, w, v, out: _from_basis(general_eigenvectors(a, w, v), _on_diagonal(d)),),
)
primitive(
    linalg.general_eigenvectors,
    (lambda d, a, w, v, q: product(q, scale(inverse_gaps(general_eigenvalues(a, w, v)), _in_basis(q, d))),),
    (
        lambda d, a, w, v, q: _from_basis(
            q, scale(inverse_gaps(general_eigenvalues(a, w, v)).conj(), product(flipped(q), d))
        ),
    ),
)
