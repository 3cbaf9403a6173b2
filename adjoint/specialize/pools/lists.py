"""Lists, deques and long tuples in pools.

Each has a run of words, its *slots*, and each slot holds the number of a row that it alone owns. Growing, sorting and
shifting move only those integers, so they have no derivative and cost no tape.
"""

from __future__ import annotations

from collections.abc import Sequence

from adjoint.ir.builder import integer
from adjoint.ir.nodes import Value
from adjoint.runtime.objects.pools import CAPACITY, EXTRA, HEADER_WORDS, LENGTH, START, VERSION, VERSION_STEP
from adjoint.specialize.core import exceptions
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.values import Abstract, Row
from adjoint.specialize.pools import fields, memory
from adjoint.specialize.pools.memory import Integer, plus, set_word, word


def new_header(cx: Context, cls: type, family: int, count: int = 0, extra: Integer = 0) -> Row:
    """A container with `count` slots after its header, which have yet to be filled."""
    address = memory.take_words(cx, HEADER_WORDS + count)
    start = plus(cx, address, HEADER_WORDS)
    for offset, number in {START: start, LENGTH: count, CAPACITY: count, VERSION: 0, EXTRA: extra}.items():
        set_word(cx, address, offset, number)  # type: ignore[arg-type]
    return Row(address, cls, family)


def new(cx: Context, cls: type, family: int, items: Sequence[Abstract], longest: Integer = -1) -> Row:
    made = new_header(cx, cls, family, len(items), longest)
    first = memory.take(cx, memory.pool_of(cx, family), len(items)) if items else integer(0)
    for k, item in enumerate(items):
        set_word(cx, made.index, HEADER_WORDS + k, row := plus(cx, first, k))
        fields.write(cx, family, "item", row, item)
    return made


def length(cx: Context, owner: Row) -> Value:
    return word(cx, owner.index, LENGTH)


def slot(cx: Context, owner: Row, index: Value) -> Value:
    return word(cx, word(cx, owner.index, START), index)


def set_slot(cx: Context, owner: Row, index: Value, row: Value) -> None:
    cx.columns.changed.add(owner.family)
    set_word(cx, word(cx, owner.index, START), index, row)


def held_in(cx: Context, owner: Row, row: Value, name: str = "item") -> Abstract:
    return fields.read(cx, owner.family, name, row) or memory.abandon(cx, "an item is read where none was put")


def element(cx: Context, owner: Row, index: Value) -> Abstract:
    """The item at an index that is known to be in range."""
    return held_in(cx, owner, slot(cx, owner, index))


def position(cx: Context, owner: Row, key: Abstract, what: str = "index") -> Value:
    index, size = cx.as_index(key), length(cx, owner)
    index = cx.map("where", cx.map("less", index, 0), cx.map("add", index, size), index)
    outside = cx.map("bitwise_or", cx.map("less", index, 0), cx.map("greater_equal", index, size))
    what = what if owner.cls is list else "index"
    exceptions.fail_if(cx, outside, IndexError, f"{owner.cls.__name__} {what} out of range")
    return index


def put(cx: Context, owner: Row, key: Abstract, item: Abstract) -> None:
    cx.columns.changed.add(owner.family)
    fields.write(cx, owner.family, "item", slot(cx, owner, position(cx, owner, key, "assignment index")), item)


def resize(cx: Context, owner: Row, size: Value) -> None:
    cx.columns.changed.add(owner.family)
    set_word(cx, owner.index, LENGTH, size)
    note_change(cx, owner)


def note_change(cx: Context, owner: Row) -> None:
    """The last operation has changed a container's size."""
    cx.columns.resizes.append((owner.family, cx.block.ops[-1]))
    if owner.cls is not list and cx.schema[owner.family].is_restless:
        set_word(cx, owner.index, VERSION, plus(cx, word(cx, owner.index, VERSION), VERSION_STEP))


def extend_by_one(cx: Context, owner: Row) -> Value:
    """The row of a new last item."""
    size = length(cx, owner)
    is_full = cx.map("equal", size, word(cx, owner.index, CAPACITY))
    cx.branch(is_full, lambda: memory.call_routine(cx, _grow, owner.family, owner.index, size))
    resize(cx, owner, plus(cx, size, 1))
    return slot(cx, owner, size)


def _grow(cx: Context, family: int, address: Value, size: Value) -> list[Value]:
    more, old = plus(cx, size, 4), word(cx, address, START)
    capacity = plus(cx, size, more)
    start = memory.take_words(cx, capacity)
    shift = cx.map("subtract", memory.take(cx, memory.pool_of(cx, family), more), size)

    def fill(k: Value) -> None:
        # The new slots come after the old, so this reads within the pool even where its result is not wanted.
        set_word(cx, start, k, cx.map("where", cx.map("less", k, size), word(cx, old, k), plus(cx, shift, k)))

    memory.repeat(cx, capacity, fill)
    set_word(cx, address, START, start)
    set_word(cx, address, CAPACITY, capacity)
    return []


def append(cx: Context, owner: Row, item: Abstract) -> None:
    fields.write(cx, owner.family, "item", extend_by_one(cx, owner), item)


def drop_first(cx: Context, owner: Row) -> None:
    for offset, change in ((START, 1), (CAPACITY, -1)):
        set_word(cx, owner.index, offset, plus(cx, word(cx, owner.index, offset), change))
    resize(cx, owner, plus(cx, length(cx, owner), -1))
