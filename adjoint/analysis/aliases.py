"""Alias classes: which arrays, stacks and objects may share memory, and what can happen to that memory."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Container, Iterable

from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.operations import (
    Alloc,
    Box,
    BulkTransfer,
    Copy,
    Detach,
    DynamicCall,
    Foreign,
    Map,
    Pop,
    Primitive,
    Push,
    Reduce,
    Reshape,
    Role,
    StackCopy,
    Subscript,
    SumTo,
    Unbox,
    View,
    Viewable,
)
from adjoint.ir.types import OBJECT


def is_memory(value: Value) -> bool:
    return not value.is_scalar and not isinstance(value, Constant)


class Aliases:
    """Classes are named by one of their members. `world` is all that dynamic operations can reach."""

    def __init__(
        self, function: Function, groups: Iterable[Iterable[Value]] = (), exposed: Iterable[Value] = ()
    ) -> None:
        self._parent: dict[Value, Value] = {}
        self._world = Value(OBJECT, "world")
        ops = list(function.walk())
        self.has_dynamic = any(isinstance(op, DynamicCall) or isinstance(op, Foreign) and op.dynamic for op in ops)
        merged, boxed = [], []
        for group in map(list, groups):
            self._unite(group)
            merged += group
        self._unite(
            [self._world, *exposed, *(param for param in function.params if param.type == OBJECT and self.has_dynamic)]
        )
        for op in ops:
            for group in self._groups(op):
                self._unite(group)
                merged += () if isinstance(op, View) else group
            if isinstance(op, Box | Unbox):
                boxed += [value for value in (*op.args, op.result) if value.type != OBJECT and is_memory(value)]
        if self.has_dynamic:
            changed = {self.of(target) for op in ops for target in op.writes() if target.is_array}
            self._unite([self._world, *(param for param in function.params if self.of(param) in changed)])
        self.world = self.of(self._world)
        self.writes: dict[Value, list[Op]] = defaultdict(list)
        for op in ops:
            for target in {self.of(target) for target in op.writes() if target.is_array}:
                self.writes[target].append(op)
        # Classes that Python objects hold; their shadows are found through a table.
        self.boxed = {self.of(value) for value in boxed} | {self.world}
        # Those of them whose arrays Python may have made, and so may have made read-only.
        self.unboxed = {self.of(op.result) for op in ops if isinstance(op, Unbox)} | {self.world}
        # Classes with members that are not plain views of one allocation.
        self.merged = {self.of(value) for value in merged} | self.boxed
        # Classes in which the strides decide whether a reshape is a view.
        reshapes = (op for op in ops if isinstance(op, Viewable | Reshape))
        self.reshaped = {
            self.of(op.array) for op in reshapes if isinstance(op, Viewable) or not is_contiguous(op.array)
        }

    def include(self, block: Block) -> None:
        """Learn the classes of the values in a copy of one of the function's blocks. Classes keep their names."""
        ops = list(block.walk())
        # A view that the copy uses may have been moved out of it.
        pending = [arg for op in ops for arg in op.args]
        for value in pending:
            if isinstance(value.op, View):
                ops.append(value.op)
                pending.append(value.op.array)
        for op in ops:
            for group in self._groups(op):
                self._unite(sorted(map(self.of, filter(is_memory, group)), key=lambda value: value.serial))

    def _groups(self, op: Op) -> Iterable[list[Value]]:
        """The sets of values that may share memory because of an operation."""
        match op:
            case DynamicCall():
                yield [self._world, *op.args, *op.results]
            case Foreign(dynamic=True):
                # The hidden code of a rule. Its typed results are new memory.
                yield [self._world, *(value for value in (*op.args, *op.results) if value.type == OBJECT)]
            case Foreign(role=Role.MOVES | Role.SHADOWS):
                yield [*op.args, *op.results]
            case View():
                yield [op.array, op.result]
            case Box() | Unbox(at_entry=False):
                yield [op.value, op.result]
            case Pop() | StackCopy() | BulkTransfer():
                yield [op.stack, op.result]
            case Push():
                yield [op.stack, op.item]
            case _:
                yield from map(list, op.flows())

    def _unite(self, values: Iterable[Value]) -> None:
        roots = [self.of(value) for value in values if is_memory(value)]
        for root in roots[1:]:
            if root is not roots[0]:
                self._parent[root] = roots[0]

    def of(self, value: Value) -> Value:
        """A value's class. A scalar is alone in its own."""
        root = value
        while root in self._parent:
            root = self._parent[root]
        if root is not value:
            self._parent[value] = root
        return root

    def is_written(self, value: Value) -> bool:
        return bool(self.writes.get(self.of(value))) or self.of(value) is self.world


def root_of(value: Value) -> Value:
    """The array of which this one is a view, as far as one can tell without following branches."""
    while isinstance(value.op, View) and value.op.array.is_array and not isinstance(value.op, Detach):
        value = value.op.array
    return value


def is_contiguous(value: Value, known: Container[Value] = ()) -> bool:
    """Whether an array is surely in C order, on both back ends, given that those `known` are."""
    if not value.ndim or value in known:
        return True
    match op := value.op:
        case Subscript():
            first, *rest = list(itertools.dropwhile(lambda entry: entry in ("i", None), op.pattern)) or [None]
            steps = isinstance(first, tuple) and first[2]
            whole_rows = all(entry in (None, (False, False, False)) for entry in rest)
            return whole_rows and not steps and is_contiguous(op.array, known)
        case Map() if value.ndim > 1:
            return all(is_contiguous(arg, known) for arg in op.args)
        case Reshape():
            return is_contiguous(op.array, known)
        case Alloc() | Copy(keeps_strides=False) | Primitive(name="rolled"):
            return True
        case Primitive(name="matmul" | "scaled_matmul"):
            return value.ndim == 2
    return value.ndim == 1 and isinstance(op, Map | Reduce | SumTo)
