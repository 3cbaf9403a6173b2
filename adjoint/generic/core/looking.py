"""Looks into a call's arguments, to tell whether code that is not rewritten may be given them."""

from __future__ import annotations

import gc
import types
import weakref
from collections.abc import Iterable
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


def _parts(thing: Any, cls: type) -> Iterable[Any] | None:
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
    if cls is types.BuiltinFunctionType and type(thing.__self__) is types.ModuleType:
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
