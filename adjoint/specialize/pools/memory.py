"""Takes rows from pools, reads and writes their columns, and abandons a run that pools cannot follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

from adjoint.ir.builder import integer
from adjoint.ir.nodes import Block, Constant, Function, Value
from adjoint.ir.operations import Call, Raise
from adjoint.ir.types import INT
from adjoint.runtime.objects.pools import OutOfRoom, Unfit
from adjoint.specialize.core.columns import Pool
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.signals import Unpoolable, Unreachable

Integer = Value | int
T = TypeVar("T")


def as_value(number: Integer) -> Value:
    return number if isinstance(number, Value) else integer(number)


def plus(cx: Context, first: Value, second: Integer) -> Value:
    return cx.map("add", first, second) if isinstance(second, Value) or second else first


def _require_no_rule(cx: Context) -> None:
    if cx.nesting.rules:
        raise Unpoolable("a function with a rule of its own uses a pool")


def load(cx: Context, column: Value, row: Integer) -> Value:
    _require_no_rule(cx)
    return cx.load(column, [as_value(row)], in_bounds=(0,))


def store(cx: Context, column: Value, row: Integer, item: Integer) -> None:
    _require_no_rule(cx)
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
    return cx.count(trips, carried, lambda *values: body(*values) or [], bounded=True)


def call_routine(cx: Context, body: Callable[..., Sequence[Value]], family: int | None, *args: Value) -> list[Value]:
    """Emit `body(cx, family, *args)` once for the whole program, and call that. All its values are integers."""
    _require_no_rule(cx)
    key = body, family and cx.schema.root(family), len(args)
    if key not in cx.columns.routines:
        block = Block([Value(INT) for _ in args])
        with cx.setting(position=None), cx.frames.setting(catchers=cx.frames.catchers[:0]), cx.inside(block):
            block.yields = list(body(cx, family, *block.params))
        cx.columns.routines[key] = Function(body.__name__.strip("_"), block)
    routine = cx.columns.routines[key]
    return cx.append(Call(list(args), callee=routine, shared=True), *(INT for _ in routine.body.yields)).results


def require_fallback(cx: Context, problem: str) -> None:
    """For code that some valid runs abandon. Where generic code cannot take those over, dynamic calls serve better."""
    if not cx.budget.limits:
        raise Unpoolable(problem)


def abandon(cx: Context, problem: str) -> NoReturn:
    """Have generic code run the call from its start. No handler sees this, since nothing has had an effect yet."""
    cx.append(Raise([Constant(Unfit), Constant(problem)]))
    raise Unreachable


def or_abandon(cx: Context, emit: Callable[[], T]) -> T:
    """For a path that few runs take. If pools cannot hold it, only those runs are left to generic code."""
    roll_back = cx.savepoint()
    try:
        return emit()
    except Unpoolable as obstacle:
        roll_back()
        abandon(cx, str(obstacle))


def abandon_unless(cx: Context, condition: Value, problem: str) -> None:
    cx.require(condition, Unfit, Constant(problem))
