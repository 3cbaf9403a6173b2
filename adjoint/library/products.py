"""Matrix and vector products."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.library import intrinsics
from adjoint.library.registry import implements


@implements(np.matmul)
def matmul(a: Any, b: Any) -> Any:
    if not np.ndim(a) or not np.ndim(b):
        raise ValueError("matmul: an operand does not have enough dimensions")
    dtype = np.result_type(a, b)
    a, b = np.asarray(a, dtype), np.asarray(b, dtype)
    if a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"matmul: the shapes {a.shape} and {b.shape} do not match in their core dimension")
    if a.ndim == 1 and b.ndim == 1:
        return np.sum(a * b).astype(dtype)
    if a.ndim == 1 or b.ndim == 1:
        return matmul(a[None], b)[..., 0, :] if a.ndim == 1 else matmul(a, b[:, None])[..., 0]
    if a.ndim > 2 or b.ndim > 2:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = np.broadcast_to(a, batch + a.shape[-2:]), np.broadcast_to(b, batch + b.shape[-2:])
    return intrinsics.primitive("matmul", dtype, a.ndim, a, b)


@implements(np.dot, np.ndarray.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if not a.ndim or not b.ndim:
        return np.multiply(a, b, out=out)
    if b.ndim > 2 and a.ndim > 1:
        a = a[(..., *(None,) * (b.ndim - 1), slice(None))]
        return np.positive(matmul(a, b)[..., 0, :], out=out)
    return np.matmul(a, b, out=out)


implements(np.vdot)(lambda a, b: matmul(np.ravel(a).conj(), np.ravel(b)))
implements(np.inner)(lambda a, b: dot(a, np.swapaxes(b, -1, -2) if np.asarray(b).ndim > 1 else b))
implements(np.outer)(lambda a, b: np.ravel(a)[:, None] * np.ravel(b))


@implements(np.cross)
def cross(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError("incompatible dimensions for cross product (adjoint needs vectors of length 3)")
    result = np.empty(np.broadcast_shapes(a.shape, b.shape), np.result_type(a, b))
    for k, (i, j) in enumerate(((1, 2), (2, 0), (0, 1))):
        result[..., k] = a[..., i] * b[..., j] - a[..., j] * b[..., i]
    return result
