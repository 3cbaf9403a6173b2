"""Closure conversion: takes the active values out of a function, so that they can be passed to it as an argument."""

from __future__ import annotations

import types
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from adjoint.runtime.derivatives.shadows import Shadows, is_leaf
from adjoint.runtime.objects.reachability import is_remote
from adjoint.runtime.objects.walking import DESCEND, Place, contents, copy_replacing, walk
from adjoint.support.errors import UnsupportedError

CHANGES_CAPTURED = (
    "the function changes an object that it has captured and that holds an active value, but works on a copy of it",
    "Return the new value instead.",
)


class Hole:
    """Stands where an active value stood."""

    __slots__ = ("index",)

    def __init__(self, index: int) -> None:
        self.index = index


def _local_contents(thing: Any) -> dict[Any, Any] | None:
    return None if is_remote(thing) else contents(thing)


def parts_of(thing: Any) -> list[Any]:
    """What an object holds, in the order in which the specializer holds it. A function's code has the first place."""
    return [None] * (type(thing) is types.FunctionType) + list((_local_contents(thing) or {}).values())


def search(root: Any, wanted: Callable[[Any], bool]) -> tuple[list[Any], set[int]]:
    """The wanted things in a structure, and the identities of all that hold one, directly or not."""
    seen = {}
    holders_of: dict[int, list[int]] = defaultdict(list)
    for thing, place in walk(root, _local_contents):
        seen[id(thing)] = thing
        holders_of[id(thing)] += [id(place.holder)] if place else []
    found = list(filter(wanted, seen.values()))
    holders: set[int] = set()
    pending = [id(thing) for thing in found]
    while pending:
        reached = set(holders_of[pending.pop()]) - holders
        holders |= reached
        pending += reached
    return found, holders


def replace(root: Any, wanted: Callable[[Any], bool], new: Callable[[int, Any], Any]) -> tuple[Any, list[Any]]:
    """A structure with `new(number, old)` for each wanted thing, and the old ones. Only their holders are copied."""
    found, holders = search(root, wanted)
    made = {id(thing): new(k, thing) for k, thing in enumerate(found)}

    def replacement(thing: Any, _: Place | None) -> Any:
        return made.get(id(thing), DESCEND if id(thing) in holders else thing)

    return copy_replacing(root, replacement, contents), found


def is_hole(thing: Any) -> bool:
    return type(thing) is Hole


def _places(thing: Any, holders: set[int]) -> Iterator[str]:
    for k, part in enumerate(parts_of(thing)):
        if is_hole(part):
            yield f"{k}={part.index} "
        elif id(part) in holders:
            holders = holders if isinstance(part, tuple) else holders - {id(part)}
            yield from (f"{k}(", *_places(part, holders), ")")


class Converted:
    """`converted(values, *args)` calls the function with `values` in place of the active values that it held."""

    def __init__(self, function: Any) -> None:
        self.function = function
        # Where the holes are. Compiled code serves every function that has them in the same places.
        self.places = "".join(_places(function, search(function, is_hole)[1]))

    def __call__(self, values: Sequence[Any], /, *args: Any, **kwargs: Any) -> Any:
        return call_converted(self, values, *args, **kwargs)


class Snapshot:
    """What some objects hold now."""

    def __new__(cls, *objects: Any) -> Snapshot:
        snapshot = super().__new__(cls)
        vars(snapshot)["held"] = [(thing, parts_of(thing)) for thing in objects]
        return snapshot

    def require_same(self) -> None:
        for thing, before in vars(self)["held"]:
            if list(map(id, parts_of(thing))) != list(map(id, before)):
                raise UnsupportedError(*CHANGES_CAPTURED)


def call_converted(converted: Converted, values: Sequence[Any], /, *args: Any, **kwargs: Any) -> Any:
    if not converted.places:
        return converted.function(*args, **kwargs)
    filled, _ = replace(converted.function, is_hole, lambda _, hole: values[hole.index])
    given = {id(value) for value in values}
    holders = search(filled, lambda thing: id(thing) in given)[1]
    snapshot = Snapshot(*search(filled, lambda thing: id(thing) in holders and not isinstance(thing, tuple))[0])
    result = filled(*args, **kwargs)
    snapshot.require_same()
    return result


def closure_convert(f: Callable[..., Any]) -> tuple[Converted, tuple[Any, ...]]:
    """`(g, values)`, such that `g(values, *args)` is `f(*args)`, and `g` holds nothing active.

    `values` are the active floats and arrays in the cells, defaults, bound object or partial arguments of `f`, at any
    depth of tuples, lists, dicts and objects. Outside differentiation there are none.
    """
    return convert_under((), f)


def convert_under(tables: Sequence[Shadows], f: Callable[..., Any]) -> tuple[Converted, tuple[Any, ...]]:
    """What `closure_convert` gives under the derivatives that own `tables`. It only moves references."""
    if not callable(f):
        raise TypeError(f"closure_convert takes a function, not {type(f).__name__!r}")

    def is_varied(thing: Any) -> bool:
        return is_leaf(thing) and any(table.is_varied(thing) for table in tables)

    function, values = replace(f, is_varied, lambda index, _: Hole(index)) if tables else (f, [])
    return Converted(function), tuple(values)
