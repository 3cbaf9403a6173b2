"""The reverse of a call with a custom rule."""

from __future__ import annotations

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Value
from adjoint.ir.operations import Foreign
from adjoint.ir.rule_parts import Part, Usage
from adjoint.transform.custom_rules.parts import rule_of, sections
from adjoint.transform.partials import zero_of
from adjoint.transform.reverse.cotangents import Cotangents


def reverse_rule(sweep: Cotangents, op: Foreign) -> None:
    rule, (inputs, _, extras) = rule_of(op), sections(op)
    seeds = [sweep.take(result) if sweep.active(result) else None for result in op.results]
    if rule.usage is Usage.TRANSPOSED:
        for target, seed in zip(inputs if rule.part is Part.TANGENT else extras, seeds):
            sweep.add_term(target, seed)
    elif any(seeds):
        call = op.reverse_call
        assert isinstance(call, Foreign)
        given = [seed or _zeros(sweep, result) for seed, result in zip(seeds, op.results)]
        saved = [v if k in call.typed_writes else sweep.read(v) for k, v in enumerate(extras, 1 + len(given))]
        again = sweep.append(call.with_operands([call.function, *given, *saved]), *(value.type for value in inputs))
        for target, cotangent in zip(inputs, again.results):
            sweep.add_term(target, _strongly_zero(sweep, given, cotangent))


def _strongly_zero(builder: Builder, seeds: list[Value], cotangent: Value) -> Value:
    """If the seeds are zeros, a NaN is zero times infinity. Other values stay, for their derivatives' sake."""
    if not all(seed.is_scalar for seed in seeds) or cotangent.is_array and not cotangent.ndim:
        return cotangent
    lost = builder.all([*(builder.map("equal", seed, 0) for seed in seeds), builder.map("isnan", cotangent)])
    return builder.map("where", lost, 0, cotangent)


def _zeros(sweep: Cotangents, like: Value) -> Value:
    return sweep.broadcast(zero_of(like), sweep.shape_of(like)) if like.is_array else zero_of(like)
