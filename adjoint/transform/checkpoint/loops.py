"""Rewrites each checkpointed loop and its part of the draft sweep.

The primal runs the loop once, with its effects and no tape, and takes snapshots on the way. For each trip, from the
last to the first, the sweep restores the latest snapshot, advances to that trip, tapes it and reverses it.

    primal    loop i                       sweep    loop i, backwards
                if i == due                           j, x = pop snapshots
                  push snapshots, i, x                while j < i: push snapshots, j, x; j, x = advance(...)
                x = step(x)                           d_x = reverse(i, x, d_x)
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from adjoint.ir import ranges
from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant
from adjoint.ir.operations import FOREVER, Assign, Call, Checkpoint, Loop, NewStack, Push, ReadPrimal, Role, StackCopy
from adjoint.ir.rewrite import clone_program, substitute
from adjoint.ir.types import INT, OBJECT, Stack
from adjoint.passes.scalar.dead import live_operations
from adjoint.runtime.derivatives.journal import Journal, Replay, copy_generators
from adjoint.transform.checkpoint import schedule
from adjoint.transform.checkpoint.effects import obstacle, redefine
from adjoint.transform.checkpoint.memory import move, private_copy, zeros_like
from adjoint.transform.checkpoint.snapshots import Given, Snapshots
from adjoint.transform.checkpoint.trip import Trip, outside_values, remove_checkpoints
from adjoint.transform.problem import Problem
from adjoint.transform.reverse.draft import Draft

Tape = Callable[[Problem, Draft], None]


def checkpoint_loops(problem: Problem, draft: Draft, attach_tape: Tape) -> None:
    """Outermost loops first: a trip is a problem of its own, with its own checkpoints and its own tape."""
    if not any(isinstance(op, Checkpoint) for op in problem.function.walk()):
        return

    def tape(trip: Problem, local: Draft) -> None:
        checkpoint_loops(trip, local, attach_tape)
        attach_tape(trip, local)

    live, _ = live_operations(draft.sweep)
    found = [one for function in draft.sweep.reachable() for one in _checkpointed(problem, draft, function.body, live)]
    # A trip may call a function that has one of these loops, so all are cloned before any is changed.
    for loop in [_CheckpointedLoop(problem, draft, *one, tape) for one in found]:
        loop.rewrite()
    remove_checkpoints(problem.function)


def _checkpoint_of(loop: Loop) -> Checkpoint | None:
    return next((op for op in loop.body.ops if isinstance(op, Checkpoint)), None)


def _checkpointed(problem: Problem, draft: Draft, block: Block, live: set[Op]) -> Iterator[tuple[Block, Loop, Loop]]:
    """The outermost loops to checkpoint, each as a block of the sweep, the loop, and its reverse in that block."""
    for op in block.ops:
        loop = draft.origins.get(op)
        if isinstance(op, Loop) and isinstance(loop, Loop) and draft.blocks.get(op.body) is loop.body:
            if op in live and _checkpoint_of(loop):
                trip = Function("", loop.body)
                reason = obstacle(problem, draft, trip, set(outside_values(trip)))
                if reason is None:
                    yield block, loop, op
                    continue
                place = (loop.position.file, loop.position.line) if loop.position else ("<adjoint>", 0)
                warnings.warn_explicit(f"this is taped without checkpoints, because {reason}", RuntimeWarning, *place)
        for inner in op.blocks:
            yield from _checkpointed(problem, draft, inner, live)


class _CheckpointedLoop(Builder):
    def __init__(self, problem: Problem, draft: Draft, block: Block, loop: Loop, sweep: Loop, tape: Tape) -> None:
        super().__init__(position=loop.position)
        self.problem, self.aliases, self.draft = problem, problem.aliases, draft
        self.loop, self.home, self.sweep, self.sweep_block = loop, draft.blocks[block], sweep, block
        checkpoint = _checkpoint_of(loop)
        assert checkpoint is not None
        self.wanted = checkpoint.snapshots
        self.is_counted = is_constant(loop.begins, True) and is_constant(loop.continues, True)
        self.is_single = is_constant(loop.start, 0) and is_constant(loop.stop, 1) and is_constant(loop.begins, True)
        self.trip = Trip(problem, draft, loop, sweep, tape)
        self.snapshots = Snapshots(self.trip)
        self.starts = dict(zip(self.trip.carried, loop.carried))
        self.ends = dict(zip(self.trip.carried, loop.results))
        self.first_run = clone_program(Function("", loop.body))
        self.replaced = set(Function("", loop.body).walk())

    def rule(self, function: Callable[..., Any], *operands: Value) -> Value:
        result: Value = self.problem.apply_rule(self, function, *operands)
        return result

    def rewrite(self) -> None:
        trip, at = self.trip, self.home.ops.index(self.loop)
        with self.inside(Block()) as primal:
            journal = self.foreign(Journal, [], [OBJECT], Role.MOVES) if trip.has_journal else []
            copied = {v: private_copy(self, self.aliases, v, v) for v in self._read() if self._is_reshaped(v)}
            saved = self._run_first(journal)
            self._separate_results()
        self.home.ops[at : at + 1] = primal.ops
        with self.inside(Block()) as back:
            given = {value: value for value in trip.free} | copied
            given |= {v: self.append(ReadPrimal([v]), v.type).result for v in self._read() if v not in copied}
            self._call(lambda: self._run_back(given, journal, saved))
        at = self.sweep_block.ops.index(self.sweep)
        self.sweep_block.ops[at : at + 1] = back.ops
        self.draft.origins.update(dict.fromkeys(back.ops, self.loop))
        # To the tape around it, the loop is one write, which cannot be taken back.
        remaining = set(self.problem.function.walk())
        for cls, writes in self.aliases.writes.items():
            if self.replaced.intersection(writes):
                self.aliases.writes[cls] = [*(write for write in writes if write in remaining), self.loop]

    def _read(self) -> list[Value]:
        """The arrays from around the loop that it only reads."""
        trip = self.trip
        return [v for v in trip.free if v in trip.arrays and self.aliases.of(v) in trip.read - trip.written]

    def _is_reshaped(self, array: Value) -> bool:
        """Whether the tape's own copy of an array, which is in C order, would not do."""
        may_change = self.trip.reusable or self.aliases.has_dynamic or self.aliases.is_written(array)
        return may_change and self.aliases.of(array) in self.aliases.reshaped

    # The primal.

    def _run_first(self, journal: list[Value]) -> list[Value]:
        """Emit the loop. Give its one snapshot, or else how many it holds and their stacks."""
        loop, trip, body = self.loop, self.trip, self.first_run.body
        given = {value: value for value in trip.free} | dict(zip(trip.carried, body.params[1:]))
        number = Value(INT, "trip")
        exposed = {self.aliases.world, *map(self.aliases.of, self.problem.function.params)} & trip.read
        watched = [given[v] for v in trip.arrays if v in given and self.aliases.of(v) in exposed]
        trip.effects.record(self.first_run, trip.journal_entries, (*journal, Constant(None))[0], number, watched)
        remove_checkpoints(self.first_run)
        loop.body = body
        self._carry(number, integer(0), Builder(body, self.position).map("add", number, 1))
        if self.is_single:
            saved = self.snapshots.save(self, given | self.starts, first_run=True)
            self.keep(loop)
            return saved
        stacks = [self.append(NewStack(), Stack(type)).result for type in (INT, *self.snapshots.types())]
        for stack in stacks:
            stack.name = "snapshots"
        before = [Value(INT, name) for name in ("due", "horizon", "held")]
        with self.inside(Block()) as head:
            due = self.map("equal", number, before[0])
            after = self.branch(due, lambda: self._take(stacks, given, number, *before[1:]), lambda: before)
        body.ops[:0] = head.ops
        horizon = self.trips(*loop.bounds) if self.is_counted else integer(0)
        *_, held = map(self._carry, before, (integer(0), horizon, integer(0)), after)
        self.keep(loop)
        return [held, *stacks]

    def _carry(self, param: Value, start: Value, end: Value) -> Value:
        loop = self.loop
        loop.carried, loop.params, loop.updated = [*loop.carried, start], [*loop.params, param], [*loop.updated, end]
        return self.loop.add_result(param.like())

    def _push(self, stacks: list[Value], number: Value, given: Given, first_run: bool) -> None:
        for stack, value in zip(stacks, (number, *self.snapshots.save(self, given, first_run)), strict=True):
            self.append(Push([stack, value]))

    def _room(self, trips: Value, given: Given) -> Value:
        return self.rule(schedule.capacity, self.wanted, trips, self.snapshots.size(self, given))

    def _take(self, stacks: list[Value], given: Given, number: Value, horizon: Value, held: Value) -> list[Value]:
        """Take the snapshot that is due. Give when the next is, the horizon, and how many are held."""
        room = self._room(horizon, given)

        def drop(_: Value) -> list[Value]:
            for stack in stacks:
                self.pop(stack)
            return []

        def plan_anew() -> list[Value]:
            self.count(self.map("subtract", held, 1), [], drop)
            return [self.rule(schedule.next_horizon, number, room), self.map("minimum", held, 1)]

        if not self.is_counted:
            horizon, held = self.branch(self.map("equal", number, horizon), plan_anew, lambda: [horizon, held])
        self._push(stacks, number, given, first_run=True)
        stride = self.rule(schedule.stride, self.map("subtract", horizon, number), self.map("subtract", room, held))
        return [self.map("add", number, stride), horizon, self.map("add", held, 1)]

    def _separate_results(self) -> None:
        """Where no write can tell, a result gets a shadow of its own, and the first run needs to make none."""
        for array, shadow in self.trip.shadows.items():
            if not self.trip.is_shared(array):
                result, unused = self.ends[shadow], shadow.like()
                self.loop.results[self.loop.results.index(result)], unused.op = unused, self.loop
                redefine(result, zeros_like(self, self.aliases, self.ends[array], array))

    # The sweep.

    def _call(self, fill: Callable[[], list[Value]]) -> None:
        """Put code in a closed function, whose arguments the tape then provides before any memory is changed."""
        with self.inside(Block()) as body:
            body.yields = fill()
        function = Function(self.problem.function.name + "_checkpointed", body)
        params = {value: value.like() for value in outside_values(function)}
        substitute(body, params)
        body.params = list(params.values())
        call = self.append(Call(list(params), callee=function))
        for result in self.sweep.results:
            call.add_result(result)

    def _run_back(self, given: Given, journal: list[Value], saved: list[Value]) -> list[Value]:
        trip, snapshots = self.trip, self.snapshots
        if journal:
            [given[trip.replay]] = self.foreign(Replay, journal, [OBJECT], Role.MOVES)
        if generators := snapshots.generators:
            copies = self.foreign(copy_generators, generators, [OBJECT] * len(generators), Role.DISCARDS, unpacks=True)
            given.update(zip(generators, copies))
        classes = set(map(self.aliases.of, snapshots.shared))
        carried = [value for value in trip.carried if value in trip.arrays and self.aliases.of(value) in classes]
        seen = [v for v in snapshots.shared if v in trip.free] + [
            e[v] for e in (self.starts, self.ends) for v in carried
        ]
        final = {array: self.copy(array) for array in seen if not isinstance(array, Constant)}
        cotangents = [*self.sweep.carried, *(self.ends[shadow] for shadow in trip.shadows.values())]
        if self.is_single:
            given = self._at(snapshots.restore(self, saved, given), integer(0))
            cotangents = trip.call(self, trip.reverse, given, *cotangents)
        else:
            cotangents = self._reverse_all(given, saved[0], saved[1:], cotangents)
        count = len(self.sweep.results)
        for (array, shadow), found in zip(trip.shadows.items(), cotangents[count:]):
            move(self, found, self.starts[shadow], trip.reusable or trip.is_shared(array))
        for array, contents in final.items():
            self.append(Assign([array, contents]))
        return cotangents[:count]

    def _at(self, given: Given, number: Value) -> Given:
        index = ranges.item(self, self.loop.start, self.loop.step, number)
        return given | {self.trip.number: number, self.trip.index: index}

    def _reverse_all(self, outside: Given, held: Value, stacks: list[Value], cotangents: list[Value]) -> list[Value]:
        trip, total = self.trip, self.trips(*self.sweep.bounds)
        if trip.reusable:
            stacks = [self.append(StackCopy([stack]), stack.type).result for stack in stacks]

        def reverse(done: Value, held: Value, *cotangents: Value) -> list[Value]:
            last = self.map("subtract", self.map("subtract", total, 1), done)
            number, *saved = map(self.pop, stacks)
            given = self.snapshots.restore(self, saved, outside)

            def approach(number: Value, held: Value, *state: Value) -> list[Value]:
                here = given | dict(zip(trip.state, state))
                self._push(stacks, number, here, first_run=False)
                left = self.map("add", self.map("subtract", last, number), 1)
                stride = self.rule(schedule.stride, left, self.map("subtract", self._room(total, here), held))

                def advance(k: Value, *state: Value) -> list[Value]:
                    now = self._at(given | dict(zip(trip.state, state)), self.map("add", number, k))
                    return trip.call(self, trip.advance, now)

                return [self.map("add", number, stride), self.map("add", held, 1), *self.count(stride, state, advance)]

            start = [number, self.map("subtract", held, 1), *(given[value] for value in trip.state)]
            _, held, *state = self._until(last, start, approach)
            return [
                held,
                *trip.call(self, trip.reverse, self._at(given | dict(zip(trip.state, state)), last), *cotangents),
            ]

        return self.count(total, [held, *cotangents], reverse)[1:]

    def _until(self, limit: Value, start: list[Value], body: Callable[..., Sequence[Value]]) -> list[Value]:
        """Loop while the first carried value is below a limit."""
        with self.inside(Block([Value(INT), *(value.like() for value in start)])) as block:
            ends = body(*block.params[1:])
            block.yields = [self.map("less", ends[0], limit), *ends]
        loop = Loop.over(integer(0), integer(FOREVER), integer(1), self.map("less", start[0], limit), start, block)
        return self.append(loop, *(value.type for value in start)).results
