"""Activity analysis: a value is active if it depends on an input (varied) and an output depends on it (useful)."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator

from adjoint.analysis.aliases import Aliases, root_of
from adjoint.ir.nodes import Constant, Function, Op, Value
from adjoint.ir.operations import Box, Broadcast, Call, Detach, Effect, Foreign, Map, Pop, Role, Unbox
from adjoint.ir.types import OBJECT, differentiable
from adjoint.primitives.registry import partials_of


class Activity:
    """Which values of a function are varied, useful and active. All members of an alias class have one activity."""

    def __init__(self, function: Function, aliases: Aliases, inputs: Iterable[Value], outputs: Iterable[Value]) -> None:
        self.aliases = aliases
        forward: dict[Value, list[Value]] = defaultdict(list)
        backward: dict[Value, list[Value]] = defaultdict(list)
        for op in function.walk():
            for source, target in self.dependences(op):
                if not isinstance(source, Constant) and differentiable(source.type) and differentiable(target.type):
                    forward[aliases.of(source)].append(aliases.of(target))
                    backward[aliases.of(target)].append(aliases.of(source))
        inputs = list(inputs)
        self._varied = closure(map(aliases.of, inputs), forward)
        self._certain = self._find_certain(function, inputs)
        self._useful = closure(map(aliases.of, [*outputs, aliases.world]), backward)
        self._backward = backward

    def toward(self, outputs: Iterable[Value]) -> Activity:
        """The same inputs' activity for these outputs alone."""
        other = copy.copy(self)
        other._useful = closure(map(self.aliases.of, outputs), self._backward)
        return other

    def dependences(self, op: Op) -> Iterator[tuple[Value, Value]]:
        """The pairs (source, target) between which an operation may carry a derivative."""
        match op:
            case Map():
                partials = partials_of(op)
                flat = partials and not any(partials) and not (op.name == "sign" and op.result.dtype.kind == "c")
                yield from ((arg, op.result) for arg in op.args if not flat)
            case Foreign():
                yield from ((op.args[place], result) for place in op.sources for result in op.results)
                if op.role in (Role.COMPUTES, Role.FORMATS):
                    # The world's objects that get here are random generators.
                    shielded = self.aliases.world if op.role is Role.COMPUTES else None
                    sources = [arg for arg in op.args if arg.type != OBJECT or self.aliases.of(arg) is not shielded]
                    yield from ((source, result) for source in sources for result in op.results)
            case Pop():
                yield op.stack, op.result
            case Op(effect=Effect.WRITE):
                yield op.args[-1], op.args[0]
            case Op(effect=Effect.READ) | Box() | Broadcast() | Unbox(at_entry=False):
                yield from ((arg, result) for arg in op.args for result in op.results)
            case _:
                yield from op.flows()

    def _find_certain(self, function: Function, inputs: list[Value]) -> set[Value]:
        """The allocations that get varied values from this function itself, not only from the world."""
        found = set(inputs)
        for op in function.walk():
            for source, target in self.dependences(op):
                if target.is_array and not isinstance(op, Box | Unbox) and self.is_varied(source):
                    found.add(root_of(target))
        merged = any(value.op is None or value.op.blocks for value in found if value.is_array and value not in inputs)
        return found | {root_of(value) for op in function.walk() for value in op.results} if merged else found

    def is_certain(self, value: Value) -> bool:
        """False for an array that is varied only because a dynamic operation might write to it."""
        root = root_of(value)
        if isinstance(root.op, Detach):
            return self.is_certain(root.op.array)
        return not value.is_array or root in self._certain or isinstance(root.op, Pop | Call)

    def is_varied(self, value: Value) -> bool:
        return differentiable(value.type) and self.aliases.of(value) in self._varied

    def is_useful(self, value: Value) -> bool:
        return differentiable(value.type) and self.aliases.of(value) in self._useful

    def __call__(self, value: Value) -> bool:
        return self.is_varied(value) and self.aliases.of(value) in self._useful


def closure(start: Iterable[Value], edges: dict[Value, list[Value]]) -> set[Value]:
    """The values that can be reached from `start`."""
    found = set(start)
    pending = list(found)
    while pending:
        for value in edges.get(pending.pop(), ()):
            if value not in found:
                found.add(value)
                pending.append(value)
    return found
