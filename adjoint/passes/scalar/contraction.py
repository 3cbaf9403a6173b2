"""Fuses products with the sums that may be contracted, and leaves LLVM none to choose.

    p = multiply[contract] a, b             q = multiply c, d
    q = multiply[contract] c, d     =>      s = multiply_add a, b, q
    s = add[contract] p, q

LLVM's choice depends on the code around a loop, which would round in another way once it is in chunks.
"""

from __future__ import annotations

from collections import Counter

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Function, Op, Value
from adjoint.ir.operations import Increment, Map, is_map
from adjoint.ir.rewrite import rewrite, use_counts


def choose_products(entry: Function) -> None:
    for function in entry.reachable():
        counts = use_counts(function.body)
        for block in list(function.body.nested()):
            if any(op.contract for op in block.ops):
                _choose(block, counts)


def _choose(block: Block, counts: Counter[Value]) -> None:
    own = set(block.ops)

    def product(value: Value) -> list[Op]:
        """The multiplication and the negations that make a term, if nothing else uses them."""
        op = value.op
        if op not in own or counts[value] > 1:
            return []
        if is_map(op, "negative"):
            return (inner := product(op.args[0])) and [*inner, op]
        return [op] if is_map(op, "multiply") and op.contract and value.dtype.kind == "f" else []

    sums = [op for op in block.ops if op.contract and (isinstance(op, Increment) or is_map(op, "add", "subtract"))]
    chosen: dict[Op, list[Op]] = {op: next(filter(None, map(product, op.args)), []) for op in sums}
    taken = {part for parts in chosen.values() for part in parts}
    for builder, op in rewrite(block):
        if op in taken:
            continue
        if isinstance(op, Map):
            op.contract = False
            if parts := chosen.get(op):
                _fuse(builder, op, parts)
        else:
            # An increment is fused by LLVM, with the one product that still may be.
            block.ops += chosen.get(op, ())
        builder.keep(op)


def _fuse(builder: Builder, total: Map, parts: list[Op]) -> None:
    def signed(value: Value, is_negative: bool) -> Value:
        return builder.append(Map([value], name="negative"), value.type).result if is_negative else value

    (a, b), place, subtracts = parts[0].args, total.args.index(parts[-1].result), total.name == "subtract"
    negations = len(parts) - 1 + (subtracts and place == 1)
    total.args = [signed(a, negations % 2 == 1), b, signed(total.args[1 - place], subtracts and place == 0)]
    total.name = "multiply_add"
