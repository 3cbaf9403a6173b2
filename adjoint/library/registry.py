"""Which definition the compiler reads in place of a function, and whose code a function is."""

from __future__ import annotations

import enum
import functools
import importlib
import os
import sys
import sysconfig
import types
from collections.abc import Callable
from typing import Any, TypeVar

from adjoint.ir.kinds import Role

F = TypeVar("F", bound=Callable[..., Any])

# All by the identity of the function, which the entry keeps alive.
_definitions: dict[int, tuple[Any, Callable[..., Any]]] = {}
_typed_calls: dict[int, tuple[Any, Role]] = {}
_aliases: dict[int, tuple[Any, Any]] = {}

# Modules of the library, each loaded once the user's program has imported the package that it defines.
_MODULES = {
    "builtins": ["builtins", "scalars"],
    "numpy": [
        *("creation", "shapes", "rearranging", "indexing", "elementwise", "reductions", "statistics", "sampled"),
        *("products", "einsum", "linalg", "functional", "opaque"),
    ],
    "numba": ["jitted"],
    "numpy.fft": ["fourier"],
    "numpy.random": ["random"],
    "scipy.linalg": ["scipy_linalg"],
    "scipy.special": ["special"],
}


def implements(*targets: Any) -> Callable[[F], F]:
    """Have the compiler read the decorated function wherever a program calls one of `targets`."""

    def register(definition: F) -> F:
        for target in targets:
            _definitions[id(target)] = target, definition
        return definition

    return register


def typed_call(role: Role, *targets: Any) -> None:
    """Declare functions that write to no argument, give new memory, and whose result's type follows from their
    arguments' types. They are called as they are, from native code too."""
    for target in targets:
        _typed_calls[id(target)] = target, role


def alias(thing: Any, other: Any) -> None:
    """Have the compiler see `other` wherever a program mentions `thing`."""
    _aliases[id(thing)] = thing, other


def alias_of(thing: Any) -> Any:
    return _aliases.get(id(thing), (None, None))[1]


def load() -> None:
    for package in [package for package in _MODULES if package in sys.modules]:
        for name in _MODULES[package]:
            importlib.import_module(f"adjoint.library.{name}")
        _MODULES.pop(package, None)


def definition_of(function: Any) -> Callable[..., Any] | None:
    load()  # Merely looking up `np.fft` or `scipy.special` may have imported it.
    return _definitions.get(id(function), (None, None))[1]


def role_of(function: Any) -> Role | None:
    return _typed_calls.get(id(function), (None, None))[1]


def is_known(function: Any) -> bool:
    return id(function) in _definitions or id(function) in _typed_calls


class Owner(enum.Enum):
    USER = "may change between calls, and appears in errors"
    PACKAGE = "installed, or of the standard library"
    ADJOINT = "ours: it never appears in errors"


_OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep


def owner_of(code: types.CodeType) -> Owner:
    return owner_of_file(code.co_filename)


@functools.cache
def owner_of_file(file: str) -> Owner:
    if file.startswith(_OURS):
        return Owner.ADJOINT
    installed = file.startswith((sysconfig.get_path("stdlib"), "<frozen ")) or "-packages" + os.sep in file
    return Owner.PACKAGE if installed else Owner.USER
