"""Methods that `dataclasses` and `namedtuple` write, and the functions that copy records."""

from __future__ import annotations

import copy
import dataclasses
import types
from typing import Any

import numpy as np

from adjoint.ir.operations import Role
from adjoint.primitives import intrinsics as library
from adjoint.runtime.objects.reachability import reachable
from adjoint.runtime.objects.structure import is_record_class
from adjoint.specialize.core import exceptions, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.lookup import defines, has_special
from adjoint.specialize.core.protocols import is_modelled
from adjoint.specialize.core.signals import Decline, Unpoolable
from adjoint.specialize.core.values import (
    UNBOUND,
    Abstract,
    Args,
    Const,
    Kwargs,
    Lazy,
    Number,
    Ref,
    Row,
    Struct,
    Typed,
    class_of,
    is_array,
)
from adjoint.specialize.heap import boxing
from adjoint.specialize.pools import objects
from adjoint.specialize.python import attributes, closures, members, pooled_values


def call(cx: Context, method: Any, args: Args, kwargs: Kwargs) -> Abstract:
    if method.__name__ == "__init__":
        return _initialize(cx, method, args, kwargs)
    first, second = (class_of(cx.force(arg)) for arg in args)
    if first is None or second is None:
        raise Decline
    if first is second and cx.has_pools:
        return pooled_values.compare_fields(cx, method, *args)
    return boxing.look(cx, method, args) if first is second else Const(NotImplemented)


def _initialize(cx: Context, init: Any, args: Args, kwargs: Kwargs) -> Abstract:
    """Do what the `__init__` that `dataclasses` wrote does; it has no source."""
    instance = cx.force(args[0])
    cls = next((base for base in (class_of(instance) or object).__mro__ if vars(base).get("__init__") is init), None)
    if cls is None or not dataclasses.is_dataclass(cls):
        raise Decline
    bound = closures.bind(cx, init.__code__, closures.closure_of(cx, init), args, kwargs)
    stored = {field.name for field in dataclasses.fields(cls)}
    for field in dataclasses.fields(cls):
        value = bound.get(field.name)
        given = value.sample if isinstance(value, Lazy) else value.value if isinstance(value, Const) else None
        unset = value is None or type(given).__name__ == "_HAS_DEFAULT_FACTORY_CLASS"
        if unset and field.default_factory is not dataclasses.MISSING:
            with cx.frames.setting(label=field.name):
                value = cx.call(cx.entry.peek(("{}", Fixed(field.default_factory)), field.default_factory), [])
        elif value is None and field.default is not dataclasses.MISSING:
            value = cx.entry.peek(("{}", Fixed(field.default)), field.default)
        if value is not None:
            frozen = attributes.is_frozen(cls)
            (attributes.object_setattr if frozen else attributes.set_attribute)(cx, instance, Const(field.name), value)
    if defines(cls, "__post_init__"):
        extra = [bound[name] for name in cls.__dataclass_fields__ if name in bound and name not in stored]
        members.call_special(cx, instance, "__post_init__", extra)
    return Const(None)


@intrinsic(object.__new__)
def _new_record(cx: Context, cls: Abstract) -> Abstract:
    if not is_record_class(known := boxing.static(cx, cls)) or not is_modelled(known):
        raise Decline
    return boxing.allocate(cx, Struct(known, (), ()))


@intrinsic(tuple.__new__)
def _new_tuple(cx: Context, cls: Abstract, iterable: Abstract) -> Abstract:
    known, items = boxing.static(cx, cls), cx.invoke(tuple, iterable)
    if not is_modelled(known):
        raise Decline
    if isinstance(items, Struct):
        return Struct(known, items.items)
    return boxing.foreign(cx, tuple.__new__, [cls, items], lattice.Boxed(known), Role.MOVES)


def _copied(cx: Context, value: Abstract, memo: dict[Any, Abstract] | None) -> Abstract:
    """A shallow copy, or with `memo` a deep one."""

    def parts(struct: Struct) -> Struct:
        items = struct.items if memo is None else tuple(_copied(cx, item, memo) for item in struct.items)
        return Struct(struct.cls, items, struct.keys)

    value = cx.force(value)
    if isinstance(value, Const | Number) or isinstance(value, Typed) and not is_array(value):
        return value
    if isinstance(value, Struct) and (issubclass(value.cls, tuple) or value.cls is types.FunctionType):
        return value if value.cls is types.FunctionType else parts(value)
    if isinstance(value, Row) and memo is None and is_record_class(value.cls) and not _copies_itself(value.cls):
        return boxing.allocate(cx, objects.contents(cx, value))
    if not isinstance(value, Typed | Ref):
        raise Decline
    made, key = {} if memo is None else memo, value.value if isinstance(value, Typed) else value
    if key not in made:
        made[key] = UNBOUND
        if isinstance(value, Typed):
            made[key] = cx.invoke(np.copy, value)
        elif cx.heap.is_packed(value):
            made[key] = cx.invoke(list, value if memo is None else cx.invoke(map, Const(copy.deepcopy), value))
        elif value.cls in (list, dict) or is_record_class(value.cls) and not _copies_itself(value.cls):
            made[key] = boxing.allocate(cx, parts(cx.heap.content(value)))
    if made[key] is UNBOUND:
        raise Decline
    return made[key]


def _copies_itself(cls: type) -> bool:
    hooks = "__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__"
    return any(has_special(cls, hook) for hook in hooks)


@intrinsic(copy.copy)
def _copy(cx: Context, value: Abstract) -> Abstract:
    return _copied(cx, value, None)


@intrinsic(copy.deepcopy)
def _deepcopy(cx: Context, value: Abstract) -> Abstract:
    return _copied(cx, value, {})


@intrinsic(reachable, splits=0)
def _reachable(cx: Context, roots: Abstract) -> Abstract:
    """It walks real objects, of any class and to any depth."""
    exceptions.disclaim(cx, "typed code cannot walk a structure as adjoint.make_zero does", "Call it beforehand.")


@intrinsic(vars)
def _vars(cx: Context, value: Abstract) -> Abstract:
    """Writes to the dict must reach the object, so both are real."""
    is_record = (cls := class_of(value)) is not None and is_record_class(cls)
    return boxing.foreign(cx, vars, [value], lattice.Boxed(dict if is_record else None), Role.MOVES)


@intrinsic(library.attribute_names)
def _attribute_names(cx: Context, value: Abstract) -> Abstract:
    if isinstance(value, Row):
        raise Unpoolable("the attributes of a row are listed")
    is_record = isinstance(value, Ref) and is_record_class(value.cls)
    return boxing.lift(cx, cx.heap.content(value).keys if is_record else ())  # type: ignore[arg-type]
