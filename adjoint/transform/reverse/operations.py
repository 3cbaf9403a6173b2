"""The reverse of each operation that has no blocks and calls no IR function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from adjoint.ir.builder import integer
from adjoint.ir.nodes import Constant, Op, Value
from adjoint.ir.operations import (
    Accumulate,
    ArrayWrite,
    Assign,
    Box,
    Broadcast,
    Copy,
    DynamicCall,
    Effect,
    ElementWrite,
    Foreign,
    Load,
    Map,
    Pop,
    Primitive,
    Push,
    Raise,
    Reduce,
    Reshape,
    StackAdd,
    StackCopy,
    Store,
    Subscript,
    SumTo,
    Transpose,
    Unbox,
    View,
)
from adjoint.ir.types import OBJECT, Scalar, Stack
from adjoint.primitives.registry import PRIMITIVES
from adjoint.runtime.derivatives.residual import run_sweep
from adjoint.runtime.derivatives.shadows import Shadows
from adjoint.support.errors import UnsupportedError
from adjoint.transform.partials import times_partial, zero_of
from adjoint.transform.reductions import extremum_weights, with_reduced_axes
from adjoint.transform.reverse.cotangents import Cotangents
from adjoint.transform.reverse.rules import reverse_rule
from adjoint.transform.table import call_table


def reverse_operation(sweep: Cotangents, op: Op) -> None:
    shadows, cells = sweep.shadows, sweep.augmented.cells
    match op:
        case Map():
            _map(sweep, op)
        case Reduce():
            _reduce(sweep, op)
        case Primitive():
            _primitive(sweep, op)
        case SumTo():
            if d := sweep.take(op.result):
                sweep.add_term(op.array, sweep.broadcast(d, sweep.shape_of(op.array)))
        case Copy():
            sweep.add_term(op.array, *sweep.take_unsummed(op.result))
        case Broadcast() if op.array.is_scalar:
            sweep.add_term(op.array, sweep.take_unsummed(op.result)[0])
        case View() if op.result in sweep.augmented.by_value:
            if d := sweep.take(op.result):
                sweep.add_term(op.array, _rearranged_back(sweep, op, d))
        case Load():
            if (d := sweep.take(op.result)) and op.array in shadows:
                sweep.increment(shadows[op.array], op.index, d)
        case ElementWrite() if op.array in shadows:
            _element_write(sweep, op)
        case ArrayWrite() if op.array in shadows:
            _array_write(sweep, op)
        case Push() if op.stack in shadows and op.item.is_scalar:
            sweep.add_term(op.item, sweep.pop(shadows[op.stack]))
        case Pop():
            if op.stack in shadows and op.result.is_scalar:
                sweep.append(Push([shadows[op.stack], sweep.take_or_zeros(op.result)]))
        case StackCopy() if op.result in shadows and _holds_scalars(op.result):
            sweep.append(StackAdd([shadows[op.stack], shadows[op.result]]))
        case StackAdd() if op.stack in shadows:
            sweep.append(
                Raise([Constant(UnsupportedError), Constant("a pullback cannot be reversed more than once over")])
            )
        case Box() if op in cells:
            sweep.add_term(op.value, sweep.load(cells[op]))
        case Unbox():
            if op in cells and (d := sweep.take(op.result)):
                sweep.increment(cells[op], [], d)
        case Foreign(applies_rule=True):
            reverse_rule(sweep, op)
        case DynamicCall() if sweep.active.is_varied(op.result):
            call_on_table(sweep, run_sweep, Shadows.take)
        case _ if sweep.reusable and op.effect is not Effect.VIEW:
            for result in op.results:
                if result.is_array and result in shadows and shadows[result] not in sweep.draft.deferred:
                    sweep.clear(shadows[result])


def call_on_table(sweep: Cotangents, function: Callable[..., Any], method: Callable[..., Any], *args: Value) -> None:
    """Emit `function(table.method(*args))` as a dynamic operation, which derivatives further out can pass through."""
    sweep.append(DynamicCall([Constant(function), call_table(sweep, sweep.problem.table, method, *args)]), OBJECT)


def _holds_scalars(stack: Value) -> bool:
    return isinstance(stack.type, Stack) and isinstance(stack.type.item, Scalar)


def _map(sweep: Cotangents, op: Map) -> None:
    d, broadcast_by = sweep.take_unsummed(op.result)
    if d is None:
        return
    if d.op and not d.name and op.result.name and op.result not in sweep.shadows:
        d.name = "d_" + op.result.name
    broadcast_by = broadcast_by or (op if len({arg for arg in op.args if arg.is_array}) > 1 else None)
    operands = [sweep.read(value) for value in (*op.args, op.result)]
    for k, arg in enumerate(op.args):
        if sweep.active(arg) and op.traits.linear:
            sweep.add_term(arg, _transpose(sweep, op, k, d, operands), broadcast_by)
        elif sweep.active(arg):
            sweep.add_term(arg, times_partial(sweep, sweep.problem.apply_rule, op, k, d, operands, True), broadcast_by)


def _transpose(sweep: Cotangents, op: Map, k: int, d: Value, operands: list[Value]) -> Value:
    """The transpose of a linear function for its operand `k`, applied to `d`."""
    dtype = op.args[k].dtype
    match op.name:
        case "where":
            return sweep.map("where", operands[0], *((d, zero_of(d)) if k == 1 else (zero_of(d), d)))
        case "conjugate":
            return sweep.map("conjugate", d)
        case "imag":
            return sweep.map("complex", zero_of(d), d, dtype=dtype)
        case "complex" if k:
            return sweep.map("imag", d)
    return sweep.cast(d, dtype)


def _rearranged_back(sweep: Cotangents, op: View, d: Value) -> Value:
    if isinstance(op, Transpose):
        back: View = Transpose([d], axes=tuple(map(op.axes.index, range(d.ndim))))
    elif isinstance(op, Subscript):
        zeros = [integer(0)] * op.pattern.count(None)
        back = Subscript([d, *zeros], pattern=tuple(entry or "i" for entry in op.pattern))
    else:
        back = Reshape([sweep.copy(d), *sweep.shape_of(op.array)], never_copies=True)
    return sweep.append(back, op.array.type).result


def _reduce(sweep: Cotangents, op: Reduce) -> None:
    array, d = op.array, sweep.take(op.result)
    if d is None or not sweep.active(array):
        return
    spread = with_reduced_axes(sweep, op, d)
    if op.name == "sum":
        sweep.add_term(array, sweep.broadcast(spread, sweep.shape_of(array)))
    else:
        weights = extremum_weights(sweep, op, sweep.read(array), sweep.read(op.result))
        sweep.add_term(array, sweep.map("scale", spread, weights))


def _primitive(sweep: Cotangents, op: Primitive) -> None:
    d = sweep.take(op.result)
    operands = [*map(sweep.read, (*op.args, op.result)), *(value for _, value in op.options)]
    for arg, rule in zip(op.args, PRIMITIVES[op.name].cotangents):
        if d is not None and sweep.active(arg):
            sweep.add_term(arg, sweep.problem.apply_rule(sweep, rule, d, *operands))


def _element_write(sweep: Cotangents, op: ElementWrite) -> None:
    shadow = sweep.shadows[op.array]
    d = sweep.load(shadow, op.index)
    d.name = "d"
    if isinstance(op, Store):
        sweep.store(shadow, op.index, zero_of(shadow))
    sweep.add_term(op.item, d)


def _array_write(sweep: Cotangents, op: ArrayWrite) -> None:
    shadow, source = sweep.shadows[op.array], op.source
    d = sweep.drain(shadow) if isinstance(op, Assign) else sweep.copy(shadow)
    if isinstance(op, Accumulate) and op.sums and source.is_array:
        # Either may be the larger along an axis, so the term has the shape to which both broadcast.
        shape = sweep.shape_of(source)
        d = sweep.map("add", d, sweep.broadcast(zero_of(d), shape)) if d.ndim else sweep.broadcast(d, shape)
    sweep.add_term(source, d, op)
