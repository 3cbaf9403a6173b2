"""Estimates how long code takes to compile."""

from __future__ import annotations

from adjoint.ir.nodes import Block, Op
from adjoint.ir.operations import ArrayWrite, Copy, Loop, Map, Reduce, SumTo

# Each operation on arrays becomes a loop of its own.
_LOOPING = Map, Reduce, SumTo, Copy, ArrayWrite
_WEIGHT_OF_A_LOOP = 12


def _is_looping(op: Op) -> bool:
    return isinstance(op, _LOOPING) and any(arg.ndim for arg in op.args)


def weight(block: Block) -> int:
    """What a block costs to compile, in operations on scalars. The functions that it calls do not count."""
    return sum(_WEIGHT_OF_A_LOOP if isinstance(op, Loop) or _is_looping(op) else 1 for op in block.walk())
