"""Takes Python objects apart and builds them, without running any of their code."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import types
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from adjoint.runtime.objects.containers import container_of
from adjoint.support.ownership import Owner, is_written_in_python, owner_of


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
_CONTAINERS = collections.OrderedDict, collections.defaultdict, collections.deque, dict, list


def _is_record_class(cls: type) -> bool:
    """Whether all the state of an instance is in its attributes."""
    if cls in (types.SimpleNamespace, GlobalCell):
        return cls is not GlobalCell
    if container_of(cls):
        return False
    written_in_python = all(map(is_written_in_python, cls.__mro__[:-1]))
    # A class of the standard library, NumPy, SciPy or adjoint that defines `__new__` is left whole.
    is_own_new = isinstance(cls.__new__, types.FunctionType) and owner_of(cls.__new__) is Owner.USER
    plain = (cls.__new__ is object.__new__ or is_own_new) and cls.__getattribute__ is object.__getattribute__  # type: ignore[comparison-overlap]
    return cls is not object and written_in_python and plain and not hasattr(cls, "__del__")


# By identity. An entry goes with its class, so that it keeps alive nothing that the class holds.
_record_classes: dict[int, tuple[bool, Any]] = {}


def is_record_class(cls: type) -> bool:
    if (known := _record_classes.get(id(cls))) is None:
        watcher = weakref.ref(cls, functools.partial(_record_classes.pop, id(cls)))
        known = _record_classes[id(cls)] = _is_record_class(cls), watcher
    return known[0]


def collection_base(cls: type | None) -> Any:
    """For a container that is like a dict or a list but never virtual, the built-in class that holds its items."""
    if cls is None or cls is dict or cls is list or not issubclass(cls, _CONTAINERS):
        return None
    base = next(base for base in cls.__mro__ if not is_written_in_python(base))
    return base if base in _CONTAINERS else None


def has_instances(keys: Iterable[Any]) -> bool:
    """Whether some of the keys of a dict or set have fields, which can change and which equality may ignore."""
    return any(
        has_instances(key) if isinstance(key, tuple | frozenset) else is_written_in_python(type(key))
        for key in keys
        if not isinstance(key, enum.Enum | type)
    )


def has_own(thing: Any, name: str) -> bool:
    return name in vars(thing)


def fields(thing: Any) -> dict[str, Any]:
    """The attributes that an object holds itself, slots included."""
    if type(thing) in CELLS:
        try:
            return {"cell_contents": thing.cell_contents}
        except ValueError:
            return {}
    return fields_among(slots_of(type(thing)), thing)


def slots_of(cls: type) -> list[tuple[str, Any]]:
    return [
        (name, member)
        for base in reversed(cls.__mro__[:-1])
        for name, member in vars(base).items()
        if type(member) is types.MemberDescriptorType and name != "__dict__"
    ]


def fields_among(slots: list[tuple[str, Any]], thing: Any) -> dict[str, Any]:
    """`fields`, for one of many instances of a class."""
    found = {}
    for name, slot in slots:
        try:
            found[name] = slot.__get__(thing)
        except AttributeError:
            pass
    return found | vars(thing) if type(thing).__dictoffset__ else found


def field_names(cls: type) -> tuple[str, ...] | None:
    """Those of a dataclass; None for any other class."""
    return tuple(field.name for field in dataclasses.fields(cls)) if dataclasses.is_dataclass(cls) else None


def parts(thing: Any) -> dict[Any, Any] | None:
    """What a container or a record holds, by index, key or name. None for anything else."""
    cls = type(thing)
    if cls is dict or cls is list or isinstance(thing, tuple):
        return dict(thing if cls is dict else enumerate(thing))
    if is_record_class(cls):
        return fields(thing)
    base = collection_base(cls)
    # A container with attributes besides its items is neither one thing nor the other.
    if base is None or cls.__dictoffset__ and vars(thing) and vars(thing) is not thing:
        return None
    return dict(base.items(thing) if issubclass(base, dict) else enumerate(base.__iter__(thing)))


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
    if cls is dict:
        return dict(zip(keys, items))
    if base := collection_base(cls):
        refill(made := base.__new__(cls), dict(zip(keys, items)) if issubclass(cls, dict) else items)
        return made
    if cls is types.MethodType:
        function, receiver = items
        return getattr(receiver, function.__name__) if hasattr(function, "__objclass__") else cls(function, receiver)
    if cls in DICT_VIEWS:
        return getattr(items[0], DICT_VIEWS[cls])()
    if cls is functools.partial:
        return cls(items[0], *items[1], **items[2])
    if not is_record_class(cls):
        return cls(*items)
    record = cls() if cls is types.SimpleNamespace else object.__new__(cls)
    for name, item in zip(keys, items):
        set_field(record, name, item)
    return record


def build_function(code: types.CodeType, namespace: dict[str, Any], defaults: Any, keywords: Any, *cells: Any) -> Any:
    function = types.FunctionType(code, namespace, None, defaults or None, cells)
    function.__kwdefaults__ = keywords or None
    return function


def refill(target: Any, source: Any) -> None:
    """Give a list, dict, cell or record the contents of another of its class."""
    base: Any = collection_base(type(target)) or type(target)
    if isinstance(target, dict):
        base.clear(target)
        for key, item in source.items():
            base.__setitem__(target, key, item)
    elif base in _CONTAINERS:
        base.clear(target)
        base.extend(target, source)  # type: ignore[union-attr]
    else:
        contents = fields(source)
        for name in fields(target).keys() - contents.keys():
            object.__delattr__(target, name)
        for name, value in contents.items():
            set_field(target, name, value)


def with_contents(model: Any, contents: Any) -> Any:
    """A collection with these contents, and the class and the default or greatest length of `model`."""
    base = collection_base(type(model))
    made = base.__new__(type(model))
    if base is collections.deque:
        base.__init__(made, (), model.maxlen)
    elif base is collections.defaultdict:
        base.__init__(made, model.default_factory)
    if type(model).__dictoffset__ and vars(model) is model:
        object.__setattr__(made, "__dict__", made)
    refill(made, contents)
    return made


def put(column: list[Any], index: int, item: Any) -> None:
    """Set an item of a list, or add one just past its end."""
    column[index : index + 1] = [item]


def order(keys: list[Any], reverse: bool) -> Any:
    return np.array(sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse), np.int64)


def same(thing: Any) -> Any:
    return thing
