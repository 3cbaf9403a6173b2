"""Follows values through the regions, calls and tapes that pass them on unchanged."""

from __future__ import annotations

from collections import defaultdict

from adjoint.analysis.aliases import is_contiguous
from adjoint.ir.nodes import Constant, Function, Value
from adjoint.ir.operations import ItemTransfer, NewStack, Pop, Push, Reduce

Sources = dict[Value, list[Value]]


def sources_of(function: Function) -> Sources:
    """For each value that is only passed on, all that it may be. The entry's parameters may be anything."""
    ops, sources, pushed = list(function.walk()), defaultdict(list), defaultdict(list)
    shared = {arg for op in ops for arg in op.args if not isinstance(op, ItemTransfer)}
    shared.update(value for block in function.blocks() for value in block.yields)
    for op in ops:
        for source, target in op.flows():
            sources[target].append(source)
        if isinstance(op, Push):
            pushed[op.stack].append(op.item)
    for op in ops:
        if isinstance(op, Pop) and isinstance(op.stack.op, NewStack) and op.stack not in shared:
            sources[op.result] = pushed[op.stack]
    for param in function.params:
        sources.pop(param, None)
    return dict(sources)


def known_contiguous(function: Function, sources: Sources) -> set[Value]:
    """The arrays that machine code surely has in C order, but for those that `is_contiguous` derives from them."""
    sources = {value: options for value, options in sources.items() if value.is_array}
    known = {function.params[k] for k in function.contiguous}.union(sources)
    known.update(op.result for op in function.walk() if isinstance(op, Reduce))

    def holds(value: Value) -> bool:
        return all(isinstance(source, Constant) or is_contiguous(source, known) for source in sources[value])

    while failing := [value for value in sources if value in known and not holds(value)]:
        known.difference_update(failing)
    return known
