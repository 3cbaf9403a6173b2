"""Finds cheaper ways to add the terms of a cotangent to a shadow.

A scatter or an outer product in a sum is added on its own, so that it is never made in memory. The outer products that
a loop adds to one matrix are gathered into products of matrices, which go over that matrix once for many trips:

    loop                                    loop
      p = matmul column, row        =>        columns[k] = column; rows[k] = row; k += 1
      accumulate d, p                         if k == BATCH: accumulate d, (matmul columns.T, rows); k = 0
                                            accumulate d, (matmul columns[:k].T, rows[:k])
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.repeats import on_the_way
from adjoint.analysis.shapes import LeastLengths, Shapes
from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Block, Function, Op, Value
from adjoint.ir.operations import (
    Accumulate,
    Assign,
    Box,
    Effect,
    Increment,
    ItemTransfer,
    Loop,
    Primitive,
    Raise,
    Subscript,
    Transpose,
    is_map,
    is_primitive,
)
from adjoint.ir.operations.arrays import Entry
from adjoint.ir.rewrite import definitions, rewrite, use_counts
from adjoint.ir.types import INT, Array

# How many outer products make one product of matrices; and how many elements a matrix must have for that to pay.
BATCH, LEAST_ELEMENTS = 32, 1024
_ALL = False, False, False


def has_increments(entry: Function) -> bool:
    return any(is_primitive(op, "added_rows", "matmul", "scaled_matmul") for op in entry.walk())


def arrange_increments(entry: Function, aliases: Aliases, shapes: Shapes, least: LeastLengths) -> None:
    for function in entry.reachable():
        _Arranger(aliases, shapes, least, use_counts(function.body)).visit(function.body)


class _Arranger(Builder):
    def __init__(self, aliases: Aliases, shapes: Shapes, least: LeastLengths, counts: Counter[Value]) -> None:
        super().__init__()
        self.aliases, self.shapes, self.least, self.counts = aliases, shapes, least, counts

    def is_outer_product(self, value: Value) -> bool:
        op = value.op
        return is_primitive(op, "matmul", "scaled_matmul") and value.ndim == 2 and self.shapes(op.args[1])[0] == 1

    def terms(self, value: Value) -> Iterator[Value]:
        op = value.op
        if is_map(op, "add") and self.counts[value] == 1 and all(arg.type == value.type for arg in op.args):
            terms = [term for arg in op.args for term in self.terms(arg)]
            is_special = any(is_primitive(term.op, "added_rows") or self.is_outer_product(term) for term in terms)
            if is_special and not any(map(self.aliases.is_written, (value, *terms))):
                yield from terms
                return
        yield value

    def visit(self, block: Block) -> None:
        for _, op in rewrite(block, self):
            for inner in op.blocks:
                self.visit(inner)
            if isinstance(op, Accumulate) and op.sums and op.source.is_array:
                self.block.ops += [op.with_operands([op.array, term]) for term in self.terms(op.source)]
            elif isinstance(op, Loop) and op.parallel is None and (found := self.gatherable(op)):
                self.gather(op, found)
            else:
                self.keep(op)

    def gatherable(self, loop: Loop) -> list[Accumulate]:
        """The sweep's own additions of outer products to large matrices, at which nothing in the loop looks."""
        body, seen = loop.body, set[Value]()
        found = [op for op in body.ops if isinstance(op, Accumulate) and op.sums and self.is_outer_product(op.source)]
        for op in on_the_way(loop) if found else ():
            if op.effect is Effect.ANY and not isinstance(op, ItemTransfer | Raise) or isinstance(op, Box):
                return []
            used = op.args[1:] if isinstance(op, Accumulate | Increment) else (*op.reads(), *op.writes())
            seen.update(map(self.aliases.of, used))
        inner = set(definitions(body))

        def is_fit(op: Accumulate) -> bool:
            target, product = op.array, op.source
            base = target.op.array if isinstance(target.op, Transpose) else target
            is_apart = base not in inner and self.aliases.of(base) not in seen and product.op in body.ops
            is_whole = target.ndim == 2 and all((bound or 0) > 1 for bound in self.least(target))
            is_large = (self.shapes.size(target) or LEAST_ELEMENTS) >= LEAST_ELEMENTS
            is_alone = self.counts[product] == 1 and not self.aliases.is_written(product)
            return is_apart and is_whole and is_large and is_alone and product.dtype.kind in "fc"

        return list(filter(is_fit, found))

    def gather(self, loop: Loop, additions: list[Accumulate]) -> None:
        buffers: dict[Op | None, tuple[Value, Value, Value]] = {}
        for op in additions:
            view = op.array.op
            target = self.repeat(view, view.args).result if isinstance(view, Transpose) else op.array
            columns, rows = (self.alloc([integer(BATCH), length], target.dtype) for length in self.shape(target))
            buffers[op.source.op] = target, columns, rows

        def add(count: Value) -> list[Value]:
            for op in additions:
                (target, *pair), product = buffers[op.source.op], op.source.op
                assert isinstance(product, Primitive)
                columns, rows = (
                    self.append(Subscript([a, count], pattern=((False, True, False),)), a.type).result for a in pair
                )
                flipped = self.append(Transpose([columns], axes=(1, 0)), columns.type).result
                self.keep(op.with_operands([target, self.repeat(product, [flipped, rows]).result]))
            return [integer(0)]

        held = Value(INT)
        for _, other in rewrite(loop.body, self):
            if other in buffers:
                for buffer, factor, axis in zip(buffers[other][1:], other.args, (1, 0)):
                    place = self.append(Subscript([buffer, held], pattern=("i",)), Array(buffer.dtype, 1)).result
                    pattern: tuple[Entry, ...] = (_ALL, "i") if axis else ("i",)
                    self.append(
                        Assign(
                            [place, self.append(Subscript([factor, integer(0)], pattern=pattern), place.type).result]
                        )
                    )
            elif other not in additions:
                self.keep(other)
        with self.inside(loop.body):
            count = self.map("add", held, 1)
            [count] = self.branch(self.map("equal", count, BATCH), lambda: add(count), lambda: [count])
        loop.carried, loop.params, loop.updated = (
            [*loop.carried, integer(0)],
            [*loop.params, held],
            [*loop.updated, count],
        )
        self.keep(loop)
        left = loop.add_result(Value(INT))
        self.branch(self.map("greater", left, 0), lambda: add(left), lambda: [left])
