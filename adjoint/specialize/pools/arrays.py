"""Arrays in fields. Their elements are copied into a pool, and reading the field gives a view of that.

The copy is exact only if nobody can tell it from the original, which `check_copies` shows of the whole program.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection
from dataclasses import field
from typing import Any, NamedTuple

import numpy as np

from adjoint.analysis.activity import closure
from adjoint.analysis.aliases import is_contiguous, root_of
from adjoint.analysis.recording import Schedule
from adjoint.ir.builder import integer
from adjoint.ir.nodes import Constant, Effect, Function, Op, Value
from adjoint.ir.operations import Address, Assign, AxisQuery, Box, Call, Reshape, Subscript
from adjoint.ir.types import Array, Scalar
from adjoint.specialize.core import protection
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.signals import Unpoolable
from adjoint.specialize.core.values import Abstract, Const, Path, Row, Typed
from adjoint.specialize.pools import memory
from adjoint.support.immutable import immutable


@immutable
class Input:
    """In a field, an array that the program is given. It may be large, and is the same for the whole call."""

    path: Path
    # How many derivatives it has been passed into.
    depth: int
    sample: Any = field(compare=False)


def elements(cx: Context, dtype: Any) -> Value:
    return cx.columns["elements", dtype].column("elements", Scalar(dtype))


def _view(cx: Context, type: Array, start: Value, shape: list[Value]) -> Value:
    stop = memory.plus(cx, start, _size(cx, shape))
    flat = Subscript([elements(cx, type.dtype), start, stop], pattern=((True, True, False),))
    view = cx.append(flat, Array(type.dtype, 1)).result
    return view if type.ndim == 1 else cx.append(Reshape([view, *shape], contiguous=True), type).result


def _size(cx: Context, shape: list[Value]) -> Value:
    return functools.reduce(functools.partial(cx.map, "multiply"), shape) if shape else integer(1)


def stored(cx: Context, array: Value) -> Abstract:
    """An array as the address of its start and its shape."""
    assert isinstance(type := array.type, Array)
    if address := cx.columns.addresses.get(array):
        return Row(address, np.ndarray, type)
    if given := _as_input(cx, array):
        return Const(cx.schema.inputs.setdefault(given, given))
    if type.ndim > 1 and not is_contiguous(array, cx.contiguous()):
        raise Unpoolable("an array that may not be in C order is kept in an object")
    shape = cx.shape(array)
    start = memory.take(cx, cx.columns["elements", type.dtype], _size(cx, shape))
    address = memory.take_words(cx, 1 + type.ndim)
    for offset, number in enumerate([start, *shape]):
        memory.set_word(cx, address, offset, number)
    cx.columns.copies.append(cx.append(Assign([_view(cx, type, start, shape), array])))
    return Row(address, np.ndarray, type)


def _as_input(cx: Context, array: Value) -> Input | None:
    depth = 0
    while array in cx.nesting.arguments:
        array, depth = cx.nesting.arguments[array], depth + 1
    if array not in cx.entry.paths:
        return None
    path, sample = cx.entry.paths[array]
    return Input(path, depth, sample) if type(sample) is np.ndarray else None


def loaded(cx: Context, row: Row) -> Typed:
    start, *shape = (memory.word(cx, row.index, offset) for offset in range(1 + row.family.ndim))
    view = _view(cx, row.family, start, shape)
    cx.columns.addresses[view] = row.index
    return Typed(view)


def loaded_input(cx: Context, given: Input) -> Abstract:
    if not given.depth:
        return cx.entry.peek(given.path, given.sample)
    found = [param for param in cx.nesting.arguments if _as_input(cx, param) == given]
    # Several are the same array passed twice, whose derivatives are kept apart.
    if len(found) != 1 or given.depth > len(cx.nesting.levels):
        raise Unpoolable("an array that is kept in an object is an argument of several derivatives")
    return Typed(found[0])


def check_copies(cx: Context, main: Function, are_handed_out: bool) -> bool:
    """Raise `Unpoolable` unless each copy acts as its original would. Say if the program writes to a pooled array.

    Neither of the two may change while the other is in use. One that is `handed out` after the call is in use for ever.
    """
    pools = [pool for key, pool in cx.columns.pools.items() if isinstance(key, tuple) and key[0] == "elements"]
    if not pools:
        return False
    schedule, successors = Schedule(main), protection.successors_in(main)
    neighbours: dict[Value, list[Value]] = defaultdict(list)
    for source, target in ((source, target) for source, targets in successors.items() for target in targets):
        if source.is_array and not isinstance(source, Constant):
            neighbours[source].append(target)
            neighbours[target].append(source)
    users: dict[Value, list[Op]] = defaultdict(list)
    # The caller may be given a view of a pool, unless it could hold the original too.
    results = [] if cx.columns.roots else cx.columns.boxing_of_result
    for op in schedule.order:
        for arg in () if isinstance(op, Box) and op in results else op.args:
            users[arg].append(op)
    pooled = [column for pool in pools for column in pool.columns.values()]
    copies = {op for op in cx.columns.copies if op in schedule.order}
    handed = {op.args[0] for op in results if isinstance(op, Box)}
    aliases = {copy: closure([copy.args[1]], neighbours) for copy in copies}
    if any(isinstance(op, Address | Box) for view in closure(pooled, neighbours) for op in users[view]):
        raise Unpoolable("an array that is kept in an object is told apart from others, or handed to Python")
    given = [param for param in cx.entry.params if param.is_array]
    if any(not found.isdisjoint(given) for found in aliases.values()) and is_written(main, given):
        raise Unpoolable("a view of an argument is kept in an object, and an argument is changed")
    changes = is_written(main, pooled, copies)
    if changes and any(not found.isdisjoint(handed) for found in aliases.values()):
        raise Unpoolable("an array is returned that an object has held and may have changed")
    owners = {op: function for function in main.reachable() for op in function.body.walk()}
    called = {op.callee for op in owners if isinstance(op, Call)}
    for copy in copies:
        uses = [
            (op, alias) for alias in aliases[copy] for op in users[alias] if op not in copies or alias is op.args[1]
        ]
        _check_copy(copy, uses, _Order(schedule, owners, called), changes or are_handed_out)
    return changes


def is_written(main: Function, arrays: list[Value], ignored: Collection[Op] = ()) -> bool:
    views = closure(arrays, {source: list(targets) for source, targets in protection.successors_in(main).items()})
    return any(not views.isdisjoint(op.writes()) for op in main.walk() if op not in ignored)


class _Order(NamedTuple):
    schedule: Schedule
    owners: dict[Op, Function]
    called: set[Function]


def _check_copy(copy: Op, uses: list[tuple[Op, Value]], order: _Order, is_alone: bool) -> None:
    """If the copy `is_alone`, nothing may even read the original afterwards."""
    (schedule, owners, called), source = order, copy.args[1]
    maker = root_of(source).op
    # Each time that the copy is made, its original is another array.
    is_new = (
        maker is not None
        and maker.effect in (Effect.FRESH, Effect.READ)
        and owners.get(maker) is owners[copy]
        and schedule.loops[maker] == schedule.loops[copy]
        and all(root_of(alias).op is maker for _, alias in uses)
        and not any(source in block.yields for block in owners[copy].body.nested())
    )

    def may_follow(op: Op) -> bool:
        if owners[op] is not owners[copy] or schedule.order[op] > schedule.order[copy]:
            return True
        return not is_new and (owners[copy] in called or not set(schedule.loops[op]).isdisjoint(schedule.loops[copy]))

    later = [(op, alias) for op, alias in uses if op is not copy and may_follow(op)]
    is_exact = not any(alias in op.writes() or isinstance(op, Box) for op, alias in later)
    if is_alone:
        is_exact &= is_new and is_contiguous(source) and all(isinstance(op, AxisQuery) for op, _ in later)
    if not is_exact:
        raise Unpoolable("an array is changed while both an object and a variable hold it")
