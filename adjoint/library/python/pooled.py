"""Operations on the lists, deques and dicts of pools, in terms of single items and of the slots that hold them.

The functions of `heapq` make the comparisons that CPython's make, in the same order, so ties fall alike.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.library.python.sequences import clipped
from adjoint.primitives import intrinsics
from adjoint.primitives.intrinsics import abandon, decline, drop_first, held_in, matches, set_slot, slot, truncate


def _move(items: Any, source: int, target: int) -> None:
    """Take an item to another index. Those between the two close up."""
    moved, step = slot(items, source), 1 if source < target else -1
    for count in range(abs(target - source)):
        k = source + count * step
        set_slot(items, k, slot(items, k + step))
    set_slot(items, target, moved)


def pop_last(items: Any) -> Any:
    if not items:
        raise IndexError("pop from empty list" if type(items) is list else "pop from an empty deque")
    truncate(items, len(items) - 1)
    return held_in(items, slot(items, len(items)))


def pop_first(items: Any) -> Any:
    if not items:
        raise IndexError("pop from empty list" if type(items) is list else "pop from an empty deque")
    row = slot(items, 0)
    drop_first(items)
    return held_in(items, row)


def pop(items: Any, index: Any) -> Any:
    if not -len(items) <= index < len(items):
        raise IndexError("pop index out of range" if items else "pop from empty list")
    _move(items, index % len(items), len(items) - 1)
    return pop_last(items)


def delete(items: Any, index: Any) -> None:
    if not -len(items) <= index < len(items):
        raise IndexError("list assignment index out of range" if type(items) is list else "deque index out of range")
    _move(items, index % len(items), len(items) - 1)
    truncate(items, len(items) - 1)


def remove(items: Any, value: Any) -> None:
    for k in range(len(items)):
        if matches(items[k], value):
            return delete(items, k)
    raise ValueError("list.remove(x): x not in list" if type(items) is list else "the value is not in the deque")


def clear(items: Any) -> None:
    truncate(items, 0)


def insert(items: list[Any], index: Any, item: Any) -> None:
    place = clipped(index, len(items), 0, len(items))
    items.append(item)
    _move(items, len(items) - 1, place)


def reverse(items: Any) -> None:
    last = len(items) - 1
    for k in range(len(items) // 2):
        first = slot(items, k)
        set_slot(items, k, slot(items, last - k))
        set_slot(items, last - k, first)
    truncate(items, len(items))


def _bounds(items: list[Any], key: slice) -> tuple[int, int]:
    """Those of a slice without a step."""
    start = 0 if key.start is None else clipped(key.start, len(items), 0, len(items))
    return start, len(items) if key.stop is None else clipped(key.stop, len(items), start, len(items))


def assign_slice(items: list[Any], key: slice, source: Any) -> None:
    size, source = len(items), list(source)
    if len(items) != size and (key.start is not None or key.stop is not None):
        abandon("a list changes while a slice of it is assigned")
    start, stop = _bounds(items, key)
    if key.stop is not None:
        source.extend(items[stop:])
    truncate(items, start)
    items.extend(source)


def delete_slice(items: list[Any], key: slice) -> None:
    start, stop = _bounds(items, key)
    for k in range(len(items) - stop):
        dropped = slot(items, start + k)
        set_slot(items, start + k, slot(items, stop + k))
        set_slot(items, stop + k, dropped)
    truncate(items, len(items) - (stop - start))


def rotate(items: Any, steps: int = 1) -> None:
    last = len(items) - 1
    for _ in range(abs(steps) % len(items) if items else 0):
        _move(items, last if steps > 0 else 0, 0 if steps > 0 else last)
    truncate(items, len(items))


def extend(items: Any, iterable: Any) -> None:
    """A list may be extended by itself."""
    if type(iterable) is list:
        for k in range(len(iterable)):
            items.append(iterable[k])
    else:
        for item in iterable:
            items.append(item)


def move_last_to_front(items: Any, longest: int) -> None:
    """The rest of `appendleft`, after the item has been put at the end."""
    _move(items, len(items) - 1, 0)
    if 0 <= longest < len(items):
        truncate(items, longest)


def _rise(heap: list[Any], top: int, k: int) -> None:
    """Move the item at `k` towards `top`, past every parent that it is less than."""
    rising = slot(heap, k)
    while k > top and held_in(heap, rising) < held_in(heap, above := slot(heap, (k - 1) >> 1)):
        set_slot(heap, k, above)
        k = (k - 1) >> 1
        set_slot(heap, k, rising)


def _sink(heap: list[Any], top: int) -> None:
    """Move the item at `top` down to a leaf along the lesser children, and then back up to where it belongs."""
    sinking, k, size = slot(heap, top), top, len(heap)
    while (child := 2 * k + 1) < size:
        if child + 1 < size and not held_in(heap, slot(heap, child)) < held_in(heap, slot(heap, child + 1)):
            child += 1
        set_slot(heap, k, slot(heap, child))
        k = child
        set_slot(heap, k, sinking)
    _rise(heap, top, k)


def heappush(heap: list[Any], item: Any) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1)


def heappop(heap: list[Any]) -> Any:
    if not heap:
        raise IndexError("index out of range")
    least, last = slot(heap, 0), len(heap) - 1
    set_slot(heap, 0, slot(heap, last))
    set_slot(heap, last, least)
    truncate(heap, last)
    if last:
        _sink(heap, 0)
    return held_in(heap, least)


def heapreplace(heap: list[Any], item: Any) -> Any:
    if not heap:
        raise IndexError("index out of range")
    least, heap[0] = heap[0], item
    _sink(heap, 0)
    return least


def heappushpop(heap: list[Any], item: Any) -> Any:
    return heapreplace(heap, item) if heap and heap[0] < item else item


def heapify(heap: list[Any]) -> None:
    for k in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, k)


def order(keys: list[Any], reverse: bool) -> Any:
    """A stable merge sort, whose result is CPython's for any keys that are totally ordered."""
    size, width = len(keys), 1
    places = np.empty((2, size), np.int64)
    for k in range(size):
        places[0, k] = k
        if isinstance(key := keys[k], (float, np.floating)) and np.isnan(key):
            abandon("a list with a NaN in it is sorted")
    side = 0
    while width < size:
        left = right = middle = end = 0
        for k in range(size):
            if k == end:
                left, right = k, min(k + width, size)
                middle, end = right, min(right + width, size)
            takes_right = left == middle
            if left < middle and right < end:
                first, second = keys[places[side, left]], keys[places[side, right]]
                takes_right = bool(first < second if reverse else second < first)
            places[1 - side, k] = places[side, right if takes_right else left]
            left, right = left + 1 - takes_right, right + takes_right
        side, width = 1 - side, 2 * width
    return places[side]


def order_by(items: list[Any], key: Any, reverse: bool) -> Any:
    return intrinsics.order([key(item) for item in items], reverse) if len(items) > 1 else np.arange(len(items))


def first_in_order(count: int, items: list[Any], key: Any, reverse: bool) -> list[Any]:
    """`heapq` compares keys as items of tuples. So two objects tie only if they are equal, whatever `__lt__` says."""

    def compared(item: Any) -> Any:
        found = item if key is None else key(item)
        return found if isinstance(found, (int, float, np.generic, tuple)) else (found,)

    return sorted(items, key=compared, reverse=reverse)[:count] if count > 0 else []


def most_common(counter: Any, count: int | None = None) -> list[Any]:
    ranked = sorted(counter.items(), key=lambda entry: entry[1], reverse=True)
    return ranked if count is None else ranked[: max(count, 0)]


def shuffle(generator: Any, items: list[Any]) -> None:
    """NumPy draws the same for a list as for an array."""
    items[:] = [items[k] for k in generator.permutation(len(items))]


def choice(generator: Any, items: Any, p: Any) -> Any:
    return items[generator.choice(len(items), p=p if p is None else np.asarray(p))]


def column(rows: Any, k: int) -> Any:
    if not rows:
        abandon("no sequences are zipped")
    return tuple([row[k] for row in rows])


def transposed(rows: Any) -> Any:
    k = 0
    while rows:
        for row in rows:
            if type(row) not in (list, tuple, np.ndarray):
                decline()
            if k >= len(row):
                return
        yield tuple([row[k] for row in rows])
        k += 1


def filled(array: Any, items: Any) -> Any:
    """An array with the items of a list along its first axis."""
    for k in range(len(array)):
        if np.shape(item := items[k]) != array.shape[1:]:
            abandon("an array is made of items of several shapes")
        array[k] = item
    return array


def as_array(items: Any) -> Any:
    """For items that all make arrays of one dtype."""
    if not items:
        abandon("an array is made of an empty list")
    model = np.asarray(items[0])
    return filled(np.empty((len(items), *model.shape), model.dtype), items)


def as_floats(items: Any) -> Any:
    """For nested sequences of floats and integers."""
    array = np.empty(_shape(items, 0))
    if not _fill(array, items):
        abandon("an array is made of integers, where there could have been floats")
    return array


def _shape(thing: Any, depth: int) -> Any:
    """The depth tells each call from the others, so that they are inlined."""
    if not isinstance(thing, (list, tuple)):
        return np.shape(thing)
    if not thing:
        abandon("an array is made of an empty list")
    return len(thing), *_shape(thing[0], depth + 1)


def _fill(array: Any, items: Any) -> bool:
    """Say if any of the numbers is a float."""
    has_float = False
    for k, item in enumerate(items):
        is_nested = isinstance(item, (list, tuple))
        if (len(item),) != array.shape[1:2] if is_nested else np.shape(item) != array.shape[1:]:
            abandon("an array is made of items of several shapes")
        if is_nested:
            has_float |= _fill(array[k], item)
        else:
            array[k] = item
            has_float |= item.dtype.kind == "f" if isinstance(item, np.ndarray) else isinstance(item, float)
    return has_float


def each(items: Any) -> Any:
    for item in items:  # noqa: UP028
        yield item


def count_all(counter: Any, iterable: Any) -> None:
    if hasattr(iterable, "keys") or iterable is None:
        decline()
    for item in iterable:
        counter[item] += 1


def put_all(table: Any, source: Any) -> None:
    for key, value in source.items() if hasattr(source, "keys") else source:
        table[key] = value


class Remembering:
    """A function under `lru_cache`, for as long as that forgets nothing."""

    def __init__(self, maxsize: int | None, function: Any) -> None:
        self.__wrapped__, self.maxsize = function, maxsize
        self.known: dict[Any, Any] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs:
            decline()
        # CPython keeps a lone `int` or `str` apart from what is equal to it.
        key = len(args) == 1 and type(args[0]) in (int, str), *args
        if key not in self.known:
            result = self.__wrapped__(*args)
            if key in self.known or self.maxsize is not None and len(self.known) >= self.maxsize:
                abandon("a cache is full, or is filled twice for one key")
            self.known[key] = result
        return self.known[key]

    def __getattr__(self, name: str) -> Any:
        decline()


def clear_table(table: Any) -> None:
    for key in [key for key in table]:
        del table[key]
