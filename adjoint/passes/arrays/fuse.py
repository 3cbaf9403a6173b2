"""Turns operations on whole arrays into loops over scalars, one nest for each chain of them.

An elementwise result is kept as an expression until something consumes it. It gets memory of its own only if it is
used in another way, if it would be costly to compute twice, or if one of its operands is about to be overwritten.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from adjoint.analysis.aliases import Aliases, is_contiguous
from adjoint.analysis.shapes import Shapes
from adjoint.ir.builder import integer, scalar
from adjoint.ir.kinds import Role, writes
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant
from adjoint.ir.rewrite import resolve, substitute, within
from adjoint.passes.arrays.equal_lengths import is_same_shape
from adjoint.passes.arrays.nests import Found, Index, Nests, Statement, writes_unseen
from adjoint.transform.tape import is_cheap

# The most operations that are computed twice rather than stored, and the most in one loop.
MOST_REPEATED, MOST_FUSED = 6, 60
_COMBINE = {"sum": "add", "max": "maximum", "min": "minimum"}


def fuse(entry: Function, aliases: Aliases, shapes: Shapes) -> None:
    fuser = _Fuser(entry, aliases, shapes)
    for function in entry.reachable():
        fuser.visit(function.body)
    for function in entry.reachable():
        substitute(function.body, fuser.replaced)


def _is_elementwise(op: Op) -> bool:
    return op.kind in ("map", "copy", "broadcast") and op.result.is_array


def _consumes(op: Op, k: int) -> bool:
    """Whether an operation can take its operand `k` as an expression."""
    return op.kind in ("map", "copy", "broadcast", "reduce", "sum_to") or k == 1 and op.kind in ("assign", "accumulate")


def _empty_like_result(dtype: Any, *operands: Any) -> Any:
    """The array that a ufunc would allocate for these operands, with its axes in the same order in memory."""
    flags = [["readonly"]] * len(operands) + [["writeonly", "allocate"]]
    return np.nditer([*operands, None], ["zerosize_ok"], flags, [None] * len(operands) + [dtype]).operands[-1]  # type: ignore[arg-type]


class _Fuser(Nests):
    def __init__(self, entry: Function, aliases: Aliases, shapes: Shapes) -> None:
        unboxed = (op.result for op in entry.walk() if op.kind == "unbox")
        super().__init__(shapes, aliases, {*aliases.boxed, *map(aliases.of, (*entry.params, *unboxed))})
        self.contiguous = {entry.params[k] for k in entry.contiguous}
        # Results that exist as expressions only, and how many uses of each are still to come.
        self.pending: dict[Value, Op] = {}
        self.uses: Counter[Value] = Counter()
        self.needs_memory: set[Value] = set()
        self.sensitive = {
            aliases.of(op.args[0]) for op in entry.walk() if op.kind == "stride" and aliases.is_written(op.args[0])
        }
        for block in entry.blocks():
            own = {result for op in block.ops for result in op.results}
            self.needs_memory.update(block.yields)
            for op in block.ops:
                for k, arg in enumerate(op.args if op.kind != "dim" else ()):
                    self.uses[arg] += 1
                    lasting = op.kind == "broadcast" and k == 0
                    if arg not in own or not _consumes(op, k) or lasting and aliases.is_written(op.result):
                        self.needs_memory.add(arg)

    def visit(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        outer, self.pending = self.pending, {}
        with self.inside(block):
            for op in ops:
                self.position = op.position
                self.lower(op)
            self.flush()
        self.pending = outer

    def lower(self, op: Op) -> None:
        if op.kind == "dim":
            self.replaced[op.result] = self.dim(op.args[0], op.attrs["axis"])
            return
        if op.kind in ("assign", "accumulate"):
            self.write(op)
        elif op.kind == "reduce":
            self.reduce(op)
        elif op.kind == "sum_to":
            self.sum_to(op)
        elif _is_elementwise(op) and (op.kind != "broadcast" or op.args[0].is_scalar or op.args[0] in self.pending):
            self.defer(op)
        else:
            self.protect(op)
            if any(value.is_array for inner in within(op) if inner is not op for value in inner.args):
                self.flush()
            self.keep(op)
            with self.set_aside():
                for block in op.blocks:
                    self.visit(block)
        self.uses.subtract(op.args)

    def tree(self, value: Value) -> Iterator[Value]:
        """The values in an expression, each once, operands first."""
        seen: set[Value] = set()

        def walk(value: Value) -> Iterator[Value]:
            if value.is_array and value not in seen:
                seen.add(value)
                for arg in self.pending[value].args if value in self.pending else ():
                    yield from walk(arg)
                yield value

        return walk(value)

    def leaves(self, value: Value) -> list[Value]:
        return [node for node in self.tree(value) if node not in self.pending]

    def is_light(self, value: Value) -> bool:
        ops = [self.pending[node] for node in self.tree(value) if node in self.pending]
        slow = any(op.kind == "map" and (not is_cheap(op) or op.name in ("divide", "sqrt")) for op in ops)
        return len(ops) <= MOST_REPEATED and not slow

    def given_shape(self, op: Op) -> list[Value]:
        return [resolve(arg, self.replaced) for arg in op.args[1:]]

    def defer(self, op: Op) -> None:
        result, arrays = op.result, [arg for arg in op.args if arg.is_array]
        if op.kind in ("broadcast", "sum_to"):
            self.shapes[result] = self.given_shape(op)
        else:
            self.shapes[result] = self.common_shape(list(map(self.shape, arrays)), "checked" in op.attrs)
        for arg in arrays:
            repeated = arg.ndim < result.ndim or any(is_constant(length, 1) for length in self.shape(arg))
            if arg in self.pending and repeated and not self.is_light(arg):
                self.realise(arg)
        self.pending[result] = op
        too_large = sum(1 for _ in self.tree(result)) > MOST_FUSED
        if result in self.needs_memory or too_large or self.uses[result] > 1 and not self.is_light(result):
            self.realise(result)

    def realise(self, value: Value) -> None:
        """Give an expression memory of its own."""
        shape, op = self.shapes[value], self.pending[value]
        if self.aliases.of(value) in self.sensitive and op.kind == "map" and not is_contiguous(value, self.contiguous):
            operands = [Constant(value.dtype), *self.leaves(value)]
            [self.replaced[value]] = self.foreign(_empty_like_result, operands, [value.type], Role.COMPUTES)
        else:
            self.replaced[value] = self.alloc(shape, value.dtype)
        self.scatter(value, value, shape, "store")
        del self.pending[value]

    def snapshot(self, array: Value) -> Value:
        copy = self.alloc(self.shape(array), array.dtype)
        self.scatter(copy, array, self.shape(array), "store")
        return copy

    def protect(self, op: Op, consumed: Value | None = None) -> None:
        """Evaluate the expressions that are still wanted, and whose operands `op` may overwrite."""
        if not self.pending:
            return
        inner = list(within(op))
        unknown = any(map(writes_unseen, inner))
        changed = {self.aliases.of(target) for o in inner for target in writes(o) if target.is_array}
        if not (unknown or changed):
            return

        def endangered(value: Value) -> list[Value]:
            return [leaf for leaf in self.leaves(value) if unknown or self.aliases.of(leaf) in changed]

        self.forget_unused()
        wanted = [value for value in self.pending if self.uses[value] > (value is consumed) and endangered(value)]
        if consumed in self.pending and any(self.overlaps(leaf, op) for leaf in self.leaves(consumed)):
            wanted += [consumed] * (consumed not in wanted)
        lost = list(dict.fromkeys(leaf for value in wanted for leaf in endangered(value)))
        if len(lost) < len(wanted) and not self.sensitive:
            # It is less to keep the operands.
            copies = {leaf: self.snapshot(leaf) for leaf in lost}
            for expression in self.pending.values():
                expression.args = [copies.get(arg, arg) for arg in expression.args]
            return
        for value in wanted:
            # A copy was made to be kept; storing that alone leaves the rest free to fuse.
            for node in [n for n in self.tree(value) if n in self.pending and self.pending[n].kind == "copy"] + [value]:
                if node in self.pending and endangered(node):
                    self.realise(node)

    def forget_unused(self) -> None:
        needed = {node for value in self.pending if self.uses[value] > 0 for node in self.tree(value)}
        self.pending = {value: op for value, op in self.pending.items() if value in needed}

    def overlaps(self, leaf: Value, write: Op) -> bool:
        """Whether an element of `leaf` may be written before it is read."""
        target = write.args[0]
        same_elements = leaf is target and (not write.attrs.get("sums") or self.fills(write))
        return self.aliases.of(leaf) is self.aliases.of(target) and not same_elements

    def fills(self, write: Op) -> bool:
        """Whether no element of a write's target gets several terms."""
        shape = self.shape(write.args[0])
        return is_same_shape(self.common_shape([shape, self.shape(write.args[1])], False), shape)

    def write(self, op: Op) -> None:
        target, value = op.args
        self.protect(op, value)
        shape = self.shape(target)
        if value.is_array:
            if op.attrs.get("sums"):
                shape = self.common_shape([shape, self.shape(value)], False)
            if "checked" in op.attrs:
                self.require_fit(self.shape(value), shape)
            if value not in self.pending and self.overlaps(value, op):
                value = self.snapshot(value)
        self.scatter(target, value, shape, "store" if op.kind == "assign" else "increment", **_loose(op))

    def statement(self, kind: str, value: Value, shape: list[Value], **details: Any) -> tuple[Statement, list[Value]]:
        """Emit what can be done before the loops. Give a statement about an expression, and the scalars in it."""
        sources = {leaf: self.operand(leaf, shape) for leaf in self.leaves(value)}
        ops = {node: self.pending[node] for node in self.tree(value) if node in self.pending}
        nodes, given = list(self.tree(value)), {node: list(op.args) for node, op in ops.items()}

        def element(index: Index, found: Found) -> Value:
            for node in nodes:
                if node in found:
                    continue
                if node in sources:
                    place = sources[node].at(self, index)
                    found[node] = self.load(place[0], place[1:], **sources[node].attrs)
                elif ops[node].kind == "map":
                    attrs = {key: v for key, v in ops[node].attrs.items() if key not in ("name", "checked")}
                    args = (found.get(arg, arg) for arg in given[node])
                    found[node] = self.map(ops[node].name, *args, dtype=node.dtype, **attrs)
                else:
                    found[node] = found.get(given[node][0], given[node][0])
            return found.get(value, value)

        scalars = [arg for args in (*given.values(), [value]) for arg in args if arg.is_scalar]
        return Statement(kind, element, list(sources.values()), len(nodes), **details), scalars

    def scatter(self, target: Value, value: Value, shape: list[Value], kind: str, **attrs: Any) -> None:
        statement, scalars = self.statement(kind, value, shape, target=self.operand(target, shape), attrs=attrs)
        self.add(statement, shape, scalars)

    def sum_to(self, op: Op) -> None:
        [array, *_], shape = op.args, self.given_shape(op)
        if is_same_shape(self.shape(array), shape):
            return self.defer(op)
        self.shapes[op.result] = shape

        def summed() -> list[Value]:
            total = self.alloc(shape, op.result.dtype, zero=True)
            self.scatter(total, array, self.shape(array), "increment")
            self.flush()
            return [total]

        unchanged = not (self.aliases.is_written(array) or self.aliases.is_written(op.result))
        if (
            array in self.pending
            or array.ndim != len(shape)
            or not unchanged
            or self.aliases.of(op.result) in self.visible
        ):
            self.replaced[op.result] = self.alloc(shape, op.result.dtype, zero=True)
            return self.scatter(op.result, array, self.shape(array), "increment", **_loose(op))
        # Mostly nothing was broadcast.
        self.flush()
        same = self.all([self.map("equal", ours, theirs) for ours, theirs in zip(shape, self.shape(array))])
        [self.replaced[op.result]] = self.branch(same, lambda: [array], summed)

    def reduce(self, op: Op) -> None:
        [array], axes, dtype = op.args, op.attrs["axes"], op.result.dtype
        shape, name = self.shape(array), _COMBINE[op.name]
        # Summed one by one, float32 would lose far more than NumPy's pairwise sum does.
        wide = np.result_type(dtype, np.float64) if op.name == "sum" and dtype.kind in "fc" else dtype
        start = scalar(_neutral(op.name, wide), wide)
        statement, scalars = self.statement(name, array, shape, start=start, result=op.result, attrs=_loose(op))
        if op.result.is_scalar:
            return self.add(statement, shape, scalars)
        self.flush()
        kept = [axis for axis in range(array.ndim) if axis not in axes]
        lengths, inside = [shape[axis] for axis in kept], tuple(range(len(kept)))
        out = self.alloc(lengths, dtype)

        def fold(outer: Index) -> list[Value]:
            def step(inner: Index, total: Value) -> list[Value]:
                place = dict(zip([*kept, *axes], [*outer, *inner]))
                term = self.cast(statement.element([place[axis] for axis in range(array.ndim)], {}), wide)
                return [self.map(name, total, term, **statement.attrs)]

            [total] = self.nest([shape[axis] for axis in axes], [start], step)
            return self.op("store", [out, *outer, self.cast(total, dtype)], inside=inside).results

        def update(index: Index) -> list[Value]:
            place = [index[axis] for axis in kept]
            combined = self.map(name, self.load(out, place, inside=inside), statement.element(index, {}))
            return self.op("store", [out, *place, combined], inside=inside).results

        if array.ndim - 1 in axes or wide != dtype:
            self.nest(lengths, [], fold)
        else:
            self.scatter(out, start, lengths, "store")
            self.flush()
            self.nest(shape, [], update)
        full = [integer(1) if axis in axes else length for axis, length in enumerate(shape)]
        self.shapes[op.result] = full if op.attrs.get("keepdims") else lengths
        reshaped = op.attrs.get("keepdims") and self.emit("reshape", [out, *full], op.result.type, view=True)
        self.replaced[op.result] = reshaped or out


def _loose(op: Op) -> dict[str, Any]:
    return {"contract": "contract" in op.attrs}


def _neutral(name: str, dtype: np.dtype[Any]) -> Any:
    if name == "sum" or dtype.kind == "b":
        return name == "min"
    low, high = (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if name == "max" else high
