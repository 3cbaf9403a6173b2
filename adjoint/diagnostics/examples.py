"""Made-up arguments, to compile a function without a call: from written types, annotations or defaults."""

from __future__ import annotations

import inspect
import re
import typing
from typing import Any

import numpy as np

from adjoint.errors import locate
from adjoint.ir.nodes import Constant, Function
from adjoint.ir.types import DTYPES, dtype_name

_SCALARS: dict[str, type] = {
    **{name: dtype.type for dtype in DTYPES for name in (dtype_name(dtype), dtype.name)},
    **{"f64": float, "float": float, "int": int, "complex": complex, "bool": bool},
}


def _example_of(text: str) -> Any:
    """A value of a type such as `f64[:,:]`, or None if the text is no such type."""
    match = re.fullmatch(r"(?:np\.|numpy\.)?(\w+)(?:\[(:(?:,:)*|)\])?", "".join(text.split()))
    if not match or match[1] not in _SCALARS:
        return None
    cls = _SCALARS[match[1]]
    return cls(1) if match[2] is None else np.ones((2,) * match[2].count(":"), cls)


def _example_for(parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    if parameter.default is not parameter.empty and annotation is parameter.empty:
        return parameter.default
    is_class = isinstance(annotation, type) and not typing.get_args(annotation)
    text = annotation.__name__ if is_class else str(annotation)
    if re.match(r"[\w.]*(ndarray|NDArray)\b[^|]*$", text):
        dtypes = [word for word in re.findall(r"\w+", text) if word in _SCALARS and word != "int"]
        text = f"{dtypes[-1] if dtypes else 'f64'}[:]"
    if (example := _example_of(text.strip("'\""))) is not None:
        return example
    return 1.0 if parameter.default is parameter.empty else parameter.default


def examples(function: Any, types: str | None) -> list[Any]:
    """Positional arguments to compile for. Only their types matter."""
    args = []
    for text in re.split(r",(?![^\[]*\])", types) if types else ():
        args.append(_example_of(text))
        if args[-1] is None:
            raise ValueError(f"{text.strip()!r} is no type; write f64, f32, c128, int, bool or f64[:,:]")
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return args or [1.0]
    if types is None:
        positional = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
        args = [_example_for(p) for p in signature.parameters.values() if p.kind in positional]
    try:
        signature.bind(*args)
    except TypeError as error:
        raise ValueError(f"{len(args)} arguments do not fit the parameters {signature}: {error}") from None
    return args


def stand_in(value: Any) -> Any:
    """A value of the same types that keeps none of the user's memory alive, or None if there is none."""

    def small(item: Any, depth: int) -> Any:
        if type(item) is np.ndarray and item.dtype in DTYPES:
            return np.ones((1,) * item.ndim, item.dtype)
        if item is None or isinstance(item, int | float | complex | str | np.number | np.bool_):
            return item
        if type(item) not in (tuple, list, dict) or len(item) > 64 or depth > 4:
            raise TypeError
        if isinstance(item, dict):
            return {small(key, depth + 1): small(part, depth + 1) for key, part in item.items()}
        return type(item)(small(part, depth + 1) for part in item)

    try:
        return small(value, 0)
    except TypeError:
        return None


def certain_error(function: Function, callers: tuple[Function, ...] = ()) -> BaseException | None:
    """The exception that a function raises whatever its arguments' values, if that is known now."""
    for op in function.body.ops:
        if op.kind == "call" and op.attrs["callee"] not in callers:
            if error := certain_error(op.attrs["callee"], (*callers, function)):
                return error
        elif op.kind == "raise":
            # An exception is made either by this operation or by a call whose operands end with its class and text.
            known = [arg.value for arg in (op.args[0].op or op).args if isinstance(arg, Constant)]
            while known and not (isinstance(known[0], type) and issubclass(known[0], Exception)):
                del known[0]
            if len(known) > 1:
                error = known[0](*known[1:])
                locate(error, op.position)
                return error
    return None
