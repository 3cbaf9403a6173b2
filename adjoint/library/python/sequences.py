"""Operations on packed lists and on iterators, written in terms of single items for the specializer to compile."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.primitives import intrinsics
from adjoint.runtime.derivatives.generators import capped_length

# The bit of a mixed number's tag that marks a float.
FLOATING = 2


def pop(items: list[Any], index: Any = -1) -> Any:
    if not items:
        raise IndexError("pop from empty list")
    item = items[index]
    if index != -1:
        for k in range(index % len(items), len(items) - 1):
            items[k] = items[k + 1]
    intrinsics.truncate(items, len(items) - 1)
    return item


def delete(items: list[Any], index: Any) -> None:
    pop(items, index)


def clear(items: list[Any]) -> None:
    intrinsics.truncate(items, 0)


def insert(items: list[Any], index: Any, item: Any) -> None:
    place = clipped(index, len(items), 0, len(items))
    items.append(item)
    for k in range(len(items) - 1, place, -1):
        items[k] = items[k - 1]
    items[place] = item


def reverse(items: list[Any]) -> None:
    for k in range(len(items) // 2):
        items[k], items[-1 - k] = items[-1 - k], items[k]


def clipped(index: Any, size: int, low: int, high: int) -> Any:
    return min(max(index + size if index < 0 else index, low), high)


def sliced(items: list[Any], key: slice) -> list[Any]:
    size, step = len(items), 1 if key.step is None else key.step
    low, high = (0, size) if step > 0 else (-1, size - 1)
    start = (low if step > 0 else high) if key.start is None else clipped(key.start, size, low, high)
    stop = (high if step > 0 else low) if key.stop is None else clipped(key.stop, size, low, high)
    return [items[k] for k in range(start, stop, step)]


def joined(first: list[Any], second: list[Any]) -> list[Any]:
    items = list(first)
    items.extend(second)
    return items


def repeated(items: list[Any], count: Any) -> list[Any]:
    return [item for _ in range(count) for item in items]


def merged(first: dict[Any, Any], second: dict[Any, Any]) -> dict[Any, Any]:
    return {**first, **second}


def look_up(table: dict[Any, Any], key: Any, *default: Any) -> Any:
    for candidate, value in table.items():
        if intrinsics.matches(candidate, key):
            return value
    if not default:
        raise KeyError(key)
    return default[0]


class Walker:
    """An iterator over anything that has a length and items."""

    def __init__(self, sequence: Any) -> None:
        self.sequence, self.index = sequence, 0

    def __iter__(self) -> Walker:
        return self

    def __next__(self) -> Any:
        if self.index >= capped_length(self.sequence):
            if type(self.sequence) is list:
                # It stays at its end even if the list grows.
                self.index = sys.maxsize
            raise StopIteration
        self.index += 1
        return self.sequence[self.index - 1]


def indexed(sequence: Any) -> Iterator[Any]:
    """Iteration over an object that has only `__getitem__`."""
    k = 0
    while True:
        try:
            item = sequence[k]
        except IndexError:
            return
        yield item
        k += 1


def first(iterator: Iterator[Any], *default: Any) -> Any:
    for item in iterator:
        return item
    if not default:
        raise StopIteration
    return default[0]


def mixed(reals: Any, wholes: Any, tags: Any) -> Any:
    """The array that a list of floats and integers makes."""
    return reals.copy() if len(tags) == 0 or np.any(tags & FLOATING) else wholes.copy()


def gathered(items: Any, model: Any) -> Any:
    """A copy of `model`, which holds the values of real objects, that has their derivatives too."""
    result = model.copy()
    if model.dtype.kind in "fc":
        for k in range(len(result)):
            result[k] = items[k]
    return result


def stack(items: list[Any], axis: int = 0) -> Any:
    if not items:
        raise ValueError("need at least one array to stack")
    model = np.asarray(items[0])
    result = np.empty((len(items), *model.shape), model.dtype)
    for k, item in enumerate(items):
        if np.shape(item) != model.shape:
            raise ValueError("all input arrays must have the same shape")
        result[k] = item
    return result if intrinsics.static(axis) == 0 else np.moveaxis(result, 0, axis).copy()


def stacked(items: list[Any]) -> Any:
    return stack(items) if items else np.zeros(0)


def concatenate(items: list[Any], axis: int = 0) -> Any:
    if not items:
        raise ValueError("need at least one array to concatenate")
    model = np.asarray(items[0])
    if intrinsics.static(axis) != 0 or not model.ndim:
        intrinsics.decline()
    result, start = np.empty((sum(len(item) for item in items), *model.shape[1:]), model.dtype), 0
    for item in items:
        if np.shape(item)[1:] != model.shape[1:]:
            raise ValueError("all the input array dimensions except for the concatenation axis must match exactly")
        result[start : start + len(item)] = item
        start += len(item)
    return result


JOINS: dict[Any, Any] = {np.stack: stack, np.concatenate: concatenate}
# These make one array of a list of arrays before they do anything else.
STACKING = (np.array, np.asarray, np.sum, np.mean, np.prod, np.max, np.min, np.std, np.var, np.cumsum, np.dot)
