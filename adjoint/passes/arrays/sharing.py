"""Common subexpression elimination for the costly operations on arrays. Cheap ones are better fused twice.

x = solve a, d                  x = solve a, d
y = solve a, d          =>      z = multiply x, x
z = multiply x, y

A copy that was made only to be in C order is its original too, if native code lays that out so wherever it matters.
"""

from __future__ import annotations

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.repeats import find_repeats
from adjoint.ir.nodes import Function, Op
from adjoint.ir.operations import Copy, Map, Reduce, Reshape, is_primitive
from adjoint.ir.rewrite import substitute_program


def _gives_c_order(op: Op | None) -> bool:
    is_product = is_primitive(op, "matmul", "scaled_matmul") and op.result.dtype.kind in "fc"
    return is_product or isinstance(op, Reduce) or isinstance(op, Map) and op.is_native


def share_arrays(function: Function, aliases: Aliases) -> None:
    """An array that Python gets stays one of its own, since Python may write to it."""
    seen = aliases.boxed | set(map(aliases.of, function.body.yields))
    shared = {
        later: first
        for later, first in find_repeats(function, aliases).items()
        if later.op and not later.op.is_cheap and (later.is_scalar or aliases.of(later) not in seen)
    }
    for op in function.walk():
        if isinstance(op, Copy) and _gives_c_order(op.array.op) and aliases.of(op.result) not in seen:
            if not (op.keeps_strides or aliases.is_written(op.array) or aliases.is_written(op.result)):
                shared[op.result] = op.array
        elif isinstance(op, Reshape) and op.array in shared:
            op.contiguous |= isinstance(op.array.op, Copy)
    dropped = {later.op for later in shared}
    for block in function.blocks() if shared else ():
        block.ops = [op for op in block.ops if op not in dropped]
    substitute_program(function, shared)
