"""The functions of `dataclasses` that take a record apart."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

from adjoint.library import intrinsics
from adjoint.library.registry import implements
from adjoint.runtime.structure import field_names


def _taken_apart(thing: Any, as_dict: bool) -> Any:
    names = field_names(type(thing))
    if names is not None:
        parts = [_taken_apart(getattr(thing, name), as_dict) for name in names]
        return dict(zip(names, parts)) if as_dict else tuple(parts)
    if type(thing) in (list, tuple):
        return type(thing)([_taken_apart(item, as_dict) for item in thing])
    if type(thing) is dict:
        return {key: _taken_apart(item, as_dict) for key, item in thing.items()}
    if isinstance(thing, tuple):
        return type(thing)(*[_taken_apart(item, as_dict) for item in thing])
    return copy.deepcopy(thing)


def _of_record(record: Any, as_dict: bool) -> Any:
    if not intrinsics.is_static(type(record)):
        intrinsics.decline()
    if field_names(type(record)) is None:
        raise TypeError("this function should be called on dataclass instances")
    return _taken_apart(record, as_dict)


implements(dataclasses.astuple)(lambda obj: _of_record(obj, False))
implements(dataclasses.asdict)(lambda obj: _of_record(obj, True))
