"""The intrinsics with which the library lets a solver call the user's function, and then calls it again itself."""

from __future__ import annotations

import operator
from typing import Any

from adjoint.analysis.aliases import root_of
from adjoint.ir.kinds import Role, writes
from adjoint.ir.nodes import Block, Constant, Op, next_serial
from adjoint.ir.types import INT
from adjoint.primitives import intrinsics as library
from adjoint.runtime.arrays import solvers
from adjoint.runtime.checks import attempt
from adjoint.runtime.derivatives import questions
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.roles import is_sink
from adjoint.specialize.core import lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import Abstract, Dynamic, Ref, Struct, Typed, as_typed, is_none
from adjoint.specialize.heap import boxing

_CHANGING = (list.append, list.extend, operator.setitem, setattr, structure.set_field)


def _shape_like(cx: Context, like: Abstract) -> lattice.Shape:
    like = cx.force(like)
    if isinstance(like, Struct) and like.cls is tuple:
        return lattice.Record(tuple, None, tuple(_shape_like(cx, item) for item in like.items))
    if typed := as_typed(like):
        return lattice.Leaf(typed.value.type, typed.weak)
    if not is_none(like):
        raise Decline
    return lattice.Boxed()


@intrinsic(library.run_as_is, splits=1)
def _run_as_is(cx: Context, like: Abstract, function: Abstract, /, *args: Abstract, **kwargs: Abstract) -> Abstract:
    return boxing.foreign(cx, boxing.static(cx, function), args, _shape_like(cx, like), Role.DISCARDS, kwargs)


@intrinsic(library.derivative_order)
def _derivative_order(cx: Context, *values: Abstract) -> Abstract:
    typed = [as_typed(value) for value in values]
    if not all(typed):
        raise Decline
    operands = [Constant(0), *(one.value for one in typed if one)]
    return Typed(cx.foreign(questions.derivative_order, operands, [INT], Role.DISCARDS)[0], True)


def _callee_place(op: Op) -> int:
    return int(getattr(op.args[0], "value", None) is attempt)


def _changed_by(op: Op) -> list[Any]:
    if op.kind != "foreign":
        return [] if op.kind == "dynamic" else [root_of(target) for target in writes(op)]
    place = _callee_place(op)
    return [op.args[place + 1]] if any(getattr(op.args[place], "value", None) is f for f in _CHANGING) else []


@intrinsic(library.call_again, splits=0)
def _call_again(cx: Context, function: Abstract, *args: Abstract) -> Abstract:
    before, since, start = dict(cx.heap.state), next_serial(), len(cx.block.ops)
    result = cx.call(function, args)
    ops = list(Block(ops=cx.block.ops[start:]).walk())
    objects = [slot for slot in cx.heap.state if isinstance(slot, Ref) and (slot in before or slot in cx.entry.origins)]
    buffers = [target for op in ops for target in _changed_by(op)]
    if any(cx.heap.state[ref] is not cx.heap.held(before, ref) for ref in objects) or any(
        target.serial < since or target in cx.entry.paths for target in buffers
    ):
        cx.unsupported(
            "the function that this solver calls changes a variable, object or array outside itself",
            "Its derivative needs further calls of that function. Have it only return its result.",
        )
    for op in ops:
        if op.kind == "foreign" and is_sink(callee := getattr(op.args[_callee_place(op)], "value", None)):
            if callee is not id and getattr(callee, "__module__", None) != "time":
                op.args[_callee_place(op)] = Constant(solvers.ignore)
    return result


@intrinsic(library.members)
def _members(cx: Context, collection: Abstract) -> Abstract:
    if isinstance(collection, Dynamic) and collection.cls is set and collection.value in cx.entry.paths:
        path, items = cx.entry.paths[collection.value]
        cx.entry.guard("{} == {}", path, Fixed(frozenset(items)))
        return boxing.lift(cx, tuple(items))
    return boxing.lift(cx, tuple(boxing.static(cx, collection)))
