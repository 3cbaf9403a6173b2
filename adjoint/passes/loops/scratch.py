"""Gives each trip of a loop its own scratch arrays, where it fills them before it reads them anyway.

The trips of a loop that only adds to a result are then plainly independent, and so are those of its sweep.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable

from adjoint.analysis.aliases import root_of
from adjoint.analysis.loops import is_counted, reductions
from adjoint.ir.kinds import Effect, effect, writes
from adjoint.ir.nodes import Block, Function, Op, Value, identity, is_constant
from adjoint.ir.rewrite import definitions, operands, within

_ACCESSES = "load", "store", "increment"


def privatise_scratch(entry: Function) -> None:
    find_users = functools.cache(_users)
    for function in entry.reachable():
        body, users = function.body, find_users(function.body)
        places = {op.result: k for k, op in enumerate(body.ops) if op.kind == "alloc"}
        moved: set[Op] = set()
        returned = set(body.yields)
        for loop in [op for op in body.ops if op.kind == "loop" and _only_sums(op)]:
            [trip] = loop.blocks
            changed = {root_of(target) for op in trip.walk() for target in writes(op)} - set(definitions(trip))
            alone = all(array in places and users[array] == [loop] and array not in returned for array in changed)
            if alone and all(_is_dead(array, trip, find_users) for array in changed):
                allocations = [body.ops[k] for k in sorted(places[array] for array in changed)]
                moved.update(allocations)
                trip.ops[:0] = allocations
        body.ops = [op for op in body.ops if op not in moved]


def _users(block: Block) -> dict[Value, list[Op]]:
    """For each value, the operations of a block that use it, once for each use that they list."""
    users = defaultdict(list)
    for op in block.ops:
        for value in operands(op):
            users[value].append(op)
    return users


def _only_sums(loop: Op) -> bool:
    """Whether a counted loop keeps no array beyond a trip, and no float but sums."""
    [trip] = loop.blocks
    if not is_counted(loop) or not all(param.is_scalar for param in trip.params):
        return False
    for op in trip.walk():
        keeps = op.kind in ("push", "box", "address") or effect(op) is Effect.ANY
        if op.kind == "checkpoint" or keeps and any(arg.is_array for arg in op.args):
            return False
    return {param for param in trip.params if param.dtype.kind in "fc"} <= reductions(trip).keys()


def _is_dead(array: Value, block: Block, find_users: Callable[[Block], dict[Value, list[Op]]]) -> bool:
    """Whether a block reads no element of an array that it has not written."""
    users = find_users(block)[array]
    if array in block.yields:
        return False
    if not users:
        return True
    first = users[0]
    if _fills(array, first):
        return True
    return all(
        op.blocks and array not in op.args and all(_is_dead(array, b, find_users) for b in op.blocks) for op in users
    )


def _fills(array: Value, op: Op, index: tuple[Value, ...] = ()) -> bool:
    """Whether an operation writes all that lies under an index, and reads none of it before."""
    assert array.op is not None
    if op.kind == "store":
        return op.args[:-1] == [array, *index]
    if op.kind == "assign" and not index:
        return op.args[0] is array and root_of(op.args[1]) is not array
    if op.kind != "loop" or len(index) == array.ndim or not is_counted(op) or array in op.args:
        return False
    whole = is_constant(op.args[0], 0) and is_constant(op.args[2], 1)
    if not (whole and identity(op.args[1]) == identity(array.op.args[len(index)])):
        return False
    [body], index = op.blocks, (*index, op.blocks[0].params[0])
    users = [inner for inner in body.ops if array in operands(inner)]
    uses = [inner for user in users for inner in within(user) if array in inner.args]
    in_place = all(use.kind in _ACCESSES and use.args[: 1 + len(index)] == [array, *index] for use in uses)
    return in_place and bool(users) and array not in body.yields and _fills(array, users[0], index)
