"""Says whose code something is, by the module that it belongs to.

The standard library, NumPy, SciPy and adjoint are known. Every other module is the user's, installed or not, so a
model has the same derivative wherever its files lie.
"""

from __future__ import annotations

import enum
import functools
import os
import sys
import types
from typing import Any


class Owner(enum.Enum):
    USER = "may change between calls, and appears in errors"
    PACKAGE = "the standard library, NumPy or SciPy"
    ADJOINT = "ours: it never appears in errors"


# A function, a class, a module or its globals; else a code object or the name of a source file.
Owned = types.FunctionType | type | types.ModuleType | dict[str, Any] | types.CodeType | str

_KNOWN_PACKAGES = {"adjoint": Owner.ADJOINT, "numpy": Owner.PACKAGE, "scipy": Owner.PACKAGE}
_STANDARD_LIBRARY = os.path.dirname(functools.__file__) + os.sep
_STANDARD_EXTENSION_FOLDERS = "lib-dynload", "DLLs"
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def owner_of(thing: Owned) -> Owner:
    """A function belongs to the module of its globals, whatever `functools.wraps` has copied onto it. A code object
    or a file belongs to the module that is loaded from that file, and code from `exec` to the user."""
    if isinstance(thing, types.CodeType):
        return _owner_of_file(thing.co_filename)
    if isinstance(thing, str):
        return _owner_of_file(thing)
    if isinstance(thing, types.FunctionType):
        return _owner_of_globals(thing.__globals__)
    if isinstance(thing, type):
        return _owner_of_class(thing)
    return _owner_of_globals(thing if isinstance(thing, dict) else vars(thing))


def package_of(namespace: dict[str, Any]) -> str:
    """The top-level package of a module; empty for a script, or a module that is in no package."""
    return str(getattr(namespace.get("__spec__"), "parent", "")).partition(".")[0]


def is_written_in_python(cls: type) -> bool:
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def _owner_of_globals(namespace: dict[str, Any]) -> Owner:
    package = str(namespace.get("__name__")).partition(".")[0]
    if package in _KNOWN_PACKAGES:
        return _KNOWN_PACKAGES[package]
    if package not in sys.stdlib_module_names:
        return Owner.USER
    # The user's `wave.py` has a standard name too, but is not the module that Python ships under it.
    if getattr(namespace.get("__spec__"), "origin", None) in ("built-in", "frozen"):
        return Owner.PACKAGE
    return _owner_of_file(str(namespace.get("__file__")))


def _owner_of_class(cls: type) -> Owner:
    module = sys.modules.get(str(getattr(cls, "__module__", None)))
    if not isinstance(module, types.ModuleType):
        return Owner.USER
    # A class that `types.new_class` or `exec` makes for the user names a standard module, which does not hold it.
    outermost, *inner = cls.__qualname__.split(".")
    if is_written_in_python(cls) and (
        outermost not in vars(module) or not inner and vars(module)[outermost] is not cls
    ):
        return Owner.USER
    return _owner_of_globals(vars(module))


@functools.lru_cache(maxsize=4096)
def _package_of_file(file: str, loaded: tuple[str, ...]) -> Owner:
    for package in loaded:
        if file.startswith(tuple(folder + os.sep for folder in getattr(sys.modules[package], "__path__", ()))):
            return _KNOWN_PACKAGES[package]
    folder, name = os.path.split(file)
    if os.path.basename(folder) not in _STANDARD_EXTENSION_FOLDERS:
        name = file.removeprefix(_STANDARD_LIBRARY).partition(os.sep)[0] if file.startswith(_STANDARD_LIBRARY) else ""
    is_standard = file.startswith("<frozen ") or name.partition(".")[0] in sys.stdlib_module_names
    return Owner.PACKAGE if is_standard else Owner.USER


def _owner_of_file(file: str) -> Owner:
    return _package_of_file(file, tuple(filter(sys.modules.__contains__, _KNOWN_PACKAGES)))
