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
from adjoint.generic.solvers.linearization import Segment
from adjoint.support.errors import AdjointError

# A constant matrix: the array of its diagonal blocks, or what multiplies a vector by it (with False, by its transpose).
Operator = Any

LARGEST_DENSE, _LARGEST_LINKED = 400, 64
_WORST_CONDITION = 1e14
_TOLERANCE, _LOOSEST_TOLERANCE = 1e-12, 1e-8
# The numbers of vectors that GMRES keeps at first and at most, and the room that those may take.
_FIRST_BASIS, _LONGEST_BASIS, _BASIS_BYTES = 60, 2000, 1 << 29


def inverted(blocks: Any) -> Any:
    """The inverses of matrices. NaN stands for one that is singular in whatever units its rows and columns have."""
    try:
        inverse = 1 / blocks if blocks.shape[-1] == 1 else np.linalg.inv(blocks)
    except np.linalg.LinAlgError:
        return np.concatenate([inverted(block[None]) for block in blocks]) if len(blocks) > 1 else blocks * np.nan
    inverse[~(np.abs(inverse * blocks.transpose(0, 2, 1)).sum((1, 2)) < _WORST_CONDITION)] = np.nan
    return inverse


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


class LargeInverse:
    """The inverse of a segment's Jacobian J or, given a small matrix C that mixes equal parts of a vector, of 1 - C J.

    It solves by GMRES. Where that is slow and the program has SciPy, the segment's edges are factorized.
    """

    def __init__(self, segment: Segment, error: AdjointError, mixing: Any = None) -> None:
        self.segment, self.error, self.mixing = segment, error, mixing
        self.factors: Any = None

    def _multiply(self, vector: Any, forward: bool) -> Any:
        apply, mixing = self.segment.apply, self.mixing
        if mixing is None:
            return apply(vector, forward)
        if forward:
            return vector - (mixing @ apply(vector, True).reshape(len(mixing), -1)).ravel()
        return vector - apply((mixing.T @ vector.reshape(len(mixing), -1)).ravel(), False)

    def __call__(self, right: Any, forward: bool) -> Any:
        size, left = float(np.linalg.norm(right)), right
        if not 0 < size < np.inf:
            return right * size
        multiply = functools.partial(self._multiply, forward=forward)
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
                self.factorize()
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

    def factorize(self) -> None:
        """Every slot is an unknown, so the system is as sparse as the code. The inputs' rows state the outputs."""
        if self.segment.steps:
            return
        from scipy import sparse
        from scipy.sparse.linalg import splu

        segment, first = self.segment, self.segment.first_slot
        edges, count = segment.edges, segment.slots.stop - first
        every = np.arange(first, first + count)
        if self.mixing is None:
            every = np.setdiff1d(every, segment.inputs, assume_unique=True)
            stated = segment.inputs, segment.outputs, 1.0
        else:
            parts = len(self.mixing)
            stated = segment.inputs.reshape(parts, 1, -1), segment.outputs.reshape(parts, -1), -self.mixing[..., None]
        groups = (edges["target"], edges["source"], -edges["weight"]), (every, every, 1.0), stated
        rows, columns, entries = (
            np.concatenate(column, None) for column in zip(*(np.broadcast_arrays(*group) for group in groups))
        )
        rows, columns = rows - first, columns - first
        kept = (rows >= 0) & (columns >= 0) & np.isfinite(entries) & (entries != 0)
        try:
            self.factors = splu(sparse.csc_array((entries[kept], (rows[kept], columns[kept])), (count, count)))
        except RuntimeError:
            raise self.error from None


@dataclass(slots=True)
class _LinearStep:
    """The targets lose the product of an operator, or of its transpose, with the sources."""

    operator: Operator
    forward: bool
    sources: Any
    targets: Any

    def push(self, sweep: Sweep) -> None:
        self._pass(sweep, self.sources, self.targets, self.forward)

    def pull(self, sweep: Sweep) -> None:
        self._pass(sweep, self.targets, self.sources, not self.forward)

    def _pass(self, sweep: Sweep, start: Any, end: Any, forward: bool) -> None:
        if (given := sweep.read(start)) is not None:
            product = -self.operator(given, forward)
            if is_active(given):
                step = _LinearStep(self.operator, forward, slots_now(given), kernels.new_slots(product))
                thread.recording.add_step(step, 2 * given.nbytes)
            sweep.add(end, product)


def subtract_product(targets: Any, operator: Operator, sources: Any) -> None:
    """Record that some slots lose the product of an operator with others."""
    if sources is None:
        return
    size = 2 * targets.nbytes
    if type(operator) is np.ndarray:
        blocks = operator
        if blocks.shape[-1] <= _LARGEST_LINKED:
            kernels.link(targets.reshape(len(blocks), -1, 1), sources.reshape(len(blocks), 1, -1), -blocks)
            return
        operator, size = functools.partial(_block_product, blocks), size + blocks.nbytes
    thread.recording.add_step(_LinearStep(operator, True, sources.copy(), targets.copy()), size)


def _block_product(blocks: Any, vector: Any, forward: bool) -> Any:
    return ((blocks if forward else blocks.transpose(0, 2, 1)) @ vector.reshape(len(blocks), -1, 1)).ravel()
