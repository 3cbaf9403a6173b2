"""`for` loops over anything: unrolled, counted, driven by a generator's own code, or by `next`."""

from __future__ import annotations

import itertools
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from adjoint.ir import ranges
from adjoint.ir.builder import TRUE, integer
from adjoint.ir.nodes import Constant, Value, next_serial
from adjoint.ir.operations import FOREVER
from adjoint.library.python import iterators, sequences
from adjoint.runtime.threads import prange
from adjoint.specialize.core import control, exceptions, unrolling
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.frames import Frame
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.lookup import defines, has_special
from adjoint.specialize.core.signals import Decline, Restart
from adjoint.specialize.core.values import (
    ITERATORS,
    NONE,
    Abstract,
    Const,
    Ref,
    Struct,
    Typed,
    as_typed,
    class_of,
    is_none,
    make_tuple,
    wrap,
)
from adjoint.specialize.heap import boxing, packing
from adjoint.specialize.pools import rolling
from adjoint.specialize.python import checkpoints, containers, members, pooled, pooled_values, pooling, resuming
from adjoint.support.immutable import immutable
from adjoint.support.ownership import Owner

_DONE = Const(object())
# The keys of a range that `prange` has made.
_PARALLEL = ("parallel",)

Stop = Callable[[], NoReturn]


@immutable
class GeneratorCode:
    """The code of a generator. Its items are its arguments, as a tuple, and its cells."""

    body: Fixed
    code: Fixed
    namespace: Fixed
    captured: frozenset[str]
    cells: tuple[str, ...]
    params: tuple[str, ...] = ()


@immutable
class Cursor:
    """Gives the item for each count from 0: below `length` if there is one, and until it calls `stop`."""

    item: Callable[[Value], Abstract]
    length: Value | None = None
    unrolled: bool = False


def make_iterator(cx: Context, cls: type, items: Sequence[Abstract], keys: Any = None) -> Abstract:
    """A virtual iterator, unless it was seen to need resuming. Its first item says whether a loop has started on it."""
    ref = cx.new_ref(cls)
    recurs = keys is not None and cx.site(("recurs", keys.body)) in cx.facts.heap
    if recurs or ref.site in cx.facts.heap:
        return resuming.resumable(cx, cls, items, keys, recurs)
    cx.heap.state[ref] = Struct(cls, (Const(False), *items), keys)
    return ref


def _consume(cx: Context, iterator: Ref) -> list[Abstract]:
    content = cx.heap.content(iterator)
    started, *items = cx.items(content)
    if not isinstance(started, Const) or started.value or iterator in cx.heap.frozen:
        cx.heap.escape(iterator)
    cx.heap.state[iterator] = Struct(content.cls, (Const(True), *items), content.keys)
    return items


def _is_generator(value: Abstract) -> bool:
    return isinstance(value, Ref) and value.cls is types.GeneratorType


@intrinsic(iter)
def _iter(cx: Context, iterable: Abstract) -> Abstract:
    cls = class_of(iterable)
    if has_special(cls, "__getitem__") and not defines(cls, "__iter__"):
        return cx.call_definition(sequences.indexed, [iterable], {})
    if cls in (list, tuple, range, np.ndarray) and isinstance(iterable, Ref | Struct | Typed):
        return cx.invoke(sequences.Walker, iterable)
    if cls and not defines(cls, "__iter__") and not defines(cls, "__getitem__"):
        exceptions.fail(cx, TypeError, f"{cls.__name__!r} object is not iterable")
    if cls not in ITERATORS or not isinstance(iterable, Ref):
        raise Decline
    return iterable


@intrinsic(next, splits=1)
def _next(cx: Context, iterator: Abstract, *default: Abstract) -> Abstract:
    if not isinstance(iterator, Ref) or iterator.cls not in ITERATORS:
        raise Decline
    return cx.call_definition(sequences.first, [iterator, *default], {})


@intrinsic(zip)
def _zip(cx: Context, *iterables: Abstract, strict: Abstract | None = None) -> Abstract:
    if strict and boxing.static(cx, strict):
        iterables = tuple(x if defines(class_of(x), "__len__") else cx.invoke(list, x) for x in iterables)
        for first, second in itertools.pairwise(cx.invoke(len, iterable) for iterable in iterables):
            differ = as_typed(cx.invoke(operator.ne, first, second))
            assert differ is not None
            exceptions.fail_if(cx, differ.value, ValueError, "zip() arguments have different lengths")
    others = [k for k, x in enumerate(iterables) if class_of(x) not in (list, tuple, range, np.ndarray)]
    if others and _is_generator(iterables[k := others[0]]):
        parts = make_tuple(*iterables[:k]), iterables[k], make_tuple(*iterables[k + 1 :])
        return cx.call_definition(iterators.zipped_around, parts, {})
    return make_iterator(cx, zip, iterables)


@intrinsic(enumerate)
def _enumerate(cx: Context, iterable: Abstract, start: Abstract | None = None) -> Abstract:
    parts = [iterable, wrap(cx.as_index(start or Const(0)), True)]
    if _is_generator(iterable):
        return cx.call_definition(iterators.numbered, parts, {})
    return make_iterator(cx, enumerate, parts)


@intrinsic(prange, splits=0)
def _prange(cx: Context, *bounds: Abstract) -> Abstract:
    made = cx.invoke(range, *bounds)
    return Struct(range, made.items, _PARALLEL) if isinstance(made, Struct) else made


@intrinsic(reversed)
def _reversed(cx: Context, sequence: Abstract) -> Abstract:
    if has_special(class_of(sequence), "__reversed__"):
        return members.call_special(cx, sequence, "__reversed__")
    # A list may change before the loop begins, which starts from the length that it has now.
    return make_iterator(cx, reversed, [sequence, cx.invoke(len, sequence) if class_of(sequence) is list else NONE])


def _bounds(cx: Context, value: Abstract) -> list[Value] | None:
    is_range = isinstance(value, Struct) and value.cls is range
    return [cx.as_index(bound) for bound in value.items] if is_range else None  # type: ignore[union-attr]


def _short_range(cx: Context, bounds: list[Value]) -> range | None:
    """The numbers of a loop, if the program is compiled for its sizes and they are few."""
    known = [unrolling.fixed(cx, bound) for bound in bounds] if cx.budget.unrolling else []
    if not known or not all(isinstance(bound, Constant) for bound in known):
        return None
    numbers = range(*(bound.value for bound in known))  # type: ignore[attr-defined]
    return numbers if not numbers[unrolling.LONGEST :] else None


def _is_long_text(cx: Context, value: Abstract) -> bool:
    """Whether a constant has too many letters to unroll a loop over, given that pools or generic code can run it."""
    return pooling.is_long_text(value) and bool(cx.has_pools or cx.budget.limits)


def _cursor(cx: Context, iterable: Abstract, stop: Stop, unroll: bool) -> Cursor:
    def static(items: Callable[[], Any]) -> Cursor:
        def item(count: Any) -> Abstract:
            return cx.force(items()[count.value]) if count.value < len(items()) else stop()

        return Cursor(item, unrolled=True)

    iterable = cx.force(iterable)
    if class_of(iterable) is str and cx.has_pools and (not isinstance(iterable, Const) or _is_long_text(cx, iterable)):
        return Cursor(*pooled_values.letters(cx, iterable))
    if (items := containers.static_items(cx, iterable)) is not None and not _is_long_text(cx, iterable):
        if len(items) > containers.MOST_UNROLLED and isinstance(iterable, Ref):
            cx.heap.pack_or_escape(iterable)
        pooling.prefer_row(cx, iterable)
        return static(lambda: containers.static_items(cx, iterable))
    if pooled.is_pooled(iterable):
        return Cursor(*pooled.items_by_count(cx, iterable, stop))
    if cx.heap.is_packed(iterable):
        packed = iterable

        def current(count: Value) -> Abstract:
            control.branch(cx, cx.map("less_equal", packing.length(cx, packed), count), stop)
            return containers.element(cx, packed, count)

        return Cursor(current)
    if bounds := _bounds(cx, iterable):
        if unroll and (short := _short_range(cx, bounds)) is not None:
            return static(lambda: list(map(Const, short or ())))
        known = boxing.constant(cx, iterable) if unroll else None
        fills_pool = cx.has_pools and cx.frames.reader is Owner.USER
        if known and not known.value[pooling.MOST_UNROLLED if fills_pool else containers.MOST_UNROLLED // 4 :]:
            return static(lambda: list(map(Const, known.value)))  # type: ignore[union-attr]
        start, _, step = bounds
        return Cursor(lambda k: Typed(ranges.item(cx, start, step, k), True), ranges.trips(cx, *bounds))
    if isinstance(iterable, Typed):
        if not iterable.value.ndim:
            exceptions.fail(cx, TypeError, "iteration over a number or a 0-d array")
        length = cx.dim(iterable.value, 0)
        if unroll and (short := _short_range(cx, [integer(0), length, integer(1)])) is not None:
            places = static(lambda: list(map(Const, short or ())))
            return Cursor(lambda k: containers.element(cx, iterable, cx.as_index(places.item(k))), unrolled=True)
        return Cursor(lambda k: containers.element(cx, iterable, k), length)
    if isinstance(iterable, Ref) and iterable.cls is zip:
        return _zipped(cx, [_cursor(cx, part, stop, unroll) for part in _consume(cx, iterable)], stop)
    if isinstance(iterable, Ref) and iterable.cls is enumerate:
        source, first = _consume(cx, iterable)
        inner = _cursor(cx, source, stop, unroll)

        def numbered(count: Value) -> Abstract:
            item = inner.item(count)
            return make_tuple(cx.invoke(operator.add, first, wrap(count, True)), item)

        return Cursor(numbered, inner.length, inner.unrolled)
    if isinstance(iterable, Ref) and iterable.cls is reversed:
        source, start_length = _consume(cx, iterable)
        return _backward(cx, source, start_length, stop, unroll)
    if isinstance(iterable, Ref) and iterable.cls is types.GeneratorType:
        cx.heap.escape(iterable)
    iterator = cx.invoke(iter, iterable)
    if isinstance(iterator, Ref) and iterator.cls in ITERATORS:
        return _cursor(cx, iterator, stop, unroll)

    def advance(_: Value) -> Abstract:
        def check(item: Abstract) -> Abstract:
            control.branch(cx, as_typed(cx.invoke(operator.is_, item, _DONE)).value, stop)  # type: ignore[union-attr]
            return item

        return control.split(cx, cx.invoke(next, iterator, _DONE), check, numbers=False)

    return Cursor(advance)


def _backward(cx: Context, source: Abstract, start_length: Abstract, stop: Stop, unroll: bool) -> Cursor:
    """Only a list has a `start_length`. The loop ends if the list becomes too short for its next index."""
    if (items := containers.static_items(cx, source)) is not None and isinstance(start_length, Const):
        end = len(items) if is_none(start_length) else start_length.value

        def static(count: Any) -> Abstract:
            items, index = containers.static_items(cx, source) or [], end - 1 - count.value
            return cx.force(items[index]) if 0 <= index < len(items) else stop()

        return Cursor(static, unrolled=True)
    if unroll and is_none(start_length) and (known := boxing.constant(cx, source)):
        return _cursor(cx, boxing.lift(cx, known.value[::-1]), stop, unroll)
    if (bounds := _bounds(cx, source)) and not (unroll and _short_range(cx, bounds) is not None):
        last, step = ranges.last_item(cx, *bounds), bounds[2]
        return Cursor(lambda k: Typed(ranges.item_from_end(cx, last, step, k), True), ranges.trips(cx, *bounds))
    size = cx.as_index(cx.invoke(len, source) if is_none(start_length) else start_length)

    def at(index: Value) -> Abstract:
        if not is_none(start_length):
            control.branch(cx, cx.map("less_equal", cx.as_index(cx.invoke(len, source)), index), stop)
        return cx.invoke(operator.getitem, source, wrap(index, True))

    if unroll and (short := _short_range(cx, [integer(0), size, integer(1)])) is not None:
        places = short[::-1]

        def unrolled(count: Any) -> Abstract:
            return at(integer(places[count.value])) if count.value < len(places) else stop()

        return Cursor(unrolled, unrolled=True)
    item = _cursor(cx, source, stop, False).item if isinstance(source, Typed | Struct) else at
    return Cursor(lambda count: item(cx.map("subtract", cx.map("subtract", size, 1), count)), size)


def _zipped(cx: Context, cursors: list[Cursor], stop: Stop) -> Cursor:
    unrolled = not cursors or any(cursor.unrolled for cursor in cursors)
    length = None
    for cursor in cursors:
        if cursor.length is not None:
            length = cursor.length if length is None else cx.map("minimum", length, cursor.length)

    def item(count: Value) -> Abstract:
        return make_tuple(*(cursor.item(count) for cursor in cursors)) if cursors else stop()

    if not unrolled or length is None:
        return Cursor(item, length, unrolled)

    def checked(count: Value) -> Abstract:
        early = {k: cursor.item(count) for k, cursor in enumerate(cursors) if cursor.unrolled}
        control.branch(cx, cx.map("less_equal", length, count), stop)
        return make_tuple(*(early.get(k) or cursor.item(count) for k, cursor in enumerate(cursors)))

    return Cursor(checked, None, True)


def for_each(cx: Context, iterable: Abstract, body: Callable[[Abstract], None], unroll: bool) -> None:
    """Run `body` on each item. With `unroll`, short constant ranges give constants."""
    control.split(cx, iterable, lambda one: _for_each(cx, one, body, unroll))


def _for_each(cx: Context, iterable: Abstract, body: Callable[[Abstract], None], unroll: bool) -> None:
    if isinstance(iterable, Struct) and iterable.cls is checkpoints.Checkpointed:
        return checkpoints.for_each(cx, iterable, body, lambda items, trip: for_each(cx, items, trip, False))
    if has_special(class_of(iterable), "__iter__") and not has_special(class_of(iterable), "__next__"):
        return for_each(cx, members.call_special(cx, iterable, "__iter__"), body, unroll)
    if has_special(class_of(iterable), "__getitem__") and not defines(class_of(iterable), "__iter__"):
        iterable = _iter(cx, iterable)
    if isinstance(iterable, Ref) and iterable.cls is types.GeneratorType:
        return _drive(cx, iterable, body)
    bounds = _bounds(cx, iterable)
    is_fixed = bounds and unroll and all(isinstance(unrolling.fixed(cx, bound), Constant) for bound in bounds)
    if bounds and not is_fixed and not ranges.is_extreme(bounds):
        parallel = getattr(iterable, "keys", None) == _PARALLEL
        return control.loop(cx, bounds, TRUE, lambda index: body(Typed(index, True)), parallel)
    label = object()

    def run() -> None:
        site, items = cx.reach(), _few_items(cx, iterable)
        if rolling.is_rolled(cx, site, items):
            cursor = Cursor(lambda count: rolling.item(cx, _few_items(cx, iterable), count), integer(len(items)))
        else:
            cursor = _cursor(cx, iterable, lambda: control.leave(cx, label), unroll)
        if not cursor.unrolled:
            limits = integer(0), cursor.length or integer(FOREVER), integer(1)
            return control.loop(cx, limits, TRUE, lambda count: body(cursor.item(count)))
        before, first_serial = dict(cx.heap.state) if items else {}, next_serial()
        for count in range(containers.MOST_UNROLLED**2):
            unrolling.check_budget(cx)
            with cx.step(("trip", count)):
                body(cursor.item(integer(count)))
            if items and not count:
                rolling.after_first_trip(cx, site, items, before, next_serial() - first_serial)
        raise Decline

    control.labeled(cx, label, run)


def _few_items(cx: Context, iterable: Abstract) -> list[Abstract]:
    """Those of a tuple or a virtual list, if a loop over it may be rolled."""
    is_sequence = cx.facts.rolled is not None and class_of(iterable) in (tuple, list)
    items = is_sequence and containers.static_items(cx, iterable) or []
    return items if len(items) <= containers.MOST_UNROLLED else []


def _drive(cx: Context, generator: Ref, body: Callable[[Abstract], None]) -> None:
    """Run a generator's code in place, with the loop's body at each `yield`."""
    code: GeneratorCode = cx.heap.content(generator).keys
    arguments, *cells = _consume(cx, generator)
    assert isinstance(arguments, Struct)
    if sum(frame.consumer is not None for frame in cx.frames.stack) > 24:
        cx.facts.heap.add(cx.site(("recurs", code.body)))
        raise Restart
    catchers, running, on_trial = cx.frames.catchers, cx.frames.running, cx.budget.on_trial

    def consumer(item: Abstract) -> None:
        if any(catcher.classes for catcher in cx.frames.catchers[len(catchers) :]):
            cx.heap.escape(generator)
        with cx.frames.setting(catchers=catchers, running=running), cx.budget.setting(on_trial=on_trial):
            body(item)

    frame = Frame(
        cx.site(), code.code.thing, code.namespace.thing, code.captured, dict(zip(code.cells, cells)), consumer=consumer
    )
    bound = dict(zip(code.params, arguments.items))
    cx.inline(frame, code.body.thing, bound, *arguments.items[len(bound) :])
