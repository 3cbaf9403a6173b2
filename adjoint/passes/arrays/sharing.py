"""Common subexpression elimination for the costly operations on arrays. Cheap ones are better fused twice.

x = solve a, d                  x = solve a, d
y = solve a, d          =>      z = multiply x, x
z = multiply x, y

A copy that was made only to be in C order is its original too, if native code lays that out so anyway.
"""

from __future__ import annotations

from adjoint.analysis.aliases import Aliases, is_contiguous
from adjoint.analysis.flows import known_contiguous
from adjoint.analysis.repeats import find_repeats
from adjoint.ir.nodes import Function
from adjoint.ir.operations import Copy, Dim, Map, Reduce, Reshape, is_primitive
from adjoint.ir.rewrite import substitute_program


def _needless_copies(function: Function) -> list[Copy]:
    """Those of arrays that get C order anyway. An elementwise result follows its operands, unless it is reshaped."""
    copies = [op for op in function.walk() if isinstance(op, Copy) and not op.keeps_strides]
    if not copies:
        return []
    contiguous = known_contiguous(function)
    not_reshaped = {value for block in function.blocks() for value in block.yields}
    not_reshaped.update(arg for op in function.walk() if not isinstance(op, Reshape | Dim) for arg in op.args)

    def is_needless(copy: Copy) -> bool:
        if isinstance(op := copy.array.op, Map):
            return op.is_native and (copy.result not in not_reshaped or is_contiguous(copy.array, contiguous))
        return isinstance(op, Reduce) or is_primitive(op, "matmul", "scaled_matmul") and op.result.dtype.kind in "fc"

    return list(filter(is_needless, copies))


def share_arrays(function: Function, aliases: Aliases) -> None:
    """An array that Python gets stays one of its own, since Python may write to it."""
    seen = aliases.boxed | set(map(aliases.of, function.body.yields))
    shared = {
        later: first
        for later, first in find_repeats(function, aliases).items()
        if later.op and not later.op.is_cheap and (later.is_scalar or aliases.of(later) not in seen)
    }
    for copy in _needless_copies(function):
        if not (aliases.of(copy.result) in seen or aliases.is_written(copy.array) or aliases.is_written(copy.result)):
            shared[copy.result] = copy.array
    for op in function.walk():
        if isinstance(op, Reshape) and op.array in shared:
            op.contiguous |= isinstance(op.array.op, Copy)
    dropped = {later.op for later in shared}
    for block in function.blocks() if shared else ():
        block.ops = [op for op in block.ops if op not in dropped]
    substitute_program(function, shared)
