"""The compiled statistics of `ewm`, as linear recurrences.

`com`, which pandas derives from `alpha`, `span` or `halflife`, may be active too.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.generic.core.calls import call, rewritten
from adjoint.generic.core.recording import depth
from adjoint.generic.core.tables import handles, kernels
from adjoint.generic.libraries.pandas.elements import follows, slots_or_zeros
from adjoint.generic.libraries.pandas.segments import adopt


def _recurrence(factors: Any, terms: Any) -> Any:
    """`y[k] = factors[k] * y[k - 1] + terms[k]`, from 0. Each round doubles the number of terms in a sum."""
    step = 1
    while step < len(terms):
        terms = np.concatenate([terms[:step], terms[step:] + factors[step:] * terms[:-step]])
        factors, step = np.concatenate([factors[:step], factors[step:] * factors[:-step]]), 2 * step
    return terms


def _previous(y: Any) -> Any:
    return np.concatenate([np.zeros(1), y])[:-1]


@handles(_recurrence)
def _linked_recurrence(factors: Any, terms: Any) -> Any:
    """A first derivative needs only three edges for each element."""
    if depth() > 1:
        return rewritten(_recurrence)(factors, terms)  # type: ignore[arg-type]
    y = _recurrence(factors, terms).copy()
    targets = kernels.new_slots(y)
    sources = np.column_stack([_previous(targets), slots_or_zeros(factors), slots_or_zeros(terms)])
    kernels.link(targets[:, None], sources, np.column_stack([factors, _previous(y), np.ones(len(y))]))
    return y


def _shares(is_present: Any, com: float, adjust: bool, ignore_na: bool, gaps: Any) -> Any:
    """For each observation, its part of the weight of all so far. `gaps` are the times between rows."""
    steps = np.ones(len(is_present)) if gaps is None else np.concatenate([np.ones(1), gaps[: len(is_present) - 1]])
    ages = steps[is_present] if ignore_na else np.diff(np.cumsum(steps)[is_present], prepend=0.0)
    decay = com / (1 + com)
    past = np.where(np.arange(len(ages)) > 0, decay**ages, 0.0)
    if adjust:
        return 1 / _recurrence(past, np.ones(len(past)))
    own = 1 - (decay if gaps is None else past)
    return own / (past + own)


def _at_each_row(observed: Any, is_present: Any) -> Any:
    return np.concatenate([np.zeros(1), observed])[np.cumsum(is_present)]


def _means(x: Any, com: float, adjust: bool, ignore_na: bool, gaps: Any) -> Any:
    is_present = ~np.isnan(x)
    shares = _shares(is_present, com, adjust, ignore_na, gaps)
    return _at_each_row(_recurrence(1 - shares, shares * x[is_present]), is_present)


def _sums(x: Any, com: float, ignore_na: bool) -> Any:
    return _recurrence(np.where(np.isnan(x) & ignore_na, 1.0, com / (1 + com)), np.where(np.isnan(x), 0.0, x))


def _covariances(x: Any, y: Any, com: float, adjust: bool, ignore_na: bool, bias: bool) -> Any:
    is_present = ~np.isnan(x) & ~np.isnan(y)
    shares = _shares(is_present, com, adjust, ignore_na, None)
    kept = 1 - shares
    a, b = (z - _previous(_recurrence(kept, shares * z)) for z in (x[is_present], y[is_present]))
    covariances = _recurrence(kept, kept * shares * a * b)
    return _at_each_row(covariances if bias else covariances / (1 - _recurrence(kept**2, shares**2)), is_present)


@follows("_libs.window.aggregations", "ewm")
def _average(
    out: Any, x: Any, start: Any, end: Any, minp: int, com: float, adjust: bool, ignore_na: bool, deltas: Any = None,
    normalize: bool = True,
) -> None:  # fmt: skip
    for first, last in zip(start, end):
        if normalize:
            found = call(_means, x[first:last], com, adjust, ignore_na, None if deltas is None else deltas[first:])
        else:
            found = call(_sums, x[first:last], com, ignore_na)
        adopt(out[first:last], found, x[first:last])


@follows("_libs.window.aggregations", "ewmcov")
def _covariance(out: Any, x: Any, start: Any, end: Any, minp: int, y: Any, *args: Any, **kwargs: Any) -> None:
    for rows in map(slice, start, end):
        adopt(out[rows], call(_covariances, x[rows], y[rows], *args, **kwargs), x[rows], y[rows])
