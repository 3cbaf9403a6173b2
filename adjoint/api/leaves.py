"""The numbers and arrays in a structure, by their paths, and copies of the structure with others in their places."""

from __future__ import annotations

import copy
import functools
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from adjoint.runtime.arrays.operations import mirrored_copy
from adjoint.runtime.derivatives.shadows import is_leaf
from adjoint.runtime.objects import structure

Path = str


def parts_of(thing: Any) -> dict[Any, Any] | None:
    """Like `structure.parts`, and also what a closure, a cell, a bound method or a partial holds."""
    cls = type(thing)
    if cls is types.FunctionType:
        return dict(enumerate(thing.__closure__ or ()))
    if cls is types.MethodType:
        return {"__self__": thing.__self__}
    if cls is functools.partial:
        return {"args": thing.args, "keywords": thing.keywords}
    return structure.fields(thing) if cls is types.CellType else structure.parts(thing)


def _parts(thing: Any) -> dict[Path, Any]:
    """By what Python would write after the thing to get each."""
    is_container = isinstance(thing, tuple | list | dict) or structure.collection_base(type(thing))
    step = ".__closure__[{}]" if type(thing) is types.FunctionType else "[{!r}]" if is_container else ".{}"
    return {step.format(key): item for key, item in (parts_of(thing) or {}).items()}


def _rebuilt(thing: Any, items: list[Any]) -> Any:
    cls = type(thing)
    if cls is types.FunctionType:
        cells = [types.CellType() if cell is None else cell for cell in items]
        return structure.build_function(
            thing.__code__, thing.__globals__, thing.__defaults__, thing.__kwdefaults__, *cells
        )
    if cls is types.MethodType:
        return None if items[0] is None else cls(thing.__func__, items[0])
    if cls is functools.partial:
        return cls(thing.func, *items[0] or (), **items[1] or {})
    made = structure.build(cls, tuple(parts_of(thing) or ()), *items)
    return structure.with_contents(thing, made) if structure.collection_base(cls) else made


def leaves_of(thing: Any) -> dict[Path, Any]:
    """Every float or complex number or array. An object that occurs twice counts where it occurs first."""
    found: dict[Path, Any] = {}
    seen: set[int] = set()

    def visit(part: Any, path: Path) -> None:
        if is_leaf(part):
            found[path] = part
        elif id(part) not in seen:
            seen.update(() if isinstance(part, tuple) else [id(part)])
            for step, item in _parts(part).items():
                visit(item, path + step)

    visit(thing, "")
    return found


def derivative_like(thing: Any, leaves: Mapping[Path, Any]) -> Any:
    """The structure of a value, with these leaves, and None for everything else."""

    def visit(part: Any, path: Path) -> Any:
        if path in leaves or path not in prefixes:
            return leaves.get(path)
        return _rebuilt(part, [visit(item, path + step) for step, item in _parts(part).items()])

    prefixes = {path[:end] for path in leaves for end in range(len(path))}
    return visit(thing, "")


def copy_with(thing: Any, leaves: Mapping[Path, Any]) -> Any:
    """A copy that a function may change at will, with other values for some leaves. Arrays keep their layouts."""
    made: dict[int, Any] = {}

    def visit(part: Any, path: Path) -> Any:
        new = leaves.get(path, part)
        if type(part) is np.ndarray:
            array = mirrored_copy(part) if new.dtype == part.dtype != object else np.empty_like(new)
            array[...] = new
            return array
        if path in leaves:
            return new
        if id(part) not in made:
            # Within a cycle, the copy refers to the original.
            made[id(part)] = part
            if isinstance(part, np.random.Generator | np.random.RandomState):
                made[id(part)] = copy.deepcopy(part)
            elif (parts := _parts(part)) or type(part) in (list, dict):
                result = made[id(part)] = _rebuilt(part, [visit(item, path + step) for step, item in parts.items()])
                return made.pop(id(part)) if isinstance(part, tuple) else result
        return made[id(part)]

    return visit(thing, "")
