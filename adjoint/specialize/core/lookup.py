"""Finds the members of a class as CPython does for an instance: along the MRO, and never in the metaclass.

`hasattr(cls, name)` is a different question. It finds `type.__call__` on every class and `__len__` on every enum.
"""

from __future__ import annotations

import types
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from adjoint.support.ownership import Owner, is_written_in_python, owner_of

MISSING: Any = object()
TEXT_METHODS = "__str__", "__repr__", "__format__"
_NOT_OPERATORS = "__init__", "__new__", "__new_member__", "__call__", "__annotate_func__", *TEXT_METHODS
# For each class that is written in Python, the names that it was searched for and does not hold.
Misses = dict[type, set[str]]
_misses: ContextVar[Misses | None] = ContextVar("misses", default=None)


@contextmanager
def noting(misses: Misses) -> Iterator[None]:
    """Note each search in here that passes a class by. What rests on one is wrong once the class gains the name."""
    token = _misses.set(misses)
    try:
        yield
    finally:
        _misses.reset(token)


def find_member(cls: type | None, name: str, after: type | None = None) -> Any:
    """The member as the class holds it, or `MISSING`. The search starts behind `after`, as in `super`."""
    if cls is None:
        return MISSING
    for base in cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__:
        if name in (members := vars(base)):
            return members[name]
        if is_written_in_python(base) and (misses := _misses.get()) is not None:
            misses.setdefault(base, set()).add(name)
    return MISSING


def defines(cls: type | None, name: str) -> bool:
    return find_member(cls, name) is not MISSING


def has_special(cls: type | None, name: str) -> bool:
    """Whether a class has a special method that is written in Python."""
    return isinstance(find_member(cls, name), types.FunctionType | staticmethod)


def is_users(member: Any) -> bool:
    return isinstance(member, types.FunctionType) and owner_of(member) is Owner.USER


def has_own_operators(cls: type, also: tuple[str, ...] = ()) -> bool:
    """Whether the user has written any operator or conversion of a class, or one of the special methods `also`."""
    if not is_written_in_python(cls):
        return False
    names = (name for base in cls.__mro__ for name, member in vars(base).items() if is_users(member))
    return any(name in also or name.startswith("__") and name not in _NOT_OPERATORS for name in names)


def is_descriptor(member: Any) -> bool:
    return defines(type(member), "__get__")


def intercepts_writes(member: Any) -> bool:
    return defines(type(member), "__set__") or defines(type(member), "__delete__")


def hides_instance_attribute(member: Any) -> bool:
    """Whether reading an attribute goes to this member of the class even if the instance holds one of the same name."""
    return is_descriptor(member) and intercepts_writes(member)
