"""Answers what library definitions ask about a derivative, before it is taken."""

from __future__ import annotations

from adjoint.analysis.activity import Activity
from adjoint.ir.nodes import Constant, Function
from adjoint.runtime.checks import attempt
from adjoint.runtime.derivatives import questions


def answer_questions(function: Function, active: Activity) -> None:
    ops, aliases = list(function.walk()), active.aliases
    for k, op in enumerate(ops):
        place = int(op.kind == "foreign" and getattr(op.args[0], "value", None) is attempt)
        callee = getattr(op.args[place], "value", None) if op.kind == "foreign" else None
        if callee is questions.derivative_order and any(map(active.is_varied, op.args[2:])):
            op.args[1] = Constant(op.args[1].value + 1)  # type: ignore[attr-defined]
        elif callee is questions.stays_unchanged:
            if not set(aliases.writes.get(aliases.of(op.args[-1]), ())).isdisjoint(ops[k:]):
                op.args[place] = Constant(questions.changes_later)
