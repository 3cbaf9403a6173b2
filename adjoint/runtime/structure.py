"""Takes Python objects apart and builds them, without running any of their code."""

from __future__ import annotations

import collections
import dataclasses
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


class GlobalCell:
    """A variable in a namespace or a class, with the interface of a closure cell."""

    _made: dict[tuple[int, str], GlobalCell] = {}

    def __init__(self, namespace: dict[str, Any] | type, name: str) -> None:
        self.namespace, self.name = namespace, name

    @classmethod
    def of(cls, namespace: dict[str, Any] | type, name: str) -> GlobalCell:
        return cls._made.setdefault((id(namespace), name), cls(namespace, name))

    @property
    def cell_contents(self) -> Any:
        held = vars(self.namespace) if isinstance(self.namespace, type) else self.namespace
        if self.name not in held:
            raise ValueError("the variable is not assigned")
        return held[self.name]

    @cell_contents.setter
    def cell_contents(self, value: Any) -> None:
        if isinstance(self.namespace, type):
            setattr(self.namespace, self.name, value)
        else:
            self.namespace[self.name] = value


DICT_VIEWS = {type(getattr({}, name)()): name for name in ("keys", "values", "items")}
CELLS = types.CellType, GlobalCell
# Containers that can be taken apart like a dict or a list, but are never virtual.
COLLECTIONS = collections.OrderedDict, collections.defaultdict, collections.deque


def _is_record_class(cls: type) -> bool:
    """Whether all the state of an instance is in its attributes."""
    if cls in (types.SimpleNamespace, GlobalCell):
        return cls is not GlobalCell
    written_in_python = all(base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE for base in cls.__mro__[:-1])
    plain = cls.__new__ is object.__new__ and cls.__getattribute__ is object.__getattribute__  # type: ignore[comparison-overlap]
    return cls is not object and written_in_python and plain and not hasattr(cls, "__del__")


is_record_class: Callable[[type], bool] = functools.lru_cache(maxsize=1024)(_is_record_class)


def fields(thing: Any) -> dict[str, Any]:
    """The attributes that an object holds itself, slots included."""
    if type(thing) in CELLS:
        try:
            return {"cell_contents": thing.cell_contents}
        except ValueError:
            return {}
    found = {}
    for base in reversed(type(thing).__mro__):
        for name, member in vars(base).items():
            if type(member) is types.MemberDescriptorType and name != "__dict__":
                try:
                    found[name] = member.__get__(thing)
                except AttributeError:
                    pass
    return found | vars(thing) if type(thing).__dictoffset__ else found


def field_names(cls: type) -> tuple[str, ...] | None:
    """Those of a dataclass; None for any other class."""
    return tuple(field.name for field in dataclasses.fields(cls)) if dataclasses.is_dataclass(cls) else None


def parts(thing: Any) -> dict[Any, Any] | None:
    """What a container or a record holds, by index, key or name. None for anything else."""
    cls = type(thing)
    if isinstance(thing, tuple) or cls is list or cls is collections.deque:
        return dict(enumerate(thing))
    return dict(thing) if cls is dict or cls in COLLECTIONS else fields(thing) if is_record_class(cls) else None


def set_field(thing: Any, name: str, value: Any) -> None:
    member = getattr(type(thing), name, None)
    if isinstance(member, types.MemberDescriptorType) or type(thing) in CELLS:
        object.__setattr__(thing, name, value)
    else:
        vars(thing)[name] = value


def build(cls: Any, keys: Any, *items: Any) -> Any:
    """An instance of `cls` that holds `items`, under `keys` if it is a dict or a record."""
    if issubclass(cls, tuple):
        return tuple.__new__(cls, items)
    if cls is list:
        return list(items)
    if cls is dict or cls is collections.OrderedDict:
        return cls(zip(keys, items))
    if cls is collections.defaultdict:
        return cls(None, zip(keys, items))
    if cls is collections.deque:
        return cls(items)
    if cls is types.MethodType:
        function, receiver = items
        return getattr(receiver, function.__name__) if hasattr(function, "__objclass__") else cls(function, receiver)
    if cls in DICT_VIEWS:
        return getattr(items[0], DICT_VIEWS[cls])()
    if cls is functools.partial:
        return cls(items[0], *items[1], **items[2])
    if not is_record_class(cls):
        return cls(*items)
    record = cls.__new__(cls)
    for name, item in zip(keys, items):
        set_field(record, name, item)
    return record


def build_function(code: types.CodeType, namespace: dict[str, Any], defaults: Any, keywords: Any, *cells: Any) -> Any:
    function = types.FunctionType(code, namespace, None, defaults or None, cells)
    function.__kwdefaults__ = keywords or None
    return function


def refill(target: Any, source: Any) -> None:
    """Give a list, dict, cell or record the contents of another of its class."""
    if isinstance(target, list):
        target[:] = source
    elif isinstance(target, collections.deque):
        target.clear()
        target.extend(source)
    elif isinstance(target, dict):
        target.clear()
        target.update(source)
    else:
        contents = fields(source)
        for name in fields(target).keys() - contents.keys():
            object.__delattr__(target, name)
        for name, value in contents.items():
            set_field(target, name, value)


def with_contents(model: Any, contents: Any) -> Any:
    """One of the `COLLECTIONS` with these contents, and the default or the greatest length of `model`."""
    made = model.copy()
    refill(made, contents)
    return made


def put(column: list[Any], index: int, item: Any) -> None:
    """Set an item of a list, or add one just past its end."""
    column[index : index + 1] = [item]


def order(keys: list[Any], reverse: bool) -> Any:
    return np.array(sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse), np.int64)


def same(thing: Any) -> Any:
    return thing
