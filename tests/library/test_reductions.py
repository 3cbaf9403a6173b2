"""Sums, extrema, moments and running totals."""

import numpy as np
from library.table import check_definition, check_raises, check_second_order, rows

import adjoint as ad


@rows("""
    t.sum(), np.sum(t, 1), t.sum((0, -1), keepdims=True), np.sum(x)
    o.sum(), e.sum(), em.sum(0), np.sum([x, y]), z.sum()
    np.sum(m, where=mask), np.sum(v, initial=x), np.sum(m, 0, out=w), np.sum(v, dtype=float), np.sum(m, ()), grid.sum(0)
    t.max(), np.max(t, 1), t.min((0, 2), keepdims=True)
    np.amin(x), np.max(e, initial=x), v.min(initial=y), np.ptp(m, 0)
    np.max(m, 1, where=mask, initial=0.0), np.mean(m, 1, where=mask), np.prod(v, where=mask, initial=x)
    t.mean(), np.mean(t, (0, 2)), m.mean(1, keepdims=True), np.mean(i) * x, np.mean([x, y]), z.mean()
    t.var(), np.var(m, 0, ddof=1), m.std(1, keepdims=True), np.std(z), np.std(v, ddof=two), np.var(v, ddof=np.int64(1))
    t.prod(), np.prod(m, 0), t.prod((0, 2), keepdims=True), e.prod(), np.prod(x), np.prod(m.shape), z.prod(), em.prod(0)
    np.cumsum(m), m.cumsum(1), np.cumprod(t, -2), e.cumsum(), np.nancumsum(v), np.cumsum(x), np.cumprod(v - v[1])
    np.add.reduce(m), np.maximum.reduce(m, 1), np.multiply.reduce(t, None), np.logaddexp.reduce(m), np.hypot.reduce(v)
    np.maximum.accumulate(long), np.subtract.accumulate(m, 1), np.subtract.outer(u, m), np.maximum.reduce([v, w])
    np.diff(v), np.diff(m, 2, 0), np.diff(mask), np.diff(v, prepend=x, append=u), np.diff(v, 0), np.ediff1d(m)
    np.any(m > 0.5), np.all(m > 0.2, 0), (v > x).any(), np.count_nonzero(grid, 1), np.all(e), np.count_nonzero(v)
    np.trace(a), m.trace(1), np.trace(t, 0, 1, 2)
    q = np.where(grid, np.nan, m); np.nansum(q), np.nanmean(q, 1), np.nanmax(q, 0), np.nanmin(q), np.nanstd(q, 1)
    np.sort(long), np.sort(m, 0), np.sort(t, None), np.sort(e), np.median(long), np.median(m, 1), np.median(t)
    v.sort(); m.sort(0); v * w, m
    np.quantile(long, y), np.percentile(m, [10, 55], axis=1), np.quantile(m, 1.0, 0, keepdims=True)
    np.average(m), np.average(m, 1, v), np.average(v, weights=w, returned=True), np.average(m, 0, m, keepdims=True)
    np.trapezoid(v), np.trapezoid(m, v), np.trapezoid(m, dx=x, axis=0), np.gradient(v, x), np.gradient(m, axis=1)
    np.gradient(m), np.gradient(v, np.cumsum(w))
    np.bincount(j, v), np.bincount(j, weights=v, minlength=5), np.bincount(j), np.cov(m), np.corrcoef(v, w)
    la.norm(m), la.norm(v - y, 1), la.norm(v, np.inf)
    la.norm(m, 3, 1, True), la.norm(z), la.norm(m, "fro"), la.norm(v, 0)
    la.norm(m, 1), la.norm(m, -np.inf), la.norm(m, 2), la.norm(t, "nuc", (2, 1), True), la.norm(e), la.norm([x, y])
""")
def test_values(row, backend):
    check_definition(row, backend)


@rows("""
    np.prod(v) + np.sum(np.cumprod(v) * np.sort(v)) + np.std(v) * np.max(v) + la.norm(v[i])
""")
def test_second_order(row, backend):
    check_second_order(row, backend)


@rows("""
    e.max()
    np.min(em, 0)
    m.sum(2)
    m.sum((0, 0))
    np.sum(m, 0, out=u)
    np.diff(v, -two)
    np.average(v, weights=w - w)
    np.bincount(i, v)
    la.norm(t, 2)
""")
def test_errors(row, backend):
    check_raises(row, backend)


def test_median_of_nothing_or_of_nan_is_nan(backend):
    for x in (np.zeros(0), np.array([1.0, np.nan, 2.0, 3.0])):
        assert np.isnan(ad.jvp(lambda x: np.median(x), (x,), (x,), backend=backend)[0])
