"""Dicts and sets in pools. Each is a list of entries in order of insertion, and its family has one hash table for all.

A key is compared by its code. A deleted entry keeps its slot until the next loop over the dict.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from adjoint.ir.builder import integer
from adjoint.ir.nodes import Block, Value, identity
from adjoint.ir.operations import Loop
from adjoint.ir.types import INT
from adjoint.primitives import intrinsics
from adjoint.runtime.objects.pools import EXTRA
from adjoint.runtime.objects.transfer import CODE
from adjoint.specialize.core import control
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.values import Abstract, Row, as_typed, wrap
from adjoint.specialize.pools import fields, keys, lists, memory, set_order
from adjoint.specialize.pools.memory import load, plus, set_word, store, word

# Products of two such numbers fit in 64 bits.
_LOW_BITS, _MULTIPLIER, _SPREAD = 2**31 - 1, 1597334677, 40503
# So many low bits of a code's last number are added to its hash, and not mixed in.
_RUN_BITS = 6
# In the column of owners, for an entry that has been deleted.
_NOBODY = -1


def _column(cx: Context, family: int, name: str, leaf: int = 0) -> Value:
    return memory.pool_of(cx, family).column(name, INT, leaf, zero=name == ".buckets")


def _bucket(cx: Context, family: int, code: Sequence[Value]) -> Value:
    """For the address of a dict and then the code of a key. Keys that count up get buckets that lie side by side."""
    mixed = cx.map("multiply", code[0], _SPREAD)
    for number in (*code[1:-1], cx.map("right_shift", code[-1], _RUN_BITS)):
        folded = cx.map("bitwise_xor", cx.map("bitwise_xor", number, cx.map("right_shift", number, 31)), mixed)
        mixed = cx.map("right_shift", cx.map("multiply", cx.map("bitwise_and", folded, _LOW_BITS), _MULTIPLIER), 16)
    mixed = plus(cx, mixed, cx.map("bitwise_and", code[-1], 2**_RUN_BITS - 1))
    return cx.map("bitwise_and", mixed, plus(cx, memory.pool_of(cx, family).room, -1))


def _search(cx: Context, family: int, *code: Value) -> tuple[Value, Value]:
    """The entry with a code, and the one before it in its chain. Either may be -1."""
    first = plus(cx, load(cx, _column(cx, family, ".buckets"), _bucket(cx, family, code)), -1)
    with cx.inside(Block([Value(INT), Value(INT, "entry"), Value(INT, "before")])) as body:
        _, entry, before = body.params
        held = [load(cx, _column(cx, family, CODE, k), entry) for k in range(len(code))]
        matches = cx.all([cx.map("equal", ours, theirs) for ours, theirs in zip(held, code)])
        following = cx.map("where", matches, entry, load(cx, _column(cx, family, ".chain"), entry))
        goes_on = cx.all([cx.map("invert", matches), cx.map("greater_equal", following, 0)])
        body.yields = [goes_on, following, cx.map("where", matches, before, entry)]
    begins, room = cx.map("greater_equal", first, 0), memory.pool_of(cx, family).room
    loop = cx.append(Loop.over(integer(0), room, integer(1), begins, [first, integer(-1)], body), INT, INT)
    loop.bounded = True
    return loop.results[0], loop.results[1]


def find(cx: Context, owner: Row, code: Sequence[Value], key: Abstract) -> Value:
    """The entry of a key, or -1."""
    entry = memory.call_routine(cx, _search, owner.family, owner.index, *code)[0]

    def confirm() -> None:
        matches = as_typed(cx.invoke(intrinsics.matches, lists.held_in(cx, owner, entry, "key"), key))
        assert matches is not None
        memory.abandon_unless(cx, matches.value, problem)

    if keys.has_part(cx.schema[owner.family].key_shape, Hashable):
        memory.require_fallback(cx, problem := "two keys that differ may have one hash")
        control.branch(cx, cx.map("greater_equal", entry, 0), confirm)
    return entry


def link(cx: Context, family: int, entry: Value, *code: Value) -> list[Value]:
    buckets, bucket = _column(cx, family, ".buckets"), _bucket(cx, family, code)
    for k, number in enumerate(code):
        store(cx, _column(cx, family, CODE, k), entry, number)
    store(cx, _column(cx, family, ".chain"), entry, plus(cx, load(cx, buckets, bucket), -1))
    store(cx, buckets, bucket, plus(cx, entry, 1))
    return []


def add(cx: Context, owner: Row, code: Sequence[Value], key: Abstract) -> Value:
    """A new entry, for a key that has none."""
    entry = lists.extend_by_one(cx, owner)
    memory.call_routine(cx, link, owner.family, entry, owner.index, *code)
    fields.write(cx, owner.family, "key", entry, key)
    if owner.cls is set:
        set_order.note_addition(cx, owner)
    return entry


def entry_for(cx: Context, owner: Row, key: Abstract, make: Callable[[list[Value]], Value] | None = None) -> Value:
    """The entry of a key. If it has none, it gets one from `make`, which takes its code; or else one with no value."""
    code = keys.code_of(cx, owner, key)
    # As in `table[key] += 1`, where the second search would find what the first has.
    asked = tuple(map(identity, (owner.index, *code)))
    known = cx.columns.entries.get(asked)
    family = cx.schema[owner.family]
    if known and known.op in cx.block.ops and not (family.has_deletions or keys.has_part(family.key_shape, Hashable)):
        return known
    entry = find(cx, owner, code, key)

    def missing() -> Abstract:
        return wrap(make(code) if make else add(cx, owner, code, key), True)

    found = cx.as_index(control.branch(cx, cx.map("less", entry, 0), missing, lambda: wrap(entry, True)))
    cx.columns.entries[asked] = found
    return found


def put(cx: Context, owner: Row, key: Abstract, value: Abstract) -> None:
    cx.columns.changed.add(owner.family)
    fields.write(cx, owner.family, "value", entry_for(cx, owner, key), value)


def delete(cx: Context, owner: Row, code: Sequence[Value]) -> None:
    """Remove a key that is there."""
    family, code = owner.family, [owner.index, *code]
    cx.columns.changed.add(family)
    cx.schema.revised |= not cx.schema[family].has_deletions
    cx.schema[family].has_deletions = True
    if owner.cls is set:
        set_order.before_removal(cx, owner)
    (entry, before), chain = memory.call_routine(cx, _search, family, *code), _column(cx, family, ".chain")
    after = load(cx, chain, entry)
    control.branch(
        cx,
        cx.map("less", before, 0),
        lambda: store(cx, _column(cx, family, ".buckets"), _bucket(cx, family, code), plus(cx, after, 1)),
        lambda: store(cx, chain, before, after),
    )
    store(cx, _column(cx, family, CODE), entry, _NOBODY)
    set_word(cx, owner.index, EXTRA, plus(cx, word(cx, owner.index, EXTRA), 1))
    lists.note_change(cx, owner)


def length(cx: Context, owner: Row) -> Value:
    size = lists.length(cx, owner)
    return cx.map("subtract", size, word(cx, owner.index, EXTRA)) if cx.schema[owner.family].has_deletions else size


def close_gaps(cx: Context, owner: Row) -> None:
    """Move the slots of deleted entries past the end, from where they are used again."""

    def visit(k: Value, kept: Value) -> list[Value]:
        entry = lists.slot(cx, owner, k)
        is_live = cx.map("not_equal", load(cx, _column(cx, owner.family, CODE), entry), _NOBODY)
        lists.set_slot(cx, owner, k, lists.slot(cx, owner, kept))
        lists.set_slot(cx, owner, kept, entry)
        return [plus(cx, kept, cx.cast(is_live, INT.dtype))]

    def close() -> list[Value]:
        [kept] = memory.repeat(cx, lists.length(cx, owner), visit, integer(0))
        lists.resize(cx, owner, kept)
        set_word(cx, owner.index, EXTRA, 0)
        return []

    if cx.schema[owner.family].has_deletions:
        cx.branch(cx.map("greater", word(cx, owner.index, EXTRA), 0), close)
