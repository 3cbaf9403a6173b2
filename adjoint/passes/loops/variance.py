"""Which values of a loop's body differ between trips."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from adjoint.analysis.aliases import Aliases, is_memory
from adjoint.ir.kinds import flows, writes
from adjoint.ir.nodes import Block, Value
from adjoint.ir.rewrite import free_values


def private_classes(body: Block, aliases: Aliases) -> set[Value]:
    """The alias classes whose memory a trip makes, and that nothing outside the trip sees."""
    made = {aliases.of(op.result) for op in body.walk() if op.kind in ("alloc", "stack")}
    return made - {aliases.of(v) for v in (*free_values(body), *body.params, *body.yields) if is_memory(v)}


def varying_values(body: Block, aliases: Aliases, private: Collection[Value], more: Iterable[Value] = ()) -> set[Value]:
    """Private memory varies as a whole, if anything that varies is written to it; its shape does not."""

    def name(value: Value) -> Value:
        return cls if is_memory(value) and (cls := aliases.of(value)) in private else value

    edges: dict[Value, list[Value]] = defaultdict(list)
    values = [*body.params]
    for op in body.walk():
        values += [*op.results, *(param for block in op.blocks for param in block.params)]
        if op.blocks:
            pairs = list(flows(op))
            if op.kind == "if":
                changed = [target for block in op.blocks for inner in block.walk() for target in writes(inner)]
                pairs += [(op.args[0], target) for target in (*op.results, *changed) if op.args[0] is not target]
        elif op.kind == "dim" and name(op.args[0]) in private:
            pairs = []
        else:
            pairs = [(arg, target) for arg in op.args for target in (*op.results, *writes(op))]
        for source, target in pairs:
            is_shared = is_memory(target) and name(target) not in private and target.op is not op
            if not (is_shared and op.kind != "loop"):
                edges[name(source)].append(name(target))
    found = set(map(name, (*body.params, *more)))
    pending = list(found)
    while pending:
        reached = set(edges[pending.pop()]) - found
        found |= reached
        pending += reached
    return {value for value in values if name(value) in found}
