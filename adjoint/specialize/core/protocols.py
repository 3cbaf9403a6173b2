"""Lists the ways in which a class can change what Python does with its instances, and those that typed code follows.

An instance of a class that uses any other is opaque to typed code: whatever is done with it is left until it runs.
"""

from __future__ import annotations

import types
from typing import Any

from adjoint.specialize.core.lookup import find_member, is_users
from adjoint.support.ownership import Owner, is_written_in_python, owner_of


def _special(names: str) -> frozenset[str]:
    return frozenset(f"__{name}__" for name in names.split())


_BINARY = "add sub mul truediv floordiv mod pow lshift rshift and or xor matmul".split()
# Typed code calls these as CPython does, if they are plain functions.
_FOLLOWED = _special(
    " ".join(prefix + name for name in _BINARY for prefix in ("", "r", "i"))
    + " lt le gt ge eq ne neg pos invert abs bool int float complex index len getitem setitem delitem contains"
    + " iter next reversed getattr getattribute setattr delattr get set delete"
)
# A tuple is taken apart without asking its class for these.
_ASSUMED_OF_TUPLES = _special("init iter len contains")
# Through these, an argument takes a function of NumPy's over, or changes its result.
_NUMPY_HOOKS = _special("array_function array_ufunc array_wrap")
_METHODS = {"amax": "max", "amin": "min", "around": "round"}
_PLAIN = types.FunctionType, staticmethod, types.WrapperDescriptorType, types.MethodDescriptorType


def is_modelled(cls: type) -> bool:
    for base in cls.__mro__:
        if is_written_in_python(base) and owner_of(base) is Owner.USER:
            members = vars(base)
            if not all(isinstance(members[name], _PLAIN) for name in _FOLLOWED.intersection(members)):
                return False
            if issubclass(cls, tuple) and not _ASSUMED_OF_TUPLES.isdisjoint(members):
                return False
    return True


def intercepts_assignment(thing: Any) -> bool:
    """Whether a class's metaclass, or a module's class, has a say when one of its attributes is assigned."""
    return not isinstance(find_member(type(thing), "__setattr__"), types.WrapperDescriptorType)


def overrides_numpy(cls: type | None, name: str) -> bool:
    """Whether NumPy's function of this name would hand an instance over to the user's code: a hook, or its method."""
    if cls is None or not is_written_in_python(cls) or owner_of(cls) is not Owner.USER:
        return False
    return any(is_users(find_member(cls, hook)) for hook in (*_NUMPY_HOOKS, _METHODS.get(name, name)))


def is_generated(function: Any) -> bool:
    """Whether a function is a method that `dataclasses` wrote, and so has no source."""
    return (
        isinstance(function, types.FunctionType)
        and function.__name__ in ("__init__", "__eq__", "__lt__", "__le__", "__gt__", "__ge__")
        and function.__code__.co_qualname.startswith("__create_fn__.")
    )
