"""To-be-recorded analysis: for each alias class that a sweep reads, how it gets the old contents back.

Memory that nothing overwrites later is simply read again. Otherwise there are two ways, chosen by their cost:
the values read are cached, or the values overwritten are logged, and restored as the sweep goes.
"""

from __future__ import annotations

from bisect import bisect_left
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
        # Each class's writes, in the order of the schedule, where those of callees come last.
        self._writes = {cls: sorted(ops, key=self._place) for cls, ops in aliases.writes.items()}
        self.restored: set[Value] = set()
        self.logged: set[Op] = set()
        self._logged_at: list[int] = []
        # Buffers of which the sweep gets a copy, taken when the primal ends, because others may change or see them.
        self.copied: set[Value] = set()
        self._settled: set[Value] = set()

    def _is_volatile(self, cls: Value) -> bool:
        """Whether code that we do not see may write to a class before the sweep."""
        if cls is self.aliases.world or self.aliases.has_dynamic and cls in self._params:
            return True
        return self.reusable and (cls in self.visible or cls in self.aliases.boxed)

    def _place(self, write: Op) -> int:
        return self.schedule.order.get(write, len(self.schedule.order))

    def _writes_before(self, cls: Value, place: int) -> int:
        """How many of a class's writes stand before a place in the schedule."""
        return bisect_left(self._writes.get(cls, ()), place, key=self._place)

    def _first_overwriting(self, read: Op, array: Value) -> int:
        """The number of the first write of an array's class that may run after a read. All the later ones may too."""
        schedule, root = self.schedule, root_of(array)
        if read in schedule.recursive or not self._writes.get(self.aliases.of(array)):
            return 0
        made_anew = (
            schedule.loops.get(root.op, ()) if root.op and self.aliases.of(root) not in self.aliases.merged else ()
        )
        outermost = next((loop for loop in schedule.loops[read] if loop not in made_anew), read)
        return self._writes_before(self.aliases.of(array), schedule.order[outermost])

    def _cost(self, op: Op) -> int:
        return int(MANY ** (len(self.schedule.loops[op]) + (not isinstance(op, Access))))

    def decide(self, reads: Iterable[tuple[Op, Value]]) -> None:
        """Choose a way for each class, given the reads (operation, array) whose values the sweep needs."""
        by_class = defaultdict(list)
        for read, array in reads:
            by_class[self.aliases.of(array)].append((read, array))
        for cls, needed in by_class.items():
            volatile, writes = self._is_volatile(cls), self._writes.get(cls, [])
            firsts = [self._first_overwriting(read, array) for read, array in needed]
            lost = [read for (read, _), first in zip(needed, firsts) if volatile or first < len(writes)]
            writes = writes[min(firsts) :]
            root = root_of(needed[0][1])
            single = cls not in self.aliases.merged and self.schedule.homes.get(root) is self.function.body
            copied = cls in self.visible or self.reusable or volatile
            if not lost or copied and not single or self.aliases.has_dynamic and volatile or cls in self.aliases.boxed:
                continue
            recurs = any(op in self.schedule.recursive for op in (*writes, *lost))
            if recurs or not all(self.may_restore and write.effect is Effect.WRITE for write in writes):
                continue
            if sum(map(self._cost, writes)) + MANY * copied <= sum(map(self._cost, lost)):
                self._settled.add(cls)
                self.logged.update(writes)
                self.restored.update([cls] if writes else [])
                self.copied.update([root] if copied else [])
        self._logged_at = sorted(self.schedule.order[write] for write in self.logged)

    def has_logged_writes(self, region: Op) -> bool:
        if not region.blocks or not self.logged:
            return False
        start, end = self.schedule.order[region], self.schedule.end[region]
        return bisect_left(self._logged_at, start + 1) < bisect_left(self._logged_at, end)

    def can_repeat(self, read: Op, array: Value, time: Op | None) -> bool:
        """Whether `array` holds what it held for `read`, while the sweep is at the operation `time`."""
        cls = self.aliases.of(array)
        if self._is_volatile(cls) and cls not in self._settled:
            return False
        writes, first = self._writes.get(cls, ()), self._first_overwriting(read, array)
        if first == len(writes):
            return True
        # With one write of a class, all its later ones are logged.
        if time is None or writes[first] not in self.logged:
            return False
        schedule = self.schedule
        around = [loop for loop in schedule.loops[time] if loop not in schedule.loops[read]]
        last = schedule.end[around[0]] if around else schedule.order[time]
        return self._writes_before(cls, last) <= self._writes_before(cls, schedule.order[read] + 1)
