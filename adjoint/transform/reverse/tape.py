"""Gives a draft sweep its tape: each value that it takes from the primal is recomputed, or comes off a stack.

    primal     loop                          loop
                 y = sin x                     push tape, x
                                               y = sin x
    sweep      loop                          loop
                 c = cos x                     x = pop tape
                                               c = cos x

Where the primal overwrites memory that the sweep reads, `analysis.recording` chooses between saving what was read, and
logging the writes so that the sweep can undo them.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from adjoint.analysis.aliases import root_of
from adjoint.analysis.recording import MANY, Recording
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.operations import (
    Assign,
    DeriveMode,
    Dim,
    Effect,
    ElementWrite,
    Loop,
    NewStack,
    Push,
    ReadPrimal,
    StackCopy,
    Undo,
)
from adjoint.ir.rewrite import definitions, rewrite, substitute, substitute_program
from adjoint.ir.types import Stack
from adjoint.passes.scalar.dead import live_operations, remove_dead
from adjoint.passes.scalar.simplify import simplify
from adjoint.support.position import Position
from adjoint.transform.problem import Problem
from adjoint.transform.reverse.draft import Draft

# How long a chain of operations may be recomputed for one value.
LONGEST_RECOMPUTATION = 24


@dataclass(slots=True)
class _Scope:
    """One block of the sweep, with what it has got back so far."""

    block: Block
    primal: Block | None
    prologue: Block = field(default_factory=Block)
    found: dict[Value, Value] = field(default_factory=dict)


class _TapeBuilder(Builder):
    def __init__(self, problem: Problem, draft: Draft, recording: Recording) -> None:
        super().__init__()
        self.problem, self.draft, self.recording = problem, draft, recording
        self.top, self.homes = problem.function.body, recording.schedule.homes
        self.depths = recording.schedule.depths
        self.stacks = Block()
        self.scopes: list[_Scope] = []
        # What goes on the tape in any case, so that other values may be recomputed from it for nothing.
        self.taped: set[Value] = set()
        self.restores: set[Op] = set()
        self.snapshots: dict[tuple[Op, Value], Value] = {}
        self.replaced: dict[Value, Value] = {}
        self.before: dict[Op | Block, list[Op]] = {}
        self.after: dict[Op | Block, list[Op]] = {}
        self.last: dict[Op | Block, list[Op]] = {}
        self.callees = {block: callee for callee in problem.function.reachable()[1:] for block in callee.body.nested()}
        self.primal_of = {shadow: value for value, shadow in draft.shadow_of.items()}
        # The stacks that callees share, by the kind of their items; and how many of each kind each callee uses.
        self.common: dict[Hashable, list[Value]] = defaultdict(list)
        self.used: dict[Function, Counter[Hashable]] = defaultdict(Counter)

    def needed_reads(self) -> Iterator[tuple[Op, Value]]:
        """The primal's reads that the sweep would repeat, if it could."""
        live, _ = live_operations(self.draft.sweep)
        pending = [arg for op in live for arg in op.args if arg in self.homes]
        yield from (
            (self.draft.origins[op], op.array)
            for op in self.draft.sweep.walk()
            if op in live and isinstance(op, ReadPrimal)
        )
        seen = set()
        while pending:
            value = pending.pop()
            if value not in seen and value.op and value.op.is_cheap and not self.is_at_hand(value):
                seen.add(value)
                pending += value.op.args
                yield from ((value.op, array) for array in value.op.reads())

    def is_at_hand(self, value: Value) -> bool:
        """Whether a value simply passes from the primal to the sweep."""
        if self.homes.get(value, self.top) is not self.top:
            return False
        if isinstance(value.op, Dim) and value.op.array.op is None:
            return False
        return not (value.is_array and value.op and value.op.is_cheap or value in self.draft.deferred)

    def new_stack(self, value: Value, name: str) -> Value:
        stack = Builder(self.stacks).append(NewStack(tape=True), Stack(value.type)).result
        stack.name = f"tape_{name}" if name else "tape"
        return stack

    def stack_for(self, value: Value, home: Block, name: str) -> Value:
        """Each stack is an argument of all the calls on the way to it, so callees use the same ones where they can.

        Arrays on one stack are in one alias class, and to an outer derivative all its items are active if one is.
        """
        if home not in self.callees or not (value.is_scalar or value.is_array) or self.problem.level != 1:
            return self.new_stack(value, name)
        cls = self.problem.aliases.of(self.primal_of.get(value, value)) if value.is_array else None
        kind = value.type, cls, value in self.primal_of
        stacks, used = self.common[kind], self.used[self.callees[home]]
        if used[kind] == len(stacks):
            stacks.append(self.new_stack(value, ""))
        used[kind] += 1
        return stacks[used[kind] - 1]

    def carry(self, value: Value, home: Block, primal: Builder, name: str) -> Value:
        """Take a value from where `primal` stands, in the block `home`, to where the sweep does."""
        stack = self.stack_for(value, home, name)
        primal.append(Push([stack, value]))
        popped = self.pop(stack)
        popped.name = value.name
        return popped

    def in_primal(self, table: dict[Op | Block, list[Op]], key: Op | Block, position: Position | None) -> Builder:
        return Builder(Block([], table.setdefault(key, [])), position)

    def log(self, write: Op) -> None:
        """Save what a write destroys, and put it back here."""
        primal = self.in_primal(self.before, write, write.position)
        target = write.args[0]
        is_element = isinstance(write, ElementWrite)
        index = write.index if isinstance(write, ElementWrite) else ()
        old = primal.load(target, index, checked=write.checked) if is_element else primal.copy(target)
        if (home := self.recording.schedule.block_of[write]) is not self.top:
            old = self.carry(old, home, primal, root_of(target).name)
        self.restores.add(self.store(target, index, old) if is_element else self.append(Assign([target, old])))

    def fill_undos(self) -> None:
        for block in list(self.draft.sweep.blocks()):
            for _, op in rewrite(block, self):
                if not isinstance(op, Undo):
                    self.keep(op)
                elif (write := self.draft.origins[op]) in self.recording.logged:
                    start = len(block.ops)
                    self.log(write)
                    self.draft.origins.update(dict.fromkeys(block.ops[start:], write))

    def plan(self) -> None:
        """Choose the scalars to tape in the primal's order, since the later ones tend to follow from the earlier."""
        uses = [(arg, op) for op in self.draft.sweep.walk() for arg in op.args if arg in self.homes]
        self.taped = {value for value, _ in uses if not (value.op and value.op.is_cheap)}
        order = self.recording.schedule.order
        scalars = [(order[value.op], value, op) for value, op in uses if value.is_scalar and value.op]
        for _, value, op in sorted(scalars, key=lambda use: use[0]):
            self.taped |= self.missing(value, self.last_moment(self.draft.origins.get(op)), {})

    def visit(self, block: Block, time: Op | None) -> None:
        scope = _Scope(block, self.draft.blocks.get(block))
        if scope.primal is not None and isinstance(time, Loop):
            scope.found[scope.primal.params[0]] = block.params[0]
        self.scopes.append(scope)
        for _, op in rewrite(block, self):
            now = self.draft.origins.get(op, time if scope.primal is None else None)
            if isinstance(op, ReadPrimal) and now is not None:
                self.replaced[op.result] = self.contents(op.array, now)
                continue
            # The place of a write may have been read from the very memory that is yet to be restored.
            moment = None if op in self.restores else self.last_moment(now)
            op.args = [self.get(arg, moment) for arg in op.args]
            for inner in op.blocks:
                self.visit(inner, now)
            self.keep(op)
        with self.inside(block):
            block.yields = [self.get(value, None) for value in block.yields]
        block.ops[:0] = scope.prologue.ops
        self.scopes.pop()

    def last_moment(self, op: Op | None) -> Op | None:
        """None for a region with logged writes: when the sweep reaches it, they have not been taken back yet."""
        return None if op is None or self.recording.has_logged_writes(op) else op

    def contents(self, array: Value, time: Op) -> Value:
        """An array with the contents that it had when the primal ran `time`."""
        if isinstance(array, Constant) or self.recording.can_repeat(time, array, time):
            return self.get(array, time)
        if (time, array) not in self.snapshots:
            primal = self.in_primal(self.after if array in time.results else self.before, time, time.position)
            snapshot = self.snapshots[time, array] = primal.copy(array)
            snapshot.name = array.name
            assert snapshot.op is not None
            self.homes[snapshot] = self.recording.schedule.block_of[time]
        return self.get(self.snapshots[time, array], time)

    def missing(
        self, value: Value, time: Op | None, memo: dict[Value, frozenset[Value]], depth: int = 0
    ) -> frozenset[Value]:
        """The values that would newly go on the tape to get this one back in the best way."""
        if value in memo:
            return memo[value]
        alone, op = frozenset([value]), value.op
        if self.is_at_hand(value) or value in self.draft.deferred or self.find(value):
            return frozenset()
        best = alone
        if (
            op
            and op.is_cheap
            and depth < LONGEST_RECOMPUTATION
            and all(self.recording.can_repeat(op, a, time) for a in op.reads())
        ):
            parts = frozenset().union(*(self.missing(arg, time, memo, depth + 1) for arg in op.args))
            if op.effect is Effect.VIEW or self.is_worth_recomputing(value, parts):
                best = parts
        memo[value] = best
        return best

    def size(self, value: Value) -> int:
        """About how many numbers it takes to keep every instance of a value."""
        return int(MANY ** (self.depths[self.homes[value]] + value.is_array))

    def is_worth_recomputing(self, value: Value, parts: frozenset[Value]) -> bool:
        cost = sum(map(self.size, parts - self.taped))
        if value.is_scalar:
            return cost <= self.size(value)
        # An array that a loop only uses would be recomputed whole on every trip.
        here = next((scope.primal for scope in reversed(self.scopes) if scope.primal), self.top)
        once = self.depths[here] == self.depths[self.homes[value]]
        return once and cost < self.size(value) and not self.problem.aliases.is_written(value)

    def find(self, value: Value) -> Value | None:
        """What stands for a value of the primal, if the sweep has already got it back."""
        return next((scope.found[value] for scope in reversed(self.scopes) if value in scope.found), None)

    def get(self, value: Value, time: Op | None, memo: dict[Value, frozenset[Value]] | None = None) -> Value:
        """Get a value of the primal back, at the point of the sweep that reverses the operation `time`."""
        if isinstance(value, Constant) or value not in self.homes:
            return value
        if found := self.find(value):
            return found
        if self.is_at_hand(value):
            return value
        memo = {} if memo is None else memo
        op = value.op
        scope = next(scope for scope in reversed(self.scopes) if scope.primal is self.homes[value])
        if value in self.draft.deferred and op:
            with self.inside(scope.prologue):
                outer, self.scopes = self.scopes, self.scopes[: self.scopes.index(scope) + 1]
                # What the rest of the block has recomputed does not exist yet in its prologue.
                self.scopes[-1] = early = _Scope(scope.block, scope.primal, scope.prologue, self.popped(scope))
                scope.found[value] = self.repeat(op, [self.get(arg, None) for arg in op.args]).result
                scope.found.update({key: found for key, found in early.found.items() if key not in scope.found})
                self.scopes = outer
            return scope.found[value]
        if op and value not in self.missing(value, time, memo):
            self.scopes[-1].found[value] = again = self.repeat(
                op, [self.get(arg, time, memo) for arg in op.args]
            ).result
            return again
        if scope.primal is self.top:
            return value
        with self.inside(scope.prologue):
            # A call pushes on the same stacks, so in a callee a block pushes last what its sweep pops first.
            home, position = self.homes[value], op.position if op else self.position
            table, place = (self.last, home) if home in self.callees else (self.after, op or home)
            scope.found[value] = self.carry(value, home, self.in_primal(table, place, position), value.name)
        return scope.found[value]

    def popped(self, scope: _Scope) -> dict[Value, Value]:
        early = {*definitions(scope.prologue), *scope.block.params}
        return {value: found for value, found in scope.found.items() if found in early}

    def finish_primal(self) -> None:
        def expand(ops: list[Op]) -> Iterator[Op]:
            for op in ops:
                yield from expand(self.before.get(op, []))
                yield op
                yield from expand(self.after.get(op, []))

        for block in list(self.problem.function.blocks()):
            block.ops = list(expand(self.after.get(block, []) + block.ops)) + self.last.get(block, [])
        self.top.ops[:0] = self.stacks.ops


def attach_tape(problem: Problem, draft: Draft, restore: bool = True) -> None:
    """Add pushes to the primal and pops to the sweep. The sweep's free values are then all of the primal's top level.

    Without `restore`, every value is cached where it is read; that simpler way is the oracle of the tests.
    """
    reusable = problem.mode is DeriveMode.SPLIT or problem.nested
    recording = Recording(problem.function, problem.aliases, reusable, restore)
    builder = _TapeBuilder(problem, draft, recording)
    simplify(draft.sweep, memory=False)
    recording.decide(builder.needed_reads())
    builder.fill_undos()
    remove_dead(draft.sweep)
    builder.plan()
    for function in draft.sweep.reachable():
        builder.visit(function.body, None)
        substitute(function.body, builder.replaced)
    builder.finish_primal()
    _own_memory(problem, draft, recording, [op.result for op in builder.stacks.ops])


def _own_memory(problem: Problem, draft: Draft, recording: Recording, stacks: list[Value]) -> None:
    """Have the sweep work on copies of whatever it would spoil for the caller, or for its own next run."""
    primal, prologue = Builder(problem.function.body), Builder()
    copies: dict[Value, Value] = {}
    for root in sorted(recording.copied, key=lambda value: value.serial):
        cls = problem.aliases.of(root)
        keeps_strides, copy = cls in problem.aliases.reshaped, root
        if recording.reusable and cls in recording.visible:
            copy = primal.copy(copy, keeps_strides=keeps_strides)
            copy.name = root.name
        if cls in recording.restored and (copy is root or problem.mode is DeriveMode.SPLIT):
            copy = prologue.copy(copy, keeps_strides=keeps_strides)
            copy.name = root.name
        copies.update({root: copy} if copy is not root else {})
    for stack in stacks if problem.mode is DeriveMode.SPLIT else ():
        copies[stack] = prologue.append(StackCopy([stack]), stack.type).result
        copies[stack].name = stack.name
    if len(stacks) == 1:
        stacks[0].name = "tape"
    substitute_program(draft.sweep, copies)
    draft.sweep.body.ops[:0] = prologue.block.ops
