"""What splines and filters share: B-spline bases, tensor products, and sliding sums with their boundaries."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.generic.libraries.scipy.mechanisms import as_is, fixed, mapped, varies


def basis(t: Any, k: int, x: Any, nu: int = 0) -> tuple[Any, Any]:
    """For each point, the `k + 1` B-splines that are not zero there, and their derivatives of order `nu`."""
    last = np.clip(np.searchsorted(fixed(t), fixed(x), "right") - 1, k, len(t) - k - 2)[:, None]
    x, zero = x[:, None], np.zeros(last.shape)
    values = zero + (nu <= k)
    for degree in range(1, k + 1):
        right = t[last + 1 + np.arange(degree)]
        left = t[last + 1 + np.arange(degree) - degree]
        share = values / np.where(right > left, right - left, np.inf)
        down, up = (-degree * share, degree * share) if degree > k - nu else ((right - x) * share, (x - left) * share)
        values = np.concatenate((down, zero), 1) + np.concatenate((zero, up), 1)
    return last - k + np.arange(k + 1), values


def tensor_product(table: Any, lines: Any) -> Any:
    """For each point, a weighted sum over the table's first axes. A line is one axis's places and weights."""
    count = len(lines)
    picked = table[
        tuple(np.expand_dims(line[0], [1 + j for j in range(count) if j != k]) for k, line in enumerate(lines))
    ]
    for _, weights in lines:
        picked = np.sum(picked * weights.reshape(weights.shape + (1,) * (picked.ndim - 2)), 1)
    return picked


@as_is
def folded(index: Any, size: int, mode: str) -> Any:
    """Where each index leads, by a mode of `scipy.ndimage`. With "constant", it is `size` for those outside."""
    if mode == "wrap":
        return index % size
    if mode == "reflect":
        return np.minimum(index % (2 * size), (-1 - index) % (2 * size))
    if mode == "mirror" and size > 1:
        return np.minimum(index % (2 * size - 2), -index % (2 * size - 2))
    return np.where((index < 0) | (index >= size), size, index) if mode == "constant" else np.clip(index, 0, size - 1)


def bordered(x: Any, value: Any) -> Any:
    """One element longer along each axis, which holds the value."""
    result = np.zeros([size + 1 for size in x.shape], np.result_type(x, value, 1.0))
    result[...] = value
    result[(slice(-1),) * x.ndim] = x
    return result


def extended(x: Any, widths: Any, mode: str = "constant", value: Any = 0.0) -> Any:
    places = [folded(np.arange(-before, size + after), size, mode) for size, (before, after) in zip(x.shape, widths)]
    return (bordered(x, value) if mode == "constant" else x)[np.ix_(*places)]


def _window_sums(x: Any, weights: Any, skips_zeros: bool) -> Any:
    shape = [size - width + 1 for size, width in zip(x.shape, weights.shape)]
    total = np.zeros(shape, np.result_type(x, weights, float))
    for index in np.ndindex(weights.shape):
        if weights[index] or not skips_zeros:
            total += weights[index] * x[tuple(slice(k, k + size) for k, size in zip(index, shape))]
    return total


def slid(x: Any, weights: Any) -> Any:
    """The weighted sum of each window that lies inside `x`."""
    if varies(weights):
        return _window_sums(x, weights, False)
    return _slid_constant(x, fixed(weights))


@as_is
def _slid_constant(x: Any, weights: Any) -> Any:
    widths = [(width - 1, width - 1) for width in weights.shape]
    return mapped(
        x,
        lambda d: _window_sums(d, weights, True),
        lambda d: _window_sums(np.pad(d, widths), np.flip(weights).conj(), True),
    )
