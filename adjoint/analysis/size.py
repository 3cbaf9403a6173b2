"""Recognises a program whose machine code would take minutes to compile, and gain little over NumPy."""

from __future__ import annotations

from adjoint.ir.nodes import Function, Op
from adjoint.primitives.definitions import Owner, owner_of_file

# Each operation on arrays becomes a loop of its own.
MOST_ARRAY_OPERATIONS = 1000
_LOOPING = ("map", "reduce", "sum_to", "copy", "assign", "accumulate")


def _in_package(op: Op) -> bool:
    return op.position is not None and owner_of_file(op.position.file) is Owner.PACKAGE


def is_long_package_code(function: Function) -> bool:
    """Whether a program has a great many array operations from packages, and no loop of the user's own."""
    if any(op.kind == "loop" and not _in_package(op) for op in function.walk()):
        return False
    looping = [op for op in function.walk() if op.kind in _LOOPING and any(arg.ndim for arg in op.args)]
    return sum(map(_in_package, looping)) > MOST_ARRAY_OPERATIONS
