"""The Python objects that machine code refers to, as JSON.

An object is plain data, a function or class that a known package exports, or one of those `given`: the constants of
the program being compiled, which every process that has the same program has its own copy of. The paths of
its files are given too.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import hashlib
import importlib
import itertools
import marshal
import struct
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from adjoint.ir.types import DTYPES
from adjoint.runtime.objects.forms import ABSENT, Form, Layout
from adjoint.runtime.objects.transfer import Plan
from adjoint.support.naming import import_path
from adjoint.support.ownership import Owner, owner_of
from adjoint.support.position import Position

_STANDARD = """
    abc bisect _bisect builtins cmath collections _collections contextlib copy dataclasses datetime enum functools
    _functools heapq _heapq itertools math operator _operator random _random reprlib _thread types typing
"""
_PACKAGES = frozenset(["adjoint", "numpy", "scipy", *_STANDARD.split()])
# Classes that are not exported under their own names.
_TYPES = (
    "FunctionType",
    "BuiltinFunctionType",
    "MethodType",
    "CellType",
    "ModuleType",
    "NoneType",
    "NotImplementedType",
    "EllipsisType",
)
_SEQUENCES: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "named tuple": lambda cls, *items: tuple.__new__(cls, items),
    "slice": slice,
    "range": range,
    "complex": complex,
    "position": Position,
    "scalar": lambda dtype, value: dtype.type(value),
    "member": lambda cls, name: cls[name],
    "partial": lambda function, args, keywords: functools.partial(function, *args, **dict(keywords)),
    "absent": lambda: ABSENT,
    "method": getattr,
    "descriptor": lambda cls, name: vars(cls)[name],
    "record": lambda cls, *fields: cls(*fields),
    "dict": lambda *items: dict(items),
    "frozenset": lambda *items: frozenset(items),
}
_CYTHON_FUNCTION = "cython_function_or_method"
# Later versions of the format mark which objects are shared, so that equal code may give other bytes.
_PLAIN_MARSHAL = 2
_DESCRIPTORS = types.MemberDescriptorType, types.GetSetDescriptorType
# These never change, and nor do their dicts. Elsewhere a dict has an identity, and a frozen set an order, to keep.
_RECORDS = Plan, Layout, Form

Places = Mapping[int | str, int]


class Uncacheable(Exception):
    """Something has no description that would mean the same in another process."""


def _parts(thing: Any) -> tuple[str, Sequence[Any]] | None:
    cls = type(thing)
    if cls is tuple:
        return "tuple", thing
    if cls in (slice, range):
        return cls.__name__, (thing.start, thing.stop, thing.step)
    if cls is complex:
        return "complex", (thing.real, thing.imag)
    if cls is Position:
        return "position", (thing.file, thing.line, thing.function, thing.start, thing.end, thing.caller)
    if issubclass(cls, tuple) and "_fields" in vars(cls) and not cls.__dictoffset__:
        return "named tuple", (cls, *tuple.__iter__(thing))
    if cls in _DESCRIPTORS and vars(thing.__objclass__).get(thing.__name__) is thing:
        return "descriptor", (thing.__objclass__, thing.__name__)
    if cls is types.BuiltinMethodType and isinstance(thing.__self__, type):
        return (
            ("method", (thing.__self__, thing.__name__)) if getattr(thing.__self__, thing.__name__) == thing else None
        )
    if thing is ABSENT:
        return "absent", ()
    if cls is functools.partial:
        return "partial", (thing.func, thing.args, tuple(thing.keywords.items()))
    if issubclass(cls, np.generic) and thing.dtype in DTYPES:
        return "scalar", (thing.dtype, thing.item())
    return ("member", (cls, thing.name)) if issubclass(cls, enum.Enum) and thing.name in cls.__members__ else None


def _encode_field(thing: Any, given: Places) -> Any:
    if type(thing) not in (dict, frozenset):
        return encode(thing, given)
    return [type(thing).__name__, *(encode(item, given) for item in (thing.items() if type(thing) is dict else thing))]


def encode(thing: Any, given: Places) -> Any:
    """`given` has the number of each given object by its identity, and of each given file by its path."""
    cls = type(thing)
    if cls is str and thing in given:
        return ["given", given[thing]]
    if thing is None or cls in (str, bool) or cls is int and thing.bit_length() <= 64:
        return thing
    if id(thing) in given:
        return ["given", given[id(thing)]]
    if cls is float:
        return ["float", struct.pack(">d", thing).hex()]
    if issubclass(cls, _RECORDS):
        fields = (_encode_field(getattr(thing, field.name), given) for field in dataclasses.fields(thing))
        return ["record", encode(cls, given), *fields]
    if parts := _parts(thing):
        return [parts[0], *(encode(part, given) for part in parts[1])]
    if issubclass(cls, np.dtype) and thing in DTYPES and thing.metadata is None:
        return ["dtype", thing.char]
    if path := _exported_as(thing):
        return ["named", *path, _version(path[0])]
    if path := _part_of_package(thing):
        return ["code", *path, code_digest(thing)] if cls is types.CodeType else ["named", *path, _version(path[0])]
    raise Uncacheable


def code_digest(code: types.CodeType) -> str | None:
    try:
        return hashlib.sha256(marshal.dumps(code, _PLAIN_MARSHAL)).hexdigest()
    except ValueError:
        return None


def _follow(holder: Any, path: str) -> Any:
    return functools.reduce(getattr, filter(None, path.split(".")), holder)


def _part_of_package(thing: Any) -> tuple[str, str] | None:
    """Where a known package has a module, its globals, or a function or code that is compiled from its source."""
    cls, modules = type(thing), sys.modules.copy()
    names: list[Any] = []
    paths = [""] if cls is types.ModuleType else ["__dict__"]
    if cls is types.ModuleType or cls is dict:
        names = [(thing if cls is dict else vars(thing)).get("__name__")]
    elif cls in (types.FunctionType, types.CodeType):
        code, last = (thing, ".__code__") if cls is types.CodeType else (thing.__code__, "")
        paths = [code.co_qualname + inner + last for inner in ("", ".__wrapped__", ".fget")]
        known = (name for name in modules if _package(name) in _PACKAGES) if owner_of(code) is Owner.PACKAGE else ()
        names = [name for name in known if getattr(modules[name], "__dict__", {}).get("__file__") == code.co_filename]
    for name, path in itertools.product(names, paths):
        with contextlib.suppress(AttributeError, KeyError):
            if type(name) is str and _package(name) in _PACKAGES and _follow(modules[name], path) is thing:
                return name, path
    return None


def is_exported(thing: Any) -> bool:
    """Whether its name and its package's version say what a function or class is."""
    return _exported_as(thing) is not None


def _package(module: Any) -> str:
    return str(module).partition(".")[0]


def _version(module: str) -> Any:
    return getattr(importlib.import_module(_package(module)), "__version__", None)


def _exported_as(thing: Any) -> tuple[str, str] | None:
    """Where a function or class of a known package can be imported from. No code of the user's objects is run."""
    cls = type(thing)
    if issubclass(cls, type):
        if name := next((name for name in _TYPES if getattr(types, name) is thing), None):
            return "types", name
    elif not callable(thing) or _package(cls.__module__) not in _PACKAGES and cls.__name__ != _CYTHON_FUNCTION:
        return None
    if cls is types.FunctionType and _package(thing.__globals__.get("__name__")) not in _PACKAGES:
        # It may have been given the name and the place of one of theirs.
        return None
    if cls is np.ufunc and vars(np).get(ufunc := thing.__name__) is thing:
        return "numpy", ufunc
    path = import_path(thing)
    return path if path and _package(path[0]) in _PACKAGES else None


def decode(data: Any, given: Sequence[Any]) -> Any:
    match data:
        case ["given", number]:
            return given[number]
        case ["float", bits]:
            return struct.unpack(">d", bytes.fromhex(bits))[0]
        case ["dtype", char]:
            return np.dtype(char)
        case ["named", module, name, version] if _package(module) in _PACKAGES:
            if _version(module) != version:
                raise Uncacheable
            return _follow(importlib.import_module(module), name)
        case ["code", module, name, digest] if _package(module) in _PACKAGES:
            if code_digest(code := _follow(importlib.import_module(module), name)) != digest:
                raise Uncacheable
            return code
        case [kind, *parts]:
            return _SEQUENCES[kind](*(decode(part, given) for part in parts))
    return data
