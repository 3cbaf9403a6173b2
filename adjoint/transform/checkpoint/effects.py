"""Makes what a trip of a checkpointed loop does to the outside world happen once, in the first run.

When the trip is run again, random draws come from copies of the generators, calls with effects are left out, and
those of their results that are needed come from a journal.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator
from typing import Any

from adjoint.analysis.aliases import root_of
from adjoint.analysis.recording import Schedule
from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.operations import Box, DeriveMode, Dim, DynamicCall, Effect, Foreign, Raise, Role, Unbox
from adjoint.ir.rewrite import rewrite_program
from adjoint.ir.types import OBJECT, Stack
from adjoint.runtime.derivatives import journal as runtime
from adjoint.runtime.derivatives.shadows import Shadows
from adjoint.transform.checkpoint.memory import move, private_copy
from adjoint.transform.problem import Problem
from adjoint.transform.reverse.draft import Draft

# The place of the shadow among the operands of a call of `Shadows.bind_array`.
_SHADOW = 3


def _callee(op: Op) -> Any:
    return op.known_function if isinstance(op, Foreign) else None


def _module(function: Any) -> str:
    return str(getattr(getattr(function, "__objclass__", function), "__module__", None))


def _has_objects(op: Op) -> bool:
    return any(arg.type == OBJECT and not isinstance(arg, Constant) for arg in op.args)


def _is_draw(op: Op) -> bool:
    owner = str(getattr(_callee(op), "__qualname__", "")).partition(".")[0]
    return owner in ("Generator", "RandomState") and _module(_callee(op)).startswith("numpy.random")


def _only_computes(op: Foreign) -> bool:
    """Whether a foreign call gives the same result again, and does nothing else."""
    if op.pure:
        return True
    module = _module(_callee(op))
    numerical = module.partition(".")[0] in ("numpy", "scipy") and "random" not in module
    return numerical and not _has_objects(op) and all(result.type != OBJECT for result in op.results)


def _seeded_generators(trip: Function) -> set[Value]:
    """The generators that a trip makes from a number, and only draws from."""
    made = [op for op in trip.walk() if _module(_callee(op)).startswith("numpy.random") and not _is_draw(op)]
    found = {op.results[0] for op in made if len(op.args) == 2 and op.args[1].is_scalar and op.results}
    for block in trip.blocks():
        found.difference_update(block.yields, (arg for op in block.ops if not _is_draw(op) for arg in op.args))
    return found


def obstacle(problem: Problem, draft: Draft, trip: Function, free: Collection[Value]) -> str | None:
    """Why the trips of a loop could not be run again, if so."""
    aliases, ops = problem.aliases, list(trip.walk())
    if any(trip.body in op.blocks for op in ops):
        return "it is part of a function that calls itself"
    if any(isinstance(value.type, Stack) for value in (*free, *trip.params)):
        return "it is part of another derivative"
    if any(isinstance(op, Foreign) and op.writes() for op in ops):
        return "a call in it writes to an array"
    is_dynamic, schedule = any(isinstance(op, DynamicCall) for op in ops), Schedule(trip)
    used = {root_of(value) for block in trip.blocks() for value in block.yields}
    used |= {
        root_of(a) for op in ops if not isinstance(op, Box | Dim) and op.effect is not Effect.VIEW for a in op.args
    }
    for op in ops:
        array = op.value if isinstance(op, Box) else op.result if isinstance(op, Unbox) else None
        if array is None or not array.is_array or array in draft.shadows:
            continue
        root, name = root_of(array), f"`{array.name}`" if array.name else "an array"
        if is_dynamic and aliases.of(array) is aliases.world and (isinstance(op, Unbox) or root in used):
            return f"a call that cannot be compiled may change {name}; give that call a copy"
        changes = [write for write in aliases.writes.get(aliases.of(array), ()) if write in schedule.order]
        if isinstance(op, Box) and (root in free or array not in draft.shadow_of):
            continue
        if isinstance(op, Box) and root.op and root.op.effect in (Effect.FRESH, Effect.READ):
            changes = [w for w in changes if not _is_settled(schedule, w, root, op)]
        if changes:
            return f"it changes {name}, which a list or an object also holds; keep a copy there"
    return None


def _is_settled(schedule: Schedule, write: Op, root: Value, box: Op) -> bool:
    """Whether a write cannot change a new array once an object holds it."""
    target = root_of(write.args[0])
    if target is not root:
        return target.op is not None and target.op.effect in (Effect.FRESH, Effect.READ)
    return (
        root.op is not None
        and schedule.loops[root.op] == schedule.loops[box]
        and schedule.order[write] < schedule.order[box]
    )


class Effects:
    """The operations of a trip are known by their numbers, which are the same in each clone."""

    def __init__(self, problem: Problem, draft: Draft, trip: Function, free: Collection[Value]) -> None:
        self.aliases, self.volatile = problem.aliases, problem.mode is DeriveMode.SPLIT or problem.nested
        self.ops, seeded = list(trip.walk()), _seeded_generators(trip)
        self.generators = list(dict.fromkeys(op.args[1] for op in self.ops if _is_draw(op) and op.args[1] in free))
        repeated = {*self.generators, *seeded}
        self.once: set[int] = set()
        for number, op in enumerate(self.ops):
            if isinstance(op, Foreign):
                draws = _is_draw(op) and op.args[1] in repeated or bool(seeded.intersection(op.results))
                self.once.update([] if draws or _only_computes(op) else [number])
            elif isinstance(op, DynamicCall) or isinstance(op, Unbox) and self._may_change(op.result, draft):
                self.once.add(number)
        self.entries: dict[tuple[int, int | str], int] = {}

    def _may_change(self, value: Value, draft: Draft) -> bool:
        return value.is_array and value not in draft.shadows and (self.volatile or self.aliases.is_written(value))

    def _entry(self, number: int, what: int | str) -> int:
        """The entry of the journal for a result of an operation, or for something else that it leaves behind."""
        return self.entries.setdefault((number, what), len(self.entries))

    def _may_draw(self, number: int) -> bool:
        op = self.ops[number]
        unknown = (
            isinstance(op, DynamicCall) or isinstance(op, Foreign) and op.role is Role.COMPUTES and _has_objects(op)
        )
        return bool(self.generators) and (unknown or any(arg in self.generators for arg in op.args))

    def _rewrite(self, clone: Function) -> Iterator[tuple[Builder, int, Op]]:
        """`rewrite_program` for the operations that run only once, each with its number."""
        numbers = {op: number for number, op in enumerate(clone.walk())}
        for builder, op in rewrite_program(clone):
            if numbers[op] in self.once:
                yield builder, numbers[op], op
            else:
                builder.keep(op)

    def leave_out(self, clone: Function, draft: Draft, replay: Value, trip: Value, generators: list[Value]) -> None:
        """Make a clone of the trip one that can be run again. Each of its look-ups has a `journal_entry`."""

        def look_up(builder: Builder, entry: int) -> Value:
            operands = [Constant(runtime.Replay.next), replay, integer(entry), trip]
            return builder.append(Foreign(operands, role=Role.MOVES, journal_entry=entry), OBJECT).result

        replaced: dict[Op, Op] = {}
        for builder, number, op in self._rewrite(clone):
            builder.keep(replaced.setdefault(op, no_operation(op)))
            if self._may_draw(number):
                entry = integer(self._entry(number, "generators"))
                builder.foreign(runtime.Replay.move_generators, [replay, entry, trip, *generators], [], Role.DISCARDS)
            for k, result in enumerate(op.results):
                found = look_up(builder, self._entry(number, k))
                if result.type != OBJECT:
                    found = builder.unbox(found, result.type)
                if result.is_array:
                    found = private_copy(builder, self.aliases, found, self.ops[number].results[k])
                redefine(result, found)
            if (shadow := _bound_shadow(op)) and shadow in draft.shadows:
                first = builder.unbox(look_up(builder, self._entry(number, "shadow")), shadow.type)
                draft.shadows.add(first)
                draft.move_origins(replaced)
                _collect(draft, builder.block, first, shadow)
        draft.move_origins(replaced)
        for block in clone.blocks():
            block.ops = [op for op in block.ops if not isinstance(op, Raise)]

    def record(
        self, clone: Function, needed: Collection[int | None], journal: Value, trip: Value, watched: list[Value]
    ) -> None:
        """Have the first run write the `needed` entries of the journal, and check that no call changes `watched`."""

        def note(builder: Builder, number: int, what: int | str, value: Value) -> None:
            if (entry := self._entry(number, what)) in needed:
                if value.is_array:
                    value = private_copy(builder, self.aliases, value, self.ops[number].results[int(what)])
                boxed = value if value.type == OBJECT else builder.box(value)
                builder.foreign(runtime.Journal.record, [journal, integer(entry), trip, boxed], [], Role.MOVES)

        for builder, number, op in self._rewrite(clone):
            look = functools.partial(builder.foreign, role=Role.DISCARDS)
            operands = [op.function, *op.arguments] if isinstance(op, DynamicCall) and watched else []
            before = look(runtime.watch, [integer(len(operands)), *operands, *watched], [OBJECT]) if operands else []
            states = look(runtime.generator_states, self.generators, [OBJECT]) if self._may_draw(number) else []
            builder.keep(op)
            if before:
                look(runtime.require_unchanged, before, [])
            if states:
                entry = integer(self._entry(number, "generators"))
                look(runtime.Journal.record_generators, [journal, entry, trip, *states, *self.generators], [])
            for k, result in enumerate(op.results):
                note(builder, number, k, result)
            if _bound_shadow(op):
                note(builder, number, "shadow", op.args[_SHADOW])


def no_operation(op: Op) -> Foreign:
    """What stands in the place of an operation that is left out, since the draft tells the time by that place."""
    return Foreign([Constant(id)], position=op.position, role=Role.DISCARDS, pure=True)


def redefine(value: Value, made: Value) -> None:
    """Have the operation that has just given `made` give `value` instead."""
    assert made.op is not None
    made.op.results, value.op = [value], made.op


def _bound_shadow(op: Op) -> Value | None:
    """The shadow that an operation enters in a table."""
    boxed = op.args[_SHADOW].op if _callee(op) is Shadows.bind_array else None
    return boxed.value if isinstance(boxed, Box) else None


def _collect(draft: Draft, primal: Block, first: Value, shadow: Value) -> None:
    """An object holds the array of the first run. Have the sweep take its cotangent where `primal` ends so far."""
    [sweep] = [block for block, source in draft.blocks.items() if source is primal]
    earlier = set(primal.ops)
    at = next((k for k, op in enumerate(sweep.ops) if draft.origins.get(op) in earlier), len(sweep.ops))
    builder = Builder()
    move(builder, first, shadow, shared=True)
    sweep.ops[at:at] = builder.block.ops


def look_ups(*functions: Function) -> list[Foreign]:
    ops = (op for function in functions for op in function.walk())
    return [op for op in ops if isinstance(op, Foreign) and op.journal_entry is not None]
