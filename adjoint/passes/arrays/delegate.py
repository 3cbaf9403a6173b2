"""Turns what the back end has no code for into foreign calls."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from adjoint.analysis.aliases import is_contiguous
from adjoint.ir.builder import TRUE, Builder, integer
from adjoint.ir.kinds import Role
from adjoint.ir.nodes import Constant, Function, Op, Value
from adjoint.ir.rewrite import substitute
from adjoint.ir.types import INT, OBJECT, Array, Stack
from adjoint.primitives.registry import PRIMITIVES
from adjoint.runtime.arrays import operations as arrays
from adjoint.runtime.derivatives import dynamic
from adjoint.runtime.objects.syntax import make_tuple


def delegate(entry: Function, is_supported: Callable[[Op], bool]) -> None:
    """`is_supported` says whether the back end has code for an elementwise operation."""
    replaced: dict[Value, Value] = {}
    contiguous = {entry.params[k] for k in entry.contiguous}
    for block in list(entry.blocks()):
        ops, block.ops = block.ops, []
        for op in ops:
            results = _replace(Builder(block, op.position), op, contiguous, is_supported)
            if results is None:
                block.ops.append(op)
            else:
                replaced.update(zip(op.results, results))
    for function in entry.reachable():
        substitute(function.body, replaced)


def _quietly(function: Any, *args: Any, **options: Any) -> Any:
    with np.errstate(all="ignore"):
        return function(*args, **options)


def _exact_power(base: int, exponent: int) -> int:
    if abs(base) > 1 and (exponent > 63 or not -(2**63) <= base**exponent < 2**63):
        raise OverflowError("an integer outgrew 64 bits; pass backend='python' for integers of any size")
    return int(base**exponent)


def _with_shape(function: Any, array: Any, *shape: int) -> Any:
    return function(array, shape)


def _replace(
    builder: Builder, op: Op, contiguous: Collection[Value], is_supported: Callable[[Op], bool]
) -> list[Value] | None:
    def call(function: Any, *args: Value, role: Role = Role.COMPUTES, **attrs: Any) -> list[Value]:
        return builder.foreign(function, args, [result.type for result in op.results], role, **attrs)

    args, attrs = op.args, op.attrs
    match op.kind:
        case "map" if not is_supported(op):
            if attrs.get("exact"):
                return call(_exact_power, *args)
            boxed = [builder.emit("box", [arg], OBJECT) if arg.is_scalar else arg for arg in args]
            return call(_quietly, Constant(attrs.get("function") or getattr(np, op.name)), *boxed)
        case "primitive":
            options = dict(attrs["options"])
            function, values = Constant(PRIMITIVES[op.name].function), map(Constant, options.values())
            return call(_quietly, function, *args, *values, keywords=tuple(options))
        case "reshape" | "viewable" if not (op.kind == "reshape" and is_contiguous(args[0], contiguous)):
            function = Constant(np.reshape if op.kind == "reshape" else arrays.viewable)
            return builder.branch(
                _is_dense(builder, args[0]),
                lambda: builder.repeat(op, args).results if op.kind == "reshape" else [TRUE],
                lambda: call(_with_shape, function, *args, role=Role.MOVES),
            )
        case "mirror" | "detach":
            return call(getattr(arrays, op.kind), *args, role=Role.MOVES)
        case "copy" if attrs.get("mirror"):
            return call(arrays.mirrored_copy, *args)
        case "dynamic":
            count = len(attrs["levels"])
            [tables] = builder.foreign(make_tuple, args[:count], [OBJECT], Role.MOVES)
            settings = Constant(attrs["levels"]), tables, Constant("catching" in attrs), Constant(attrs["keywords"])
            return call(dynamic.call, *settings, *args[count:], role=Role.MOVES)
        case "stack_add":
            _add_stack(builder, *args)
            return []
        case "view" if attrs.get("checked"):
            _check_steps(builder, op)
    return None


def _is_dense(builder: Builder, array: Value) -> Value:
    tests: list[Value] = []
    step: Value = integer(1)
    for axis in reversed(range(array.ndim)):
        length, stride = builder.dim(array, axis), builder.emit("stride", [array], INT, axis=axis)
        tests.append(builder.map("bitwise_or", builder.map("equal", length, 1), builder.map("equal", stride, step)))
        step = builder.map("multiply", step, length)
    return builder.all(tests)


def _check_steps(builder: Builder, op: Op) -> None:
    at = 0
    for entry in op.attrs["index"]:
        at += 0 if entry is None else 1 if entry == "i" else sum(entry)
        if isinstance(entry, tuple) and entry[2]:
            builder.require(builder.map("not_equal", op.args[at], 0), ValueError, Constant("slice step cannot be zero"))


def _add_stack(builder: Builder, target: Value, source: Value) -> None:
    assert isinstance(source.type, Stack)
    type = Array(Value(source.type.item).dtype, 1)
    count, held = (builder.emit("stack_size", [stack], INT) for stack in (source, target))

    def pad() -> list[Value]:
        builder.op("assign", [builder.emit("reserve", [target, count], type), Constant(0, source.type.item)])  # type: ignore[union-attr]
        return []

    builder.branch(builder.map("equal", held, 0), pad)
    builder.emit("release", [target, count], type)
    builder.op(
        "accumulate", [builder.emit("reserve", [target, count], type), builder.emit("release", [source, count], type)]
    )
