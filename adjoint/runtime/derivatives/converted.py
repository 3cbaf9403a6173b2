"""Functions whose active values have been taken out, to be passed to them as an argument."""

from __future__ import annotations

import functools
import types
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from adjoint.runtime.derivatives.shadows import Shadows, is_leaf
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.reachability import is_remote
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


def parts_of(thing: Any) -> list[Any]:
    """In the order in which the specialiser holds them."""
    cls = type(thing)
    if is_remote(thing):
        return []
    if cls is types.FunctionType:
        return [None, thing.__defaults__, thing.__kwdefaults__, *(thing.__closure__ or ())]
    if cls is types.MethodType:
        return [thing.__func__, thing.__self__]
    if cls is functools.partial:
        return [thing.func, thing.args, thing.keywords]
    return list((structure.fields(thing) if cls is types.CellType else structure.parts(thing) or {}).values())


def search(root: Any, wanted: Callable[[Any], bool]) -> tuple[list[Any], set[int]]:
    """The wanted things in a structure, and the identities of all that hold one, directly or not."""
    found, pending, seen = [], [root], {}
    holders_of: dict[int, list[int]] = defaultdict(list)
    while pending:
        thing = pending.pop()
        if id(thing) not in seen:
            seen[id(thing)] = thing
            found += [thing] if wanted(thing) else []
            for part in reversed(parts_of(thing)):
                holders_of[id(part)].append(id(thing))
                pending.append(part)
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

    def visit(thing: Any) -> Any:
        cls = type(thing)
        if id(thing) in made or id(thing) not in holders:
            return made.get(id(thing), thing)
        if cls is types.FunctionType:
            return structure.build_function(thing.__code__, thing.__globals__, *map(visit, parts_of(thing)[1:]))
        if issubclass(cls, tuple | types.MethodType | functools.partial):
            return structure.build(cls, None, *map(visit, parts_of(thing)))
        empty = structure.build(cls, ())
        copy = made[id(thing)] = structure.with_contents(thing, empty) if structure.collection_base(cls) else empty
        keys = tuple(structure.parts(thing) or ())
        structure.refill(copy, structure.build(cls, keys, *map(visit, parts_of(thing))))
        return copy

    return visit(root), found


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
