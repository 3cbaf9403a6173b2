"""Keeps the slope and curvature at zero of the square of a root, a modulus or a norm. See `transform/squares.py`.

Each active root that is zero is remembered by its slot, and so is each multiple of one. The square of such a number
gets the slot of what was under the root.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from adjoint.generic.core.recording import thread
from adjoint.generic.core.slots import attach, base_view, copy_of, is_array, slots_of
from adjoint.generic.core.tables import kernels
from adjoint.runtime.derivatives.probes import probe

_MODULI = "absolute", "fabs", "hypot"
_SCALING = "multiply", "divide", "negative", "positive"
# The second derivative at zero of squares, and of even functions.
_CURVATURES = {"multiply": 2.0, "square": 2.0, "power": 2.0, "cos": -1.0, "cosh": 1.0}
# These give a root back, or start from zero with the slope 1.
_KEEPING = "add subtract minimum maximum sin tan sinh tanh arcsin arctan arcsinh arctanh".split()
_CONCERNED = frozenset([*_MODULI, *_SCALING, *_CURVATURES, *_KEEPING, "sqrt"])


class _Multiple(NamedTuple):
    """A number that is `factor * sqrt(radicand)`. The same root has the same `origin`, which are slots."""

    origin: tuple[Any, ...]
    radicand: Any
    factor: Any


def _element(value: Any, shape: tuple[int, ...], at: tuple[int, ...]) -> Any:
    """One element of an operand, as a Python number with its slot."""
    slots = slots_of(value)
    number = np.broadcast_to(base_view(value) if is_array(value) else value, shape)[at].item()
    number = copy_of(number if isinstance(number, complex) else float(number))
    return attach(number, None if slots is None else np.broadcast_to(slots, shape)[at].item())


def _radicand(primitive: str, operands: list[Any]) -> Any:
    if primitive not in _MODULI:
        return operands[0]
    parts = [kernels.attribute(operand, name) for operand in operands for name in ("real", "imag")]
    total = 0.0
    for part in parts:
        total = kernels.add(total, kernels.mul(part, part))
    return total


def _slopes(value: Any, slots: Any) -> Any:
    return kernels.callee(probe)(attach(np.array(value, float), slots))


def follow_squares(out: Any, primitive: Any, operands: tuple[Any, ...], sources: list[Any], targets: Any) -> Any:
    """Give `out`, which has just been linked to its operands, with better slots where it is such a square."""
    if primitive not in _CONCERNED or np.iscomplexobj(out):
        return out
    notes, shape = thread.recording.notes, np.shape(out)
    exponent = operands[1] if primitive == "power" and np.ndim(operands[1]) == 0 and sources[1] is None else None
    is_root = primitive in (*_MODULI, "sqrt") or exponent == 0.5
    if is_root:
        places = np.equal(base_view(out) if is_array(out) else out, 0)
        if thread.recording.state.depth == 1 and np.any(places):
            # Most often there is a sum of squares under it, which has no slope to keep.
            places = primitive not in _MODULI and places & (_slopes(operands[0], sources[0]) != 0)
    elif (known := notes.get(_Multiple)) and (primitive != "power" or exponent == 2):
        places = np.zeros(shape, bool)
        for operand, slots in zip(operands, sources):
            places |= slots is not None and (np.asarray(operand) == 0) & (slots != 0)
    else:
        return out
    for at in map(tuple, np.argwhere(places)):
        found = [None if slots is None else np.broadcast_to(slots, shape)[at].item() for slots in sources]
        target = np.asarray(targets)[at].item()
        if is_root and any(found):
            thread.recording.state.has_roots = 1
            radicand = _radicand(primitive, [_element(operand, shape, at) for operand in operands])
            notes.setdefault(_Multiple, {})[target] = _Multiple((primitive in _MODULI, *found), radicand, 1.0)
        elif not is_root and any(multiples := [known.get(slot) for slot in found]):  # type: ignore[union-attr]
            first, last = multiples[0], multiples[-1] if primitive == "multiply" else multiples[0]
            if primitive in _CURVATURES and first and last and first.origin == last.origin:
                factor = kernels.mul(kernels.mul(first.factor, last.factor), _CURVATURES[primitive] / 2)
                out = _with_slot(out, at, slots_of(kernels.mul(factor, first.radicand)))
            elif primitive in _SCALING and (first or primitive == "multiply"):
                given = [_element(operand, shape, at) for operand in operands]
                given[0 if first else 1] = (multiple := first or last).factor
                known[target] = multiple._replace(factor=_scaled(primitive, *given))  # type: ignore[index]
            elif primitive in _KEEPING and np.asarray(out)[at] == 0:
                zeros = [bool(slot) and _element(x, shape, at) == 0 for x, slot in zip(operands, found)]
                if sum(zeros) == 1 and (multiple := multiples[zeros.index(True)]):
                    sign = -1.0 if primitive == "subtract" and zeros[1] else 1.0
                    known[target] = multiple._replace(factor=kernels.mul(multiple.factor, sign))  # type: ignore[index]
    return out


def _scaled(primitive: str, first: Any, last: Any = 1.0) -> Any:
    if primitive == "divide":
        return kernels.truediv(first, last) if last else np.nan
    return kernels.mul(first, -1.0 if primitive == "negative" else last)


def _with_slot(out: Any, at: tuple[int, ...], slot: Any) -> Any:
    if not is_array(out):
        return attach(copy_of(out), slot)
    attach(base_view(out)[(*at, ...)], 0.0 if slot is None else slot)
    return out
