"""Instances and attributes: Python's lookup rules, over virtual objects."""

from __future__ import annotations

import dataclasses
import functools
import operator
import types
import typing
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from adjoint.ir.kinds import Role
from adjoint.primitives import definitions as registry
from adjoint.primitives.definitions import Owner, owner_of_file
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.roles import moves_references
from adjoint.specialize import array_shapes, boxing, calls, control, folding, shapes, variables
from adjoint.specialize.context import Context, Decline
from adjoint.specialize.entry import Fixed, attribute_path
from adjoint.specialize.intrinsics import intrinsic, intrinsics_of
from adjoint.specialize.values import (
    KINDS,
    UNBOUND,
    WEAK_CLASSES,
    Abstract,
    Choice,
    Const,
    Dynamic,
    Kwargs,
    Lazy,
    Number,
    Ref,
    Struct,
    Typed,
    bound_method,
    class_of,
)
from adjoint.support.errors import UnsupportedError

MISSING: Any = object()
_METHODS = (types.FunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)


def find_member(cls: type, name: str, after: type | None = None) -> Any:
    bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
    return next((vars(base)[name] for base in bases if name in vars(base)), MISSING)


def member(cx: Context, cls: type, name: str, after: type | None = None) -> Any:
    """Look a name up in a class. For the user's classes the answer is guarded, unless it is data to be peeked at."""
    found = find_member(cls, name, after)
    if structure.is_record_class(cls) and not cls.__module__.startswith("adjoint"):
        if isinstance(found, types.FunctionType) and after is None:
            cx.entry.guard("getattr({}, {}) is {}", Fixed(cls), repr(name), Fixed(found))
        elif hasattr(found, "__get__"):
            cx.entry.guard(
                "{}({}, {}, {}) is {}", Fixed(find_member), Fixed(cls), repr(name), Fixed(after), Fixed(found)
            )
    return found


def call_special(
    cx: Context, receiver: Abstract, name: str, args: Sequence[Abstract] = (), kwargs: Kwargs | None = None
) -> Abstract:
    """Call a special method that is written in Python."""
    cls = class_of(receiver)
    if not cls or not has_special(cls, name):
        raise Decline
    return calls.call(cx, _bind(cx, member(cx, cls, name), receiver, cls, name), args, kwargs)


def has_special(cls: type | None, name: str) -> bool:
    return cls is not None and isinstance(find_member(cls, name), types.FunctionType | staticmethod)


def _has_attribute(cx: Context, thing: Any, name: str) -> bool:
    """`hasattr`, guarded where the user can change the answer."""
    answer = hasattr(thing, name)
    is_record = isinstance(thing, type) and structure.is_record_class(thing)
    if is_record or isinstance(thing, types.ModuleType | types.FunctionType):
        cx.entry.guard(f"hasattr({{}}, {{}}) is {answer}", Fixed(thing), repr(name))
    return answer


def unwrapped(cx: Context, wrapper: Dynamic, name: str) -> Abstract:
    """An attribute of an argument or global that is otherwise opaque."""
    if wrapper.value not in cx.entry.paths or not hasattr(cx.entry.paths[wrapper.value][1], name):
        raise Decline
    path, thing = cx.entry.paths[wrapper.value]
    return cx.entry.peek(attribute_path(path, name), getattr(thing, name))


def _bind(cx: Context, found: Any, receiver: Abstract | None, cls: type, name: str) -> Abstract:
    """What a member of a class gives when it is reached through an instance, or through the class."""
    if isinstance(found, staticmethod):
        return Const(found.__func__)
    if isinstance(found, classmethod):
        return bound_method(Const(found.__func__), Const(cls))
    if not hasattr(type(found), "__get__") or receiver is None:
        base = next(base for base in cls.__mro__ if vars(base).get(name, MISSING) is found)
        # Through `super`, the class's own member of that name is passed over.
        holder = cls if find_member(cls, name) is found else base
        return variables.read_attribute(cx, base, name) or cx.entry.peek(
            attribute_path(Fixed(holder), name), getattr(holder, name)
        )
    if isinstance(found, _METHODS) or callable(found) and "cython" in type(found).__name__:
        return bound_method(Const(found), receiver)
    if isinstance(found, property) and found.fget:
        return calls.invoke(cx, found.fget, receiver)
    if isinstance(found, functools.cached_property):
        value = calls.invoke(cx, found.func, receiver)
        set_field(cx, receiver, name, value)
        return value
    if type(found).__name__ == "_tuplegetter" and isinstance(receiver, Struct):
        return cx.force(receiver.items[cls._fields.index(name)])  # type: ignore[attr-defined]
    if has_special(type(found), "__get__"):
        return calls.invoke(cx, type(found).__get__, cx.entry.peek(("{}", Fixed(found)), found), receiver, Const(cls))
    found = folding.canonical(found)
    if registry.is_known(found) or intrinsics_of(found):
        return calls.invoke(cx, found, receiver)
    raise Decline


@intrinsic(getattr, splits=2)
def get_attribute(cx: Context, owner: Abstract, key: Abstract, default: Abstract | None = None) -> Abstract:
    name = boxing.static(cx, key)

    def missing() -> Abstract:
        _has_attribute(cx, owner.value if isinstance(owner, Const) else class_of(owner), name)
        if has_special(class_of(owner), "__getattr__"):
            if default is None:
                return call_special(cx, owner, "__getattr__", [key])
            return control.attempt(
                cx, (AttributeError,), lambda: call_special(cx, owner, "__getattr__", [key]), lambda _: default
            )
        if default is None:
            control.fail(
                cx, AttributeError, f"{(class_of(owner) or object).__name__!r} object has no attribute {name!r}"
            )
        return default

    if isinstance(owner, Const) and not _is_method_of(owner.value, name):
        return _of_constant(cx, owner.value, name) or missing()
    if isinstance(owner, Struct) and (part := _of_struct(cx, owner, name)):
        return part
    cls = class_of(owner)
    if cls is None:
        raise Decline
    if name == "__class__":
        return Const(cls)
    found = member(cx, cls, name)
    is_slot = isinstance(found, types.MemberDescriptorType) and structure.is_record_class(cls)

    def inherited() -> Abstract:
        return missing() if found is MISSING or is_slot else _bind(cx, found, owner, cls, name)

    if (
        isinstance(owner, Const)
        or hasattr(type(found), "__set__")
        and not is_slot
        or not (cls.__dictoffset__ or is_slot)
    ):
        return inherited()
    if isinstance(owner, Ref):
        content = cx.content(owner)
        held = dict(zip(content.keys, content.items)).get(name, UNBOUND)
        if isinstance(held, Choice) and UNBOUND in held.options.values():
            return control.split(cx, held, lambda one: inherited() if one is UNBOUND else one, numbers=False)
        return inherited() if held is UNBOUND else cx.force(held)
    if (
        isinstance(owner, Dynamic)
        and structure.is_record_class(cls)
        and cls.__dictoffset__
        and not name.startswith("__")
    ):
        raise Decline
    if (
        isinstance(found, types.FunctionType | classmethod | staticmethod)
        or isinstance(owner, Struct)
        and cls is not types.FunctionType
    ):
        return inherited()
    if found is MISSING and structure.collection_base(cls):
        return _of_collection(cx, owner, cls, key, missing)
    raise Decline


def _of_collection(cx: Context, owner: Abstract, cls: type, key: Abstract, missing: control.Thunk) -> Abstract:
    """An attribute of an instance of a subclass of `dict` or `list`, which may offer its items as attributes."""

    def fetch() -> Abstract:
        return boxing.foreign(cx, getattr, [owner, key], shapes.Boxed(), Role.MOVES)

    if moves_references(find_member(cls, "__getattr__")):
        return fetch()
    is_held = boxing.look(cx, structure.has_own, [owner, key])
    assert isinstance(is_held, Typed)
    return control.branch(cx, is_held.value, fetch, missing)


def _is_method_of(thing: Any, name: str) -> bool:
    """Whether an attribute is a method of the object's class. A class's own members hide those of `type`."""
    hidden = isinstance(thing, type) and find_member(thing, name) is not MISSING
    return not hidden and isinstance(find_member(type(thing), name), _METHODS)


def _of_constant(cx: Context, thing: Any, name: str) -> Abstract | None:
    if isinstance(thing, type) and (found := member(cx, thing, name)) is not MISSING and thing.__module__ != "builtins":
        return _bind(cx, found, None, thing, name)
    if assigned := variables.read_attribute(cx, thing, name):
        return assigned
    if isinstance(thing, types.ModuleType) and name in vars(thing):
        owner = owner_of_file(getattr(thing, "__file__", None) or "<frozen >")
        if owner is Owner.USER or not folding.is_value(vars(thing)[name]):
            return variables.read_global(cx, vars(thing), name, owner)
    if not hasattr(thing, name):
        return None
    value = getattr(thing, name)
    if isinstance(thing, types.ModuleType):
        registry.load()
    if folding.is_value(value) and not isinstance(thing, types.FunctionType):
        return boxing.lift(cx, value)
    return cx.entry.peek(attribute_path(Fixed(thing), name), value)


def _of_struct(cx: Context, struct: Struct, name: str) -> Abstract | None:
    names = {
        slice: ("start", "stop", "step"),
        range: ("start", "stop", "step"),
        types.MethodType: ("__func__", "__self__"),
        functools.partial: ("func", "args", "keywords"),
    }.get(struct.cls, ())
    if name in names:
        return cx.force(struct.items[names.index(name)])
    if struct.cls is super:
        after, receiver = cx.items(struct)
        is_class = isinstance(receiver, Const) and isinstance(receiver.value, type)
        cls = receiver.value if isinstance(receiver, Const) and is_class else class_of(receiver)
        if cls is None or (found := member(cx, cls, name, boxing.static(cx, after))) is MISSING:
            raise Decline
        return _bind(cx, found, None if is_class else receiver, cls, name)
    if struct.cls is types.FunctionType:
        origin = struct.items[0]
        if isinstance(origin, Lazy) and hasattr(origin.sample, name):
            assigned = variables.read_attribute(cx, origin.sample, name)
            return assigned or cx.entry.peek(attribute_path(origin.path, name), getattr(origin.sample, name))
        if name in ("__name__", "__qualname__"):
            return Const(dict(struct.keys.names).get(name) or getattr(struct.keys.code.thing, "co_" + name.strip("_")))
    return None


@intrinsic(super)
def _super(cx: Context, cls: Abstract, receiver: Abstract) -> Abstract:
    return Struct(super, (cls, receiver))


@intrinsic(hasattr)
def _hasattr(cx: Context, owner: Abstract, key: Abstract) -> Abstract:
    name, cls = boxing.static(cx, key), class_of(owner)
    if isinstance(owner, Const):
        return Const(_has_attribute(cx, owner.value, name))
    if cls and hasattr(cls, name) and not isinstance(find_member(cls, name), types.MemberDescriptorType | property):
        return Const(True)
    if isinstance(owner, Dynamic):
        return boxing.look(cx, hasattr, [owner, key])
    absent = Const(object())
    return control.split(
        cx, get_attribute(cx, owner, key, absent), lambda found: Const(found is not absent), numbers=False
    )


def set_field(cx: Context, owner: Abstract, name: str, value: Abstract) -> None:
    if isinstance(owner, Ref):
        content = cx.content(owner)
        held = dict(zip(content.keys, content.items)) | {name: value}
        boxing.update(cx, owner, Struct(owner.cls, tuple(held.values()), tuple(held)))
    elif value is UNBOUND:
        boxing.foreign(cx, delattr, [owner, Const(name)], None, Role.MOVES)
    else:
        boxing.foreign(cx, structure.set_field, [owner, Const(name), value], None, Role.MOVES)


def is_frozen(cls: type | None) -> bool:
    return bool(getattr(getattr(cls, "__dataclass_params__", None), "frozen", False))


@intrinsic(delattr)
def _delattr(cx: Context, owner: Abstract, key: Abstract) -> None:
    name, cls = boxing.static(cx, key), class_of(owner)
    if cls is None or not structure.is_record_class(cls) or has_special(cls, "__delattr__"):
        raise Decline
    found = member(cx, cls, name)
    if found is not MISSING and not isinstance(found, types.MemberDescriptorType):
        raise Decline
    if isinstance(owner, Ref):
        get_attribute(cx, owner, key)
    set_field(cx, owner, name, UNBOUND)


@intrinsic(setattr, splits=2)
def set_attribute(cx: Context, owner: Abstract, key: Abstract, value: Abstract) -> None:
    cls = class_of(owner)
    if isinstance(owner, Const) and isinstance(owner.value, types.ModuleType | type | types.FunctionType):
        return variables.write_attribute(cx, owner.value, boxing.static(cx, key), value)
    if isinstance(owner, Struct) and cls is types.FunctionType:
        if not isinstance(origin := owner.items[0], Lazy):
            problem = "a function that is defined in differentiated code cannot be given attributes"
            control.fail(cx, UnsupportedError, problem, "Keep the state in a `nonlocal` variable or an object.")
        cx.entry.guard("{} is {}", origin.path, Fixed(origin.sample))
        return variables.write_attribute(cx, origin.sample, boxing.static(cx, key), value)
    if cls is np.ndarray and boxing.static(cx, key) == "shape" and isinstance(owner, Typed):
        return array_shapes.assign_shape(cx, owner, value)
    if cls is np.ndarray and boxing.static(cx, key) == "flat" and isinstance(owner, Typed):
        calls.invoke(cx, operator.setitem, get_attribute(cx, owner, key), boxing.lift(cx, slice(None)), value)
        return
    if cls is np.ndarray and boxing.static(cx, key) in ("real", "imag") and isinstance(owner, Typed):
        if owner.value.dtype.kind != "c" and boxing.static(cx, key) == "imag":
            control.fail(cx, TypeError, "array does not have imaginary part to set")
        calls.invoke(cx, operator.setitem, get_attribute(cx, owner, key), Const(...), value)
        return
    if isinstance(owner, Typed | Const) and cls and not cls.__dictoffset__ and not hasattr(cls, boxing.static(cx, key)):
        control.fail(cx, AttributeError, f"{cls.__name__!r} object has no attribute {boxing.static(cx, key)!r}")
    if is_frozen(cls):
        control.fail(cx, dataclasses.FrozenInstanceError, f"cannot assign to field {boxing.static(cx, key)!r}")
    if has_special(cls, "__setattr__"):
        call_special(cx, owner, "__setattr__", [key, value])
    elif cls and moves_references(find_member(cls, "__setattr__")):
        boxing.foreign(cx, setattr, [owner, key, value], None, Role.MOVES)
    else:
        object_setattr(cx, owner, key, value)


@intrinsic(object.__setattr__, splits=2)
def object_setattr(cx: Context, owner: Abstract, key: Abstract, value: Abstract) -> None:
    name, cls = boxing.static(cx, key), class_of(owner)
    if cls is None:
        raise Decline
    if name == "__dict__" or structure.collection_base(cls) and not hasattr(cls, name):
        boxing.foreign(cx, object.__setattr__, [owner, key, value], None, Role.MOVES)
        return
    if not (structure.is_record_class(cls) or issubclass(cls, BaseException) and not hasattr(cls, name)):
        raise Decline
    found = member(cx, cls, name)
    if isinstance(found, property):
        if found.fset is None:
            control.fail(cx, AttributeError, f"property {name!r} of {cls.__name__!r} object has no setter")
        calls.invoke(cx, found.fset, owner, value)
    elif has_special(type(found), "__set__"):
        calls.invoke(cx, type(found).__set__, cx.entry.peek(("{}", Fixed(found)), found), owner, value)
    elif cls.__dictoffset__ or isinstance(found, types.MemberDescriptorType):
        set_field(cx, owner, name, value)
    else:
        control.fail(cx, AttributeError, f"{cls.__name__!r} object has no attribute {name!r}")


@intrinsic(object.__init__)
def _object_init(cx: Context, owner: Abstract) -> None:
    """There is nothing to do."""


def instantiate(cx: Context, cls: type, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
    def wrong() -> NoReturn:
        control.fail(cx, TypeError, f"{cls.__name__}() got the wrong arguments")

    if (
        issubclass(cls, tuple)
        and hasattr(cls, "_fields")
        and find_member(cls, "__new__").__func__.__code__.co_filename == "<string>"
    ):
        names, defaults = cls._fields, cls._field_defaults  # type: ignore[attr-defined]
        given = dict(zip(names, args))
        if len(args) > len(names) or given.keys() & kwargs.keys() or {*given, *kwargs, *defaults} != set(names):
            wrong()
        given |= kwargs
        return Struct(cls, tuple(given.get(n) or cx.entry.peek(("{}", Fixed(defaults[n])), defaults[n]) for n in names))
    if getattr(cls, "__abstractmethods__", ()):
        control.fail(cx, TypeError, f"Can't instantiate abstract class {cls.__name__}")
    if typing.is_typeddict(cls):
        return calls.invoke(cx, dict, *args, **kwargs)
    if type(cls).__call__ is not type.__call__:
        raise Decline
    if has_special(cls, "__new__") and (structure.is_record_class(cls) or issubclass(cls, tuple)):
        return _made_by_new(cx, cls, args, kwargs)
    if (base := structure.collection_base(cls)) in (dict, list) and not has_special(cls, "__new__"):
        made = boxing.foreign(cx, base.__new__, [Const(cls)], shapes.Boxed(cls), Role.MOVES)
        calls.invoke(cx, member(cx, cls, "__init__"), made, *args, **kwargs)
        return made
    if not structure.is_record_class(cls):
        raise Decline
    if cls is types.SimpleNamespace:
        return boxing.allocate(cx, Struct(cls, tuple(kwargs.values()), tuple(kwargs)))
    instance = boxing.allocate(cx, Struct(cls, (), ()))
    if has_special(cls, "__init__"):
        call_special(cx, instance, "__init__", args, kwargs)
    elif args or kwargs:
        wrong()
    return instance


def _made_by_new(cx: Context, cls: type, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
    def initialise(made: Abstract) -> Abstract:
        if class_of(made) is None:
            raise Decline
        if issubclass(class_of(made) or object, cls) and has_special(class_of(made), "__init__"):
            call_special(cx, made, "__init__", args, kwargs)
        return made

    return control.split(cx, calls.call(cx, Const(cls.__new__), [Const(cls), *args], kwargs), initialise)


@intrinsic(isinstance, numbers=True)
def _isinstance(cx: Context, value: Abstract, classes: Abstract) -> Abstract:
    known = boxing.constant(cx, classes)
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
    return Const(cls) if cls else boxing.foreign(cx, type, [value], shapes.Boxed(), Role.DISCARDS)


@intrinsic(callable)
def _callable(cx: Context, value: Abstract) -> Abstract:
    if cls := class_of(value):
        return Const(find_member(cls, "__call__") is not MISSING)
    return boxing.look(cx, callable, [value])
