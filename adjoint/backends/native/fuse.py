"""Turns operations on whole arrays into loops over scalars, one nest for each chain of them.

An elementwise result is kept as an expression until something consumes it. It gets memory of its own only if it is
used in another way, if it would be costly to compute twice, or if one of its operands is about to be overwritten.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from adjoint.analysis.aliases import Aliases, is_contiguous
from adjoint.ir.builder import Builder, integer, scalar
from adjoint.ir.kinds import Role, writes
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, identity, is_constant
from adjoint.ir.rewrite import substitute, within
from adjoint.ir.types import INT, Array
from adjoint.transform.tape import is_cheap

# The most operations that are computed twice rather than stored, and the most in one loop.
MOST_REPEATED, MOST_FUSED = 6, 60
_COMBINE = {"sum": "add", "max": "maximum", "min": "minimum"}

Index = Sequence[Value]


def fuse(entry: Function, aliases: Aliases) -> None:
    fuser = _Fuser(entry, aliases)
    for function in entry.reachable():
        fuser.visit(function.body)
    for function in entry.reachable():
        substitute(function.body, fuser.replaced)


def _is_elementwise(op: Op) -> bool:
    return op.kind in ("map", "copy", "broadcast") and op.result.is_array


def _consumes(op: Op, k: int) -> bool:
    """Whether an operation can take its operand `k` as an expression."""
    return op.kind in ("map", "copy", "broadcast", "reduce", "sum_to") or k == 1 and op.kind in ("assign", "accumulate")


def _ends_in_new_axis(view: Op) -> bool:
    index = view.attrs["index"]
    return index[-1:] == (None,) and sum(entry is not None for entry in index) == view.args[0].ndim


def _mismatch(first: int, second: int) -> ValueError:
    return ValueError(f"operands could not be broadcast together: an axis has the lengths {first} and {second}")


def _empty_like_result(dtype: Any, *operands: Any) -> Any:
    """The array that a ufunc would allocate for these operands, with its axes in the same order in memory."""
    flags = [["readonly"]] * len(operands) + [["writeonly", "allocate"]]
    return np.nditer([*operands, None], ["zerosize_ok"], flags, [None] * len(operands) + [dtype]).operands[-1]  # type: ignore[arg-type]


class _Fuser(Builder):
    def __init__(self, entry: Function, aliases: Aliases) -> None:
        super().__init__()
        self.aliases = aliases
        self.contiguous = {entry.params[k] for k in entry.contiguous}
        self.replaced: dict[Value, Value] = {}
        self.shapes: dict[Value, list[Value]] = {}
        # Results that exist as expressions only, and how many uses of each are still to come.
        self.pending: dict[Value, Op] = {}
        self.uses: Counter[Value] = Counter()
        # The views whose last axis the loop being emitted knows to have a stride of 1.
        self.unit: set[Value] = set()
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

    def shape(self, array: Value) -> list[Value]:
        return self.shapes.get(array) or super().shape(array)

    def visit(self, block: Block) -> None:
        ops, block.ops = block.ops, []
        outer, self.pending = self.pending, {}
        with self.inside(block):
            for op in ops:
                self.position = op.position
                self.lower(op)
        self.pending = outer

    def lower(self, op: Op) -> None:
        if op.kind == "dim" and op.args[0] in self.shapes:
            self.replaced[op.result] = self.shapes[op.args[0]][op.attrs["axis"]]
            return
        if op.kind in ("assign", "accumulate"):
            self.write(op)
        elif op.kind == "reduce":
            self.replaced[op.result] = self.reduce(op)
        elif op.kind == "sum_to":
            self.replaced[op.result] = self.alloc(op.args[1:], op.result.dtype, zero=True)
            self.scatter(self.replaced[op.result], op.args[0], self.shape(op.args[0]), "increment")
        elif _is_elementwise(op) and (op.kind != "broadcast" or op.args[0].is_scalar or op.args[0] in self.pending):
            self.defer(op)
        else:
            self.protect(op)
            for block in op.blocks:
                self.visit(block)
            self.block.ops.append(op)
        self.uses.subtract(op.args if op.kind != "dim" else ())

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

    def common_shape(self, shapes: Sequence[list[Value]], checked: bool) -> list[Value]:
        result = max(shapes, key=len).copy()
        for shape in shapes:
            for k, length in enumerate(shape, len(result) - len(shape)):
                if identity(length) != identity(result[k]):
                    joined = self.map("where", self.map("equal", result[k], 1), length, result[k])
                    if checked:
                        self.require_fit(length, joined)
                    result[k] = joined
        return result

    def require_fit(self, length: Value, wanted: Value) -> None:
        fits = self.map("bitwise_or", self.map("equal", length, wanted), self.map("equal", length, 1))
        self.require(fits, _mismatch, wanted, length)

    def defer(self, op: Op) -> None:
        result, arrays = op.result, [arg for arg in op.args if arg.is_array]
        for arg in arrays:
            if arg in self.pending and arg.ndim < result.ndim and not self.is_light(arg):
                self.realise(arg)
        shapes = [self.shape(arg) for arg in arrays]
        self.shapes[result] = (
            op.args[1:] if op.kind == "broadcast" else self.common_shape(shapes, "checked" in op.attrs)
        )
        self.pending[result] = op
        too_large = sum(1 for _ in self.tree(result)) > MOST_FUSED
        if result in self.needs_memory or too_large or self.uses[result] > 1 and not self.is_light(result):
            self.realise(result)

    def realise(self, value: Value) -> None:
        """Give an expression memory of its own."""
        shape, op = self.shapes[value], self.pending[value]
        if self.aliases.of(value) in self.sensitive and op.kind == "map" and not is_contiguous(value, self.contiguous):
            operands = [Constant(value.dtype), *self.leaves(value)]
            [memory] = self.foreign(_empty_like_result, operands, [value.type], Role.COMPUTES)
        else:
            memory = self.alloc(shape, value.dtype)
        self.scatter(memory, value, shape, "store")
        del self.pending[value]
        self.replaced[value] = memory

    def protect(self, op: Op, consumed: Value | None = None) -> None:
        """Evaluate the expressions that are still wanted, and whose operands `op` may overwrite."""
        inner = list(within(op))
        unknown = any(o.kind == "call" or o.kind == "foreign" and o.attrs["role"] is Role.MOVES for o in inner)
        changed = {self.aliases.of(target) for o in inner for target in writes(o) if target.is_array}
        if not (unknown or changed):
            return

        def endangered(value: Value) -> bool:
            return any(unknown or self.aliases.of(leaf) in changed for leaf in self.leaves(value))

        wanted = [value for value in self.pending if self.uses[value] > (value is consumed)]
        if consumed in self.pending and any(self.overlaps(leaf, op) for leaf in self.leaves(consumed)):
            wanted.append(consumed)
        for value in wanted:
            # A copy was made to be kept; storing that alone leaves the rest free to fuse.
            for node in [n for n in self.tree(value) if n in self.pending and self.pending[n].kind == "copy"] + [value]:
                if node in self.pending and endangered(node):
                    self.realise(node)

    def overlaps(self, leaf: Value, write: Op) -> bool:
        """Whether an element of `leaf` may be written before it is read."""
        same_elements = leaf is write.args[0] and not write.attrs.get("sums")
        return self.aliases.of(leaf) is self.aliases.of(write.args[0]) and not same_elements

    def write(self, op: Op) -> None:
        target, value = op.args
        self.protect(op, value)
        shape = self.shape(target)
        if value.is_array:
            if op.attrs.get("sums"):
                shape = self.common_shape([shape, self.shape(value)], False)
            for length, wanted in zip(self.shape(value)[::-1], shape[::-1]) if "checked" in op.attrs else ():
                self.require_fit(length, wanted)
            if value not in self.pending and self.overlaps(value, op):
                copy = self.alloc(self.shape(value), value.dtype)
                self.scatter(copy, value, self.shape(value), "store")
                value = copy
        self.scatter(target, value, shape, "store" if op.kind == "assign" else "increment")

    def spread(self, array: Value, shape: list[Value], streams: list[Value]) -> Value:
        """An array broadcast to a shape. It joins `streams` unless it plainly has one column."""
        view, source = self.broadcast(array, shape), self.replaced.get(array, array).op
        column = source and (
            source.kind == "reshape"
            and is_constant(source.args[-1], 1)
            or source.kind == "view"
            and _ends_in_new_axis(source)
        )
        streams += [view] if array.ndim and not column else []
        return view

    def access(self, view: Value) -> dict[str, Any]:
        return {"inside": tuple(range(view.ndim)), "unit": view in self.unit}

    def elements(self, value: Value, shape: list[Value], streams: list[Value]) -> Callable[[Index], Value]:
        """Emit what can be done before the loops, and give the function that emits one element."""
        views = {leaf: self.spread(leaf, shape, streams) for leaf in self.leaves(value)}
        nodes = [(node, self.pending.get(node)) for node in self.tree(value)]

        def element(index: Index) -> Value:
            found: dict[Value, Value] = {}
            for node, op in nodes:
                if op is None:
                    found[node] = self.load(views[node], index, **self.access(views[node]))
                elif op.kind == "map":
                    attrs = {key: setting for key, setting in op.attrs.items() if key not in ("name", "checked")}
                    attrs["fused"] = True
                    found[node] = self.map(op.name, *(found.get(a, a) for a in op.args), dtype=node.dtype, **attrs)
                else:
                    found[node] = found.get(op.args[0], op.args[0])
            return found.get(value, value)

        return element

    def nest(
        self,
        shape: Index,
        carried: list[Value],
        body: Callable[..., list[Value]],
        streams: Index | None,
        index: Index = (),
    ) -> list[Value]:
        """Loop over a shape. The innermost loop has a version, which vectorises, for `streams` of adjacent elements."""
        if len(index) == len(shape):
            return body(index, *carried)

        def loop(unit: bool) -> list[Value]:
            self.unit = set(streams or ()) if unit else set()
            inner = lambda k, *values: self.nest(shape, list(values), body, streams, (*index, k))
            return self.count(shape[len(index)], carried, inner, bounded=unit, fused=True)

        if len(index) < len(shape) - 1 or streams is None:
            return loop(False)
        adjacent = [self.map("equal", self.emit("stride", [view], INT, axis=view.ndim - 1), 1) for view in streams]
        return self.branch(self.all(adjacent), lambda: loop(True), lambda: loop(False))

    def scatter(self, target: Value, value: Value, shape: list[Value], kind: str) -> None:
        streams: list[Value] = []
        element, view = self.elements(value, shape, streams), self.spread(target, shape, streams)
        reorder = kind == "increment" and view not in streams

        def put(index: Index) -> list[Value]:
            return self.op(kind, [view, *index, element(index)], reorder=reorder, **self.access(view)).results

        self.nest(shape, [], put, streams)

    def reduce(self, op: Op) -> Value:
        [array], axes, dtype = op.args, op.attrs["axes"], op.result.dtype
        shape, name = self.shape(array), _COMBINE[op.name]
        streams: list[Value] = []
        element = self.elements(array, shape, streams)
        # Summed one by one, float32 would lose far more than NumPy's pairwise sum does.
        wide = np.result_type(dtype, np.float64) if op.name == "sum" and dtype.kind in "fc" else dtype
        start = scalar(_neutral(op.name, wide), wide)
        kept = [axis for axis in range(array.ndim) if axis not in axes]

        along = streams if array.ndim - 1 in axes else []

        def fold(outer: Index) -> Value:
            def step(inner: Index, total: Value) -> list[Value]:
                place = dict(zip([*kept, *axes], [*outer, *inner]))
                term = self.cast(element([place[axis] for axis in range(array.ndim)]), wide)
                return [self.map(name, total, term, reorder=True)]

            return self.cast(self.nest([shape[axis] for axis in axes], [start], step, along)[0], dtype)

        if op.result.is_scalar:
            return fold(())
        lengths, inside = [shape[axis] for axis in kept], tuple(range(len(kept)))
        out = self.alloc(lengths, dtype)
        if array.ndim - 1 in axes or wide != dtype:
            put = lambda index: self.op("store", [out, *index, fold(index)], inside=inside).results
            self.nest(lengths, [], put, None)
        else:

            def update(index: Index) -> list[Value]:
                place = [index[axis] for axis in kept]
                combined = self.map(name, self.load(out, place, inside=inside), element(index))
                return self.op("store", [out, *place, combined], inside=inside).results

            self.scatter(out, start, lengths, "store")
            self.nest(shape, [], update, streams)
        if not op.attrs.get("keepdims"):
            return out
        full = [integer(1) if axis in axes else length for axis, length in enumerate(shape)]
        return self.emit("reshape", [out, *full], Array(dtype, array.ndim), view=True)


def _neutral(name: str, dtype: np.dtype[Any]) -> Any:
    if name == "sum" or dtype.kind == "b":
        return name == "min"
    low, high = (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if name == "max" else high
