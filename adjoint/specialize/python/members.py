"""Members of classes: guards them, and binds them to instances by the descriptor protocol."""

from __future__ import annotations

import functools
import types
from typing import Any

from adjoint.ir.operations import Role
from adjoint.primitives import definitions as registry
from adjoint.runtime.objects import structure
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed, attribute_path
from adjoint.specialize.core.intrinsic_table import intrinsics_of
from adjoint.specialize.core.lookup import MISSING, defines, find_member, has_special, is_descriptor
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import (
    NONE,
    UNBOUND,
    Abstract,
    Args,
    Const,
    Kwargs,
    Ref,
    Row,
    Struct,
    bound_method,
    class_of,
)
from adjoint.specialize.heap import boxing, variables
from adjoint.specialize.pools import objects
from adjoint.specialize.python import folding
from adjoint.support.ownership import Owner, is_written_in_python, owner_of

METHODS = (types.FunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)


def can_change(cls: type) -> bool:
    return is_written_in_python(cls) and owner_of(cls) is not Owner.ADJOINT


def member(cx: Context, cls: type, name: str, after: type | None = None) -> Any:
    """Look a name up in a class. A method or other descriptor is guarded here, and data where it is read."""
    found = find_member(cls, name, after)
    if is_descriptor(found) and can_change(cls):
        if isinstance(found, types.FunctionType) and after is None and not defines(type(cls), name):
            cx.entry.guard("getattr({}, {}) is {}", Fixed(cls), repr(name), Fixed(found))
        else:
            cx.entry.guard(
                "{}({}, {}, {}) is {}", Fixed(find_member), Fixed(cls), repr(name), Fixed(after), Fixed(found)
            )
    return found


def call_special(cx: Context, receiver: Abstract, name: str, args: Args = (), kwargs: Kwargs | None = None) -> Abstract:
    """Call a special method that is written in Python."""
    cls = class_of(receiver)
    if not cls or not has_special(cls, name):
        raise Decline
    return cx.call(bind(cx, member(cx, cls, name), receiver, cls, name), args, kwargs)


def runs_user_code(found: Any) -> bool:
    """Whether a member of a class is a descriptor whose getter the user wrote."""
    getter = found.fget if type(found) is property else find_member(type(found), "__get__")
    return isinstance(getter, types.FunctionType) and owner_of(getter) is Owner.USER


def may_raise(found: Any) -> bool:
    """Whether reading a member of a class runs Python code, which may raise AttributeError."""
    return isinstance(found, property) or has_special(type(found), "__get__")


def bind(cx: Context, found: Any, receiver: Abstract | None, cls: type, name: str) -> Abstract:
    """What a member of a class gives when it is reached through an instance, or through the class."""
    getter = find_member(type(found), "__get__")
    if getter is staticmethod.__get__:
        return Const(found.__func__)
    if getter is classmethod.__get__:
        if isinstance(found.__func__, property):
            raise Decline
        return bound_method(Const(found.__func__), Const(cls))
    if getter is functools.cached_property.__get__ and receiver is not None:
        value = cx.invoke(found.func, receiver)
        set_field(cx, receiver, name, value)
        return value
    if isinstance(getter, types.FunctionType) and (receiver is not None or runs_user_code(found)):
        return cx.invoke(
            member(cx, type(found), "__get__"), cx.entry.peek(("{}", Fixed(found)), found), receiver or NONE, Const(cls)
        )
    if getter is MISSING or receiver is None:
        return _class_variable(cx, found, cls, name)
    if isinstance(found, METHODS) or callable(found) and "cython" in type(found).__name__:
        return bound_method(Const(found), receiver)
    if getter is property.__get__ and found.fget:
        return cx.invoke(found.fget, receiver)
    if type(found).__name__ == "_tuplegetter" and isinstance(receiver, Struct):
        return cx.force(receiver.items[find_member(cls, "_fields").index(name)])
    found = folding.canonical(found)
    if registry.is_known(found) or intrinsics_of(found, cx.has_pools):
        return cx.invoke(found, receiver)
    raise Decline


def _class_variable(cx: Context, found: Any, cls: type, name: str) -> Abstract:
    base = next(base for base in cls.__mro__ if vars(base).get(name, MISSING) is found)
    if assigned := variables.read_attribute(cx, base, name):
        return assigned
    # Through `super`, the class's own member of that name is passed over.
    holder = cls if find_member(cls, name) is found else base
    if not is_descriptor(found) and (defines(type(holder), name) or has_special(type(holder), "__getattribute__")):
        # The metaclass may answer `getattr` in the member's place.
        return cx.entry.peek(("{}({}, {})", Fixed(find_member), Fixed(holder), repr(name)), found)
    if not hasattr(holder, name):
        raise Decline
    return cx.entry.peek(attribute_path(Fixed(holder), name), getattr(holder, name))


def set_field(cx: Context, owner: Abstract, name: str, value: Abstract) -> None:
    if isinstance(owner, Ref):
        content = cx.heap.content(owner)
        held = dict(zip(content.keys, content.items)) | {name: value}
        boxing.update(cx, owner, Struct(owner.cls, tuple(held.values()), tuple(held)))
    elif isinstance(owner, Row):
        objects.set_attribute(cx, owner, name, value)
    elif value is UNBOUND:
        boxing.foreign(cx, delattr, [owner, Const(name)], None, Role.MOVES)
    else:
        boxing.foreign(cx, structure.set_field, [owner, Const(name), value], None, Role.MOVES)
