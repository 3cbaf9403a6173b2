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
from adjoint.generic.core.looking import is_inert, reaches_active
from adjoint.generic.core.partials import is_inexact
from adjoint.generic.core.refusals import refuse
from adjoint.generic.core.slots import attach, attach_to_new, base_view, is_array, slots_of
from adjoint.generic.core.tables import HANDLERS, handles, kernels
from adjoint.generic.numpy.conversion import PLAIN, holds_objects, prepared
from adjoint.ir.operations import Role
from adjoint.primitives import definitions
from adjoint.support.naming import public_name
from adjoint.support.ownership import Owner, is_written_in_python, owner_of

_DISPATCHER: Any = type(np.sum)
_ABSENT = np._NoValue  # type: ignore[attr-defined]
# Whatever their values, these change nothing for plain arrays.
_IRRELEVANT = "subok device optimize overwrite_input overwrite_a overwrite_b overwrite_x workers".split()
_POSITIONAL = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
# The Python functions to which these methods of arrays come down, and which serve subclasses and objects.
_FORWARDED = {name: vars(_methods)[f"_{name}"] for name in "sum prod mean var std any all clip".split()} | {
    "max": vars(_methods)["_amax"],
    "min": vars(_methods)["_amin"],
    "cumsum": lambda a, axis=None, *args, **kwargs: _running(np.add, a, axis, *args, **kwargs),
    "cumprod": lambda a, axis=None, *args, **kwargs: _running(np.multiply, a, axis, *args, **kwargs),
}
# Older versions of NumPy give these no signature, and a positional `out` must not pass for an operand.
_SIGNATURES: dict[Any, Any] = {
    np.concatenate: lambda arrays, /, axis=0, out=None, *, dtype=None, casting="same_kind": None,
    np.dot: lambda a, b, out=None: None,
}
_WRITERS = frozenset(
    [np.put, np.put_along_axis, np.putmask, np.place, np.copyto, np.fill_diagonal, np.nan_to_num]
    + [vars(np.ndarray)[name] for name in "put fill sort partition setflags".split()]
)


def _running(ufunc: Any, a: Any, axis: Any, /, *args: Any, **kwargs: Any) -> Any:
    return ufunc.accumulate(np.ndarray.ravel(a) if axis is None else a, axis or 0, *args, **kwargs)


class Declined(BaseException):
    """A definition does not cover a call. It derives from no class that the library or a callback would catch."""


def _overriding(args: Iterable[Any], subclasses: bool) -> list[Any]:
    found: list[Any] = []
    for arg in args:
        cls = type(arg)
        if cls in PLAIN:
            continue
        if cls is list or cls is tuple:
            found += _overriding(arg, subclasses)
        elif is_written_in_python(cls):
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
        if function is np.concatenate or function is np.dot:
            return _parameters(_SIGNATURES[function])
        # Older versions of NumPy give their methods no signature. Most have that of the function of the same name.
        is_method = getattr(function, "__objclass__", None) is np.ndarray and hasattr(np, function.__name__)
        return _parameters(getattr(np, function.__name__)) if is_method else {}


@functools.cache
def _positional(function: Any) -> list[str]:
    return [name for name, parameter in _parameters(function).items() if parameter.kind in _POSITIONAL]


def _replaced(function: Any, args: Any, kwargs: Any, name: str, value: Any) -> tuple[Any, Any, Any]:
    """The argument `name` of a call, or None, and the call with another in its place."""
    if name in kwargs:
        return kwargs[name], args, kwargs | {name: value}
    if name not in (names := _positional(function)[: len(args)]):
        return None, args, kwargs
    k = names.index(name)
    return args[k], (*args[:k], value, *args[k + 1 :]), kwargs


def out_of(function: Any, args: Any, kwargs: Any) -> Any:
    return _replaced(function, args, kwargs, "out", None)[0]


def _is_default(target: Any, name: str, value: Any) -> bool:
    parameter = _parameters(target).get(name)
    if name in _IRRELEVANT or parameter is None:
        return name in _IRRELEVANT or name == "out" and value is None
    return type(value) is type(parameter.default) and value == parameter.default


def _fitted(target: Any, definition: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The same call without arguments that only repeat a default. It declines if the definition lacks a parameter."""
    code, absent = definition.__code__, _ABSENT
    least = code.co_argcount - len(definition.__defaults__ or ())
    if not kwargs and least <= len(args) <= code.co_argcount and not any(arg is absent for arg in args):
        return args, kwargs
    theirs, known = _positional(target), _parameters(definition)
    if not code.co_flags & inspect.CO_VARARGS and len(args) <= len(theirs):
        count = next((k for k, arg in enumerate(args) if k >= code.co_argcount or arg is absent), len(args))
        args, kwargs = args[:count], dict(zip(theirs[count:], args[count:])) | kwargs
    kwargs = {k: v for k, v in kwargs.items() if v is not absent and (k in known or not _is_default(target, k, v))}
    if not _binds(definition, len(args), tuple(kwargs)):
        raise Declined
    return args, kwargs


@functools.lru_cache(1024)
def _binds(definition: Any, count: int, names: tuple[str, ...]) -> bool:
    try:
        inspect.Signature(list(_parameters(definition).values())).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True


def by_definition(target: Any, definition: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """It raises `Declined` if the definition does not cover the call."""
    args, kwargs = _fitted(target, definition, args, kwargs)
    with np.errstate(all="ignore"):
        return kernels.callee(definition)(*args, **kwargs)


def with_slots_of(value: Any, computed: Any) -> Any:
    """NumPy's own result, which has its bits, class and layout, with the slots of an equal one."""
    return attach_to_new(value, _all_slots(computed))


def _all_slots(thing: Any) -> Any:
    return [_all_slots(part) for part in thing] if isinstance(thing, list | tuple) else slots_of(thing)


def _lacks_slots(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_lacks_slots, value))
    return is_inexact(value) and slots_of(value) is None


def _are_numbers(things: Iterable[Any]) -> bool:
    """Whether a function that is given these calls no Python for each element."""
    for thing in things:
        if type(thing) is list or type(thing) is tuple:
            if not _are_numbers(thing):
                return False
        elif is_array(thing):
            if base_view(thing).dtype.kind not in "biufc":
                return False
        elif type(thing) not in PLAIN and not isinstance(thing, type):
            return False
    return True


def _as_plain(thing: Any) -> Any:
    if type(thing) is list or type(thing) is tuple:
        return type(thing)(map(_as_plain, thing))
    return base_view(thing) if is_array(thing) else thing


class _Defined:
    """Stands in for a function of a known package. A call goes to the function itself, its definition or its source."""

    def __init__(self, function: Any) -> None:
        self.function, self.implementation = function, getattr(function, "_implementation", function)
        self.is_method = getattr(function, "__objclass__", None) is np.ndarray and callable(function)
        self.is_compiled = not hasattr(self.implementation, "__code__") or function is np.einsum
        module = function.__module__ if type(function) is _DISPATCHER else None
        self.is_numpy = self.is_method or module is not None
        self.is_pure = self.is_numpy and function not in _WRITERS and not definitions.is_widening(function)
        # These only wrap the result of one compiled call, which their definitions make too.
        self.is_wrapper = module in ("numpy.linalg", "numpy.fft") and not function.__name__.endswith("norm")

    @functools.cached_property
    def definition(self) -> Any:
        return definitions.definition_of(self.function) or definitions.active_definition_of(self.function)

    @functools.cached_property
    def source(self) -> Any:
        return from_source(self.implementation)

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        function, given = self.function, (*args, *kwargs.values())
        if is_inert((function, *given)):
            return function(*args, **kwargs)
        if type(function) is _DISPATCHER and (others := _overriding(given, subclasses=False)):
            return _dispatched(function, others, args, kwargs)
        return self.undispatched(*args, **kwargs)

    def undispatched(self, /, *args: Any, **kwargs: Any) -> Any:
        function, given = self.function, (*args, *kwargs.values())
        advice = definitions.seal_of(function)
        if advice and not reaches_active((function, *given)):
            return function(*args, **kwargs)
        has_subclass = bool(_overriding(given, subclasses=True))
        if self.is_numpy and (has_subclass or holds_objects(given)):
            if self.is_method and function.__name__ in _FORWARDED:
                return call(_FORWARDED[function.__name__], *args, **kwargs)
            if not self.is_compiled and not self.is_wrapper:
                return self.source(*args, **kwargs)
        if self.is_pure:
            # NumPy would move the elements without their slots.
            _, args, kwargs = _replaced(function, args, kwargs, "overwrite_input", False)
        if self.is_pure and is_array(out_of(function, args, kwargs)):
            return self.into(args, kwargs)
        if self.definition:
            try:
                return self.defined(args, kwargs, has_subclass)
            except Declined:
                pass
        if advice:
            refuse(f"{public_name(function)} has no derivative with these arguments", advice)
        return self.source(*args, **kwargs)

    def defined(self, args: Any, kwargs: Any, has_subclass: bool) -> Any:
        """Where it can, NumPy gives the value, warnings and errors, and the definition only gives slots."""
        if self.is_pure and has_subclass:
            args = tuple(map(prepared, args))
        if not self.is_pure or self.is_wrapper and not has_subclass or not _are_numbers((*args, *kwargs.values())):
            return by_definition(self.function, self.definition, args, kwargs)
        value = self.implementation(*args, **kwargs)
        if not _lacks_slots(value):
            return value
        computed = by_definition(self.function, self.definition, _as_plain(args) if has_subclass else args, kwargs)
        if has_subclass and is_array(value) and not _is_close(base_view(value), computed):
            name = public_name(self.function)
            refuse(f"a {type(value).__name__} changes what {name} computes, in code that no kernel sees")
        return with_slots_of(value, computed)

    def into(self, args: Any, kwargs: Any) -> Any:
        """A call with `out`. The result is made apart, since `out` may be an operand too."""
        out, *without = _replaced(self.function, args, kwargs, "out", None)
        value = np.array(out)
        with np.errstate(all="ignore"):
            computed = call(self.function, *without[0], **without[1])
        if _are_numbers([*args, *kwargs.values()]):
            _, args, kwargs = _replaced(self.function, args, kwargs, "out", value)
            self.implementation(*args, **kwargs)
            computed = with_slots_of(value, computed) if np.size(computed) == value.size else computed
        kernels.set_item(computed, base_view(out), ...)
        return out


def _is_close(value: Any, computed: Any) -> bool:
    scale = np.max(np.abs(value), where=np.isfinite(value), initial=0.0)
    return bool(np.allclose(value.ravel(), np.ravel(computed), 0.0, 1e-4 * scale, equal_nan=True))


def without_handler(function: Any) -> Any:
    """What to call for a function of a known package: itself, its definition, or its source."""
    return _Defined(function).call


def _dispatched(function: Any, others: list[Any], args: Any, kwargs: Any) -> Any:
    """What the first `__array_function__` that accepts the call gives."""
    first = {type(arg): arg for arg in reversed(others)}
    classes = sorted(reversed(first), key=lambda cls: -sum(issubclass(cls, other) for other in first))
    involved = (*classes, *[np.ndarray] * any(type(arg) is np.ndarray for arg in args))
    for cls in classes:
        result = special(first[cls], "__array_function__")(function, involved, args, kwargs)
        if result is not NotImplemented:
            return result
    if np.ndarray in involved and (result := _by_ndarray(None, function, involved, args, kwargs)) is not NotImplemented:
        return result
    raise TypeError(f"no implementation found for {public_name(function)!r} on types {classes}")


@handles(np.ndarray.__array_function__)
def _by_ndarray(self: Any, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if not all(issubclass(cls, np.ndarray) for cls in types):
        return NotImplemented
    defined = _Defined(func)
    if id(defined.implementation) in HANDLERS:
        return call(defined.implementation, *args, **kwargs)
    return defined.undispatched(*args, **kwargs)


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
        return looker(function)
    if type(function) is _DISPATCHER:
        return without_handler(function)
    return undifferentiated(function) if definitions.role_of(function) is Role.COMPUTES else None


def undifferentiated(function: Any) -> Any:
    """The handler of a function that has no derivative, so that whatever it writes to `out` is constant."""
    guarded = opaque(function)

    def handler(*args: Any, **kwargs: Any) -> Any:
        out = kwargs.get("out")
        if is_array(out) and is_inert([x for x in (*args, *kwargs.values()) if x is not out]):
            if sum(x is out for x in (*args, *kwargs.values())) == 1:
                return attach(function(*args, **kwargs), None)
        return guarded(*args, **kwargs)

    return handler


def looker(function: Any) -> Any:
    """The handler of a function whose result does not vary with the numbers in its arguments."""
    general = without_handler(function)

    def handler(*args: Any, **kwargs: Any) -> Any:
        is_plain = not has_overrides((*args, *kwargs.values()), subclasses=True) or _is_our_own(function)
        return (function if is_plain else general)(*args, **kwargs)

    return handler


def _is_standard(function: Any) -> bool:
    """The library defines parts of the standard library for typed code, which generic code runs as they are."""
    holder = function.__objclass__ if isinstance(function, DESCRIPTORS) else function
    module = str(getattr(holder, "__module__", "")).partition(".")[0]
    return module in ("contextlib", "dataclasses", "functools", "copy", "heapq", "bisect", "collections", "builtins")
