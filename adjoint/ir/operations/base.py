"""Named views of an operation's operands and blocks, for the classes of operations to declare."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from adjoint.ir.nodes import Block, Op, Value
from adjoint.ir.types import INT


class Operand:
    """`op.args[place]`."""

    def __init__(self, place: int) -> None:
        self.place = place

    def __get__(self, op: Op, owner: type | None = None) -> Value:
        return op.args[self.place]

    def __set__(self, op: Op, value: Value) -> None:
        op.args[self.place] = value


class Operands:
    """`op.args[start:stop]`. Reading gives a copy, so change it by assigning the whole."""

    def __init__(self, start: int, stop: int | None = None) -> None:
        self.places = slice(start, stop)

    def __get__(self, op: Op, owner: type | None = None) -> Sequence[Value]:
        return op.args[self.places]

    def __set__(self, op: Op, values: Iterable[Value]) -> None:
        op.args[self.places] = values


class Region:
    """`op.blocks[place]`."""

    def __init__(self, place: int) -> None:
        self.place = place

    def __get__(self, op: Op, owner: type | None = None) -> Block:
        return op.blocks[self.place]

    def __set__(self, op: Op, block: Block) -> None:
        op.blocks[self.place] = block


def are_integers(values: Sequence[Value], count: int) -> bool:
    return [value.type for value in values] == [INT] * count
