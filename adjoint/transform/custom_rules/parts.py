"""Finds the parts of custom rules in a function, and names their operands."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Function, Op, Value
from adjoint.ir.operations import Foreign
from adjoint.ir.rewrite import rewrite_program
from adjoint.ir.rule_parts import Rule


class Sections(NamedTuple):
    """The operands of a part whose results are copies of `values`."""

    inputs: list[Value]
    values: list[Value]
    # The values' tangents, or what the reverse rule needs.
    extras: list[Value]


def rule_of(op: Op) -> Rule:
    assert op.rule is not None
    return op.rule


def sections(op: Foreign) -> Sections:
    operands, start = list(op.arguments), rule_of(op).inputs
    end = start + len(op.results)
    return Sections(operands[:start], operands[start:end], operands[end:])


def rewrite_parts(function: Function) -> Iterator[tuple[Builder, Op, Rule]]:
    """`rewrite_program` for the parts of rules alone. Every other operation stays."""
    for builder, op in rewrite_program(function):
        if op.rule:
            yield builder, op, op.rule
        else:
            builder.keep(op)
