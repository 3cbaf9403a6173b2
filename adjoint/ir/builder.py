"""Appends typed operations to blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from adjoint.ir.kinds import Role
from adjoint.ir.nodes import Block, Constant, Op, Value
from adjoint.ir.types import BOOL, INT, Array, Scalar, Stack, Type, numeric, real_dtype
from adjoint.support.position import Position

PREDICATES = frozenset("less less_equal greater greater_equal equal not_equal isnan isinf isfinite signbit".split())
TRUE, FALSE = Constant(True, BOOL), Constant(False, BOOL)


def integer(value: int) -> Constant:
    return Constant(value, INT)


def scalar(value: Any, dtype: Any) -> Constant:
    return Constant(value, Scalar(np.dtype(dtype)))


class Builder:
    """Emits at the end of `block`, attributing each operation to `position`."""

    def __init__(self, block: Block | None = None, position: Position | None = None) -> None:
        self.block = block or Block()
        self.position = position

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    def op(
        self, kind: str, args: Sequence[Value], types: Sequence[Type] = (), blocks: Sequence[Block] = (), **attrs: Any
    ) -> Op:
        attrs = {key: value for key, value in attrs.items() if value is not False}
        op = Op(kind, list(args), [Value(type) for type in types], attrs, list(blocks), self.position)
        self.block.ops.append(op)
        return op

    def emit(self, kind: str, args: Sequence[Value], type: Type, **attrs: Any) -> Value:
        return self.op(kind, args, [type], **attrs).result

    def repeat(self, op: Op, args: Sequence[Value], prefix: str = "", **attrs: Any) -> Op:
        """Apply `op` again, to operands for which it cannot fail."""
        again = self.op(op.kind, args, **{**op.attrs, "checked": False, **attrs})
        for result in op.results:
            again.add_result(result.like(prefix))
        return again

    def map(self, name: str, *operands: Value | float, dtype: Any = None, **attrs: Any) -> Value:
        """Apply an elementwise function. Python numbers take the dtype of the last operand that is a value."""
        like = [operand for operand in operands if isinstance(operand, Value)][-1].dtype
        args = [operand if isinstance(operand, Value) else scalar(operand, like) for operand in operands]
        if dtype is None:
            dtype = bool if name in PREDICATES else real_dtype(like) if name in ("real", "imag", "absolute") else like
        return self.emit("map", args, numeric(dtype, max(arg.ndim for arg in args)), name=name, **attrs)

    def cast(self, value: Value, dtype: Any) -> Value:
        if value.dtype == dtype:
            return value
        if value.dtype.kind == "c" and np.dtype(dtype).kind not in "cb":
            return self.cast(self.map("real", value), dtype)
        if isinstance(value, Constant) and value.is_scalar and (np.dtype(dtype).kind in "fc" or value.dtype == bool):
            return scalar(value.value, dtype)
        return self.map("cast", value, dtype=dtype)

    def all(self, conditions: Sequence[Value]) -> Value:
        result: Value = conditions[0] if conditions else TRUE
        for condition in conditions[1:]:
            result = self.map("bitwise_and", result, condition)
        return result

    def dim(self, array: Value, axis: int) -> Value:
        return self.emit("dim", [array], INT, axis=axis)

    def shape(self, array: Value) -> list[Value]:
        return [self.dim(array, axis) for axis in range(array.ndim)]

    def alloc(self, shape: Sequence[Value], dtype: Any, zero: bool = False, **attrs: Any) -> Value:
        return self.emit("alloc", shape, Array(np.dtype(dtype), len(shape)), zero=zero, **attrs)

    def broadcast(self, value: Value, shape: Sequence[Value], **attrs: Any) -> Value:
        return self.emit("broadcast", [value, *shape], Array(value.dtype, len(shape)), **attrs)

    def copy(self, array: Value, **attrs: Any) -> Value:
        return self.emit("copy", [array], array.type, **attrs)

    def load(self, array: Value, index: Sequence[Value] = (), **attrs: Any) -> Value:
        return self.emit("load", [array, *index], Scalar(array.dtype), **attrs)

    def total(self, value: Value) -> Value:
        """The sum of all elements."""
        if not value.ndim:
            return self.load(value) if value.is_array else value
        return self.emit("reduce", [value], Scalar(value.dtype), name="sum", axes=tuple(range(value.ndim)))

    def pop(self, stack: Value) -> Value:
        assert isinstance(stack.type, Stack)
        return self.emit("pop", [stack], stack.type.item)

    def foreign(
        self, function: Any, args: Sequence[Value], types: Sequence[Type], role: Role, **attrs: Any
    ) -> list[Value]:
        """Call a Python function. It returns one result as it is, and several as a tuple."""
        callee = function if isinstance(function, Value) else Constant(function)
        return self.op("foreign", [callee, *args], types, role=role, **attrs).results

    def branch(
        self, condition: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]] = list
    ) -> list[Value]:
        blocks = Block(), Block()
        for block, fill in zip(blocks, (then, otherwise)):
            with self.inside(block):
                block.yields = list(fill())
        return self.op("if", [condition], [value.type for value in blocks[0].yields], blocks).results

    def require(self, condition: Value, error: Callable[..., BaseException], *payload: Value) -> None:
        """Raise `error(*payload)` unless the condition holds."""
        self.branch(self.map("invert", condition), lambda: self.op("raise", [Constant(error), *payload]).results)

    def count(
        self, trips: Value, carried: Sequence[Value], body: Callable[..., Sequence[Value]], **attrs: Any
    ) -> list[Value]:
        """Loop over `range(trips)`; `body(index, *carried)` gives the next carried values."""
        with self.inside(Block([Value(INT), *(value.like() for value in carried)])) as block:
            block.yields = [TRUE, *body(*block.params)]
        args = [integer(0), trips, integer(1), TRUE, *carried]
        return self.op("loop", args, [value.type for value in carried], [block], **attrs).results

    def trips(self, start: Value, stop: Value, step: Value) -> Value:
        """`len(range(start, stop, step))`."""
        span = self.map("subtract", stop, start)
        if not (isinstance(step, Constant) and step.value == 1):
            span = self.map("negative", self.map("floor_divide", self.map("negative", span), step))
        return self.map("maximum", span, 0)
