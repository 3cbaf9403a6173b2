"""The steps that go before and after a transform, in a function that has custom rules."""

from __future__ import annotations

from collections.abc import Callable

from adjoint.analysis.activity import Activity
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Constant, Function, Value
from adjoint.ir.operations import Call, Copy, DeriveMode, Foreign, Map
from adjoint.ir.rewrite import substitute_program
from adjoint.ir.rule_parts import Part, Rule, Usage
from adjoint.ir.types import BOOL
from adjoint.transform.custom_rules.decisions import decide_rules, refuse_sharing
from adjoint.transform.custom_rules.hiding import hide_rules, revealed
from adjoint.transform.custom_rules.parts import rewrite_parts, sections


def apply_rules(
    function: Function,
    level: int,
    mode: DeriveMode,
    analyze: Callable[[], Activity],
    prepare: Callable[[Function], None],
) -> None:
    """Decide where a derivative needs rules, and get them ready for its transform. `reveal_rules` must follow that."""
    while any(op.rule for op in function.walk()):
        hide_rules(function)
        has_changed = decide_rules(function, level, mode, analyze())
        for builder, op, _ in rewrite_parts(function):
            builder.keep(revealed(op))
        if not has_changed:
            hide_rules(function)
            refuse_sharing(function)
            for builder, op, rule in rewrite_parts(function):
                assert isinstance(op, Foreign)
                _select(builder, op, rule) if rule.serves(level, mode) else builder.keep(op)
            return
        prepare(function)


def _select(builder: Builder, op: Foreign, rule: Rule) -> None:
    """Emit a part of a rule in the form in which the coming transform applies it."""
    if rule.part is Part.REVERSE:
        # The sweep makes this call, which it finds through the part that uses its results.
        return
    if op.hidden and rule.part is Part.ATTACH:
        dynamic = revealed(op)
        dynamic.rule = None
        return builder.keep(dynamic)
    builder.keep(op)
    if op.hidden is None and rule.part is not Part.PRIMAL:
        op.applies_rule = True
        if rule.part is Part.ATTACH and rule.usage is Usage.REVERSE:
            inputs, values, cotangents = sections(op)
            op.reverse_call = call = cotangents[0].op
            assert isinstance(call, Foreign)
            op.arguments = [*inputs, *values, *call.arguments[len(values) :]]


def _emit_copies(builder: Builder, op: Foreign) -> None:
    """Compute the results of a part, which are copies of its values."""
    for value, result in zip(sections(op).values, op.results):
        builder.append(Copy([value]) if value.is_array else Map([value], name="positive")).add_result(result)


def reveal_rules(function: Function, level: int, mode: DeriveMode) -> None:
    """After the transform, in the primal or the sweep: leave only the parts that serve derivatives further out."""
    for builder, op, rule in rewrite_parts(function):
        if isinstance(op, Foreign) and op.applies_rule:
            _emit_copies(builder, op)
            continue
        builder.keep(op := revealed(op))
        if rule.serves(level, mode):
            op.rule = None
            if isinstance(op, Call):
                op.isolated, op.examined = False, None


def drop_rules(function: Function) -> None:
    """When no derivative is left to take, every choice is for the plain function."""
    replaced: dict[Value, Value] = {}
    for builder, op, rule in rewrite_parts(function):
        if rule.part in (Part.CHOICE, Part.ACTIVE):
            replaced[op.result] = Constant(False, BOOL)
        elif isinstance(op, Foreign):
            _emit_copies(builder, op)
        elif rule.part is not Part.REVERSE:
            op.rule = None
            builder.keep(op)
    substitute_program(function, replaced)
