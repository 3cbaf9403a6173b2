"""Limits a restart to the code that a new fact makes wrong.

Most facts are about one object: that it is packed, real or a row. Nothing before the object was made depends on them,
so a block goes on from the operation that made it. Starting again for each list would take quadratic time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from adjoint.ir.nodes import Op
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.signals import Restart


class _Mark(NamedTuple):
    """The point before an operation: its place in the block, how many sites had been reached, and the way back."""

    place: int
    reached: int
    rewind: Callable[[], None]


def in_order(cx: Context, ops: Sequence[Op], perform: Callable[[Op], None]) -> None:
    """Perform each operation. A restart for sites that these are the first to reach is dealt with here."""
    marks: list[_Mark] = []
    index = 0
    while index < len(ops):
        mark = _Mark(index, len(cx.reached), _savepoint(cx))
        try:
            perform(ops[index])
        except Restart as restart:
            marks.append(mark)
            first = min(cx.reached.get(site, -1) for site in restart.sites)
            if first < marks[0].reached:
                raise
            while (mark := marks.pop()).reached > first:
                pass
            mark.rewind()
            index = mark.place
        else:
            marks += [mark] if len(cx.reached) > mark.reached else []
            index += 1


def _savepoint(cx: Context) -> Callable[[], None]:
    """Also takes back what would outlast a declined call, but must not hold for code that comes earlier."""
    roll_back, frozen, budget = cx.savepoint(), dict(cx.heap.frozen), cx.budget
    reached, calls, causes = len(cx.reached), budget.inlined_calls, len(budget.causes)
    # A recursive function holds only while the objects that its definition has frozen are so.
    circles, members = len(cx.frames.circles), {one.circle: dict(one.circle.defined) for one in cx.frames.recursions}

    def rewind() -> None:
        roll_back()
        cx.heap.frozen, budget.inlined_calls = frozen, calls
        del budget.causes[causes:], cx.frames.circles[circles:]
        for circle, defined in members.items():
            circle.defined = dict(defined)
        cx.loops.clear()
        while len(cx.reached) > reached:
            cx.reached.popitem()

    return rewind
