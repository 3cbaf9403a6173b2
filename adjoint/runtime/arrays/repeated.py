"""Notes repeated eigenvalues and singular values, and moves them apart when a derivative is taken again.

The vectors of a repeated value have no derivative, although a function of them all may be smooth. Its derivative is
then the limit of those for matrices nearby, which `adjoint.api.limits` takes.
"""

from __future__ import annotations

import itertools
import threading
from typing import Any, NamedTuple

import numpy as np


class Split(NamedTuple):
    """How far repeated values move: so much of two fixed patterns, in units that suit the order of the derivative."""

    ascending: float
    rotated: float
    order: int


class _Repeats(threading.local):
    # How many factorizations have had repeated values; and of those, the highest order and the coarsest precision.
    count = 0
    order = 0
    epsilon = 0.0
    split: Split | None = None


repeats = _Repeats()


def unit(epsilon: float, order: int) -> float:
    """The share of a value by which it moves. It balances the rounding of the derivative against its curvature."""
    return float(epsilon ** (1 / (order + 2)))


def _clusters(values: Any, near: float, noise: float) -> list[list[int]]:
    """The places of values that are too close for the rules, which divide by their differences."""
    found: list[list[int]] = []
    for k in np.argsort(values.real, kind="stable").tolist():
        reach = max(near * abs(values[k]), noise)
        recent = itertools.takewhile(lambda c: values[k].real - values[c[-1]].real <= reach, reversed(found))
        home = next((cluster for cluster in recent if abs(values[k] - values[cluster[-1]]) <= reach), None)
        home.append(k) if home else found.append([k])
    return found


def _moves(values: Any, order: int, has_vectors: bool, zero_repeats: bool) -> Any:
    """What to add to the values, or None. If `zero_repeats`, there are further zeros beside them."""
    epsilon = float(np.finfo(values.dtype).eps)
    order = repeats.split.order if repeats.split else order
    near, sizes = unit(epsilon, order) * (1e-3 if order == 1 else 0.05), np.abs(values)
    noise = 4 * values.shape[-1] * epsilon * sizes.max(-1, keepdims=True, initial=0)
    is_close = np.diff(np.sort(values.real)) <= near * sizes.max(-1, keepdims=True, initial=0) + noise
    doubtful = is_close.any(-1) | (zero_repeats and (sizes <= noise).any(-1))
    moves = None
    for at in map(tuple, np.argwhere(doubtful)):
        for cluster in _clusters(values[at], near, float(noise[at][0])):
            size, count = sizes[at][cluster].max(), len(cluster)
            if is_zero := size <= noise[at][0] * count:
                size = np.min(sizes[at], initial=sizes[at].max() or 1.0, where=sizes[at] > size)
            # A sum over the values alone is often not defined below zero, and its slope needs no limit.
            if count + (is_zero and zero_repeats) < 2 or is_zero and order == 1 and not has_vectors and sizes[at].any():
                continue
            moves = np.zeros(values.shape) if moves is None else moves
            if not repeats.split:
                repeats.count += 1
                repeats.order, repeats.epsilon = max(repeats.order, order), max(repeats.epsilon, epsilon)
                return None
            steps = np.arange(1.0, count + 1)
            rotated = 2.5 * np.roll(steps, 1) + 0.25 * (steps == 1)
            pattern = repeats.split.ascending * steps + repeats.split.rotated * rotated
            moves[at][cluster] = size * unit(epsilon, order) * pattern / count
    return moves


def _are_apart(values: Any) -> bool:
    """A quick test for the values of one small matrix, which are sorted."""
    if values.ndim != 1 or not 0 < len(values) < 16 or values.dtype != np.float64:
        return False
    listed = values.tolist()
    least = 1e-3 * max(abs(listed[0]), abs(listed[-1]))
    return abs(listed[-1]) > least and all(abs(a - b) > least for a, b in itertools.pairwise(listed))


def _reordered(vectors: Any, places: Any) -> Any:
    result = vectors.copy()
    result[..., : places.shape[-1]] = np.take_along_axis(vectors, places[..., None, :], -1)
    return result


def split_eigenpairs(w: Any, v: Any, order: int, has_vectors: bool) -> tuple[Any, Any]:
    """Eigenvalues and eigenvectors for a derivative of this order. Real values stay in ascending order."""
    if not order or _are_apart(w) or (moves := _moves(w, order, has_vectors, False)) is None:
        return w.copy(), v.copy()
    w = (w + moves).astype(w.dtype)
    if w.dtype.kind == "c":
        return w, v.copy()
    places = np.argsort(w)
    return np.take_along_axis(w, places, -1), _reordered(v, places)


def split_singular_factors(u: Any, s: Any, v: Any, order: int, has_vectors: bool) -> tuple[Any, Any, Any]:
    """The same for singular values, which stay positive and in descending order."""
    if not order or _are_apart(s) or (moves := _moves(s, order, has_vectors, u.shape[-2] != v.shape[-2])) is None:
        return u.copy(), s.copy(), v.copy()
    s, u = (s + moves).astype(s.dtype), u.copy()
    u[..., : s.shape[-1]] *= np.where(s < 0, -1, 1)[..., None, :]
    places = np.argsort(-np.abs(s))
    return _reordered(u, places), np.take_along_axis(np.abs(s), places, -1), _reordered(v, places)
