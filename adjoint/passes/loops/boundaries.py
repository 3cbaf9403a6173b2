"""Gives the first and last trips of a loop their own loops, if only they take a boundary's branch or wrap around.

In between, `(i + 1) % n` is `i + 1`, `x[i - 1]` counts from the start, and `i == n - 1` is false.
"""

from __future__ import annotations

from adjoint.analysis.linear import Linear, expand
from adjoint.analysis.loops import is_counted, is_marked
from adjoint.ir.builder import FALSE, TRUE, Builder
from adjoint.ir.nodes import Function, Op, Value, is_constant
from adjoint.ir.rewrite import clone_op, substitute
from adjoint.ir.types import INT

# The most trips that are set apart at one end, and the most operations in a body that is then written three times.
WIDEST, LONGEST = 4, 200
ONE = Linear((), 1)
SMALLEST, LARGEST = -(2**63), 2**63 - 1


def split_boundaries(entry: Function) -> None:
    for block in list(entry.blocks()):
        ops, block.ops = block.ops, []
        for op in ops:
            if op.kind == "loop" and is_counted(op) and is_constant(op.args[2], 1) and not is_marked(op):
                inner = list(op.blocks[0].walk())
                if len(inner) <= LONGEST and not any(
                    other.kind == "loop" or "callee" in other.attrs for other in inner
                ):
                    _split(Builder(block, op.position), op)
                    continue
            block.ops.append(op)


class _Interior:
    """What holds on all trips but the first `head` and the last `tail`, which grow as far as it takes."""

    def __init__(self, loop: Op) -> None:
        self.index, self.first, self.last = loop.blocks[0].params[0], expand(loop.args[0]), expand(loop.args[1]) - ONE
        self.head = self.tail = 0

    def assume(self, *numbers: Linear) -> bool:
        """Have none of these be negative, if a few trips at the ends are all that stand in the way."""
        head, tail = self.head, self.tail
        for number in numbers:
            slope = dict(number.terms).get(self.index)
            if slope not in (1, -1):
                return False
            end = self.first if slope == 1 else self.last
            lowest = (number + (end - Linear(((self.index, 1),))) * slope).known
            if lowest is None or lowest < -WIDEST:
                return False
            head, tail = (max(head, -lowest), tail) if slope == 1 else (head, max(tail, -lowest))
        self.head, self.tail = head, tail
        return True

    def simplified(self, op: Op) -> Value | None:
        if op.kind in ("load", "store", "increment"):
            for index in op.args[1 : 1 + op.args[0].ndim]:
                self.assume(expand(index))
        if op.kind != "map" or [arg.type for arg in op.args] != [INT, INT]:
            return None
        a, b = map(expand, op.args)
        if op.name == "remainder":
            if self.assume(a - b, b * 2 - ONE - a):
                op.attrs["name"] = "subtract"
            return op.args[0] if op.name == "remainder" and self.assume(a, b - ONE - a) else None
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


def _split(builder: Builder, loop: Op) -> None:
    head, tail, interior = clone_op(loop, {}), clone_op(loop, {}), _Interior(loop)
    [body], (start, stop) = loop.blocks, loop.args[:2]
    substitute(body, {op.result: found for op in body.walk() if (found := interior.simplified(op))})
    # The new bounds saturate: where they would overflow, the interior is empty.
    if interior.head:
        loop.args[0] = builder.map(
            "add", builder.map("minimum", start, LARGEST - interior.head), interior.head, exact=True
        )
        head.args[1], head.attrs["short"] = builder.map("minimum", loop.args[0], stop), True
        builder.block.ops.append(head)
        loop.args[4:] = head.results
    if interior.tail:
        loop.args[1] = builder.map(
            "subtract", builder.map("maximum", stop, SMALLEST + interior.tail), interior.tail, exact=True
        )
    builder.block.ops.append(loop)
    if interior.tail:
        tail.args[0], tail.attrs["short"] = builder.map("maximum", *loop.args[:2]), True
        results, loop.results, tail.results = loop.results, [], []
        tail.args[4:] = [loop.add_result(result.like()) for result in results]
        for result in results:
            tail.add_result(result)
        builder.block.ops.append(tail)
