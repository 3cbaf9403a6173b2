"""Alias classes: which arrays, stacks and objects may share memory, and what can happen to that memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from adjoint.ir.kinds import Effect, Role, effect, flows, writes
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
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
        self.has_dynamic = any(op.kind == "dynamic" or op.attrs.get("dynamic") for op in ops)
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
                merged += group if effect(op) is not Effect.VIEW else ()
            if op.kind in ("box", "unbox"):
                boxed += [value for value in (*op.args, op.result) if value.type != OBJECT and is_memory(value)]
        if self.has_dynamic:
            changed = {self.of(target) for op in ops for target in writes(op) if target.is_array}
            self._unite([self._world, *(param for param in function.params if self.of(param) in changed)])
        self.world = self.of(self._world)
        self.writes: dict[Value, list[Op]] = defaultdict(list)
        for op in ops:
            for target in {self.of(target) for target in writes(op) if target.is_array}:
                self.writes[target].append(op)
        # Classes that Python objects hold; their shadows are found through a table.
        self.boxed = {self.of(value) for value in boxed} | {self.world}
        # Those of them whose arrays Python may have made, and so may have made read-only.
        self.unboxed = {self.of(op.result) for op in ops if op.kind == "unbox"} | {self.world}
        # Classes with members that are not plain views of one allocation.
        self.merged = {self.of(value) for value in merged} | self.boxed
        # Classes in which the strides decide whether a reshape is a view.
        reshapes = (op for op in ops if op.kind == "viewable" or op.kind == "reshape" and not is_contiguous(op.args[0]))
        self.reshaped = {self.of(op.args[0]) for op in reshapes}

    def include(self, block: Block) -> None:
        """Learn the classes of the values in a copy of one of the function's blocks. Classes keep their names."""
        ops = list(block.walk())
        # A view that the copy uses may have been moved out of it.
        pending = [arg for op in ops for arg in op.args]
        for value in pending:
            if value.op and effect(value.op) is Effect.VIEW:
                ops.append(value.op)
                pending.append(value.op.args[0])
        for op in ops:
            for group in self._groups(op):
                self._unite(sorted(map(self.of, filter(is_memory, group)), key=lambda value: value.serial))

    def _groups(self, op: Op) -> Iterable[list[Value]]:
        if op.kind == "dynamic":
            yield [self._world, *op.args, *op.results]
        elif op.attrs.get("dynamic"):
            # The hidden code of a rule. Its typed results are new memory.
            yield [self._world, *(value for value in (*op.args, *op.results) if value.type == OBJECT)]
        elif op.kind == "foreign":
            if op.attrs["role"] in (Role.MOVES, Role.SHADOWS):
                yield [*op.args, *op.results]
        elif effect(op) is Effect.VIEW or op.kind in ("box", "unbox", "pop", "stack_copy", "reserve", "release"):
            if not op.attrs.get("entry"):
                yield [op.args[0], op.result]
        elif op.kind == "push":
            yield op.args
        else:
            yield from map(list, flows(op))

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
    while value.op and effect(value.op) is Effect.VIEW and value.op.args[0].is_array and value.op.kind != "detach":
        value = value.op.args[0]
    return value


def is_contiguous(value: Value, known: Iterable[Value] = ()) -> bool:
    """Whether an array is surely in C order, on both back ends, given that those `known` are."""
    op = value.op
    if op is None or not value.ndim:
        return not value.ndim or value in known
    if op.kind == "view":
        pattern = list(op.attrs["index"])
        while pattern and pattern[0] in ("i", None):
            pattern.pop(0)
        rows = all(entry in (None, (False, False, False)) for entry in pattern[1:]) and not (pattern and pattern[0][2])
        return rows and is_contiguous(op.args[0], known)
    if op.kind == "map" and value.ndim > 1:
        return all(is_contiguous(arg, known) for arg in op.args)
    if op.kind == "reshape":
        return is_contiguous(op.args[0], known)
    fresh = op.kind == "alloc" or op.kind == "copy" and not op.attrs.get("mirror")
    return fresh or value.ndim == 1 and op.kind in ("map", "reduce", "sum_to")
