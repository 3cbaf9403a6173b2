"""Common subexpression elimination for the costly operations on arrays. Cheap ones are better fused twice.

x = solve a, d                  x = solve a, d
y = solve a, d          =>      z = multiply x, x
z = multiply x, y

A copy that was made only to be in C order is its original too, if native code lays that out so anyway.
"""

from __future__ import annotations

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.flows import Sources
from adjoint.analysis.layouts import Layouts
from adjoint.analysis.repeats import find_repeats
from adjoint.ir.nodes import Function
from adjoint.ir.operations import Copy, Dim, Reshape
from adjoint.ir.rewrite import substitute_program


def _needless_copies(function: Function, aliases: Aliases, sources: Sources) -> list[Copy]:
    """Those of arrays that get C order anyway."""
    copies = [op for op in function.walk() if isinstance(op, Copy) and not op.keeps_strides]
    if not copies:
        return []
    layouts = Layouts(function, aliases, sources)
    not_reshaped = {value for block in function.blocks() for value in block.yields}
    not_reshaped.update(arg for op in function.walk() if not isinstance(op, Reshape | Dim) for arg in op.args)
    return [copy for copy in copies if layouts.gets_c_order(copy.array, copy.result not in not_reshaped)]


def share_arrays(function: Function, aliases: Aliases, sources: Sources) -> None:
    """An array that Python gets stays one of its own, since Python may write to it."""
    seen = aliases.boxed | set(map(aliases.of, function.body.yields))
    shared = {
        later: first
        for later, first in find_repeats(function, aliases).items()
        if later.op and not later.op.is_cheap and (later.is_scalar or aliases.of(later) not in seen)
    }
    for copy in _needless_copies(function, aliases, sources):
        if not (aliases.of(copy.result) in seen or aliases.is_written(copy.array) or aliases.is_written(copy.result)):
            shared[copy.result] = copy.array
    for op in function.walk():
        if isinstance(op, Reshape) and op.array in shared:
            op.contiguous |= isinstance(op.array.op, Copy)
    dropped = {later.op for later in shared}
    for block in function.blocks() if shared else ():
        block.ops = [op for op in block.ops if op not in dropped]
    substitute_program(function, shared)
