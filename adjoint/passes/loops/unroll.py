"""Fully unrolls inner loops of a few iterations, such as those over three coordinates.

    loop %i in 0..%n                 loop %i in 0..%n
      loop %k in 0..2          =>      increment %p, %i, 0, %a
        increment %p, %i, %k, %a       increment %p, %i, 1, %a

The loop around one is then innermost, and can be vectorized.
"""

from __future__ import annotations

from adjoint.analysis.loops import is_annotated, is_counted
from adjoint.ir.builder import integer
from adjoint.ir.nodes import Block, Constant, Function, Value
from adjoint.ir.operations import Invocation, Loop
from adjoint.ir.rewrite import rewrite, splice, substitute

# The most iterations, and the most operations that they may come to.
MOST_ITERATIONS, MOST_OPERATIONS = 4, 100


def unroll_loops(entry: Function) -> None:
    replaced: dict[Value, Value] = {}
    for function in entry.reachable():
        _visit(function.body, replaced, nested=False)
        substitute(function.body, replaced)


def _indices(loop: Loop) -> range | None:
    """The indices of a loop that is to be unrolled."""
    bounds = [bound.value for bound in loop.bounds if isinstance(bound, Constant)]
    if len(bounds) < 3 or not is_counted(loop) or is_annotated(loop) or range(*bounds)[MOST_ITERATIONS:]:
        return None
    indices, ops = range(*bounds), list(loop.body.walk())
    is_leaf = not any(isinstance(op, Loop | Invocation) for op in ops)
    return indices if is_leaf and len(indices) * len(ops) <= MOST_OPERATIONS else None


def _visit(block: Block, replaced: dict[Value, Value], nested: bool) -> None:
    for builder, op in rewrite(block):
        for inner in op.blocks:
            _visit(inner, replaced, nested or isinstance(op, Loop))
        if not isinstance(op, Loop) or not nested or (indices := _indices(op)) is None:
            builder.keep(op)
            continue
        substitute(op.body, replaced)
        carried = op.carried
        for index in indices:
            carried = splice(op.body, [integer(index), *carried], block)[1:]
        replaced.update(zip(op.results, carried))
