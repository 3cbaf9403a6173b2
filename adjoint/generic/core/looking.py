"""Looks into a call's arguments, to tell whether code that is not rewritten may be given them."""

from __future__ import annotations

import gc
import inspect
import types
import weakref
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from typing import Any

import numpy as np

from adjoint.generic.core.recording import depth
from adjoint.generic.core.slots import base_view, is_active
from adjoint.generic.core.tables import kernels
from adjoint.runtime.objects.reachability import reachable
from adjoint.support.ownership import Owner, is_written_in_python, owner_of

_NO_VALUE = type(np._NoValue)  # type: ignore[attr-defined]
ATOMS = frozenset(
    [int, bool, str, bytes, range, types.NoneType, types.EllipsisType, date, timedelta]
    + [np.ufunc, type(np.sum), _NO_VALUE]
    + [np.dtype(code).type for code in "?bhilqBHILQ"]
    + [type(np.dtype(code)) for code in "?bhilqBHILQfdFDO"]
)
_SIZED = tuple, list, dict, set
SCALARS = frozenset([float, complex, np.float64, np.float32, np.complex128, np.complex64])
_MOST_OBJECTS, _MOST_IN_A_QUICK_LOOK = 2000, 100
# By name, the packages besides the known ones whose code may run as it is on constants. For one of its classes, each
# gives what finds the parts of an instance that could be active, or None if that is all that the instance holds.
SCREENED: dict[str, Callable[[type], Callable[[Any], Iterable[Any] | None] | None]] = {}
_finders: dict[type, Any] = {}


def is_inert(things: Iterable[Any], quickly: bool = False) -> bool:
    """Whether it is plain that these hold nothing active, and none of the user's code.

    It gives up on large graphs and, if it is to look `quickly`, on long containers too.
    """
    pending, seen, find = list(things), set(), kernels.find
    for thing in pending:
        cls = type(thing)
        if cls in ATOMS:
            continue
        if cls in SCALARS:
            if find(thing):
                return False
        elif cls is np.ndarray and not thing.dtype.hasobject:
            if is_active(thing):
                return False
        elif id(thing) not in seen:
            seen.add(id(thing))
            if quickly and len(pending) + (len(thing) if cls in _SIZED else 0) > _MOST_IN_A_QUICK_LOOK:
                return False
            if cls is tuple or cls is list:
                pending += thing
            elif len(seen) > _MOST_OBJECTS or (parts := _parts(thing, cls)) is None:
                return False
            else:
                pending += parts
    return True


def is_cython_function(thing: Any) -> bool:
    return type(thing).__name__ in ("cython_function_or_method", "fused_cython_function")


def is_screened(thing: Any) -> bool:
    """Whether a function, class or module belongs to a package in `SCREENED`."""
    namespace = thing.__globals__ if type(thing) is types.FunctionType else vars(thing)
    name = thing.__module__ if isinstance(thing, type) else namespace.get("__name__")
    return str(name).partition(".")[0] in SCREENED


def _parts(thing: Any, cls: type) -> Iterable[Any] | None:
    if cls in _finders:
        return _finders[cls](thing)  # type: ignore[no-any-return]
    if SCREENED and is_screened(cls) and not issubclass(cls, type):
        _finders[cls] = SCREENED[cls.__module__.partition(".")[0]](cls) or gc.get_referents
        return _parts(thing, cls)
    if (issubclass(cls, type) or cls is types.FunctionType or cls is types.ModuleType) and is_screened(thing):
        if cls is not types.FunctionType:
            return ()
        # A generator outlives the call that starts it.
        return None if thing.__code__.co_flags & inspect.CO_GENERATOR else thing.__closure__ or ()
    if cls is dict:
        return [*thing, *thing.values()]
    if issubclass(cls, type):
        return () if owner_of(thing) is Owner.PACKAGE or not is_written_in_python(thing) else None
    if cls is types.ModuleType:
        return () if owner_of(thing) is Owner.PACKAGE else None
    if cls is types.FunctionType:
        return thing.__closure__ or () if owner_of(thing) is Owner.PACKAGE else None
    if cls is types.GeneratorType or is_written_in_python(cls) and owner_of(cls) is not Owner.PACKAGE:
        return None
    if cls is types.BuiltinFunctionType and type(thing.__self__) is types.ModuleType or is_cython_function(thing):
        return ()
    if is_active(thing) or cls in weakref.ProxyTypes:
        return None
    return [*gc.get_referents(thing), *_hidden_parts(thing)]


def _hidden_parts(thing: Any) -> Iterable[Any]:
    """What weak references and NumPy's objects hold, which they keep from the cycle collector."""
    if issubclass(type(thing), weakref.ref):
        return (weakref.ref.__call__(thing),)
    if issubclass(type(thing), np.ndarray):
        return base_view(thing).flat if base_view(thing).dtype == object else ()
    return (thing.base,) if type(thing) is np.flatiter else ()


def reaches_active(things: Iterable[Any]) -> bool:
    """Whether code that is given these could get at an active value."""
    things = list(things)
    if not depth() or is_inert(things):
        return False
    return any(is_active(thing.base if type(thing) is np.flatiter else thing) for thing in reachable(things))
