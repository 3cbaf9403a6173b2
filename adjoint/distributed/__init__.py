"""`map_reduce` on Dask, as a differentiable operation.

Every derivative of a map and a reduction is another map and reduction, of functions that the workers derive
themselves. So two operations, a total and its pullback, are each other's rules, and serve every mode and order.
This package uses only what `adjoint` exports.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import adjoint as ad
from adjoint.support.extras import require

require("dask", extra="distributed")

from adjoint.distributed.jobs import Job  # noqa: E402

__all__ = ["map_reduce"]

Inputs = tuple[Any, ...]


def map_reduce(function: Callable[[Any], Any], data: Any, reduce: Callable[[Any, Any], Any] = operator.add) -> Any:
    """Apply `function` to each partition of `data`, and combine the results, in order, with an associative `reduce`.

    `data` is a Dask DataFrame, Array or Bag, or a list of futures, delayed values or plain values. It runs on the
    current Dask client, else on Dask's local scheduler. Both functions may capture active values.
    """
    if not (callable(function) and callable(reduce)):
        raise TypeError("map_reduce takes a function, then the data, and optionally a function that reduces")
    if isinstance(data, list | tuple) and ad.closure_convert(functools.partial(len, data))[1]:
        # Partitions that are active themselves travel with the captured values.
        function, data = functools.partial(_of_item, function, data), range(len(data))
    mapper, first = ad.closure_convert(function)
    reducer, second = ad.closure_convert(reduce)
    return _total(first + second, job=_start(mapper, reducer, len(first), data))


def _of_item(function: Callable[[Any], Any], items: Any, index: int) -> Any:
    return function(items[index])


_start = ad.opaque(Job.start, name="map_reduce")
_derived = ad.opaque(Job.derived)
_evaluate = ad.opaque(Job.total)
_pull_back = ad.opaque(Job.pull_back)
_confirm = ad.opaque(Job.confirm)
_note = ad.opaque(Job.note)


def _total_tangent(args: tuple[Inputs], tangents: tuple[Inputs], *, job: Job) -> Any:
    return _total(args[0] + tangents[0], job=_derived(job, "tangent"))


def _total_forward(inputs: Inputs, *, job: Job) -> Any:
    """A sum of real numbers gets its gradient on the same pass over the data."""
    if job.is_sum:
        value, gradient = _total(inputs, job=_derived(job, "gradient"))
    else:
        value, gradient = _total(inputs, job=job), None
    _note(job, ad.stop_gradient(value) if gradient is None else None)
    return value, (inputs, job, gradient, job.is_sum and isinstance(value, np.ndarray | np.number | complex))


def _total_reverse(saved: Any, seed: Any) -> tuple[Inputs]:
    inputs, job, gradient, is_sum_of_arrays = saved
    if gradient is not None:
        return (tuple([_times(seed, part) for part in gradient]),)
    if is_sum_of_arrays:
        # Each term of a sum has the seed of the whole. The gradient for that seed is the sum itself.
        _, gradient = _total((*inputs, seed), job=_derived(_derived(job, "paired"), "gradient"))
        _confirm(job, ad.stop_gradient(gradient[-1]))
        return (gradient[:-1],)
    return (_cotangents(inputs, seed, job=job),)


def _times(seed: Any, slope: Any) -> Any:
    """Zero times anything is zero."""
    with np.errstate(invalid="ignore"):
        product = seed * slope
    return np.where(np.isnan(product) & ((seed == 0) | (slope == 0)), 0.0, product)


@ad.custom_jvp(_total_tangent)
@ad.custom_vjp(_total_forward, _total_reverse)
def _total(inputs: Inputs, *, job: Job) -> Any:
    return _evaluate(job, inputs)


def _cotangents_tangent(args: tuple[Inputs, Any], tangents: tuple[Inputs, Any], *, job: Job) -> Any:
    (inputs, seed), (d_inputs, d_seed) = args, tangents
    found = _cotangents(inputs + d_inputs, (d_seed, seed), job=_derived(job, "tangent"))
    return found[len(inputs) :], found[: len(inputs)]


def _cotangents_forward(inputs: Inputs, seed: Any, *, job: Job) -> Any:
    return _cotangents(inputs, seed, job=job), (inputs, seed, job)


def _cotangents_reverse(saved: Any, direction: Inputs) -> tuple[Inputs, Any]:
    """Second derivatives are symmetric, so a cotangent of a cotangent can serve as a tangent."""
    inputs, seed, job = saved
    pushed = _derived(job, "tangent")
    found = _cotangents(inputs + direction, (None, seed), job=pushed)
    return found[: len(inputs)], _total(inputs + direction, job=pushed)[1]


@ad.custom_jvp(_cotangents_tangent)
@ad.custom_vjp(_cotangents_forward, _cotangents_reverse)
def _cotangents(inputs: Inputs, seed: Any, *, job: Job) -> Inputs:
    return _pull_back(job, inputs, seed)  # type: ignore[no-any-return]
