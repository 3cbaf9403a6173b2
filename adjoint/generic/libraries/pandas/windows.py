"""The compiled statistics of `rolling` and `expanding`."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.generic.core.calls import call
from adjoint.generic.core.recording import depth
from adjoint.generic.core.slots import attach, is_active, is_array, slots_of
from adjoint.generic.core.tables import handles_each
from adjoint.generic.libraries.pandas import segments as formulas
from adjoint.generic.libraries.pandas.calls import members, refuse_leaf
from adjoint.generic.libraries.pandas.elements import follows
from adjoint.generic.libraries.pandas.segments import LongWindows, Segments, adopt

_WINDOWS = "_libs.window.aggregations"
# The most positions that windows list at once, and the most that they list on average if they need not.
_MOST_LISTED, _LONGEST_LISTED = 1 << 20, 32


def _ranges(start: Any, end: Any, *inputs: Any) -> LongWindows:
    """The windows, without the positions at which an input is missing."""
    positions = np.flatnonzero(~np.isnan(inputs).any(0))
    return LongWindows(positions, np.searchsorted(positions, start), np.searchsorted(positions, np.maximum(start, end)))


def _listed(windows: LongWindows, rows: Any = slice(None)) -> Segments:
    sizes, count = windows.sizes[rows], len(windows.sizes)
    places = np.arange(sizes.sum()) + np.repeat(windows.ends[rows] - np.cumsum(sizes), sizes)
    return Segments(np.repeat(np.arange(count)[rows], sizes), windows.positions[places], count)


def _in_parts(windows: LongWindows) -> Iterator[Segments]:
    step = max(_MOST_LISTED // windows.sizes.max(initial=1), 1)
    return (_listed(windows, slice(first, first + step)) for first in range(0, len(windows.sizes), step))


def _for_sums(start: Any, end: Any, *inputs: Any) -> Any:
    windows = _ranges(start, end, *inputs)
    return windows if windows.sizes.sum() > _LONGEST_LISTED * len(start) else _listed(windows)


def _summed(formula: Any, out: Any, x: Any, start: Any, end: Any, minp: int) -> None:
    adopt(out, call(formula, _for_sums(start, end, x), x), x)


def _moment(formula: Any, out: Any, x: Any, start: Any, end: Any, minp: int) -> None:
    adopt(out, call(formula, _listed(_ranges(start, end, x)), x))


follows(_WINDOWS, "roll_sum")(functools.partial(_summed, formulas.total))
follows(_WINDOWS, "roll_mean")(functools.partial(_summed, formulas.mean))
follows(_WINDOWS, "roll_skew")(functools.partial(_moment, formulas.skewness))
follows(_WINDOWS, "roll_kurt")(functools.partial(_moment, formulas.kurtosis))


@follows(_WINDOWS, "roll_cov")
def _covariance(out: Any, x: Any, y: Any, start: Any, end: Any, minp: int, ddof: int = 1) -> None:
    # A variance of 0 is a minimum. The infinite slope of its root must not reach sums that other windows share.
    is_flat = out == 0 if x is y and depth() == 1 else None
    adopt(out, call(formulas.covariance, _for_sums(start, end, x, y), x, y, ddof), x, y, constant=is_flat)


follows(_WINDOWS, "roll_var")(lambda out, x, *args, **kwargs: _covariance(out, x, x, *args, **kwargs))


@follows(_WINDOWS, "roll_corr")
def _correlation(out: Any, x: Any, y: Any, start: Any, end: Any, minp: int) -> None:
    adopt(out, call(formulas.correlation, _for_sums(start, end, x, y), x, y))


@follows(_WINDOWS, "roll_max roll_min")
def _extremum(out: Any, x: Any, start: Any, end: Any, minp: int) -> None:
    formulas.link_equal(out, _in_parts(_ranges(start, end, x)), x)


@follows(_WINDOWS, "roll_quantile roll_median_c")
def _quantile(
    out: Any, x: Any, start: Any, end: Any, minp: int, quantile: float = 0.5, interpolation: str = "linear"
) -> None:
    if is_active(quantile):
        refuse_leaf()
    formulas.link_quantile(out, _in_parts(_ranges(start, end, x)), x, quantile, interpolation)


@handles_each(*members(_WINDOWS, "roll_first roll_last"))
def _chooser(function: Any) -> Any:
    def choose(x: Any, *window: Any) -> Any:
        slots = function(np.where(np.isnan(x), np.nan, slots_of(x)), *window) if is_active(x) else None
        return attach(function(x, *window), slots)

    return choose


@handles_each(*members(_WINDOWS, "roll_apply"))
def _applier(roll_apply: Any) -> Any:
    def apply(x: Any, *window: Any, function: Any, **options: Any) -> Any:
        results = [math.nan]

        def numbered(*args: Any, **kwargs: Any) -> int:
            results.append(call(float, call(function, *args, **kwargs)))
            return len(results) - 1

        numbers = roll_apply(call(np.ascontiguousarray, x) if is_array(x) else x, *window, numbered, **options)
        return call(np.take, call(np.array, results), np.nan_to_num(numbers).astype(int))

    return apply


def _weighted(is_mean: bool, out: Any, x: Any, weights: Any, minp: int) -> Any:
    out, ends = np.asarray(out), np.arange(len(x)) + 1
    segments = _listed(_ranges(ends - len(weights), ends, x))
    terms = call(np.take, weights, segments.positions - segments.rows + len(weights) - 1)
    adopt(out, call(_weighted_total, segments, x, terms, is_mean), x)
    return out


def _weighted_total(segments: Segments, x: Any, weights: Any, is_mean: bool) -> Any:
    return segments.total(weights * x[segments.positions]) / (segments.total(weights) if is_mean else 1.0)


follows(_WINDOWS, "roll_weighted_sum")(functools.partial(_weighted, False))
follows(_WINDOWS, "roll_weighted_mean")(functools.partial(_weighted, True))
