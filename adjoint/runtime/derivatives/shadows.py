"""The shadows of numbers and buffers that are held in Python objects.

Each derivative has a table that finds a shadow by the identity of a float or of an array's buffer. Containers
therefore need no shadows, and code that only moves references needs no derivative. Every shadow is an array, of
rank 0 for a number, so that the table of an enclosing derivative finds the shadow's own shadow in the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from adjoint.runtime.arrays.operations import Detached, address, window
from adjoint.runtime.derivatives.residual import Residual
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.reachability import OutOfReach, reachable
from adjoint.runtime.objects.walking import DESCEND, Place, copy_replacing
from adjoint.support.errors import ActivityError, UnsupportedError

_NUMBERS = (float, complex, np.inexact)


class OneLaneOnly(UnsupportedError):
    """A batch of seeds meets a table of shadows. It is raised before anything runs."""


def owner(array: Any) -> Any:
    """The outermost array of which this one is a view."""
    while True:
        base = array.base
        while base is not None and not isinstance(base, np.ndarray | Detached):
            base = getattr(base, "base", getattr(base, "obj", None))
        if not isinstance(base, np.ndarray):
            return array
        array = base


class Shadows(OutOfReach):
    # Entries keep their keys' objects alive, so that an identity is never reused.
    numbers: dict[int, tuple[Any, Any]]
    # A buffer's owner, the owner of its shadow, the distance between them in bytes, and whether it depends on inputs.
    buffers: dict[int, tuple[Any, Any, int, bool]]
    stacks: dict[int, tuple[Any, Any]]
    texts: dict[int, Any]
    # Buffers that compiled code, further out, takes to be Const.
    constant: dict[int, Any]
    residuals: list[Residual | None]
    cursor: int
    # In a batch of tangents, the tables of the lanes after this one.
    lanes: dict[int, Shadows]
    # If it is a list, it gains each array that is given a shadow.
    log: list[Any] | None = None

    def __new__(cls, *constant: Any) -> Shadows:
        table = super().__new__(cls)
        table.numbers, table.buffers, table.stacks, table.texts = {}, {}, {}, {}
        table.residuals, table.cursor, table.lanes = [], 0, {}
        table.constant = {id(root): root for root in map(owner, constant)}
        return table

    def lane(self, number: int) -> Shadows:
        if number not in self.lanes:
            self.lanes[number] = Shadows(*self.constant.values())
        return self.lanes[number]

    def bind_number(self, number: Any) -> Any:
        cell = np.zeros((), type(number))
        self.numbers[id(number)] = number, cell
        return cell

    def number(self, number: Any) -> Any:
        entry = self.numbers.get(id(number))
        return entry[1] if entry else np.zeros((), type(number))

    def bind_array(self, array: Any, shadow: Any, varied: bool) -> None:
        root = owner(array)
        if array.size:
            self._note(array)
            varied = varied or self.is_varied(array)
            self.buffers[id(root)] = root, owner(shadow), address(shadow) - address(array), varied

    def array(self, array: Any, varied: bool = False) -> Any:
        """The shadow of an array, which has its strides; `varied` says that active values may be written to it."""
        root = owner(array)
        if not array.size:
            return np.zeros(array.shape, array.dtype)
        if varied and id(root) in self.constant and array.flags.writeable:
            raise UnsupportedError(
                "a dynamic call writes active values to an array that it finds in a global or a closure",
                "Pass the array to that call as an argument.",
            )
        if id(root) not in self.buffers:
            low, high = byte_bounds(root)
            memory = np.zeros(-((low - high) // array.itemsize), array.dtype)
            self.buffers[id(root)] = root, memory, address(memory) - low, False
        self._note(array)
        _, memory, distance, was_varied = self.buffers[id(root)]
        self.buffers[id(root)] = root, memory, distance, varied or was_varied
        return window(memory, address(array) + distance, array)

    def _note(self, array: Any) -> None:
        if self.log is not None:
            self.log.append(array)

    def bind_stack(self, stack: Any, shadow: Any, varied: bool) -> None:
        self.stacks[id(stack)] = stack, shadow

    def stack(self, stack: Any, varied: bool) -> Any:
        """The shadow of a tape's stack. One that was filled before this derivative began holds constants."""
        if id(stack) not in self.stacks:
            if not isinstance(stack, list):
                raise UnsupportedError(
                    "this pullback has dynamic operations and a native tape, and was made outside the derivative",
                    'Make it inside the function that is differentiated, or with backend="python".',
                )
            zeros = [self.array(item, True) if isinstance(item, np.ndarray) else type(item)(0) for item in stack]
            self.stacks[id(stack)] = stack, zeros
        return self.stacks[id(stack)][1]

    def taint(self, text: Any) -> None:
        self.texts[id(text)] = text

    def is_varied(self, thing: Any) -> bool:
        if isinstance(thing, np.ndarray):
            entry = self.buffers.get(id(owner(thing)))
            return entry is not None and entry[3]
        return id(thing) in self.numbers or id(thing) in self.stacks

    def keep(self, residual: Residual | None) -> None:
        self.residuals.append(residual)
        self.cursor += 1

    def take(self) -> Residual | None:
        self.cursor -= 1
        return self.residuals[self.cursor]

    def rewind(self) -> list[Any]:
        """Get ready for another reverse sweep, and give the shadows that must be set to zero for it."""
        self.cursor = len(self.residuals)
        return [entry[1] for entry in (*self.numbers.values(), *self.buffers.values())]

    def of(self, leaf: Any) -> Any:
        return self.array(leaf) if isinstance(leaf, np.ndarray) else self.number(leaf)

    def extract(self, thing: Any) -> tuple[Any, list[tuple[Any, type]]]:
        """The structure of a result, and its leaves' shadows and classes, for `read_all` and `assemble`."""
        cells: list[tuple[Any, type]] = []

        def hole(leaf: Any) -> _Hole:
            cells.append((self.of(leaf), type(leaf)))
            return _Hole(len(cells) - 1)

        return map_leaves(thing, hole, self._require_constant), cells

    def _require_constant(self, thing: Any) -> None:
        if not callable(thing) and any(map(self.is_varied, reachable([thing]))):
            raise UnsupportedError(
                f"the result holds active values in a {type(thing).__name__}, which has no place for derivatives",
                "Return them in tuples, lists, dicts or objects.",
            )

    def pair(self, thing: Any, seed: Any) -> list[tuple[Any, Any]]:
        """The shadow of each leaf of a result, with its part of a seed, for `add_all`."""
        return [(self.of(leaf), part) for leaf, part in zip_leaves(thing, seed, set(), self._require_constant)]


def is_leaf(thing: Any) -> bool:
    return isinstance(thing, _NUMBERS) or isinstance(thing, np.ndarray) and thing.dtype.kind in "fc"


def map_leaves(thing: Any, change: Callable[[Any], Any], other: Callable[[Any], None] = lambda _: None) -> Any:
    """A copy of a structure with its leaves changed, and None for what has no derivative, which `other` sees."""

    def replace(part: Any, _: Place | None) -> Any:
        if is_leaf(part) or isinstance(part, _Hole):
            return change(part)
        return other(part) if structure.parts(part) is None else DESCEND

    return copy_replacing(thing, replace, structure.parts, keep_sharing=False)


def zip_leaves(thing: Any, other: Any, seen: set[int], opaque: Callable[[Any], None]) -> Iterator[tuple[Any, Any]]:
    if other is None:
        return
    if is_leaf(thing):
        if np.shape(other) != np.shape(thing):
            raise ActivityError(f"a seed has the shape {np.shape(other)}, and its value has {np.shape(thing)}")
        yield thing, other
    elif (parts := structure.parts(thing)) is None:
        opaque(thing)
    elif parts and id(thing) not in seen:
        others = structure.parts(other)
        if others is None:
            raise ActivityError(f"a {type(other).__name__} cannot be the seed of a {type(thing).__name__}")
        for key, part in parts.items():
            yield from zip_leaves(part, others.get(key), seen | {id(thing)}, opaque)


class _Hole(int):
    """The place of a leaf in a structure."""


def assemble(skeleton: Any, leaves: list[Any]) -> Any:
    return map_leaves(skeleton, leaves.__getitem__)


# These three touch shadows' contents, so they run as dynamic operations, which an enclosing derivative can see.


def read_all(cells: list[tuple[Any, type]]) -> list[Any]:
    return [cell.copy() if cls is np.ndarray else cls(cell[()]) for cell, cls in cells]


def add_all(pairs: list[tuple[Any, Any]]) -> None:
    for shadow, seed in pairs:
        shadow += seed


def clear_all(shadows: list[Any]) -> None:
    for shadow in shadows:
        shadow[...] = 0
