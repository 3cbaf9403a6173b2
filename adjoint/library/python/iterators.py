"""The standard library's lazy iterators, searches and context managers."""

from __future__ import annotations

import bisect
import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements
from adjoint.runtime.derivatives.generators import DONE, begin, capped_length, item_at


def zipped(*iterables: Any) -> Iterator[Any]:
    sources, count = tuple([begin(iterable) for iterable in iterables]), 0
    while sources:
        items = _next_of_each(sources, count)
        if items is None:
            return
        yield items
        count += 1


def zipped_around(before: tuple[Any, ...], generator: Iterator[Any], after: tuple[Any, ...]) -> Iterator[Any]:
    """`zip` as a loop over its first generator, which follows only sequences and goes no further than they do."""
    sources, count = tuple([begin(iterable) for iterable in after]), 0
    if any(capped_length(sequence) == 0 for sequence in before):
        return
    for item in generator:
        rest = _next_of_each(sources, count)
        if rest is None:
            return
        yield (*[sequence[count] for sequence in before], item, *rest)
        count += 1
        if any(capped_length(sequence) <= count for sequence in before):
            return


def _next_of_each(sources: tuple[Any, ...], count: int) -> tuple[Any, ...] | None:
    items: tuple[Any, ...] = ()
    for source in sources:
        item = item_at(source, count)
        if item is DONE:
            return None
        items += (item,)
    return items


def numbered(iterable: Any, count: int) -> Iterator[Any]:
    for item in iterable:
        yield count, item
        count += 1


def backwards(sequence: Any, start_length: int | None = None) -> Iterator[Any]:
    items = list(sequence) if isinstance(sequence, dict) or not hasattr(sequence, "__getitem__") else sequence
    for k in range((len(items) if start_length is None else start_length) - 1, -1, -1):
        if start_length is not None and k >= len(items):
            return
        yield items[k]


@implements(itertools.zip_longest)
def zip_longest(*iterables: Any, fillvalue: Any = None) -> Iterator[Any]:
    sources, count = tuple([begin(iterable) for iterable in iterables]), 0
    while True:
        items = tuple([item_at(source, count) for source in sources])
        if all(item is DONE for item in items):
            return
        yield tuple([fillvalue if item is DONE else item for item in items])
        count += 1


@implements(itertools.takewhile)
def takewhile(test: Any, iterable: Any, /) -> Iterator[Any]:
    for item in iterable:
        if not test(item):
            return
        yield item


@implements(itertools.dropwhile)
def dropwhile(test: Any, iterable: Any, /) -> Iterator[Any]:
    started = False
    for item in iterable:
        started = started or not test(item)
        if started:
            yield item


@implements(itertools.filterfalse)
def filterfalse(test: Any, iterable: Any, /) -> Iterator[Any]:
    return (item for item in iterable if not (item if test is None else test(item)))


@implements(itertools.compress)
def compress(data: Any, selectors: Any) -> Iterator[Any]:
    return (item for item, selected in zip(data, selectors) if selected)


@implements(itertools.repeat)
def repeat(object: Any, times: Any = None) -> Iterator[Any]:
    for _ in itertools.count() if times is None else range(times):
        yield object


@implements(itertools.cycle)
def cycle(iterable: Any, /) -> Iterator[Any]:
    items, k = list(iterable), 0
    while items:
        yield items[k % len(items)]
        k += 1


@implements(itertools.permutations)
def permutations(iterable: Any, r: Any = None) -> Iterator[Any]:
    pool = list(iterable)
    for places in itertools.product(range(len(pool)), repeat=len(pool) if r is None else r):
        if all(a != b for a, b in itertools.combinations(places, 2)):
            yield tuple([pool[place] for place in places])


@implements(itertools.combinations_with_replacement)
def combinations_with_replacement(iterable: Any, r: int) -> Iterator[Any]:
    pool = list(iterable)
    for places in itertools.combinations(range(len(pool) + r - 1), intrinsics.static(r)):
        yield tuple([pool[place - k] for k, place in enumerate(places)])


@implements(vars(itertools.chain)["from_iterable"])
def from_iterable(iterables: Any, /) -> Iterator[Any]:
    return (item for iterable in iterables for item in iterable)


@implements(itertools.groupby)
def groupby(iterable: Any, key: Any = None) -> Iterator[Any]:
    """Each group is gathered before it is handed on."""
    label = DONE
    group: list[Any] = []
    for item in iterable:
        own = item if key is None else key(item)
        if label is not DONE and not own == label:
            yield label, iter(group.copy())
            group.clear()
        label = label if group else own
        group.append(item)
    if label is not DONE:
        yield label, iter(group.copy())


@implements(itertools.tee)
def tee(iterable: Any, n: int = 2, /) -> tuple[Iterator[Any], ...]:
    source = begin(iterable)
    seen: list[Any] = []

    def branch() -> Iterator[Any]:
        for count in itertools.count():
            if count == len(seen):
                item = item_at(source, count)
                if item is DONE:
                    return
                seen.append(item)
            yield seen[count]

    return tuple([branch() for _ in range(intrinsics.static(n))])


def _search(goes_left: Any, a: Any, lo: Any, hi: Any, key: Any) -> Any:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    hi = len(a) if hi is None else hi
    while lo < hi:
        middle = (lo + hi) // 2
        if goes_left(a[middle] if key is None else key(a[middle])):
            hi = middle
        else:
            lo = middle + 1
    return lo


@implements(bisect.bisect_right)
def bisect_right(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _search(lambda item: x < item, a, lo, hi, key)


@implements(bisect.bisect_left)
def bisect_left(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _search(lambda item: not item < x, a, lo, hi, key)


@implements(bisect.insort_right)
def insort_right(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(bisect_right(a, x if key is None else key(x), lo, hi, key=key), x)


@implements(bisect.insort_left)
def insort_left(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(bisect_left(a, x if key is None else key(x), lo, hi, key=key), x)


_Manager: Any = contextlib._GeneratorContextManager


@implements(_Manager.__init__)
def _start_manager(self: Any, function: Any, args: Any, keywords: Any) -> None:
    self.gen = function(*args, **keywords)
    self.func, self.args, self.kwds = function, args, keywords


@implements(_Manager.__enter__)
def _enter_manager(self: Any) -> Any:
    return self.gen.send(None)


@implements(_Manager.__exit__)
def _exit_manager(self: Any, cls: Any, error: Any, traceback: Any) -> bool:
    try:
        if error is None:
            self.gen.send(None)
        else:
            self.gen.throw(error)
    except StopIteration:
        return error is not None
    raise RuntimeError("generator didn't stop")
