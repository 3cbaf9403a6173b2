"""Matrix and vector products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adjoint.library.numpy.creation import as_shape
from adjoint.library.numpy.reshaping import ALL
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements
from adjoint.support.errors import UnsupportedError


@implements(np.matmul)
def matmul(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if not a.ndim or not b.ndim:
        raise ValueError("matmul: an operand does not have enough dimensions")
    dtype = np.result_type(a, b)
    a, b = np.asarray(a, dtype), np.asarray(b, dtype)
    if a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"matmul: the shapes {a.shape} and {b.shape} do not match in their core dimension")
    if a.ndim == 1 and b.ndim == 1:
        return np.sum(a * b).astype(dtype)
    if a.ndim + b.ndim == 3:
        # Unlike an index, a reshape shows that it keeps every element.
        product = matmul(a[None], b) if a.ndim == 1 else matmul(a, b[:, None])
        return intrinsics.reshape(product, (product.shape[2 - a.ndim],))
    if a.ndim == 1 or b.ndim == 1:
        return matmul(a[None], b)[..., 0, :] if a.ndim == 1 else matmul(a, b[:, None])[..., 0]
    if a.ndim > 2 and b.ndim == 2:
        # As one product, the cotangent of `b` is not made for each matrix of the stack.
        rows = (a if intrinsics.is_contiguous(a) else intrinsics.copy(a), (math.prod(a.shape[:-1]), len(b)))
        return intrinsics.reshape(matmul(intrinsics.reshape(*rows), b), (*a.shape[:-1], b.shape[1]))
    if a.ndim == 2 and b.ndim > 2:
        return intrinsics.copy(matmul(b.mT, a.T).mT)
    if a.ndim > 2:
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
implements(np.inner)(
    lambda a, b: dot(a, np.swapaxes(b, -1, -2) if np.asarray(b).ndim > 1 and np.asarray(a).ndim else b)
)
implements(np.outer)(lambda a, b, out=None: np.multiply(np.ravel(a)[:, None], np.ravel(b), out=out))


@implements(np.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Any:
    x1, x2 = np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1)
    if x1.shape[-1] != x2.shape[-1]:
        raise ValueError("vecdot: the operands have a mismatch in their core dimension")
    return np.sum(x1.conj() * x2, -1, np.result_type(x1, x2))


if hasattr(np, "matvec"):
    implements(np.matvec)(lambda x1, x2: matmul(x1, np.asarray(x2)[..., None])[..., 0])
    implements(np.vecmat)(lambda x1, x2: matmul(np.conj(x1)[..., None, :], x2)[..., 0, :])


@implements(np.cross)
def cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    in_plane = intrinsics.known_length(a, axis) == 2 and intrinsics.known_length(b, axis) == 2
    a, b = np.moveaxis(np.asarray(a), axis, -1), np.moveaxis(np.asarray(b), axis, -1)
    if a.shape[-1] not in (2, 3) or b.shape[-1] not in (2, 3):
        raise ValueError("incompatible dimensions for cross product")
    if in_plane:
        return np.asarray(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])
    if a.shape[-1] == 2 or b.shape[-1] == 2:
        raise UnsupportedError("np.cross needs vectors of length 3 here", "Write a[0] * b[1] - a[1] * b[0].")
    result = np.empty(np.broadcast_shapes(a.shape, b.shape), np.result_type(a, b))
    for k, (i, j) in enumerate(((1, 2), (2, 0), (0, 1))):
        result[..., k] = a[..., i] * b[..., j] - a[..., j] * b[..., i]
    return np.moveaxis(result, -1, axis)


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    if not np.ndim(a) or not np.ndim(b):
        return np.asarray(a) * np.asarray(b)
    ndim = max(np.ndim(a), np.ndim(b))
    a, b = np.array(a, copy=None, ndmin=ndim), np.array(b, copy=None, ndmin=ndim)
    return (a[(ALL, None) * ndim] * b[(None, ALL) * ndim]).reshape(tuple(p * q for p, q in zip(a.shape, b.shape)))


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b, axes = np.asarray(a), np.asarray(b), intrinsics.static(axes)
    ours, theirs = (tuple(range(-axes, 0)), tuple(range(axes))) if isinstance(axes, int) else map(as_shape, axes)
    a, b = np.moveaxis(a, ours, tuple(range(-len(ours), 0))), np.moveaxis(b, theirs, tuple(range(len(theirs))))
    left, right, inner = a.shape[: a.ndim - len(ours)], b.shape[len(theirs) :], b.shape[: len(theirs)]
    if a.shape[len(left) :] != inner:
        raise ValueError("shape-mismatch for sum")
    size = math.prod(inner)
    return matmul(a.reshape(math.prod(left), size), b.reshape(size, math.prod(right))).reshape(left + right)
