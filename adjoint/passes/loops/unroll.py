"""Writes out loops of a few trips, such as those over three coordinates. The loop around one is then innermost."""

from __future__ import annotations

from adjoint.analysis.loops import is_counted, is_marked
from adjoint.ir.builder import integer
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.rewrite import splice, substitute

# The most trips, and the most operations that they may come to.
MOST_TRIPS, MOST_OPERATIONS = 4, 100


def unroll_loops(entry: Function) -> None:
    replaced: dict[Value, Value] = {}
    for function in entry.reachable():
        _visit(function.body, replaced, nested=False)
        substitute(function.body, replaced)


def _trips(loop: Op) -> range | None:
    bounds = [bound.value for bound in loop.args[:3] if isinstance(bound, Constant)]
    if len(bounds) < 3 or not is_counted(loop) or is_marked(loop) or abs(bounds[1] - bounds[0]) > 2**30:
        return None
    trips, ops = range(*bounds), list(loop.blocks[0].walk())
    plain = not any(op.kind == "loop" or "callee" in op.attrs for op in ops)
    return trips if plain and len(trips) <= MOST_TRIPS and len(trips) * len(ops) <= MOST_OPERATIONS else None


def _visit(block: Block, replaced: dict[Value, Value], nested: bool) -> None:
    ops, block.ops = block.ops, []
    for op in ops:
        for inner in op.blocks:
            _visit(inner, replaced, nested or op.kind == "loop")
        if op.kind != "loop" or not nested or (trips := _trips(op)) is None:
            block.ops.append(op)
            continue
        substitute(op.blocks[0], replaced)
        carried = op.args[4:]
        for index in trips:
            _, *carried = splice(op.blocks[0], [integer(index), *carried], block)
        replaced.update(zip(op.results, carried))
