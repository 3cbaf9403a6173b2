"""The compiled statistics of `groupby` and `resample`, and those of whole columns."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from adjoint.generic.core.calls import call
from adjoint.generic.core.slots import attach, is_active
from adjoint.generic.core.tables import handles_each, kernels
from adjoint.generic.libraries.pandas import segments as formulas
from adjoint.generic.libraries.pandas.calls import members, refuse_leaf
from adjoint.generic.libraries.pandas.elements import follows, slots_or_zeros
from adjoint.generic.libraries.pandas.segments import Segments, adopt

_GROUPBY = "_libs.groupby"


def _grouped(values: Any, labels: Any, count: int, mask: Any) -> tuple[Segments, Any]:
    """A segment for each group and column of a table, without what is missing, and the table as a flat array."""
    if values.dtype.kind != "f":
        refuse_leaf()
    is_present = (labels >= 0)[:, None] & ~np.isnan(values) & (True if mask is None else ~mask.astype(bool))
    rows, columns = np.nonzero(is_present)
    width = values.shape[1]
    groups = labels[rows] * width + columns
    order = np.argsort(groups, kind="stable")
    return Segments(groups[order], (rows * width + columns)[order], count * width), call(np.ravel, values)


def _aggregate(formula: Any, _: None, out: Any, counts: Any, values: Any, labels: Any, **options: Any) -> None:
    segments, x = _grouped(values, labels, len(out), options.get("mask"))
    adopt(out, call(formula, segments, x, options), x, constant=options.get("result_mask"))


def _spread(segments: Segments, x: Any, options: dict[str, Any]) -> Any:
    variance, name = formulas.covariance(segments, x, x, options.get("ddof", 1)), options.get("name", "var")
    return variance if name == "var" else np.sqrt(variance / segments.sizes if name == "sem" else variance)


def _product(segments: Segments, x: Any, options: dict[str, Any]) -> Any:
    products = np.concatenate([np.ones(1), formulas.running_products(segments, x)])
    return products[np.where(segments.sizes, np.cumsum(segments.sizes), 0)]


for _name, _formula in {
    "group_sum": lambda segments, x, _: formulas.total(segments, x),
    "group_mean": lambda segments, x, _: formulas.mean(segments, x),
    "group_skew": lambda segments, x, _: formulas.skewness(segments, x),
    "group_kurt": lambda segments, x, _: formulas.kurtosis(segments, x),
    "group_var": _spread,
    "group_prod": _product,
}.items():
    follows(_GROUPBY, _name)(functools.partial(_aggregate, _formula))


@follows(_GROUPBY, "group_max group_min")
def _extremum(_: None, out: Any, counts: Any, values: Any, labels: Any, **options: Any) -> None:
    segments, x = _grouped(values, labels, len(out), options.get("mask"))
    formulas.link_equal(out, [segments], x)


@follows(_GROUPBY, "group_median_float64")
def _median(_: None, out: Any, counts: Any, values: Any, labels: Any, **options: Any) -> None:
    segments, x = _grouped(values, labels, len(out), options.get("mask"))
    formulas.link_quantile(out, [segments], x, 0.5, "linear")


@follows(_GROUPBY, "group_quantile")
def _quantile(_: None, out: Any, values: Any, labels: Any, mask: Any, qs: Any, **options: Any) -> None:
    if is_active(qs):
        refuse_leaf()
    groups = np.full(len(values), -1)
    for group, (start, end) in enumerate(zip(options["starts"], options["ends"])):
        groups[start:end] = group
    segments, x = _grouped(values[:, None], groups, len(out), mask[:, None])
    for k, q in enumerate(qs):
        formulas.link_quantile(out[:, k], [segments], x, q, options["interpolation"])


def _end(is_last: bool, _: None, out: Any, counts: Any, values: Any, labels: Any, **options: Any) -> None:
    if values.dtype != object:
        segments, x = _grouped(values, labels, len(out), options.get("mask"))
        places = np.cumsum(segments.sizes) - (1 if is_last else segments.sizes)
        slots = np.append(slots_or_zeros(x)[segments.positions], 0)[places]
        attach(out, np.where((segments.sizes > 0) & ~np.isnan(out.ravel()), slots, 0).reshape(out.shape))


follows(_GROUPBY, "group_nth")(functools.partial(_end, False))
follows(_GROUPBY, "group_last")(functools.partial(_end, True))


@follows(_GROUPBY, "group_ohlc")
def _open_high_low_close(_: None, out: Any, counts: Any, values: Any, labels: Any, **options: Any) -> None:
    for k, derive in enumerate([functools.partial(_end, False), _extremum, _extremum, functools.partial(_end, True)]):
        derive(None, out[:, k : k + 1], counts, values, labels, **options)


@handles_each(*members("core.groupby.ops:BaseGrouper", "_reduceat_aggregate"))
def _shortcut(function: Any) -> Any:
    """None sends pandas on to the functions above, whose derivatives need no loop over the groups."""
    return lambda self, values, *args: None if is_active(values) else function(self, values, *args)


# Running statistics


def _running(find_slots: Any, _: None, out: Any, values: Any, labels: Any, ngroups: int, **options: Any) -> None:
    segments, x = _grouped(values, labels, ngroups, options.get("mask"))
    slots, results = np.zeros(out.size), out.ravel()[segments.positions]
    slots[segments.positions] = np.where(np.isnan(results), 0, find_slots(segments, x, results))
    attach(out, slots.reshape(out.shape))


def _sum_slots(segments: Segments, x: Any, results: Any) -> Any:
    targets = kernels.new_slots(results)
    earlier = np.where(np.diff(segments.rows, prepend=-1), 0, np.roll(targets, 1))
    kernels.link(targets[:, None], np.column_stack([earlier, slots_or_zeros(x)[segments.positions]]), 1.0)
    return targets


def _record_slots(segments: Segments, x: Any, results: Any) -> Any:
    latest = np.maximum.accumulate(np.where(x[segments.positions] == results, np.arange(len(results)), 0))
    return slots_or_zeros(x)[segments.positions[latest]]


follows(_GROUPBY, "group_cumsum")(functools.partial(_running, _sum_slots))
follows(_GROUPBY, "group_cummax group_cummin")(functools.partial(_running, _record_slots))
follows(_GROUPBY, "group_cumprod")(
    functools.partial(_running, lambda segments, x, _: slots_or_zeros(call(formulas.running_products, segments, x)))
)


# Whole columns


def _along_axis(formula: Any, out: Any, values: Any, axis: int, skipna: bool, mask: Any) -> None:
    values, mask = (values.T, mask if mask is None else mask.T) if axis else (values, mask)
    adopt(out, call(formula, *_grouped(values, np.zeros(len(values), int), 1, mask)))


def _of_all(formula: Any, out: Any, values: Any, skipna: bool, mask: Any) -> None:
    _along_axis(formula, out, values[:, None], 0, skipna, mask if mask is None else mask[:, None])


for _name, _statistic in {"skew": formulas.skewness, "kurt": formulas.kurtosis}.items():
    follows("_libs.algos", f"axis_{_name}")(functools.partial(_along_axis, _statistic))
    follows("_libs.algos", f"scalar_{_name}")(functools.partial(_of_all, _statistic))


@follows("_libs.algos", "nancorr")
def _correlations(out: Any, table: Any, cov: bool = False, minp: Any = None) -> None:
    is_present = np.isfinite(table)
    centers = np.where(is_present, table, 0).sum(0) / is_present.sum(0)
    adopt(out, call(_pairwise, table, centers, is_present, cov), table)


def _pairwise(table: Any, centers: Any, is_present: Any, is_covariance: bool) -> Any:
    """Each pair of columns is compared in the rows that both have."""
    deviations, counted = np.where(is_present, table - centers, 0.0), is_present.astype(float)
    n, sums = counted.T @ counted, deviations.T @ counted
    products = deviations.T @ deviations - sums * sums.T / n
    if is_covariance:
        return products / (n - 1)
    squares = (deviations**2).T @ counted - sums**2 / n
    return products / np.sqrt(squares * squares.T)
