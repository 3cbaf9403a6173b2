"""Statistics of groups and windows, for their derivatives. pandas computes the values.

A *segment* is a set of positions in a flat array. The formulas here run as generic code, and the result that pandas
gave takes over their slots.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from adjoint.generic.core.slots import attach, slots_of
from adjoint.generic.core.tables import handles, kernels, runs_as_is
from adjoint.generic.libraries.pandas.calls import refuse_leaf
from adjoint.generic.libraries.pandas.elements import slots_or_zeros


class Segments:
    """The segment `rows[k]` has the position `positions[k]`. The rows ascend."""

    def __init__(self, rows: Any, positions: Any, count: int) -> None:
        self.rows, self.positions, self.sizes = rows, positions, np.bincount(rows, minlength=count)

    def total(self, terms: Any) -> Any:
        """For each segment, the sum of its terms, which are in the order of `positions`."""
        return _sums(self.rows, terms, len(self.sizes))

    def centers(self, terms: Any) -> Any:
        """Near each term, a number that is the same throughout its segment."""
        return (np.bincount(self.rows, terms, len(self.sizes)) / self.sizes)[self.rows]


class LongWindows:
    """Like `Segments`, for ranges of `positions` that overlap too much to be listed."""

    def __init__(self, positions: Any, starts: Any, ends: Any) -> None:
        self.positions, self.starts, self.ends, self.sizes = positions, starts, ends, ends - starts

    def total(self, terms: Any) -> Any:
        sums = np.concatenate([np.zeros(1), np.cumsum(terms)])
        return sums[self.ends] - sums[self.starts]

    def centers(self, terms: Any) -> Any:
        return terms.mean()


# The formulas do not depend on the centers, which only keep digits from cancelling.
runs_as_is(Segments.centers, LongWindows.centers)


def _sums(rows: Any, terms: Any, count: int) -> Any:
    sums = np.bincount(rows, terms, count).astype(float)
    kernels.link(kernels.new_slots(sums)[rows], slots_of(terms), 1.0)
    return sums


handles(_sums)(_sums)


def adopt(out: Any, computed: Any, *inputs: Any, constant: Any = None) -> None:
    """Give pandas's result the slots of a formula's. If the two disagree, pandas means something else."""
    slots, computed = slots_or_zeros(computed).reshape(np.shape(out)), np.reshape(computed, np.shape(out))
    is_defined = ~np.isnan(out) & ~np.isnan(computed) & (True if constant is None else ~constant.astype(bool))
    size = max(np.abs(x).max(initial=0, where=np.isfinite(x)) for x in (np.asarray(out), *inputs))
    tolerance = 10 * np.finfo(np.result_type(out)).eps ** 0.5 * size + 1e-9
    if np.any(np.abs(out - computed) > tolerance, where=is_defined):
        refuse_leaf()
    attach(out, np.where(is_defined, slots, 0)[()])


def total(segments: Any, x: Any) -> Any:
    return segments.total(x[segments.positions])


def mean(segments: Any, x: Any) -> Any:
    return total(segments, x) / segments.sizes


def _deviations(segments: Any, x: Any) -> Any:
    terms = x[segments.positions]
    return terms - segments.centers(terms)


def covariance(segments: Any, x: Any, y: Any, ddof: int) -> Any:
    a, b, n = _deviations(segments, x), _deviations(segments, y), segments.sizes
    return (segments.total(a * b) - segments.total(a) * segments.total(b) / n) / (n - ddof)


def correlation(segments: Any, x: Any, y: Any) -> Any:
    return covariance(segments, x, y, 0) / np.sqrt(covariance(segments, x, x, 0) * covariance(segments, y, y, 0))


def _standardized_moment(segments: Segments, x: Any, order: int) -> Any:
    deviations = x[segments.positions] - mean(segments, x)[segments.rows]
    variance = segments.total(deviations**2) / segments.sizes
    return segments.total(deviations**order) / segments.sizes / variance ** (order / 2)


def skewness(segments: Segments, x: Any) -> Any:
    n = segments.sizes
    return np.sqrt(n * (n - 1)) / (n - 2) * _standardized_moment(segments, x, 3)


def kurtosis(segments: Segments, x: Any) -> Any:
    n = segments.sizes
    return (n - 1) / ((n - 2) * (n - 3)) * ((n + 1) * _standardized_moment(segments, x, 4) - 3 * (n - 1))


def running_products(segments: Segments, x: Any) -> Any:
    """In the order of `positions`. Each round doubles the number of factors."""
    terms, rows, step = x[segments.positions], segments.rows, 1
    while step < segments.sizes.max(initial=0):
        factors = np.where(rows[step:] == rows[:-step], terms[:-step], 1.0)
        terms, step = np.concatenate([terms[:step], terms[step:] * factors]), 2 * step
    return terms


# Statistics that choose elements are linear, so they are linked with no formula. `parts` have all the segments between
# them.


def link_equal(out: Any, parts: Iterable[Segments], x: Any) -> None:
    """For a maximum or minimum. Elements that tie share its derivative."""
    targets, sources = kernels.new_slots(out).ravel(), slots_or_zeros(x)
    for part in parts:
        is_chosen = x[part.positions] == out.ravel()[part.rows]
        rows = part.rows[is_chosen]
        kernels.link(targets[rows], sources[part.positions[is_chosen]], 1 / np.bincount(rows)[rows])


def link_quantile(out: Any, parts: Iterable[Segments], x: Any, q: float, interpolation: str) -> None:
    targets, sources = kernels.new_slots(out).ravel(), slots_or_zeros(x)
    for part in parts:
        ranked = part.positions[np.lexsort((x[part.positions], part.rows))]
        rows = np.flatnonzero((part.sizes > 0) & ~np.isnan(out.ravel()))
        whole, fraction = np.divmod(q * (part.sizes[rows] - 1), 1)
        place = (np.cumsum(part.sizes) - part.sizes)[rows] + whole.astype(int)
        low, high = ranked[place], ranked[place + (fraction > 0)]
        weight: Any = {"linear": fraction, "midpoint": 0.5}.get(interpolation, 1.0 * (out.ravel()[rows] != x[low]))
        kernels.link(targets[rows], sources[low], 1 - weight)
        kernels.link(targets[rows], sources[high], weight)
