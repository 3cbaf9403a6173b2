"""Direct rules for sums, extrema, moments, norms and running totals."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.generic.core.partials import is_inexact
from adjoint.generic.core.slots import attach, is_wide, slots_now, slots_of, unused_slots
from adjoint.generic.core.tables import kernels
from adjoint.generic.core.ties import is_watching, note_parting, note_vanishing_norms
from adjoint.generic.numpy.direct import links

_ADD: Any = np.add.reduce


def _spread(reduced: Any, array: Any, axis: Any) -> Any:
    """The result of a reduction, or its slots, with the axes that make it broadcast against the array."""
    if type(reduced) is not np.ndarray or reduced.ndim == np.ndim(array):
        return reduced
    shape = list(array.shape)
    for k in axis if type(axis) is tuple else (axis,):
        shape[k] = 1
    return reduced.reshape(shape)


def _link_reduced(result: Any, slots: Any, array: Any, axis: Any, weights: Any) -> None:
    kernels.link(_spread(kernels.new_slots(result), array, axis), slots, weights)


def _is_not_empty(array: Any, *others: Any, **options: Any) -> bool:
    return type(array) is np.ndarray and array.size > 0


@links(np.sum, np.ndarray.sum)
def _sum(result: Any, slots: Any, a: Any, axis: Any = None, *, keepdims: Any = False) -> None:
    _link_reduced(result, slots, a, axis, 1.0)


@links(np.mean, np.ndarray.mean, covers=_is_not_empty)
def _mean(result: Any, slots: Any, a: Any, axis: Any = None, *, keepdims: Any = False) -> None:
    _link_reduced(result, slots, a, axis, result.size / a.size)


@links(np.max, np.amax, np.ndarray.max, covers=_is_not_empty)
def _maximum(result: Any, slots: Any, a: Any, axis: Any = None, *, keepdims: Any = False) -> None:
    _link_extremum(result, slots, a, axis, keepdims, 1.0)


@links(np.min, np.amin, np.ndarray.min, covers=_is_not_empty)
def _minimum(result: Any, slots: Any, a: Any, axis: Any = None, *, keepdims: Any = False) -> None:
    _link_extremum(result, slots, a, axis, keepdims, -1.0)


def _link_extremum(result: Any, slots: Any, a: Any, axis: Any, keepdims: Any, sign: float) -> None:
    """Equal elements share the derivative."""
    chosen = ((a == _spread(result, a, axis)) | (a != a)).astype(float)
    counts = _ADD(chosen, axis, None, None, True)
    if counts.max() == 1:
        attach(result, _ADD(chosen * slots, axis, None, None, keepdims))
        return
    targets = _spread(kernels.new_slots(result), a, axis)
    kernels.link(targets, slots, chosen / counts)
    if (is_tied := (chosen * slots != 0) & (counts > 1)).any():
        note_parting(targets, targets, slots, is_tied, sign)


def _deviations(result: Any, a: Any, axis: Any, ddof: Any) -> Any:
    """Half the partial derivatives of a variance."""
    count = a.size // result.size
    return (a - _ADD(a, axis, float, None, True) / count) / (count - ddof)


def _note_evenness(deviation: Any, result: Any, slots: Any, a: Any, axis: Any) -> None:
    """A spread that vanishes has no slope to show that equal elements move apart."""
    if is_watching() and np.any(is_even := _spread(deviation <= 1e-13 * np.abs(a).max(), a, axis)):
        means = unused_slots(np.shape(is_even))
        kernels.link(means, slots, result.size / a.size)
        note_parting(_spread(slots_of(result), a, axis), means, slots, is_even, 1.0)


def _has_freedom(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> bool:
    if not _is_not_empty(a) or ddof and type(axis) is tuple:
        return False
    return bool(not ddof or len(_lanes(a, axis)) > ddof)


@links(np.var, np.ndarray.var, curved=True, covers=_has_freedom)
def _variance(result: Any, slots: Any, a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> None:
    with np.errstate(all="ignore"):
        _link_reduced(result, slots, a, axis, 2 * _deviations(result, a, axis, ddof))
    _note_evenness(np.sqrt(result), result, slots, a, axis)


def _over(numerator: Any, length: Any) -> Any:
    """A quotient that is 0 where a length is, as the derivative of `abs` is."""
    if type(length) is not np.ndarray and 1e-300 < float(length) < 1e300:
        return numerator / float(length)
    with np.errstate(all="ignore"):
        return np.where(length == 0, 0.0, numerator / length)


@links(np.std, np.ndarray.std, curved=True, covers=_has_freedom)
def _deviation(result: Any, slots: Any, a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> None:
    with np.errstate(all="ignore"):
        _link_reduced(result, slots, a, axis, _over(_deviations(result, a, axis, ddof), _spread(result, a, axis)))
    _note_evenness(result, result, slots, a, axis)


def _is_euclidean(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> bool:
    return ord is None or ord == 2 and (np.ndim(x) == 1 or type(axis) is int)


@links(np.linalg.norm, curved=True, covers=_is_euclidean)
def _norm(result: Any, slots: Any, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> None:
    _link_reduced(result, slots, x, axis, _over(x, spread := _spread(result, x, axis)))
    note_vanishing_norms(result, slots, np.shape(spread))


def _lanes(array: Any, axis: Any) -> Any:
    """An array with the axis along which something runs first."""
    return np.ravel(array) if axis is None else array.swapaxes(0, axis)


def _is_along_one_axis(a: Any, axis: Any = None, **options: Any) -> bool:
    return _is_not_empty(a) and a.ndim > 0 and type(axis) is not tuple


@links(np.cumsum, np.ndarray.cumsum, covers=_is_along_one_axis)
def _running_sum(result: Any, slots: Any, a: Any, axis: Any = None) -> None:
    targets = _lanes(kernels.new_slots(result), axis)
    kernels.link(targets, _lanes(slots, axis), 1.0)
    kernels.link(targets[1:], targets[:-1], 1.0)


def _link_products(targets: Any, slots: Any, factors: Any) -> None:
    """Link the running products along the first axis. No quotient is taken, so zeros need no care."""
    before = np.ones(factors.shape)
    with np.errstate(all="ignore"):
        np.multiply.accumulate(factors[:-1], 0, float, before[1:])
    kernels.link(targets, slots, before)
    kernels.link(targets[1:], targets[:-1], factors[1:])


@links(np.cumprod, np.ndarray.cumprod, curved=True, covers=_is_along_one_axis)
def _running_product(result: Any, slots: Any, a: Any, axis: Any = None) -> None:
    _link_products(_lanes(kernels.new_slots(result), axis), _lanes(slots, axis), _lanes(a, axis))


@links(np.prod, np.ndarray.prod, curved=True, covers=_is_along_one_axis)
def _product(result: Any, slots: Any, a: Any, axis: Any = None, *, keepdims: Any = False) -> None:
    running = unused_slots((factors := _lanes(a, axis)).shape)
    _link_products(running, _lanes(slots, axis), factors)
    _link_reduced(result, running[-1] if axis is None else running[-1:].swapaxes(0, axis), a, axis, 1.0)


def total(array: Any, axis: Any, keepdims: bool) -> Any:
    """The sum of a plain array of any numbers."""
    result = _ADD(array, axis, None, None, keepdims)
    if (slots := kernels.array_slots(array)) is not None:
        _link_reduced(result, slots, array, axis, 1.0)
    return result


def _add_at(ufunc: Any, array: Any, indices: Any, values: Any) -> Any:
    sources = slots_now(values)
    ufunc.at(array, indices, values)
    if (own := kernels.array_slots(array, True)) is not None:
        old = np.array(own[indices])
        own[indices] = offered = unused_slots(old.shape, old.dtype.kind == "c")
        # Of the slots that were offered to an element, it has taken one.
        targets = np.asarray(own[indices])
        kernels.link(targets, old, (targets == offered).astype(float))
        kernels.link(targets, sources, 1.0 if ufunc is np.add else -1.0)
    return array


def _add_segments(array: Any, indices: Any, axis: Any) -> Any:
    result = np.add.reduceat(array, indices, axis)
    starts = np.asarray(indices, np.intp)
    sizes = np.maximum(np.diff(starts, append=array.shape[axis]), 1)
    rows = np.repeat(np.arange(len(starts)), sizes)
    positions = np.arange(len(rows)) + (starts + sizes - np.cumsum(sizes))[rows]
    if (slots := kernels.array_slots(array)) is not None:
        kernels.link(kernels.new_slots(result).take(rows, axis), slots.take(positions, axis), 1.0)
    return result


# The methods of arrays that do what these methods of ufuncs do.
_METHODS = {
    (np.multiply, "reduce"): "prod", (np.maximum, "reduce"): "max", (np.minimum, "reduce"): "min",
    (np.add, "accumulate"): "cumsum", (np.multiply, "accumulate"): "cumprod",
}  # fmt: skip


def by_ufunc(ufunc: Any, method: str, array: Any, /, *others: Any, axis: Any = 0, **options: Any) -> Any:
    """What a method of a ufunc gives, or None if no direct rule covers the call."""
    if type(array) is not np.ndarray or not array.ndim or not is_inexact(array):
        return None
    if method == "at":
        return _add_at(ufunc, array, *others) if ufunc in (np.add, np.subtract) and is_wide(array) else None
    keepdims = bool(options.pop("keepdims", False))
    if options.pop("where", True) is not True or any(value is not None for value in options.values()):
        return None
    if ufunc is np.add and method == "reduce":
        return total(array, axis, keepdims)
    if ufunc is np.add and method == "reduceat":
        return _add_segments(array, others[0], axis)
    if (name := _METHODS.get((ufunc, method))) is None:
        return None
    return kernels.method(array, name)(axis, **{"keepdims": True} if keepdims else {})
