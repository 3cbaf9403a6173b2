"""Tells which operations in a loop can raise."""

from __future__ import annotations

from typing import TypeGuard

from adjoint.analysis.aliases import Aliases
from adjoint.ir.nodes import Op
from adjoint.ir.operations import Access, ElementWrite, If, Map, Raise


def may_fail(op: Op, aliases: Aliases) -> bool:
    if isinstance(op, Access):
        may_be_read_only = isinstance(op, ElementWrite) and aliases.of(op.array) in aliases.unboxed
        return may_be_read_only or op.checked and len(op.in_bounds) < op.array.ndim
    return op.checked or isinstance(op, Raise) or isinstance(op, Map) and (op.name == "int" or op.checks_overflow)


def is_check(op: Op) -> TypeGuard[If]:
    """Whether an operation is a branch that does nothing but raise, if its condition holds."""
    if not isinstance(op, If) or op.results or op.otherwise.ops:
        return False
    return any(isinstance(inner, Raise) for inner in op.then.ops)
