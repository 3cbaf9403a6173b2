"""Links the result of an elementwise function to its operands, by the partial derivatives in `PARTIALS`."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.generic.core.recording import at_depth, thread
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.slots import NUMBERS, attach, base_view, copy_of, is_array, slots_of
from adjoint.generic.core.squares import follow_squares
from adjoint.generic.core.tables import kernels
from adjoint.generic.core.ties import count_switch, note_bends
from adjoint.primitives.registry import PARTIALS, unknown
from adjoint.runtime.derivatives.probes import JUMPING
from adjoint.support.naming import public_name

# Linear over the reals, and not over the complex numbers.
LINEAR = "conjugate", "real", "imag", "complex"


def is_inexact(value: Any) -> bool:
    return value.dtype.kind in "fc" if is_array(value) else isinstance(value, NUMBERS)


def differentiate(out: Any, primitive: Any, *operands: Any) -> Any:
    """Give `out` its slots, and return it. It must be new memory, unless it is an operand itself."""
    sources = [slots_of(operand) for operand in operands]
    if all(source is None for source in sources) or not is_inexact(out):
        return out
    if any(out is operand for operand in operands):
        return out
    if primitive in JUMPING:
        count_switch(*operands)
    rules = PARTIALS[primitive]
    for k, (rule, source) in enumerate(zip(rules, sources)):
        if rule is unknown and source is not None and np.count_nonzero(source):
            name = primitive if isinstance(primitive, str) else public_name(primitive)
            refuse(
                f"{name} has no derivative for argument {k + 1}, which is active",
                "Give it one with adjoint.register_elementwise.",
            )
    terms = [
        (rule, source) for rule, source in zip(rules, sources) if rule not in (None, unknown) and source is not None
    ]
    if not terms:
        return out
    depth = thread.recording.state.depth
    with at_depth(depth - 1), np.errstate(all="ignore"):
        dtype = np.result_type(out, *(operand for operand in operands if is_inexact(operand)))
        values = [_as_operand(operand, dtype, rule) for operand, rule in zip(operands, rules)]
        # For the derivatives further out, the partials take a result that has its edges already.
        result = _as_dtype(differentiate(copy_of(out), primitive, *operands) if depth > 1 else out, dtype)
        weights = [kernels.callee(rule)(*values, result) for rule, _ in terms]
        if primitive == "absolute" and dtype.kind == "c":
            weights = [linear(np.conjugate(weights[0]), "conjugate", weights[0])]
    targets = kernels.new_slots(base_view(out) if is_array(out) else out)
    for weight, (_, source) in zip(weights, terms):
        kernels.link(targets, source, weight)
    note_bends(primitive, targets, operands, sources)
    return follow_squares(out, primitive, operands, sources, targets)


def _as_operand(value: Any, dtype: Any, rule: Any) -> Any:
    """An operand with no derivative, such as the order of a Bessel function, stays an integer or real."""
    if rule is None and np.asarray(value).dtype.kind in "iu":
        return np.asarray(value)[()]
    return _as_dtype(value, np.finfo(dtype).dtype if rule is unknown and not np.iscomplexobj(value) else dtype)


def _as_dtype(value: Any, dtype: Any) -> Any:
    """A NumPy scalar or plain array, whose arithmetic raises nothing, with the same slots."""
    value = base_view(value) if is_array(value) else value
    if isinstance(value, np.ndarray | np.generic) and value.dtype == dtype:
        return value
    converted, slots = value.astype(dtype) if is_array(value) else dtype.type(value), slots_of(value)
    return converted if slots is None else attach(converted, slots)


def linear(out: Any, primitive: str, *operands: Any) -> Any:
    """Like `differentiate`, for the functions in `LINEAR`."""
    sources = [slots_of(operand) for operand in operands]
    if all(source is None for source in sources) or out is operands[0] or not is_inexact(out):
        return out
    first: Any = 0.0 if sources[0] is None else sources[0]
    if primitive == "complex":
        return attach(out, first + 1j * (0.0 if sources[1] is None else sources[1]))
    if primitive != "conjugate" or not np.iscomplexobj(first):
        return attach(out, np.imag(first) if primitive == "imag" else np.real(first))
    targets = kernels.new_slots(out)
    kernels.link(targets.real, first.real, 1.0)
    kernels.link(targets.imag, first.imag, -1.0)
    return out
