"""Finds the custom rules of registered functions and bound methods, and calls C functions through `ctypes`."""

from __future__ import annotations

import sys
import types
from typing import Any

from adjoint.ir.operations import Role
from adjoint.ir.types import FLOAT
from adjoint.primitives.registry import USER_RULES
from adjoint.specialize.core import control, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import Abstract, Args, Const, Dynamic, Ref, Struct, as_typed
from adjoint.specialize.heap import boxing


def _origin(cx: Context, value: Abstract) -> tuple[Any, Any] | None:
    """The path of an object from outside, and the object."""
    if isinstance(value, Const):
        return Fixed(value.value), value.value
    if isinstance(value, Ref):
        return cx.entry.origins.get(value)
    return cx.entry.paths.get(value.value) if isinstance(value, Dynamic) else None


def rule_for(cx: Context, function: Abstract) -> Abstract | None:
    """What stands in for a function that `register_elementwise` was given. A method is a new object on each look-up."""
    found = USER_RULES.get(id(function.value)) if isinstance(function, Const) else None
    if isinstance(function, Struct) and function.cls is types.MethodType:
        for entry in [entry for entry in USER_RULES.values() if isinstance(entry[0], types.MethodType)]:
            method, receiver = cx.items(function)
            if isinstance(method, Const) and method.value is entry[0].__func__ and (origin := _origin(cx, receiver)):
                same = origin[1] is entry[0].__self__
                cx.entry.guard(f"({{}} is {{}}) is {same}", origin[0], Fixed(entry[0].__self__))
                found = entry if same else found
    return cx.entry.peek(("{}", Fixed(found[1])), found[1]) if found else None


def is_c_function(function: Abstract) -> bool:
    ctypes = sys.modules.get("ctypes")
    return bool(ctypes and isinstance(function, Dynamic) and issubclass(function.cls or object, ctypes._CFuncPtr))


def call_c_function(cx: Context, function: Abstract, args: Args) -> Abstract:
    """A function of a shared library, from numbers to a float, whose declared result keeps the rule around it typed."""
    ctypes = sys.modules["ctypes"]
    if (origin := _origin(cx, function)) is None:
        raise Decline
    path, thing = origin
    # One with no name may be a callback into Python.
    if not hasattr(thing, "__name__") or thing.errcheck or thing.restype not in (ctypes.c_double, ctypes.c_float):
        raise Decline
    cx.entry.guard("{0} is {1} and {0}.restype is {2} and not {0}.errcheck", path, Fixed(thing), Fixed(thing.restype))

    def call(*chosen: Abstract) -> Abstract:
        if not all((typed := as_typed(arg)) and typed.value.is_scalar for arg in chosen):
            raise Decline
        return boxing.foreign(cx, thing, chosen, lattice.Leaf(FLOAT, True), Role.COMPUTES)

    return control.split_all(cx, args, call)
