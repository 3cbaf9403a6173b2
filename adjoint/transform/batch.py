"""Batches: a derivative is made for one lane, then whatever depends on that lane's tangents or seeds is repeated.

The primal, its effects and its tape depend on no lane, so they exist once.

    c = cos x                   c = cos x
    d_y = scale d_x, c          d_y = scale d_x, c
                                d_y2 = scale d_x2, c
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from adjoint.analysis.aliases import Aliases, root_of
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.operations import (
    Box,
    Call,
    Derive,
    DeriveMode,
    Dim,
    DynamicCall,
    Foreign,
    If,
    Loop,
    Request,
    Role,
    Unbox,
)
from adjoint.ir.rewrite import clone_op, rewrite, within
from adjoint.runtime.derivatives.shadows import OneLaneOnly

_ADVICE = "Take the derivatives one at a time, with Duplicated."


def outline_batches(entry: Function) -> None:
    """Give each `Derive` with several lanes the mode BATCH, whose callee takes the derivative for a single lane."""
    for op in [op for op in entry.walk() if isinstance(op, Derive) and op.request.width > 1]:
        request, callee = op.request, op.callee
        if request.mode is DeriveMode.FORWARD and any(
            isinstance(inner, DynamicCall | Box | Unbox) for inner in callee.walk()
        ):
            # Its lanes may need a table each, which the forward transform gives them.
            continue
        given, found = (request.inputs, request.outputs)[:: 1 if request.mode is DeriveMode.FORWARD else -1]
        lane = Builder(Block([arg.like() for arg in op.args[: len(callee.params) + given]]), op.position)
        types = [result.type for result in op.results[: len(callee.body.yields) + found]]
        single = dataclasses.replace(request, width=1)
        lane.block.yields = list(
            lane.append(Derive(list(lane.block.params), callee=callee, request=single), *types).results
        )
        op.callee = Function(callee.name + "_batch", lane.block)
        op.request = Request(DeriveMode.BATCH, given, found, request.width)


def expand_batch(builder: Builder, op: Derive, prepare: Callable[[Function], None]) -> list[Value]:
    function, request = op.callee, op.request
    prepare(function)
    for inner in function.walk():
        if isinstance(inner, DynamicCall) and inner.levels or isinstance(inner, Foreign) and inner.role is Role.SHADOWS:
            raise OneLaneOnly(
                "a batch of seeds cannot pass through dynamic operations or real Python objects",
                _ADVICE,
                inner.position or op.position,
            )
    body, tail = function.body, Builder(function.body)
    given = body.params[len(body.params) - request.inputs :]
    found = body.yields[len(body.yields) - request.outputs :]
    lanes = _Lanes(function, given, request.width)
    if lanes(lanes.aliases.world):
        # Every dynamic operation would be repeated for each lane, those of the primal too.
        problem = "a batch of derivatives cannot pass through a rule that gives them to real Python objects"
        raise OneLaneOnly(problem, _ADVICE, op.position)
    body.params = body.params + lanes.new(given)
    for callee in function.reachable()[1:]:
        lanes.widen_function(callee)
    lanes.visit(body)
    for mapping in lanes.others:
        body.yields = body.yields + [mapping.get(v) or (tail.copy(v) if v.is_array else v) for v in found]
    return builder.append(Call(list(op.args), callee=function), *(value.type for value in body.yields)).results


class _Lanes:
    """Called on a value, it says whether that differs from lane to lane."""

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
        if op.blocks or isinstance(op, Call):
            yield from op.flows()
            if isinstance(op, If):
                changed = [*op.results, *(target for inner in within(op) for target in inner.writes())]
                yield from ((op.condition, target) for target in changed)
        # All shadows of one array have one shape, but a seed that is left out is an empty array.
        elif not isinstance(op, Dim) or root_of(op.array) in self.given:
            yield from ((arg, target) for arg in op.args for target in (*op.results, *op.writes()))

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
        for builder, op in rewrite(block):
            builder.keep(op)
            if isinstance(op, Call):
                params, results = self.signatures[op.callee]
                op.args = op.args + self.copies(op.args, params)
                self._add_results(op, results)
            elif isinstance(op, Loop):
                self._widen_loop(op)
            elif isinstance(op, If) and not self(op.condition):
                self._widen_if(op)
            elif any(map(self, op.results if isinstance(op, Dim) else (*op.results, *op.args))):
                for mapping in self.others:
                    builder.keep(clone_op(op, mapping))

    def _widen_if(self, branch: If) -> None:
        wanted = list(map(self, branch.results))
        for block in branch.blocks:
            self.visit(block)
            block.yields = block.yields + self.copies(block.yields, wanted)
        self._add_results(branch, wanted)

    def _widen_loop(self, loop: Loop) -> None:
        if any(map(self, (*loop.bounds, loop.begins, loop.continues))):
            problem = "a batch of derivatives cannot pass through a loop whose length depends on them"
            raise OneLaneOnly(problem, _ADVICE, loop.position)
        wanted = list(map(self, loop.params))
        loop.carried = [*loop.carried, *self.copies(loop.carried, wanted)]
        loop.params = [*loop.params, *self.new(list(filter(self, loop.params)))]
        self.visit(loop.body)
        loop.updated = [*loop.updated, *self.copies(loop.updated, wanted)]
        self._add_results(loop, wanted)

    def _add_results(self, op: Op, wanted: Sequence[bool]) -> None:
        for result in self.new([result for result, want in zip(op.results, wanted) if want]):
            op.add_result(result)
