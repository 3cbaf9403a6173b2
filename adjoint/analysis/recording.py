"""To-be-recorded analysis: for each alias class that a sweep reads, how it gets the old contents back.

Memory that nothing overwrites later is simply read again. Otherwise there are two ways, chosen by their cost:
the values read are cached, or the values overwritten are logged, and restored as the sweep goes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from adjoint.analysis.aliases import Aliases, root_of
from adjoint.ir.nodes import Block, Function, Op, Value
from adjoint.ir.operations import Access, Effect, Loop

# How many trips a loop, and how many elements an array, is taken to have.
MANY = 16


class Schedule:
    """Where each operation and value of a program stands."""

    def __init__(self, function: Function) -> None:
        self.order: dict[Op, int] = {}
        self.end: dict[Op, int] = {}
        self.loops: dict[Op, tuple[Loop, ...]] = {}
        self.homes: dict[Value, Block] = {}
        self.block_of: dict[Op, Block] = {}
        # How many loops are around each block.
        self.depths: dict[Block, int] = {}
        self.recursive: set[Op] = set()
        for callee in function.reachable():
            self._visit(callee.body, ())
            self.recursive.update(callee.body.walk() if callee is not function else ())

    def _visit(self, block: Block, loops: tuple[Loop, ...]) -> None:
        self.homes.update(dict.fromkeys(block.params, block))
        self.depths[block] = len(loops)
        for op in block.ops:
            self.order[op], self.loops[op], self.block_of[op] = len(self.order), loops, block
            self.homes.update(dict.fromkeys(op.results, block))
            for inner in op.blocks:
                self._visit(inner, (*loops, op) if isinstance(op, Loop) else loops)
            self.end[op] = len(self.order)


class Recording:
    """Decides which writes are logged and which buffers are copied, and answers which reads can be repeated."""

    def __init__(self, function: Function, aliases: Aliases, reusable: bool, restore: bool = True) -> None:
        self.function, self.aliases, self.reusable, self.may_restore = function, aliases, reusable, restore
        self.schedule = Schedule(function)
        self.visible = {aliases.of(value) for value in (*function.params, *function.body.yields)}
        self._params = {aliases.of(value) for value in function.params}
        self.restored: set[Value] = set()
        self.logged: set[Op] = set()
        # Buffers of which the sweep gets a copy, taken when the primal ends, because others may change or see them.
        self.copied: set[Value] = set()
        self._settled: set[Value] = set()

    def _is_volatile(self, cls: Value) -> bool:
        """Whether code that we do not see may write to a class before the sweep."""
        if cls is self.aliases.world or self.aliases.has_dynamic and cls in self._params:
            return True
        return self.reusable and (cls in self.visible or cls in self.aliases.boxed)

    def _may_follow(self, write: Op, read: Op, array: Value) -> bool:
        schedule = self.schedule
        if write in schedule.recursive or read in schedule.recursive:
            return True
        root = root_of(array)
        made_anew = (
            schedule.loops.get(root.op, ()) if root.op and self.aliases.of(root) not in self.aliases.merged else ()
        )
        shared = [loop for loop in schedule.loops[write] if loop in schedule.loops[read] and loop not in made_anew]
        return schedule.order[write] >= schedule.order[read] or bool(shared)

    def _overwriting(self, read: Op, array: Value) -> list[Op]:
        return [
            write
            for write in self.aliases.writes.get(self.aliases.of(array), ())
            if self._may_follow(write, read, array)
        ]

    def _cost(self, op: Op) -> int:
        return int(MANY ** (len(self.schedule.loops[op]) + (not isinstance(op, Access))))

    def decide(self, reads: Iterable[tuple[Op, Value]]) -> None:
        """Choose a way for each class, given the reads (operation, array) whose values the sweep needs."""
        by_class = defaultdict(list)
        for read, array in reads:
            by_class[self.aliases.of(array)].append((read, array))
        for cls, needed in by_class.items():
            volatile = self._is_volatile(cls)
            lost = [(read, array) for read, array in needed if volatile or self._overwriting(read, array)]
            writes = {write for read, array in lost for write in self._overwriting(read, array)}
            root = root_of(needed[0][1])
            single = cls not in self.aliases.merged and self.schedule.homes.get(root) is self.function.body
            copied = cls in self.visible or self.reusable or volatile
            if not lost or copied and not single or self.aliases.has_dynamic and volatile or cls in self.aliases.boxed:
                continue
            recurs = any(op in self.schedule.recursive for op in (*writes, *(read for read, _ in lost)))
            if recurs or not all(self.may_restore and write.effect is Effect.WRITE for write in writes):
                continue
            if sum(map(self._cost, writes)) + MANY * copied <= sum(self._cost(read) for read, _ in lost):
                self._settled.add(cls)
                self.logged |= writes
                self.restored.update([cls] if writes else [])
                self.copied.update([root] if copied else [])

    def has_logged_writes(self, region: Op) -> bool:
        order = self.schedule.order
        return bool(region.blocks) and any(order[region] < order[op] < self.schedule.end[region] for op in self.logged)

    def can_repeat(self, read: Op, array: Value, time: Op | None) -> bool:
        """Whether `array` holds what it held for `read`, while the sweep is at the operation `time`."""
        cls = self.aliases.of(array)
        if self._is_volatile(cls) and cls not in self._settled:
            return False
        writes = self._overwriting(read, array)
        if not writes:
            return True
        if time is None or not self.logged.issuperset(writes):
            return False
        schedule = self.schedule
        around = [loop for loop in schedule.loops[time] if loop not in schedule.loops[read]]
        last = schedule.end[around[0]] if around else schedule.order[time]
        return not any(schedule.order[read] < schedule.order[write] < last for write in writes)
