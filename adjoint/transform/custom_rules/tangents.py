"""Gives a custom rule the tangents of its inputs, in either mode."""

from __future__ import annotations

from collections.abc import Mapping

from adjoint.ir.builder import Builder, scalar
from adjoint.ir.nodes import Value
from adjoint.ir.operations import Foreign
from adjoint.ir.rule_parts import Part, Usage
from adjoint.runtime.derivatives import rule_calls as runtime
from adjoint.runtime.derivatives.shadows import OneLaneOnly
from adjoint.transform.custom_rules.parts import rule_of, sections
from adjoint.transform.problem import Problem
from adjoint.transform.refusals import refuse


def begin_rule(
    builder: Builder, op: Foreign, problem: Problem, shadows: Mapping[Value, Value], pad: Foreign | None
) -> None:
    """Emit what goes before a part of a rule that the transform applies."""
    rule = rule_of(op)
    if rule.part is Part.TANGENT:
        if problem.width > 1:
            raise OneLaneOnly(
                f"a batch of tangents cannot pass through the rule of {rule.name} and real Python objects",
                "Take the derivatives one at a time, with Duplicated.",
                op.position,
            )
        [value] = sections(op).inputs
        if rule.usage is Usage.FORWARD and value in shadows:
            tangent = shadows[value]
        else:
            # Where the rule is transposed, any tangent will do but zero, for which the rule may test.
            tangent = scalar(rule.usage is Usage.TRANSPOSED and problem.active.is_varied(value), value.dtype)
            tangent = builder.broadcast(tangent, builder.shape(value)) if value.is_array else tangent
        op.arguments = [value, tangent]
    elif rule.usage is Usage.REFUSED and any(map(problem.active, op.results)):
        message = f"{rule.name} has a rule for reverse mode only, and forward mode reaches it"
        advice = "Use reverse mode, or give it a rule with adjoint.custom_jvp as well."
        refuse(builder, pad, runtime.ReverseOnlyError, message, advice)
