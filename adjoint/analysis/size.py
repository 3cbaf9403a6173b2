"""Estimates how long code takes to compile, and recognizes a program for which that would not pay."""

from __future__ import annotations

from adjoint.ir.nodes import Block, Function, Op
from adjoint.ir.operations import ArrayWrite, Copy, Loop, Map, Reduce, SumTo
from adjoint.support.ownership import Owner, owner_of

# Each operation on arrays becomes a loop of its own.
MOST_ARRAY_OPERATIONS = 1000
_LOOPING = Map, Reduce, SumTo, Copy, ArrayWrite
_WEIGHT_OF_A_LOOP = 12


def _is_looping(op: Op) -> bool:
    return isinstance(op, _LOOPING) and any(arg.ndim for arg in op.args)


def weight(block: Block) -> int:
    """What a block costs to compile, in operations on scalars. The functions that it calls do not count."""
    return sum(_WEIGHT_OF_A_LOOP if isinstance(op, Loop) or _is_looping(op) else 1 for op in block.walk())


def _in_package(op: Op) -> bool:
    return op.position is not None and owner_of(op.position.file) is Owner.PACKAGE


def is_long_package_code(function: Function) -> bool:
    """Whether a program has a great many array operations from packages, and no loop of the user's own."""
    if any(isinstance(op, Loop) and not _in_package(op) for op in function.walk()):
        return False
    return sum(map(_in_package, filter(_is_looping, function.walk()))) > MOST_ARRAY_OPERATIONS
