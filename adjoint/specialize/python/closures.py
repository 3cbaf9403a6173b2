"""Function objects as abstract values, and the matching of arguments to their parameters."""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any, NoReturn

from adjoint.primitives import definitions as registry
from adjoint.specialize.core import exceptions
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Definition, Fixed, attribute_path, item_path
from adjoint.specialize.core.lookup import find_member, has_special
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import (
    Abstract,
    Args,
    Const,
    Dynamic,
    Kwargs,
    Path,
    Ref,
    Struct,
    class_of,
    is_none,
    make_tuple,
)
from adjoint.specialize.heap import boxing, variables
from adjoint.specialize.python import folding
from adjoint.support.naming import public_name
from adjoint.support.ownership import Owner, owner_of


def is_library_code(function: Abstract) -> bool:
    """Whether a function can only be compiled, and never run, because it may reach an intrinsic."""
    if isinstance(function, Struct) and function.cls is types.FunctionType:
        namespace = function.keys.namespace.thing
    else:
        namespace = getattr(function.value, "__globals__", {}) if isinstance(function, Const) else {}
    return registry.is_library(namespace)


def closure_of(cx: Context, function: types.FunctionType) -> Struct:
    if owner_of(function) is not Owner.ADJOINT:
        return _with_known_defaults(cx, function, cx.entry.closure(("{}", Fixed(function)), function))
    keywords = function.__kwdefaults__ or {}
    defaults = (
        boxing.lift(cx, function.__defaults__),
        Struct(dict, tuple(map(Const, keywords.values())), tuple(keywords)),
    )
    cells = [Struct(types.CellType, (boxing.lift(cx, cell.cell_contents),)) for cell in function.__closure__ or ()]
    definition = Definition(Fixed(function.__code__), Fixed(function.__globals__))
    return Struct(types.FunctionType, (Const(function), *defaults, *cells), definition)


def bind(cx: Context, code: types.CodeType, closure: Struct, args: Args, kwargs: Kwargs) -> Kwargs:
    """Match arguments to parameters, as Python does."""

    def wrong(problem: str) -> NoReturn:
        if owner_of(closure.keys.namespace.thing) is Owner.ADJOINT:
            raise Decline
        exceptions.fail(cx, TypeError, f"{code.co_qualname}() {problem}")

    count, total = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    names, rest = code.co_varnames[:total], iter(code.co_varnames[total:])
    bound, extra = dict(zip(names[:count], args)), {}
    if code.co_flags & inspect.CO_VARARGS:
        bound[next(rest)] = make_tuple(*args[count:])
    elif len(args) > count:
        wrong(f"takes {count} positional argument{'s' * (count != 1)} but {len(args)} were given")
    for name, value in kwargs.items():
        if name not in names[code.co_posonlyargcount :]:
            extra[name] = value
        elif bound.setdefault(name, value) is not value or name in names[: min(count, len(args))]:
            wrong(f"got multiple values for argument {name!r}")
    if code.co_flags & inspect.CO_VARKEYWORDS:
        bound[next(rest)] = boxing.allocate(cx, Struct(dict, tuple(extra.values()), tuple(extra)))
    elif extra:
        wrong(f"got an unexpected keyword argument {next(iter(extra))!r}")
    for k, name in enumerate(names):
        if name not in bound:
            defaults = cx.force(closure.items[1 if k < count else 2])
            defaults = (
                cx.heap.content(defaults)
                if isinstance(defaults, Ref)
                else make_tuple()
                if is_none(defaults)
                else defaults
            )
            if not isinstance(defaults, Struct):
                raise Decline
            keys = names[count - len(defaults.items) : count] if k < count else defaults.keys or ()
            if name not in keys:
                wrong(f"missing required argument {name!r}")
            bound[name] = defaults.items[keys.index(name)]
    return bound


def name_of(cx: Context, function: Abstract) -> str:
    if isinstance(function, Struct) and function.cls is types.FunctionType:
        return str(function.keys.code.thing.co_name)
    if isinstance(function, Struct) and function.cls in (types.MethodType, functools.partial):
        return name_of(cx, cx.force(function.items[0]))
    if isinstance(function, Dynamic) and function.value in cx.entry.paths:
        function = Const(cx.entry.paths[function.value][1])
    if isinstance(function, Const):
        return public_name(function.value)
    return (class_of(function) or object).__name__


def _with_known_defaults(cx: Context, function: Any, closure: Struct) -> Struct:
    """Make an imported function's defaults constants, so that options such as `axis=-1` fold like literals."""
    defaults, named = function.__defaults__ or (), function.__kwdefaults__ or {}
    if not cx.frames.is_imported(function.__globals__):
        return closure
    origin, positional, keyword, *cells = closure.items

    def read(path: Path, thing: Any) -> Abstract:
        if owner_of(function) is Owner.USER:
            # A guard on identity is the cheaper, but would fail in a process that loads it from the disk cache.
            return variables.read_constant(cx, path, thing)
        cx.entry.guard("{} is {}", path, Fixed(thing))
        return boxing.lift(cx, thing)

    if defaults and folding.is_value(defaults):
        positional = read(attribute_path(Fixed(function), "__defaults__"), defaults)
    if named and folding.is_value(tuple(named.values())):
        path = attribute_path(Fixed(function), "__kwdefaults__")
        cx.entry.guard(f"len({{}} or ()) == {len(named)}", path)
        keyword = Struct(dict, tuple(read(item_path(path, name), named[name]) for name in named), tuple(named))
    return Struct(closure.cls, (origin, positional, keyword, *cells), closure.keys)


def free_parameters(cx: Context, function: Abstract, passing: tuple[str, ...]) -> range:
    """How many items the one `*` argument of a call may have. Empty if the callee leaves that open."""
    function, given = cx.force(function), passing.count("")
    if isinstance(function, Struct) and function.cls is types.MethodType:
        function, given = cx.force(function.items[0]), given + 1
    elif isinstance(function, Const) and find_member(type(function.value), "__call__") is vars(type)["__call__"]:
        maker = find_member(function.value, "__new__" if has_special(function.value, "__new__") else "__init__")
        function, given = Const(getattr(maker, "__func__", maker)), given + 1
    if isinstance(function, Const) and isinstance(function.value, types.FunctionType):
        function = closure_of(cx, function.value)
    if not (isinstance(function, Struct) and function.cls is types.FunctionType):
        return range(0)
    code, defaults = function.keys.code.thing, cx.force(function.items[1])
    if code.co_flags & inspect.CO_VARARGS or passing.count("*") > 1 or "**" in passing:
        return range(0)
    names = code.co_varnames[given : code.co_argcount]
    most = next(
        (k for k, name in enumerate(names) if f"{name}=" in passing and not code.co_posonlyargcount), len(names)
    )
    required = len(names) - len(defaults.items if isinstance(defaults, Struct) else ())
    return range(max(min(required, most), 0), most + 1)
