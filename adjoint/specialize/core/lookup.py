"""Finds the members of a class as CPython does for an instance: along the MRO, and never in the metaclass.

`hasattr(cls, name)` is a different question. It finds `type.__call__` on every class and `__len__` on every enum.
"""

from __future__ import annotations

import types
from typing import Any

MISSING: Any = object()


def find_member(cls: type | None, name: str, after: type | None = None) -> Any:
    """The member as the class holds it, or `MISSING`. The search starts behind `after`, as in `super`."""
    if cls is None:
        return MISSING
    for base in cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__:
        if name in (members := vars(base)):
            return members[name]
    return MISSING


def defines(cls: type | None, name: str) -> bool:
    return find_member(cls, name) is not MISSING


def has_special(cls: type | None, name: str) -> bool:
    """Whether a class has a special method that is written in Python."""
    return isinstance(find_member(cls, name), types.FunctionType | staticmethod)


def is_descriptor(member: Any) -> bool:
    return defines(type(member), "__get__")


def intercepts_writes(member: Any) -> bool:
    return defines(type(member), "__set__") or defines(type(member), "__delete__")


def hides_instance_attribute(member: Any) -> bool:
    """Whether reading an attribute goes to this member of the class even if the instance holds one of the same name."""
    return is_descriptor(member) and intercepts_writes(member)
