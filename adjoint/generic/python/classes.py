"""Calls of classes, and the making of new ones."""

from __future__ import annotations

import abc
import functools
import sys
import types
from typing import Any

from adjoint.generic.core.calls import MISSING, call, described, is_python, keep_choice, lookup, special
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.refusals import is_generic
from adjoint.generic.core.tables import handles, kernel, kernels
from adjoint.generic.python.unseen import note_class, put_in_place, replace_code
from adjoint.support.ownership import is_written_in_python

_TYPE_CALL, _NEW = vars(type)["__call__"], object.__new__
kernels.type = type


def for_constructor(cls: Any) -> Any:
    if not issubclass(type(cls), type) or not is_written_in_python(cls):
        return None
    if is_python(lookup(type(cls), "__call__")):
        return special(cls, "__call__")
    found, init = _instantiator(cls), lookup(cls, "__init__")
    version = type(init) is types.FunctionType and kernels.callee(init)

    def renew() -> bool:
        note_class(cls)
        is_unchanged = type(cls) is meta and cls.__new__ is _NEW and lookup(cls, "__init__") is init
        return is_unchanged and (not version or kernels.callee(init) is version)

    meta = type(cls)
    if (meta is type or meta is abc.ABCMeta) and lookup(cls, "__new__") is _NEW:
        keep_choice(cls, found, renew)
    return found


@handles(_TYPE_CALL)
def _call_class(cls: type, /, *args: Any, **kwargs: Any) -> Any:
    return (_instantiator(cls) if is_written_in_python(cls) else kernels.callee(cls))(*args, **kwargs)


def _instantiator(cls: type) -> Any:
    note_class(cls)
    new, init = described(lookup(cls, "__new__"), None, cls), lookup(cls, "__init__")
    if new is _NEW and init is object.__init__:
        return functools.partial(_TYPE_CALL, cls)

    def instantiate(*args: Any, **kwargs: Any) -> Any:
        made = _NEW(cls) if new is _NEW else kernels.callee(new)(cls, *args, **kwargs)
        if type.__subclasscheck__(cls, type(made)) and lookup(type(made), "__init__") is not object.__init__:
            _require_none(special(made, "__init__")(*args, **kwargs))
        return made

    if new is _NEW and type(init) is types.FunctionType:
        return kernels.shortcut("instantiate", instantiate, cls, kernels.callee(init), _require_none)
    return instantiate


def _require_none(result: Any) -> None:
    if result is not None:
        raise TypeError(f"__init__() should return None, not {type(result).__name__!r}")


@kernel
def class_keywords(metaclass: Any = MISSING, **keywords: Any) -> dict[str, Any]:
    return {"metaclass": _Metaclass(metaclass), **keywords}


class _Metaclass:
    """Stands for the metaclass of a `class` statement, which CPython would call as it is."""

    def __init__(self, meta: Any) -> None:
        self.meta = meta

    def __prepare__(self, name: str, bases: tuple[Any, ...], /, **keywords: Any) -> Any:
        if self.meta is MISSING:
            self.meta = type(bases[0]) if bases else type
        if isinstance(self.meta, type):
            # The most derived one. Where there is none, `type.__new__` says so.
            for other in map(type, bases):
                self.meta = other if type.__subclasscheck__(self.meta, other) else self.meta
        prepare = call(getattr, self.meta, "__prepare__", None)
        members = {} if prepare is None else call(prepare, name, bases, **keywords)
        # The body of the class reads and writes its names through these.
        for hook in (lookup(type(members), "__getitem__"), lookup(type(members), "__setitem__")):
            if type(hook) is types.FunctionType:
                replace_code(hook)
        return members

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return call(self.meta, *args, **keywords)


@handles(type)
def _type(*args: Any, **keywords: Any) -> Any:
    if len(args) != 3 or type(args[1]) is not tuple:
        return type(*args, **keywords)
    derived = [type(base) for base in args[1] if isinstance(base, type)]
    winner = max([type, *derived], key=lambda other: len(other.__mro__))
    return _new_class(type, *args, **keywords) if winner is type else call(winner, *args, **keywords)


@handles(type.__new__)
def _new_class(meta: type, /, *args: Any, **keywords: Any) -> Any:
    if len(args) != 3 or not isinstance(args[1], tuple) or not isinstance(args[2], dict):
        return type.__new__(meta, *args, **keywords)
    name, bases, members = args
    for base in filter(lambda base: isinstance(base, type), bases):
        for ancestor in base.__mro__:
            put_in_place(ancestor, ["__init_subclass__"])
    for member in dict.values(members):
        hook = lookup(type(member), "__set_name__")
        if type(hook) is types.FunctionType and not is_inert([member]):
            replace_code(hook)
    note_class(meta)
    # CPython takes the module's name from the running frame.
    frame: Any = sys._getframe()
    while frame.f_back and not is_generic(frame.f_code):
        frame = frame.f_back
    if "__module__" not in members and "__name__" in frame.f_globals:
        members = {**members, "__module__": frame.f_globals["__name__"]}
    return type.__new__(meta, name, bases, members, **keywords)
