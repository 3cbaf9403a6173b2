"""Liveness analysis: finds where variables die, so that paths which meet need to agree only on the live ones."""

from __future__ import annotations

from adjoint.frontend.scope import RESULT
from adjoint.ir.nodes import Block, Op
from adjoint.ir.operations import (
    Delete,
    Exit,
    For,
    Forget,
    Generator,
    Get,
    If,
    Labeled,
    LocalOp,
    Raise,
    Set,
    Try,
    While,
)

Names = frozenset[str]


def forget_dead_variables(body: Block) -> None:
    """Put a `Forget` before each point where paths meet."""
    liveness = _Liveness()
    liveness.block(body, frozenset([RESULT]), frozenset())
    for (block, index), names in sorted(liveness.dead.items(), key=lambda item: -item[0][1]):
        if names:
            block.ops.insert(index, Forget(variables=names))


def _names(blocks: list[Block], *classes: type[LocalOp]) -> Names:
    return frozenset(op.variable for block in blocks for op in block.walk() if isinstance(op, classes))


class _Liveness:
    def __init__(self) -> None:
        self.dead: dict[tuple[Block, int], Names] = {}
        self.labels: dict[object, tuple[Names, Names]] = {}

    def block(self, block: Block, live: Names, handlers: Names, assigned: Names = frozenset()) -> Names:
        """What is live on entry, given what is live at the end and what enclosing handlers read."""
        self.dead[block, len(block.ops)] = assigned - live - handlers
        for index, op in reversed(list(enumerate(block.ops))):
            match op:
                case Get():
                    live |= {op.variable}
                case Set() | Delete():
                    live -= {op.variable}
                case Raise():
                    live = frozenset()
                case Exit():
                    live, inside = self.labels[op.label]
                    self.dead[block, index] = inside - live - handlers
                case _ if op.blocks:
                    live = self.region(op, live, handlers)
                    if isinstance(op, For | While):
                        self.dead[block, index] = _names(op.blocks, Set) - live - handlers
        return live

    def region(self, op: Op, after: Names, handlers: Names) -> Names:
        assigned = _names(op.blocks, Set, Delete)
        match op:
            case If():
                return frozenset().union(*(self.block(block, after, handlers, assigned) for block in op.blocks))
            case Labeled():
                self.labels[op.label] = after, assigned
                return self.block(op.body, after, handlers, assigned)
            case Try():
                caught = self.block(op.handler, after, handlers, assigned)
                op.dead = assigned - caught - handlers
                return self.block(op.body, after, handlers | caught, assigned) | caught
            case Generator():
                self.block(op.body, frozenset(), frozenset(), assigned)
                return after
        assert isinstance(op, For | While), op
        head = after
        while True:
            live = self.block(op.body, head, handlers, assigned) | after
            if isinstance(op, While):
                live = self.block(op.test, live, handlers)
            if live <= head:
                return head
            head |= live
