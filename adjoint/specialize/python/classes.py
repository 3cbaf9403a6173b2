"""Makes instances of classes, and answers `isinstance`, `type` and `callable`."""

from __future__ import annotations

import abc
import enum
import inspect
import types
import typing
from typing import Any, NoReturn

import numpy as np

from adjoint.ir.operations import Role
from adjoint.library.python import records
from adjoint.runtime.objects import structure
from adjoint.specialize.core import control, exceptions, joins, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.lookup import defines, find_member, has_special
from adjoint.specialize.core.protocols import is_modelled
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import (
    KINDS,
    WEAK_CLASSES,
    Abstract,
    Args,
    Const,
    Kwargs,
    Number,
    Struct,
    class_of,
    make_tuple,
)
from adjoint.specialize.heap import boxing
from adjoint.specialize.pools import objects
from adjoint.specialize.python import folding, members
from adjoint.support.ownership import Owner, owner_of


@intrinsic(object.__init__)
def _object_init(cx: Context, owner: Abstract) -> None:
    """There is nothing to do."""


def instantiate(cx: Context, cls: type, args: Args, kwargs: Kwargs) -> Abstract:
    def wrong() -> NoReturn:
        exceptions.fail(cx, TypeError, f"{cls.__name__}() got the wrong arguments")

    if not is_modelled(cls):
        raise Decline
    if (
        issubclass(cls, tuple)
        and defines(cls, "_fields")
        and has_special(cls, "__new__")
        and cls.__new__.__code__.co_filename == "<string>"
    ):
        _guard_new(cx, cls)
        names = cls._fields  # type: ignore[attr-defined]
        given = dict(zip(names, args))
        defaults = _field_defaults(cx, cls, names) if len(args) + len(kwargs) < len(names) else {}
        if len(args) > len(names) or given.keys() & kwargs.keys() or {*given, *kwargs, *defaults} != set(names):
            wrong()
        given |= kwargs
        return Struct(cls, tuple(given.get(name) or cx.force(defaults[name]) for name in names))
    if inspect.isabstract(cls):
        exceptions.fail(cx, TypeError, f"Can't instantiate abstract class {cls.__name__}")
    if typing.is_typeddict(cls):
        return cx.invoke(dict, *args, **kwargs)
    if find_member(type(cls), "__call__") is vars(enum.EnumType)["__call__"] and len(args) == 1 and not kwargs:
        return _member_with_value(cx, cls, cx.force(args[0]))
    if find_member(type(cls), "__call__") is not vars(type)["__call__"]:
        raise Decline
    if has_special(cls, "__new__") and (structure.is_record_class(cls) or issubclass(cls, tuple)):
        return _made_by_new(cx, cls, args, kwargs)
    if (base := structure.collection_base(cls)) in (dict, list) and not has_special(cls, "__new__"):
        made = boxing.foreign(cx, base.__new__, [Const(cls)], lattice.Boxed(cls), Role.MOVES)
        cx.invoke(members.member(cx, cls, "__init__"), made, *args, **kwargs)
        return made
    if not structure.is_record_class(cls) or defines(cls, "__del__") or cls is types.SimpleNamespace and args:
        raise Decline
    if cls is types.SimpleNamespace:
        return boxing.allocate(cx, Struct(cls, tuple(kwargs.values()), tuple(kwargs)))

    def initialize(instance: Abstract) -> None:
        if find_member(cls, "__init__") is not object.__init__:
            members.call_special(cx, instance, "__init__", args, kwargs)
        elif args or kwargs:
            wrong()

    if cx.has_pools:
        return objects.construct(cx, cls, initialize)
    initialize(instance := boxing.allocate(cx, Struct(cls, (), ())))
    return instance


def _member_with_value(cx: Context, cls: Any, value: Abstract) -> Abstract:
    kinds = {type(member._value_) for member in cls}
    has_hook = members.member(cx, cls, "_missing_") is not vars(enum.Enum)["_missing_"]
    if has_hook or kinds not in ({int}, {str}) or len(cls) > joins.MOST_OPTIONS:
        raise Decline

    def find(one: Abstract) -> Abstract:
        if class_of(one) is cls:
            return one
        if class_of(one) not in (kinds if str in kinds else (int, np.int64)):
            raise Decline
        pairs = make_tuple(*(make_tuple(Const(member._value_), Const(member)) for member in cls))
        return cx.call_definition(records.member_with_value, [pairs, one, Const(cls.__qualname__)], {})

    return control.split(cx, value, find)


def _guard_new(cx: Context, cls: type) -> None:
    if owner_of(cls) is Owner.USER:
        cx.entry.guard("{}.__new__ is {}", Fixed(cls), Fixed(cls.__new__))


def _field_defaults(cx: Context, cls: type, names: tuple[str, ...]) -> dict[str, Abstract]:
    """Those of a named tuple. Programs assign them to its `__new__`, which leaves `_field_defaults` as it was."""
    defaults = cx.entry.open(("{}.__new__.__defaults__ or ()", Fixed(cls)), cls.__new__.__defaults__ or ())
    return dict(zip(reversed(names), reversed(defaults.items)))


def _made_by_new(cx: Context, cls: type, args: Args, kwargs: Kwargs) -> Abstract:
    def initialize(made: Abstract) -> Abstract:
        if class_of(made) is None:
            raise Decline
        if issubclass(class_of(made) or object, cls) and has_special(class_of(made), "__init__"):
            members.call_special(cx, made, "__init__", args, kwargs)
        return made

    _guard_new(cx, cls)
    return control.split(cx, cx.call(Const(cls.__new__), [Const(cls), *args], kwargs), initialize)


def _goes_by_class(cx: Context, cls: type | None, classes: Any) -> bool:
    """Whether `isinstance` of any instance of `cls` is `issubclass` of it. Where that can change, it is guarded."""
    if isinstance(classes, tuple | types.UnionType):
        return all(_goes_by_class(cx, cls, one) for one in typing.get_args(classes) or classes)  # type: ignore[union-attr]
    if not isinstance(classes, type):
        return True
    check = find_member(type(classes), "__instancecheck__")
    if check is abc.ABCMeta.__instancecheck__:
        if cls and Owner.USER in (owner_of(cls), owner_of(classes)) and classes not in cls.__mro__:
            folding.guard_subclass(cx, cls, classes)
    elif check is not vars(type)["__instancecheck__"]:
        return False
    return cls is None or not isinstance(find_member(cls, "__class__"), property)


@intrinsic(isinstance, numbers=True)
def _isinstance(cx: Context, value: Abstract, classes: Abstract) -> Abstract:
    known = boxing.constant(cx, classes)
    if known and not _goes_by_class(cx, class_of(value), known.value):
        known = None
    if known and isinstance(value, Number):
        kinds = [KINDS[kind] for kind in value.kinds]
        answers = {issubclass(WEAK_CLASSES[t.dtype] if weak else t.dtype.type, known.value) for t, weak in kinds}
        if len(answers) == 1:
            return Const(answers.pop())
        return control.split(cx, value, lambda one: _isinstance(cx, one, classes))
    if known and (cls := class_of(value)):
        try:
            return Const(issubclass(cls, known.value))
        except TypeError:
            pass
    return boxing.look(cx, isinstance, [value, classes])


@intrinsic(type)
def _type(cx: Context, value: Abstract) -> Abstract:
    cls = class_of(value)
    return Const(cls) if cls else boxing.foreign(cx, type, [value], lattice.Boxed(), Role.DISCARDS)


@intrinsic(callable)
def _callable(cx: Context, value: Abstract) -> Abstract:
    if cls := class_of(value):
        return Const(defines(cls, "__call__"))
    return boxing.look(cx, callable, [value])
