"""Python's operations on the containers of pools. In a program with pools, these are tried before any other way."""

from __future__ import annotations

import functools
import heapq
import operator
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any, NoReturn

from adjoint.ir.builder import integer
from adjoint.ir.nodes import Value
from adjoint.library.python import pooled as library
from adjoint.library.python import sequences
from adjoint.primitives import intrinsics
from adjoint.runtime.derivatives.generators import capped_length
from adjoint.runtime.objects import syntax
from adjoint.runtime.objects.pools import EXTRA, VERSION
from adjoint.runtime.objects.structure import DICT_VIEWS
from adjoint.specialize.core import control, exceptions, joins
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic, pooled_intrinsic
from adjoint.specialize.core.signals import Decline, Unpoolable
from adjoint.specialize.core.values import (
    NONE,
    Abstract,
    Const,
    Ref,
    Row,
    Struct,
    Typed,
    class_of,
    is_none,
    make_tuple,
)
from adjoint.specialize.heap import boxing
from adjoint.specialize.pools import fields, keys, lists, memory, objects, set_order, survey, symbols, tables

SEQUENCES, MAPPINGS = (list, deque, tuple), (dict, defaultdict, Counter, OrderedDict)
_MUTABLE, TABLES = (list, deque), (*MAPPINGS, set)
# A virtual dict with more entries than this is hashed, once a key is known only at run time.
MOST_COMPARED = 4
_USUAL_CACHE = Const(128)


def row_of(value: Abstract, classes: tuple[type, ...]) -> Row:
    if not isinstance(value, Row) or value.cls not in classes:
        raise Decline
    return value


def _hashed(cx: Context, value: Abstract, classes: tuple[type, ...] = TABLES) -> Row:
    """A dict or a set that is about to be used in a way that a record cannot be."""
    owner = row_of(value, classes)
    cx.schema.hash_keys(owner.family)
    return owner


def new(cx: Context, cls: type, items: tuple[Abstract, ...] = (), extra: memory.Integer = 0) -> Row:
    return lists.new(cx, cls, cx.schema.number(objects.place_of(cx, cls)), items, extra)


def define(classes: tuple[type, ...], definition: Any, *targets: Any) -> None:
    """Have functions whose first argument is a row of one of `classes` be read from the library."""

    def call(cx: Context, owner: Abstract, *args: Abstract) -> Abstract:
        if isinstance(owner, Ref) and owner.cls is list and definition.__name__.startswith("heap"):
            cx.heap.escape(owner)
        return cx.call_definition(definition, [row_of(owner, classes), *args], {})

    pooled_intrinsic(*targets, splits=1)(call)


define(_MUTABLE, library.pop_first, deque.popleft)
define(_MUTABLE, library.pop_last, deque.pop)
define(_MUTABLE, library.remove, list.remove, deque.remove)
define(_MUTABLE, library.clear, list.clear, deque.clear)
define(_MUTABLE, library.reverse, list.reverse, deque.reverse)
define(_MUTABLE, library.extend, list.extend, deque.extend)
define((list,), library.insert, list.insert)
define((deque,), library.rotate, deque.rotate)
define((Counter,), library.most_common, Counter.most_common)
define(MAPPINGS, library.clear_table, dict.clear, OrderedDict.clear)
define((defaultdict, OrderedDict), library.put_all, dict.update, OrderedDict.update)
for _name in "heappush", "heappop", "heapify", "heapreplace", "heappushpop":
    define((list,), getattr(library, _name), getattr(heapq, _name))


@intrinsic(intrinsics.slot)
def _slot(cx: Context, owner: Any, index: Abstract) -> Abstract:
    return Typed(lists.slot(cx, owner, cx.as_index(index)), True)


@intrinsic(intrinsics.set_slot)
def _set_slot(cx: Context, owner: Any, index: Abstract, row: Abstract) -> None:
    lists.set_slot(cx, owner, cx.as_index(index), cx.as_index(row))


@intrinsic(intrinsics.held_in)
def _held_in(cx: Context, owner: Any, row: Abstract) -> Abstract:
    return lists.held_in(cx, owner, cx.as_index(row))


intrinsic(intrinsics.drop_first)(lists.drop_first)


@intrinsic(intrinsics.abandon)
def _abandon(cx: Context, problem: Abstract) -> NoReturn:
    memory.abandon(cx, boxing.static(cx, problem))


@pooled_intrinsic(intrinsics.truncate)
def _truncate(cx: Context, owner: Abstract, size: Abstract) -> None:
    lists.resize(cx, row_of(owner, _MUTABLE), cx.as_index(size))


def viewed(value: Abstract) -> Abstract:
    """The dict of a view. Anything else stands for itself."""
    return value.items[0] if isinstance(value, Struct) and value.cls in DICT_VIEWS else value


@pooled_intrinsic(len, capped_length)
def _length(cx: Context, value: Abstract) -> Abstract:
    value = viewed(value)
    if class_of(value) in SEQUENCES:
        return Typed(lists.length(cx, row_of(value, SEQUENCES)), True)
    if names := cx.schema[(owner := row_of(value, TABLES)).family].names:
        return Const(len(names))
    return Typed(tables.length(cx, owner), True)


@pooled_intrinsic(list.append, splits=1)
def _append(cx: Context, owner: Abstract, item: Abstract) -> None:
    lists.append(cx, row_of(owner, (list,)), item)


@pooled_intrinsic(list.pop)
def _pop(cx: Context, owner: Abstract, index: Abstract | None = None) -> Abstract:
    known = boxing.constant(cx, index or Const(-1))
    at_an_end = {-1: library.pop_last, 0: library.pop_first}.get(known.value) if known else None
    if at_an_end:
        return cx.call_definition(at_an_end, [row_of(owner, (list,))], {})
    return cx.call_definition(library.pop, [row_of(owner, (list,)), cx.invoke(operator.index, index or NONE)], {})


@pooled_intrinsic(list.copy)
def _copy_list(cx: Context, owner: Abstract) -> Abstract:
    return cx.invoke(list, row_of(owner, (list,)))


@pooled_intrinsic(dict.copy)
def _copy_dict(cx: Context, owner: Abstract) -> Abstract:
    if names := cx.schema[(row := row_of(owner, (dict,))).family].names:
        return boxing.allocate(cx, Struct(dict, tuple(objects.attribute(cx, row, name) for name in names), names))
    return cx.invoke(dict, owner)


@pooled_intrinsic(tuple)
def _tuple(cx: Context, iterable: Abstract) -> Abstract:
    """A tuple whose length only the run can tell is a list that nobody can change."""
    if issubclass(class_of(iterable) or tuple, tuple):
        return row_of(iterable, (tuple,))
    listed = iterable if isinstance(iterable, Ref) and iterable.cls is list else cx.invoke(list, iterable)
    if isinstance(listed, Row):
        return Row(listed.index, tuple, listed.family)
    return cx.invoke(tuple, listed) if listed is not iterable else row_of(listed, ())


@pooled_intrinsic(syntax.unpack, splits=1)
def _unpack(cx: Context, iterable: Abstract, before: Any, after: Any) -> Abstract:
    owner = row_of(iterable, SEQUENCES)
    size, first, last = lists.length(cx, owner), before.value, after.value or 0
    fits = cx.map("equal" if after.value is None else "greater_equal", size, first + last)
    memory.abandon_unless(cx, fits, "a sequence is unpacked into another number of variables")
    items = [lists.element(cx, owner, integer(k)) for k in range(first)]
    if after.value is not None:
        items.append(_sliced(cx, owner, boxing.lift(cx, slice(first, -last or None))))
    return make_tuple(*items, *(lists.element(cx, owner, memory.plus(cx, size, k)) for k in range(-last, 0)))


@pooled_intrinsic(deque)
def _deque(cx: Context, iterable: Abstract | None = None, maxlen: Abstract = NONE) -> Abstract:
    longest = integer(-1) if is_none(maxlen) else cx.as_index(maxlen)
    if not is_none(maxlen):
        exceptions.fail_if(cx, cx.map("less", longest, 0), ValueError, "maxlen must be non-negative")
    made = new(cx, deque, extra=longest)
    if iterable:
        cx.invoke(deque.extend, made, iterable)
    return made


@pooled_intrinsic(deque.append, splits=1)
def _append_right(cx: Context, owner: Abstract, item: Abstract) -> None:
    lists.append(cx, row := row_of(owner, (deque,)), item)
    is_over = cx.map("equal", lists.length(cx, row), memory.plus(cx, memory.word(cx, row.index, EXTRA), 1))
    control.branch(cx, is_over, lambda: lists.drop_first(cx, row))


@pooled_intrinsic(deque.appendleft, splits=1)
def _append_left(cx: Context, owner: Abstract, item: Abstract) -> None:
    lists.append(cx, row := row_of(owner, (deque,)), item)
    cx.call_definition(library.move_last_to_front, [row, Typed(memory.word(cx, row.index, EXTRA), True)], {})


def _field(cx: Context, owner: Row, key: Abstract) -> str | None:
    """The field that a key stands for in a dict that is a record. With any other key, it is a record no more."""
    key = cx.force(key)
    if isinstance(key, Const) and type(key.value) is str and key.value in (cx.schema[owner.family].names or ()):
        return key.value
    cx.schema.hash_keys(owner.family)
    return None


def _look_up(
    cx: Context, owner: Row, key: Abstract, missing: Callable[[], Abstract], removes: bool = False
) -> Abstract:
    if name := not removes and _field(cx, owner, key):
        return objects.attribute(cx, owner, name)
    code = keys.code_of(cx, _hashed(cx, owner), key)
    entry = tables.find(cx, owner, code, key)

    def found() -> Abstract:
        if removes:
            tables.delete(cx, owner, code)
        return NONE if owner.cls is set else lists.held_in(cx, owner, entry, "value")

    return control.branch(cx, cx.map("less", entry, 0), missing, found)


def _missing(cx: Context, key: Abstract) -> NoReturn:
    """Generic code raises the error, with the very key, unless the program is ready for it."""
    if cx.budget.limits and not exceptions.catcher_of(cx, KeyError):
        memory.abandon(cx, "a key is missing")
    exceptions.fail(cx, KeyError, boxing.box(cx, key))


def _value_of(cx: Context, owner: Row, key: Abstract, default: Callable[[], Abstract]) -> Abstract:
    """The value of a key, which gets the `default` first if it has none."""

    def insert(code: list[Value]) -> Value:
        value = default()
        fields.write(cx, owner.family, "value", entry := tables.add(cx, owner, code, key), value)
        return entry

    if name := _field(cx, owner, key):
        return objects.attribute(cx, owner, name)
    return lists.held_in(cx, owner, tables.entry_for(cx, owner, key, insert), "value")


@pooled_intrinsic(operator.getitem, splits=1)
def _getitem(cx: Context, owner: Abstract, key: Abstract) -> Abstract:
    if class_of(owner) in SEQUENCES:
        row = row_of(owner, SEQUENCES)
        if class_of(cx.force(key)) is not slice:
            return lists.element(cx, row, lists.position(cx, row, key))
        return cx.invoke(tuple, _sliced(cx, row, key)) if row.cls is tuple else _sliced(cx, row_of(row, (list,)), key)
    if _is_searched(cx, owner, key):
        return cx.call_definition(sequences.look_up, [owner, key], {})
    row = row_of(owner, MAPPINGS)
    if row.cls is Counter:
        return _look_up(cx, row, key, lambda: Const(0))

    def default() -> Abstract:
        factory = fields.read(cx, row.family, ".factory", integer(0)) if row.cls is defaultdict else None
        if isinstance(factory, Const) and factory.value is survey.UNKNOWN_FACTORY:
            memory.abandon(cx, "a key is missing in a defaultdict from outside")
        if factory is None or is_none(factory):
            _missing(cx, key)
        value = cx.call(factory, [])
        if not (isinstance(factory, Const) and factory.value in (int, float, list, set, dict, deque)):
            is_missing = cx.map("less", tables.find(cx, row, keys.code_of(cx, row, key), key), 0)
            memory.abandon_unless(cx, is_missing, "the factory of a defaultdict adds the key itself")
        return value

    return _value_of(cx, row, key, default)


def _sliced(cx: Context, owner: Row, key: Abstract) -> Abstract:
    return cx.call_definition(sequences.sliced, [owner, key], {})


def _is_searched(cx: Context, table: Abstract, key: Abstract) -> bool:
    """Whether a key is compared with each of a virtual dict's. The dict of an active argument has to stay virtual."""
    if not isinstance(table, Ref) or table.cls is not dict or boxing.constant(cx, key):
        return False
    if table not in cx.heap.originals and len(cx.heap.content(table).items) > MOST_COMPARED:
        cx.heap.escape(table)
    return class_of(cx.force(key)) in (*symbols.CLASSES, int)


@pooled_intrinsic(operator.setitem, splits=1)
def _setitem(cx: Context, owner: Abstract, key: Abstract, value: Abstract) -> None:
    if class_of(owner) in MAPPINGS:
        if name := _field(cx, row := row_of(owner, MAPPINGS), key):
            return objects.set_attribute(cx, row, name, value)
        return tables.put(cx, row, key, value)
    row, key = row_of(owner, _MUTABLE), cx.force(key)
    if class_of(key) is not slice:
        return lists.put(cx, row, key, value)
    cx.call_definition(library.assign_slice, [row_of(row, (list,)), _without_step(cx, key), value], {})


def _without_step(cx: Context, key: Abstract) -> Abstract:
    if not isinstance(key, Struct) or not is_none(cx.items(key)[2]):
        raise Decline
    return key


@pooled_intrinsic(operator.delitem, set.remove, splits=1)
def _delete(cx: Context, owner: Abstract, key: Abstract) -> None:
    if class_of(owner) is list and class_of(cx.force(key)) is slice:
        cx.call_definition(library.delete_slice, [row_of(owner, (list,)), _without_step(cx, cx.force(key))], {})
    elif class_of(owner) in _MUTABLE:
        cx.call_definition(library.delete, [row_of(owner, _MUTABLE), cx.invoke(operator.index, key)], {})
    else:
        row = row_of(owner, TABLES)
        _look_up(cx, row, key, lambda: NONE if row.cls is Counter else _missing(cx, key), removes=True)


@pooled_intrinsic(dict.get, splits=1)
def _get(cx: Context, owner: Abstract, key: Abstract, default: Abstract = NONE, /) -> Abstract:
    if _is_searched(cx, owner, key):
        return cx.call_definition(sequences.look_up, [owner, key, default], {})
    return _look_up(cx, row_of(owner, MAPPINGS), key, lambda: default)


@pooled_intrinsic(dict.pop, OrderedDict.pop, splits=1)
def _pop_key(cx: Context, owner: Abstract, key: Abstract, default: Abstract | None = None, /) -> Abstract:
    return _look_up(cx, row_of(owner, MAPPINGS), key, lambda: default or _missing(cx, key), removes=True)


@pooled_intrinsic(set.discard, splits=1)
def _discard(cx: Context, owner: Abstract, key: Abstract, /) -> Abstract:
    return _look_up(cx, row_of(owner, (set,)), key, lambda: NONE, removes=True)


@pooled_intrinsic(dict.setdefault, OrderedDict.setdefault, splits=1)
def _setdefault(cx: Context, owner: Abstract, key: Abstract, default: Abstract = NONE, /) -> Abstract:
    return _value_of(cx, row_of(owner, MAPPINGS), key, lambda: default)


@pooled_intrinsic(syntax.is_in, splits=0)
def _is_in(cx: Context, item: Abstract, container: Abstract) -> Abstract:
    def ask(holder: Abstract) -> Abstract:
        if isinstance(holder, Struct) and DICT_VIEWS.get(holder.cls) == "keys":
            holder = holder.items[0]
        if holder in cx.heap.originals and _is_searched(cx, holder, item):
            return cx.invoke(intrinsics.contains, holder, item)
        if isinstance(holder, Ref) and holder.cls is dict and not boxing.constant(cx, item):
            cx.heap.escape(holder)
        if class_of(holder) in SEQUENCES:
            return cx.invoke(intrinsics.contains, row_of(holder, SEQUENCES), item)
        if _field(cx, row := row_of(holder, TABLES), item):
            return Const(True)
        return Typed(cx.map("greater_equal", tables.find(cx, row, keys.code_of(cx, row, item), item), 0), True)

    return control.split(cx, container, ask)


@pooled_intrinsic(syntax.make_dict, splits=0)
def _make_dict(cx: Context, *parts: Abstract) -> Abstract:
    if all(boxing.constant(cx, key) for key in parts[::2]):
        raise Decline
    made = new(cx, dict)
    for key, value in zip(parts[::2], parts[1::2]):
        tables.put(cx, made, key, value)
    return made


@pooled_intrinsic(defaultdict)
def _defaultdict(cx: Context, factory: Abstract = NONE, source: Abstract | None = None, /) -> Abstract:
    made = new(cx, defaultdict)
    kept = joins.type_of(cx, fields.stored(cx, factory), cx.heap.state)
    survey.admit_factory(cx, made.family, kept)
    if source:
        cx.invoke(dict.update, made, source)
    return made


@pooled_intrinsic(Counter)
def _counter(cx: Context, iterable: Abstract | None = None, /) -> Abstract:
    made = new(cx, Counter)
    if iterable:
        cx.call_definition(library.count_all, [made, iterable], {})
    return made


@pooled_intrinsic(OrderedDict)
def _ordered_dict(cx: Context, source: Abstract | None = None, /) -> Abstract:
    made = new(cx, OrderedDict)
    if source:
        cx.invoke(OrderedDict.update, made, source)
    return made


def _view(cls: type, cx: Context, owner: Abstract) -> Abstract:
    return Struct(cls, (_hashed(cx, owner, MAPPINGS),))


for _cls, _name in DICT_VIEWS.items():
    pooled_intrinsic(getattr(dict, _name), getattr(OrderedDict, _name))(functools.partial(_view, _cls))


@pooled_intrinsic(functools.lru_cache)
def _lru_cache(cx: Context, maxsize: Abstract = _USUAL_CACHE, typed: Abstract | None = None) -> Abstract:
    if not cx.budget.limits:
        raise Decline
    if typed or class_of(maxsize) not in (int, types.NoneType, types.FunctionType):
        raise Unpoolable("a cache tells types apart, or is not a function's")
    if class_of(maxsize) is types.FunctionType:
        return cx.invoke(library.Remembering, _USUAL_CACHE, maxsize)
    return cx.invoke(functools.partial, Const(library.Remembering), maxsize)


@pooled_intrinsic(functools.cache)
def _cache(cx: Context, function: Abstract, /) -> Abstract:
    return cx.call(_lru_cache(cx, NONE), [function])


def is_pooled(value: Abstract) -> bool:
    """Whether a value is a container in a pool, or a view of one."""
    return isinstance(owner := viewed(value), Row) and owner.cls in (*SEQUENCES, *TABLES)


@pooled_intrinsic(iter)
def _iter(cx: Context, iterable: Abstract) -> Abstract:
    if not is_pooled(iterable):
        raise Decline
    return cx.invoke(sequences.Walker if class_of(iterable) in (list, tuple) else library.each, iterable)


@pooled_intrinsic(reversed)
def _reversed(cx: Context, sequence: Abstract) -> NoReturn:
    if is_pooled(sequence) and class_of(sequence) not in (list, tuple):
        raise Unpoolable("a deque or a dict is reversed")
    raise Decline


def items_by_count(
    cx: Context, iterable: Abstract, stop: Callable[[], NoReturn]
) -> tuple[Callable[[Value], Abstract], Value | None]:
    """What gives the item of each trip of a loop over a container, and how many there are, if that cannot change."""
    part = DICT_VIEWS.get(iterable.cls) if isinstance(iterable, Struct) else None
    owner = viewed(iterable)
    assert isinstance(owner, Row)
    if owner.cls is set and not part:
        set_order.before_loop(cx, owner)
    if owner.cls in TABLES:
        tables.close_gaps(cx, _hashed(cx, owner))
    size = None if cx.schema[owner.family].is_restless else lists.length(cx, owner)
    version = None if size or owner.cls in (list, tuple) else memory.word(cx, owner.index, VERSION)

    def item(count: Value) -> Abstract:
        if version:
            is_unchanged = cx.map("equal", version, memory.word(cx, owner.index, VERSION))
            memory.abandon_unless(cx, is_unchanged, f"a {owner.cls.__name__} changes size during a loop over it")
        if not size:
            control.branch(cx, cx.map("less_equal", lists.length(cx, owner), count), stop)
        row = lists.slot(cx, owner, count)
        if size and size.op and row.op:
            cx.columns.counted.append((owner.family, size.op, row.op))
        names = {"items": ["key", "value"], "values": ["value"]}.get(part or "", ["key"])
        parts = [lists.held_in(cx, owner, row, name) for name in (names if owner.cls in TABLES else ["item"])]
        return make_tuple(*parts) if part == "items" else parts[0]

    return item, size


def _in_place_add(cx: Context, left: Abstract, right: Abstract) -> Abstract:
    cx.invoke(deque.extend, row_of(left, (deque,)), right)
    return left


pooled_intrinsic(operator.iadd, splits=1, numbers=True)(_in_place_add)
