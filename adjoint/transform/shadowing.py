"""What both modes share: the primal gains shadows, which follow its views, branches, loops, calls and objects.

row = subscript a, i            row = subscript a, i
                                d_row = subscript d_a, i
b = if c                        b, d_b = if c
  yield row                       yield row, d_row
else                            else
  yield other                     yield other, d_other
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from adjoint.analysis.aliases import is_contiguous
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Constant, Op, Value, placeholder
from adjoint.ir.operations import (
    Box,
    Call,
    Dim,
    DynamicCall,
    Foreign,
    If,
    Loop,
    Map,
    NewStack,
    Role,
    Unbox,
    View,
    ZerosLike,
)
from adjoint.ir.rewrite import rewrite
from adjoint.ir.types import BOOL, OBJECT, Array, Stack, Type
from adjoint.passes.scalar.algebra import simplify_dim
from adjoint.runtime.derivatives.modes import DynamicMode
from adjoint.runtime.derivatives.shadows import Shadows
from adjoint.transform.custom_rules.tangents import begin_rule
from adjoint.transform.problem import Problem
from adjoint.transform.refusals import refuse_if_opaque, rule_landing_pads
from adjoint.transform.table import call_table


def holds_objects(value: Value) -> bool:
    """The shadows of objects are in the table, and in no value of the IR."""
    return value.type == OBJECT or value.type == Stack(OBJECT)


class Shadowing(Builder, ABC):
    """Rewrites a function in place. A subclass says which values have shadows, and handles what computes."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.problem, self.active, self.aliases = problem, problem.active, problem.aliases
        self.shadows: dict[Value, Value] = {}
        # For each `Box` and `Unbox` of a number: the array without axes that is its shadow in the table.
        self.cells: dict[Op, Value] = {}
        # The arrays that regions pass on without their shadows, each of which starts a shadow of its own.
        self.passed_alone: set[Value] = set()
        self.pads = rule_landing_pads(problem.function)
        # How many parameters and results each function had before it gained shadows.
        self.arity = {f: (len(f.params), len(f.body.yields)) for f in problem.function.reachable()}

    @abstractmethod
    def has_shadow(self, value: Value) -> bool: ...

    @abstractmethod
    def compute(self, op: Op) -> None:
        """Emit whatever must follow an operation that is no view, region or call."""

    def shadow(self, value: Value) -> Value:
        return self.shadows.get(value) or placeholder(value.type)

    def define(self, value: Value, shadow: Value) -> Value:
        if value.name and not isinstance(shadow, Constant):
            shadow.name = shadow.name or "d_" + value.name
        self.shadows[value] = shadow
        return shadow

    def keeps_layout(self, array: Value) -> bool:
        """Whether the shadow of an allocation needs its very strides, rather than C order."""
        cls = self.aliases.of(array)
        is_observed = cls in self.aliases.boxed or cls in self.aliases.reshaped
        return is_observed and not is_contiguous(array, self.problem.contiguous)

    def zeros(self, value: Value) -> Value:
        if isinstance(value.type, Stack):
            return self.append(NewStack(), value.type).result
        if value.is_scalar:
            return placeholder(value.type)
        if self.keeps_layout(value):
            return self.append(ZerosLike([value]), value.type).result
        shape = [isinstance(length.op, Dim) and simplify_dim(length.op) or length for length in self.shape(value)]
        return self.alloc(shape, value.dtype, zero=True)

    def table(self, method: Callable[..., Any], *args: Value, result: Type | None = None) -> Value:
        return call_table(self, self.problem.table, method, *args, result=result)

    def run(self) -> None:
        main, *callees = self.problem.function.reachable()
        for callee in callees:
            self._add_params(callee.body, callee.params)
        prologue = self.block = Block()
        for param in main.params:
            if param not in self.shadows and self.has_shadow(param) and not param.is_scalar:
                is_private = param in self.problem.inputs and not self.problem.shared
                from_table = self.aliases.of(param) in self.aliases.boxed and not is_private
                self.define(param, self._find(param, param) if from_table else self.zeros(param))
        self._visit(main.body)
        main.body.ops[:0] = prologue.ops
        for callee in callees:
            self._visit(callee.body)
            callee.body.yields += [self.shadow(value) for value in callee.body.yields if self.has_shadow(value)]

    def _find(self, array: Value, boxed: Value) -> Value:
        """The shadow of an array that Python holds."""
        written = Constant(bool(self.aliases.writes.get(self.aliases.of(array))), BOOL)
        method = Shadows.stack if isinstance(array.type, Stack) else Shadows.array
        return self.table(method, boxed, written, result=array.type)

    def _add_params(self, block: Block, params: Sequence[Value]) -> None:
        block.params = block.params + [self.define(p, p.like("d_")) for p in params if self.has_shadow(p)]

    def _visit(self, block: Block) -> None:
        ops = block.ops
        with self.inside(Block()) as head:
            self._start_shadows(block.params)
        for k, (_, op) in enumerate(rewrite(block, self), 1):
            if isinstance(op, Map | Foreign):
                refuse_if_opaque(self, self.active, op, itertools.islice(ops, k, None))
            if isinstance(op, Foreign) and op.applies_rule:
                begin_rule(self, op, self.problem, self.shadows, self.pads.get(op))
            self.keep(op)
            self._follow(op)
        block.ops[:0] = head.ops

    def _follow(self, op: Op) -> None:
        """Emit what goes with an operation that has just been emitted."""
        match op:
            case Call():
                self._follow_call(op)
            case If():
                self._follow_if(op)
            case Loop():
                self._follow_loop(op)
            case DynamicCall():
                if self.active.is_varied(op.result) and not self.problem.lane:
                    op.add_level(DynamicMode(self.problem.mode.value, self.problem.width).pair, self.problem.table)
            case Foreign(role=Role.FORMATS):
                if self.active(op.results[-1]) and any(map(self.active.is_varied, op.args)):
                    self.table(Shadows.taint, op.results[-1])
            case Box():
                self._follow_box(op)
            case Unbox():
                self._follow_unbox(op)
            case View() if op.array.is_array:
                if self.has_shadow(op.result):
                    self.define(op.result, self.repeat(op, [self.shadow(op.array), *op.args[1:]], "d_").result)
            case _:
                self.compute(op)

    def _follow_call(self, call: Call) -> None:
        body, (params, results) = call.callee.body, self.arity[call.callee]
        call.args += self._shadows_of(call.args, [self.has_shadow(param) for param in body.params[:params]])
        self._add_results(call, [self.has_shadow(value) for value in body.yields[:results]])

    def _follow_if(self, branch: If) -> None:
        passed = list(map(self._is_passed_with_shadow, branch.results))
        for block in branch.blocks:
            self._visit(block)
            block.yields = block.yields + self._shadows_of(block.yields, passed)
        self._add_results(branch, passed)

    def _follow_loop(self, loop: Loop) -> None:
        passed = list(map(self._is_passed_with_shadow, loop.params))
        loop.carried = [*loop.carried, *self._shadows_of(loop.carried, passed)]
        self._add_params(loop.body, list(itertools.compress(loop.params, passed)))
        self._visit(loop.body)
        loop.body.yields = loop.body.yields + self._shadows_of(loop.updated, passed)
        self._add_results(loop, passed)

    def _is_passed_with_shadow(self, value: Value) -> bool:
        return self.has_shadow(value) and value not in self.passed_alone

    def _shadows_of(self, values: Sequence[Value], wanted: Sequence[bool]) -> list[Value]:
        return list(map(self.shadow, itertools.compress(values, wanted)))

    def _add_results(self, op: Op, wanted: Sequence[bool]) -> None:
        for result in list(itertools.compress(op.results, wanted)):
            self.define(result, op.add_result(result.like("d_")))
        self._start_shadows(op.results)

    def _start_shadows(self, values: Sequence[Value]) -> None:
        for value in values:
            if value in self.passed_alone and self.has_shadow(value):
                self.define(value, self.zeros(value))

    def _follow_box(self, box: Box) -> None:
        """Enter a shadow in the table."""
        typed, boxed = box.value, box.result
        if not (self.active(typed) and self.active(boxed)):
            return
        if typed.is_scalar:
            box.unique = True
            self.cells[box] = self.table(Shadows.bind_number, boxed, result=Array(typed.dtype, 0))
            self.compute(box)
        elif self.has_shadow(typed):
            bind = Shadows.bind_stack if isinstance(typed.type, Stack) else Shadows.bind_array
            self.table(bind, boxed, self.shadow(typed), Constant(self.active.is_certain(typed), BOOL))

    def _follow_unbox(self, unbox: Unbox) -> None:
        """Look a shadow up in the table."""
        typed, boxed = unbox.result, unbox.value
        if typed.is_scalar and self.active(typed):
            self.cells[unbox] = self.table(Shadows.number, boxed, result=Array(typed.dtype, 0))
            self.compute(unbox)
        elif self.has_shadow(typed):
            self.define(typed, self._find(typed, boxed))
