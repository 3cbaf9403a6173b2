"""Calls of Python functions that run uncompiled: they only look, only move references, or have a known result type."""

from __future__ import annotations

import contextlib
import random
import time
import types
import warnings
from typing import Any

import numpy as np

from adjoint.ir.operations import Role
from adjoint.ir.types import DTYPES, Array
from adjoint.runtime.objects.roles import moves_references
from adjoint.specialize.core import control, exceptions, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.lookup import has_special
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import (
    Abstract,
    Args,
    Const,
    Dynamic,
    Kwargs,
    Ref,
    Struct,
    Typed,
    class_of,
    sample,
    scalar_type,
)
from adjoint.specialize.heap import boxing
from adjoint.specialize.python import members


def is_numerical(function: Any) -> bool:
    """Whether a function is one of those that can be compiled only for arguments of known types."""
    module = getattr(getattr(function, "__objclass__", function), "__module__", None) or ""
    return isinstance(function, np.ufunc) or module.partition(".")[0] in ("numpy", "scipy", "math", "cmath")


def takes_arrays(function: Any) -> bool:
    """Whether a function takes a list for the array that it makes. Those of `numpy.random` may shuffle it."""
    module = getattr(getattr(function, "__objclass__", function), "__module__", None) or ""
    return is_numerical(function) and module not in ("math", "cmath") and "random" not in module


def check_unaware(cx: Context, function: Any) -> None:
    """Python code that runs uncompiled in a handler may ask for the exception, of which CPython has not been told."""
    is_compiled = isinstance(function, types.BuiltinFunctionType | types.MethodDescriptorType) or is_numerical(function)
    if cx.frames.is_handling and not is_compiled:
        exceptions.prefer_generic(cx, "typed code does not tell the functions in a handler which exception it handles")


@intrinsic(time.sleep, splits=0)
def _sleep(cx: Context, seconds: Abstract) -> Abstract:
    exceptions.prefer_generic(cx, "this may wait for another thread, whose reads and writes typed code does not see")
    raise Decline


def is_structural(function: Any) -> bool:
    return isinstance(function, type) and issubclass(function, BaseException) or moves_references(function)


def call_structural(cx: Context, function: Any, args: Args, kwargs: Kwargs) -> Abstract:
    if isinstance(function, type) and issubclass(function, BaseException):
        if has_special(function, "__new__"):
            raise Decline
        if not has_special(function, "__init__"):
            return boxing.foreign(cx, function, args, lattice.Boxed(function), Role.MOVES, kwargs)
        error = boxing.foreign(cx, function.__new__, [Const(function), *args], lattice.Boxed(function), Role.MOVES)
        members.call_special(cx, error, "__init__", args, kwargs)
        return error
    iterates = function.__name__ in ("extend", "update")
    if iterates and any(class_of(cx.force(a)) not in (list, tuple, dict, set, function.__objclass__) for a in args):
        raise Decline
    if function.__name__ == "__getitem__" and has_special(class_of(cx.force(args[0])), "__missing__"):
        raise Decline
    gives_none = function.__name__ in ("add", "append", "appendleft", "extend", "insert", "update", "__setitem__")
    return boxing.foreign(cx, function, args, None if gives_none else lattice.Boxed(), Role.MOVES, kwargs)


def _stand_in(cx: Context, value: Abstract) -> Any:
    value = cx.force(value)
    if isinstance(value, Ref) and value.cls is list:
        return list(_stand_in(cx, Struct(tuple, cx.heap.content(value).items)))
    match value:
        case Const():
            return value.value
        case Typed():
            return sample(value)
        case Struct() if value.cls is tuple:
            return tuple(_stand_in(cx, item) for item in value.items)
        case Dynamic(cls=np.random.Generator):
            return np.random.default_rng(0)
        case Dynamic(cls=np.random.RandomState):
            return np.random.RandomState(0)
        case Dynamic(cls=random.Random):
            return random.Random(0)
    raise Decline


def type_of_sample(thing: Any) -> lattice.ValueType:
    """The type of every result that a typed call gives, from one of them."""
    if known := scalar_type(thing):
        return lattice.Leaf(*known)
    if type(thing) is np.ndarray and thing.dtype in DTYPES:
        return lattice.Leaf(Array(thing.dtype, thing.ndim), False)
    if isinstance(thing, tuple) and not any(isinstance(item, tuple) for item in thing):
        return lattice.Record(type(thing), None, tuple(map(type_of_sample, thing)))
    return lattice.Boxed(type(thing))


def result_type(cx: Context, function: Any, args: Args, kwargs: Kwargs) -> lattice.ValueType:
    """Find what a function gives by calling it on stand-ins."""
    samples = [_stand_in(cx, arg) for arg in args]
    keywords = {name: _stand_in(cx, value) for name, value in kwargs.items()}
    # An integer may be a size, for which 1 will do, or an axis, for which only 0 always does.
    for change in (lambda x: x, lambda x: 0 if type(x) is int else x):
        with contextlib.suppress(Exception), warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            return type_of_sample(function(*map(change, samples), **{name: change(x) for name, x in keywords.items()}))
    raise Decline


def call_typed(cx: Context, function: Any, role: Role, args: Args, kwargs: Kwargs) -> Abstract:
    def call(*chosen: Abstract) -> Abstract:
        positional, keywords = chosen[: len(args)], dict(zip(kwargs, chosen[len(args) :]))
        value_type = result_type(cx, function, positional, keywords)
        return boxing.foreign(cx, function, positional, value_type, role, keywords)

    if "out" in kwargs:
        raise Decline
    return control.split_all(cx, [*args, *kwargs.values()], call)
