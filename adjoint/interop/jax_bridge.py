"""A call as a JAX primitive, which calls back to the host. Its derivatives are the same primitive."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from adjoint.interop import calls
from adjoint.interop.calls import Call, fill, keyed, partition, pick, split

_primitive = Primitive("adjoint")
_primitive.multiple_results = True


@dataclass(frozen=True, eq=False, repr=False)
class _Operation:
    call: Call
    # The template of the result, and the shape and dtype for each of its slots.
    result: Any
    outputs: list[Any]

    def __call__(self, *arrays: Any) -> list[Any]:
        value = self.call.evaluate([calls.as_argument(array) for array in arrays])
        pairs = zip(pick(self.result, value), self.outputs)
        found = [np.asarray(leaf).astype(like.dtype, casting="same_kind") for leaf, like in pairs]
        if (shapes := [array.shape for array in found]) != (expected := [like.shape for like in self.outputs]):
            raise TypeError(f"the result has the shapes {shapes}, but JAX expects {expected}; pass to_jax `result=`")
        return found

    def __repr__(self) -> str:
        return getattr(self.call.function, "__name__", "function")


def apply(
    function: Any, backend: str, check_branches: bool, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    template, arrays = split((args, kwargs), jax.Array | np.ndarray)
    calls.split_arguments(args, kwargs, jax.Array)
    call, arrays = Call(function, template, backend, check_branches), [jnp.asarray(array) for array in arrays]
    if result is None:
        result = _trial(call, arrays)
        if not any(isinstance(array, jax.core.Tracer) for array in arrays):
            template, leaves = calls.split_result(result)
            return fill(template, keyed([jnp.asarray(leaf) for leaf in leaves]))
        calls.require_repeatable(calls.split_result(result)[1], calls.split_result(_trial(call, arrays))[1])
    elif callable(result):
        result = result(*args, **kwargs)
    return _bind(call, arrays, result)


def _trial(call: Call, arrays: Sequence[Any]) -> Any:
    """The function's result for those of the arrays that have values, and stand-ins for the others."""
    traced = [isinstance(array, jax.core.Tracer) for array in arrays]
    try:
        return call.evaluate(
            [calls.as_argument(_stand_in(a) if is_traced else a) for a, is_traced in zip(arrays, traced)]
        )
    except Exception as error:
        if any(traced):
            error.add_note(
                "to_jax ran the function on made-up arrays to find its result's shape; `result=` avoids that."
            )
        raise


def _stand_in(like: Any) -> Any:
    """Numbers that most functions accept: increasing, between 0 and 1, and positive definite if they are square."""
    if not jnp.issubdtype(like.dtype, jnp.inexact):
        return np.zeros(like.shape, like.dtype)
    if like.ndim > 1 and like.shape[-1] == like.shape[-2]:
        return np.broadcast_to(0.25 + 0.5 * np.eye(like.shape[-1]), like.shape).astype(like.dtype)
    return np.linspace(0.25, 0.75, like.size).astype(like.dtype).reshape(like.shape)


def _bind(call: Call, arrays: Sequence[Any], like: Any) -> Any:
    """Apply the primitive, for a result with the structure, shapes and dtypes of `like`."""
    numbers = int, float, complex, np.generic, np.ndarray, jax.Array, jax.ShapeDtypeStruct
    result, leaves = split(like, numbers)
    outputs = [jax.ShapeDtypeStruct(getattr(leaf, "shape", ()), jnp.result_type(leaf)) for leaf in leaves]
    return fill(result, keyed(_primitive.bind(*arrays, operation=_Operation(call, result, outputs))))


def _is_inexact(like: Any) -> bool:
    return bool(jnp.issubdtype(like.dtype, jnp.inexact))


def _derivative(call: Call, function: Callable[..., Any], args: tuple[Any, ...], like: Any) -> Any:
    template, arrays = split(((call, *args), {}), jax.Array)
    return _bind(Call(function, template, call.backend, call.check_branches), arrays, like)


def _tangent(call: Call, fixed: Any, varied: Any, tangents: Any) -> Any:
    return calls.push_forward(call, fixed, varied, tangents)[1]


def _cotangent(call: Call, fixed: Any, varied: Any, cotangent: Any) -> Any:
    return calls.pull_back(call, fixed, varied, cotangent)[1]


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, operation: _Operation) -> tuple[Any, list[Any]]:
    values = _primitive.bind(*primals, operation=operation)
    varied = [k for k, tangent in enumerate(tangents) if type(tangent) is not ad.Zero and _is_inexact(tangent)]
    fixed, inputs = partition([jnp.asarray(primal) for primal in primals], varied)
    directions = {str(k): jnp.asarray(tangents[k]) for k in varied}
    like = fill(operation.result, keyed([output if _is_inexact(output) else None for output in operation.outputs]))
    found = pick(operation.result, _derivative(operation.call, _tangent, (fixed, inputs, directions), like))
    zeros = [ad.Zero(jax.core.ShapedArray(value.shape, jax.dtypes.float0)) for value in values]
    return values, [zero if tangent is None else tangent for tangent, zero in zip(found, zeros)]


def _transpose(cotangents: Sequence[Any], *operands: Any, operation: _Operation) -> list[Any]:
    if operation.call.function is not _tangent:
        raise NotImplementedError("a function from to_jax cannot be transposed; use jax.vjp")
    (call, fixed, inputs, directions), _ = fill(operation.call.template, keyed(operands))
    # JAX's cotangents are the conjugates of ours.
    seed = fill(operation.result, keyed([jnp.conj(ad.instantiate_zeros(cotangent)) for cotangent in cotangents]))
    fixed, inputs = jax.tree.map(jnp.asarray, (fixed, inputs))
    found = _derivative(call, _cotangent, (fixed, inputs, seed), inputs)
    wanted = [jnp.conj(found[key]) if ad.is_undefined_primal(d) else None for key, d in directions.items()]
    return [None] * (len(operands) - len(wanted)) + wanted


def _batch(operands: Sequence[Any], axes: Sequence[int | None], *, operation: _Operation) -> tuple[Any, list[int]]:
    mapped = {k: jnp.moveaxis(operands[k], axis, 0) for k, axis in enumerate(axes) if axis is not None}

    def row(given: dict[int, Any]) -> Any:
        return _primitive.bind(*(given.get(k, operand) for k, operand in enumerate(operands)), operation=operation)

    return jax.lax.map(row, mapped), [0] * len(operation.outputs)


@_primitive.def_impl
def _evaluate(*operands: Any, operation: _Operation) -> list[Any]:
    return [jnp.asarray(array) for array in operation(*operands)]


@_primitive.def_abstract_eval
def _types(*operands: Any, operation: _Operation) -> list[Any]:
    return [jax.core.ShapedArray(output.shape, output.dtype) for output in operation.outputs]


@functools.partial(mlir.lower_fun, multiple_results=True)
def _lower(*operands: Any, operation: _Operation) -> Any:
    return jax.pure_callback(operation, operation.outputs, *operands)


ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
mlir.register_lowering(_primitive, _lower)
