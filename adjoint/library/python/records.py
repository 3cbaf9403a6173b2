"""The functions of `dataclasses` that take a record apart, calls of enums, and the objects that `functools` makes."""

from __future__ import annotations

import copy
import dataclasses
import functools
from typing import Any

from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements
from adjoint.runtime.objects.structure import field_names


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


def member_with_value(pairs: Any, value: Any, name: str) -> Any:
    """A call of an enum, given the value of each member and the member."""
    for own, member in pairs:
        if own == value:
            return member
    raise ValueError(f"{value!r} is not a valid {name}")


class _Memoized:
    """Equal floats may have different derivatives, so only calls with discrete arguments are remembered."""

    def __init__(self, function: Any) -> None:
        self.__wrapped__ = function
        self.known: dict[Any, Any] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs or not all([_is_discrete(arg) for arg in args]):
            return self.__wrapped__(*args, **kwargs)
        if args not in self.known:
            self.known[args] = self.__wrapped__(*args)
        return self.known[args]

    def cache_clear(self) -> None:
        self.known.clear()


def _is_discrete(key: Any) -> bool:
    return (
        all([_is_discrete(part) for part in key])
        if isinstance(key, tuple)
        else key is None or isinstance(key, (int, str))
    )


@implements(functools.lru_cache)
def lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    return _Memoized(maxsize) if callable(maxsize) else _Memoized


@implements(functools.cmp_to_key)
def cmp_to_key(mycmp: Any) -> Any:
    return functools.partial(_Compared, mycmp)


class _Compared:
    def __init__(self, compare: Any, obj: Any) -> None:
        self.compare, self.obj = compare, obj

    def __lt__(self, other: _Compared) -> Any:
        return self.compare(self.obj, other.obj) < 0
