"""Values, operations, blocks and functions. They compare by identity, and passes rewrite them in place."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adjoint.ir.types import OBJECT, Array, Scalar, Type
from adjoint.support.position import Position

Lengths = tuple[tuple[int, tuple[int | None, ...]], ...]

next_serial = itertools.count().__next__


class Value:
    """Assigned once: by the operation `op`, or as a parameter of a block if `op` is None."""

    __slots__ = ("name", "op", "serial", "type")

    def __init__(self, type: Type, name: str = "") -> None:
        self.type = type
        self.name = name
        self.op: Op | None = None
        self.serial = next_serial()

    @property
    def dtype(self) -> np.dtype[Any]:
        assert isinstance(self.type, Scalar | Array), self
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return self.type.ndim if isinstance(self.type, Array) else 0

    @property
    def is_array(self) -> bool:
        return isinstance(self.type, Array)

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.type, Scalar)

    def like(self, prefix: str = "") -> Value:
        """A new value of the same type, named after this one."""
        return Value(self.type, prefix + self.name if self.name else "")

    def __repr__(self) -> str:
        return f"%{self.name}.{self.serial}: {self.type}"


class Constant(Value):
    """A scalar or Python object known at compile time. Of an array or stack type, it stands for an empty one."""

    __slots__ = ("value",)

    def __init__(self, value: Any, type: Type = OBJECT) -> None:
        super().__init__(type)
        self.value = type.dtype.type(value).item() if isinstance(type, Scalar) and not _is_big(value, type) else value

    def __repr__(self) -> str:
        return f"{self.value!r}: {self.type}"


def _is_big(value: Any, type: Scalar) -> bool:
    return type.dtype == np.int64 and isinstance(value, int) and not -(2**63) <= value < 2**63


def placeholder(type: Type) -> Constant:
    """What a path yields for a value that nothing reads on that path."""
    return Constant(0 if isinstance(type, Scalar) else None, type)


def identity(value: Value) -> Any:
    """A key that is equal for values that are surely the same."""
    if not isinstance(value, Constant):
        return value
    return value.type, repr(value.value) if value.is_scalar else id(value.value)


def is_constant(value: Value, number: Any) -> bool:
    return isinstance(value, Constant) and value.is_scalar and bool(value.value == number)


@dataclass(slots=True, eq=False, repr=False)
class Op:
    """One operation. `adjoint.ir.kinds` says what each kind takes and does."""

    kind: str
    args: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    position: Position | None = None

    def __post_init__(self) -> None:
        for result in self.results:
            result.op = self

    @property
    def result(self) -> Value:
        [result] = self.results
        return result

    @property
    def name(self) -> str:
        """The function that a `map`, `reduce` or `primitive` applies; otherwise the kind."""
        return str(self.attrs.get("name", self.kind))

    def add_result(self, value: Value) -> Value:
        value.op = self
        self.results.append(value)
        return value

    def __repr__(self) -> str:
        return f"<{self.results} = {self.name} {self.args}>"


@dataclass(slots=True, eq=False, repr=False)
class Block:
    params: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)

    def walk(self) -> Iterator[Op]:
        """Every operation in here, each before those nested in it."""
        pending = [iter(self.ops)]
        while pending:
            for op in pending[-1]:
                yield op
                if op.blocks:
                    pending.append(itertools.chain.from_iterable([block.ops for block in op.blocks]))
                    break
            else:
                pending.pop()

    def nested(self) -> Iterator[Block]:
        """This block and every block in it."""
        yield self
        for op in self.walk():
            yield from op.blocks


@dataclass(slots=True, eq=False, repr=False)
class Function:
    name: str
    body: Block = field(default_factory=Block)
    doc: str = ""
    # Of an entry function: the positions of the array parameters that are known to be in C order.
    contiguous: frozenset[int] = frozenset()
    # And the positions of those with lengths that are known, each with its shape; None stands for any length.
    lengths: Lengths = ()

    @property
    def params(self) -> list[Value]:
        return self.body.params

    def reachable(self) -> list[Function]:
        """This function, then those that it calls or differentiates, directly or not."""
        found = [self]
        for function in found:
            for op in function.body.walk():
                callee = op.attrs.get("callee")
                if callee is not None and callee not in found:
                    found.append(callee)
        return found

    def walk(self) -> Iterator[Op]:
        """Every operation of this function and of those that it reaches."""
        for function in self.reachable():
            yield from function.body.walk()

    def blocks(self) -> Iterator[Block]:
        for function in self.reachable():
            yield from function.body.nested()
