"""Solves linear systems with a residual's Jacobian, and records such a solve as a step."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from adjoint.generic.core.recording import Sweep, thread
from adjoint.generic.core.slots import is_active, slots_now
from adjoint.generic.core.tables import kernels
from adjoint.generic.solvers.linearization import Linearization, Segment
from adjoint.support.errors import AdjointError

# The product of a constant matrix, or with False of its transpose, with a vector.
Operator = Callable[[Any, bool], Any]

LARGEST_DENSE = 400
_WORST_CONDITION = 1e14
_TOLERANCE, _LOOSEST_TOLERANCE = 1e-12, 1e-8
# The numbers of vectors that GMRES keeps at first and at most, and the room that those may take.
_FIRST_BASIS, _LONGEST_BASIS, _BASIS_BYTES = 60, 2000, 1 << 29


def inverted(matrix: Any) -> Any:
    """The inverse, or None if the matrix is singular in whatever units its rows and columns are measured."""
    if len(matrix) == 1:
        return 1 / matrix if matrix[0, 0] and np.isfinite(matrix[0, 0]) else None
    try:
        inverse = np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return None
    return inverse if np.vdot(np.abs(inverse), np.abs(matrix.T)) < _WORST_CONDITION else None


def product_with(matrix: Any) -> Operator:
    return lambda vector, forward: matrix @ vector if forward else vector @ matrix


def _gmres(multiply: Callable[[Any], Any], right: Any, length: int, goal: float) -> Any:
    """The vector in a Krylov space of at most this dimension that leaves the least residual."""
    basis, triangle = np.empty((length + 1, len(right))), np.zeros((length, length))
    rotations: list[tuple[float, float]] = []
    rotated = [float(np.linalg.norm(right))]
    basis[0] = right / rotated[0]
    for k in range(length):
        vector, column = multiply(basis[k]), np.zeros(k + 1)
        # Orthogonalizing once loses the digits that a tight tolerance needs.
        for _ in range(2):
            column += (shares := basis[: k + 1] @ vector)
            vector -= shares @ basis[: k + 1]
        entries, rest = column.tolist(), float(np.linalg.norm(vector))
        for j, (cosine, sine) in enumerate(rotations):
            entries[j : j + 2] = (
                cosine * entries[j] + sine * entries[j + 1],
                cosine * entries[j + 1] - sine * entries[j],
            )
        if not (radius := float(np.hypot(entries[k], rest))) > 0:
            break
        rotations.append((entries[k] / radius, rest / radius))
        triangle[: k + 1, k] = *entries[:k], radius
        rotated[k:] = rotations[k][0] * rotated[k], -rotations[k][1] * rotated[k]
        if abs(rotated[-1]) <= goal:
            break
        basis[k + 1] = vector / rest
    count = len(rotations)
    return np.linalg.solve(triangle[:count, :count], rotated[:count]) @ basis[:count]


class _LargeInverse:
    """Solves by GMRES. Where that is slow and the program has SciPy, the segment's edges are factorized."""

    def __init__(self, segment: Segment, error: AdjointError) -> None:
        self.segment, self.error = segment, error
        self.factors: Any = None

    def __call__(self, right: Any, forward: bool) -> Any:
        size, left = float(np.linalg.norm(right)), right
        if not 0 < size < np.inf:
            return right * size
        multiply = functools.partial(self.segment.apply, forward=forward)
        longest = max(_FIRST_BASIS, min(_LONGEST_BASIS, _BASIS_BYTES // right.nbytes))
        found, length, remaining = np.zeros_like(right), _FIRST_BASIS, size
        while self.factors is None:
            found += _gmres(multiply, left, min(length, len(right)), _TOLERANCE * size)
            left = right - multiply(found)
            before, remaining = remaining, float(np.linalg.norm(left))
            is_slow = not remaining < 1e-3 * before
            if remaining <= (_LOOSEST_TOLERANCE if is_slow else 10 * _TOLERANCE) * size:
                return found
            if is_slow and "scipy" in sys.modules and not self.segment.steps:
                self._factorize()
            elif is_slow and length < longest:
                length = min(4 * length, longest)
            elif not remaining < 0.9 * before:
                raise self.error
        places = self.segment.inputs - self.segment.first_slot
        padded = np.zeros(self.factors.shape[0])
        padded[places] = right
        found = self.factors.solve(padded, "N" if forward else "T")[places]
        if not np.linalg.norm(right - multiply(found)) <= 1e-3 * size:
            raise self.error
        return found

    def _factorize(self) -> None:
        """Every slot is an unknown, so the system is as sparse as the code. The inputs' rows state the outputs."""
        from scipy import sparse
        from scipy.sparse.linalg import splu

        segment, first = self.segment, self.segment.first_slot
        edges, count = segment.edges, segment.slots.stop - first
        inner = np.setdiff1d(np.arange(first, first + count), segment.inputs, assume_unique=True)
        rows = np.concatenate([edges["target"], inner, segment.inputs]) - first
        columns = np.concatenate([edges["source"], inner, segment.outputs]) - first
        entries = np.concatenate([-edges["weight"], np.ones(count)])
        kept = (rows >= 0) & (columns >= 0) & np.isfinite(entries)
        try:
            self.factors = splu(sparse.csc_array((entries[kept], (rows[kept], columns[kept])), (count, count)))
        except RuntimeError:
            raise self.error from None


def inverse_of(linearization: Linearization, error: AdjointError) -> Operator:
    """The inverse of a square Jacobian. If there is none, this or a later product raises `error`."""
    if linearization.size > LARGEST_DENSE:
        return _LargeInverse(linearization.segment, error)
    if (inverse := inverted(linearization.dense()[0])) is None:
        raise error
    return product_with(inverse)


@dataclass(slots=True)
class _LinearStep:
    operator: Operator
    forward: bool
    sources: Any
    targets: Any

    def push(self, sweep: Sweep) -> None:
        if (tangent := sweep.read(self.sources)) is not None:
            sweep.add(self.targets, applied(self.operator, tangent, self.forward))

    def pull(self, sweep: Sweep) -> None:
        if (cotangent := sweep.read(self.targets)) is not None:
            sweep.add(self.sources, applied(self.operator, cotangent, not self.forward))


def applied(operator: Operator, vector: Any, forward: bool = True, value: Any = None) -> Any:
    """The product, with its derivatives. If `value` is given, a copy of it gets them, and no product is taken now."""
    result = operator(vector, forward) if value is None else value.copy()
    if is_active(vector):
        step = _LinearStep(operator, forward, slots_now(vector), kernels.new_slots(result))
        thread.recording.add_step(step, vector.nbytes + result.nbytes)
    return result
