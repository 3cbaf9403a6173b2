"""Describes a call, and all that its function can reach, as a cache key. Nothing is compiled for that.

This covers more than the compiler would read: every global and attribute that any reachable code names. It knows
only functions, modules, classes and their instances, numbers, arrays and plain containers. It raises `Uncacheable` at
anything else, and at code that imports, evaluates text or looks into namespaces.

Two things are left out. Of much data, only the code that it leads to is described: the guards test whatever is read
of the rest. And a file of the user's is known by its name, so a program is found again in another folder.
"""

from __future__ import annotations

import abc
import collections
import dataclasses
import datetime
import dis
import enum
import functools
import gc
import importlib
import operator
import os
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from adjoint.cache.objects import Uncacheable, encode, is_exported
from adjoint.ir.types import DTYPES
from adjoint.primitives.registry import USER_RULES
from adjoint.runtime.objects.structure import fields, is_record_class
from adjoint.support.ownership import Owner, is_written_in_python, owner_of
from adjoint.support.position import file_label

# Describing must cost much less than it saves.
MOST_WORDS, MOST_BYTECODE, MOST_DATA = 100_000, 400_000, 1_000_000
# Longer containers, and further instances, count as much data.
LONGEST, MOST_INSTANCES = 64, 40
_REFLECTIVE = frozenset(map(id, [globals, locals, eval, exec, __import__, importlib.import_module]))
# These reach an attribute by a string.
_BY_NAME = frozenset(
    map(id, [getattr, hasattr, setattr, delattr, vars, dir, operator.attrgetter, operator.methodcaller])
)
_NUMBERS = frozenset([int, float, complex, *(dtype.type for dtype in DTYPES if dtype.kind != "b")])
_ATOMS = _NUMBERS | {bool, np.bool_, bytes, types.NoneType, np.ndarray, datetime.date, datetime.timedelta}
_COLLECTIONS = set, collections.deque, collections.defaultdict, collections.Counter, collections.OrderedDict
_CODE_PARTS = (
    "co_code co_exceptiontable co_linetable co_names co_varnames co_cellvars co_freevars co_argcount "
    "co_posonlyargcount co_kwonlyargcount co_flags co_firstlineno co_name co_qualname"
).split()
_GLOBAL_ACCESS = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL"}
_ATTRIBUTE_ACCESS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "STORE_ATTR", "DELETE_ATTR"}
_REFLECTIVE_ATTRIBUTES = {
    "__builtins__", "__closure__", "__code__", "__dict__", "__getattribute__", "__globals__", "__loader__", "__spec__",
    "__subclasses__", "_getframe",
}  # fmt: skip
_METACLASSES = type, abc.ABCMeta, enum.EnumType
_FIELD_OF_A_TUPLE: type = type(vars(collections.namedtuple("_", "field"))["field"])
# For what classes hold besides functions and data: the attributes that say all about it.
_PARTS: dict[type, tuple[str, ...]] = {
    property: ("fget", "fset", "fdel"),
    enum.property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    functools.cached_property: ("func", "attrname"),
    types.MethodType: ("__func__", "__self__"),
    types.MemberDescriptorType: ("__objclass__", "__name__"),
    types.GetSetDescriptorType: ("__objclass__", "__name__"),
    types.WrapperDescriptorType: ("__objclass__", "__name__"),
    dataclasses.Field: ("name", "default", "default_factory", "init", "compare", "kw_only", "_field_type"),
}
# No program that gets here names these, and the compiler does not read them.
_UNREAD = {
    "__annotations__", "__annotate__", "__annotate_func__", "__annotations_cache__", "__orig_bases__", "__parameters__",
    "__slotnames__", "__type_params__", "_abc_impl", "_dispatch",
}  # fmt: skip


class Detail(enum.Enum):
    WHOLE = "for what classes, enums, defaults and rules hold, which the compiler may read without a guard"
    VALUES = "much data is left out"
    TYPES = "so are the values of numbers"


def _is_data(cls: type) -> bool:
    if cls in (tuple, list, dict, *_COLLECTIONS):
        return True
    is_instance = is_record_class(cls) or issubclass(cls, tuple) and not issubclass(cls, enum.Enum)
    return is_instance and owner_of(cls) is Owner.USER


class Call:
    """Arrays, and numbers among `arguments`, are described by type. The guards see to those whose values matter."""

    def __init__(self, known: Any, arguments: Any) -> None:
        self.words: list[Any] = []
        self.constants: list[Any] = []
        self.places: dict[int | str, int] = {}
        self._modules: list[types.ModuleType] = []
        self._attributes: dict[str, None] = {}
        self._data: dict[int, Any] = {}
        self._texts: set[str] = set()
        self._reads_by_name = False
        self._bytecode = self._data_size = self._instances = 0
        self._add_all(USER_RULES.values(), Detail.WHOLE)
        self._add(known)
        self._add(arguments, Detail.TYPES)
        # A module may be passed about, so any attribute that any function reads may be read of any module.
        done: set[tuple[int, str]] = set()
        while pending := [(m, name) for m in self._modules for name in self._attributes if (id(m), name) not in done]:
            for module, name in pending:
                done.add((id(module), name))
                if name in vars(module):
                    self.words.append(("attribute", self.places[id(module)], name))
                    self._add(vars(module)[name])
        if self._reads_by_name:
            # The guards see to what is found, and this to what is not.
            self.words.append([sorted(vars(module)) for module in self._modules if owner_of(module) is Owner.USER])
        # A path that the program may compute with is more than a place in messages.
        self.words.append([file for file in self.places if file in self._texts])

    def _is_new(self, thing: Any) -> bool:
        """Note an object whose identity matters."""
        new = id(thing) not in self.places
        if new:
            self.places[id(thing)] = len(self.constants)
            self.constants.append(thing)
        self.words.append(("object", self.places[id(thing)]))
        return new

    def _add_all(self, things: Iterable[Any], detail: Detail = Detail.VALUES) -> None:
        self.words.append(("items", len(things := list(things))))
        for thing in things:
            self._add(thing, detail)

    def _add(self, thing: Any, detail: Detail = Detail.VALUES) -> None:
        cls, words = type(thing), self.words
        if len(words) > MOST_WORDS or id(thing) in _REFLECTIVE:
            raise Uncacheable
        self._reads_by_name |= id(thing) in _BY_NAME
        if cls is str or thing is None:
            words.append(thing)
        elif detail is Detail.TYPES and cls in _NUMBERS:
            words.append(("number", cls.__module__, cls.__name__))
        elif cls is np.ndarray:
            # Short lengths may be compiled in. The guards would notice, but two programs would then share one entry.
            lengths = [min(length, 17) for length in thing.shape]
            lengths += [thing.size >= 256] if min(lengths, default=8) < 8 else []
            words.append(("array", encode(thing.dtype, {}), lengths, thing.flags.c_contiguous, thing.flags.fnc))
        elif cls in (tuple, list, dict):
            words.append(("container", cls.__name__))
            if cls is tuple or self._is_new(thing):
                self._add_contents(thing, detail)
        elif cls is types.ModuleType:
            self._add_module(thing)
        elif cls is types.FunctionType and not is_exported(thing):
            self._add_function(thing)
        elif cls is functools.partial:
            self._add_all(["partial", thing.func, thing.args, thing.keywords, vars(thing)], detail)
        elif str(cls.__module__).startswith("adjoint.api.") and not isinstance(thing, enum.Enum):
            held = {name: value for name, value in fields(thing).items() if name not in _UNREAD}
            if self._is_new(thing):
                self._add_all([cls, held], Detail.VALUES if callable(thing) and detail is Detail.TYPES else detail)
        elif cls in (set, frozenset) and all(type(item) in (str, int) for item in thing):
            words.append((cls.__name__, sorted(map(repr, thing))))
        elif cls in _COLLECTIONS:
            words.append(("container", cls.__name__))
            self._add_data(thing)
        elif cls in _PARTS:
            if self._is_new(thing):
                self._add_all([cls.__qualname__, *(getattr(thing, name) for name in _PARTS[cls])], detail)
        elif cls is _FIELD_OF_A_TUPLE:
            words.append(("field", self._is_new(thing), thing.__reduce__()[1]))
        elif cls is types.BuiltinMethodType and isinstance(thing.__self__, type):
            self._add_all(["method", thing.__self__, thing.__name__])
        elif cls in _METACLASSES and is_written_in_python(thing) and not is_exported(thing):
            self._add_class(thing)
        elif (is_record_class(cls) or issubclass(cls, tuple | enum.Enum)) and not is_exported(thing):
            self._add_instance(thing, detail)
        else:
            self._add_other(thing)

    def _add_contents(self, container: Any, detail: Detail) -> None:
        if len(container) > LONGEST and (detail is not Detail.WHOLE or type(container) is list):
            self._add_data(container)
        elif type(container) is dict:
            self._add_all(container, Detail.VALUES if detail is Detail.TYPES else detail)
            self._add_all(container.values(), detail)
        else:
            self._add_all(container, detail)

    def _add_data(self, root: Any) -> None:
        """Describe what some data leads to that is not data itself, such as the classes of its objects."""
        holders = [root]
        self.words.append(("data",))
        while level := gc.get_referents(*holders):
            self._data_size, holders = self._data_size + len(level), []
            if self._data_size > MOST_DATA:
                raise Uncacheable
            for thing in level:
                if type(thing) is str:
                    self._texts.add(thing)
                elif type(thing) not in _ATOMS and id(thing) not in self._data and id(thing) not in self.places:
                    self._data[id(thing)] = thing
                    if _is_data(type(thing)):
                        holders.append(thing)
                    else:
                        self._add(thing)
        self.words.append(("end of data",))

    def _add_other(self, thing: Any) -> None:
        """An object such as a date or a random generator gets no place, so code that depends on it is never saved."""
        try:
            self.words.append(encode(thing, {}))
        except Uncacheable:
            self.words.append(("opaque", encode(type(thing), {})))

    def _add_class(self, cls: type) -> None:
        if self._is_new(cls):
            members = {name: member for name, member in vars(cls).items() if name not in _UNREAD}
            self._add_all([type(cls), cls.__name__, cls.__qualname__, cls.__bases__, members], Detail.WHOLE)

    def _add_instance(self, thing: Any, detail: Detail) -> None:
        cls = type(thing)
        # A named tuple gets no place: as a key it is folded, and its guard would then compare it with itself.
        if (issubclass(cls, enum.Enum) or not issubclass(cls, tuple)) and not self._is_new(thing):
            return
        self._add(cls)
        if issubclass(cls, enum.Enum):
            # A member is a constant, whose value is folded with no guard of its own.
            self.words.append(encode(thing._value_, {}))
            detail = Detail.WHOLE
        self._instances += detail is not Detail.WHOLE
        if detail is not Detail.WHOLE and self._instances > MOST_INSTANCES and _is_data(cls):
            self._add_data(thing)
        else:
            items = tuple.__getitem__(thing, slice(None)) if issubclass(cls, tuple) else ()
            self._add_all([items, fields(thing)], detail)

    def _add_file(self, file: Any) -> None:
        if type(file) is not str or not os.path.isabs(file) or owner_of(file) is not Owner.USER:
            self._add(file)
            return
        if file not in self.places:
            self.places[file] = len(self.constants)
            self.constants.append(file)
        self.words.append(("file", self.places[file], file_label(file)))

    def _add_module(self, module: types.ModuleType) -> None:
        if self._is_new(module):
            # NumPy imports its parts on first use. What they are follows from its version.
            if "__getattr__" in vars(module) and module.__name__.partition(".")[0] != "numpy":
                raise Uncacheable
            self.words.append(("module", module.__name__))
            self._add_file(vars(module).get("__file__"))
            self._modules.append(module)
            self._is_new(vars(module))

    def _add_function(self, function: types.FunctionType) -> None:
        if not self._is_new(function):
            return
        code, namespace, names = function.__code__, function.__globals__, dict[str, None]()
        self._is_new(namespace)
        if owner_of(code) is Owner.ADJOINT:
            self._is_new(code)
            self.words.append((code.co_filename, code.co_firstlineno, code.co_qualname))
        else:
            self._add_code(code, names)
        cells = [fields(cell) for cell in function.__closure__ or () if self._is_new(cell)]
        labels = function.__name__, function.__qualname__, function.__module__
        self._add_all([function.__defaults__, function.__kwdefaults__], Detail.WHOLE)
        self._add_all([labels, vars(function), *cells])
        for name in names:
            holder = namespace if name in namespace else function.__builtins__  # type: ignore[attr-defined]
            self.words.append(("global", name, holder is namespace, name in holder))
            self._add(holder.get(name))

    def _add_code(self, code: types.CodeType, names: dict[str, None]) -> None:
        self._bytecode += len(code.co_code)
        if self._bytecode > MOST_BYTECODE:
            raise Uncacheable
        self._is_new(code)
        self.words.append([getattr(code, part) for part in _CODE_PARTS])
        self._add_file(code.co_filename)
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                self._add_code(constant, names)
            else:
                self.words.append(repr(sorted(map(repr, constant)) if type(constant) is frozenset else constant))
        for instruction in dis.get_instructions(code):
            name = instruction.argval
            if instruction.opname in _GLOBAL_ACCESS:
                names[name] = None
            elif instruction.opname in _ATTRIBUTE_ACCESS and name not in _REFLECTIVE_ATTRIBUTES:
                self._attributes[name] = None
            elif instruction.opname == "MATCH_CLASS":
                self._reads_by_name = True
            elif instruction.opcode in dis.hasname:
                raise Uncacheable
