"""Appends typed operations to blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from adjoint.ir import operations as ops
from adjoint.ir import ranges
from adjoint.ir.elementwise import TRAITS, Name, Result
from adjoint.ir.nodes import AnyOp, Block, Constant, Op, Value
from adjoint.ir.operations import Role
from adjoint.ir.rule_parts import Rule
from adjoint.ir.types import BOOL, INT, OBJECT, Array, Scalar, Stack, Type, numeric, real_dtype
from adjoint.support.position import Position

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

    def append(self, op: AnyOp, *types: Type) -> AnyOp:
        """Emit a new operation, and give it a result of each type."""
        op.position = self.position
        for type in types:
            op.add_result(Value(type))
        self.block.ops.append(op)
        return op

    def keep(self, op: Op) -> None:
        """Emit an existing operation as it is."""
        self.block.ops.append(op)

    def repeat(self, op: AnyOp, args: Sequence[Value], prefix: str = "") -> AnyOp:
        """Apply `op` again, to operands for which it cannot fail."""
        again = op.with_operands(args, [result.like(prefix) for result in op.results])
        again.checked = False
        return self.append(again)

    def map(
        self,
        name: Name,
        *operands: Value | float,
        dtype: Any = None,
        checked: bool = False,
        contract: bool = False,
        checks_overflow: bool = False,
        no_wrap: bool = False,
        modular: bool = False,
        saturates: bool = False,
    ) -> Value:
        """Apply an elementwise function. Python numbers take the dtype of the last operand that is a value."""
        like = [operand for operand in operands if isinstance(operand, Value)][-1].dtype
        args = [operand if isinstance(operand, Value) else scalar(operand, like) for operand in operands]
        if dtype is None:
            result = TRAITS[name].result
            dtype = bool if result is Result.BOOL else real_dtype(like) if result is Result.REAL else like
        op = ops.Map(
            args, name=name, checked=checked, contract=contract, checks_overflow=checks_overflow, no_wrap=no_wrap
        )
        op.modular, op.saturates = modular, saturates
        return self.append(op, numeric(dtype, max(arg.ndim for arg in args))).result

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
        return self.append(ops.Dim([array], axis=axis), INT).result

    def stride(self, array: Value, axis: int) -> Value:
        return self.append(ops.Stride([array], axis=axis), INT).result

    def shape(self, array: Value) -> list[Value]:
        return [self.dim(array, axis) for axis in range(array.ndim)]

    def alloc(self, shape: Sequence[Value], dtype: Any, zero: bool = False, *, checked: bool = False) -> Value:
        return self.append(
            ops.Alloc(list(shape), zero=zero, checked=checked), Array(np.dtype(dtype), len(shape))
        ).result

    def broadcast(self, value: Value, shape: Sequence[Value], *, checked: bool = False) -> Value:
        return self.append(ops.Broadcast([value, *shape], checked=checked), Array(value.dtype, len(shape))).result

    def copy(self, array: Value, *, keeps_strides: bool = False) -> Value:
        return self.append(ops.Copy([array], keeps_strides=keeps_strides), array.type).result

    def load(
        self, array: Value, index: Sequence[Value] = (), *, checked: bool = False, in_bounds: tuple[int, ...] = ()
    ) -> Value:
        return self.append(ops.Load([array, *index], checked=checked, in_bounds=in_bounds), Scalar(array.dtype)).result

    def store(
        self,
        array: Value,
        index: Sequence[Value],
        item: Value,
        *,
        checked: bool = False,
        in_bounds: tuple[int, ...] = (),
    ) -> ops.Store:
        return self.append(ops.Store([array, *index, item], checked=checked, in_bounds=in_bounds))

    def increment(
        self, array: Value, index: Sequence[Value], item: Value, *, in_bounds: tuple[int, ...] = ()
    ) -> ops.Increment:
        return self.append(ops.Increment([array, *index, item], in_bounds=in_bounds))

    def total(self, value: Value) -> Value:
        """The sum of all elements."""
        if not value.ndim:
            return self.load(value) if value.is_array else value
        return self.append(ops.Reduce([value], name="sum", axes=tuple(range(value.ndim))), Scalar(value.dtype)).result

    def pop(self, stack: Value) -> Value:
        assert isinstance(stack.type, Stack)
        return self.append(ops.Pop([stack]), stack.type.item).result

    def box(self, value: Value, *, weak: bool = False) -> Value:
        return self.append(ops.Box([value], weak=weak), OBJECT).result

    def unbox(self, value: Value, type: Type) -> Value:
        return self.append(ops.Unbox([value]), type).result

    def foreign(
        self,
        function: Any,
        args: Sequence[Value],
        types: Sequence[Type],
        role: Role,
        *,
        pure: bool = False,
        unpacks: bool = False,
        keywords: tuple[str, ...] = (),
        written: tuple[int, ...] = (),
        rule: Rule | None = None,
    ) -> list[Value]:
        """Call a Python function. It returns one result as it is, and several as a tuple."""
        operands = [function if isinstance(function, Value) else Constant(function), *args]
        op = ops.Foreign(operands, role=role, pure=pure, unpacks=unpacks, keywords=keywords, written=written, rule=rule)
        return self.append(op, *types).results

    def branch(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value]],
        otherwise: Callable[[], Sequence[Value]] = list,
        *,
        likely: bool = False,
        either: bool = False,
    ) -> list[Value]:
        blocks = [Block(), Block()]
        for block, fill in zip(blocks, (then, otherwise)):
            with self.inside(block):
                block.yields = list(fill())
        op = ops.If([condition], blocks=blocks, likely=likely, either=either)
        return self.append(op, *(value.type for value in blocks[0].yields)).results

    def require(self, condition: Value, error: Callable[..., BaseException], *payload: Value) -> None:
        """Raise `error(*payload)` unless the condition holds."""
        self.branch(self.map("invert", condition), lambda: self.append(ops.Raise([Constant(error), *payload])).results)

    def count(
        self,
        trips: Value,
        carried: Sequence[Value],
        body: Callable[..., Sequence[Value]],
        *,
        fused: bool = False,
        independent: bool = False,
        bounded: bool = False,
    ) -> list[Value]:
        """Loop over `range(trips)`; `body(index, *carried)` gives the next carried values."""
        with self.inside(Block([Value(INT), *(value.like() for value in carried)])) as block:
            block.yields = [TRUE, *body(*block.params)]
        loop = ops.Loop.over(integer(0), trips, integer(1), TRUE, carried, block)
        loop.fused, loop.independent, loop.bounded = fused, independent, bounded
        return self.append(loop, *(value.type for value in carried)).results

    def trips(self, start: Value, stop: Value, step: Value) -> Value:
        """`len(range(start, stop, step))`, or 2**63 - 1 at least if that does not fit in 64 bits."""
        return ranges.trips(self, start, stop, step)
