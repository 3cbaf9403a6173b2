"""Finds the arrays that behave as values: each is written only where it is made, and before it is passed on.

For those nobody can tell whether a branch, a loop or a tape passes on the array itself or a copy of it.
"""

from __future__ import annotations

from collections import defaultdict

from adjoint.analysis.aliases import Aliases, root_of
from adjoint.analysis.recording import Schedule
from adjoint.ir.nodes import Function, Op, Value
from adjoint.ir.operations import Address, Call, Derive, Detach, DynamicCall, Effect, Foreign, Loop, Push, Stride


def immutable_classes(function: Function, aliases: Aliases) -> set[Value]:
    schedule, found, unfit = Schedule(function), set(), {aliases.world, *aliases.unboxed}
    # For each allocation, the times at which it is passed on, with the loops around those places.
    passed: dict[Value, list[tuple[int, tuple[Loop, ...]]]] = defaultdict(list)
    for op in function.walk():
        leaving = [(arg, schedule.order[op], schedule.loops[op]) for arg in op.args if isinstance(op, Loop | Push)]
        for block in op.blocks:
            loops = (*schedule.loops[op], op) if isinstance(op, Loop) else schedule.loops[op]
            end = schedule.end[block.ops[-1]] if block.ops else schedule.order[op]
            leaving += [(value, end, loops) for value in block.yields]
        for value, time, loops in leaving:
            if value.is_array:
                found.add(aliases.of(value))
                passed[root_of(value)].append((time, loops))
        if isinstance(op, Stride | Address | Detach | Derive) or isinstance(op, Call) and not op.kernel:
            unfit.update(map(aliases.of, (*op.args, *op.results)))

    def is_initial(write: Op) -> bool:
        root = root_of(write.args[0])
        if isinstance(write, Foreign | DynamicCall) or not root.op or root.op.effect not in (Effect.FRESH, Effect.READ):
            return False
        repeated = set(schedule.loops[write]) - set(schedule.loops[root.op])
        return all(schedule.order[write] < time and repeated.isdisjoint(loops) for time, loops in passed[root])

    return {cls for cls in found - unfit if all(map(is_initial, aliases.writes.get(cls, ())))}
