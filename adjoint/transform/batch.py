"""Batches: a derivative is made for one lane, then whatever depends on that lane's tangents or seeds is repeated.

The primal, its effects and its tape depend on no lane, so they exist once.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from adjoint.analysis.aliases import Aliases, root_of
from adjoint.ir.builder import Builder
from adjoint.ir.kinds import Request, Role, flows, writes
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.rewrite import clone_op, within
from adjoint.runtime.derivatives.shadows import OneLaneOnly


def outline_batches(entry: Function) -> None:
    """Make each wide `derive` one of the mode "batch", whose callee takes the derivative for a single lane."""
    for op in [op for op in entry.walk() if op.kind == "derive" and op.attrs["request"].width > 1]:
        request, callee = op.attrs["request"], op.attrs["callee"]
        if request.mode == "forward" and any(inner.kind in ("dynamic", "box", "unbox") for inner in callee.walk()):
            # Its lanes may need a table each, which the forward transform gives them.
            continue
        given, found = (request.inputs, request.outputs)[:: 1 if request.mode == "forward" else -1]
        lane = Builder(Block([arg.like() for arg in op.args[: len(callee.params) + given]]), op.position)
        types = [result.type for result in op.results[: len(callee.body.yields) + found]]
        single = dataclasses.replace(request, width=1)
        lane.block.yields = list(lane.op("derive", lane.block.params, types, callee=callee, request=single).results)
        batch = Function(callee.name + "_batch", lane.block)
        op.attrs.update(callee=batch, request=Request("batch", given, found, request.width))


def expand_batch(builder: Builder, op: Op, prepare: Callable[[Function], None]) -> list[Value]:
    function, request = op.attrs["callee"], op.attrs["request"]
    prepare(function)
    for inner in function.walk():
        if inner.kind == "dynamic" and inner.attrs["levels"] or inner.attrs.get("role") is Role.SHADOWS:
            raise OneLaneOnly(
                "a batch of seeds cannot pass through dynamic operations or real Python objects",
                "Take the derivatives one at a time, with Duplicated.",
                inner.position or op.position,
            )
    body, tail = function.body, Builder(function.body)
    given = body.params[len(body.params) - request.inputs :]
    found = body.yields[len(body.yields) - request.outputs :]
    lanes = _Lanes(function, given, request.width)
    if lanes(lanes.aliases.world):
        # Every dynamic operation would be repeated for each lane, those of the primal too.
        problem = "a batch of derivatives cannot pass through a rule that gives them to real Python objects"
        raise OneLaneOnly(problem, "Take the derivatives one at a time, with Duplicated.", op.position)
    body.params = body.params + lanes.new(given)
    for callee in function.reachable()[1:]:
        lanes.widen_function(callee)
    lanes.visit(body)
    for mapping in lanes.others:
        body.yields = body.yields + [mapping.get(v) or (tail.copy(v) if v.is_array else v) for v in found]
    return builder.op("call", op.args, [value.type for value in body.yields], callee=function).results


class _Lanes:
    def __init__(self, function: Function, given: Sequence[Value], width: int) -> None:
        self.aliases, self.given = Aliases(function), set(given)
        # For each lane but the first, its own copies of the first's values.
        self.others: list[dict[Value, Value]] = [{} for _ in range(width - 1)]
        edges = defaultdict(list)
        for op in function.walk():
            for source, target in self._dependences(op):
                edges[self.aliases.of(source)].append(self.aliases.of(target))
        self.varying = set(map(self.aliases.of, given))
        pending = list(self.varying)
        while pending:
            reached = set(edges[pending.pop()]) - self.varying
            self.varying |= reached
            pending += reached
        self.signatures = {
            callee: ([self(v) for v in callee.params], [self(v) for v in callee.body.yields])
            for callee in function.reachable()
        }

    def _dependences(self, op: Op) -> Iterator[tuple[Value, Value]]:
        if op.blocks or op.kind == "call":
            yield from flows(op)
            if op.kind == "if":
                changed = [*op.results, *(target for inner in within(op) for target in writes(inner))]
                yield from ((op.args[0], target) for target in changed)
        # All shadows of one array have one shape, but a seed that is left out is an empty array.
        elif op.kind != "dim" or root_of(op.args[0]) in self.given:
            yield from ((arg, target) for arg in op.args for target in (*op.results, *writes(op)))

    def __call__(self, value: Value) -> bool:
        return not isinstance(value, Constant) and self.aliases.of(value) in self.varying

    def new(self, values: Sequence[Value]) -> list[Value]:
        return [mapping.setdefault(value, value.like()) for mapping in self.others for value in values]

    def copies(self, values: Sequence[Value], wanted: Sequence[bool]) -> list[Value]:
        return [mapping.get(value, value) for mapping in self.others for value, want in zip(values, wanted) if want]

    def widen_function(self, callee: Function) -> None:
        body, (params, yields) = callee.body, self.signatures[callee]
        body.params = body.params + self.new([param for param, want in zip(body.params, params) if want])
        self.visit(body)
        body.yields = body.yields + self.copies(body.yields, yields)

    def visit(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        for op in ops:
            block.ops.append(op)
            if op.kind == "call" or op.blocks and not (op.kind == "if" and self(op.args[0])):
                self._widen_region(op)
            elif any(map(self, (*op.results, *op.args) if op.kind != "dim" else op.results)):
                block.ops += [clone_op(op, mapping) for mapping in self.others]

    def _widen_region(self, op: Op) -> None:
        if op.kind == "loop" and any(map(self, (*op.args[:4], op.blocks[0].yields[0]))):
            raise OneLaneOnly(
                "a batch of derivatives cannot pass through a loop whose length depends on them",
                "Take the derivatives one at a time, with Duplicated.",
                op.position,
            )
        if op.kind == "call":
            params, wanted = self.signatures[op.attrs["callee"]]
            op.args = op.args + self.copies(op.args, params)
        elif op.kind == "loop":
            carried = op.blocks[0].params[1:]
            wanted = list(map(self, carried))
            op.args = op.args + self.copies(op.args[4:], wanted)
            op.blocks[0].params += self.new([param for param in carried if self(param)])
        else:
            wanted = list(map(self, op.results))
        for block in op.blocks:
            self.visit(block)
            block.yields = block.yields + self.copies(block.yields[op.kind == "loop" :], wanted)
        for result in self.new([result for result, want in zip(op.results, wanted) if want]):
            op.add_result(result)
