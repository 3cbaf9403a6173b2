"""Teaches Numba to call an entry point, with arrays and tuples as well as numbers, and to pass its exceptions on."""

from __future__ import annotations

from typing import Any

import numba
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate
from numba.extending import NativeValue, lower_builtin, models, register_model, typeof_impl, unbox

from adjoint.backends.llvm.shim import Argument


class _EntryType(types.Function):
    """Each entry point has a type of its own, so its value at run time says nothing."""


register_model(_EntryType)(models.OpaqueModel)
unbox(_EntryType)(lambda type, thing, c: NativeValue(c.context.get_dummy_value()))


def _type_of_result(result: Any) -> Any:
    if isinstance(result, tuple):
        return types.BaseTuple.from_types([_type_of_result(item) for item in result])
    found = numba.typeof(result)
    return found.copy(layout="A", readonly=False) if isinstance(found, types.Array) else found


def _accepted(given: Any, example: Any) -> Any:
    """The type in which to pass an argument, or None if it does not fit."""
    if isinstance(example, types.Array):
        fits = isinstance(given, types.Array) and (given.dtype, given.ndim) == (example.dtype, example.ndim)
        return given if fits else None
    if (
        isinstance(given, types.Integer | types.Boolean)
        or isinstance(given, types.Float)
        and example in types.real_domain
    ):
        return example
    return None


def register(entry: Any) -> None:
    examples, result = [numba.typeof(argument) for argument in entry.arguments], _type_of_result(entry.result)

    def call() -> None:
        """Stands for the entry point in Numba's tables."""

    class Template(AbstractTemplate):
        key = call

        def generic(self, args: Any, keywords: Any) -> Any:
            accepted = [_accepted(*pair) for pair in zip(args, examples)]
            return None if keywords or len(args) != len(examples) or None in accepted else result(*accepted)

    function_type = _EntryType(Template)
    typeof_impl.register(type(entry))(lambda value, context: function_type)
    lower_builtin(call, types.VarArg(types.Any))(lambda *operands: _lower(entry, *operands))


def _lower(entry: Any, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    python = context.get_python_api(builder)
    state = python.gil_ensure()
    # Only arrays need an environment, which a `numba.cfunc` lacks.
    has_arrays = any(isinstance(type, types.Array) for type in signature.args)
    environment = context.get_env_manager(builder) if has_arrays else None

    def constant(thing: Any) -> Any:
        return context.add_dynamic_addr(builder, id(thing), info="adjoint entry point")

    boxed = []
    for type, value in zip(signature.args, args):
        # Boxing takes over a reference.
        context.nrt.incref(builder, type, value)
        boxed.append(python.from_native_value(type, value, environment))
    operands = [boxed[o.position] if isinstance(o, Argument) else constant(o) for o in entry.operands]
    result = python.call_function_objargs(constant(entry.target), operands)
    for thing in boxed:
        python.decref(thing)

    def leave_if(failed: Any) -> None:
        with builder.if_then(failed, likely=False):
            python.gil_release(state)
            context.call_conv.return_exc(builder)

    leave_if(cgutils.is_null(builder, result))
    native = python.to_native_value(signature.return_type, result)
    python.decref(result)
    leave_if(native.is_error)
    python.gil_release(state)
    return native.value
