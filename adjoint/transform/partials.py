"""The chain rule for elementwise functions, which both modes use."""

from __future__ import annotations

from adjoint.ir.builder import Builder, scalar
from adjoint.ir.nodes import Constant, Value, is_constant
from adjoint.ir.operations import Map
from adjoint.primitives.registry import partials_of, unknown
from adjoint.transform.problem import RuleCompiler


def has_rule(op: Map) -> bool:
    if op.name in ("sign", "absolute") and op.args[0].dtype.kind == "c":
        return False
    return op.traits.linear or partials_of(op) is not None


def times_partial(
    builder: Builder,
    apply_rule: RuleCompiler,
    op: Map,
    k: int,
    derivative: Value,
    operands: list[Value],
    conjugate: bool,
) -> Value | None:
    """A derivative times the partial of an elementwise function for its operand `k`; None for zero."""
    partials = partials_of(op) if has_rule(op) else None
    rule = partials[k] if partials else None
    if rule is None or rule is unknown:
        return None
    partial = builder.cast(apply_rule(builder, rule, *operands), op.result.dtype)
    if is_constant(partial, 1):
        return derivative
    if is_constant(partial, -1):
        return builder.map("negative", derivative)
    if conjugate and partial.dtype.kind == "c":
        partial = builder.map("conjugate", partial)
    return builder.map("scale", derivative, partial)


def zero_of(value: Value) -> Constant:
    return scalar(0, value.dtype)
