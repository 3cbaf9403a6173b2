"""Chooses the one product that may be fused with each sum, and puts it right before that sum.

    p = multiply[contract] a, b             q = multiply c, d
    q = multiply[contract] c, d     =>      p = multiply[contract] a, b
    s = add[contract] p, q                  s = add[contract] p, q

Left to LLVM, the choice would depend on the code around a loop, which would round in another way once it is in chunks.
"""

from __future__ import annotations

from collections import Counter

from adjoint.ir.nodes import Block, Function, Op, Value
from adjoint.ir.operations import Increment, Map, is_map
from adjoint.ir.rewrite import use_counts


def choose_products(entry: Function) -> None:
    for function in entry.reachable():
        counts = use_counts(function.body)
        for block in function.body.nested():
            if any(op.contract for op in block.ops):
                _choose(block, counts)


def _choose(block: Block, counts: Counter[Value]) -> None:
    own = set(block.ops)

    def product(value: Value) -> list[Op]:
        """The operations that make a term, if it is a product that nothing else uses."""
        op = value.op
        if op not in own or counts[value] > 1:
            return []
        if is_map(op, "negative"):
            return (inner := product(op.args[0])) and [*inner, op]
        return [op] if is_map(op, "multiply") and op.contract else []

    sums = [op for op in block.ops if op.contract and (isinstance(op, Increment) or is_map(op, "add", "subtract"))]
    chosen: dict[Op, list[Op]] = {op: next(filter(None, map(product, op.args)), []) for op in sums}
    moved = {part for parts in chosen.values() for part in parts}
    block.ops = [part for op in block.ops if op not in moved for part in (*chosen.get(op, ()), op)]
    for op in block.ops:
        # LLVM also makes products of `x + x` and `x / 2`.
        is_sum = op in chosen and op.args[0] is not op.args[1]
        if isinstance(op, Map) and op not in moved and not is_sum:
            op.contract = False
