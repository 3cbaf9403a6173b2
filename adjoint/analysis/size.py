"""Recognizes a program whose machine code would take minutes to compile, and gain little over NumPy."""

from __future__ import annotations

from adjoint.ir.nodes import Function, Op
from adjoint.ir.operations import ArrayWrite, Copy, Loop, Map, Reduce, SumTo
from adjoint.support.ownership import Owner, owner_of

# Each operation on arrays becomes a loop of its own.
MOST_ARRAY_OPERATIONS = 1000
_LOOPING = Map, Reduce, SumTo, Copy, ArrayWrite


def _in_package(op: Op) -> bool:
    return op.position is not None and owner_of(op.position.file) is Owner.PACKAGE


def is_long_package_code(function: Function) -> bool:
    """Whether a program has a great many array operations from packages, and no loop of the user's own."""
    if any(isinstance(op, Loop) and not _in_package(op) for op in function.walk()):
        return False
    looping = [op for op in function.walk() if isinstance(op, _LOOPING) and any(arg.ndim for arg in op.args)]
    return sum(map(_in_package, looping)) > MOST_ARRAY_OPERATIONS
