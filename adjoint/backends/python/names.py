"""Decides which values become parts of expressions, and which variable each of the others lives in."""

from __future__ import annotations

import builtins
import keyword
from collections import defaultdict
from collections.abc import Collection, Iterator

from adjoint.ir.kinds import Effect, effect, reads
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.rewrite import use_counts
from adjoint.ir.types import INT

# How many operations one expression may hold.
LARGEST = 40


class Names:
    def __init__(self, function: Function, reserved: Collection[str]) -> None:
        self.counts = use_counts(function.body)
        self.folded: set[Value] = set()
        self._sizes: dict[Value, int] = {}
        self._taken = {*reserved, *keyword.kwlist, *vars(builtins)}
        self._names: dict[Value, str] = {}
        self._shares: dict[Value, Value] = {}
        for block in function.body.nested():
            self._fold(block)
        for block in function.body.nested():
            self._share(block)

    def _fold(self, block: Block) -> None:
        waiting: set[Value] = set()

        def use(values: list[Value]) -> None:
            for value in waiting.intersection(values):
                if self._sizes[value] < LARGEST:
                    self.folded.add(value)

        for op in block.ops:
            # A loop's bounds and a swap's operands may be evaluated more than once, or late.
            use(op.args[:3] if op.kind == "loop" else op.args)
            if len(op.results) != 1 or op.blocks or effect(op) in (Effect.WRITE, Effect.ANY) and not _is_expression(op):
                waiting.clear()
                continue
            value = op.result
            self._sizes[value] = 1 + sum(self._sizes[arg] for arg in op.args if arg in self.folded)
            if not value.name and self.counts[value] and self._is_trivial(op):
                self.folded.add(value)
            elif self.counts[value] == 1 and not value.name and op.kind != "stack":
                waiting.add(value)
        use(block.yields)

    def _is_trivial(self, op: Op) -> bool:
        """Whether an operation reads better written out at each use."""
        if any(
            arg in self.folded and arg.op and reads(arg.op) or arg in self.folded and self._sizes[arg] > 3
            for arg in op.args
        ):
            return False
        shift = op.name in ("add", "subtract") and op.result.type == INT and isinstance(op.args[1], Constant)
        return shift or op.kind == "dim" or op.kind == "view" and not op.attrs.get("checked")

    def _evaluated(self, values: list[Value]) -> Iterator[Value]:
        for value in values:
            yield from self._evaluated(value.op.args) if value in self.folded and value.op else [value]

    def _uses(self, op: Op) -> Iterator[Value]:
        yield from self._evaluated(op.args)
        for block in op.blocks:
            for inner in block.nested():
                yield from self._evaluated([*inner.yields, *(arg for nested in inner.ops for arg in nested.args)])

    def _share(self, block: Block) -> None:
        """Let values that pass into or out of a region live in the variable that carries them."""
        for op in block.ops:
            if op.kind == "loop":
                [body] = op.blocks
                last = self._last_uses(body)
                for start, param, end, result in zip(op.args[4:], body.params[1:], body.yields[1:], op.results):
                    self._shares[param] = result
                    if self._is_own(start, block) and self.counts[start] == 1:
                        self._shares[start] = result
                    if self._is_own(end, body) and end.op and body.yields.count(end) == 1:
                        made = body.ops.index(end.op)
                        if last[param] < made or last[param] == made and not self._is_clobbered(end.op, param, end):
                            self._shares[end] = result
            elif op.kind == "if":
                for arm in op.blocks:
                    for end, result in zip(arm.yields, op.results):
                        if self._is_own(end, arm) and result not in self._shares:
                            self._shares[end] = result

    def _is_clobbered(self, op: Op, param: Value, end: Value) -> bool:
        """Whether a region that computes `end` into the variable of `param` would spoil its own use of it."""
        if op.kind != "loop":
            return False
        return op.args[4 + op.results.index(end)] is not param or list(self._uses(op)).count(param) > 1

    def _is_own(self, value: Value, block: Block) -> bool:
        return value.op is not None and value not in self.folded and value not in self._shares and value.op in block.ops

    def _last_uses(self, block: Block) -> dict[Value, int]:
        last: dict[Value, int] = defaultdict(lambda: -1)
        for index, op in enumerate(block.ops):
            if not (len(op.results) == 1 and op.result in self.folded):
                last.update(dict.fromkeys(self._uses(op), index))
        last.update(dict.fromkeys(self._evaluated(block.yields), len(block.ops)))
        return last

    def fresh(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._taken:
            number += 1
            name = f"{wanted}_{number}"
        self._taken.add(name)
        return name

    def __getitem__(self, value: Value) -> str:
        wanted = value.name
        while value in self._shares:
            value = self._shares[value]
            wanted = value.name or wanted
        if value not in self._names:
            self._names[value] = self.fresh(wanted if wanted.isidentifier() else "t")
        return self._names[value]


def _is_expression(op: Op) -> bool:
    return op.kind == "pop" or op.kind == "foreign" and bool(op.attrs.get("pure"))
