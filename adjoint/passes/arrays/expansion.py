"""Replaces operations that would call Python, or the C library for each element, by definitions from the library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from adjoint.ir.nodes import Function, Op, Value
from adjoint.ir.operations import is_map, is_primitive
from adjoint.ir.rewrite import rewrite_program, substitute_program
from adjoint.library.numpy import expansions


def _definition(op: Op) -> Callable[..., Any] | None:
    if is_primitive(op, "masked_rows"):
        return expansions.masked_rows
    if is_primitive(op, "unmasked_rows"):
        return expansions.unmasked_rows
    if is_map(op, "exp") and op.result.is_array and op.result.dtype.kind == "c":
        return expansions.complex_exp
    if is_map(op, "logaddexp"):
        return expansions.log_add_exp
    return expansions.integer_power if is_map(op, "power") and op.checks_overflow and not op.is_native else None


def has_expansions(entry: Function) -> bool:
    return any(map(_definition, entry.walk()))


def expand_operations(entry: Function, apply_rule: Callable[..., Any]) -> None:
    """`apply_rule(builder, function, *operands)` emits what a Python function computes."""
    replaced: dict[Value, Value] = {}
    for builder, op in rewrite_program(entry):
        if definition := _definition(op):
            replaced[op.result] = apply_rule(builder, definition, *op.args)
        else:
            builder.keep(op)
    substitute_program(entry, replaced)
