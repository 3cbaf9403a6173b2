"""`getattr`, `hasattr`, `setattr` and `delattr`. They follow CPython's rules, or decline."""

from __future__ import annotations

import collections
import dataclasses
import functools
import operator
import types
from typing import Any

import numpy as np

from adjoint.ir.operations import Role
from adjoint.library.numpy.array_objects import Flags
from adjoint.primitives import definitions as registry
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.roles import moves_references
from adjoint.specialize.core import control, exceptions, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed, attribute_path
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.lookup import (
    MISSING,
    defines,
    find_member,
    has_special,
    hides_instance_attribute,
    intercepts_writes,
)
from adjoint.specialize.core.protocols import intercepts_assignment
from adjoint.specialize.core.signals import Decline, Unpoolable
from adjoint.specialize.core.values import (
    UNBOUND,
    Abstract,
    Choice,
    Const,
    Dynamic,
    Lazy,
    Path,
    Ref,
    Row,
    Struct,
    Typed,
    class_of,
)
from adjoint.specialize.heap import boxing, variables
from adjoint.specialize.pools import objects
from adjoint.specialize.python import array_shapes, folding, layout, members
from adjoint.support.errors import UnsupportedError
from adjoint.support.ownership import Owner, owner_of

# These C classes have a `__getattribute__` of their own, which finds what that of `object` finds.
_ORDINARY_LOOKUP = frozenset([
    object, int, float, complex, str, bytes, bytearray, tuple, list, dict, set, frozenset, range, slice, BaseException,
    collections.deque, collections.defaultdict, types.SimpleNamespace, types.GeneratorType, types.FunctionType,
    types.BuiltinFunctionType, functools.partial, *structure.DICT_VIEWS,
])  # fmt: skip


def _class_defines(cx: Context, cls: type, name: str) -> bool:
    answer = defines(cls, name)
    if members.can_change(cls):
        cx.entry.guard(f"{{}}({{}}, {{}}) is {answer}", Fixed(defines), Fixed(cls), repr(name))
    return answer


def _constant_has(cx: Context, thing: Any, name: str) -> bool:
    """`hasattr`, guarded where the answer can change."""
    answer = hasattr(thing, name)
    cls = thing if isinstance(thing, type) else type(thing)
    if members.can_change(cls) or isinstance(thing, types.ModuleType | types.FunctionType):
        cx.entry.guard(f"hasattr({{}}, {{}}) is {answer}", Fixed(thing), repr(name))
    return answer


def _has_ordinary_lookup(cls: type) -> bool:
    return getattr(find_member(cls, "__getattribute__"), "__objclass__", None) in _ORDINARY_LOOKUP


def unwrapped(cx: Context, wrapper: Dynamic, name: str) -> Abstract:
    """An attribute of an argument or global that is otherwise opaque."""
    if wrapper.value not in cx.entry.paths or not hasattr(cx.entry.paths[wrapper.value][1], name):
        raise Decline
    path, thing = cx.entry.paths[wrapper.value]
    return cx.entry.peek(attribute_path(path, name), getattr(thing, name))


@intrinsic(getattr, splits=2)
def get_attribute(cx: Context, owner: Abstract, key: Abstract, default: Abstract | None = None) -> Abstract:
    name, cls = boxing.static(cx, key), class_of(owner)
    if isinstance(owner, Typed) and owner.value.is_array:
        layout.check_attribute(cx, owner.value, name)
    if name in ("__context__", "__traceback__") and cx.frames.reader is Owner.USER:
        exceptions.prefer_generic(cx, f"the exceptions of typed code do not have CPython's `{name}`")
    if cls is None:
        raise Decline

    def missing() -> Abstract:
        if has_special(cls, "__getattr__"):
            if default is None:
                return members.call_special(cx, owner, "__getattr__", [key])
            return exceptions.attempt(
                cx, (AttributeError,), lambda: members.call_special(cx, owner, "__getattr__", [key]), lambda _: default
            )
        if not isinstance(owner, Const) and defines(cls, "__getattr__"):
            raise Decline
        if default is None:
            exceptions.fail(cx, AttributeError, f"{cls.__name__!r} object has no attribute {name!r}")
        return default

    if isinstance(owner, Const) and not _comes_from_class(owner.value, name):
        return _of_constant(cx, owner.value, name) or missing()
    if has_special(cls, "__getattribute__"):
        raise Decline
    if isinstance(owner, Struct) and (part := _of_struct(cx, owner, name)):
        return part
    found = members.member(cx, cls, name)
    if found is vars(object)["__class__"]:
        return Const(cls)
    if found is MISSING and isinstance(owner, Struct) and cls is types.MethodType:
        return cx.invoke(getattr, owner.items[0], key, *([default] if default else []))
    if found is MISSING and isinstance(owner, Dynamic) and not _has_ordinary_lookup(cls):
        raise Decline
    is_slot = isinstance(found, types.MemberDescriptorType) and structure.is_record_class(cls)

    def inherited() -> Abstract:
        if found is MISSING or is_slot:
            _class_defines(cx, cls, name)
            return missing()
        if members.may_raise(found) and (default is not None or defines(cls, "__getattr__")):
            return exceptions.attempt(
                cx, (AttributeError,), lambda: members.bind(cx, found, owner, cls, name), lambda _: missing()
            )
        return members.bind(cx, found, owner, cls, name)

    if is_slot and not isinstance(owner, Ref | Row):
        raise Decline
    if not is_slot and (isinstance(owner, Const) or hides_instance_attribute(found) or not cls.__dictoffset__):
        return inherited()
    if isinstance(owner, Ref | Row):
        held = _held(cx, owner, name)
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


def _held(cx: Context, owner: Ref | Row, name: str) -> Abstract:
    if isinstance(owner, Row):
        return objects.attribute(cx, owner, name)
    content = cx.heap.content(owner)
    return dict(zip(content.keys, content.items)).get(name, UNBOUND)


def _holds(cx: Context, path: Path, thing: Any, name: str) -> bool:
    """Whether an object from outside has an attribute in its own dictionary."""
    answer = name in getattr(thing, "__dict__", ())
    cx.entry.guard(f"({{}} in getattr({{}}, '__dict__', ())) is {answer}", repr(name), path)
    return answer


def _of_collection(cx: Context, owner: Abstract, cls: type, key: Abstract, missing: control.Thunk) -> Abstract:
    """An attribute of an instance of a subclass of `dict` or `list`, which may offer its items as attributes."""

    def fetch() -> Abstract:
        return boxing.foreign(cx, getattr, [owner, key], lattice.Boxed(), Role.MOVES)

    if moves_references(find_member(cls, "__getattr__")):
        return fetch()
    is_held = boxing.look(cx, structure.has_own, [owner, key])
    assert isinstance(is_held, Typed)
    return control.branch(cx, is_held.value, fetch, missing)


def _comes_from_class(thing: Any, name: str) -> bool:
    """Whether an attribute of a constant is a method of its class or a descriptor of the user's, and so is compiled."""
    found = find_member(type(thing), name)
    if not (isinstance(found, members.METHODS) or members.runs_user_code(found)) or has_special(
        type(thing), "__getattribute__"
    ):
        return False
    is_own = defines(thing, name) if isinstance(thing, type) else name in getattr(thing, "__dict__", ())
    return hides_instance_attribute(found) or not is_own


def _of_constant(cx: Context, thing: Any, name: str) -> Abstract | None:
    """An attribute of a module, class, function or other constant; None if it has none of that name."""
    cls = type(thing)
    is_intercepted = hides_instance_attribute(find_member(cls, name)) or has_special(cls, "__getattribute__")
    if not is_intercepted:
        is_class = isinstance(thing, type) and thing.__module__ != "builtins"
        if is_class and (found := members.member(cx, thing, name)) is not MISSING:
            return members.bind(cx, found, None, thing, name)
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
        is_fixed = owner is Owner.ADJOINT or cx.frames.running is not None and cx.frames.running.owner is Owner.ADJOINT
    else:
        is_parameter = isinstance(thing, types.FunctionType)
        is_fixed = not members.can_change(thing if isinstance(thing, type) else cls) or isinstance(
            thing, np.finfo | np.iinfo
        )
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
        if cls is None or (found := members.member(cx, cls, name, boxing.static(cx, after))) is MISSING:
            raise Decline
        return members.bind(cx, found, None if is_class else receiver, cls, name)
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
        found = members.member(cx, cls, name)
        # A slot may be empty, and so may a field of a C class other than NumPy's.
        is_field = isinstance(found, types.GetSetDescriptorType) and not issubclass(cls, np.ndarray | np.generic)
        may_be_empty = isinstance(found, types.MemberDescriptorType) or is_field and isinstance(owner, Dynamic)
        if not (may_be_empty or members.may_raise(found)):
            return Const(_class_defines(cx, cls, name))
    if isinstance(owner, Dynamic):
        return boxing.look(cx, hasattr, [owner, key])
    absent = Const(object())
    return control.split(
        cx, get_attribute(cx, owner, key, absent), lambda found: Const(found is not absent), numbers=False
    )


def is_frozen(cls: type | None) -> bool:
    return bool(getattr(find_member(cls, "__dataclass_params__"), "frozen", False))


@intrinsic(delattr)
def _delattr(cx: Context, owner: Abstract, key: Abstract) -> None:
    name, cls = boxing.static(cx, key), class_of(owner)
    if cls is None or not structure.is_record_class(cls) or has_special(cls, "__delattr__"):
        raise Decline
    found = members.member(cx, cls, name)
    if found is not MISSING and not isinstance(found, types.MemberDescriptorType):
        raise Decline
    if isinstance(owner, Ref | Row):
        get_attribute(cx, owner, key)
    members.set_field(cx, owner, name, UNBOUND)


@intrinsic(setattr, splits=2)
def set_attribute(cx: Context, owner: Abstract, key: Abstract, value: Abstract) -> None:
    cls = class_of(owner)
    if isinstance(owner, Const) and isinstance(owner.value, types.ModuleType | type | types.FunctionType):
        if intercepts_assignment(owner.value):
            exceptions.disclaim(cx, "typed code does not follow the `__setattr__` of a metaclass or a module")
        return variables.write_attribute(cx, owner.value, boxing.static(cx, key), value)
    if isinstance(owner, Struct) and cls is types.FunctionType:
        if not isinstance(origin := owner.items[0], Lazy):
            problem = "a function that is defined in differentiated code cannot be given attributes"
            exceptions.fail_like(cx, UnsupportedError(problem, "Keep the state in a `nonlocal` variable or an object."))
        cx.entry.guard("{} is {}", origin.path, Fixed(origin.sample))
        return variables.write_attribute(cx, origin.sample, boxing.static(cx, key), value)
    if cls is np.ndarray and boxing.static(cx, key) == "shape" and isinstance(owner, Typed):
        if cx.has_pools:
            raise Unpoolable("an array's shape is assigned")
        return array_shapes.assign_shape(cx, owner, value)
    if cls is np.ndarray and boxing.static(cx, key) == "flat" and isinstance(owner, Typed):
        cx.invoke(operator.setitem, get_attribute(cx, owner, key), boxing.lift(cx, slice(None)), value)
        return
    if cls is np.ndarray and boxing.static(cx, key) in ("real", "imag") and isinstance(owner, Typed):
        if owner.value.dtype.kind != "c" and boxing.static(cx, key) == "imag":
            exceptions.fail(cx, TypeError, "array does not have imaginary part to set")
        cx.invoke(operator.setitem, get_attribute(cx, owner, key), Const(...), value)
        return
    if isinstance(owner, Typed | Const) and cls and not cls.__dictoffset__ and not defines(cls, boxing.static(cx, key)):
        exceptions.fail(cx, AttributeError, f"{cls.__name__!r} object has no attribute {boxing.static(cx, key)!r}")
    if cls is Flags:
        return _set_flag(cx, owner, boxing.static(cx, key), value)
    if is_frozen(cls):
        if "__dataclass_params__" not in vars(cls):
            # A plain subclass may have attributes besides the frozen fields.
            setters = [base for base in cls.__mro__[:-1] if "__setattr__" in vars(base)]  # type: ignore[union-attr]
            if not all("__dataclass_params__" in vars(base) for base in setters):
                raise Decline
            if boxing.static(cx, key) not in find_member(cls, "__dataclass_fields__"):
                return object_setattr(cx, owner, key, value)
        exceptions.fail(cx, dataclasses.FrozenInstanceError, f"cannot assign to field {boxing.static(cx, key)!r}")
    if has_special(cls, "__setattr__"):
        members.call_special(cx, owner, "__setattr__", [key, value])
    elif cls and moves_references(find_member(cls, "__setattr__")):
        boxing.foreign(cx, setattr, [owner, key, value], None, Role.MOVES)
    else:
        object_setattr(cx, owner, key, value)


def _set_flag(cx: Context, flags: Abstract, name: str, value: Abstract) -> None:
    if name == "array":
        members.set_field(cx, flags, name, value)
    elif name == "writeable":
        cx.invoke(np.ndarray.setflags, get_attribute(cx, flags, Const("array")), value)
    else:
        exceptions.disclaim(cx, f"typed code does not keep an array's flag `{name}`")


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
    found = members.member(cx, cls, name)
    setter = find_member(type(found), "__set__")
    if setter is property.__set__:
        if found.fset is None:
            exceptions.fail(cx, AttributeError, f"property {name!r} of {cls.__name__!r} object has no setter")
        cx.invoke(found.fset, owner, value)
    elif isinstance(setter, types.FunctionType):
        cx.invoke(members.member(cx, type(found), "__set__"), cx.entry.peek(("{}", Fixed(found)), found), owner, value)
    elif intercepts_writes(found) and not isinstance(found, types.MemberDescriptorType):
        if setter is MISSING:
            exceptions.fail(cx, AttributeError, "__set__")
        raise Decline
    elif cls.__dictoffset__ or isinstance(found, types.MemberDescriptorType):
        members.set_field(cx, owner, name, value)
    else:
        exceptions.fail(cx, AttributeError, f"{cls.__name__!r} object has no attribute {name!r}")
