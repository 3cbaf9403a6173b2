"""Calls of classes, and the special methods that built-in code calls where no kernel can step in."""

from __future__ import annotations

import ast
import dataclasses
import dis
import functools
import inspect
import threading
import types
from typing import Any

from adjoint.generic.core.calls import call, described, is_python, lookup, opaque, rewritten, special
from adjoint.generic.core.recording import thread
from adjoint.generic.core.tables import handles, kernel, kernels
from adjoint.generic.core.versions import generic_version
from adjoint.support.errors import SourceError
from adjoint.support.ownership import Owner, is_written_in_python, owner_of

_TYPE_CALL, _NEW = vars(type)["__call__"], object.__new__


def for_constructor(cls: Any) -> Any:
    if not issubclass(type(cls), type) or not is_written_in_python(cls):
        return None
    return special(cls, "__call__") if is_python(lookup(type(cls), "__call__")) else _instantiator(cls)


@handles(_TYPE_CALL)
def _call_class(cls: type, /, *args: Any, **kwargs: Any) -> Any:
    return (_instantiator(cls) if is_written_in_python(cls) else kernels.callee(cls))(*args, **kwargs)


def _instantiator(cls: type) -> Any:
    note_class(cls)
    new, init = described(lookup(cls, "__new__"), None, cls), lookup(cls, "__init__")
    if new is _NEW and init is object.__init__:
        return functools.partial(_TYPE_CALL, cls)

    def instantiate(*args: Any, **kwargs: Any) -> Any:
        made = _NEW(cls) if new is _NEW else call(new, cls, *args, **kwargs)
        if cls in type(made).__mro__ and lookup(type(made), "__init__") is not object.__init__:
            _require_none(special(made, "__init__")(*args, **kwargs))
        return made

    is_usual = new is _NEW and type(init) is types.FunctionType
    return (
        kernels.shortcut("instantiate", instantiate, cls, kernels.callee(init), _require_none)
        if is_usual
        else instantiate
    )


def _require_none(result: Any) -> None:
    if result is not None:
        raise TypeError(f"__init__() should return None, not {type(result).__name__!r}")


# Functions without source


@kernel
def without_source(function: types.FunctionType, error: SourceError) -> Any:
    """What to call for a function that `exec` has made, or whose file has changed."""
    is_tuple_maker = function.__globals__.get("_tuple_new") is tuple.__new__
    if is_tuple_maker or _only_moves(function.__code__):
        return function
    return opaque(function, lambda: SourceError(error.problem, error.advice, error.position))


_MOVING_INSTRUCTIONS = (
    "RESUME NOP LOAD_FAST STORE_FAST LOAD_CONST LOAD_DEREF COPY_FREE_VARS BUILD_TUPLE RETURN_".split()
)


def _only_moves(code: types.CodeType) -> bool:
    return all(instruction.opname.startswith(tuple(_MOVING_INSTRUCTIONS)) for instruction in dis.get_instructions(code))


def for_dataclass_method(function: Any) -> Any:
    """Of the methods that `dataclasses` writes, only `__init__` does more than compare, hash, show or refuse."""
    if type(function) is not types.FunctionType or not function.__code__.co_qualname.startswith("__create_fn__."):
        return None
    if function.__code__.co_name != "__init__":
        return function

    versions: list[Any] = []

    def init(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not versions:
            cls = next((base for base in type(self).__mro__ if _is_written_for(base, function)), None)
            versions.append(
                generic_version(function, lambda: _init_syntax(cls, function)) if cls else rewritten(function)
            )
        return versions[0](self, *args, **kwargs)

    return init


def _is_written_for(cls: type, init: types.FunctionType) -> bool:
    return "__dataclass_fields__" in vars(cls) and inspect.unwrap(vars(cls).get("__init__", cls)) is init


def _init_syntax(cls: Any, function: types.FunctionType) -> ast.AST:
    code = function.__code__
    names = {id(cell.cell_contents): name for name, cell in zip(code.co_freevars, function.__closure__ or ())}
    me, *parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    signature, lines, passed = inspect.signature(function).parameters, [], []
    for name, field in cls.__dataclass_fields__.items():
        if field not in dataclasses.fields(cls):
            passed += [name] * (name in parameters)
            continue
        value = name if field.init else names.get(id(field.default))
        if field.default_factory is not dataclasses.MISSING:
            value = f"{names[id(field.default_factory)]}()"
            value += f" if {name} is {names[id(signature[name].default)]} else {name}" if field.init else ""
        if value and cls.__dataclass_params__.frozen:
            lines.append(f"{names[id(object)]}.__setattr__({me}, {name!r}, {value})")
        elif value:
            lines.append(f"{me}.{name} = {value}")
    lines += [f"{me}.__post_init__({', '.join(passed)})"] * ("__post_init__" in code.co_names)
    parameters[code.co_argcount - 1 : code.co_argcount - 1] = ["*"] * bool(code.co_kwonlyargcount)
    return ast.parse(f"def __init__({', '.join([me, *parameters])}): {'; '.join(lines) or 'pass'}").body[0]


# Special methods that built-in code calls: `sorted` compares, a dict hashes, a list shows its items. They give no
# number with a derivative, so the originals may run, unless they could leave a computed one behind, as through a
# `cached_property`. Those few have their generic code put in place until the derivative ends.

_CALLED_UNSEEN = tuple(
    f"__{name}__" for name in "lt le gt ge eq ne hash bool len repr str format index int del array_finalize".split()
)
_STORES = frozenset(dis.opmap[f"STORE_{place}"] for place in ("ATTR", "SUBSCR", "GLOBAL", "DEREF"))
_CHANGING_NAMES = frozenset("append appendleft extend insert add update setdefault setattr __setattr__ fill".split())
# For each function whose code is replaced: the original, and how many recordings need it so.
_replaced: dict[types.FunctionType, list[Any]] = {}
_lock = threading.RLock()


def note_class(cls: type) -> None:
    """Instances of a class may now get active values."""
    recording = thread.recording
    if recording is None or -id(cls) in recording.callees:
        return
    recording.callees[-id(cls)] = cls
    for name in _CALLED_UNSEEN if is_written_in_python(cls) else ():
        if type(function := lookup(cls, name)) is types.FunctionType and owner_of(function) is Owner.USER:
            if _may_store(function, cls, set()):
                _replace_code(function)


def _may_store(member: Any, cls: type, seen: set[int]) -> bool:
    """Whether a member of a class, or a function or member that it names, may assign to anything but a local."""
    member = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    if type(member) is not types.FunctionType:
        return is_python(lookup(type(member), "__get__")) or hasattr(type(member), "cache_info")
    if id(member) in seen or owner_of(member) is not Owner.USER:
        return False
    seen.add(id(member))
    codes = [member.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    names = {name for code in codes for name in code.co_names}
    if names & _CHANGING_NAMES or any(_STORES.intersection(code.co_code[::2]) for code in codes):
        return True
    named = [lookup(cls, name) or member.__globals__.get(name) for name in (*names, "__getattr__")]
    return any(_may_store(other, cls, seen) for other in named if not isinstance(other, types.ModuleType | type))


def _replace_code(function: types.FunctionType) -> None:
    def restore() -> None:
        with _lock:
            _replaced[function][1] -= 1
            if not _replaced[function][1]:
                function.__code__ = _replaced.pop(function)[0]

    with _lock:
        if function not in _replaced:
            code = getattr(rewritten(function), "__code__", None)
            if code is None or code.co_freevars != function.__code__.co_freevars:
                return
            _replaced[function], function.__code__ = [function.__code__, 0], code
        _replaced[function][1] += 1
        thread.recording.cleanups.append(restore)
