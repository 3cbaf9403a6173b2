"""Writes the operations of several trips at once: each trip is a lane.

An operation is emitted once if it is the same for all lanes, as one on vectors if it has such a form, and otherwise
once for each lane. Memory that is private to a trip gains a last axis, which runs over the lanes.
"""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from adjoint.ir.builder import Builder, integer
from adjoint.ir.kinds import Effect, effect, writes
from adjoint.ir.nodes import Block, Constant, Op, Value
from adjoint.ir.rewrite import clone_op, operands, within
from adjoint.ir.types import BOOL, Array, Scalar, Stack, Type, Vector, lanes_of
from adjoint.passes.loops.dependence import Unfit
from adjoint.passes.loops.hoisting import ACCESSES, indices
from adjoint.passes.loops.predication import is_check

# A scalar, or the element at one place of a vector.
Pick = tuple[Value, int]


def shuffle(builder: Builder, picks: Sequence[Pick]) -> Value:
    sources = list(dict.fromkeys(value for value, _ in picks))
    if list(picks) == [(sources[0], k) for k in range(lanes_of(sources[0].type))]:
        return sources[0]
    type = Vector(sources[0].dtype, len(picks)) if len(picks) > 1 else Scalar(sources[0].dtype)
    if len(sources) == 1 and isinstance(sources[0], Constant):
        return Constant(sources[0].value, type)
    return builder.emit("shuffle", sources, type, picks=tuple((sources.index(value), k) for value, k in picks))


def combine(builder: Builder, name: str, vector: Value) -> Value:
    """The lanes of a vector, reduced in an order that is fixed."""
    while (count := lanes_of(vector.type)) > 1:
        low, high = (shuffle(builder, [(vector, k + at) for k in range(count // 2)]) for at in (0, count // 2))
        vector = builder.emit("map", [low, high], low.type, name=name)
    return vector


class Lanes(Builder):
    def __init__(self, width: int, descending: bool, varying: Collection[Value], local: Collection[Value]) -> None:
        """`local` are the arrays and stacks that each trip makes for itself."""
        super().__init__()
        self.width, self.varying, self.local = width, varying, local
        self.private = {value for value in local if value in varying}
        # The lane at each place of a vector, and the reverse. A loop that counts down tends to go down in memory too.
        self.places = list(range(width))[:: -1 if descending else 1]
        # What is done for each lane although it need not be, and the direction of accesses to adjacent elements.
        self.apart: set[Op] = set()
        self.adjacent: dict[Op, int] = {}
        self.shared: dict[Value, Value] = {}
        self.vectors: ChainMap[Value, Value] = ChainMap()
        self.scalars: ChainMap[tuple[Value, int], Value] = ChainMap()

    @contextmanager
    def scope(self, block: Block) -> Iterator[None]:
        outer = self.vectors, self.scalars
        self.vectors, self.scalars = self.vectors.new_child(), self.scalars.new_child()
        with self.inside(block):
            yield
        self.vectors, self.scalars = outer

    def widened(self, type: Type) -> Type:
        match type:
            case Scalar(dtype) if dtype.kind != "c":
                return Vector(dtype, self.width)
            case Array(dtype, ndim):
                return Array(dtype, ndim + 1)
            case Stack(item):
                return Stack(self.widened(item))
        raise Unfit

    def lane(self, value: Value, lane: int) -> Value:
        if value not in self.varying or value in self.private:
            return self.shared.get(value, value)
        if (value, lane) not in self.scalars:
            self.scalars[value, lane] = shuffle(self, [(self.vectors[value], self.places[lane])])
        return self.scalars[value, lane]

    def vector(self, value: Value) -> Value:
        """A number for all lanes; or private memory, with its axis of lanes."""
        if value in self.private:
            return self.shared[value]
        if not value.is_scalar:
            if not isinstance(value, Constant):
                raise Unfit
            return Constant(None, self.widened(value.type))
        if value not in self.vectors:
            self.widened(value.type)
            self.vectors[value] = shuffle(self, [(self.lane(value, lane), 0) for lane in self.places])
        return self.vectors[value]

    def define(self, value: Value, new: Value) -> Value:
        (self.vectors if value in self.varying and value.is_scalar else self.shared)[value] = new
        return new

    def passed(self, value: Value, to: Value) -> Value:
        """A value in the form that another one has, to which a region passes it."""
        return self.vector(value) if to in self.varying else self.lane(value, 0)

    def sum(self, vectors: list[Value]) -> Value:
        return functools.reduce(lambda a, b: self.emit("map", [a, b], a.type, name="add", contract=True), vectors)

    def twin(self, value: Value) -> Value:
        if value in self.varying and not value.is_scalar and value not in self.private:
            raise Unfit
        return self.define(value, Value(self.widened(value.type) if value in self.varying else value.type, value.name))

    def write(self, op: Op) -> None:
        self.position = op.position
        if op in self.apart or "guard" in op.attrs:
            for lane in range(self.width):
                self.write_lane(op, lane)
        elif is_check(op) and op.args[0] in self.varying:
            self.op("if", [self.emit("any", [self.vector(op.args[0])], BOOL)], blocks=clone_op(op, {}).blocks)
        elif op.blocks:
            self._region(op)
        elif self._is_uniform(op):
            self.block.ops.append(clone_op(op, self.shared))
        elif not self._on_vectors(op):
            for lane in range(self.width):
                self.write_lane(op, lane)

    def _is_uniform(self, op: Op) -> bool:
        varies = any(value in self.varying for value in (*op.args[op.kind == "dim" :], *op.results))
        return not varies and all(target in self.local for target in writes(op))

    def write_lane(self, op: Op, lane: int) -> None:
        self.position = op.position
        mapping = {value: self.lane(value, lane) for value in operands(op)}
        expanded = {mapping[value] for value in mapping if value in self.private}
        copy = clone_op(op, mapping)
        if any(t in self.local and t not in self.private for inner in within(op) for t in writes(inner)):
            raise Unfit
        for inner in within(copy):
            if inner.kind in ACCESSES and inner.args[0] in expanded:
                self._add_lane_axis(inner, self.places[lane])
            elif inner.kind in ("loop", "alloc", "stack") or inner.kind != "dim" and expanded.intersection(inner.args):
                raise Unfit
        self.block.ops.append(copy)
        for result, new in zip(op.results, copy.results):
            if result in self.varying:
                self.scalars[result, lane] = new
            else:
                self.shared[result] = new

    def _add_lane_axis(self, access: Op, place: int) -> None:
        axis = access.args[0].ndim - 1
        access.args.insert(1 + axis, integer(place))
        access.attrs.update(inside=(*access.attrs.get("inside", ()), axis), unit=axis)

    def _region(self, op: Op) -> None:
        """All lanes go through a branch or a loop together."""
        controls = [*op.args[:4], op.blocks[0].yields[0]] if op.kind == "loop" else op.args
        if any(value in self.varying for value in controls):
            raise Unfit
        receivers = [op.blocks[0].yields[0], *op.blocks[0].params[1:]] if op.kind == "loop" else op.results
        args = [self.lane(arg, 0) for arg in op.args[:4]] + list(map(self.passed, op.args[4:], receivers[1:]))
        blocks = [Block() for _ in op.blocks]
        for old, new in zip(op.blocks, blocks):
            with self.scope(new):
                new.params = list(map(self.twin, old.params))
                for inner in old.ops:
                    self.write(inner)
                new.yields = list(map(self.passed, old.yields, receivers))
        self.position = op.position
        region = self.op(op.kind, args, blocks=blocks, **op.attrs)
        for result in op.results:
            region.add_result(self.twin(result))

    def _on_vectors(self, op: Op) -> bool:
        if op.kind in ACCESSES:
            return self._access(op)
        if op.kind == "map":
            if op.attrs.get("exact") or op.name == "int" or any(v.dtype.kind == "c" for v in (*op.args, op.result)):
                return False
            self._repeat(op, list(map(self.vector, op.args)))
        elif op.kind in ("stack", "push", "pop") and (op.args or op.results)[0] in self.private:
            self._repeat(op, list(map(self.vector, op.args)))
        elif op.results and op.result in self.private:
            self._expand(op)
        else:
            return False
        return True

    def _repeat(self, op: Op, args: list[Value], **attrs: Any) -> Op:
        again = self.op(op.kind, args, **{**op.attrs, **attrs})
        for result in op.results:
            again.add_result(self.twin(result))
        return again

    def _expand(self, op: Op) -> None:
        if any(arg.is_scalar and arg in self.varying for arg in op.args) or op.kind in ("part", "diagonal"):
            raise Unfit
        assert op.kind == "alloc" or effect(op) is Effect.VIEW
        args = [self.lane(arg, 0) for arg in op.args]
        if op.kind == "transpose":
            self._repeat(op, args, axes=(*op.attrs["axes"], op.result.ndim))
        else:
            self._repeat(op, args if op.kind == "view" else [*args, integer(self.width)])

    def _access(self, op: Op) -> bool:
        array, index = op.args[0], indices(op)
        if array.dtype.kind == "c":
            return False
        still = not any(value in self.varying for value in index)
        if array in self.private and still:
            args = [self.shared[array], *(self.lane(value, 0) for value in index)]
            self._add_lane_axis(self._repeat(op, args + list(map(self.vector, op.args[len(args) :]))), 0)
        elif op in self.adjacent and op.kind == "load":
            loaded = self.emit("load", self._lowest(op), self.widened(op.result.type), **op.attrs)
            self.define(op.result, self._in_memory_order(op, loaded))
        elif op in self.adjacent:
            self.put(op, self.vector(op.args[-1]))
        elif op.kind == "increment" and still and array not in self.varying:
            total = combine(self, "add", self.vector(op.args[-1]))
            self.op("increment", [*(self.lane(arg, 0) for arg in op.args[:-1]), total], **op.attrs)
        else:
            return False
        return True

    def put(self, access: Op, vector: Value) -> None:
        """Store or add a vector where the lanes of an access to adjacent elements would."""
        self.op(access.kind, [*self._lowest(access), self._in_memory_order(access, vector)], **access.attrs)

    def _lowest(self, access: Op) -> list[Value]:
        lane = 0 if self.adjacent[access] > 0 else self.width - 1
        return [self.lane(value, lane) for value in (access.args[0], *indices(access))]

    def _in_memory_order(self, access: Op, vector: Value) -> Value:
        return shuffle(self, [(vector, k) for k in self.places[:: self.adjacent[access]]])
