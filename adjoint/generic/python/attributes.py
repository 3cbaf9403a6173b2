"""Reading, writing and deleting attributes, by CPython's rules, with every hook and descriptor run as generic code."""

from __future__ import annotations

import operator
import sys
import types
from typing import Any

from adjoint.generic.core.calls import MISSING, call, described, forget_callees, is_python, lookup, referent, special
from adjoint.generic.core.tables import HANDLERS, handles, handles_each, kernel, kernels, runs_as_is
from adjoint.generic.python.unseen import note_class
from adjoint.support.ownership import is_written_in_python

_FIELDS = types.GetSetDescriptorType, types.MemberDescriptorType
_GET, _SET, _DELETE = object.__getattribute__, object.__setattr__, object.__delattr__


def _is_data_descriptor(member: Any) -> bool:
    return lookup(type(member), "__set__") is not None or lookup(type(member), "__delete__") is not None


def _runs_code(member: Any, hook: str) -> bool:
    """Whether a descriptor's `__get__`, `__set__` or `__delete__` must be followed."""
    cls = type(member)
    if cls in _FIELDS:
        return hook == "__get__" and id(member) in HANDLERS
    if cls is classmethod and sys.version_info < (3, 13):
        return hook == "__get__" and _runs_code(member.__func__, hook)
    # A compiled descriptor that calls Python has a handler for this hook. Native kernels ask `callee` for its getter.
    if id(lookup(cls, hook)) in HANDLERS and not issubclass(cls, property):
        return True
    return issubclass(cls, property) or is_written_in_python(cls) and is_python(lookup(cls, hook))


@kernel
def attribute(thing: Any, name: str) -> Any:
    thing = referent(thing)
    getter = lookup(type(thing), "__getattribute__")
    try:
        return special(thing, "__getattribute__")(name) if is_python(getter) else _find(getter, thing, name)
    except AttributeError:
        if _fallback(thing) is None:
            raise
    return missing_attribute(thing, name)


def _fallback(thing: Any) -> Any:
    if issubclass(type(thing), types.ModuleType) and "__getattr__" in vars(thing):
        return kernels.callee(vars(thing)["__getattr__"])
    return special(thing, "__getattr__")


@kernel
def missing_attribute(thing: Any, name: str) -> Any:
    """What `__getattr__` gives, once the ordinary lookup has failed."""
    hook = _fallback(thing)
    return getattr(thing, name) if hook is None else hook(name)


def _find(getter: Any, thing: Any, name: str) -> Any:
    """`getter(thing, name)`, where that is a built-in class's `__getattribute__`."""
    cls = type(thing)
    if cls is super and thing.__self_class__ is not None and name != "__class__":
        order = thing.__self_class__.__mro__
        members = (vars(base)[name] for base in order[order.index(thing.__thisclass__) + 1 :] if name in vars(base))
        if _runs_code(member := next(members, MISSING), "__get__"):
            return described(member, None if thing.__self__ is thing.__self_class__ else thing.__self__, order[0])
        return getter(thing, name)
    member = lookup(cls, name, MISSING)
    is_followed = _runs_code(member, "__get__")
    if is_followed and _is_data_descriptor(member):
        return described(member, thing, cls)
    if issubclass(cls, type) and not _is_data_descriptor(member):
        own = lookup(thing, name, MISSING)
        if own is not MISSING:
            return described(own, None, thing) if _runs_code(own, "__get__") else getter(thing, name)
    elif is_followed and cls.__dictoffset__ and name in _GET(thing, "__dict__"):
        return getter(thing, name)
    if is_followed:
        return described(member, thing, cls)
    return _GET(thing, name) if getter is types.ModuleType.__getattribute__ else getter(thing, name)


@kernel
def method(thing: Any, name: str) -> Any:
    return kernels.callee(kernels.attribute(thing, name))


@kernel
def set_attribute(value: Any, thing: Any, name: str) -> None:
    thing = referent(thing)
    note_class(type(thing))
    setter = lookup(type(thing), "__setattr__")
    special(thing, "__setattr__")(name, value) if is_python(setter) else _change(setattr, "__set__", thing, name, value)


@kernel
def delete_attribute(thing: Any, name: str) -> None:
    thing = referent(thing)
    deleter = lookup(type(thing), "__delattr__")
    special(thing, "__delattr__")(name) if is_python(deleter) else _change(deleter, "__delete__", thing, name)


def _change(changer: Any, hook: str, thing: Any, name: str, *value: Any) -> None:
    member = lookup(type(thing), name, MISSING)
    if _runs_code(member, hook):
        special(member, hook)(thing, *value)
    elif value and type(member) in _FIELDS and (setter := SETTERS.get(id(member))):
        setter(thing, *value)
    else:
        changer(thing, name, *value)
        is_call_changed = name in ("__code__", "__defaults__", "__kwdefaults__", "__new__", "__init__", "__call__")
        if is_call_changed and isinstance(thing, type | types.FunctionType):
            forget_callees(thing)


# By the identity of an attribute of a built-in class that writes numbers, such as `ndarray.real`: what sets it.
SETTERS: dict[int, Any] = {}


def for_built_in_hook(function: Any) -> Any:
    """`object.__setattr__` and its kin, called by name."""
    match function.__name__ if type(function) is types.WrapperDescriptorType else None:
        case "__getattribute__":
            return lambda thing, name: _find(function, thing, name)
        case "__setattr__":
            return lambda thing, name, value: _change(function, "__set__", thing, name, value)
        case "__delattr__":
            return lambda thing, name: _change(function, "__delete__", thing, name)
    return function if type(function) in _FIELDS else None


@handles(property.__get__)
def _get_property(member: Any, thing: Any, owner: Any = None) -> Any:
    return property.__get__(member, thing, owner) if thing is None or not member.fget else call(member.fget, thing)


@handles(classmethod.__get__)
def _get_from_class(member: Any, thing: Any, owner: Any = None) -> Any:
    """Before Python 3.13, a class method may wrap a property."""
    owner = type(thing) if owner is None else owner
    is_chained = _runs_code(member, "__get__") and type(member) is classmethod
    return described(member.__func__, owner, owner) if is_chained else classmethod.__get__(member, thing, owner)


@handles(property.__set__)
def _set_property(member: Any, thing: Any, value: Any) -> None:
    call(member.fset, thing, value) if member.fset else property.__set__(member, thing, value)


@handles(property.__delete__)
def _delete_property(member: Any, thing: Any) -> None:
    call(member.fdel, thing) if member.fdel else property.__delete__(member, thing)


@handles_each(*(cls.__get__ for cls in _FIELDS))
def _field_getter(get: Any) -> Any:
    def get_field(member: Any, thing: Any, owner: Any = None) -> Any:
        handler = HANDLERS.get(id(member)) if thing is not None else None
        return handler[1](thing) if handler else get(member, thing, owner)

    return get_field


@handles(getattr)
def _getattr(thing: Any, name: Any, default: Any = MISSING, /) -> Any:
    try:
        return kernels.attribute(thing, name) if isinstance(name, str) else getattr(thing, name)
    except AttributeError:
        if default is MISSING:
            raise
        return default


handles(hasattr)(lambda thing, name, /: _getattr(thing, name, _GET) is not _GET or name == "__getattribute__")
handles(setattr)(lambda thing, name, value, /: kernels.set_attribute(value, thing, name))
handles(delattr)(lambda thing, name, /: kernels.delete_attribute(thing, name))
runs_as_is(operator.attrgetter, operator.itemgetter, operator.methodcaller)


def for_getter_object(function: Any) -> Any:
    def follow(thing: Any, path: str) -> Any:
        for name in path.split("."):
            thing = kernels.attribute(thing, name)
        return thing

    if type(function) is operator.methodcaller:
        parts: Any = function.__reduce__()
        maker, given = parts[0], getattr(parts[0], "args", ()) + parts[1]
        name, args = given[0], given[1:]
        return lambda thing: kernels.method(thing, name)(*args, **getattr(maker, "keywords", {}))
    if type(function) not in (operator.attrgetter, operator.itemgetter):
        return None
    keys, get = function.__reduce__()[1], follow if type(function) is operator.attrgetter else kernels.get_item
    return lambda thing: get(thing, keys[0]) if len(keys) == 1 else tuple(get(thing, key) for key in keys)
