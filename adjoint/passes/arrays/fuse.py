"""Turns operations on whole arrays into loops over scalars, one nest for each chain of them.

    b = sin a                       s = loop i in range(dim a) (total = 0):
    c = multiply b, a       =>            x = load a[i]
    s = sum c                             yield total + sin(x) * x

An elementwise result is kept as an expression until something consumes it. It gets memory of its own only if it is
used in another way, if it would be costly to compute twice, or if one of its operands is about to be overwritten. That
may be the memory of an operand which nothing reads afterwards.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, TypeGuard

import numpy as np

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.flows import Sources
from adjoint.analysis.layouts import Layouts, Order
from adjoint.analysis.shapes import LeastLengths, Shapes
from adjoint.ir.builder import integer, scalar
from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant
from adjoint.ir.operations import (
    Accumulate,
    Alloc,
    ArrayWrite,
    Broadcast,
    Copy,
    Dim,
    Map,
    Primitive,
    Reduce,
    Reduction,
    Reshape,
    Role,
    SumTo,
    Transpose,
    Unbox,
    is_primitive,
)
from adjoint.ir.rewrite import operands, resolve, rewrite, substitute_program, within
from adjoint.ir.types import Scalar
from adjoint.passes.arrays.nests import (
    Expression,
    Fold,
    Found,
    NestBuilder,
    Operand,
    Write,
    writes_unseen,
)
from adjoint.passes.arrays.traversal import Index, flipped, is_tiny, known_size
from adjoint.runtime.arrays.operations import summing_dtype

# The most operations that are computed twice rather than stored, and the most in one loop.
MOST_REPEATED, MOST_FUSED = 6, 60
# The most terms that are added to one element in single precision.
MOST_NARROW_TERMS = 1024
_COMBINE: dict[Reduction, Name] = {"sum": "add", "max": "maximum", "min": "minimum"}


def fuse(entry: Function, aliases: Aliases, shapes: Shapes, sources: Sources, splits: bool = False) -> None:
    """If it `splits`, large nests get an outer loop that `plan_threads` may hand to threads."""
    fuser = _Fuser(entry, aliases, shapes, sources, splits)
    for function in entry.reachable():
        fuser.visit(function.body)
    substitute_program(entry, fuser.replaced)


def _consumes(op: Op, k: int) -> bool:
    """Whether an operation can take its operand `k` as an expression."""
    return (
        isinstance(op, (Map, Copy, Broadcast, Reduce, SumTo))
        or k == 1
        and isinstance(op, ArrayWrite)
        or k == 0
        and is_primitive(op, "rolled", "added_rows")
    )


def _moves(op: Op | None) -> TypeGuard[Primitive]:
    """Whether an operation reads memory at other places than those of its result."""
    return is_primitive(op, "rolled", "taken_rows")


def _empty_like_result(dtype: Any, ndim: int, *given: Any) -> Any:
    """The array that a ufunc would allocate, with its axes in the same order. It is `given` lengths, then operands."""
    operands = [np.broadcast_to(0, given[:ndim]), *given[ndim:]]
    flags: list[Any] = [["readonly"]] * len(operands) + [["writeonly", "allocate"]]
    return np.nditer([*operands, None], ["zerosize_ok"], flags, [None] * len(operands) + [dtype]).operands[-1]


class _Fuser(NestBuilder):
    def __init__(self, entry: Function, aliases: Aliases, shapes: Shapes, sources: Sources, splits: bool) -> None:
        unboxed = (op.result for op in entry.walk() if isinstance(op, Unbox))
        visible = {*aliases.boxed, *map(aliases.of, (*entry.params, *unboxed))}
        self.layouts = Layouts(entry, aliases, sources)
        super().__init__(shapes, LeastLengths(entry, sources), aliases, visible, self.layouts.contiguous, splits)
        # Results that exist as expressions only, and how many uses of each are still to come.
        self.pending: dict[Value, Op] = {}
        self.uses: Counter[Value] = Counter()
        self.needs_memory: set[Value] = set()
        # The block's allocations of zeros that nothing has used yet.
        self.blank: dict[Value, Alloc] = {}
        # The operands that anything but `Map` and `Reduce` sees; and the other results that have memory in C order.
        self.viewed = {arg for op in entry.walk() if not isinstance(op, Map | Reduce | Dim) for arg in op.args}
        self.reusable: set[Value] = set()
        for block in entry.blocks():
            own = {result for op in block.ops for result in op.results}
            self.needs_memory.update(block.yields)
            for op in block.ops:
                for k, arg in enumerate(() if isinstance(op, Dim) else op.args):
                    self.uses[arg] += 1
                    # A view that Python gets must stay one, since its shadow has the same strides.
                    is_view = isinstance(op, Broadcast) and k == 0
                    stays = is_view and (aliases.is_written(op.result) or aliases.of(op.result) in aliases.boxed)
                    if arg not in own or not _consumes(op, k) or stays:
                        self.needs_memory.add(arg)
                    only_adds = isinstance(op, Accumulate) and op.sums and op.array.ndim == arg.ndim
                    if is_primitive(arg.op, "added_rows") and not only_adds:
                        self.needs_memory.add(arg)

    def visit(self, block: Block) -> None:
        outer, self.pending, self.blank = (self.pending, self.blank), {}, {}
        for _, op in rewrite(block, self):
            self.lower(op)
        with self.inside(block):
            self.flush()
        self.pending, self.blank = outer

    def lower(self, op: Op) -> None:
        if isinstance(op, Dim):
            self.replaced[op.result] = self.dim(op.array, op.axis)
            return
        if isinstance(op, ArrayWrite):
            self.write(op)
        elif isinstance(op, Reduce):
            self.reduce(op)
        elif isinstance(op, SumTo):
            self.sum_to(op)
        elif is_primitive(op, "rolled"):
            self.roll(op)
        elif is_primitive(op, "taken_rows", "added_rows"):
            self.defer(op)
        elif isinstance(op, (Map, Copy)) and op.result.is_array:
            self.defer(op)
        elif isinstance(op, Broadcast) and (op.array.is_scalar or op.array in self.pending):
            self.defer(op)
        else:
            self.protect(op)
            if any(value.is_array for inner in within(op) if inner is not op for value in inner.args):
                self.flush()
            self.place(op)
            with self.set_aside():
                for block in op.blocks:
                    self.visit(block)
        self.uses.subtract(op.args)
        for value in operands(op) if self.blank else ():
            self.blank.pop(value, None)
        if isinstance(op, Alloc) and op.zero:
            self.blank[op.result] = op

    def tree(self, value: Value, into_moves: bool = True) -> Iterator[Value]:
        """The values in an expression, each once, operands first."""
        seen: set[Value] = set()

        def walk(value: Value) -> Iterator[Value]:
            if value.is_array and value not in seen:
                seen.add(value)
                op = self.pending.get(value)
                for arg in op.args if op and (into_moves or not _moves(op)) else ():
                    yield from walk(arg)
                yield value

        return walk(value)

    def leaves(self, value: Value) -> list[Value]:
        return [node for node in self.tree(value) if node not in self.pending]

    def is_light(self, value: Value) -> bool:
        ops = [op for node in self.tree(value) if isinstance(op := self.pending.get(node), Map | Broadcast | SumTo)]
        slow = any(isinstance(op, Map) and (not op.is_cheap or op.name in ("divide", "sqrt")) for op in ops)
        return len(ops) <= MOST_REPEATED and not slow

    def given_shape(self, op: Broadcast | SumTo) -> list[Value]:
        return [resolve(length, self.replaced) for length in op.shape]

    def defer(self, op: Op) -> None:
        result, arrays = op.result, [arg for arg in op.args if arg.is_array]
        if isinstance(op, (Broadcast, SumTo)):
            self.shapes[result] = self.given_shape(op)
            for arg in arrays:
                self.fit(self.shape(arg), self.shapes[result])
        elif is_primitive(op, "taken_rows"):
            self.shapes[result] = self.shape(op.args[1]) + self.shape(op.args[0])[1:]
        elif is_primitive(op, "added_rows"):
            self.shapes[result] = [resolve(op.args[2], self.replaced), *self.shape(op.args[0])[op.args[1].ndim :]]
        else:
            self.shapes[result] = self.common_shape(list(map(self.shape, arrays)), op.checked)
        for arg in arrays:
            repeated = arg.ndim < result.ndim or any(is_constant(length, 1) for length in self.shape(arg))
            if arg in self.pending and repeated and not self.is_light(arg):
                self.materialize(arg)
        self.pending[result] = op
        too_large = sum(1 for _ in self.tree(result)) > MOST_FUSED
        if result in self.needs_memory or too_large or self.uses[result] > 1 and not self.is_light(result):
            self.materialize(result, self.spent_operand(op))

    def spent_operand(self, op: Op) -> Value | None:
        """A leaf of an operation's expression that nothing reads afterwards, and whose memory suits the result."""
        result = op.result
        leaves = [leaf for leaf in self.leaves(result) if leaf in self.reusable and leaf.type == result.type]
        if not leaves or any(isinstance(self.pending.get(node), Primitive) for node in self.tree(result)):
            return None
        later = (value for value in (*self.pending, *leaves) if self.uses[value] > op.args.count(value))
        needed = {node for value in later if value is not result for node in self.tree(value)}
        free = (leaf for leaf in leaves if leaf not in needed)
        return next((leaf for leaf in free if self.is_same_shape(self.shapes[leaf], self.shapes[result])), None)

    def roll(self, op: Primitive) -> None:
        """A pending roll reads memory or another roll, so the roll of an expression is that of each of its leaves."""
        array, by = op.args
        gathers = any(is_primitive(self.pending.get(node), "taken_rows") for node in self.tree(array))
        if array in self.pending and (gathers or not self.is_light(array)):
            self.materialize(array)
        self.reusable.difference_update(self.tree(array))
        from_end, copies = dict(op.options)["axis"] - array.ndim, dict[Value, Value]()
        for node in list(self.tree(array, into_moves=False)):
            inner = self.pending.get(node)
            if node.ndim < -from_end:
                continue
            if inner is None or _moves(inner):
                new: Op = op.with_operands([node, by], [node.like()])
                assert isinstance(new, Primitive)
                new.options = (("axis", node.ndim + from_end),)
            else:
                new = inner.with_operands([copies.get(arg, arg) for arg in inner.args], [node.like()])
            copies[node], self.shapes[new.result], self.pending[new.result] = new.result, self.shape(node), new
        self.defer(Copy([copies[array]], results=[op.result], position=op.position))

    def source(self, node: Value, shape: list[Value]) -> Operand:
        """A leaf, or a roll or a choice of its rows, as a nest of this shape reads it."""
        if not _moves(op := self.pending.get(node)):
            return self.operand(node, shape)
        if op.name == "taken_rows":
            return self.picked(op.args[0], op.args[1], self.dim(op.args[0], 0), shape)
        return self.rolled(self.source(op.args[0], shape), dict(op.options)["axis"] - node.ndim, op.args[1])

    def materialize(self, value: Value, spent: Value | None = None) -> None:
        """Give an expression memory of its own, which may be that of a `spent` operand."""
        shape, op = self.shapes[value], self.pending[value]
        if is_primitive(op, "added_rows"):
            self.replaced[value] = self.alloc(shape, value.dtype, zero=True)
            self.add_rows(value, op, op.contract)
            del self.pending[value]
            return
        if (order := self.layouts.order(op)) is Order.AS_NUMPY:
            self.replaced[value] = self.alloc_as_numpy(value)
        elif order is Order.EITHER and self.prefers_first_axis(self.expression(value, shape).sources):
            memory, axes = self.alloc(shape[::-1], value.dtype), tuple(range(value.ndim))[::-1]
            self.replaced[value] = self.append(Transpose([memory], axes=axes), value.type).result
        else:
            self.replaced[value] = self.replaced[spent] if spent else self.alloc(shape, value.dtype)
            if isinstance(op, Map) and value not in self.viewed and value not in self.needs_memory:
                self.reusable.add(value)
        self.scatter(value, value, shape)
        del self.pending[value]

    def alloc_as_numpy(self, value: Value) -> Value:
        """Memory for an expression, in the order of its operands. Copies and moves have one of their own."""
        while own := [n for n in self.tree(value) if isinstance(self.pending.get(n), Copy | Primitive | SumTo)]:
            self.materialize(own[-1])
        operands = [Constant(value.dtype), Constant(value.ndim), *self.shapes[value], *self.leaves(value)]
        return self.foreign(_empty_like_result, operands, [value.type], Role.COMPUTES)[0]

    def add_rows(self, target: Value, op: Primitive, contract: bool) -> None:
        """Add rows to the places that an array of integers chooses for them."""
        rows, index, count = op.args
        shape = self.shape(rows)
        places = self.picked(target, index, resolve(count, self.replaced), shape)
        self.add(Write(self.expression(rows, shape), places, True, contract), shape)

    def snapshot(self, array: Value) -> Value:
        copy = self.alloc(self.shape(array), array.dtype)
        self.scatter(copy, array, self.shape(array))
        return copy

    def protect(self, op: Op) -> None:
        """Evaluate the expressions that are still wanted, and whose operands `op` may overwrite."""
        if not self.pending:
            return
        inner = list(within(op))
        unknown = any(map(writes_unseen, inner))
        changed = {self.aliases.of(target) for o in inner for target in o.writes() if target.is_array}
        if not (unknown or changed):
            return

        def endangered(value: Value) -> list[Value]:
            return [leaf for leaf in self.leaves(value) if unknown or self.aliases.of(leaf) in changed]

        self.forget_unused()
        consumed = op.source if isinstance(op, ArrayWrite) else None
        wanted = [value for value in self.pending if self.uses[value] > (value is consumed) and endangered(value)]
        if isinstance(op, ArrayWrite) and op.source in self.pending and op.source not in wanted:
            moved = [node for node in self.tree(op.source) if isinstance(self.pending.get(node), Primitive)]
            if any(self.overlaps(leaf, op) for leaf in self.leaves(op.source)) or any(map(endangered, moved)):
                wanted.append(op.source)
        lost = list(dict.fromkeys(leaf for value in wanted for leaf in endangered(value)))
        if len(lost) < len(wanted) and not self.layouts.as_numpy:
            # It is less to keep the operands.
            copies = {leaf: self.snapshot(leaf) for leaf in lost}
            for expression in self.pending.values():
                expression.args = [copies.get(arg, arg) for arg in expression.args]
            return
        for value in wanted:
            # A copy was made to be kept; storing that alone leaves the rest free to fuse.
            for node in [n for n in self.tree(value) if n in self.pending and isinstance(self.pending[n], Copy)] + [
                value
            ]:
                if node in self.pending and endangered(node):
                    self.materialize(node)

    def forget_unused(self) -> None:
        needed = {node for value in self.pending if self.uses[value] > 0 for node in self.tree(value)}
        self.pending = {value: op for value, op in self.pending.items() if value in needed}

    def overlaps(self, leaf: Value, write: ArrayWrite) -> bool:
        """Whether an element of `leaf` may be written before it is read."""
        target = write.array
        same_elements = self.are_parallel(leaf, target) and (not _sums(write) or self.fills(write))
        return self.aliases.of(leaf) is self.aliases.of(target) and not same_elements

    def fills(self, write: ArrayWrite) -> bool:
        """Whether no element of a write's target gets several terms."""
        shape = self.shape(write.array)
        return self.is_same_shape(self.joined_shape([shape, self.shape(write.source)]), shape)

    def write(self, op: ArrayWrite) -> None:
        target, value = op.array, op.source
        self.protect(op)
        if is_primitive(scatter := self.pending.get(value), "added_rows"):
            return self.add_rows(target, scatter, op.contract)
        shape = self.shape(target)
        if value.is_array:
            if _sums(op):
                shape = self.joined_shape([shape, self.shape(value)])
            self.fit(self.shape(value), shape, op.checked)
            self.fit(self.shape(target), shape, op.checked)
            if value not in self.pending and self.overlaps(value, op):
                value = self.snapshot(value)
        if target in self.blank and op.contract and value is not target and self.fills(op):
            # The first term of a shadow takes the place of its zeros.
            self.blank[target].zero = False
            return self.scatter(target, value, shape)
        if _sums(op):
            return self.add_down(target, value, shape, op.contract)
        self.scatter(target, value, shape, adds=isinstance(op, Accumulate), contract=op.contract)

    def expression(self, value: Value, shape: list[Value]) -> Expression:
        """A value as a nest of this shape computes it. What can be done before the loops is emitted now."""
        nodes = list(self.tree(value, into_moves=False))
        ops = {node: op for node in nodes if (op := self.pending.get(node)) and not _moves(op)}
        sources = {node: self.source(node, shape) for node in nodes if node not in ops}
        given = {node: list(op.args) for node, op in ops.items()}

        def element(index: Index, found: Found) -> Value:
            for node in nodes:
                if node in found:
                    continue
                if source := sources.get(node):
                    found[node] = self.load(source.view, source.at(self, index), in_bounds=source.in_bounds)
                elif isinstance(op := ops[node], Map):
                    again = op.with_operands(found.get(arg, arg) for arg in given[node])
                    again.checked, again.of_array = False, op.has_array_series and not is_tiny(shape)
                    found[node] = self.append(again, Scalar(node.dtype)).result
                else:
                    found[node] = found.get(given[node][0], given[node][0])
            return found.get(value, value)

        scalars = [arg for args in (*given.values(), [value]) for arg in args if arg.is_scalar]
        return Expression(element, list(sources.values()), scalars, len(nodes))

    def scatter(
        self, target: Value, value: Value, shape: list[Value], adds: bool = False, contract: bool = False
    ) -> None:
        """Store an expression in an array, or add it to the array."""
        operand = self.operand(target, shape)
        self.add(Write(self.expression(value, shape), operand, adds, contract), shape)

    def add_down(self, target: Value, value: Value, shape: list[Value], contract: bool = False) -> None:
        """Add an expression of this shape to an array that broadcasts to it. Long sums are in double precision."""
        wide = summing_dtype(target.dtype)
        while wide != target.dtype and isinstance(target.op, Broadcast) and target.op.array.is_array:
            target = target.op.array
        if wide == target.dtype or self.is_same_shape(own := self.shape(target), shape):
            return self.scatter(target, value, shape, adds=True, contract=contract)

        def size(lengths: list[Value], factor: int) -> Value:
            return functools.reduce(functools.partial(self.map, "multiply"), [integer(factor), *lengths])

        def add(target: Value, value: Value, shape: list[Value], dtype: Any) -> list[Value]:
            terms = self.expression(value, shape)
            cast = dataclasses.replace(terms, element=lambda *place: self.cast(terms.element(*place), dtype))
            self.add(Write(cast, self.operand(target, shape), True, contract), shape)
            self.flush()
            return []

        def add_wide() -> list[Value]:
            total = self.alloc(own, wide, zero=True)
            return add(total, value, shape, wide) + add(target, total, own, target.dtype)

        self.flush()
        is_long = self.map("greater", size(shape, 1), size(own, MOST_NARROW_TERMS))
        self.branch(is_long, add_wide, lambda: add(target, value, shape, target.dtype), either=True)

    def sum_to(self, op: SumTo) -> None:
        array, shape = op.array, self.given_shape(op)
        self.fit(shape, self.shape(array))
        if self.is_same_shape(self.shape(array), shape):
            return self.defer(op)
        self.shapes[op.result] = shape

        def summed() -> list[Value]:
            total = self.alloc(shape, op.result.dtype, zero=True)
            self.add_down(total, array, self.shape(array))
            self.flush()
            return [total]

        unchanged = not (self.aliases.is_written(array) or self.aliases.is_written(op.result))
        if (
            array in self.pending
            or array.ndim != len(shape)
            or not unchanged
            or any(
                is_constant(ours, 1) and self.never_broadcasts(theirs) for ours, theirs in zip(shape, self.shape(array))
            )
            or self.aliases.of(op.result) in self.visible
        ):
            self.replaced[op.result] = self.alloc(shape, op.result.dtype, zero=True)
            return self.add_down(op.result, array, self.shape(array), op.contract)
        # Mostly nothing was broadcast.
        self.flush()
        same = self.all([self.map("equal", ours, theirs) for ours, theirs in zip(shape, self.shape(array))])
        [self.replaced[op.result]] = self.branch(same, lambda: [array], summed, likely=True)

    def reduce(self, op: Reduce) -> None:
        array, axes, dtype = op.array, op.axes, op.result.dtype
        shape, name = self.shape(array), _COMBINE[op.name]
        # Summed one by one, float32 would lose far more than NumPy's pairwise sum does.
        wide = summing_dtype(dtype) if op.name == "sum" else dtype
        start = scalar(_neutral(op.name, wide), wide)
        expression = self.expression(array, shape)
        if op.result.is_scalar:
            return self.add(Fold(expression, name, start, op.result, op.contract), shape)
        self.flush()
        kept = [axis for axis in range(array.ndim) if axis not in axes]
        lengths, in_bounds = [shape[axis] for axis in kept], tuple(range(len(kept)))
        out = self.alloc(lengths, dtype)

        def fold(outer: Index) -> list[Value]:
            def step(inner: Index, total: Value) -> list[Value]:
                place = dict(zip([*kept, *axes], [*outer, *inner]))
                term = self.cast(expression.element([place[axis] for axis in range(array.ndim)], {}), wide)
                return [self.map(name, total, term, contract=op.contract)]

            [total] = self.nest([shape[axis] for axis in axes], [start], step)
            return self.store(out, outer, self.cast(total, dtype), in_bounds=in_bounds).results

        def update(index: Index) -> list[Value]:
            place = [index[axis] for axis in kept]
            combined = self.map(name, self.load(out, place, in_bounds=in_bounds), expression.element(index, {}))
            return self.store(out, place, combined, in_bounds=in_bounds).results

        is_flipped = self.prefers_first_axis(expression.sources)
        if (0 if is_flipped else array.ndim - 1) in axes or wide != dtype:
            self.nest(lengths, [], fold, is_long=(known_size(shape) or 0) > MOST_FUSED)
        else:
            self.scatter(out, start, lengths)
            self.flush()
            if is_flipped:
                self.nest(shape[::-1], [], flipped(update), ordered=[array.ndim - 1 - axis for axis in axes])
            else:
                self.nest(shape, [], update, ordered=axes)
        full = [integer(1) if axis in axes else length for axis, length in enumerate(shape)]
        self.shapes[op.result] = full if op.keepdims else lengths
        if op.keepdims:
            out = self.append(Reshape([out, *full], never_copies=True), op.result.type).result
        self.replaced[op.result] = out


def _sums(write: ArrayWrite) -> bool:
    return isinstance(write, Accumulate) and write.sums


def _neutral(name: Reduction, dtype: np.dtype[Any]) -> Any:
    if name == "sum" or dtype.kind == "b":
        return name == "min"
    low, high = (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if name == "max" else high
