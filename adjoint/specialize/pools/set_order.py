"""Gives a loop over a set CPython's order.

That follows from the members' hashes and from how the set came to be. If it was filled one member at a time, Python is
asked to fill another alike, and the slots take that one's order. Removing members keeps the order of the rest, but
leaves marks in CPython's table that no later filling repeats.

The hash of an object is its address. For those that the call makes CPython may give any order, so theirs is left alone.
"""

from __future__ import annotations

from adjoint.ir.builder import integer
from adjoint.ir.nodes import Constant, Value
from adjoint.ir.operations import Role
from adjoint.ir.types import INT, Array
from adjoint.runtime.objects.pools import CAPACITY, EXTRA, HAS_GROWN, HAS_MARKS, START, VERSION, order_in_set
from adjoint.runtime.objects.transfer import CODE
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.signals import Unpoolable
from adjoint.specialize.core.values import Row
from adjoint.specialize.pools import keys, lists, memory, symbols
from adjoint.specialize.pools.memory import set_word, word

_FLAGS = HAS_GROWN | HAS_MARKS


def _has(cx: Context, address: Value, flag: int) -> Value:
    return cx.map("not_equal", cx.map("bitwise_and", word(cx, address, VERSION), flag), 0)


def _flag(cx: Context, address: Value, set: int = 0, clear: int = 0) -> None:
    version = word(cx, address, VERSION)
    version = cx.map("bitwise_and", version, ~clear) if clear else version
    set_word(cx, address, VERSION, cx.map("bitwise_or", version, set) if set else version)


def _is_followed(cx: Context, owner: Row) -> bool:
    family = cx.schema[owner.family]
    return family.is_looped and family.key_shape is not None and not keys.has_part(family.key_shape, object)


def note_addition(cx: Context, owner: Row) -> None:
    cx.columns.grown.add(owner.family)
    _flag(cx, owner.index, set=HAS_GROWN)


def note_merger(cx: Context, owner: Row) -> None:
    """The set has changed in a way that depends on the table of another."""
    cx.columns.merged.add(owner.family)


def before_removal(cx: Context, owner: Row, from_dict: bool = False) -> None:
    """The same is due after a new set has been filled `from_dict`, which CPython does into a table of full size."""
    cx.schema.used.add((cx.schema.root(owner.family), "order"))
    if _is_followed(cx, owner):
        memory.require_fallback(cx, "a loop over a set that has lost members may have another order")
        is_due = cx.map("equal", cx.map("bitwise_and", word(cx, owner.index, VERSION), _FLAGS), HAS_GROWN)
        cx.branch(is_due, lambda: memory.call_routine(cx, _arrange, owner.family, owner.index, integer(from_dict)))
        _flag(cx, owner.index, set=HAS_MARKS)


def before_loop(cx: Context, owner: Row) -> None:
    def arrange() -> list[Value]:
        is_clean = cx.map("invert", _has(cx, owner.index, HAS_MARKS))
        memory.abandon_unless(cx, is_clean, "a loop over a set that has lost members and gained others")
        return memory.call_routine(cx, _arrange, owner.family, owner.index, integer(0))

    cx.schema.make_looped(owner.family)
    if _is_followed(cx, owner):
        cx.branch(_has(cx, owner.index, HAS_GROWN), arrange)


def start_afresh(cx: Context, owner: Row) -> None:
    """For a set that has been emptied. It gets new rows, since their numbers tell the order of filling."""
    lists.resize(cx, owner, integer(0))
    for offset in CAPACITY, EXTRA:
        set_word(cx, owner.index, offset, 0)
    _flag(cx, owner.index, clear=_FLAGS)


def _arrange(cx: Context, family: int, address: Value, from_dict: Value) -> list[Value]:
    shape, pool = cx.schema[family].key_shape, memory.pool_of(cx, family)
    start, size = word(cx, address, START), lists.length(cx, Row(address, set, family))
    codes = [pool.column(CODE, INT, 1 + leaf) for leaf in range(keys.code_length(shape))]
    entries = cx.alloc([size, integer(1 + len(codes))], INT.dtype)

    def describe(k: Value) -> None:
        row = word(cx, start, k)
        for place, number in enumerate([row, *(memory.load(cx, column, row) for column in codes)]):
            cx.store(entries, [k, integer(place)], number)

    memory.repeat(cx, size, describe)
    operands = [symbols.table(cx), Constant(keys.as_hashed(shape)), entries, from_dict]
    [rows] = cx.foreign(order_in_set, operands, [Array(INT.dtype, 1)], Role.DISCARDS, pure=True)
    memory.repeat(cx, size, lambda k: set_word(cx, start, k, cx.load(rows, [k])))
    _flag(cx, address, clear=HAS_GROWN)
    return []


def check(cx: Context) -> None:
    """Raise `Unpoolable` if the program loops over a set whose order cannot be had."""
    schema = cx.schema
    for number in cx.columns.grown | cx.columns.merged:
        if not (family := schema[number]).is_looped or family.key_shape is None:
            continue
        if not keys.has_part(family.key_shape, object):
            if number in cx.columns.merged:
                raise Unpoolable("a loop over a set that is made from other sets would have another order")
        # The classes of keys have symbols.
        elif any(type(thing) in schema.symbols for thing, _ in schema.samples.values()):
            raise Unpoolable("a loop over a new set of objects from outside would have another order")
