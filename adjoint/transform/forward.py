"""Forward mode: each active value has a tangent, computed right after it.

y = sin x                y = sin x
                         t = cos x
                         d_y = scale d_x, t
store a, i, y            store a, i, y
                         store d_a, i, d_y
"""

from __future__ import annotations

import dataclasses
import functools

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Constant, Op, Value
from adjoint.ir.operations import (
    Assign,
    Box,
    Broadcast,
    Copy,
    Effect,
    Foreign,
    Load,
    Map,
    Pop,
    Primitive,
    Push,
    Reduce,
    Role,
    StackCopy,
    Store,
    SumTo,
    Unbox,
)
from adjoint.ir.types import OBJECT, Stack
from adjoint.primitives.registry import PRIMITIVES
from adjoint.runtime.derivatives.shadows import Shadows
from adjoint.transform.custom_rules.parts import sections
from adjoint.transform.partials import times_partial, zero_of
from adjoint.transform.problem import Problem
from adjoint.transform.reductions import extremum_weights, sum_like
from adjoint.transform.shadowing import Shadowing, holds_objects


class Forward(Shadowing):
    def has_shadow(self, value: Value) -> bool:
        return self.active(value) and not holds_objects(value)

    def tangent(self, value: Value) -> Value:
        """For a Const number or array, a scalar zero."""
        return self.shadows.get(value) or (self.shadow(value) if isinstance(value.type, Stack) else zero_of(value))

    def compute(self, op: Op) -> None:
        match op:
            case Foreign(applies_rule=True):
                self._take_rule_tangents(op)
            case Box():
                self.store(self.cells[op], [], self.tangent(op.value))
            case Unbox():
                self.define(op.result, self.load(self.cells[op]))
            case _ if op.effect is Effect.WRITE:
                if self.has_shadow(op.args[0]):
                    self._write(op)
            case _ if any(map(self.has_shadow, op.results)):
                tangent = self._tangent_of(op) if any(arg in self.shadows for arg in op.args) else None
                for result in filter(self.has_shadow, op.results):
                    self.define(result, self.zeros(result) if tangent is None else self._own(op, result, tangent))

    def _take_rule_tangents(self, op: Foreign) -> None:
        """The results have the tangents that a custom rule has computed."""
        tangents = sections(op).extras
        for k, result in enumerate(op.results):
            if self.has_shadow(result):
                shadow = self.define(result, tangents[k] if tangents and result.is_scalar else self.zeros(result))
                if tangents and result.is_array:
                    self.append(Assign([shadow, tangents[k]]))

    def _write(self, op: Op) -> None:
        target = self.shadow(op.args[0])
        if isinstance(op, Pop):
            self.define(op.result, self.pop(target))
        elif isinstance(op, Push):
            self.repeat(op, [target, self.shadow(op.item)])
        elif op.args[-1] in self.shadows or isinstance(op, Store | Assign):
            self.repeat(op, [target, *op.args[1:-1], self.tangent(op.args[-1])])

    def _tangent_of(self, op: Op) -> Value | None:
        given = [(k, self.shadows[arg]) for k, arg in enumerate(op.args) if arg in self.shadows]
        terms: list[Value | None]
        match op:
            case Map() if op.traits.linear:
                first = op.name == "where"
                tangents = [*op.args[:first], *map(self.tangent, op.args[first:])]
                return self.map(op.name, *tangents, dtype=op.result.dtype)
            case Map():
                operands = [*op.args, op.result]
                terms = [times_partial(self, self.problem.apply_rule, op, k, t, operands, False) for k, t in given]
            case Primitive():
                rules, options = PRIMITIVES[op.name].tangents, [value for _, value in op.options]
                terms = [self.problem.apply_rule(self, rules[k], t, *op.args, op.result, *options) for k, t in given]
            case Reduce() if op.name != "sum":
                weighted = self.map("scale", given[0][1], extremum_weights(self, op, op.array, op.result))
                return sum_like(self, op, weighted, "d_")
            case Reduce() | SumTo() | Copy() | Load() | Broadcast() | StackCopy():
                return self.repeat(op, [given[0][1], *op.args[1:]], "d_").result
            case _:
                return None
        present = [term for term in terms if term is not None]
        return functools.reduce(functools.partial(self.map, "add"), present) if present else None

    def _own(self, op: Op, result: Value, tangent: Value) -> Value:
        """A tangent as new memory with the shape and layout of its array."""
        if not result.is_array or isinstance(op, Broadcast):
            return tangent
        if self.keeps_layout(result):
            shadow = self.zeros(result)
            self.append(Assign([shadow, tangent]))
            return shadow
        is_new = tangent.op and tangent.op.effect is Effect.READ and tangent not in map(self.shadows.get, op.args)
        is_whole = not isinstance(op, Map) or tangent.is_array and len({arg for arg in op.args if arg.is_array}) == 1
        if is_new and is_whole and self.aliases.of(result) not in self.aliases.merged:
            return tangent
        return self.copy(self.broadcast(tangent, self.shape(result)))


def forward(problem: Problem, tangents: list[Value]) -> list[Value]:
    """Rewrite a function to compute with the given tangents of its inputs; give those of its outputs."""
    transform, body = Forward(problem), problem.function.body
    prologue, arrays = transform.block, []
    for param, tangent in zip(problem.inputs, tangents):
        if param.is_scalar:
            transform.shadows[param] = tangent
        elif transform.has_shadow(param):
            arrays.append((param, tangent))
    transform.run()
    with transform.inside(prologue):
        for param, tangent in arrays:
            transform.append(Assign([transform.shadows[param], tangent]))
    allocations = {transform.shadows[param].op for param, _ in arrays}
    start = max((k + 1 for k, op in enumerate(body.ops) if op in allocations), default=0)
    body.ops[start:start] = prologue.ops
    with transform.inside(body):
        return [_output(transform, value) for value in problem.outputs]


def forward_lanes(problem: Problem, lanes: list[list[Value]]) -> list[Value]:
    """The same for several sets of tangents. The analyses know only the primal's values, so no lane sees another."""
    found, prologue = [], Builder()
    for lane, tangents in enumerate(lanes):
        table = problem.table
        if lane:
            [table] = prologue.foreign(Shadows.lane, [table, Constant(lane)], [OBJECT], Role.SHADOWS)
        found += forward(dataclasses.replace(problem, table=table, lane=lane, width=len(lanes)), tangents)
    problem.function.body.ops[:0] = prologue.block.ops
    return found


def _output(transform: Forward, value: Value) -> Value:
    if value.type == OBJECT:
        return value if transform.problem.nested else transform.table(Shadows.extract, value)
    if value.is_scalar:
        return transform.tangent(value)
    return transform.copy(transform.broadcast(transform.tangent(value), transform.shape(value)))
