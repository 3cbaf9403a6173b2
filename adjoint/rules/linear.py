"""Primitives that are linear in each operand, with their transposes."""

from typing import Any

import numpy as np

from adjoint.primitives import intrinsics
from adjoint.primitives.registry import primitive
from adjoint.runtime.arrays.operations import scaled_matmul


def product(a: Any, b: Any) -> Any:
    return intrinsics.primitive("scaled_matmul", a.dtype, a.ndim, a, b)


def conjugate_transpose(matrix: Any) -> Any:
    flipped = np.swapaxes(matrix, -1, -2)
    return np.conj(flipped) if matrix.dtype.kind == "c" else flipped


# The operands have the same rank, of at least 2, and the same batch shape.
for _function in (np.matmul, scaled_matmul):
    primitive(
        _function,
        (lambda d, a, b, out: product(d, b), lambda d, a, b, out: product(a, d)),
        (
            lambda d, a, b, out: product(d, conjugate_transpose(b)),
            lambda d, a, b, out: product(conjugate_transpose(a), d),
        ),
    )
