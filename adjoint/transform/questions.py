"""Answers what library definitions ask about a derivative, before it is taken."""

from __future__ import annotations

from adjoint.analysis.activity import Activity
from adjoint.ir.nodes import Constant, Function
from adjoint.ir.operations import Foreign
from adjoint.runtime.derivatives import questions
from adjoint.transform.refusals import callee_of, callee_place


def answer_questions(function: Function, active: Activity) -> None:
    ops, aliases = list(function.walk()), active.aliases
    for k, op in enumerate(ops):
        if not isinstance(op, Foreign):
            continue
        if callee_of(op) is questions.derivative_order:
            order, *values = op.arguments
            if any(map(active.is_varied, values)):
                assert isinstance(order, Constant)
                op.arguments = [Constant(order.value + 1), *values]
        elif callee_of(op) is questions.stays_unchanged:
            if not set(aliases.writes.get(aliases.of(op.arguments[-1]), ())).isdisjoint(ops[k:]):
                op.args[callee_place(op)] = Constant(questions.changes_later)
