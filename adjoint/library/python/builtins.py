"""Python's built-in functions that iterate or compare."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.library.python import versions
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements
from adjoint.runtime.derivatives import residual
from adjoint.runtime.objects import syntax

_MISSING = object()


@implements(list)
def make_list(iterable: Any = ()) -> list[Any]:
    items = []
    for item in iterable:
        items.append(item)
    return items


@implements(list.extend)
def extend(self: list[Any], iterable: Any = ()) -> None:
    for item in list(iterable) if iterable is self else iterable:
        list.append(self, item)


@implements(list.__init__)
def initialize_list(self: list[Any], iterable: Any = (), /) -> None:
    list.clear(self)
    extend(self, iterable)


@implements(dict)
def make_dict(source: Any = (), /, **named: Any) -> dict[Any, Any]:
    result: dict[Any, Any] = {}
    update(result, source, **named)
    return result


@implements(dict.update, dict.__init__)
def update(self: dict[Any, Any], source: Any = (), /, **named: Any) -> None:
    put: Any = operator.setitem if type(self) is dict else dict.__setitem__
    for key, value in source.items() if hasattr(source, "keys") else source:
        put(self, key, value)
    for key, value in named.items():
        put(self, key, value)


@implements(vars(dict)["fromkeys"])
def from_keys(keys: Any, value: Any = None, /) -> dict[Any, Any]:
    return {key: value for key in keys}


def total(iterable: Any, /, start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


implements(sum)(versions.compensated_sum if sys.version_info >= (3, 12) else total)


def _extreme(beats: Any, args: tuple[Any, ...], key: Any, default: Any) -> Any:
    best = best_key = _MISSING
    for item in args[0] if len(args) == 1 else args:
        item_key = item if key is None else key(item)
        if best is _MISSING or beats(item_key, best if key is None else best_key):
            best, best_key = item, None if key is None else item_key
    if best is _MISSING:
        if default is _MISSING:
            raise ValueError("arg is an empty sequence")
        return default
    return best


@implements(max)
def largest(*args: Any, key: Any = None, default: Any = _MISSING) -> Any:
    return _extreme(operator.gt, args, key, default)


@implements(min)
def smallest(*args: Any, key: Any = None, default: Any = _MISSING) -> Any:
    return _extreme(operator.lt, args, key, default)


@implements(any)
def any_true(iterable: Any) -> bool:
    for item in iterable:
        if item:
            return True
    return False


@implements(all)
def all_true(iterable: Any) -> bool:
    for item in iterable:
        if not item:
            return False
    return True


@implements(map)
def mapped(function: Any, *iterables: Any) -> Iterator[Any]:
    if len(iterables) == 1:
        return (function(item) for item in iterables[0])
    return (function(*items) for items in zip(*iterables))


@implements(filter)
def filtered(test: Any, iterable: Any) -> Iterator[Any]:
    return (item for item in iterable if (item if test is None else test(item)))


@implements(functools.reduce)
def reduce(function: Any, iterable: Any, result: Any = _MISSING) -> Any:
    for item in iterable:
        result = item if result is _MISSING else function(result, item)
    if result is _MISSING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return result


@implements(sorted)
def in_order(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    items = list(iterable)
    order = intrinsics.order(items if key is None else [key(item) for item in items], reverse)
    return [items[order[k]] for k in range(len(items))]


@implements(list.sort)
def sort(self: list[Any], *, key: Any = None, reverse: bool = False) -> None:
    for k, item in enumerate(sorted(self, key=key, reverse=reverse)):
        self[k] = item


@implements(list.index, tuple.index)
def position(self: Any, value: Any, /) -> int:
    for k, item in enumerate(self):
        if intrinsics.matches(item, value):
            return k
    raise ValueError("the value is not in the sequence")


@implements(list.count, tuple.count)
def occurrences(self: Any, value: Any, /) -> int:
    return sum(1 for item in self if intrinsics.matches(item, value))


@implements(list.remove)
def remove(self: list[Any], value: Any, /) -> None:
    del self[self.index(value)]


@implements(operator.attrgetter)
def attribute_getter(name: str, /, *more: str) -> Any:
    if more:
        return lambda thing: tuple([attribute_getter(each)(thing) for each in (name, *more)])
    return lambda thing: functools.reduce(getattr, intrinsics.static(name).split("."), thing)


@implements(operator.itemgetter)
def item_getter(key: Any, /, *more: Any) -> Any:
    return lambda thing: tuple([thing[each] for each in (key, *more)]) if more else thing[key]


@implements(operator.methodcaller)
def method_caller(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return lambda thing: getattr(thing, name)(*args, **kwargs)


@implements(itertools.islice)
def window(iterable: Any, first: Any, /, *rest: Any) -> Iterator[Any]:
    start, stop, step = (first, *rest, None)[:3] if rest else (None, first, None)
    start, step, k = start or 0, step or 1, 0
    stop = None if stop is None else max(start, stop)
    if stop is not None and stop <= 0:
        return
    for item in iterable:
        if k >= start and (k - start) % step == 0:
            yield item
        k += 1
        if stop is not None and k >= stop:
            return


@implements(itertools.pairwise)
def pairwise(iterable: Any, /) -> Iterator[Any]:
    previous = _MISSING
    for item in iterable:
        if previous is not _MISSING:
            yield previous, item
        previous = item


@implements(itertools.accumulate)
def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    result = _MISSING if initial is None else initial
    if result is not _MISSING:
        yield result
    for item in iterable:
        result = item if result is _MISSING else (func or operator.add)(result, item)
        yield result


def _choose(pool: Any, start: int, size: int) -> Iterator[Any]:
    if not size:
        yield ()
        return
    for k in range(start, len(pool)):
        for rest in _choose(pool, k + 1, size - 1):
            yield (pool[k], *rest)


@implements(itertools.combinations)
def combinations(iterable: Any, r: int) -> Iterator[Any]:
    return _choose(iterable if isinstance(iterable, (range, tuple)) else list(iterable), 0, intrinsics.static(r))


@implements(itertools.starmap)
def starmap(function: Any, iterable: Any, /) -> Iterator[Any]:
    return (function(*items) for items in iterable)


@implements(itertools.count)
def count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


@implements(itertools.chain)
def chain(*iterables: Any) -> Iterator[Any]:
    for iterable in iterables:
        yield from iterable


@implements(itertools.product)
def product(*iterables: Any, repeat: int = 1) -> Iterator[Any]:
    pools = tuple(x if isinstance(x, (range, tuple)) else tuple(x) for x in iterables) * intrinsics.static(repeat)
    if not pools:
        yield ()
        return
    for first in pools[0]:
        for rest in product(*pools[1:]):
            yield (first, *rest)


@implements(iter)
def iterate(iterable: Any, sentinel: Any = _MISSING) -> Any:
    if sentinel is not _MISSING:
        return _calls_until(iterable, sentinel)
    return intrinsics.call_special(iterable, "__iter__")


def _calls_until(function: Any, sentinel: Any) -> Iterator[Any]:
    while not (item := function()) == sentinel:
        yield item


@implements(next)
def advance(iterator: Any, default: Any = _MISSING) -> Any:
    if default is _MISSING:
        return intrinsics.call_special(iterator, "__next__")
    try:
        return intrinsics.call_special(iterator, "__next__")
    except StopIteration:
        return default


@implements(divmod)
def quotient_and_remainder(a: Any, b: Any) -> tuple[Any, Any]:
    if not (intrinsics.is_typed(a) and intrinsics.is_typed(b)):
        intrinsics.decline()
    return a // b, a % b


@implements(round)
def rounded(number: Any, ndigits: Any = None) -> Any:
    if ndigits is not None or not intrinsics.is_typed(number):
        intrinsics.decline()
    return int(np.rint(number)) if isinstance(number, (float, np.floating)) else int(number)


@implements(complex)
def make_complex(real: Any, imag: Any) -> complex:
    if np.iscomplexobj(real) or np.iscomplexobj(imag):
        return complex(real) + 1j * complex(imag)
    return complex(intrinsics.elementwise("complex", complex, float(real), float(imag)))


@implements(syntax.call_spread)
def call_spread(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


@implements(residual.run_sweep)
def run_sweep(saved: Any) -> None:
    intrinsics.resume(saved, None)
