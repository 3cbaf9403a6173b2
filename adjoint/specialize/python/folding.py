"""Evaluates pure functions of constants, and questions about types, at compile time."""

from __future__ import annotations

import cmath
import importlib
import math
import operator
import re
import types
from typing import Any

import numpy as np

from adjoint.primitives import definitions as registry
from adjoint.primitives.definitions import is_memoized
from adjoint.runtime.objects import structure, syntax
from adjoint.specialize.core import control, exceptions
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed, is_constant_object
from adjoint.specialize.core.lookup import TEXT_METHODS, has_own_operators
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import Abstract, Args, Const, Kwargs, Ref, Typed, class_of, sample, scalar_type
from adjoint.specialize.heap import boxing
from adjoint.support.ownership import Owner

_OPERATORS = [
    f for name, f in vars(operator).items() if name in operator.__all__ and isinstance(f, types.BuiltinFunctionType)
]
_MUTATING = [operator.setitem, operator.delitem, operator.call]
_PURE = [
    abs, all, any, bool, callable, chr, complex, divmod, float, format, frozenset, int, isinstance, issubclass, len,
    max, min, ord, pow, repr, round, sorted, str, sum, type, np.dtype, np.finfo, np.iinfo, np.issubdtype,
    np.promote_types, np.isdtype, np.lib.array_utils.normalize_axis_index, np.lib.array_utils.normalize_axis_tuple,
    syntax.is_in, syntax.concatenate, syntax.format_value, syntax.import_name, importlib.import_module,
    structure.field_names, *np.sctypeDict.values(), *(f for f in _OPERATORS if f not in _MUTATING),
    *(f for module in (math, cmath) for f in vars(module).values() if callable(f)),
]  # fmt: skip
# The answers of these depend on the types of their arguments alone.
_TYPE_QUERIES = [np.result_type, np.ndim, np.isscalar, np.iscomplexobj, np.isrealobj, np.can_cast, np.iterable]
_PURE_IDS, _QUERY_IDS = ({id(function) for function in group} for group in (_PURE, _TYPE_QUERIES))
_FORMATTING = str, repr, format, str.format, syntax.format_value, operator.mod
# A field such as `{0.rate}`, whose attribute may change.
_ATTRIBUTE_FIELD = re.compile(r"\{[^{}:]*\.")
_IMMUTABLE = (str, bytes, int, float, complex, frozenset, np.dtype)


def canonical(function: Any) -> Any:
    """The methods of NumPy's scalars are those of its arrays."""
    if type(function) is types.BuiltinMethodType and isinstance(function.__self__, type):
        # A class method is a new object at each look-up, so it is known by its descriptor.
        descriptor = vars(function.__self__).get(function.__name__)
        return descriptor if registry.is_known(descriptor) else function
    owner = getattr(function, "__objclass__", None)
    if isinstance(owner, type) and issubclass(owner, np.generic) and callable(function):
        method = getattr(np.ndarray, function.__name__, None)
        return method if registry.is_known(method) else function
    return function


def is_foldable(function: Any) -> bool:
    method = isinstance(function, types.MethodDescriptorType) and issubclass(function.__objclass__, _IMMUTABLE)
    known = id(function) in _PURE_IDS or id(function) in _QUERY_IDS or isinstance(function, np.ufunc)
    return known or method or is_memoized(function)


def fold(cx: Context, function: Any, args: Args, kwargs: Kwargs) -> Abstract:
    query = id(function) in _QUERY_IDS
    if query:
        return control.split_all(cx, args, lambda *chosen: _evaluate(cx, function, chosen, kwargs, True))
    in_place = function in (operator.iadd, operator.imul, operator.getitem, operator.is_, operator.is_not)
    if in_place and any(isinstance(cx.force(arg), Ref) for arg in args):
        raise Decline
    if function in (operator.getitem, len) and args and class_of(cx.force(args[0])) is tuple:
        # Its items need not be looked at, which would cost guards.
        raise Decline
    return _evaluate(cx, function, args, kwargs, False)


def _evaluate(cx: Context, function: Any, args: Args, kwargs: Kwargs, query: bool) -> Abstract:
    values = []
    for arg in (*args, *kwargs.values()):
        arg = cx.force(arg)
        known = Const(sample(arg)) if query and isinstance(arg, Typed) else boxing.constant(cx, arg)
        if known is None or _runs_user_code(function, known.value):
            raise Decline
        values.append(known.value)
    if function is str.format and values and _ATTRIBUTE_FIELD.search(str(values[0])):
        raise Decline
    try:
        with np.errstate(all="ignore"):
            result = function(*values[: len(args)], **dict(zip(kwargs, values[len(args) :])))
    except Exception as error:
        exceptions.fail_like(cx, error)
    if function in (syntax.import_name, importlib.import_module):
        registry.load()
        # The names are text in the path, so that it is the same in each attempt.
        names = ", ".join(repr(name and str.__str__(name)) for name in values)
        return cx.entry.peek(("{}({})", Fixed(function), names), result)
    if function is issubclass and cx.frames.reader is Owner.USER:
        guard_subclass(cx, *values)
    if not is_value(result, fresh=function is sorted or function is str.split):
        raise Decline
    return boxing.lift(cx, result)


def guard_subclass(cx: Context, cls: Any, classes: Any) -> None:
    """`register` can make a subclass later, and a process that finds this code on disk may not have called it."""
    cx.entry.guard(f"issubclass({{}}, {{}}) is {issubclass(cls, classes)}", Fixed(cls), Fixed(classes))


def _runs_user_code(function: Any, argument: Any) -> bool:
    """An enum's member, a named tuple or a class is constant, but what the user's methods make of it need not be."""
    if function in (operator.is_, operator.is_not, type, callable):
        return False
    return has_own_operators(type(argument), TEXT_METHODS if function in _FORMATTING else ())


def is_value(thing: Any, fresh: bool = False) -> bool:
    """Whether an object can stand in compiled code as a constant."""
    if isinstance(thing, tuple) or fresh and isinstance(thing, list):
        return all(map(is_value, thing))
    return isinstance(thing, (*_IMMUTABLE, slice, range)) or bool(scalar_type(thing)) or is_constant_object(thing)
