"""Runs the library's definitions as generic code, where a call is active and has no quicker handler."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy._core import _methods  # type: ignore[attr-defined]

from adjoint.generic.core.calls import DESCRIPTORS, call, from_source, is_python, lookup, opaque, special
from adjoint.generic.core.looking import ATOMS, SCALARS, is_inert, reaches_active
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.tables import kernels
from adjoint.ir.operations import Role
from adjoint.primitives import definitions
from adjoint.support.naming import public_name
from adjoint.support.ownership import Owner, is_written_in_python, owner_of

_DISPATCHER: Any = type(np.sum)
_NUMBERS = ATOMS | SCALARS | {np.ndarray}
# Whatever their values, these change nothing for plain arrays.
_IRRELEVANT = "subok device optimize overwrite_input overwrite_a overwrite_b overwrite_x workers".split()
_POSITIONAL = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
# The Python functions to which these methods of arrays forward, and which keep an array's class.
_FORWARDED = {name: f"_{name}" for name in "sum prod mean var std any all clip".split()} | {
    "max": "_amax",
    "min": "_amin",
}


class Declined(BaseException):
    """A definition does not cover a call. It derives from no class that the library or a callback would catch."""


def _overriding(args: Iterable[Any], subclasses: bool) -> list[Any]:
    found: list[Any] = []
    for arg in args:
        cls = type(arg)
        if cls is list or cls is tuple:
            found += () if _NUMBERS.issuperset(map(type, arg)) else _overriding(arg, subclasses)
        elif cls is not np.ndarray and is_written_in_python(cls):
            is_array_like = issubclass(cls, np.ndarray) or lookup(cls, "__array__") is not None
            if subclasses and is_array_like or is_python(lookup(cls, "__array_function__")):
                found.append(arg)
    return found


def has_overrides(args: Iterable[Any], subclasses: bool) -> bool:
    """Whether an argument has its own `__array_function__` or, with `subclasses`, is any other kind of array."""
    return bool(_overriding(args, subclasses))


@functools.cache
def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return {}


def _positional(function: Any) -> list[str]:
    return [name for name, parameter in _parameters(function).items() if parameter.kind in _POSITIONAL]


def _is_default(target: Any, name: str, value: Any) -> bool:
    parameter = _parameters(target).get(name)
    if name in _IRRELEVANT or parameter is None:
        return name in _IRRELEVANT or name == "out" and value is None
    return type(value) is type(parameter.default) and value == parameter.default


def _fitted(target: Any, definition: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The same call without arguments that only repeat a default. It declines if the definition lacks a parameter."""
    code, absent = definition.__code__, np._NoValue  # type: ignore[attr-defined]
    least = code.co_argcount - len(definition.__defaults__ or ())
    if not kwargs and least <= len(args) <= code.co_argcount and not any(arg is absent for arg in args):
        return args, kwargs
    theirs, known = _positional(target), _parameters(definition)
    if not code.co_flags & inspect.CO_VARARGS and len(args) <= len(theirs):
        count = next((k for k, arg in enumerate(args) if k >= code.co_argcount or arg is absent), len(args))
        args, kwargs = args[:count], dict(zip(theirs[count:], args[count:])) | kwargs
    kwargs = {k: v for k, v in kwargs.items() if v is not absent and (k in known or not _is_default(target, k, v))}
    try:
        inspect.Signature(list(known.values())).bind(*args, **kwargs)
    except TypeError:
        raise Declined from None
    return args, kwargs


def by_definition(target: Any, definition: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """It raises `Declined` if the definition does not cover the call."""
    args, kwargs = _fitted(target, definition, args, kwargs)
    with np.errstate(all="ignore"):
        return kernels.callee(definition)(*args, **kwargs)


def without_handler(function: Any) -> Any:
    """What to call for a function of a known package: itself, its definition, or its source."""
    definition = definitions.definition_of(function) or definitions.active_definition_of(function)
    source = functools.cache(lambda: from_source(getattr(function, "_implementation", function)))

    def handler(*args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        if is_inert((function, *given)):
            return function(*args, **kwargs)
        others = _overriding(given, subclasses=True)
        if (
            type(function) is _DISPATCHER
            and (result := _dispatched(function, others, args, kwargs)) is not NotImplemented
        ):
            return result
        advice = definitions.seal_of(function)
        if advice and not reaches_active((function, *given)):
            return function(*args, **kwargs)
        if others and getattr(function, "__objclass__", None) is np.ndarray and function.__name__ in _FORWARDED:
            return call(getattr(_methods, _FORWARDED[function.__name__]), *args, **kwargs)
        keeps_class = others and type(function) is _DISPATCHER and hasattr(function._implementation, "__code__")
        if definition and not keeps_class:
            try:
                return by_definition(function, definition, args, kwargs)
            except Declined:
                pass
        if advice:
            refuse(f"{public_name(function)} has no derivative with these arguments", advice)
        return source()(*args, **kwargs)

    return handler


def _dispatched(function: Any, others: list[Any], args: Any, kwargs: Any) -> Any:
    """What the first `__array_function__` that accepts the call gives."""
    first = {type(arg): arg for arg in reversed(others) if is_python(lookup(type(arg), "__array_function__"))}
    classes = sorted(reversed(first), key=lambda cls: -sum(issubclass(cls, other) for other in first))
    involved = (*classes, *[np.ndarray] * any(type(arg) is np.ndarray for arg in args))
    for cls in classes:
        if (
            result := special(first[cls], "__array_function__")(function, involved, args, kwargs)
        ) is not NotImplemented:
            return result
    if classes and not all(issubclass(cls, np.ndarray) for cls in classes):
        raise TypeError(f"no implementation found for {public_name(function)!r} on types {classes}")
    return NotImplemented


def _is_our_own(function: Any) -> bool:
    return type(function) is types.FunctionType and owner_of(function) is Owner.ADJOINT


def for_defined(function: Any) -> Any:
    if isinstance(function, np.ufunc) or _is_standard(function):
        return None
    if (other := definitions.alias_of(function)) is not None:
        return kernels.callee(other)
    definition = definitions.definition_of(function)
    if definition and _is_our_own(function):
        return kernels.callee(definition)
    if definition or definitions.seal_of(function) or definitions.active_definition_of(function):
        return without_handler(function)
    if definitions.role_of(function) is Role.DISCARDS:
        return _looker(function)
    if type(function) is _DISPATCHER:
        return without_handler(function)
    return opaque(function) if definitions.role_of(function) is Role.COMPUTES else None


def _looker(function: Any) -> Any:
    def handler(*args: Any, **kwargs: Any) -> Any:
        is_plain = not has_overrides((*args, *kwargs.values()), subclasses=True) or _is_our_own(function)
        return (function if is_plain else without_handler(function))(*args, **kwargs)

    return handler


def _is_standard(function: Any) -> bool:
    """The library defines parts of the standard library for typed code, which generic code runs as they are."""
    holder = function.__objclass__ if isinstance(function, DESCRIPTORS) else function
    module = str(getattr(holder, "__module__", "")).partition(".")[0]
    return module in ("contextlib", "dataclasses", "functools", "copy", "heapq", "bisect", "collections", "builtins")
