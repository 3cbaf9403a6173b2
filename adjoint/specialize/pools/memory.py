"""Takes rows from pools, reads and writes their columns, and abandons a run that pools cannot follow."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from adjoint.ir.builder import integer
from adjoint.ir.nodes import Constant, Value
from adjoint.ir.operations import Loop, Raise
from adjoint.runtime.objects.pools import OutOfRoom, Unfit
from adjoint.specialize.core.columns import Pool
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.signals import Unpoolable, Unreachable

Integer = Value | int


def as_value(number: Integer) -> Value:
    return number if isinstance(number, Value) else integer(number)


def plus(cx: Context, first: Value, second: Integer) -> Value:
    return cx.map("add", first, second) if isinstance(second, Value) or second else first


def load(cx: Context, column: Value, row: Integer) -> Value:
    if cx.nesting.rules:
        raise Unpoolable("a function with a rule of its own uses a pool")
    return cx.load(column, [as_value(row)], in_bounds=(0,))


def store(cx: Context, column: Value, row: Integer, item: Integer) -> None:
    cx.store(column, [as_value(row)], as_value(item), in_bounds=(0,))


def pool_of(cx: Context, family: int) -> Pool:
    return cx.columns[cx.schema.root(family)]


def take(cx: Context, pool: Pool, count: Integer = 1) -> Value:
    """The first of `count` new rows."""
    taken = cx.columns.taken
    cx.columns.makers += [cx.position.function] if cx.position else []
    first = load(cx, taken, pool.number)
    store(cx, taken, pool.number, end := plus(cx, first, count))
    cx.require(cx.map("less_equal", end, pool.room), OutOfRoom, cx.columns.key, taken)
    return first


def words(cx: Context) -> Value:
    """The integers that give containers their structure, and arrays their shapes."""
    return cx.columns["words"].column("words")


def take_words(cx: Context, count: Integer) -> Value:
    return take(cx, cx.columns["words"], count)


def word(cx: Context, address: Value, offset: Integer = 0) -> Value:
    return load(cx, words(cx), plus(cx, address, offset))


def set_word(cx: Context, address: Value, offset: Integer, item: Integer) -> None:
    store(cx, words(cx), plus(cx, address, offset), item)


def repeat(cx: Context, trips: Value, body: Callable[..., list[Value] | None], *carried: Value) -> list[Value]:
    """A loop of bookkeeping, which is not worth the time that it takes to vectorize."""
    results = cx.count(trips, carried, lambda *values: body(*values) or [], bounded=True)
    loop = cx.block.ops[-1]
    assert isinstance(loop, Loop)
    loop.short = True
    return results


def abandon(cx: Context, problem: str) -> NoReturn:
    """Have generic code run the call from its start. No handler sees this, since nothing has had an effect yet."""
    cx.append(Raise([Constant(Unfit), Constant(problem)]))
    raise Unreachable


def abandon_unless(cx: Context, condition: Value, problem: str) -> None:
    cx.require(condition, Unfit, Constant(problem))
