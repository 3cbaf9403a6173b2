"""Puts back what a function has changed, after a run that its caller did not ask for."""

from __future__ import annotations

import contextlib
import operator
import pickle
import random
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from adjoint.runtime.objects.reachability import reachable
from adjoint.support.ownership import Owner, owner_of


def _items(thing: Any) -> list[Any]:
    if isinstance(thing, types.CellType):
        with contextlib.suppress(ValueError):
            return [thing.cell_contents]
        return []
    return [*thing, *thing.values()] if isinstance(thing, dict) else list(thing)


def _refill(thing: Any, items: list[Any]) -> None:
    if isinstance(thing, types.CellType):
        for item in items:
            thing.cell_contents = item
    elif isinstance(thing, dict):
        for key in thing.keys() - set(keys := items[: len(items) // 2]):
            del thing[key]
        thing.update(zip(keys, items[len(keys) :]))
    else:
        thing[:] = items


def _draws(generator: Any) -> Any:
    return generator.getstate() if isinstance(generator, random.Random) else generator.state


class Snapshot:
    """The arrays, lists, dicts, attributes, variables and random generators that code can reach from some objects."""

    def __init__(self, roots: Iterable[Any]) -> None:
        found = [*reachable(roots), np.random.get_bit_generator(), random.random.__self__]  # type: ignore[attr-defined]
        ours = [thing for thing in found if isinstance(thing, types.FunctionType) and owner_of(thing) is Owner.USER]
        found += [function.__globals__ for function in ours]
        found += [getattr(thing, "__dict__", None) for thing in found if owner_of(type(thing)) is Owner.USER]
        found += [thing.bit_generator for thing in found if isinstance(thing, np.random.Generator)]
        self.arrays = [(a, a.copy()) for a in found if type(a) is np.ndarray and a.dtype.kind in "biufc"]
        self.holders = [(thing, _items(thing)) for thing in found if type(thing) in (list, dict, types.CellType)]
        self.generators = [
            (g, _draws(g)) for g in found if isinstance(g, np.random.BitGenerator) or type(g) is random.Random
        ]

    def restore(self, tolerance: float) -> bool:
        """Give whether the run drew no random numbers, and left all floats about as it found them."""
        is_same = True
        for array, before in self.arrays:
            if not np.array_equal(array, before, equal_nan=True):
                is_same &= _is_close(array, before, tolerance)
                with contextlib.suppress(ValueError):
                    array[...] = before
        for thing, items in self.holders:
            if len(now := _items(thing)) != len(items) or any(map(operator.is_not, now, items)):
                is_same &= len(now) != len(items) or all(_is_close(*pair, tolerance) for pair in zip(now, items))
                _refill(thing, items)
        for generator, state in self.generators:
            if pickle.dumps(_draws(generator)) != pickle.dumps(state):
                is_same = False
                generator.setstate(state) if isinstance(generator, random.Random) else setattr(
                    generator, "state", state
                )
        return is_same


def _is_close(now: Any, before: Any, tolerance: float) -> bool:
    if not all(
        isinstance(x, float | complex | np.inexact | np.ndarray) and np.asarray(x).dtype.kind in "fc"
        for x in (now, before)
    ):
        return True
    if np.shape(now) != np.shape(before):
        return False
    size = np.max(np.abs(before), initial=1.0, where=np.isfinite(before))
    return bool(np.allclose(now, before, 0, tolerance * size, equal_nan=True))
