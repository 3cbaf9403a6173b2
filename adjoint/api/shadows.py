"""Checks the caller's shadows before a derivative runs, and writes to them afterwards."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adjoint.runtime.arrays.operations import address, overlap, overlaps_itself
from adjoint.runtime.derivatives.shadows import is_leaf
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.containers import container_of
from adjoint.runtime.objects.walking import IMMUTABLE, variables, walk
from adjoint.support.errors import ActivityError

_ADVICE = "adjoint.make_zero builds a shadow that fits."


def _has_leaves(value: Any) -> bool:
    return any(is_leaf(part) for part, _ in walk(value))


def _arrays(value: Any) -> list[Any]:
    return [part for part, _ in walk(value) if isinstance(part, np.ndarray) and is_leaf(part)]


def _holds_numbers(thing: Any) -> bool:
    """Whether an object itself, and not an array in it, is where some derivatives would be written."""
    parts = (variables(thing) or {}).values()
    return any(
        _holds_numbers(p) if isinstance(p, tuple) else is_leaf(p) and not isinstance(p, np.ndarray) for p in parts
    )


def _pairs(value: Any, shadow: Any, seen: dict[int, tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    """Each leaf of a value, with its shadow. `seen` gains each mutable object on the way, with its own."""
    if is_leaf(value):
        yield value, shadow
    elif id(value) in seen:
        if seen[id(value)][1] is not shadow and _has_leaves(value):
            raise ActivityError(f"one {type(value).__name__} occurs twice, with two different shadows", _ADVICE)
    elif parts := variables(value):
        if not isinstance(value, IMMUTABLE):
            seen[id(value)] = value, shadow
        if type(shadow) is not type(value) or isinstance(value, list | tuple) and len(value) != len(shadow):
            if _has_leaves(value):
                raise ActivityError(f"a {type(value).__name__} has a shadow of another type or length", _ADVICE)
            return
        others = variables(shadow) or {}
        for key, part in parts.items():
            yield from _pairs(part, others.get(key), seen)


def _check_active(value: Any) -> None:
    if isinstance(value, tuple):
        for item in value:
            _check_active(item)
    elif not isinstance(value, int | float | complex | np.number):
        raise ActivityError(
            f"a {type(value).__name__} cannot be Active: only numbers and tuples of them can",
            "Use Duplicated(x, adjoint.make_zero(x)), and read the derivative from the shadow.",
        )


def require_mutable(value: Any, outermost: bool = True) -> None:
    """In reverse mode a shadow is written in place, which a number alone or in a tuple cannot be."""
    if isinstance(value, tuple):
        for item in value:
            require_mutable(item, outermost=False)
    elif isinstance(value, float | complex | np.inexact) or outermost and isinstance(value, int | np.integer):
        raise ActivityError(
            "a number, alone or in a tuple, cannot be Duplicated in reverse mode: its shadow cannot be written to",
            "Make it Active, or keep it in a list or an array.",
        )


def _check_leaf(value: Any, shadow: Any) -> None:
    if not isinstance(value, np.ndarray):
        if not isinstance(shadow, int | float | complex | np.number):
            raise ActivityError(f"the shadow of a number cannot be a {type(shadow).__name__}", _ADVICE)
    elif type(shadow) is not np.ndarray or (shadow.shape, shadow.dtype) != (value.shape, value.dtype):
        found = (
            f"{shadow.dtype} with shape {shadow.shape}"
            if isinstance(shadow, np.ndarray)
            else f"a {type(shadow).__name__}"
        )
        raise ActivityError(f"the shadow of an array of {value.dtype} with shape {value.shape} is {found}", _ADVICE)
    elif not shadow.flags.writeable or overlaps_itself(shadow):
        raise ActivityError("a shadow is read-only, or its elements overlap", _ADVICE)


def validate(values: tuple[Any, ...], active: dict[int, Any], lanes: Sequence[dict[int, Any]], forward: bool) -> bool:
    """Raise if annotations do not fit. Give whether some arrays overlap, and their shadows in the same way."""
    if forward and active:
        raise ActivityError("forward mode has no Active arguments", "Use Duplicated(x, dx), with the tangent as dx.")
    for value in active.values():
        _check_active(value)
    shared = {_validate_lane(values, lane, forward) for lane in lanes}
    if len(shared) > 1:
        raise ActivityError("the shadows of overlapping arrays overlap in some lanes of a batch only", _ADVICE)
    for first, second in itertools.combinations(lanes, 2):
        same = any(first[k] is second[k] and not isinstance(first[k], tuple) and variables(first[k]) for k in first)
        if same or any(overlap(a, b) for a in _arrays(first) for b in _arrays(second)):
            raise ActivityError("two lanes of a batch have the same shadow", _ADVICE)
    return shared.pop()


def _validate_lane(values: tuple[Any, ...], shadows: dict[int, Any], forward: bool) -> bool:
    pairs: list[tuple[Any, Any]] = []
    objects: dict[int, tuple[Any, Any]] = {}
    for k, shadow in shadows.items():
        if not forward:
            require_mutable(values[k])
        if isinstance(values[k], np.ndarray) and not is_leaf(values[k]):
            raise ActivityError(
                f"an array of {values[k].dtype} has no derivative", "Make it Const, or convert it to float64."
            )
        pairs += _pairs(values[k], shadow, objects)
    holders = [id(shadow) for value, shadow in objects.values() if _holds_numbers(value)]
    if holders:
        given = {id(place.holder) for _, place in walk(values) if place}
        if len(set(holders)) < len(holders) or given.intersection(holders):
            raise ActivityError("a shadow is also an argument, or the shadow of another object", _ADVICE)
    for pair in pairs:
        _check_leaf(*pair)
    arrays = [pair for pair in pairs if isinstance(pair[0], np.ndarray)]
    primals = _arrays(values)
    if any(overlap(shadow, value) for _, shadow in arrays for value in primals):
        raise ActivityError("a shadow overlaps an argument", _ADVICE)
    shared = separate = False
    for (a, da), (b, db) in itertools.combinations(arrays, 2):
        if overlap(da, db):
            alike = address(da) - address(a) == address(db) - address(b) and (a.strides, b.strides) == (
                da.strides,
                db.strides,
            )
            if not alike:
                raise ActivityError("two shadows overlap, but not in the way that their arrays do", _ADVICE)
            shared = True
        else:
            separate |= overlap(a, b)
    if shared and separate:
        raise ActivityError("some arrays that overlap have shadows that do too, and others have not", _ADVICE)
    return shared


def write(shadow: Any, found: Any, seen: set[int] | None = None) -> Any:
    """Put derivatives into a shadow, in place where it is mutable. Give what should stand in its place."""
    seen = set() if seen is None else seen
    if found is None and is_leaf(shadow):
        # What stood here has no derivative, so the seed of what replaced it is used up.
        found = np.zeros_like(shadow) if isinstance(shadow, np.ndarray) else type(shadow)(0)
    if found is None or id(shadow) in seen:
        return shadow
    if isinstance(shadow, np.ndarray) and isinstance(found, np.ndarray) and shadow.shape == found.shape:
        shadow[...] = found
        return shadow
    parts, others = variables(shadow), variables(found)
    if parts is None or others is None or type(shadow) is not type(found):
        return found
    seen.update(() if isinstance(shadow, tuple) else (id(shadow),))
    written = {key: write(parts.get(key), other, seen) for key, other in others.items()}
    if isinstance(shadow, tuple):
        return structure.build(type(shadow), None, *written.values())
    if not isinstance(shadow, IMMUTABLE) and not container_of(type(shadow)):
        structure.refill(shadow, structure.build(type(shadow), tuple(written), *written.values()))
    return shadow
