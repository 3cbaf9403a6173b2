"""If-conversion: removes the branches on which the lanes of a vector may disagree.

Both arms run, and a mask picks what counts. What is unsafe to run under a false mask keeps a branch, called a guard.

    %y = if %c                          %a = sqrt %x
      then: %a = sqrt %x                %b = if[guard] %c
            %b = load %u, %j      =>      then: yield (load %u, %j)
            yield %a + %b                 else: yield 0.0
      else: yield 0.0                   %y = where %c, %a + %b, 0.0
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from adjoint.ir.builder import Builder, scalar
from adjoint.ir.nodes import Block, Op, Value, placeholder
from adjoint.ir.operations import (
    Access,
    AxisQuery,
    ElementWrite,
    If,
    ItemTransfer,
    Load,
    Loop,
    Map,
    NewStack,
    Raise,
    Store,
    View,
)
from adjoint.ir.rewrite import clone_op, rewrite, substitute, within
from adjoint.ir.types import Scalar, Stack
from adjoint.passes.loops.dependence import NotVectorizable


def is_guard(op: Op) -> bool:
    return isinstance(op, If) and op.guard


def predicate(body: Block, varying: Collection[Value], blends: bool) -> None:
    """With `blends`, a masked write may read an element and write it back unchanged, which needs no guard."""
    predicator = _Predicator(varying, blends, _mirrored_stacks(body, varying))
    predicator.visit(body)
    substitute(body, predicator.replaced)


def _mirrored_stacks(body: Block, varying: Collection[Value]) -> set[Value]:
    """An iteration's own tapes of scalars, if they stay in step when their push and pop both ignore the mask."""
    paths: dict[Value, list[tuple[object, ...]]] = defaultdict(list)

    def visit(block: Block, path: tuple[object, ...]) -> None:
        for op in block.ops:
            if isinstance(op, ItemTransfer):
                paths[op.stack].append(path)
            for inner in op.blocks:
                visit(inner, (*path, (type(op), isinstance(op, If) and op.condition in varying)))

    visit(body, ())
    balanced = (op.result for op in body.ops if isinstance(op, NewStack) and op.balanced)
    own = (stack for stack in balanced if isinstance(stack.type, Stack) and isinstance(stack.type.item, Scalar))
    return {stack for stack in own if len(paths[stack]) == 2 and len(set(paths[stack])) == 1}


class _Predicator(Builder):
    def __init__(self, varying: Collection[Value], blends: bool, stacks: Collection[Value]) -> None:
        super().__init__()
        self.varying, self.blends, self.stacks = varying, blends, stacks
        self.replaced: dict[Value, Value] = {}

    def visit(self, block: Block) -> None:
        for _, op in rewrite(block, self):
            if isinstance(op, If) and op.condition in self.varying:
                if any(isinstance(inner, Loop) for inner in within(op)):
                    raise NotVectorizable
                self.flatten(op, None)
            else:
                self.keep(op)
                for inner in op.blocks:
                    self.visit(inner)

    def flatten(self, branch: If, mask: Value | None) -> None:
        """Emit both arms of a branch, which is itself reached only where `mask` holds."""
        if not all(result.is_scalar for result in branch.results):
            raise NotVectorizable
        condition = branch.condition
        for block, holds in zip(branch.blocks, (condition, self.map("invert", condition))):
            taken = self.map("bitwise_and", mask, holds) if mask else holds
            if raises := next((op for op in block.ops if isinstance(op, Raise)), None):
                self.append(If([taken], blocks=[Block([], [raises]), Block()]))
                continue
            for op in block.ops:
                self.position = op.position
                self.masked(op, taken)
        for result, then, otherwise in zip(branch.results, branch.then.yields, branch.otherwise.yields):
            self.replaced[result] = self.map("where", condition, then, otherwise)

    def masked(self, op: Op, mask: Value) -> None:
        """Emit an operation so that it has no effect where the mask is false."""
        in_bounds = isinstance(op, Access) and len(op.in_bounds) == op.array.ndim
        if isinstance(op, If):
            self.flatten(op, mask)
        elif isinstance(op, Map | AxisQuery) or in_bounds and isinstance(op, Load):
            self.keep(op)
        elif isinstance(op, ItemTransfer) and op.stack in self.stacks:
            self.keep(op)
        elif in_bounds and self.blends and isinstance(op, ElementWrite):
            op.item = self.map("where", mask, op.item, self.neutral_item(op))
            self.keep(op)
        elif isinstance(op, View):
            if op.checked:
                self.append(If([mask], blocks=[Block([], [clone_op(op, {})]), Block()], guard=True))
                op.checked = False
            self.keep(op)
        elif all(result.is_scalar for result in op.results):
            copy, types = clone_op(op, {}), [result.type for result in op.results]
            blocks = [Block([], [copy], list(copy.results)), Block([], [], list(map(placeholder, types)))]
            self.replaced.update(zip(op.results, self.append(If([mask], blocks=blocks, guard=True), *types).results))
        else:
            raise NotVectorizable

    def neutral_item(self, write: ElementWrite) -> Value:
        """The item with which a write changes nothing."""
        if not isinstance(write, Store):
            return scalar(-0.0, write.item.dtype)
        load = Load([write.array, *write.index], checked=write.checked, in_bounds=write.in_bounds)
        load.nonnegative, load.unit_axis = write.nonnegative, write.unit_axis
        return self.append(load, write.item.type).result
