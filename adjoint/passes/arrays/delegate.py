"""Turns the operations for which there is no native code into calls of Python functions."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from adjoint.analysis.aliases import is_contiguous
from adjoint.analysis.flows import Sources, known_contiguous
from adjoint.ir.builder import TRUE, Builder, integer
from adjoint.ir.nodes import Constant, Function, Op, Value
from adjoint.ir.operations import (
    Accumulate,
    Assign,
    Copy,
    Detach,
    DynamicCall,
    Map,
    Primitive,
    Release,
    Reserve,
    Reshape,
    Role,
    StackAdd,
    StackSize,
    Subscript,
    Viewable,
    ZerosLike,
)
from adjoint.ir.rewrite import rewrite_program, substitute_program
from adjoint.ir.types import INT, OBJECT, Array, Scalar, Stack
from adjoint.primitives.registry import PRIMITIVES
from adjoint.runtime.arrays import operations as arrays
from adjoint.runtime.derivatives import dynamic
from adjoint.runtime.objects.syntax import make_tuple


def delegate(entry: Function, sources: Sources) -> None:
    replaced: dict[Value, Value] = {}
    contiguous = known_contiguous(entry, sources)
    for builder, op in rewrite_program(entry):
        results = _replace(builder, op, contiguous)
        if results is None:
            builder.keep(op)
        else:
            replaced.update(zip(op.results, results))
    substitute_program(entry, replaced)


def _quietly(function: Any, *args: Any, **options: Any) -> Any:
    with np.errstate(all="ignore"):
        return function(*args, **options)


def _with_shape(function: Any, array: Any, *shape: int) -> Any:
    return function(array, shape)


def _replace(builder: Builder, op: Op, contiguous: Collection[Value]) -> list[Value] | None:
    """Emit what takes an operation's place, and give its results. Give None if the operation stays."""

    def call(function: Any, *args: Value, role: Role = Role.COMPUTES, keywords: tuple[str, ...] = ()) -> list[Value]:
        return builder.foreign(function, args, [result.type for result in op.results], role, keywords=keywords)

    args = op.args
    match op:
        case Map() if not op.is_native:
            boxed = [builder.box(arg) if arg.is_scalar else arg for arg in args]
            return call(_quietly, Constant(op.function or vars(np)[op.name]), *boxed)
        case Primitive() if not op.is_native:
            options = dict(op.options)
            function, values = Constant(PRIMITIVES[op.name].function), map(Constant, options.values())
            return call(_quietly, function, *args, *values, keywords=tuple(options))
        case Reshape(contiguous=False) if not is_contiguous(op.array, contiguous):
            return builder.branch(
                _is_in_c_order(builder, op.array),
                lambda: builder.repeat(op, args).results,
                lambda: call(_with_shape, Constant(np.reshape), *args, role=Role.MOVES),
                likely=True,
            )
        case Viewable():
            return builder.branch(
                _is_in_c_order(builder, op.array),
                lambda: [TRUE],
                lambda: call(_with_shape, Constant(arrays.viewable), *args, role=Role.MOVES),
            )
        case ZerosLike():
            return call(arrays.mirror, op.array, role=Role.MOVES)
        case Detach():
            return call(arrays.detach, op.array, role=Role.MOVES)
        case Copy(keeps_strides=True):
            return call(arrays.mirrored_copy, op.array)
        case DynamicCall():
            [tables] = builder.foreign(make_tuple, op.tables, [OBJECT], Role.MOVES)
            settings = Constant(op.levels), tables, Constant(op.catching), Constant(op.keywords)
            return call(dynamic.call, *settings, op.function, *op.arguments, role=Role.MOVES)
        case StackAdd():
            _add_stack(builder, op.stack, op.source)
            return []
        case Subscript(checked=True):
            _check_steps(builder, op)
    return None


def _is_in_c_order(builder: Builder, array: Value) -> Value:
    tests: list[Value] = []
    step: Value = integer(1)
    for axis in reversed(range(array.ndim)):
        length, stride = builder.dim(array, axis), builder.stride(array, axis)
        tests.append(builder.map("bitwise_or", builder.map("equal", length, 1), builder.map("equal", stride, step)))
        step = builder.map("multiply", step, length)
    return builder.all(tests)


def _check_steps(builder: Builder, op: Subscript) -> None:
    for entry in op.entries():
        if isinstance(entry, tuple) and (step := entry[2]):
            builder.require(builder.map("not_equal", step, 0), ValueError, Constant("slice step cannot be zero"))


def _add_stack(builder: Builder, target: Value, source: Value) -> None:
    assert isinstance(source.type, Stack) and isinstance(source.type.item, Scalar)
    item, items = source.type.item, Array(source.type.item.dtype, 1)
    count, held = (builder.append(StackSize([stack]), INT).result for stack in (source, target))

    def reserve() -> Value:
        return builder.append(Reserve([target, count]), items).result

    def release(stack: Value) -> Value:
        return builder.append(Release([stack, count]), items).result

    builder.branch(
        builder.map("equal", held, 0), lambda: builder.append(Assign([reserve(), Constant(0, item)])).results
    )
    release(target)
    builder.append(Accumulate([reserve(), release(source)]))
