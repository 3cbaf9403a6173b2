"""What kind of loop an operation is."""

from __future__ import annotations

from collections import defaultdict

from adjoint.ir.kinds import flows
from adjoint.ir.nodes import Block, Constant, Op, Value, is_constant

_COMBINES = "add", "maximum", "minimum", "bitwise_or", "bitwise_and"


def is_counted(loop: Op) -> bool:
    """Whether the number of trips is known when a loop starts, and its step at compile time."""
    step = loop.args[2]
    regular = isinstance(step, Constant) and 0 < abs(step.value) < 2**30
    return regular and is_constant(loop.args[3], True) and is_constant(loop.blocks[0].yields[0], True)


def is_marked(loop: Op) -> bool:
    """Whether the user has asked for threads or checkpoints, which need the loop as it is."""
    return "parallel" in loop.attrs or any(op.kind == "checkpoint" for op in loop.blocks[0].ops)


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
