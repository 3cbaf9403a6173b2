"""Array privatization: gives each iteration of a loop its own scratch arrays, if it fills them before it reads them.

    %w = alloc %n                       loop %i, %total
    loop %i, %total               =>      %w = alloc %n
      assign %w, ...                      assign %w, ...
      yield %total + (load %w, %i)        yield %total + (load %w, %i)

The iterations of a loop that only adds to a result are then plainly independent, and so are those of its reverse sweep.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable

from adjoint.analysis.aliases import root_of
from adjoint.analysis.loops import is_counted, reductions
from adjoint.ir.nodes import Block, Function, Op, Value, identity, is_constant
from adjoint.ir.operations import Access, Address, Alloc, Assign, Box, Checkpoint, Effect, Loop, Push, Store
from adjoint.ir.rewrite import definitions, operands, within

# For each value, the operations at the top level of a block that use it.
Users = dict[Value, list[Op]]


def privatize_scratch(entry: Function) -> None:
    users_in = functools.cache(_users)
    for function in entry.reachable():
        body, users, returned = function.body, users_in(function.body), set(function.body.yields)
        places = {op.result: k for k, op in enumerate(body.ops) if isinstance(op, Alloc)}
        moved: set[Op] = set()
        for loop in [op for op in body.ops if isinstance(op, Loop) and _only_sums(op)]:
            changed = {root_of(target) for op in loop.body.walk() for target in op.writes()}
            changed -= set(definitions(loop.body))
            alone = all(array in places and users[array] == [loop] and array not in returned for array in changed)
            if alone and all(_is_dead_on_entry(array, loop.body, users_in) for array in changed):
                allocations = [body.ops[k] for k in sorted(places[array] for array in changed)]
                moved.update(allocations)
                loop.body.ops[:0] = allocations
        body.ops = [op for op in body.ops if op not in moved]


def _users(block: Block) -> Users:
    users = defaultdict(list)
    for op in block.ops:
        for value in operands(op):
            users[value].append(op)
    return users


def _only_sums(loop: Loop) -> bool:
    """Whether a counted loop keeps no array beyond an iteration, and carries no floats but reductions."""
    if not is_counted(loop) or not all(param.is_scalar for param in loop.params):
        return False
    for op in loop.body.walk():
        keeps = isinstance(op, Push | Box | Address) or op.effect is Effect.ANY
        if isinstance(op, Checkpoint) or keeps and any(arg.is_array for arg in op.args):
            return False
    return {param for param in loop.params if param.dtype.kind in "fc"} <= reductions(loop.body).keys()


def _is_dead_on_entry(array: Value, block: Block, users_in: Callable[[Block], Users]) -> bool:
    """Whether a block reads no element of an array that it has not written."""
    if array in block.yields:
        return False
    users = users_in(block)[array]
    if not users or _fills(array, users[0]):
        return True
    if any(not op.blocks or array in op.args for op in users):
        return False
    return all(_is_dead_on_entry(array, inner, users_in) for op in users for inner in op.blocks)


def _fills(array: Value, op: Op, index: tuple[Value, ...] = ()) -> bool:
    """Whether an operation writes all of `array[index]`, and reads none of it before."""
    assert isinstance(array.op, Alloc)
    if isinstance(op, Store):
        return op.array is array and tuple(op.index) == index
    if isinstance(op, Assign) and not index:
        return op.array is array and root_of(op.source) is not array
    if not isinstance(op, Loop) or len(index) == array.ndim or not is_counted(op) or array in op.args:
        return False
    whole = is_constant(op.start, 0) and is_constant(op.step, 1)
    if not (whole and identity(op.stop) == identity(array.op.shape[len(index)])):
        return False
    index = (*index, op.index)
    users = [inner for inner in op.body.ops if array in operands(inner)]
    uses = [inner for user in users for inner in within(user) if array in inner.args]
    in_place = all(isinstance(use, Access) and tuple(use.index[: len(index)]) == index for use in uses)
    return in_place and bool(users) and array not in op.body.yields and _fills(array, users[0], index)
