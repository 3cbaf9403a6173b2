"""Builds the two functions that run one trip (iteration) of a checkpointed loop again.

`advance` only computes the next state. `reverse` tapes the trip and sweeps it.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.recording import Schedule
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Constant, Function, Value
from adjoint.ir.operations import Accumulate, Call, Checkpoint, DeriveMode, Effect, Increment, Loop
from adjoint.ir.rewrite import clone_program, definitions, substitute, uses
from adjoint.ir.types import INT, OBJECT
from adjoint.passes.scalar.dead import remove_dead
from adjoint.passes.structure.closures import close_functions
from adjoint.transform.checkpoint.effects import Effects, look_ups, no_operation
from adjoint.transform.checkpoint.memory import move, zeros_like
from adjoint.transform.problem import Problem
from adjoint.transform.reverse.draft import Draft


def outside_values(*entries: Function) -> list[Value]:
    """What some functions use, and none of them defines."""
    bodies = [function.body for entry in entries for function in entry.reachable()]
    defined = {value for body in bodies for value in definitions(body)}
    used = dict.fromkeys(value for body in bodies for value in uses(body))
    return [value for value in used if value not in defined and not isinstance(value, Constant)]


def remove_checkpoints(function: Function) -> None:
    for block in function.blocks():
        block.ops = [op for op in block.ops if not isinstance(op, Checkpoint)]


class Trip:
    """Both functions stand for values of the loop by their parameters: its index, what it carries, what is `free` in
    it, and the `number` of the trip and the `replay` of its journal.

    `advance` gives the next `state`. `reverse` also takes and gives the cotangents that the loop's sweep carries,
    then the shadows of the carried arrays: it takes those of the next trip, and gives its own.
    """

    def __init__(
        self, problem: Problem, draft: Draft, loop: Loop, sweep: Loop, tape: Callable[[Problem, Draft], None]
    ) -> None:
        self.problem, self.aliases, self.draft = problem, problem.aliases, draft
        body = loop.body
        original, drafted = Function(problem.function.name + "_trip", body), Function("", sweep.body)
        self.index, *self.carried = body.params
        self.free = outside_values(original, drafted)
        self.number, self.replay = Value(INT, "trip"), Value(OBJECT, "replay")
        self.effects = Effects(problem, draft, original, self.free)
        self.reusable = problem.mode is DeriveMode.SPLIT or problem.nested
        self.originals = [*body.params, *self.free, self.number, self.replay]
        self.arrays = [v for v in self.originals if v.is_array and v not in draft.shadows]
        # The carried arrays that have shadows.
        self.shadows = {value: draft.shadow_of[value] for value in self.carried if value in draft.shadow_of}

        trip, local = self._clone(original, drafted)
        params = self._params(trip)
        generators = [params[generator] for generator in self.effects.generators]
        self.effects.leave_out(trip, local, params[self.replay], params[self.number], generators)
        # The classes of memory from before a trip that the trip writes to.
        inside = Aliases(trip)
        self.written = {self.aliases.of(v) for v in self.arrays if inside.writes.get(inside.of(params[v]))}
        self._separate_shadows(trip, local)
        self.advance = clone_program(trip)
        trip.body.yields = []
        self._drop_last_writes(trip, local)
        tape(
            dataclasses.replace(
                problem, function=trip, aliases=self._aliases(trip), mode=DeriveMode.REVERSE, nested=False
            ),
            local,
        )
        back = local.sweep.body
        whole = Block(trip.params + back.params, trip.body.ops + back.ops, back.yields)
        self.reverse = Function(trip.name + "_reverse", whole)
        for function in (self.advance, self.reverse):
            remove_checkpoints(function)
            close_functions(function)
        self._prune()

    def _params(self, function: Function) -> dict[Value, Value]:
        return dict(zip(self.originals, function.params))

    def _aliases(self, function: Function) -> Aliases:
        params, groups = self._params(function), defaultdict(list)
        for value in self.arrays:
            groups[self.aliases.of(value)].append(params[value])
        return Aliases(function, [group for group in groups.values() if len(group) > 1])

    def _clone(self, original: Function, drafted: Function) -> tuple[Function, Draft]:
        """The trip as a closed function, and its part of the draft."""
        draft, copies = self.draft, {value: value.like() for value in (*self.free, self.number, self.replay)}
        added = list(copies.values())
        trip, sweep = clone_program(original, copies), clone_program(drafted, copies)
        ops = dict(zip([*original.walk(), *drafted.walk()], [*trip.walk(), *sweep.walk()]))
        blocks = dict(zip([*original.blocks(), *drafted.blocks()], [*trip.blocks(), *sweep.blocks()]))
        trip.body.params, trip.body.yields = trip.params + added, trip.body.yields[1:]
        sweep.body.params, sweep.body.yields = sweep.params[1:], sweep.body.yields[1:]
        inner = {value for block in original.blocks() for op in block.ops for value in op.results}
        return trip, Draft(
            sweep,
            blocks={blocks[back]: blocks[primal] for back, primal in draft.blocks.items() if back in blocks},
            origins={ops[back]: ops[primal] for back, primal in draft.origins.items() if back in ops},
            shadows={copies[shadow] for shadow in draft.shadows if shadow in copies},
            shadow_of={copies[v]: copies[d] for v, d in draft.shadow_of.items() if v in copies and d in copies},
            deferred={copies[shadow] for shadow in draft.deferred & inner},
        )

    def is_shared(self, array: Value) -> bool:
        """Whether it matters which other arrays share memory with a carried one, and so with its shadow."""
        aliases = self.aliases
        return aliases.is_written(array) or aliases.of(array) in aliases.boxed or aliases.of(array) in aliases.reshaped

    def _separate_shadows(self, trip: Function, local: Draft) -> None:
        """Each run of a trip makes new arrays, with new shadows, to which the next trip's cotangents must move.

        An array that no trip writes to starts with a shadow of its own, which then need not be in a snapshot.
        """
        params, start, fresh = self._params(trip), Builder(), {}
        sweep, handover = local.sweep.body, Builder()
        for array, shadow in self.shadows.items():
            sweep.params.append(shadow.like())
            target = trip.body.yields[self.carried.index(shadow)]
            move(handover, sweep.params[-1], target, self.reusable or self.is_shared(array))
            sweep.yields.append(params[shadow])
            if self.aliases.of(array) not in self.written:
                fresh[params[shadow]] = made = zeros_like(start, self.aliases, params[array], array)
                made.name = shadow.name
                local.shadows.add(made)
                local.shadow_of[params[array]] = made
        trip.body.ops[:0], sweep.ops[:0] = start.block.ops, handover.block.ops
        for function in (trip, local.sweep):
            substitute(function.body, fresh)

    def _drop_last_writes(self, trip: Function, local: Draft) -> None:
        """A trip that is about to be reversed need not write what only later trips would read."""
        aliases, schedule = self._aliases(trip), Schedule(trip)
        # For each class, how far into the trip it is read. A read in a loop lasts as long as the loop.
        read_until: dict[Value, int] = defaultdict(int)
        for op in trip.body.walk():
            for value in op.reads()[isinstance(op, Accumulate | Increment) :]:
                cls = aliases.of(value)
                read_until[cls] = max(read_until[cls], schedule.end[(*schedule.loops[op], op)[0]] - 1)
        writes = [op for op in trip.body.walk() if op.effect is Effect.WRITE and op.args[0].is_array]
        dropped = {op: no_operation(op) for op in writes if read_until[aliases.of(op.args[0])] < schedule.order[op]}
        for block in trip.body.nested():
            block.ops = [dropped.get(op, op) for op in block.ops]
        local.move_origins(dropped)

    def _prune(self) -> None:
        """Find the carried values, memory and journal entries that the cotangents depend on, and drop the rest."""
        functions = self.advance, self.reverse
        # The first run has passed every check, so none is a reason to keep an operation.
        checked = [op for function in functions for op in function.walk() if op.checked]
        for op in checked:
            op.checked = False
        for look_up in look_ups(*functions):
            look_up.pure = True
        self.state = self.carried
        while True:
            remove_dead(self.reverse)
            self._narrow_state()
            self.read = {cls for function in functions for cls in self._read_by(function)}
            if not sum(map(self._drop_unread_writes, functions)):
                break
        for op in checked:
            op.checked = True
        self.journal_entries = {look_up.journal_entry for look_up in look_ups(*functions)}
        for look_up in look_ups(*functions):
            look_up.journal_entry, look_up.pure = None, False
        used = {value for function in functions for value in self._used_by(function)}
        self.free = [value for value in self.free if value in used]
        self.has_journal = self.replay in used

    def _used_by(self, function: Function) -> set[Value]:
        used = set(uses(function.body))
        return {value for value, param in self._params(function).items() if param in used}

    def _narrow_state(self) -> None:
        ends = dict(zip(self.state, self.advance.body.yields))
        needed = self._used_by(self.reverse)
        while True:
            trial = clone_program(self.advance)
            trial.body.yields = [end for value, end in zip(ends, trial.body.yields) if value in needed]
            remove_dead(trial)
            if (used := self._used_by(trial)) <= needed:
                break
            needed |= used
        self.state = [value for value in ends if value in needed]
        self.advance.body.yields = [ends[value] for value in self.state]
        remove_dead(self.advance)

    def _read_by(self, function: Function) -> Iterable[Value]:
        """The classes whose contents go anywhere but back into themselves."""
        aliases, params, found = self._aliases(function), self._params(function), set()
        for op in function.walk():
            own = {aliases.of(target) for target in op.writes() if target.is_array}
            found.update({aliases.of(value) for value in op.reads()} - own)
        return (self.aliases.of(value) for value in self.arrays if aliases.of(params[value]) in found)

    def _drop_unread_writes(self, function: Function) -> int:
        aliases, params = self._aliases(function), self._params(function)
        unread = {aliases.of(params[value]) for value in self.arrays if self.aliases.of(value) not in self.read}
        dropped = {op for cls in unread for op in aliases.writes.get(cls, ()) if op.effect is Effect.WRITE}
        for block in function.blocks():
            block.ops = [op for op in block.ops if op not in dropped]
        return len(dropped)

    def call(self, builder: Builder, function: Function, given: dict[Value, Value], *more: Value) -> list[Value]:
        """Call one of the two functions, which does not use the values that are not `given`."""
        args = [given.get(value) or Constant(0 if value.is_scalar else None, value.type) for value in self.originals]
        return builder.append(Call([*args, *more], callee=function), *(v.type for v in function.body.yields)).results
