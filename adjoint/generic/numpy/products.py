"""Direct rules for products, differences, interpolation and the like."""

from __future__ import annotations

import math
import string
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from adjoint.generic.core.calls import call
from adjoint.generic.core.recording import depth, thread
from adjoint.generic.core.slots import attach, base_view, slots_of, unused_slots
from adjoint.generic.core.tables import HANDLERS, Elementwise, handles, handles_each, kernels
from adjoint.generic.core.ties import VANISHING
from adjoint.generic.numpy.conversion import as_array, filled
from adjoint.generic.numpy.definitions import with_slots_of, without_handler
from adjoint.generic.numpy.direct import links, real_operand

# A product with more terms than this, and than its operands have elements, is kept as a step.
MOST_TERMS = 4096


def _is_plain(array: Any) -> bool:
    return type(array) is np.ndarray and array.dtype.kind in "biufc"


def matrix_product(function: Any, a: Any, b: Any) -> Any:
    """The product of vectors and matrices, or None if it is large or these arguments need more care."""
    if not (_is_plain(a) and _is_plain(b) and 0 < a.ndim <= 2 and 0 < b.ndim <= 2):
        return None
    if a.size * (b.shape[1] if b.ndim == 2 else 1) > max(MOST_TERMS, a.size + b.size):
        return None
    result, left, right = function(a, b), kernels.array_slots(a), kernels.array_slots(b)
    if left is None and right is None:
        return result
    if a.ndim == b.ndim == 1 and a.size and (abs(result) <= VANISHING**2 or thread.recording.state.has_roots):
        # Single products see to squares that vanish.
        return with_slots_of(result, call(np.sum, kernels.mul(a, b)))
    targets = np.asarray(kernels.new_slots(result))
    # The axes are those of a's rows, the sum, and b's columns.
    targets, along_a = (targets[..., None, :], (..., None)) if b.ndim == 2 else (targets[..., None], (...,))
    kernels.link(targets, None if left is None else left[along_a], b)
    kernels.link(targets, right, a[along_a])
    return result


@handles_each(np.dot, np.ndarray.dot)
def _dot(function: Any) -> Any:
    general = without_handler(function)

    def handler(*args: Any, **kwargs: Any) -> Any:
        result = matrix_product(function, *args) if len(args) == 2 and not kwargs else None
        return general(*args, **kwargs) if result is None else result

    return Elementwise(function, "matmul", handler)


@links(np.outer, operands=2, curved=True)
def _outer(result: Any, left: Any, right: Any, a: Any, b: Any) -> None:
    targets = kernels.new_slots(result)
    kernels.link(targets, None if left is None else np.reshape(left, (-1, 1)), np.ravel(b))
    kernels.link(targets, None if right is None else np.ravel(right), np.reshape(a, (-1, 1)))


_NEXT, _PREVIOUS = np.array([1, 2, 0]), np.array([2, 0, 1])


@links(np.cross, operands=2, curved=True, covers=lambda a, b: np.shape(a)[-1:] == np.shape(b)[-1:] == (3,))
def _cross(result: Any, left: Any, right: Any, a: Any, b: Any) -> None:
    targets = kernels.new_slots(result)
    for slots, other, sign in ((left, b, 1.0), (right, a, -1.0)):
        if slots is not None:
            kernels.link(targets, slots.take(_NEXT, -1), sign * other.take(_PREVIOUS, -1))
            kernels.link(targets, slots.take(_PREVIOUS, -1), -sign * other.take(_NEXT, -1))


@links(np.diff, covers=lambda a, n=1, axis=-1: n == 1)
def _difference(result: Any, slots: Any, a: Any, n: int = 1, axis: int = -1) -> None:
    targets, slots = kernels.new_slots(result).swapaxes(0, axis), slots.swapaxes(0, axis)
    kernels.link(targets, slots[1:], 1.0)
    kernels.link(targets, slots[:-1], -1.0)


@links(np.clip, np.ndarray.clip, operands=3)
def _clip(result: Any, _a: Any, _low: Any, _high: Any, a: Any, low: Any, high: Any) -> None:
    attach(result, slots_of(clipped(a, low, high)))


def clipped(a: Any, low: Any, high: Any) -> Any:
    raised = a if low is None else kernels.callee(np.maximum)(a, low)
    return raised if high is None else kernels.callee(np.minimum)(raised, high)


@links(np.sort, covers=lambda a, axis=-1, **options: axis is not None)
def _sort(result: Any, slots: Any, a: Any, axis: int = -1, *, kind: Any = None) -> None:
    order = a.argsort(axis, "stable")
    attach(result, slots[order] if a.ndim == 1 else np.take_along_axis(slots, order, axis))


@links(np.bincount, operands=2)
def _bincount(result: Any, _: Any, slots: Any, x: Any, weights: Any, minlength: int = 0) -> None:
    kernels.link(kernels.new_slots(result)[x], slots, 1.0)


_by_position = HANDLERS[id(np.bincount)][1]
handles(np.bincount)(lambda x, /, weights=None, minlength=0: _by_position(x, weights, minlength))


def _has_intervals(x: Any, xp: Any, fp: Any) -> bool:
    """Whether the knots rise strictly, and every number is finite."""
    return (
        np.ndim(xp) == 1 and len(xp) > 1 and (xp[1:] > xp[:-1]).all() and all(np.isfinite(a).all() for a in (x, xp, fp))
    )


@links(np.interp, operands=3, curved=True, covers=_has_intervals)
def _interpolation(result: Any, points: Any, knots: Any, values: Any, x: Any, xp: Any, fp: Any) -> None:
    targets, xp, fp = kernels.new_slots(result), np.asarray(xp, float), np.asarray(fp, float)
    inside = np.minimum(np.maximum(x, xp[0]), xp[-1])
    low = xp[1:-1].searchsorted(inside, "right")
    width = xp[low + 1] - xp[low]
    share, slope = (inside - xp[low]) / width, (fp[low + 1] - fp[low]) / width * (inside == x)
    kernels.link(targets, points, slope)
    for slots, factor in ((values, 1.0), (knots, -slope)):
        if slots is not None:
            kernels.link(targets, slots[low], factor * (1 - share))
            kernels.link(targets, slots[low + 1], factor * share)


# Small real matrices. A larger one is kept as a step.


def _is_small(a: Any, b: Any = ()) -> bool:
    return np.ndim(a) == 2 and 0 < len(a) <= 12 and np.ndim(b) <= 2 and np.size(b) <= 144


def _link_solution(result: Any, left: Any, right: Any, inverse: Any) -> None:
    """`a @ result = b`, where `left` and `right` are the slots of `a` and `b`."""
    columns = result.reshape(len(inverse), -1)
    residuals = unused_slots(columns.shape)
    kernels.link(residuals, None if right is None else right.reshape(columns.shape), 1.0)
    kernels.link(residuals[:, None], None if left is None else left[..., None], -columns)
    kernels.link(kernels.new_slots(result).reshape(len(inverse), 1, -1), residuals, inverse[..., None])


@links(np.linalg.inv, curved=True, covers=_is_small)
def _inverse(result: Any, slots: Any, a: Any) -> None:
    _link_solution(result, slots, None, result)


@links(np.linalg.solve, operands=2, curved=True, covers=lambda a, b: _is_small(a, b) and np.size(b))
def _solution(result: Any, left: Any, right: Any, a: Any, b: Any) -> None:
    _link_solution(result, left, right, np.linalg.inv(np.asarray(a, float)))


@links(np.linalg.det, curved=True, covers=lambda a: _is_small(a) and 1e-30 < abs(np.linalg.det(a)) < 1e30)
def _determinant(result: Any, slots: Any, a: Any) -> None:
    kernels.link(kernels.new_slots(result), slots, result * np.linalg.inv(a).T)


# `einsum`

_by_definition = without_handler(np.einsum)


def _spelt(labels: Any) -> str:
    letters = string.ascii_uppercase + string.ascii_lowercase
    if not all(label is ... or 0 <= label < len(letters) for label in labels):
        raise ValueError(f"subscript is not within the valid range [0, {len(letters)})")
    return "".join("..." if label is ... else letters[label] for label in labels)


@handles(np.einsum)
def _einsum(*args: Any, **options: Any) -> Any:
    if len(args) > 1 and not isinstance(args[0], str | bytes):
        output = "->" + _spelt(args[-1]) if len(args) % 2 else ""
        args = ",".join(map(_spelt, args[1::2])) + output, *args[:-1:2]
    if options.get("dtype") is not None:
        args = args[0], *(filled(x.astype(options["dtype"]), x) for x in map(as_array, args[1:]))
        del options["dtype"]
    result = None if options or depth() > 1 or len(args) != 3 else _small_contraction(*args)
    return _by_definition(*args, **options) if result is None else result


def _small_contraction(subscripts: Any, a: Any, b: Any) -> Any:
    """`einsum` of two real arrays with an explicit output and no repeated label, or None."""
    if type(subscripts) is not str or real_operand(a) is not a or real_operand(b) is not b:
        return None
    terms = subscripts.replace(" ", "").replace("->", ",").split(",")
    if "->" not in subscripts or len(terms) != 3 or "." in subscripts or any(len({*t}) < len(t) for t in terms):
        return None
    lengths = dict(zip(terms[0], np.shape(a))) | dict(zip(terms[1], np.shape(b)))
    if math.prod(lengths.values()) > max(MOST_TERMS, np.size(a) + np.size(b)):
        return None

    def spread(array: Any, term: str) -> Any:
        """With an axis for each label, in one order."""
        array = np.asarray(array).transpose([term.index(label) for label in lengths if label in term])
        return array[(*(slice(None) if label in term else None for label in lengths), ...)]

    result, left, right = np.einsum(subscripts, a, b), slots_of(a), slots_of(b)
    if left is not None or right is not None:
        if {*terms[0]} == {*terms[1]} and (not np.all(result) or thread.recording.state.has_roots):
            return None
        targets = spread(kernels.new_slots(result), terms[2])
        kernels.link(targets, None if left is None else spread(left, terms[0]), spread(b, terms[1]))
        kernels.link(targets, None if right is None else spread(right, terms[1]), spread(a, terms[0]))
    return result


# The compiled functions to which NumPy's source comes down, where that runs for other classes of arrays.

_MODES = {0: "valid", 1: "same", 2: "full"}
_correlation = without_handler(np.correlate)


@handles_each(_multiarray_umath.correlate, _multiarray_umath.correlate2)
def _correlator(function: Any) -> Any:
    def handler(a: Any, v: Any, mode: Any = 0) -> Any:
        a, v = as_array(a), as_array(v)
        value, a, v = function(a, v, mode), base_view(a), base_view(v)
        if function is _multiarray_umath.correlate:
            # This one conjugates nothing, and takes the longer operand first.
            a, v = (a, call(np.conjugate, v)) if len(a) >= len(v) else (v, call(np.conjugate, a))
        return with_slots_of(value, _correlation(a, v, _MODES.get(mode, mode)))

    return handler
