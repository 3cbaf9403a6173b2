"""Marks where variables die, so that paths which meet need to agree only on the live ones."""

from __future__ import annotations

from adjoint.frontend.scope import RESULT
from adjoint.ir.nodes import Block, Op

Names = frozenset[str]


def forget_dead_variables(body: Block) -> None:
    """Put a `forget` before each point where paths meet."""
    liveness = _Liveness()
    liveness.block(body, frozenset([RESULT]), frozenset())
    for (block, index), names in sorted(liveness.dead.items(), key=lambda item: -item[0][1]):
        if names:
            block.ops.insert(index, Op("forget", attrs={"variables": names}))


def _names(blocks: list[Block], *kinds: str) -> Names:
    return frozenset(op.attrs["variable"] for block in blocks for op in block.walk() if op.kind in kinds)


class _Liveness:
    def __init__(self) -> None:
        self.dead: dict[tuple[Block, int], Names] = {}
        self.labels: dict[str, tuple[Names, Names]] = {}

    def block(self, block: Block, live: Names, handlers: Names, assigned: Names = frozenset()) -> Names:
        """What is live on entry, given what is live at the end and what enclosing handlers read."""
        self.dead[block, len(block.ops)] = assigned - live - handlers
        for index, op in reversed(list(enumerate(block.ops))):
            match op.kind:
                case "get":
                    live |= {op.attrs["variable"]}
                case "set" | "delete":
                    live -= {op.attrs["variable"]}
                case "raise":
                    live = frozenset()
                case "exit":
                    live, inside = self.labels[op.attrs["label"]]
                    self.dead[block, index] = inside - live - handlers
                case _ if op.blocks:
                    live = self.region(op, live, handlers)
                    if op.kind in ("for", "while"):
                        self.dead[block, index] = _names(op.blocks, "set") - live - handlers
        return live

    def region(self, op: Op, after: Names, handlers: Names) -> Names:
        assigned = _names(op.blocks, "set", "delete")
        match op.kind:
            case "if":
                return frozenset().union(*(self.block(block, after, handlers, assigned) for block in op.blocks))
            case "block":
                self.labels[op.attrs["label"]] = after, assigned
                return self.block(op.blocks[0], after, handlers, assigned)
            case "try":
                caught = self.block(op.blocks[1], after, handlers, assigned)
                op.attrs["dead"] = assigned - caught - handlers
                return self.block(op.blocks[0], after, handlers | caught, assigned) | caught
            case "generator":
                self.block(op.blocks[0], frozenset(), frozenset(), assigned)
                return after
        head = after
        while True:
            live = self.block(op.blocks[-1], head, handlers, assigned) | after
            if op.kind == "while":
                live = self.block(op.blocks[0], live, handlers)
            if live <= head:
                return head
            head |= live
