"""Widens the operations of a loop's body, so that each does the work of several iterations, one in each lane.

    %k: i64 = dim %x                   %k: i64 = dim %x                     uniform: emitted once
    %a: f64 = load %x, %i        =>    %a: <4 x f64> = load %x, %i          consecutive elements
    %b: f64 = sin %a                   %b: <4 x f64> = sin %a               has a vector form
    store %y, %j, %b                   store %y, %j.0, %b.0  (four times)   scalarized: once for each lane

An array or a stack that is private to an iteration gains a last axis, which runs over the lanes.
"""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from adjoint.ir.builder import Builder, integer
from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import AnyOp, Block, Constant, Op, Value
from adjoint.ir.operations import (
    Access,
    Alloc,
    AnyLane,
    ComplexPart,
    Diagonal,
    Dim,
    ElementWrite,
    If,
    Increment,
    ItemTransfer,
    Loop,
    Map,
    NewStack,
    Shuffle,
    Subscript,
    Transpose,
    View,
)
from adjoint.ir.rewrite import clone_op, operands, within
from adjoint.ir.types import BOOL, Array, Scalar, Stack, Type, Vector, lanes_of
from adjoint.passes.loops.dependence import NotVectorizable
from adjoint.passes.loops.failures import is_check
from adjoint.passes.loops.predication import is_guard

# A scalar, or the element at one place of a vector.
Pick = tuple[Value, int]


def shuffle(builder: Builder, picks: Sequence[Pick]) -> Value:
    """The vector of some elements, or the scalar if there is only one."""
    sources = list(dict.fromkeys(value for value, _ in picks))
    if list(picks) == [(sources[0], k) for k in range(lanes_of(sources[0].type))]:
        return sources[0]
    type = Vector(sources[0].dtype, len(picks)) if len(picks) > 1 else Scalar(sources[0].dtype)
    if len(sources) == 1 and isinstance(sources[0], Constant):
        return Constant(sources[0].value, type)
    return builder.append(Shuffle(sources, picks=tuple((sources.index(value), k) for value, k in picks)), type).result


def reduce_lanes(builder: Builder, name: Name, vector: Value) -> Value:
    """Reduce a vector to a scalar, in a fixed order."""
    while (count := lanes_of(vector.type)) > 1:
        low, high = (shuffle(builder, [(vector, k + at) for k in range(count // 2)]) for at in (0, count // 2))
        vector = builder.append(Map([low, high], name=name), low.type).result
    return vector


class Widener(Builder):
    """Emits the body of a vector loop, and knows what stands there for each value of the scalar body."""

    def __init__(self, width: int, descending: bool, varying: Collection[Value], local: Collection[Value]) -> None:
        """`local` are the arrays and stacks that each iteration makes for itself."""
        super().__init__()
        self.width, self.varying, self.local = width, varying, local
        self.private = {value for value in local if value in varying}
        # The lane at each place of a vector, and the reverse. A loop that counts down tends to go down in memory too.
        self.places = list(range(width))[:: -1 if descending else 1]
        # The operations that are emitted for each lane although they have a vector form.
        self.scalarized: set[Op] = set()
        # The accesses whose lanes touch consecutive elements, with the direction: 1 or -1.
        self.consecutive: dict[Access, int] = {}
        # The new form of each value: one for all lanes, a vector, or a scalar for each lane.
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
        raise NotVectorizable

    def lane(self, value: Value, lane: int) -> Value:
        """What a value is in one lane."""
        if value not in self.varying or value in self.private:
            return self.shared.get(value, value)
        if (value, lane) not in self.scalars:
            self.scalars[value, lane] = shuffle(self, [(self.vectors[value], self.places[lane])])
        return self.scalars[value, lane]

    def vector(self, value: Value) -> Value:
        """What a number is in all lanes; or private memory, with its axis of lanes."""
        if value in self.private:
            return self.shared[value]
        if not value.is_scalar:
            if not isinstance(value, Constant):
                raise NotVectorizable
            return Constant(None, self.widened(value.type))
        if value not in self.vectors:
            self.widened(value.type)
            self.vectors[value] = shuffle(self, [(self.lane(value, lane), 0) for lane in self.places])
        return self.vectors[value]

    def define(self, value: Value, new: Value) -> Value:
        (self.vectors if value in self.varying and value.is_scalar else self.shared)[value] = new
        return new

    def counterpart(self, value: Value) -> Value:
        """Make the parameter or result that stands for one of the scalar body. It is wide if that one varies."""
        if value in self.varying and not value.is_scalar and value not in self.private:
            raise NotVectorizable
        return self.define(value, Value(self.widened(value.type) if value in self.varying else value.type, value.name))

    def passed(self, value: Value, to: Value) -> Value:
        """A value in the form of the parameter or result to which a region passes it."""
        return self.vector(value) if to in self.varying else self.lane(value, 0)

    def sum(self, vectors: list[Value]) -> Value:
        return functools.reduce(
            lambda a, b: self.append(Map([a, b], name="add", contract=True), a.type).result, vectors
        )

    def widen(self, op: Op) -> None:
        """Emit an operation for all lanes."""
        self.position = op.position
        if op in self.scalarized or is_guard(op):
            self._scalarize(op)
        elif is_check(op) and op.condition in self.varying:
            any_fails = self.append(AnyLane([self.vector(op.condition)]), BOOL).result
            self.append(If([any_fails], blocks=clone_op(op, {}).blocks))
        elif isinstance(op, If | Loop):
            self._region(op)
        elif self._is_uniform(op):
            self.keep(clone_op(op, self.shared))
        elif not self._on_vectors(op):
            self._scalarize(op)

    def _is_uniform(self, op: Op) -> bool:
        # The contents of an array may vary between lanes, but its shape does not.
        inputs = () if isinstance(op, Dim) else op.args
        varies = any(value in self.varying for value in (*inputs, *op.results))
        return not varies and all(target in self.local for target in op.writes())

    def _scalarize(self, op: Op) -> None:
        for lane in range(self.width):
            self.emit_lane(op, lane)

    def emit_lane(self, op: Op, lane: int) -> None:
        """Emit an operation for one lane."""
        self.position = op.position
        mapping = {value: self.lane(value, lane) for value in operands(op)}
        expanded = {mapping[value] for value in mapping if value in self.private}
        copy = clone_op(op, mapping)
        if any(t in self.local and t not in self.private for inner in within(op) for t in inner.writes()):
            raise NotVectorizable
        for inner in within(copy):
            if isinstance(inner, Access) and inner.array in expanded:
                self._add_lane_axis(inner, self.places[lane])
            elif isinstance(inner, Loop | Alloc | NewStack):
                raise NotVectorizable
            elif not isinstance(inner, Dim) and expanded.intersection(inner.args):
                raise NotVectorizable
        self.keep(copy)
        for result, new in zip(op.results, copy.results):
            if result in self.varying:
                self.scalars[result, lane] = new
            else:
                self.shared[result] = new

    def _add_lane_axis(self, access: Access, place: int) -> None:
        axis = access.array.ndim - 1
        access.args.insert(1 + axis, integer(place))
        access.in_bounds, access.unit_axis = (*access.in_bounds, axis), axis

    def _region(self, op: If | Loop) -> None:
        """All lanes go through a branch or a loop together, so what controls it must be uniform."""
        controls = [*op.bounds, op.begins] if isinstance(op, Loop) else [op.condition]
        if any(value in self.varying for value in controls) or isinstance(op, Loop) and op.continues in self.varying:
            raise NotVectorizable
        args, receivers = [self.lane(control, 0) for control in controls], op.results
        if isinstance(op, Loop):
            args += map(self.passed, op.carried, op.params)
            receivers = [op.continues, *op.params]
        blocks = [Block() for _ in op.blocks]
        for old, new in zip(op.blocks, blocks):
            with self.scope(new):
                new.params = list(map(self.counterpart, old.params))
                for inner in old.ops:
                    self.widen(inner)
                new.yields = list(map(self.passed, old.yields, receivers))
        self.keep(op.with_operands(args, map(self.counterpart, op.results), blocks))

    def _on_vectors(self, op: Op) -> bool:
        """Emit the vector form of an operation, and say whether it has one."""
        if isinstance(op, Access):
            return self._access(op)
        if isinstance(op, Map):
            if op.checks_overflow or op.name == "int" or any(v.dtype.kind == "c" for v in (*op.args, op.result)):
                return False
            self._again(op, list(map(self.vector, op.args)))
        elif isinstance(op, NewStack | ItemTransfer) and (op.args or op.results)[0] in self.private:
            self._again(op, list(map(self.vector, op.args)))
        elif op.results and op.result in self.private:
            self._expand(op)
        else:
            return False
        return True

    def _again(self, op: AnyOp, args: list[Value]) -> AnyOp:
        return self.append(op.with_operands(args, map(self.counterpart, op.results)))

    def _expand(self, op: Op) -> None:
        """Make, or view, a private array with its axis of lanes."""
        if any(arg.is_scalar and arg in self.varying for arg in op.args) or isinstance(op, ComplexPart | Diagonal):
            raise NotVectorizable
        assert isinstance(op, Alloc | View)
        args = [self.lane(arg, 0) for arg in op.args]
        if isinstance(op, Transpose):
            self._again(op, args).axes = (*op.axes, op.result.ndim)
        else:
            self._again(op, args if isinstance(op, Subscript) else [*args, integer(self.width)])

    def _access(self, op: Access) -> bool:
        if op.array.dtype.kind == "c":
            return False
        has_uniform_index = not any(value in self.varying for value in op.index)
        if op.array in self.private and has_uniform_index:
            args = [self.shared[op.array], *(self.lane(value, 0) for value in op.index)]
            items = [self.vector(op.item)] if isinstance(op, ElementWrite) else []
            self._add_lane_axis(self._again(op, args + items), 0)
        elif op in self.consecutive and isinstance(op, ElementWrite):
            self.write_vector(op, self.vector(op.item))
        elif op in self.consecutive:
            loaded = self.append(op.with_operands(self._lowest(op)), self.widened(op.result.type)).result
            self.define(op.result, self._in_memory_order(op, loaded))
        elif isinstance(op, Increment) and has_uniform_index and op.array not in self.varying:
            total = reduce_lanes(self, "add", self.vector(op.item))
            self.append(op.with_operands([*(self.lane(arg, 0) for arg in (op.array, *op.index)), total]))
        else:
            return False
        return True

    def write_vector(self, write: ElementWrite, vector: Value) -> None:
        """Store or add a vector where the lanes of a write to consecutive elements would."""
        self.append(write.with_operands([*self._lowest(write), self._in_memory_order(write, vector)]))

    def _lowest(self, access: Access) -> list[Value]:
        """The array and the index of the lane that comes first in memory."""
        lane = 0 if self.consecutive[access] > 0 else self.width - 1
        return [self.lane(value, lane) for value in (access.array, *access.index)]

    def _in_memory_order(self, access: Access, vector: Value) -> Value:
        return shuffle(self, [(vector, k) for k in self.places[:: self.consecutive[access]]])
