"""Which definition the compiler reads in place of a function."""

from __future__ import annotations

import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar

from adjoint.ir.kinds import Role
from adjoint.support.ownership import Owner as Owner
from adjoint.support.ownership import owner_of as owner_of

F = TypeVar("F", bound=Callable[..., Any])

# All by the identity of the function, which the entry keeps alive.
_definitions: dict[int, tuple[Any, Callable[..., Any]]] = {}
_typed_calls: dict[int, tuple[Any, Role]] = {}
_aliases: dict[int, tuple[Any, Any]] = {}
_active_definitions: dict[int, tuple[Any, Callable[..., Any]]] = {}
_sealed: dict[int, tuple[Any, str]] = {}
# By the name of a function's code: what makes its definition, and the table for that.
_makers: dict[str, tuple[Callable[[Any], Any], dict[int, Any]]] = {}

# Modules of the library, each loaded once the user's program has imported the package that it defines.
_MODULES = {
    "builtins": ["python.builtins", "python.iterators", "python.records", "python.scalars"],
    "numpy": [
        *(
            "numpy.creation",
            "numpy.reshaping",
            "numpy.rearranging",
            "numpy.indexing",
            "numpy.elementwise",
            "numpy.reductions",
            "numpy.statistics",
            "numpy.sampled",
        ),
        *(
            "numpy.products",
            "numpy.einsum",
            "numpy.linalg",
            "numpy.functional",
            "numpy.opaque",
            "numpy.ordering",
            "numpy.array_objects",
        ),
    ],
    "numba": ["packages.jitted"],
    "numpy.fft": ["numpy.fourier"],
    "numpy.random": ["numpy.random"],
    "scipy.linalg": ["scipy.linalg"],
    "scipy.special": ["scipy.special"],
    "scipy._lib._array_api": ["scipy.array_api"],
    "scipy.fft": ["scipy.fft"],
    "scipy.interpolate": ["scipy.interpolate", "scipy.splines"],
    "scipy.ndimage": ["scipy.ndimage"],
    "scipy.signal": ["scipy.signal"],
    "scipy.spatial.distance": ["scipy.distance"],
    "scipy.spatial.transform": ["scipy.rotation"],
    "statistics": ["python.normal_distribution"],
    "fluids.numerics": ["packages.fluids_numerics"],
    "pandas": ["packages.missing_values"],
    "scipy.integrate": ["scipy.integrate"],
    "scipy.optimize": ["scipy.optimize"],
    "scipy.optimize.elementwise": ["scipy.elementwise"],
    "scipy.sparse.linalg": ["scipy.spsolve"],
    "scipy.sparse": ["scipy.sparse"],
    "scipy.stats": ["scipy.stats"],
}


def implements(*targets: Any) -> Callable[[F], F]:
    """Have the compiler read the decorated function wherever a program calls one of `targets`."""

    def register(definition: F) -> F:
        for target in targets:
            _definitions[id(target)] = target, definition
        return definition

    return register


def seal(advice: str, *targets: Any) -> None:
    """Never follow these functions' source, whose derivative would be wrong. A call that no definition fits is left
    until it runs, and is refused with `advice` if it is active."""
    for target in targets:
        _sealed[id(target)] = target, advice


def when_active(advice: str, *targets: Any) -> Callable[[F], F]:
    """Like `implements`, for a definition that is read only once the run has shown that a call is active."""

    def register(definition: F) -> F:
        seal(advice, *targets)
        _active_definitions.update({id(target): (target, definition) for target in targets})
        return definition

    return register


def implements_each(*names: str, active: bool = False) -> Callable[[F], F]:
    """For functions that a package makes as it runs. The decorated function gets each one whose code has one of these
    names, and gives its definition or None. If `active`, that is read as one of `when_active`."""

    def register(maker: F) -> F:
        _makers.update(dict.fromkeys(names, (maker, _active_definitions if active else _definitions)))
        return maker

    return register


def _make_definition(function: Any) -> None:
    if isinstance(function, types.FunctionType) and function.__code__.co_name in _makers:
        maker, table = _makers[function.__code__.co_name]
        if id(function) not in table and (definition := maker(function)):
            table[id(function)] = function, definition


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


def is_library(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of a module whose functions are only ever compiled."""
    return str(namespace.get("__package__")).startswith(("adjoint.library", "adjoint.primitives"))


def load() -> None:
    for package in [package for package in _MODULES if package in sys.modules]:
        for name in _MODULES[package]:
            importlib.import_module(f"adjoint.library.{name}")
        _MODULES.pop(package, None)


def definition_of(function: Any) -> Callable[..., Any] | None:
    load()  # Merely looking up `np.fft` or `scipy.special` may have imported it.
    _make_definition(function)
    return _definitions.get(id(function), (None, None))[1]


def active_definition_of(function: Any) -> Callable[..., Any] | None:
    return _active_definitions.get(id(function), (None, None))[1]


def seal_of(function: Any) -> str | None:
    return _sealed.get(id(function), (None, None))[1]


def role_of(function: Any) -> Role | None:
    return _typed_calls.get(id(function), (None, None))[1]


def is_known(function: Any) -> bool:
    _make_definition(function)
    tables = _definitions, _typed_calls, _active_definitions, _sealed
    return is_memoised(function) or any(id(function) in table for table in tables)


owner_of_file = owner_of  # TRANSITIONAL


def is_memoised(function: Any) -> bool:
    """Whether a function is a package's and under `lru_cache`, which declares it pure."""
    code = getattr(function.__wrapped__, "__code__", None) if isinstance(function, _MEMOISED) else None
    return code is not None and owner_of(code) is Owner.PACKAGE


_MEMOISED = type(functools.cache(len))
