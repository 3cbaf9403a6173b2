"""The registry of library definitions: the Python source that the compiler reads in place of a function."""

from __future__ import annotations

import functools
import importlib
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from adjoint.ir.operations import Role
from adjoint.support.ownership import Owner, owner_of

Definition = Callable[..., Any]
F = TypeVar("F", bound=Definition)


@dataclass(slots=True)
class Record:
    """Everything that the library has stated about one function."""

    # Kept alive, since its identity is the record's key.
    function: Any = None
    # What the compiler reads in its place: always, or once the run has shown that a call is active.
    definition: Definition | None = None
    active_definition: Definition | None = None
    # What it does with its arguments, if typed code may call it as it is.
    role: Role | None = None
    # If its own source must never be followed, the advice for an active call that no definition fits.
    seal: str | None = None
    # What the compiler sees wherever a program mentions it.
    alias: Any = None
    # Whether its definition may give another shape or dtype than it does, to keep a slope.
    widens: bool = False


_BLANK = Record()
_records: dict[int, Record] = {}
# For functions that a package makes as it runs, by the name of their code: what makes a definition, and whether
# that is an active one.
_makers: dict[str, tuple[Callable[[Any], Definition | None], bool]] = {}

# Modules of the library, each loaded once the user's program has imported the package that it defines.
_MODULES = {
    "builtins": ["python.builtins", "python.iterators", "python.records", "python.scalars"],
    "numpy": [
        "numpy.creation", "numpy.reshaping", "numpy.rearranging", "numpy.indexing", "numpy.elementwise",
        "numpy.reductions", "numpy.statistics", "numpy.sampled", "numpy.products", "numpy.einsum", "numpy.linalg",
        "numpy.functional", "numpy.opaque", "numpy.ordering", "numpy.array_objects", "numpy.shortcuts",
    ],
    "numba": ["packages.jitted"],
    "numpy.polynomial": ["numpy.series"],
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
    "random": ["python.random"],
    "statistics": ["python.normal_distribution"],
    "fluids.numerics": ["packages.fluids_numerics"],
    "pandas": ["packages.missing_values"],
    "scipy.integrate": ["scipy.integrate"],
    "scipy.optimize": ["scipy.optimize"],
    "scipy.optimize.elementwise": ["scipy.elementwise"],
    "scipy.sparse.linalg": ["scipy.spsolve"],
    "scipy.sparse": ["scipy.sparse"],
    "scipy.stats": ["scipy.stats"],
}  # fmt: skip


def _record(function: Any) -> Record:
    return _records.setdefault(id(function), Record(function))


def _stated(function: Any) -> Record:
    return _records.get(id(function), _BLANK)


def implements(*targets: Any) -> Callable[[F], F]:
    """Have the compiler read the decorated function wherever a program calls one of `targets`."""

    def register(definition: F) -> F:
        for target in targets:
            _record(target).definition = definition
        return definition

    return register


def seal(advice: str, *targets: Any) -> None:
    """Never follow these functions' source, whose derivative would be wrong. A call that no definition fits is left
    until it runs, and is refused with `advice` if it is active."""
    for target in targets:
        _record(target).seal = advice


def when_active(advice: str, *targets: Any) -> Callable[[F], F]:
    """Like `implements`, for a definition that is read only once the run has shown that a call is active."""

    def register(definition: F) -> F:
        seal(advice, *targets)
        for target in targets:
            _record(target).active_definition = definition
        return definition

    return register


def implements_each(*names: str, active: bool = False) -> Callable[[F], F]:
    """For functions that a package makes as it runs. The decorated function gets each one whose code has one of these
    names, and gives its definition or None. If `active`, that is read as one of `when_active`."""

    def register(maker: F) -> F:
        _makers.update(dict.fromkeys(names, (maker, active)))
        return maker

    return register


def _make_definition(function: Any) -> None:
    if isinstance(function, types.FunctionType) and function.__code__.co_name in _makers:
        maker, active = _makers[function.__code__.co_name]
        if active and not _stated(function).active_definition and (definition := maker(function)):
            _record(function).active_definition = definition
        elif not active and not _stated(function).definition and (definition := maker(function)):
            _record(function).definition = definition


def typed_call(role: Role, *targets: Any) -> None:
    """Declare functions that write to no argument, give new memory, and whose result's type follows from their
    arguments' types. They are called as they are, from native code too."""
    for target in targets:
        _record(target).role = role


def widens(*targets: Any) -> None:
    """Declare functions whose definitions keep parts of the result that they drop, where those have derivatives."""
    for target in targets:
        _record(target).widens = True


def is_widening(function: Any) -> bool:
    return _stated(function).widens


def alias(thing: Any, other: Any) -> None:
    """Have the compiler see `other` wherever a program mentions `thing`."""
    _record(thing).alias = other


def alias_of(thing: Any) -> Any:
    return _stated(thing).alias


def is_library(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of a module whose functions are only ever compiled."""
    return str(namespace.get("__package__")).startswith(("adjoint.library", "adjoint.primitives"))


def load() -> None:
    """Import the definitions of each package that the program has imported. One that is cut short is tried again."""
    for package in [package for package in _MODULES if package in sys.modules]:
        for name in _MODULES[package]:
            importlib.import_module(f"adjoint.library.{name}")
        _MODULES.pop(package, None)


def definition_of(function: Any) -> Definition | None:
    load()  # Merely looking up `np.fft` or `scipy.special` may have imported it.
    _make_definition(function)
    return _stated(function).definition


def active_definition_of(function: Any) -> Definition | None:
    return _stated(function).active_definition


def seal_of(function: Any) -> str | None:
    return _stated(function).seal


def role_of(function: Any) -> Role | None:
    return _stated(function).role


def is_known(function: Any) -> bool:
    _make_definition(function)
    record = _stated(function)
    facts = record.definition, record.active_definition, record.role, record.seal
    return is_memoized(function) or any(fact is not None for fact in facts)


def is_memoized(function: Any) -> bool:
    """Whether a function is a package's and under `lru_cache`, which declares it pure."""
    code = getattr(function.__wrapped__, "__code__", None) if isinstance(function, _MEMOIZED) else None
    return code is not None and owner_of(code) is Owner.PACKAGE


_MEMOIZED = type(functools.cache(len))
