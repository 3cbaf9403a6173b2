"""Runs each trip of a sweep right after its trip of the primal, if nothing that it needs depends on later trips.

A loop that only adds to its result then needs no tape beyond one trip, and whole trips can run as vectors.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from adjoint.analysis.aliases import Aliases, is_memory
from adjoint.analysis.linear import expand
from adjoint.analysis.loops import is_counted, reductions
from adjoint.ir.kinds import FOREVER, reads, writes
from adjoint.ir.nodes import Block, Function, Op, Value, is_constant
from adjoint.ir.rewrite import definitions, operands, substitute, use_counts, within
from adjoint.passes.tapes.leveling import once_a_trip, replace_pops, take_pushes


@dataclass(slots=True)
class _Touched:
    """The values that operations define and use, and the classes of memory that they read, add to and overwrite."""

    defined: set[Value] = field(default_factory=set)
    used: set[Value] = field(default_factory=set)
    read: set[Value] = field(default_factory=set)
    added: set[Value] = field(default_factory=set)
    written: set[Value] = field(default_factory=set)

    def add(self, op: Op, aliases: Aliases) -> _Touched:
        self.defined.update(op.results)
        self.used.update(operands(op))
        for inner in within(op):
            adds = inner.kind in ("increment", "accumulate")
            seen = [arg for arg in inner.args[adds:] if is_memory(arg)] if adds or inner.kind == "box" else reads(inner)
            self.read.update(map(aliases.of, seen))
            changed = seen if inner.kind == "call" else writes(inner)
            (self.added if adds else self.written).update(map(aliases.of, changed))
        return self

    def precedes(self, later: _Touched, ignored: set[Value]) -> bool:
        clashes = self.written & (later.read | later.added) | later.written & (self.read | self.added | self.written)
        clashes |= self.added & later.read | self.read & later.added
        return bool(self.defined & later.used or clashes - ignored)


def join_sweeps(function: Function, aliases: Aliases) -> bool:
    """Say whether any was joined. Errors may then come in another order, so the program must be free to start again."""
    joined = False
    for block in list(function.body.nested()):
        for back in [op for op in block.ops if op.kind == "loop" and is_counted(op) and is_constant(op.args[2], -1)]:
            earlier = block.ops[: block.ops.index(back)]
            for forth in (op for op in reversed(earlier) if op.kind == "loop" and _mirrors(op, back)):
                if _join(function, block, forth, back, aliases):
                    joined = True
                    break
    return joined


def _may_not_end(op: Op) -> bool:
    """Such an operation must not overtake the checks that may be there to keep bad input from it."""
    inner = list(within(op))
    inner += [called for call in inner if "callee" in call.attrs for called in call.attrs["callee"].walk()]
    return any(other.kind == "loop" and is_constant(other.args[1], FOREVER) for other in inner)


def _is_one_less(less: Value, value: Value) -> bool:
    return (expand(value) - expand(less)).known == 1


def _mirrors(forth: Op, back: Op) -> bool:
    if not (is_counted(forth) and is_constant(forth.args[2], 1)):
        return False
    same = forth.attrs.get("parallel") == back.attrs.get("parallel")
    return same and _is_one_less(back.args[0], forth.args[1]) and _is_one_less(back.args[1], forth.args[0])


def _stacks(loop: Op, kind: str) -> Counter[Value]:
    inner = set(definitions(loop.blocks[0]))
    return Counter(op.args[0] for op in loop.blocks[0].walk() if op.kind == kind and op.args[0] not in inner)


def _join(function: Function, block: Block, forth: Op, back: Op, aliases: Aliases) -> bool:
    [primal], [sweep] = forth.blocks, back.blocks
    pushed, popped = _stacks(forth, "push"), _stacks(back, "pop")
    if pushed != popped or len(reductions(sweep)) < len(back.results):
        return False
    counts = use_counts(function.body)
    if any(not stack.op or stack.op not in block.ops or "tape" not in stack.op.attrs for stack in pushed):
        return False
    if any(counts[stack] != 2 * count for stack, count in pushed.items()):
        return False
    ours, theirs = _Touched().add(forth, aliases), _Touched().add(back, aliases)
    # The classes that no trip shares with another: its part of the tape, and what it allocates.
    shared = {aliases.of(v) for v in (*ours.used, *theirs.used, *forth.results) if is_memory(v) and v not in pushed}
    own = {*ours.read, *ours.written, *ours.added, *theirs.read, *theirs.written, *theirs.added} - shared
    if (theirs.written | theirs.added & theirs.read) - own:
        return False
    start, stop = block.ops.index(forth), block.ops.index(back)
    before, after = [], []
    for op in block.ops[start + 1 : stop]:
        if _may_not_end(op) or ours.precedes(_Touched().add(op, aliases), ignored=set()):
            ours.add(op, aliases)
            after.append(op)
        else:
            before.append(op)
    if ours.precedes(theirs, own):
        return False
    stacks = [op for op in block.ops if op.kind == "stack" and op.result in pushed]
    block.ops[start : stop + 1] = [*before, forth, *after]
    block.ops = [op for op in block.ops if op not in stacks]
    for op in stacks:
        op.attrs["balanced"] = True
    substitute(sweep, {sweep.params[0]: primal.params[0]})
    primal.params, primal.yields = primal.params + sweep.params[1:], primal.yields + sweep.yields[1:]
    primal.ops = [*stacks, *primal.ops, *sweep.ops]
    forth.args += back.args[4:]
    for result in back.results:
        forth.add_result(result)
    # What is pushed at most once in a trip need not be pushed at all.
    once = [{op.args[0] for op in once_a_trip(primal, kind)} for kind in ("push", "pop")]
    replace_pops(primal, take_pushes(primal, {stack for stack in once[0] & once[1] if pushed[stack] == 1}))
    return True


def keep_stacks(function: Function) -> None:
    """Move out of its loop each stack that every trip leaves empty, so that one stack serves all trips."""
    _hoist_stacks(function.body)


def _hoist_stacks(block: Block) -> None:
    ops, block.ops = block.ops, []
    for op in ops:
        for inner in op.blocks:
            _hoist_stacks(inner)
        if op.kind == "loop":
            [body] = op.blocks
            block.ops += [inner for inner in body.ops if "balanced" in inner.attrs]
            body.ops = [inner for inner in body.ops if "balanced" not in inner.attrs]
        block.ops.append(op)
