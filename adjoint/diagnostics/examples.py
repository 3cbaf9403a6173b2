"""Made-up arguments, to compile a function without a call: from written types, annotations or defaults."""

from __future__ import annotations

import collections.abc
import dataclasses
import inspect
import re
import types
import typing
from typing import Any

import numpy as np

from adjoint.ir.nodes import Constant, Function
from adjoint.ir.operations import Call, Raise
from adjoint.ir.types import DTYPES, dtype_name
from adjoint.support.errors import locate

_AXIS = r"(?:::1|:|\d+)"
_SCALARS: dict[str, type] = {
    **{name: dtype.type for dtype in DTYPES for name in (dtype_name(dtype), dtype.name)},
    **{"f64": float, "float": float, "int": int, "complex": complex, "bool": bool},
}


def _example_of(text: str) -> Any:
    """A value of a type such as `f64[:,:]`, or None for any other text. An axis may also be `::1` or a size."""
    match = re.fullmatch(rf"(?:np\.|numpy\.)?(\w+)(?:\[({_AXIS}(?:,{_AXIS})*|)\])?", "".join(text.split()))
    if not match or match[1] not in _SCALARS:
        return None
    cls = _SCALARS[match[1]]
    return cls(1) if match[2] is None else np.ones((2,) * len(re.findall(_AXIS, match[2])), cls)


def _example_from(annotation: Any) -> Any:
    """A value that fits an annotation, or None if it says too little."""
    origin, parts = typing.get_origin(annotation), [part for part in typing.get_args(annotation) if part is not ...]
    if origin in (typing.Union, types.UnionType):
        return next((example for example in map(_example_from, parts) if example is not None), None)
    if origin in (tuple, list, collections.abc.Sequence):
        items = [1.0 if example is None else example for example in map(_example_from, parts)]
        items *= 1 if origin is tuple and ... not in typing.get_args(annotation) else 2
        return tuple(items) if origin is tuple else items
    is_class = isinstance(annotation, type) and origin is None
    if is_class and (dataclasses.is_dataclass(annotation) or hasattr(annotation, "_fields")):
        return annotation(*examples(annotation, None))
    text = annotation.__name__ if is_class else str(annotation).strip("'\"")
    if re.match(r"[\w.]*(ndarray|NDArray|ArrayLike)\b", text):
        dtypes = [word for word in re.findall(r"\w+", text) if word in _SCALARS and word != "int"]
        text = f"{dtypes[-1] if dtypes else 'f64'}[:]"
    return _example_of(text)


def _example_for(parameter: inspect.Parameter) -> Any:
    annotation, default = parameter.annotation, parameter.default
    example = None if annotation is parameter.empty else _example_from(annotation)
    if default is parameter.empty:
        return 1.0 if example is None else example
    fits = example is None or type(default) in (type(example), *typing.get_args(annotation))
    return default if fits else example


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function, eval_str=True)
    except (NameError, SyntaxError, AttributeError, TypeError):
        return inspect.signature(function)


def examples(function: Any, written: str | None) -> list[Any]:
    """Positional arguments to compile for. Only their types matter."""
    args = []
    for text in re.split(r",(?![^\[]*\])", written) if written else ():
        args.append(_example_of(text))
        if args[-1] is None:
            raise ValueError(f"{text.strip()!r} is no type; write f64, f32, c128, int, bool or f64[:,:]")
    try:
        signature = _signature(function)
    except (TypeError, ValueError):
        return args or [1.0]
    if written is None:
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
        if isinstance(op, Call) and op.callee not in callers:
            if error := certain_error(op.callee, (*callers, function)):
                return error
        elif isinstance(op, Raise) and op.args:
            # An exception is made either by this operation or by a call whose operands end with its class and text.
            known = [arg.value for arg in (op.error.op or op).args if isinstance(arg, Constant)]
            while known and not (isinstance(known[0], type) and issubclass(known[0], Exception)):
                del known[0]
            if len(known) > 1:
                error = known[0](*known[1:])
                locate(error, op.position)
                return error
    return None
