"""Removes the branches on which neighbouring trips may disagree: both arms run, and a mask picks what counts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from adjoint.ir.builder import Builder, scalar
from adjoint.ir.kinds import Effect, effect
from adjoint.ir.nodes import Block, Op, Value, placeholder
from adjoint.ir.rewrite import clone_op, substitute, within
from adjoint.ir.types import Scalar
from adjoint.passes.loops.dependence import Unfit
from adjoint.passes.loops.hoisting import ACCESSES


def is_check(op: Op) -> bool:
    """Whether this is a branch that does nothing but raise, if its condition holds."""
    if op.kind != "if" or op.results or op.blocks[1].ops:
        return False
    return any(inner.kind == "raise" for inner in op.blocks[0].ops)


def predicate(body: Block, varying: Collection[Value], blends: bool) -> None:
    """With `blends`, a trip may write back what it has read from an element that it should leave alone."""
    predicator = _Predicator(varying, blends, _mirrored_stacks(body, varying))
    predicator.visit(body)
    substitute(body, predicator.replaced)


def _mirrored_stacks(body: Block, varying: Collection[Value]) -> set[Value]:
    """A trip's own tapes, if they stay in step when both the push and the pop ignore the branches that vary."""
    paths: dict[Value, list[tuple[object, ...]]] = defaultdict(list)

    def visit(block: Block, path: tuple[object, ...]) -> None:
        for op in block.ops:
            if op.kind in ("push", "pop"):
                paths[op.args[0]].append(path)
            for inner in op.blocks:
                visit(inner, (*path, op.kind == "loop" or ("if", op.args[0] in varying)))

    visit(body, ())
    own = {op.result for op in body.ops if "balanced" in op.attrs and isinstance(op.result.type.item, Scalar)}  # type: ignore[union-attr]
    return {stack for stack in own if len(paths[stack]) == 2 and len(set(paths[stack])) == 1}


class _Predicator(Builder):
    def __init__(self, varying: Collection[Value], blends: bool, stacks: Collection[Value]) -> None:
        super().__init__()
        self.varying, self.blends, self.stacks = varying, blends, stacks
        self.replaced: dict[Value, Value] = {}

    def visit(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        with self.inside(block):
            for op in ops:
                if op.kind == "if" and op.args[0] in self.varying:
                    if any(inner.kind == "loop" for inner in within(op)):
                        raise Unfit
                    self.flatten(op, None)
                else:
                    block.ops.append(op)
                    for inner in op.blocks:
                        self.visit(inner)

    def flatten(self, op: Op, mask: Value | None) -> None:
        if not all(result.is_scalar for result in op.results):
            raise Unfit
        self.position, [condition] = op.position, op.args
        for block, holds in zip(op.blocks, (condition, self.map("invert", condition))):
            taken = self.map("bitwise_and", mask, holds) if mask else holds
            if raises := [inner for inner in block.ops if inner.kind == "raise"]:
                self.op("if", [taken], blocks=[Block([], raises[:1]), Block()])
                continue
            for inner in block.ops:
                self.position = inner.position
                self.masked(inner, taken)
        for result, then, otherwise in zip(op.results, *(block.yields for block in op.blocks)):
            self.replaced[result] = self.map("where", condition, then, otherwise)

    def masked(self, op: Op, mask: Value) -> None:
        in_range = op.kind in ACCESSES and len(op.attrs.get("inside", ())) == op.args[0].ndim
        if op.kind == "if":
            self.flatten(op, mask)
        elif op.kind in ("map", "dim", "stride") or in_range and op.kind == "load":
            self.block.ops.append(op)
        elif op.kind in ("push", "pop") and op.args[0] in self.stacks:
            self.block.ops.append(op)
        elif in_range and self.blends:
            array, *index, value = op.args
            unchanged = self.load(array, index, **op.attrs) if op.kind == "store" else scalar(-0.0, value.dtype)
            op.args[-1] = self.map("where", mask, value, unchanged)
            self.block.ops.append(op)
        elif effect(op) is Effect.VIEW:
            if op.attrs.get("checked"):
                self.op("if", [mask], blocks=[Block([], [clone_op(op, {})]), Block()], guard=True)
                del op.attrs["checked"]
            self.block.ops.append(op)
        elif all(result.is_scalar for result in op.results):
            copy = clone_op(op, {})
            blocks = Block([], [copy], list(copy.results)), Block([], [], [placeholder(r.type) for r in op.results])
            guarded = self.op("if", [mask], [result.type for result in op.results], blocks, guard=True)
            self.replaced.update(zip(op.results, guarded.results))
        else:
            raise Unfit
