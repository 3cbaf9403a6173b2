"""Common subexpression elimination for the costly operations on arrays. Cheap ones are better fused twice.

x = solve a, d                  x = solve a, d
y = solve a, d          =>      z = multiply x, x
z = multiply x, y
"""

from __future__ import annotations

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.repeats import find_repeats
from adjoint.ir.nodes import Function
from adjoint.ir.rewrite import substitute_program


def share_arrays(function: Function, aliases: Aliases) -> None:
    """An array that Python gets stays one of its own, since Python may write to it."""
    seen = aliases.boxed | set(map(aliases.of, function.body.yields))
    shared = {
        later: first
        for later, first in find_repeats(function, aliases).items()
        if later.op and not later.op.is_cheap and (later.is_scalar or aliases.of(later) not in seen)
    }
    dropped = {later.op for later in shared}
    for block in function.blocks() if shared else ():
        block.ops = [op for op in block.ops if op not in dropped]
    substitute_program(function, shared)
