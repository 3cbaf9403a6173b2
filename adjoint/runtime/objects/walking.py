"""Walks a structure of containers, records and closures, and copies one with some of its parts replaced.

What counts as a part is the caller's choice, among `structure.parts`, `variables` and `contents`.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from adjoint.runtime.objects import structure
from adjoint.runtime.objects.containers import container_of

# From an object to what it holds, by index, key or name; None if it is not taken apart.
Parts = Callable[[Any], dict[Any, Any] | None]

# These cannot be changed, so they are built from their finished parts.
IMMUTABLE = tuple, types.FunctionType, types.MethodType, functools.partial
# From `copy_replacing`'s callback: do not replace this object, but look at its parts.
DESCEND = object()


class Place(NamedTuple):
    """Where an object was found: under `key` in `holder`, which was found at `outer`. The root's place is None."""

    outer: Place | None
    holder: Any
    key: Any


def variables(thing: Any) -> dict[Any, Any] | None:
    """The parts that have a place in a shadow: also a closure's cells, a method's object and a partial's arguments."""
    container = container_of(type(thing))
    return container.arrays(thing) if container else _held(thing)


def _held(thing: Any) -> dict[Any, Any] | None:
    cls = type(thing)
    if cls is types.FunctionType:
        return dict(enumerate(thing.__closure__ or ()))
    if cls is types.MethodType:
        return {"__self__": thing.__self__}
    if cls is functools.partial:
        return {"args": thing.args, "keywords": thing.keywords}
    return structure.fields(thing) if cls is types.CellType else structure.parts(thing)


def contents(thing: Any) -> dict[Any, Any] | None:
    """The `variables`, after a function's defaults or the function that a method or a partial calls."""
    names = _BESIDE_VARIABLES.get(type(thing))
    return {name: getattr(thing, name) for name in names} | (_held(thing) or {}) if names else _held(thing)


_BESIDE_VARIABLES: dict[type, tuple[str, ...]] = {
    types.FunctionType: ("__defaults__", "__kwdefaults__"),
    types.MethodType: ("__func__",),
    functools.partial: ("func",),
}


def walk(root: Any, parts_of: Parts = variables) -> Iterator[tuple[Any, Place | None]]:
    """Each object at each of its places, depth first. One that occurs again is entered again only if it is a tuple."""
    pending: list[tuple[Any, Place | None]] = [(root, None)]
    entered = {}
    while pending:
        yield (found := pending.pop())
        thing, place = found
        if id(thing) not in entered and (parts := parts_of(thing)):
            if not isinstance(thing, tuple):
                entered[id(thing)] = thing
            pending += [(part, Place(place, thing, key)) for key, part in reversed(parts.items())]


def copy_replacing(
    root: Any, replace: Callable[[Any, Place | None], Any], parts_of: Parts = variables, keep_sharing: bool = True
) -> Any:
    """A copy of a structure in which each object is what `replace` gives for it, unless that is `DESCEND`.

    With `keep_sharing`, a mutable object that occurs twice is copied once, so that cycles are copied too.
    """
    copies: dict[int, Any] = {}

    def visit(thing: Any, place: Place | None) -> Any:
        if (new := replace(thing, place)) is not DESCEND:
            return new
        if id(thing) in copies:
            return copies[id(thing)]
        parts, cls = parts_of(thing), type(thing)
        if parts is None or not parts and cls is types.FunctionType:
            return thing
        if parts_of is variables and (container := container_of(cls)):
            copy = container.rebuilt(thing, {key: visit(part, Place(place, thing, key)) for key, part in parts.items()})
            return copies.setdefault(id(thing), copy) if keep_sharing else copy
        if isinstance(thing, IMMUTABLE):
            return _rebuild(thing, {key: visit(part, Place(place, thing, key)) for key, part in parts.items()})
        copy = structure.build(cls, ())
        copy = structure.with_contents(thing, copy) if structure.collection_base(cls) else copy
        if keep_sharing:
            copies[id(thing)] = copy
        items = [visit(part, Place(place, thing, key)) for key, part in parts.items()]
        structure.refill(copy, structure.build(cls, tuple(parts), *items))
        return copy

    return visit(root, None)


def _rebuild(model: Any, parts: dict[Any, Any]) -> Any:
    """An object like an immutable one, with other parts. In a derivative, None may stand for any of them."""
    cls = type(model)
    if issubclass(cls, tuple):
        return structure.build(cls, None, *parts.values())
    held = {name: parts.pop(name, getattr(model, name)) for name in _BESIDE_VARIABLES.get(cls, ())}
    if cls is types.FunctionType:
        cells = [types.CellType() if cell is None else cell for cell in parts.values()]
        function = structure.build_function(model.__code__, model.__globals__, *held.values(), *cells)
        function.__name__ = model.__name__
        vars(function).update(vars(model))
        return function
    if cls is types.MethodType:
        return None if parts["__self__"] is None else cls(held["__func__"], parts["__self__"])
    return cls(held["func"], *parts["args"] or (), **parts["keywords"] or {})
