"""Which values of a loop's body differ between trips, and which carried ones only collect terms."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from adjoint.analysis.aliases import Aliases, is_memory
from adjoint.ir.kinds import flows, writes
from adjoint.ir.nodes import Block, Op, Value
from adjoint.ir.rewrite import free_values

_COMBINES = "add", "maximum", "minimum", "bitwise_or", "bitwise_and"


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


def reductions(body: Block) -> dict[Value, str]:
    """The carried values that are only combined with others by one function, which may then be done in any order."""
    users: dict[Value, list[Op]] = defaultdict(list)
    targets: dict[Value, list[Value]] = defaultdict(list)
    sources: dict[Value, list[Value]] = defaultdict(list)
    for op in body.walk():
        for arg in dict.fromkeys([*op.args[:4], op.blocks[0].yields[0]] if op.kind == "loop" else op.args):
            users[arg].append(op)
        for source, target in flows(op):
            targets[source].append(target)
            sources[target].append(source)

    def combination(param: Value, k: int) -> str | None:
        partial, names = [param], set()
        seen = {param}
        for value in partial:
            if any(op.kind != "map" or op.attrs.get("exact") or "function" in op.attrs for op in users[value]):
                return None
            new = [v for v in dict.fromkeys((*targets[value], *(op.result for op in users[value]))) if v not in seen]
            seen.update(new)
            partial += new
        for value in partial[1:]:
            if value in sources:
                if not seen.issuperset(sources[value]):
                    return None
                continue
            assert value.op is not None
            given = [arg in seen for arg in value.op.args]
            if value.op.name == "where" and given == [False, True, True]:
                continue
            if sum(given) != 1 or value.op.name == "subtract" and not given[0]:
                return None
            names.add("add" if value.op.name == "subtract" else value.op.name)
        passed_on = [place for place, value in enumerate(body.yields) if value in seen]
        return names.pop() if passed_on == [k] and len(names) == 1 and names <= set(_COMBINES) else None

    candidates = [(k, p) for k, p in enumerate(body.params) if k and p.is_scalar and p.dtype.kind != "c"]
    return {param: name for k, param in candidates if (name := combination(param, k))}
