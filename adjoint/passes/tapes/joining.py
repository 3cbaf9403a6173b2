"""Fuses a primal loop with its reverse sweep, if no trip of the sweep depends on a later trip of the primal.

    loop i in range(n):                         loop i in range(n):
      y = exp x[i]; push tape, y        =>        y = exp x[i]
    loop i in reversed(range(n)):                 increment d_x[i], y
      increment d_x[i], pop tape

A loop that only adds to its result then needs no tape beyond one trip, and whole trips can run as vectors.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from adjoint.analysis.aliases import Aliases, is_memory
from adjoint.analysis.linear import expand
from adjoint.analysis.loops import is_counted, reductions
from adjoint.ir.nodes import Block, Function, Op, Value, is_constant
from adjoint.ir.operations import FOREVER, Accumulate, Box, Call, Increment, ItemTransfer, Loop, NewStack, Pop, Push
from adjoint.ir.rewrite import definitions, operands, rewrite, substitute, use_counts, within
from adjoint.passes.tapes.leveling import is_tape, once_a_trip, replace_pops, take_pushes


@dataclass(slots=True)
class _Footprint:
    """The values that operations define and use, and the alias classes that they read, add to and overwrite."""

    defined: set[Value] = field(default_factory=set)
    used: set[Value] = field(default_factory=set)
    read: set[Value] = field(default_factory=set)
    added: set[Value] = field(default_factory=set)
    written: set[Value] = field(default_factory=set)

    def add(self, op: Op, aliases: Aliases) -> _Footprint:
        self.defined.update(op.results)
        self.used.update(operands(op))
        for inner in within(op):
            adds = isinstance(inner, (Increment, Accumulate))
            seen = list(filter(is_memory, inner.args[adds:])) if adds or isinstance(inner, Box) else inner.reads()
            self.read.update(map(aliases.of, seen))
            changed = seen if isinstance(inner, Call) else inner.writes()
            (self.added if adds else self.written).update(map(aliases.of, changed))
        return self

    def precedes(self, later: _Footprint, ignored: set[Value]) -> bool:
        """Whether `later` depends on these operations, other than through the classes `ignored`."""
        clashes = self.written & (later.read | later.added) | later.written & (self.read | self.added | self.written)
        clashes |= self.added & later.read | self.read & later.added
        return bool(self.defined & later.used or clashes - ignored)


def join_sweeps(function: Function, aliases: Aliases) -> bool:
    """Say whether any was joined. Errors may then come in another order, so the program must be free to start again."""
    joined, counts = False, use_counts(function.body)
    for block in list(function.body.nested()):
        for sweep in [op for op in block.ops if isinstance(op, Loop) and is_counted(op) and is_constant(op.step, -1)]:
            earlier = block.ops[: block.ops.index(sweep)]
            for primal in (op for op in reversed(earlier) if isinstance(op, Loop) and _mirrors(op, sweep)):
                if _join(block, primal, sweep, aliases, counts):
                    joined = True
                    break
    return joined


def _may_not_end(op: Op) -> bool:
    """Such an operation must not overtake the checks that may be there to keep bad input from it."""
    inner = list(within(op))
    inner += [called for call in inner for callee in call.callees() for called in callee.walk()]
    return any(isinstance(other, Loop) and is_constant(other.stop, FOREVER) for other in inner)


def _is_one_less(less: Value, value: Value) -> bool:
    return (expand(value) - expand(less)).known == 1


def _mirrors(primal: Loop, sweep: Loop) -> bool:
    """Whether the sweep takes the primal's indices in reverse."""
    if not (is_counted(primal) and is_constant(primal.step, 1)) or primal.parallel != sweep.parallel:
        return False
    return _is_one_less(sweep.start, primal.stop) and _is_one_less(sweep.stop, primal.start)


def _stacks(loop: Loop, transfer: type[ItemTransfer]) -> Counter[Value]:
    """The number of pushes, or of pops, in a loop for each stack from outside it."""
    inner = set(definitions(loop.body))
    return Counter(op.stack for op in loop.body.walk() if isinstance(op, transfer) and op.stack not in inner)


def _join(block: Block, primal: Loop, sweep: Loop, aliases: Aliases, counts: Counter[Value]) -> bool:
    """`counts` has the uses of each tape. A join changes those of no tape that it leaves in use."""
    pushed, popped = _stacks(primal, Push), _stacks(sweep, Pop)
    if pushed != popped or len(reductions(sweep.body)) < len(sweep.results):
        return False
    stacks = [op for op in block.ops if isinstance(op, NewStack) and op.result in pushed]
    if len(stacks) < len(pushed) or not all(map(is_tape, pushed)):
        return False
    if any(counts[stack] != 2 * count for stack, count in pushed.items()):
        return False
    ours, theirs = _Footprint().add(primal, aliases), _Footprint().add(sweep, aliases)
    # The classes that no trip shares with another: its part of the tape, and what it allocates.
    shared = {aliases.of(v) for v in (*ours.used, *theirs.used, *primal.results) if is_memory(v) and v not in pushed}
    own = {*ours.read, *ours.written, *ours.added, *theirs.read, *theirs.written, *theirs.added} - shared
    if (theirs.written | theirs.added & theirs.read) - own:
        return False
    start, stop = block.ops.index(primal), block.ops.index(sweep)
    before, after = [], []
    for op in block.ops[start + 1 : stop]:
        if _may_not_end(op) or ours.precedes(_Footprint().add(op, aliases), ignored=set()):
            ours.add(op, aliases)
            after.append(op)
        else:
            before.append(op)
    if ours.precedes(theirs, own):
        return False
    block.ops[start : stop + 1] = [*before, primal, *after]
    block.ops = [op for op in block.ops if not (isinstance(op, NewStack) and op.result in pushed)]
    for stack in stacks:
        stack.balanced = True
    substitute(sweep.body, {sweep.index: primal.index})
    primal.carried = [*primal.carried, *sweep.carried]
    primal.params = [*primal.params, *sweep.params]
    primal.updated = [*primal.updated, *sweep.updated]
    for result in sweep.results:
        primal.add_result(result)
    body = primal.body
    body.ops = [*stacks, *body.ops, *sweep.body.ops]
    # What is pushed at most once in a trip need not be pushed at all.
    once = {op.stack for op in once_a_trip(body, Push)} & {op.stack for op in once_a_trip(body, Pop)}
    replace_pops(body, take_pushes(body, {stack for stack in once if pushed[stack] == 1}))
    return True


def hoist_stacks(function: Function) -> None:
    """Move out of its loop each stack that every trip leaves empty, so that one stack serves all trips."""
    _hoist_stacks(function.body)


def _is_balanced(op: Op) -> bool:
    return isinstance(op, NewStack) and op.balanced


def _hoist_stacks(block: Block) -> None:
    for builder, op in rewrite(block):
        for inner in op.blocks:
            _hoist_stacks(inner)
        if isinstance(op, Loop):
            block.ops += filter(_is_balanced, op.body.ops)
            op.body.ops = [inner for inner in op.body.ops if not _is_balanced(inner)]
        builder.keep(op)
