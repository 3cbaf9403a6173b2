"""Peels the first and last iterations off a loop, if only they take a boundary's branch or wrap around an array.

    loop %i in 0..%n                     loop %i in 0..%n - 1
      %j = remainder (%i + 1), %n          load %x, %i + 1
      load %x, %j                  =>    loop[short] %i in %n - 1..%n
                                           %j = remainder (%i + 1), %n
                                           load %x, %j

In the interior, `(i + 1) % n` is `i + 1`, `x[i - 1]` counts from the start, and `i == n - 1` is false.
"""

from __future__ import annotations

from adjoint.analysis.linear import Linear, expand
from adjoint.analysis.loops import is_annotated, is_counted
from adjoint.ir.builder import FALSE, TRUE, Builder
from adjoint.ir.nodes import Function, Op, Value, is_constant
from adjoint.ir.operations import Access, Invocation, Loop, Map
from adjoint.ir.rewrite import clone_op, rewrite_program, substitute
from adjoint.ir.types import INT

# The most iterations that are peeled at one end, and the most operations in a body that is then written three times.
MOST_PEELED, MOST_OPERATIONS = 4, 200
ONE = Linear((), 1)
SMALLEST, LARGEST = -(2**63), 2**63 - 1


def split_boundaries(entry: Function) -> None:
    for builder, op in rewrite_program(entry):
        if isinstance(op, Loop) and _may_split(op):
            _split(builder, op)
        else:
            builder.keep(op)


def _may_split(loop: Loop) -> bool:
    if not is_counted(loop) or not is_constant(loop.step, 1) or is_annotated(loop):
        return False
    ops = list(loop.body.walk())
    return len(ops) <= MOST_OPERATIONS and not any(isinstance(op, Loop | Invocation) for op in ops)


class _Interior:
    """The iterations of a loop but the first `head` and the last `tail`. Both counts grow as assumptions need."""

    def __init__(self, loop: Loop) -> None:
        self.index, self.first, self.last = loop.index, expand(loop.start), expand(loop.stop) - ONE
        self.head = self.tail = 0

    def assume(self, *numbers: Linear) -> bool:
        """Peel enough that none of these numbers is negative in the interior, and say whether that is possible."""
        head, tail = self.head, self.tail
        for number in numbers:
            slope = dict(number.terms).get(self.index)
            if slope not in (1, -1):
                return False
            end = self.first if slope == 1 else self.last
            lowest = (number + (end - Linear(((self.index, 1),))) * slope).known
            if lowest is None or lowest < -MOST_PEELED:
                return False
            head, tail = (max(head, -lowest), tail) if slope == 1 else (head, max(tail, -lowest))
        self.head, self.tail = head, tail
        return True

    def simplified(self, op: Op) -> Value | None:
        """The value that stands for an operation's result in the interior, if there is a simpler one."""
        if isinstance(op, Access):
            for index in op.index:
                self.assume(expand(index))
        if not isinstance(op, Map) or [arg.type for arg in op.args] != [INT, INT]:
            return None
        a, b = map(expand, op.args)
        if op.name == "remainder":
            if self.assume(a - b, b * 2 - ONE - a):
                op.name = "subtract"
                return None
            return op.args[0] if self.assume(a, b - ONE - a) else None
        if op.name in ("maximum", "minimum"):
            larger = 0 if self.assume(a - b) else 1 if self.assume(b - a) else None
            return None if larger is None else op.args[larger ^ (op.name == "minimum")]
        if op.name in ("equal", "not_equal"):
            differ = self.assume(a - b - ONE) or self.assume(b - a - ONE)
            return (FALSE if op.name == "equal" else TRUE) if differ else None
        margins = {"less": b - a - ONE, "less_equal": b - a, "greater": a - b - ONE, "greater_equal": a - b}
        if (margin := margins.get(op.name)) is None:
            return None
        return TRUE if self.assume(margin) else FALSE if self.assume(margin * -1 - ONE) else None


def _split(builder: Builder, loop: Loop) -> None:
    head, tail, interior = clone_op(loop, {}), clone_op(loop, {}), _Interior(loop)
    start, stop = loop.start, loop.stop
    substitute(loop.body, {op.result: found for op in loop.body.walk() if (found := interior.simplified(op))})
    # The new bounds saturate: where they would overflow, the interior is empty.
    if interior.head:
        limited = builder.map("minimum", start, LARGEST - interior.head)
        loop.start = builder.map("add", limited, interior.head, checks_overflow=True)
        head.stop, head.short = builder.map("minimum", loop.start, stop), True
        builder.keep(head)
        loop.carried = head.results
    if interior.tail:
        limited = builder.map("maximum", stop, SMALLEST + interior.tail)
        loop.stop = builder.map("subtract", limited, interior.tail, checks_overflow=True)
    builder.keep(loop)
    if interior.tail:
        tail.start, tail.short = builder.map("maximum", loop.start, loop.stop), True
        results, loop.results, tail.results = loop.results, [], []
        tail.carried = [loop.add_result(result.like()) for result in results]
        for result in results:
            tail.add_result(result)
        builder.keep(tail)
