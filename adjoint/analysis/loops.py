"""Classifies loops, and finds the reductions among the values that they carry."""

from __future__ import annotations

from collections import defaultdict

from adjoint.ir.elementwise import TRAITS, Name
from adjoint.ir.nodes import Block, Constant, Op, Value, is_constant
from adjoint.ir.operations import Checkpoint, Loop, Map


def is_counted(loop: Loop) -> bool:
    """Whether the number of trips is known when a loop starts, and its step at compile time."""
    step = loop.step
    regular = isinstance(step, Constant) and 0 < abs(step.value) < 2**30
    return regular and is_constant(loop.begins, True) and is_constant(loop.continues, True)


def is_annotated(loop: Loop) -> bool:
    """Whether the user has asked for threads or checkpoints, which need the loop as it is."""
    return loop.parallel is not None or any(isinstance(op, Checkpoint) for op in loop.body.ops)


def reductions(body: Block) -> dict[Value, Name]:
    """The carried values that are only combined with others by one function, which may then be done in any order."""
    users: dict[Value, list[Op]] = defaultdict(list)
    targets: dict[Value, list[Value]] = defaultdict(list)
    sources: dict[Value, list[Value]] = defaultdict(list)
    for op in body.walk():
        for arg in dict.fromkeys([*op.bounds, op.begins, op.continues] if isinstance(op, Loop) else op.args):
            users[arg].append(op)
        for source, target in op.flows():
            targets[source].append(target)
            sources[target].append(source)

    def combination(param: Value, k: int) -> Name | None:
        partial, names = [param], set[Name]()
        seen = {param}
        for value in partial:
            if any(not isinstance(op, Map) or op.checks_overflow or op.function for op in users[value]):
                return None
            new = [v for v in dict.fromkeys((*targets[value], *(op.result for op in users[value]))) if v not in seen]
            seen.update(new)
            partial += new
        for value in partial[1:]:
            if value in sources:
                if not seen.issuperset(sources[value]):
                    return None
                continue
            assert isinstance(value.op, Map)
            given = [arg in seen for arg in value.op.args]
            if value.op.name == "where" and given == [False, True, True]:
                continue
            if sum(given) != 1 or value.op.name == "subtract" and not given[0]:
                return None
            names.add("add" if value.op.name == "subtract" else value.op.name)
        passed_on = [place for place, value in enumerate(body.yields) if value in seen]
        return (
            names.pop()
            if passed_on == [k] and len(names) == 1 and all(TRAITS[name].associative for name in names)
            else None
        )

    candidates = [(k, p) for k, p in enumerate(body.params) if k and p.is_scalar and p.dtype.kind != "c"]
    return {param: name for k, param in candidates if (name := combination(param, k))}
