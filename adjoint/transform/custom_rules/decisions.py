"""Decides from one derivative's activity which calls need their rules, and refuses what a rule would get wrong."""

from __future__ import annotations

import dataclasses
import types
from collections import defaultdict
from collections.abc import Iterator

from adjoint.analysis.activity import Activity
from adjoint.analysis.sharing import relies_on_sharing
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Constant, Function, Op, Value
from adjoint.ir.operations import Call, DeriveMode, DynamicCall, Foreign, If, Role
from adjoint.ir.rewrite import substitute_program
from adjoint.ir.rule_parts import Part, Rule, Usage
from adjoint.ir.types import BOOL, OBJECT
from adjoint.runtime.derivatives import rule_calls as runtime
from adjoint.runtime.objects import structure
from adjoint.transform.custom_rules.hiding import hidden_call
from adjoint.transform.custom_rules.parts import rewrite_parts, rule_of, sections
from adjoint.transform.refusals import refuse, rule_landing_pads


def decide_rules(function: Function, level: int, mode: DeriveMode, active: Activity) -> bool:
    """Fold the choices that this derivative settles, in a function whose rules are hidden. Give whether it changed."""
    decisions = _Decisions(function, level, mode, active)
    for builder, op, rule in rewrite_parts(function):
        assert isinstance(op, Foreign)
        if (answer := decisions.answer(op, rule)) is not None:
            decisions.answers[op.result] = Constant(answer, BOOL)
            continue
        if rule.part is Part.PRIMAL and (call := hidden_call(op)) and call.examined != (level, mode):
            decisions.examine(builder, op, call, rule)
        builder.keep(op)
    substitute_program(function, decisions.answers)
    return bool(decisions.answers) or decisions.has_examined


class _Decisions:
    def __init__(self, function: Function, level: int, mode: DeriveMode, active: Activity) -> None:
        self.level, self.mode, self.active = level, mode, active
        self.answers: dict[Value, Value] = {}
        self.has_examined, self.pads = False, rule_landing_pads(function)
        # For the result of each CHOICE: the parts of rules that run if it is true.
        self.guarded: dict[Value, list[Op]] = defaultdict(list)
        for op in function.walk():
            if isinstance(op, If) and op.condition.op and op.condition.op.rule_part is Part.CHOICE:
                self.guarded[op.condition] += [inner for inner in op.then.walk() if inner.rule]

    def answer(self, op: Foreign, rule: Rule) -> bool | None:
        """The value of a part that is a question, if this derivative settles it."""
        if rule.part is Part.ACTIVE and any(map(self.active.is_varied, op.args)):
            return True
        if rule.part is not Part.CHOICE:
            return None
        if rule.serves(self.level, self.mode):
            return self._is_needed(op, rule)
        # A rule for a derivative further out cannot stay where this one has to pass.
        return False if self._is_needed(op, rule) else None

    def _is_needed(self, choice: Foreign, rule: Rule) -> bool:
        parts = [op for op in self.guarded[choice.result] if rule_of(op).name == rule.name]
        primals = [op for op in parts if op.rule_part is Part.PRIMAL][:1]
        attaching = [op for op in parts if op.rule_part is Part.ATTACH]
        operands = [*choice.args, *(arg for op in primals for arg in op.args if arg.type != OBJECT)]
        useful = not attaching or any(self.active.is_useful(result) for op in attaching for result in op.results)
        return useful and any(map(self.active.is_varied, operands))

    def examine(self, builder: Builder, op: Foreign, call: Call, rule: Rule) -> None:
        """Emit the checks that go before the PRIMAL part `op`, which hides `call`."""
        call.examined, self.has_examined = (self.level, self.mode), True
        is_ours = rule.serves(self.level, self.mode)
        self._refuse_captured(builder, op, call, rule, is_ours)
        if is_ours:
            self._refuse_effects(builder, op, rule)
        if is_ours and rule.usage is Usage.TRANSPOSED:
            self._expose_tangents(builder, op, call, rule)

    def _refuse_captured(self, builder: Builder, op: Foreign, call: Call, rule: Rule, is_ours: bool) -> None:
        """A rule gives no derivative for an active value that its code takes from a cell or a global."""
        aliases = self.active.aliases
        objects = {arg for arg in op.arguments[: rule.given] if arg.type == OBJECT}
        captured = [arg for arg in op.arguments[rule.given :] if arg not in objects and self.active.is_varied(arg)]
        doubtful = [arg for arg in captured if arg.type == OBJECT or aliases.of(arg) is aliases.world]
        for arg in [arg for arg in captured if is_ours and arg not in doubtful][:1]:
            what = f"`{arg.name}`, which is active," if arg.name else "an active value"
            refuse(builder, self.pads.get(op), runtime.stray, rule.name, what)
        suspects = [arg if arg.type == OBJECT else builder.box(arg) for arg in doubtful]
        if self.active.is_varied(aliases.world):
            suspects += _named_code(call.callee)
        if suspects:
            builder.append(DynamicCall([Constant(runtime.require_inactive), Constant(rule.name), *suspects]), OBJECT)

    def _refuse_effects(self, builder: Builder, op: Foreign, rule: Rule) -> None:
        """Nor does it give one for what its code writes elsewhere."""
        left = [*(op.results[k] for k in rule.effects), *(op.args[k] for k in op.typed_writes)]
        if any(value.type != OBJECT and self.active.is_useful(value) for value in left):
            refuse(builder, self.pads.get(op), runtime.changed, rule.name)

    def _expose_tangents(self, builder: Builder, op: Foreign, call: Call, rule: Rule) -> None:
        """Let the transform see a tangent rule, in which nothing but the tangents is varied."""
        call.rule, stop = None, dataclasses.replace(rule, part=Part.STOP_GRADIENT, inputs=0)
        for k, arg in enumerate(op.arguments[: rule.inputs], 1):
            if self.active.is_varied(arg):
                [op.args[k]] = builder.foreign(stop.part.name, [arg], [arg.type], Role.DISCARDS, pure=True, rule=stop)


def _named_code(callee: Function) -> Iterator[Value]:
    """The functions through whose globals the dynamic operations of a rule could find active values."""
    for op in callee.walk():
        constants = [arg.value for arg in op.args if isinstance(arg, Constant) and arg.type == OBJECT]
        if isinstance(op, DynamicCall):
            yield from (Constant(thing) for thing in constants if isinstance(thing, types.FunctionType | type))
        elif constants and constants[0] is structure.build_function:
            code, namespace = constants[1:3]
            cells = tuple(types.CellType() for _ in code.co_freevars)
            yield Constant(types.FunctionType(code, namespace, closure=cells))


def refuse_sharing(function: Function) -> None:
    """A rule's results are copies, so refuse a program that could tell them from the views that its code gives."""
    refused, pads = set(), rule_landing_pads(function)
    for op in function.walk():
        if isinstance(op, Foreign) and op.aliased:
            arrays = [*sections(op).inputs, *op.results]
            if any(relies_on_sharing(function, op, arrays[first], arrays[second]) for first, second in op.aliased):
                refused.add(op)
    for builder, op, rule in rewrite_parts(function):
        if op in refused:
            refuse(builder, pads.get(op), runtime.shared, rule.name)
        builder.keep(op)
