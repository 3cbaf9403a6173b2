"""Divergence analysis: finds the values of a loop's body that differ between iterations. The others are uniform."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from adjoint.analysis.aliases import Aliases, is_memory
from adjoint.ir.nodes import Block, Value
from adjoint.ir.operations import Alloc, Dim, If, Loop, NewStack
from adjoint.ir.rewrite import free_values


def allocated_classes(body: Block, aliases: Aliases) -> set[Value]:
    """The alias classes for which an iteration makes memory."""
    return {aliases.of(op.result) for op in body.walk() if isinstance(op, Alloc | NewStack)}


def private_classes(body: Block, aliases: Aliases) -> set[Value]:
    """The alias classes whose memory an iteration makes, and that nothing outside the iteration sees."""
    visible = {aliases.of(v) for v in (*free_values(body), *body.params, *body.yields) if is_memory(v)}
    return allocated_classes(body, aliases) - visible


def varying_values(body: Block, aliases: Aliases, private: Collection[Value], more: Iterable[Value] = ()) -> set[Value]:
    """All that depends on the body's parameters or on `more`.

    Private memory varies as a whole if anything that varies is written to it, but its shape does not.
    """

    def node(value: Value) -> Value:
        return cls if is_memory(value) and (cls := aliases.of(value)) in private else value

    edges: dict[Value, list[Value]] = defaultdict(list)
    values = [*body.params]
    for op in body.walk():
        values += [*op.results, *(param for block in op.blocks for param in block.params)]
        if op.blocks:
            pairs = list(op.flows())
            if isinstance(op, If):
                changed = [target for block in op.blocks for inner in block.walk() for target in inner.writes()]
                pairs += [(op.condition, target) for target in (*op.results, *changed)]
        elif isinstance(op, Dim) and node(op.array) in private:
            pairs = []
        else:
            pairs = [(arg, target) for arg in op.args for target in (*op.results, *op.writes())]
        for source, target in pairs:
            is_shared = is_memory(target) and node(target) not in private and target.op is not op
            if not is_shared or isinstance(op, Loop):
                edges[node(source)].append(node(target))
    found = set(map(node, (*body.params, *more)))
    pending = list(found)
    while pending:
        reached = set(edges[pending.pop()]) - found
        found |= reached
        pending += reached
    return {value for value in values if node(value) in found}
