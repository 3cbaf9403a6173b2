"""What a trip does to the outside world happens once, in the first run.

When the trip is run again, random draws come from copies of the generators, calls with effects are left out, and
those of their results that are needed come from a journal.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import Any

from adjoint.analysis.aliases import root_of
from adjoint.analysis.recording import Schedule
from adjoint.ir.builder import Builder, integer
from adjoint.ir.kinds import Effect, Role, effect, writes
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.types import OBJECT, Stack
from adjoint.runtime.derivatives import journal as runtime
from adjoint.runtime.derivatives.shadows import Shadows
from adjoint.transform.checkpoint.memory import move, private_copy
from adjoint.transform.mirror import Problem
from adjoint.transform.reverse import Draft


def _callee(op: Op) -> Any:
    return getattr(op.args[0], "value", None) if op.kind == "foreign" else None


def _module(function: Any) -> str:
    return str(getattr(getattr(function, "__objclass__", function), "__module__", None))


def _has_objects(op: Op) -> bool:
    return any(arg.type == OBJECT and not isinstance(arg, Constant) for arg in op.args)


def _is_draw(op: Op) -> bool:
    owner = str(getattr(_callee(op), "__qualname__", "")).partition(".")[0]
    return owner in ("Generator", "RandomState") and _module(_callee(op)).startswith("numpy.random")


def _only_computes(op: Op) -> bool:
    """Whether a foreign call gives the same result again, and does nothing else."""
    if op.attrs.get("pure"):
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
    if any(op.kind == "foreign" and writes(op) for op in ops):
        return "a call in it writes to an array"
    is_dynamic, schedule = any(op.kind == "dynamic" for op in ops), Schedule(trip)
    used = {root_of(value) for block in trip.blocks() for value in block.yields}
    used |= {
        root_of(a) for op in ops if op.kind not in ("box", "dim") and effect(op) is not Effect.VIEW for a in op.args
    }
    for op in ops:
        array = op.args[0] if op.kind == "box" else op.result if op.kind == "unbox" else None
        if array is None or not array.is_array or array in draft.shadows:
            continue
        root, name = root_of(array), f"`{array.name}`" if array.name else "an array"
        if is_dynamic and aliases.of(array) is aliases.world and (op.kind == "unbox" or root in used):
            return f"a call that cannot be compiled may change {name}; give that call a copy"
        changes = [write for write in aliases.writes.get(aliases.of(array), ()) if write in schedule.order]
        if op.kind == "box" and (root in free or array not in draft.shadow_of):
            continue
        if op.kind == "box" and root.op and effect(root.op) in (Effect.FRESH, Effect.READ):
            changes = [w for w in changes if not _is_settled(schedule, w, root, op)]
        if changes:
            return f"it changes {name}, which a list or an object also holds; keep a copy there"
    return None


def _is_settled(schedule: Schedule, write: Op, root: Value, box: Op) -> bool:
    """Whether a write cannot change a new array once an object holds it."""
    target = root_of(write.args[0])
    if target is not root:
        return target.op is not None and effect(target.op) in (Effect.FRESH, Effect.READ)
    return (
        root.op is not None
        and schedule.loops[root.op] == schedule.loops[box]
        and schedule.order[write] < schedule.order[box]
    )


class Effects:
    """The operations of a trip are known by their numbers, which are the same in each clone."""

    def __init__(self, problem: Problem, draft: Draft, trip: Function, free: Collection[Value]) -> None:
        self.aliases, self.volatile = problem.aliases, problem.mode == "split" or problem.nested
        self.ops, seeded = list(trip.walk()), _seeded_generators(trip)
        self.generators = list(dict.fromkeys(op.args[1] for op in self.ops if _is_draw(op) and op.args[1] in free))
        repeated = {*self.generators, *seeded}
        self.once: set[int] = set()
        for number, op in enumerate(self.ops):
            if op.kind == "foreign":
                draws = _is_draw(op) and op.args[1] in repeated or bool(seeded.intersection(op.results))
                self.once.update([] if draws or _only_computes(op) else [number])
            elif op.kind == "dynamic" or op.kind == "unbox" and self._may_change(op.result, draft):
                self.once.add(number)
        self.sites: dict[tuple[int, int | str], int] = {}

    def _may_change(self, value: Value, draft: Draft) -> bool:
        return value.is_array and value not in draft.shadows and (self.volatile or self.aliases.is_written(value))

    def _site(self, number: int, what: int | str) -> int:
        return self.sites.setdefault((number, what), len(self.sites))

    def _may_draw(self, number: int) -> bool:
        op = self.ops[number]
        unknown = op.kind == "dynamic" or op.attrs.get("role") is Role.COMPUTES and _has_objects(op)
        return bool(self.generators) and (unknown or any(arg in self.generators for arg in op.args))

    def _rewrite(self, clone: Function, change: Callable[[Builder, int, Op], None]) -> None:
        numbers = {op: number for number, op in enumerate(clone.walk())}
        for block in list(clone.blocks()):
            ops, block.ops = block.ops, []
            for op in ops:
                if numbers[op] in self.once:
                    change(Builder(block, op.position), numbers[op], op)
                else:
                    block.ops.append(op)

    def leave_out(self, clone: Function, draft: Draft, replay: Value, trip: Value, generators: list[Value]) -> None:
        """Make a clone of the trip one that can be run again. Its look-ups have the attribute `site`."""

        def look_up(builder: Builder, site: int) -> Value:
            return builder.foreign(runtime.Replay.next, [replay, integer(site), trip], [OBJECT], Role.MOVES, site=site)[
                0
            ]

        def change(builder: Builder, number: int, op: Op) -> None:
            shadow = _bound_shadow(op) if _bound_shadow(op) in draft.shadows else None
            results = op.results
            disable(op)
            builder.block.ops.append(op)
            if self._may_draw(number):
                site = integer(self._site(number, "generators"))
                builder.foreign(runtime.Replay.move_generators, [replay, site, trip, *generators], [], Role.DISCARDS)
            for k, result in enumerate(results):
                found = look_up(builder, self._site(number, k))
                if result.type != OBJECT:
                    found = builder.emit("unbox", [found], result.type)
                if result.is_array:
                    found = private_copy(builder, self.aliases, found, self.ops[number].results[k])
                redefine(result, found)
            if shadow is not None:
                first = builder.emit("unbox", [look_up(builder, self._site(number, "shadow"))], shadow.type)
                draft.shadows.add(first)
                _collect(draft, builder.block, first, shadow)

        self._rewrite(clone, change)
        for block in clone.blocks():
            block.ops = [op for op in block.ops if op.kind != "raise"]

    def record(
        self, clone: Function, needed: Collection[int], journal: Value, trip: Value, watched: list[Value]
    ) -> None:
        """Have the first run note the results at the `needed` sites, and check that no call changes `watched`."""

        def note(builder: Builder, number: int, what: int | str, value: Value) -> None:
            if (site := self._site(number, what)) in needed:
                if value.is_array:
                    value = private_copy(builder, self.aliases, value, self.ops[number].results[int(what)])
                boxed = value if value.type == OBJECT else builder.emit("box", [value], OBJECT)
                builder.foreign(runtime.Journal.record, [journal, integer(site), trip, boxed], [], Role.MOVES)

        def change(builder: Builder, number: int, op: Op) -> None:
            def look(function: Any, *args: Value, types: Any = ()) -> list[Value]:
                return builder.foreign(function, args, types, Role.DISCARDS)

            operands = op.args[len(op.attrs["levels"]) :] if op.kind == "dynamic" and watched else []
            before = (
                look(runtime.watch, integer(len(operands)), *operands, *watched, types=[OBJECT]) if operands else []
            )
            states = look(runtime.generator_states, *self.generators, types=[OBJECT]) if self._may_draw(number) else []
            builder.block.ops.append(op)
            if before:
                look(runtime.require_unchanged, *before)
            if states:
                site = integer(self._site(number, "generators"))
                look(runtime.Journal.record_generators, journal, site, trip, *states, *self.generators)
            for k, result in enumerate(op.results):
                note(builder, number, k, result)
            if _bound_shadow(op):
                note(builder, number, "shadow", op.args[3])

        self._rewrite(clone, change)


def disable(op: Op) -> None:
    """Make an operation do nothing. It stays for now, since the draft tells the time by it."""
    op.kind, op.args, op.results, op.attrs = "foreign", [Constant(id)], [], {"role": Role.DISCARDS, "pure": True}


def redefine(value: Value, made: Value) -> None:
    """Have the operation that has just given `made` give `value` instead."""
    assert made.op is not None
    made.op.results, value.op = [value], made.op


def _bound_shadow(op: Op) -> Value | None:
    """The shadow that an operation enters in a table."""
    boxed = op.args[3].op if _callee(op) is Shadows.bind_array else None
    return boxed.args[0] if boxed and boxed.kind == "box" else None


def _collect(draft: Draft, primal: Block, first: Value, shadow: Value) -> None:
    """An object holds the array of the first run. Have the sweep take its cotangent where `primal` ends so far."""
    [sweep] = [block for block, source in draft.blocks.items() if source is primal]
    earlier = set(primal.ops)
    at = next((k for k, op in enumerate(sweep.ops) if draft.origins.get(op) in earlier), len(sweep.ops))
    builder = Builder()
    move(builder, first, shadow, shared=True)
    sweep.ops[at:at] = builder.block.ops


def look_ups(function: Function) -> Iterator[Op]:
    return (op for op in function.walk() if "site" in op.attrs)
