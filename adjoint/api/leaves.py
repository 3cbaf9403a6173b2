"""The numbers and arrays in a structure, by their paths, and copies of the structure with others in their places."""

from __future__ import annotations

import copy
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from adjoint.runtime.arrays.operations import mirrored_copy
from adjoint.runtime.derivatives.shadows import is_leaf
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.containers import container_of
from adjoint.runtime.objects.walking import DESCEND, Place, copy_replacing, variables, walk

# What Python would write after the structure to get a part of it, such as `[0].weights`.
Path = str


def _path(place: Place | None) -> Path:
    if place is None:
        return ""
    outer, holder, key = place
    is_container = isinstance(holder, tuple | list | dict) or structure.collection_base(type(holder))
    step = ".__closure__[{}]" if type(holder) is types.FunctionType else "[{!r}]" if is_container else ".{}"
    return _path(outer) + step.format(key)


def leaves_of(thing: Any) -> dict[Path, Any]:
    """Every float or complex number or array. An object that occurs twice counts where it occurs first."""
    return {_path(place): part for part, place in walk(thing) if is_leaf(part) and not container_of(type(part))}


def derivative_like(thing: Any, leaves: Mapping[Path, Any]) -> Any:
    """The structure of a value, with these leaves, and None for everything else."""
    prefixes = {path[:end] for path in leaves for end in range(len(path))}

    def replace(part: Any, place: Place | None) -> Any:
        path = _path(place)
        return leaves.get(path) if path in leaves or path not in prefixes or not variables(part) else DESCEND

    return copy_replacing(thing, replace, keep_sharing=False)


def copy_with(thing: Any, leaves: Mapping[Path, Any]) -> Any:
    """A copy that a function may change at will, with other values for some leaves. Arrays keep their layouts."""
    generators: dict[int, Any] = {}

    def replace(part: Any, place: Place | None) -> Any:
        new = leaves.get(_path(place), part)
        if type(part) is np.ndarray:
            array = mirrored_copy(part) if new.dtype == part.dtype != object else np.empty_like(new)
            array[...] = new
            return array
        if isinstance(part, np.random.Generator | np.random.RandomState):
            return generators.setdefault(id(part), copy.deepcopy(part))
        # An object without parts may be a sentinel, which is told by its identity.
        return DESCEND if new is part and (variables(part) or type(part) in (list, dict)) else new

    return copy_replacing(thing, replace)
