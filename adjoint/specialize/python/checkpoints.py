"""Puts a `Checkpoint` in each loop that reverse mode is to checkpoint. A checkpointed call is a loop of one trip."""

from __future__ import annotations

from collections.abc import Callable

from adjoint.ir.builder import TRUE, integer
from adjoint.ir.nodes import Block, Value, next_serial, placeholder
from adjoint.ir.operations import Checkpoint, Loop
from adjoint.ir.types import INT
from adjoint.primitives import intrinsics as library
from adjoint.specialize.core import control
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.signals import Unreachable
from adjoint.specialize.core.values import Abstract, Struct

Body = Callable[[Abstract], None]


class Checkpointed:
    """The class of a `Struct` that holds an iterable, and how many snapshots a loop over it may keep."""


@intrinsic(library.marked, splits=0)
def _checkpointed(cx: Context, iterable: Abstract, snapshots: Abstract) -> Abstract:
    return Struct(Checkpointed, (iterable, snapshots))


@intrinsic(library.recomputed, splits=0)
def _recomputed(cx: Context, function: Abstract) -> Abstract:
    return _single_trip(cx, lambda: cx.call(function, []))


def _add_checkpoint(snapshots: Value, loop: Loop) -> None:
    loop.body.ops.insert(0, Checkpoint([snapshots], position=loop.position))


def _single_trip(cx: Context, fill: control.Thunk) -> Abstract:
    before, since, body = cx.heap.state, next_serial(), Block([Value(INT)], [], [TRUE])
    cx.heap.state = dict(before)
    with cx.nesting.setting(shared=cx.nesting.apart()):
        end = control.run_path(cx, body, fill)
    loop = cx.append(Loop.over(integer(0), integer(1), integer(1), TRUE, [], body))
    if end is None:
        loop.diverges = True
        raise Unreachable
    [ends], result = control.merge(cx, [end], before, since, loop)
    loop.carried = [placeholder(value.type) for value in ends]
    loop.params = [value.like() for value in ends]
    loop.updated = ends
    _add_checkpoint(integer(1), loop)
    return result


def for_each(cx: Context, checkpointed: Struct, body: Body, iterate: Callable[[Abstract, Body], None]) -> None:
    """Checkpoint the loops that run `body`: a generator may nest several. Where there is none, each item is a call."""
    iterable, snapshots = checkpointed.items
    count, outside = cx.as_index(snapshots), cx.heap.before_loop
    block, start, probes = cx.block, len(cx.block.ops), set()

    may_share = cx.nesting.shared is not None

    def trip(item: Abstract) -> None:
        with cx.nesting.setting(shared={} if may_share else None):
            if cx.heap.before_loop is outside:
                _single_trip(cx, lambda: body(item))
            else:
                probes.add(cx.append(Checkpoint([count])))
                body(item)

    try:
        with cx.nesting.setting(shared=None):
            iterate(iterable, trip)
    finally:
        emitted = Block([], block.ops[start:])
        loops = [op for op in emitted.walk() if isinstance(op, Loop) and probes.intersection(op.body.walk())]
        for inner in emitted.nested():
            inner.ops[:] = [op for op in inner.ops if op not in probes]
        for loop in loops:
            _add_checkpoint(count, loop)
