"""Instances and attributes: Python's lookup rules, over virtual objects."""

from __future__ import annotations

import collections
import dataclasses
import functools
import inspect
import operator
import types
import typing
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from adjoint.ir.kinds import Role
from adjoint.primitives import definitions as registry
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.roles import moves_references
from adjoint.specialize import array_shapes, boxing, calls, control, folding, shapes, variables
from adjoint.specialize.context import Context, Decline
from adjoint.specialize.entry import Fixed, attribute_path
from adjoint.specialize.intrinsics import intrinsic, intrinsics_of
from adjoint.specialize.lookup import (
    MISSING,
    defines,
    find_member,
    has_special,
    hides_instance_attribute,
    intercepts_writes,
    is_descriptor,
)
from adjoint.specialize.values import (
    KINDS,
    NONE,
    UNBOUND,
    WEAK_CLASSES,
    Abstract,
    Choice,
    Const,
    Dynamic,
    Kwargs,
    Lazy,
    Number,
    Path,
    Ref,
    Struct,
    Typed,
    bound_method,
    class_of,
)
from adjoint.support.errors import UnsupportedError
from adjoint.support.ownership import Owner, is_written_in_python, owner_of

_METHODS = (types.FunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)
# These C classes have a `__getattribute__` of their own, which finds what that of `object` finds.
_ORDINARY_LOOKUP = frozenset([
    object, int, float, complex, str, bytes, bytearray, tuple, list, dict, set, frozenset, range, slice, BaseException,
    collections.deque, collections.defaultdict, types.SimpleNamespace, types.GeneratorType, types.FunctionType,
    types.BuiltinFunctionType, functools.partial, *structure.DICT_VIEWS,
])  # fmt: skip


def _can_change(cls: type) -> bool:
    return is_written_in_python(cls) and owner_of(cls) is not Owner.ADJOINT


def member(cx: Context, cls: type, name: str, after: type | None = None) -> Any:
    """Look a name up in a class. A method or other descriptor is guarded here, and data where it is read."""
    found = find_member(cls, name, after)
    if is_descriptor(found) and _can_change(cls):
        if isinstance(found, types.FunctionType) and after is None and not defines(type(cls), name):
            cx.entry.guard("getattr({}, {}) is {}", Fixed(cls), repr(name), Fixed(found))
        else:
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


def _class_defines(cx: Context, cls: type, name: str) -> bool:
    answer = defines(cls, name)
    if _can_change(cls):
        cx.entry.guard(f"{{}}({{}}, {{}}) is {answer}", Fixed(defines), Fixed(cls), repr(name))
    return answer


def _constant_has(cx: Context, thing: Any, name: str) -> bool:
    """`hasattr`, guarded where the answer can change."""
    answer = hasattr(thing, name)
    cls = thing if isinstance(thing, type) else type(thing)
    if _can_change(cls) or isinstance(thing, types.ModuleType | types.FunctionType):
        cx.entry.guard(f"hasattr({{}}, {{}}) is {answer}", Fixed(thing), repr(name))
    return answer


def _has_ordinary_lookup(cls: type) -> bool:
    return getattr(find_member(cls, "__getattribute__"), "__objclass__", None) in _ORDINARY_LOOKUP


def _runs_user_code(found: Any) -> bool:
    """Whether a member of a class is a descriptor whose getter the user wrote."""
    getter = found.fget if type(found) is property else find_member(type(found), "__get__")
    return isinstance(getter, types.FunctionType) and owner_of(getter) is Owner.USER


def _may_raise(found: Any) -> bool:
    """Whether reading a member of a class runs Python code, which may raise AttributeError."""
    return isinstance(found, property) or has_special(type(found), "__get__")


def unwrapped(cx: Context, wrapper: Dynamic, name: str) -> Abstract:
    """An attribute of an argument or global that is otherwise opaque."""
    if wrapper.value not in cx.entry.paths or not hasattr(cx.entry.paths[wrapper.value][1], name):
        raise Decline
    path, thing = cx.entry.paths[wrapper.value]
    return cx.entry.peek(attribute_path(path, name), getattr(thing, name))


def _bind(cx: Context, found: Any, receiver: Abstract | None, cls: type, name: str) -> Abstract:
    """What a member of a class gives when it is reached through an instance, or through the class."""
    getter = find_member(type(found), "__get__")
    if getter is staticmethod.__get__:
        return Const(found.__func__)
    if getter is classmethod.__get__:
        if isinstance(found.__func__, property):
            raise Decline
        return bound_method(Const(found.__func__), Const(cls))
    if getter is functools.cached_property.__get__ and receiver is not None:
        value = calls.invoke(cx, found.func, receiver)
        set_field(cx, receiver, name, value)
        return value
    if isinstance(getter, types.FunctionType) and (receiver is not None or _runs_user_code(found)):
        return calls.invoke(cx, getter, cx.entry.peek(("{}", Fixed(found)), found), receiver or NONE, Const(cls))
    if getter is MISSING or receiver is None:
        return _class_variable(cx, found, cls, name)
    if isinstance(found, _METHODS) or callable(found) and "cython" in type(found).__name__:
        return bound_method(Const(found), receiver)
    if getter is property.__get__ and found.fget:
        return calls.invoke(cx, found.fget, receiver)
    if type(found).__name__ == "_tuplegetter" and isinstance(receiver, Struct):
        return cx.force(receiver.items[find_member(cls, "_fields").index(name)])
    found = folding.canonical(found)
    if registry.is_known(found) or intrinsics_of(found):
        return calls.invoke(cx, found, receiver)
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


@intrinsic(getattr, splits=2)
def get_attribute(cx: Context, owner: Abstract, key: Abstract, default: Abstract | None = None) -> Abstract:
    name, cls = boxing.static(cx, key), class_of(owner)
    if cls is None:
        raise Decline

    def missing() -> Abstract:
        if has_special(cls, "__getattr__"):
            if default is None:
                return call_special(cx, owner, "__getattr__", [key])
            return control.attempt(
                cx, (AttributeError,), lambda: call_special(cx, owner, "__getattr__", [key]), lambda _: default
            )
        if not isinstance(owner, Const) and defines(cls, "__getattr__"):
            raise Decline
        if default is None:
            control.fail(cx, AttributeError, f"{cls.__name__!r} object has no attribute {name!r}")
        return default

    if isinstance(owner, Const) and not _comes_from_class(owner.value, name):
        return _of_constant(cx, owner.value, name) or missing()
    if has_special(cls, "__getattribute__"):
        raise Decline
    if isinstance(owner, Struct) and (part := _of_struct(cx, owner, name)):
        return part
    found = member(cx, cls, name)
    if found is vars(object)["__class__"]:
        return Const(cls)
    if found is MISSING and isinstance(owner, Struct) and cls is types.MethodType:
        return calls.invoke(cx, getattr, owner.items[0], key, *([default] if default else []))
    if found is MISSING and isinstance(owner, Dynamic) and not _has_ordinary_lookup(cls):
        raise Decline
    is_slot = isinstance(found, types.MemberDescriptorType) and structure.is_record_class(cls)

    def inherited() -> Abstract:
        if found is MISSING or is_slot:
            _class_defines(cx, cls, name)
            return missing()
        if _may_raise(found) and (default is not None or defines(cls, "__getattr__")):
            return control.attempt(
                cx, (AttributeError,), lambda: _bind(cx, found, owner, cls, name), lambda _: missing()
            )
        return _bind(cx, found, owner, cls, name)

    if is_slot and not isinstance(owner, Ref):
        raise Decline
    if not is_slot and (isinstance(owner, Const) or hides_instance_attribute(found) or not cls.__dictoffset__):
        return inherited()
    if isinstance(owner, Ref):
        content = cx.content(owner)
        held = dict(zip(content.keys, content.items)).get(name, UNBOUND)
        if isinstance(held, Choice) and UNBOUND in held.options.values():
            return control.split(cx, held, lambda one: inherited() if one is UNBOUND else one, numbers=False)
        return inherited() if held is UNBOUND else cx.force(held)
    if isinstance(owner, Dynamic) and structure.is_record_class(cls) and not name.startswith("__"):
        raise Decline
    if isinstance(found, types.FunctionType | classmethod | staticmethod):
        if (
            isinstance(owner, Dynamic)
            and owner.value in cx.entry.paths
            and _holds(cx, *cx.entry.paths[owner.value], name)
        ):
            raise Decline
        return inherited()
    if isinstance(owner, Struct) and cls is not types.FunctionType:
        return inherited()
    if found is MISSING and structure.collection_base(cls):
        return _of_collection(cx, owner, cls, key, missing)
    raise Decline


def _holds(cx: Context, path: Path, thing: Any, name: str) -> bool:
    """Whether an object from outside has an attribute in its own dictionary."""
    answer = name in getattr(thing, "__dict__", ())
    cx.entry.guard(f"({{}} in getattr({{}}, '__dict__', ())) is {answer}", repr(name), path)
    return answer


def _of_collection(cx: Context, owner: Abstract, cls: type, key: Abstract, missing: control.Thunk) -> Abstract:
    """An attribute of an instance of a subclass of `dict` or `list`, which may offer its items as attributes."""

    def fetch() -> Abstract:
        return boxing.foreign(cx, getattr, [owner, key], shapes.Boxed(), Role.MOVES)

    if moves_references(find_member(cls, "__getattr__")):
        return fetch()
    is_held = boxing.look(cx, structure.has_own, [owner, key])
    assert isinstance(is_held, Typed)
    return control.branch(cx, is_held.value, fetch, missing)


def _comes_from_class(thing: Any, name: str) -> bool:
    """Whether an attribute of a constant is a method of its class or a descriptor of the user's, and so is compiled."""
    found = find_member(type(thing), name)
    if not (isinstance(found, _METHODS) or _runs_user_code(found)) or has_special(type(thing), "__getattribute__"):
        return False
    is_own = defines(thing, name) if isinstance(thing, type) else name in getattr(thing, "__dict__", ())
    return hides_instance_attribute(found) or not is_own


def _of_constant(cx: Context, thing: Any, name: str) -> Abstract | None:
    """An attribute of a module, class, function or other constant; None if it has none of that name."""
    cls = type(thing)
    is_intercepted = hides_instance_attribute(find_member(cls, name)) or has_special(cls, "__getattribute__")
    if not is_intercepted:
        is_class = isinstance(thing, type) and thing.__module__ != "builtins"
        if is_class and (found := member(cx, thing, name)) is not MISSING:
            return _bind(cx, found, None, thing, name)
        if assigned := variables.read_attribute(cx, thing, name):
            return assigned
        if isinstance(thing, types.ModuleType) and name in vars(thing):
            if (owner := owner_of(thing)) is Owner.USER or not folding.is_value(vars(thing)[name]):
                return variables.read_global(cx, vars(thing), name, owner)
    if not hasattr(thing, name):
        _constant_has(cx, thing, name)
        return None
    path, value = attribute_path(Fixed(thing), name), getattr(thing, name)
    if isinstance(thing, types.ModuleType):
        registry.load()
        owner = owner_of(thing)
        is_parameter = owner is Owner.USER
        # Our own definitions and rules mean NumPy as it was shipped. A rule has no guards and no hidden arguments.
        is_fixed = owner is Owner.ADJOINT or cx.running is not None and cx.running.owner is Owner.ADJOINT
    else:
        is_parameter = isinstance(thing, types.FunctionType)
        is_fixed = not _can_change(thing if isinstance(thing, type) else cls) or isinstance(thing, np.finfo | np.iinfo)
    if is_parameter or not folding.is_value(value):
        return cx.entry.peek(path, value)
    return boxing.lift(cx, value) if is_fixed else variables.read_constant(cx, path, value)


def _of_struct(cx: Context, struct: Struct, name: str) -> Abstract | None:
    names = {
        slice: ("start", "stop", "step"),
        range: ("start", "stop", "step"),
        types.MethodType: ("__func__", "__self__"),
        functools.partial: ("func", "args", "keywords"),
    }.get(struct.cls, ())
    if name in names:
        return cx.force(struct.items[names.index(name)])
    if struct.cls is functools.partial and isinstance(struct.items[0], Lazy) and struct.items[0] in cx.entry.partials:
        path, partial = cx.entry.partials[struct.items[0]]
        if _holds(cx, path, partial, name):
            return cx.entry.peek(attribute_path(path, name), getattr(partial, name))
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
    if isinstance(owner, Const) and not _comes_from_class(owner.value, name):
        return Const(_constant_has(cx, owner.value, name))
    if cls and defines(cls, name) and not has_special(cls, "__getattribute__"):
        found = member(cx, cls, name)
        # A slot may be empty, and so may a field of a C class other than NumPy's.
        is_field = isinstance(found, types.GetSetDescriptorType) and not issubclass(cls, np.ndarray | np.generic)
        may_be_empty = isinstance(found, types.MemberDescriptorType) or is_field and isinstance(owner, Dynamic)
        if not (may_be_empty or _may_raise(found)):
            return Const(_class_defines(cx, cls, name))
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
    return bool(getattr(find_member(cls, "__dataclass_params__"), "frozen", False))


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
    if isinstance(owner, Typed | Const) and cls and not cls.__dictoffset__ and not defines(cls, boxing.static(cx, key)):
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
    if name == "__dict__" or structure.collection_base(cls) and not defines(cls, name):
        boxing.foreign(cx, object.__setattr__, [owner, key, value], None, Role.MOVES)
        return
    if not (structure.is_record_class(cls) or issubclass(cls, BaseException) and not defines(cls, name)):
        raise Decline
    found = member(cx, cls, name)
    setter = find_member(type(found), "__set__")
    if setter is property.__set__:
        if found.fset is None:
            control.fail(cx, AttributeError, f"property {name!r} of {cls.__name__!r} object has no setter")
        calls.invoke(cx, found.fset, owner, value)
    elif isinstance(setter, types.FunctionType):
        calls.invoke(cx, setter, cx.entry.peek(("{}", Fixed(found)), found), owner, value)
    elif intercepts_writes(found) and not isinstance(found, types.MemberDescriptorType):
        if setter is MISSING:
            control.fail(cx, AttributeError, "__set__")
        raise Decline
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
        and defines(cls, "_fields")
        and has_special(cls, "__new__")
        and cls.__new__.__code__.co_filename == "<string>"
    ):
        names, defaults = cls._fields, cls._field_defaults  # type: ignore[attr-defined]
        given = dict(zip(names, args))
        if len(args) > len(names) or given.keys() & kwargs.keys() or {*given, *kwargs, *defaults} != set(names):
            wrong()
        given |= kwargs
        return Struct(cls, tuple(given.get(n) or cx.entry.peek(("{}", Fixed(defaults[n])), defaults[n]) for n in names))
    if inspect.isabstract(cls):
        control.fail(cx, TypeError, f"Can't instantiate abstract class {cls.__name__}")
    if typing.is_typeddict(cls):
        return calls.invoke(cx, dict, *args, **kwargs)
    if find_member(type(cls), "__call__") is not vars(type)["__call__"]:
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
        return Const(defines(cls, "__call__"))
    return boxing.look(cx, callable, [value])
