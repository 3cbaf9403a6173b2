"""Keeps small arrays of known shape in a function's own frame, where LLVM can take them apart into registers.

One that a loop carries, a branch yields or a tape holds is passed on as a copy of its elements, if nobody can tell:

    loop (v = a):                   loop (v0 = a[0], v1 = a[1]):
      w = sin v             =>        v = alloc 2; v[0] = v0; v[1] = v1
      yield w                         w = sin v
                                      yield w[0], w[1]
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.immutable import immutable_classes
from adjoint.analysis.shapes import Shapes
from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, placeholder
from adjoint.ir.operations import (
    Alloc,
    Assign,
    Box,
    Call,
    Chunks,
    Effect,
    Foreign,
    ItemTransfer,
    Loop,
    NewStack,
    Push,
    Release,
    Reserve,
    Reshape,
    Role,
)
from adjoint.ir.rewrite import rewrite, substitute, use_counts
from adjoint.ir.types import Array, Scalar, Stack

# The most elements in an array that is passed by value, and the most bytes of arrays in a frame.
SMALL, FRAME_BYTES = 36, 1 << 15


def pass_by_value(function: Function, aliases: Aliases, shapes: Shapes) -> None:
    passer = _Passer(function, aliases, shapes)
    if passer.classes:
        passer.visit(function.body)
        substitute(function.body, passer.replaced)


def _item(op: ItemTransfer) -> Value:
    return op.item if isinstance(op, Push) else op.result


class _Passer(Builder):
    def __init__(self, function: Function, aliases: Aliases, shapes: Shapes) -> None:
        super().__init__()
        self.aliases, self.shapes = aliases, shapes
        # Python can tell whether two arrays that it gets or gives are one, and may write to them later.
        seen = Counter(map(aliases.of, function.params))
        outermost = set(function.body.ops)
        for op in function.body.walk():
            if isinstance(op, Box) or isinstance(op, Foreign) and op.role in (Role.MOVES, Role.SHADOWS):
                once = isinstance(op, Box) and op.value.is_array and op in outermost
                seen.update([aliases.of(arg) for arg in op.args] * (1 if once else 2))
        twice = {cls for cls, count in seen.items() if count > 1 and cls in aliases.boxed}
        self.classes = immutable_classes(function, aliases) - twice
        self.replaced: dict[Value, Value] = {}
        accesses: dict[Value, list[Value]] = defaultdict(list)
        for op in function.body.walk():
            if isinstance(op, ItemTransfer):
                accesses[op.stack].append(_item(op))
        counts = use_counts(function.body)
        self.stacks = {
            stack
            for stack, items in accesses.items()
            if isinstance(stack.op, NewStack) and counts[stack] == len(items) and all(map(self.is_small, items))
            if len(set(map(self.shapes, items))) == 1
        }

    def is_small(self, value: Value) -> bool:
        size = self.shapes.size(value) if value.is_array and self.aliases.of(value) in self.classes else None
        return size is not None and size <= SMALL

    def fresh(self, like: Value) -> Value:
        return self.alloc([integer(length or 0) for length in self.shapes(like)], like.dtype)

    def places(self, like: Value) -> list[list[Value]]:
        return [list(map(integer, at)) for at in itertools.product(*(range(n or 0) for n in self.shapes(like)))]

    def elements(self, array: Value, like: Value) -> list[Value]:
        if isinstance(array, Constant):
            return [placeholder(Scalar(array.dtype)) for _ in self.places(like)]
        return [self.load(array, at) for at in self.places(like)]

    def receive(self, array: Value) -> list[Value]:
        """New values for the elements of an array, from which it is put together here."""
        self.replaced[array] = self.fresh(array)
        elements = [Value(Scalar(array.dtype)) for _ in self.places(array)]
        for at, element in zip(self.places(array), elements):
            self.store(self.replaced[array], at, element)
        return elements

    def spread(self, values: Sequence[Value], receivers: list[Value]) -> list[Value]:
        pairs = zip(values, receivers)
        return [v for value, to in pairs for v in (self.elements(value, to) if self.is_small(to) else [value])]

    def gather(self, values: list[Value]) -> list[Value]:
        return [v for value in values for v in (self.receive(value) if self.is_small(value) else [value])]

    def visit(self, block: Block) -> None:
        for _, op in rewrite(block, self):
            if op.blocks:
                self.region(op)
            elif isinstance(op, ItemTransfer) and op.stack in self.stacks:
                self.tape(op)
            else:
                if isinstance(op, NewStack) and op.result in self.stacks and isinstance(op.result.type, Stack):
                    op.result.type = Stack(Scalar(Value(op.result.type.item).dtype))
                self.keep(op)

    def region(self, op: Op) -> None:
        if isinstance(op, Loop):
            receivers = list(op.params)
            op.carried = self.spread(op.carried, receivers)
            self.keep(op)
            with self.inside(Block()) as start:
                op.params = self.gather(receivers)
            self.visit(op.body)
            op.body.ops[:0] = start.ops
            with self.inside(op.body):
                op.updated = self.spread(op.updated, receivers)
        else:
            self.keep(op)
            for block in op.blocks:
                self.visit(block)
                with self.inside(block):
                    block.yields = self.spread(block.yields, op.results)
        results, op.results = self.gather(op.results), []
        for result in results:
            op.add_result(result)

    def tape(self, op: ItemTransfer) -> None:
        array, pushes = _item(op), isinstance(op, Push)
        count, shape = integer(self.shapes.size(array) or 0), [integer(n or 0) for n in self.shapes(array)]
        items = self.append((Reserve if pushes else Release)([op.stack, count]), Array(array.dtype, 1)).result
        items = self.append(Reshape([items, *shape], contiguous=True), array.type).result
        if not pushes:
            self.replaced[array] = self.fresh(array)
        self.append(Assign([items, array] if pushes else [self.replaced[array], items]))


def _is_kernel(op: Op) -> bool:
    return isinstance(op, Call) and op.kernel


def place_in_frame(function: Function, aliases: Aliases) -> None:
    """Put in the frame the small allocations that nothing uses once their block has ended."""
    leaving = {aliases.of(value) for block in function.blocks() for value in block.yields}
    for op in function.walk():
        if isinstance(op, (Push, Box, Loop, Chunks)) or op.effect is Effect.ANY and not _is_kernel(op):
            leaving.update(map(aliases.of, op.args))
    room = FRAME_BYTES
    for op in function.body.walk():
        if isinstance(op, Alloc) and aliases.of(op.result) not in leaving:
            size = op.result.dtype.itemsize
            for length in op.shape:
                size *= length.value if isinstance(length, Constant) and length.value >= 0 else FRAME_BYTES + 1
            if 0 < size <= min(room, FRAME_BYTES // 8):
                op.frame_size, room = size, room - size
