"""Keeps small arrays of known shape in a function's own frame, where LLVM can take them apart into registers.

One that a loop carries, a branch yields or a tape holds is passed on as a copy of its elements, if nobody can tell.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.immutable import immutable_classes
from adjoint.analysis.shapes import Shapes
from adjoint.ir.builder import Builder, integer
from adjoint.ir.kinds import Effect, Role, effect
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, placeholder
from adjoint.ir.rewrite import substitute, use_counts
from adjoint.ir.types import Array, Scalar, Stack

# The most elements in an array that is passed by value, and the most bytes of arrays in a frame.
SMALL, FRAME_BYTES = 36, 1 << 15


def state_lengths(function: Function) -> None:
    """Have dense arguments show their known lengths, and so their strides, as constants."""
    builder, views = Builder(), {}
    for k, lengths in function.lengths:
        if k in function.contiguous:
            array = function.params[k]
            shape = [builder.dim(array, axis) if n is None else integer(n) for axis, n in enumerate(lengths)]
            views[array] = builder.emit("reshape", [array, *shape], array.type, dense=True)
    substitute(function.body, views)
    function.body.ops[:0] = builder.block.ops


def pass_by_value(function: Function, aliases: Aliases, shapes: Shapes) -> None:
    passer = _Passer(function, aliases, shapes)
    if passer.classes:
        passer.visit(function.body)
        substitute(function.body, passer.replaced)


class _Passer(Builder):
    def __init__(self, function: Function, aliases: Aliases, shapes: Shapes) -> None:
        super().__init__()
        self.aliases, self.shapes = aliases, shapes
        # Python can tell whether two arrays that it gets or gives are one, and may write to them later.
        seen = Counter(map(aliases.of, function.params))
        for op in function.body.walk():
            if op.kind == "box" or op.attrs.get("role") in (Role.MOVES, Role.SHADOWS):
                once = op.kind == "box" and op.args[0].is_array and op in function.body.ops
                seen.update([aliases.of(arg) for arg in op.args] * (1 if once else 2))
        twice = {cls for cls, count in seen.items() if count > 1 and cls in aliases.boxed}
        self.classes = immutable_classes(function, aliases) - twice
        self.replaced: dict[Value, Value] = {}
        accesses: dict[Value, list[Value]] = defaultdict(list)
        for op in function.body.walk():
            if op.kind in ("push", "pop"):
                accesses[op.args[0]].append(op.args[1] if op.kind == "push" else op.result)
        counts = use_counts(function.body)
        self.stacks = {
            stack
            for stack, items in accesses.items()
            if stack.op and stack.op.kind == "stack" and counts[stack] == len(items) and all(map(self.is_small, items))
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
            self.op("store", [self.replaced[array], *at, element])
        return elements

    def spread(self, values: list[Value], receivers: list[Value]) -> list[Value]:
        pairs = zip(values, receivers)
        return [v for value, to in pairs for v in (self.elements(value, to) if self.is_small(to) else [value])]

    def gather(self, values: list[Value]) -> list[Value]:
        return [v for value in values for v in (self.receive(value) if self.is_small(value) else [value])]

    def visit(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        with self.inside(block):
            for op in ops:
                self.position = op.position
                if op.blocks:
                    self.region(op)
                elif op.kind in ("push", "pop") and op.args[0] in self.stacks:
                    self.tape(op)
                else:
                    if op.kind == "stack" and op.result in self.stacks and isinstance(op.result.type, Stack):
                        op.result.type = Stack(Scalar(Value(op.result.type.item).dtype))
                    block.ops.append(op)

    def region(self, op: Op) -> None:
        skip = op.kind == "loop"
        receivers = op.blocks[0].params[1:] if skip else list(op.results)
        op.args[4:] = self.spread(op.args[4:], receivers)
        self.block.ops.append(op)
        for block in op.blocks:
            with self.inside(Block()) as start:
                block.params[1:] = self.gather(block.params[1:])
            self.visit(block)
            block.ops[:0] = start.ops
            with self.inside(block):
                block.yields[skip:] = self.spread(block.yields[skip:], receivers)
        results, op.results = self.gather(op.results), []
        for result in results:
            op.add_result(result)

    def tape(self, op: Op) -> None:
        array = op.args[1] if op.kind == "push" else op.result
        count, shape = integer(self.shapes.size(array) or 0), [integer(n or 0) for n in self.shapes(array)]
        items = self.emit("reserve" if op.kind == "push" else "release", [op.args[0], count], Array(array.dtype, 1))
        items = self.emit("reshape", [items, *shape], array.type, dense=True)
        if op.kind == "pop":
            self.replaced[array] = self.fresh(array)
        self.op("assign", [items, array] if op.kind == "push" else [self.replaced[array], items])


def place_in_frame(function: Function, aliases: Aliases) -> None:
    """Mark the small allocations that nothing uses once their block has ended."""
    leaving = {aliases.of(value) for block in function.blocks() for value in block.yields}
    for op in function.walk():
        if op.kind in ("push", "box", "loop", "chunks") or effect(op) is Effect.ANY and "kernel" not in op.attrs:
            leaving.update(map(aliases.of, op.args))
    room = FRAME_BYTES
    for op in function.body.walk():
        if op.kind == "alloc" and aliases.of(op.result) not in leaving:
            size = op.result.dtype.itemsize
            for length in op.args:
                size *= length.value if isinstance(length, Constant) and length.value >= 0 else FRAME_BYTES + 1
            if 0 < size <= min(room, FRAME_BYTES // 8):
                op.attrs["frame"], room = size, room - size
