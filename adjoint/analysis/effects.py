"""Finds the calls of Python that may have side effects, and so must not be run twice."""

from __future__ import annotations

from adjoint.ir.nodes import Op
from adjoint.ir.operations import DynamicCall, Foreign, Role
from adjoint.primitives.definitions import role_of


def may_have_effects(op: Op) -> bool:
    """Writes to arrays do not count here."""
    if not isinstance(op, Foreign):
        return isinstance(op, DynamicCall)
    callee = op.known_function
    makes_error = isinstance(callee, type) and issubclass(callee, BaseException)
    only_looks = op.role is Role.FORMATS or role_of(callee) is Role.DISCARDS
    return not (op.pure or makes_error or only_looks)
