"""The intrinsics with which the library lets a solver call the user's function, and then calls it again itself."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from adjoint.analysis.aliases import root_of
from adjoint.ir.nodes import Block, Constant, Op, Value, next_serial
from adjoint.ir.operations import DynamicCall, Foreign, Role
from adjoint.ir.types import INT
from adjoint.primitives import intrinsics as library
from adjoint.runtime.arrays import solvers
from adjoint.runtime.checks import attempt
from adjoint.runtime.derivatives import probes, questions
from adjoint.runtime.objects import structure
from adjoint.runtime.objects.roles import is_sink
from adjoint.specialize.core import lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import Abstract, Dynamic, Ref, Struct, Typed, as_typed, is_none
from adjoint.specialize.heap import boxing

_CHANGING = (list.append, list.extend, operator.setitem, setattr, structure.set_field)


def _type_like(cx: Context, like: Abstract) -> lattice.ValueType:
    like = cx.force(like)
    if isinstance(like, Struct) and like.cls is tuple:
        return lattice.Record(tuple, None, tuple(_type_like(cx, item) for item in like.items))
    if typed := as_typed(like):
        return lattice.Leaf(typed.value.type, typed.weak)
    if not is_none(like):
        raise Decline
    return lattice.Boxed()


@intrinsic(library.run_as_is, splits=1)
def _run_as_is(cx: Context, like: Abstract, function: Abstract, /, *args: Abstract, **kwargs: Abstract) -> Abstract:
    return boxing.foreign(cx, boxing.static(cx, function), args, _type_like(cx, like), Role.DISCARDS, kwargs)


@intrinsic(library.derivative_order)
def _derivative_order(cx: Context, *values: Abstract) -> Abstract:
    typed = [as_typed(value) for value in values]
    if not all(typed):
        raise Decline
    operands = [Constant(0), *(one.value for one in typed if one)]
    return Typed(cx.foreign(questions.derivative_order, operands, [INT], Role.DISCARDS)[0], True)


@intrinsic(probes.probe)
def _probe(cx: Context, array: Abstract) -> Abstract:
    if not (typed := as_typed(array)):
        raise Decline
    return Typed(cx.foreign(probes.probe, [typed.value], [typed.value.type], Role.DISCARDS, pure=True)[0], False)


@intrinsic(probes.count_switches)
def _count_switches(cx: Context, *results: Abstract) -> Abstract:
    operands = [typed.value for typed in map(as_typed, results) if typed]
    return Typed(cx.foreign(probes.count_switches, operands, [INT], Role.DISCARDS)[0], True)


def _python_call(op: Foreign) -> tuple[Any, Sequence[Value]]:
    """The function, or None if it is no constant, and its arguments. In a `try`, the call goes through `attempt`."""
    function, *arguments = op.arguments if op.known_function is attempt else (op.function, *op.arguments)
    return function.value if isinstance(function, Constant) else None, arguments


def _changed_by(op: Op) -> Sequence[Value]:
    if isinstance(op, Foreign):
        function, arguments = _python_call(op)
        return arguments[:1] if any(function is changing for changing in _CHANGING) else []
    return [] if isinstance(op, DynamicCall) else [root_of(target) for target in op.writes()]


def _silence(op: Foreign) -> None:
    """Leave out a call that only reports, such as `print`, which the solver has already made."""
    function, arguments = _python_call(op)
    if not is_sink(function) or function is id or getattr(function, "__module__", None) == "time":
        return
    if op.known_function is attempt:
        op.arguments = [Constant(solvers.ignore), *arguments]
    else:
        op.function = Constant(solvers.ignore)


@intrinsic(library.call_again, splits=0)
def _call_again(cx: Context, function: Abstract, *args: Abstract) -> Abstract:
    before, since, start = dict(cx.heap.state), next_serial(), len(cx.block.ops)
    with cx.nesting.setting(shared=None):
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
        if isinstance(op, Foreign):
            _silence(op)
    return result


@intrinsic(library.members)
def _members(cx: Context, collection: Abstract) -> Abstract:
    if isinstance(collection, Dynamic) and collection.cls is set and collection.value in cx.entry.paths:
        path, items = cx.entry.paths[collection.value]
        cx.entry.guard_items(path, items)
        return boxing.lift(cx, tuple(items))
    return boxing.lift(cx, tuple(boxing.static(cx, collection)))
