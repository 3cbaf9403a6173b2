"""What library definitions and rules are written in, evaluated on real values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from adjoint.generic.core.calls import call, special
from adjoint.generic.core.looking import reaches_active
from adjoint.generic.core.partials import differentiate, is_inexact, linear
from adjoint.generic.core.recording import Sweep, at_depth, depth, thread
from adjoint.generic.core.refusals import refuse_call
from adjoint.generic.core.slots import (
    NUMBERS,
    copy_of,
    is_active,
    is_array,
    saved,
    slots_now,
    slots_of,
)
from adjoint.generic.core.tables import handles, kernels
from adjoint.generic.numpy.conversion import as_array, filled
from adjoint.generic.numpy.definitions import Declined
from adjoint.generic.numpy.reductions import total
from adjoint.primitives import arithmetic, intrinsics
from adjoint.primitives.registry import PRIMITIVES, ArrayFunction
from adjoint.runtime.arrays import operations
from adjoint.runtime.derivatives import questions
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.walking import DESCEND, copy_replacing


@handles(intrinsics.decline)
def _decline() -> NoReturn:
    raise Declined


handles(intrinsics.static)(lambda value: value)
handles(intrinsics.is_static)(lambda value: True)
handles(intrinsics.is_typed)(lambda value: type(value) is np.ndarray or isinstance(value, (int, np.generic, *NUMBERS)))
handles(intrinsics.call_special)(lambda receiver, name: special(receiver, name)())
handles(intrinsics.attribute_names)(
    lambda thing: tuple(structure.fields(thing)) if structure.is_record_class(type(thing)) else ()
)
handles(intrinsics.allocate)(lambda shape, dtype, zero: np.zeros(shape, dtype))
handles(intrinsics.copy)(lambda array: filled(array.copy(), array))
handles(intrinsics.is_contiguous)(lambda array: array.flags.c_contiguous)
handles(intrinsics.strides)(lambda array: tuple(step // array.itemsize for step in array.strides))
handles(intrinsics.known_length)(lambda array, axis: array.shape[axis])
handles(intrinsics.members)(tuple)
handles(intrinsics.marked)(lambda iterable, snapshots: iterable)
handles(intrinsics.recomputed, intrinsics.call_again)(call)
handles(intrinsics.derivative_order)(lambda *values: depth() if reaches_active(values) else 0)
handles(questions.stays_unchanged)(lambda array: _decline())


@handles(intrinsics.cast)
def _cast(value: Any, dtype: Any) -> Any:
    if is_array(value) or isinstance(value, np.generic):
        return value if value.dtype == dtype else filled(value.astype(dtype), value)
    return filled(np.asarray(value).astype(dtype)[()], value)


@handles(intrinsics.laid_out_like)
def _laid_out_like(fresh: Any, model: Any) -> Any:
    if np.shape(model) != fresh.shape:
        return fresh
    kernels.set_item(fresh, made := np.empty_like(model, fresh.dtype, subok=False), ...)
    return made


def _scalar_or_array(array: Any) -> Any:
    return array if array.ndim else kernels.get_item(array, ())


@handles(arithmetic.select)
def _select(condition: Any, x: Any, y: Any) -> Any:
    return _scalar_or_array(call(np.where, condition, x, y))


@handles(arithmetic.scale)
def _scale(x: Any, y: Any) -> Any:
    dtype = np.result_type(x, y)
    x, y = _cast(x, dtype), _cast(y, dtype)
    with np.errstate(all="ignore"):
        return differentiate(operations.scale(x[()], y[()]), "scale", x, y)


@handles(intrinsics.elementwise)
def _elementwise(name: Any, dtype: Any, *operands: Any) -> Any:
    match name:
        case "where":
            return _select(*operands)
        case "scale":
            return _scale(*operands)
        case "stop_gradient":
            return _cast(copy_of(_cast(operands[0], dtype)), dtype)[()]
        case "real" | "imag":
            return linear(_cast(copy_of(getattr(np, name)(operands[0])), dtype), name, *operands)
        case "complex":
            return linear(operations.make_complex(*operands), name, *operands)
    function = getattr(np, name) if isinstance(name, str) else name
    if getattr(function, "__module__", None) == "math":
        function = np.vectorize(function, [dtype])
    return differentiate(np.array(function(*operands), dtype)[()], name, *operands)


@handles(intrinsics.reduce)
def _reduce(name: str, array: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    if name == "sum":
        return call(np.add.reduce, array, axes) if array.dtype == object else total(array, axes, bool(keepdims))
    result = getattr(np, name)(array, axes, keepdims=keepdims)
    if (slots := slots_of(array)) is not None:
        spread = getattr(np, name)(array, axes, keepdims=True)
        chosen = (array == spread) | np.isnan(array)
        kernels.link(
            np.reshape(kernels.new_slots(result), spread.shape), slots, chosen / chosen.sum(axes, keepdims=True)
        )
    return result


handles(intrinsics.reshape)(lambda array, shape: kernels.method(as_array(array), "reshape")(shape))
handles(intrinsics.broadcast)(lambda array, shape: np.broadcast_to(as_array(array), shape))
handles(intrinsics.transpose)(np.ndarray.transpose)
handles(intrinsics.diagonal)(operations.diagonal)
handles(intrinsics.complex_part)(lambda array, imag: array.imag if imag else array.real)


def constant_copy(thing: Any) -> Any:
    """A copy of a structure whose numbers and arrays are new, and constant."""
    return copy_replacing(thing, lambda part, _: copy_of(part) if is_inexact(part) else DESCEND)


@handles(intrinsics.run_as_is)
def _run_as_is(like: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    with at_depth(0):
        result = function(*args, **kwargs)
    return _as_constant(like, result)


def _as_constant(like: Any, result: Any) -> Any:
    if type(like) is tuple:
        return tuple(map(_as_constant, like, result))
    if like is None:
        return copy_of(result) if is_active(result) else result
    return (
        np.array(result, like.dtype) if is_array(like) else type(like)(copy_of(result) if is_active(result) else result)
    )


@dataclass(slots=True)
class _ArrayStep:
    rules: ArrayFunction
    # What its rules take: the operands, the result and the options.
    given: list[Any]
    sources: list[Any]
    targets: Any

    def pull(self, sweep: Sweep) -> None:
        if (cotangent := sweep.read(self.targets)) is not None:
            cotangent = _cast(_scalar_or_array(cotangent), self.given[len(self.sources)].dtype)
            for rule, source in zip(self.rules.cotangents, self.sources):
                if source is not None:
                    sweep.add(source, call(rule, cotangent, *self.given))

    def push(self, sweep: Sweep) -> None:
        for rule, source, operand in zip(self.rules.tangents, self.sources, self.given):
            if source is not None and (tangent := sweep.read(source)) is not None:
                sweep.add(self.targets, call(rule, _cast(_scalar_or_array(tangent), operand.dtype), *self.given))


@handles(intrinsics.primitive)
def _primitive(name: str, dtype: Any, ndim: Any, *operands: Any, **options: Any) -> Any:
    rules = PRIMITIVES[name]
    result = rules.function(*operands, **options)
    if isinstance(ndim, tuple):
        results = tuple(np.array(one, kind)[()] for one, kind in zip(result, dtype))
        return refuse_call(name) if any(map(is_active, operands)) else results
    result = np.array(result, dtype, copy=None if getattr(result, "base", 0) is None else True)[()]
    sources = [slots_now(operand) if is_active(operand) else None for operand in operands]
    if any(source is not None for source in sources) and is_inexact(result):
        if not rules.tangents:
            refuse_call(name)
        targets = np.asarray(kernels.new_slots(result))
        given = [saved(value) for value in (*operands, result)]
        size = 2 * sum(np.asarray(value).nbytes for value in given)
        thread.recording.add_step(_ArrayStep(rules, [*given, *options.values()], sources, targets), size)
    return result
