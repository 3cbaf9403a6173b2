"""`.cfunc`: a derivative as a C function pointer, which Numba code can also call with arrays."""

from __future__ import annotations

import copy
import ctypes
import functools
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adjoint.backends.llvm.shim import Argument, c_function
from adjoint.driver.specialization import Specialization
from adjoint.driver.tiers import Generic
from adjoint.ir.rewrite import operands
from adjoint.support.errors import ActivityError

_C_TYPES: dict[str, Any] = {"double": ctypes.c_double, "i64": ctypes.c_int64}


class EntryPoint:
    """A ctypes function pointer.

    In C it takes a `double` or an `int64_t` for each number, and a pointer for each array, which has the example's
    shape and is in C order. It returns a `double` if the result is one real number. Otherwise it returns nothing, and
    takes a further pointer to write to for each number and array in the result.
    """

    arguments: tuple[Any, ...]
    result: Any
    checked: Callable[..., Any]
    # From compiled code, a call is `target(*operands)`, with each `Argument` replaced.
    target: Callable[..., Any]
    operands: list[Any]
    address: int
    ctypes: Any

    def __call__(self, *args: Any) -> Any:
        if len(args) != len(self.arguments):
            raise TypeError(f"this entry point takes {len(self.arguments)} arguments, not {len(args)}")
        return self.checked(*args)

    @functools.cached_property
    def packed(self) -> Any:
        """The same as `double (int n, double *x)`, which is how SciPy's `quad` and `nquad` pass several numbers."""
        if not all(isinstance(value, float) for value in (*self.arguments, self.result)):
            raise ActivityError("`packed` needs floats as arguments, and one float as the result")
        address = c_function(["double"] * len(self.arguments), True, self.target, self.operands, packed=True)
        return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int, ctypes.POINTER(ctypes.c_double))(address)


def entry_point(derivative: Any, examples: Sequence[Any]) -> EntryPoint:
    arguments = tuple(map(_argument, examples))
    result = _conform(derivative(*copy.deepcopy(arguments)))
    positions = [Argument(k) for k in range(len(arguments))]
    checked = functools.partial(_call_checked, derivative, arguments, result)
    target, given = isinstance(result, float) and _machine_code(derivative, arguments) or (checked, positions)

    outputs = [] if isinstance(result, float) else [np.asarray(leaf) for leaf in _leaves(result)]
    parameters = [*arguments, *outputs]
    types = ["ptr" if isinstance(p, np.ndarray) else "i64" if _is_integer(p) else "double" for p in parameters]
    if "ptr" in types:
        from_c = functools.partial(_call_with_pointers, checked, parameters, len(arguments))
        address = c_function(types, not outputs, from_c, [Argument(k) for k in range(len(types))])
    else:
        address = c_function(types, True, target, given)
    c_types = [_C_TYPES.get(type) or _pointer_to(parameter) for type, parameter in zip(types, parameters)]
    prototype = ctypes.CFUNCTYPE(None if outputs else ctypes.c_double, *c_types)
    signature = {name: getattr(prototype, name) for name in ("_argtypes_", "_restype_", "_flags_")}
    entry: EntryPoint = type("EntryPoint", (EntryPoint, prototype), signature)(address)
    entry.arguments, entry.result, entry.target, entry.operands = arguments, result, target, given
    entry.checked, entry.address, entry.ctypes = checked, address, prototype(address)
    if importlib.util.find_spec("numba"):
        from adjoint.api.numba_calls import register

        register(entry)
    return entry


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer | np.bool_)


def _pointer_to(array: Any) -> Any:
    """A complex number is two real ones."""
    return ctypes.POINTER(np.ctypeslib.as_ctypes_type(array.real.dtype))


def _argument(example: Any) -> Any:
    if type(example) is np.ndarray and example.dtype.kind in "biufc":
        return np.array(example, order="C")
    if _is_integer(example) or isinstance(example, float | np.floating):
        return example
    raise ActivityError(
        f"an entry point takes real numbers and arrays, not a {type(example).__name__}",
        "Bind other arguments first, with a lambda or functools.partial.",
    )


def _conform(result: Any) -> Any:
    """A result in which every real number is a float, since its class may change from call to call."""
    if isinstance(result, tuple):
        return tuple(map(_conform, result))
    if isinstance(result, np.ndarray):
        return result
    if isinstance(result, complex | np.complexfloating):
        return complex(result)
    if _is_integer(result) or isinstance(result, float | np.floating):
        return float(result)
    raise ActivityError(f"an entry point returns numbers, arrays and tuples of them, not a {type(result).__name__}")


def _leaves(result: Any) -> list[Any]:
    return [leaf for item in result for leaf in _leaves(item)] if isinstance(result, tuple) else [result]


def _type_of(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_type_of, result))
    return (result.dtype.name, result.ndim) if isinstance(result, np.ndarray) else type(result).__name__


def _like(example: Any, value: Any) -> Any:
    if isinstance(example, np.ndarray):
        return value
    if _is_integer(example) and not _is_integer(value):
        raise TypeError(f"this entry point was made for an integer here, not for {value!r}")
    return type(example)(value)


def _call_checked(derivative: Any, arguments: tuple[Any, ...], expected: Any, *args: Any) -> Any:
    """The caller has been compiled for the types of the example's result."""
    result = _conform(derivative(*[_like(example, arg) for example, arg in zip(arguments, args)]))
    if _type_of(result) != _type_of(expected):
        raise TypeError(f"the result is {_type_of(result)}, and the entry point was made for {_type_of(expected)}")
    return result


def _call_with_pointers(checked: Callable[..., Any], parameters: list[Any], count: int, *given: Any) -> Any:
    def view(address: int, like: Any) -> Any:
        if not address and like.size:
            raise ValueError("an entry point was given a null pointer")
        return np.ndarray(like.shape, like.dtype, (ctypes.c_char * like.nbytes).from_address(address))

    values = [view(value, like) if isinstance(like, np.ndarray) else value for value, like in zip(given, parameters)]
    try:
        result = checked(*values[:count])
        for output, leaf in zip(values[count:], _leaves(result)):
            output[...] = np.reshape(leaf, output.shape)
    except BaseException:
        for output in values[count:]:
            output[...] = np.nan if output.dtype.kind in "fc" else 0
        raise
    return result


def _machine_code(derivative: Any, arguments: tuple[Any, ...]) -> tuple[Callable[..., Any], list[Any]] | None:
    """The compiled code and its operands, if it serves all values of the arguments and reads nothing else."""
    if not all(type(argument) in (float, int) for argument in arguments):
        return None
    specialization: Specialization | Generic = derivative._find(arguments, {})[0]
    if isinstance(specialization, Generic):
        return None
    # New objects, to be recognised among the operands; and other values, to fail any test of a value.
    probes = tuple(type(argument)(1000 + k) + (argument == 1000 + k) for k, argument in enumerate(arguments))
    leaves = specialization.fetch(derivative, probes, {})
    if leaves is None or not specialization.is_direct:
        return None
    positions = {id(probe): Argument(k) for k, probe in enumerate(probes)}
    function = specialization.function
    read = {value for op in function.walk() for value in operands(op)} | set(function.body.yields)
    if any(param in read and id(leaf) not in positions for param, leaf in zip(function.params, leaves)):
        return None
    return specialization.code(leaves, careful=True).run, [positions.get(id(leaf), leaf) for leaf in leaves]
