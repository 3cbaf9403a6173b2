"""What the trips of a loop do to the arrays, stacks and objects that they share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from adjoint.ir.kinds import Effect, Role, effect, flows, reads, writes
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.rewrite import definitions
from adjoint.ir.types import OBJECT, Scalar, Stack, Type
from adjoint.primitives.definitions import role_of
from adjoint.runtime.arrays import operations as arrays
from adjoint.runtime.checks import attempt

Confinement = tuple[int, Value, Value | None]
_PUSHES, _POPS = ("push", "reserve"), ("pop", "release")


class Dependent(Exception):
    """The trips of a loop may depend on each other."""


class Use(Enum):
    READS = "reads elements, or lets the array itself be seen"
    ADDS = "only adds to elements"
    WRITES = "changes elements in any other way"


@dataclass(frozen=True, slots=True)
class Access:
    """A use of an array from outside the loop, or of those that come off a stack from outside it.

    On some axes it is confined: to the index `(axis, index, None)` or to the slice `(axis, start, stop)`.
    """

    base: Value
    use: Use
    confined: tuple[Confinement, ...] = ()


def _fails(block: Block) -> bool:
    return bool(block.ops) and block.ops[-1].kind == "raise"


def holds_stacks(stack: Value) -> bool:
    return isinstance(stack.type, Stack) and isinstance(stack.type.item, Stack)


def _keeps_no_state(function: Any) -> bool:
    """Whether what a function does depends on its arguments alone, and reaches nothing else."""
    module = str(getattr(function, "__module__", ""))
    is_error = isinstance(function, type) and issubclass(function, BaseException) and module == "builtins"
    stands_in = module.startswith((arrays.__name__, "adjoint.backends.llvm", "adjoint.passes"))
    return is_error or stands_in or role_of(function) is not None


class Accesses:
    """Memory that a trip makes for itself is left out."""

    def __init__(self, loop: Op) -> None:
        blocks = [function.body for function in Function("", loop.blocks[0]).reachable()]
        self.ops = [op for block in blocks for op in block.walk()]
        self.inner = {value for block in blocks for value in definitions(block)}
        self.sources: dict[Value, list[Value]] = defaultdict(list)
        for op in self.ops:
            for source, target in [(op.args[0], op.result)] if op.kind == "stack_copy" else flows(op):
                self.sources[target].append(source)
        self.pushes: dict[Type, list[Op]] = defaultdict(list)
        for op in self.ops:
            if op.kind == "push":
                self.pushes[op.args[1].type].append(op)
        self._roots: dict[Value, list[Value]] = {}
        self._plain: dict[Value, bool] = {}
        # The operations on each stack, whether from outside or not.
        self.stacks: dict[Value, list[Op]] = defaultdict(list)
        for op in self.ops:
            if op.kind not in ("call", "loop"):
                for stack in (arg for arg in op.args if isinstance(arg.type, Stack)):
                    for root in self.roots(stack):
                        self.stacks[root].append(op)
        self.pushed, self.popped, self.scratch = self._sort_stacks()
        failing = {op for block in blocks for inner in block.nested() if _fails(inner) for op in inner.walk()}
        self.found = list(dict.fromkeys(access for op in self.ops for access in self._accesses(op, op in failing)))

    def roots(self, stack: Value) -> list[Value]:
        """The stacks that a value may be. One that is popped must hold scalars, and has to be the trip's own."""
        if stack in self._roots:
            return self._roots[stack]
        found, seen = [stack], {stack}
        for value in found:
            earlier = list(self.sources[value])
            if value in self.inner and value.op and value.op.kind == "pop":
                holders = set(self.roots(value.op.args[0]))
                pushes = self.pushes[value.type]
                earlier += [op.args[1] for op in pushes if holders.intersection(self.roots(op.args[0]))]
            found += [source for source in dict.fromkeys(earlier) if source not in seen]
            seen.update(earlier)
        roots = [value for value in found if not self.sources[value] and not isinstance(value, Constant)]
        for root in self.inner.intersection(roots):
            is_simple = isinstance(root.type, Stack) and isinstance(root.type.item, Scalar)
            if not (root.op and (root.op.kind == "stack" or root.op.kind == "pop" and is_simple)):
                raise Dependent
        self._roots[stack] = roots
        return roots

    def _sort_stacks(self) -> tuple[list[Value], list[Value], list[Value]]:
        pushed, popped, scratch = list[Value](), list[Value](), list[Value]()
        for stack, ops in self.stacks.items():
            kinds = {op.kind for op in ops}
            if stack in self.inner:
                continue
            is_item = any(op.kind == "push" and op.args[1].type == stack.type for op in ops)
            if is_item or not kinds.issubset(_PUSHES + _POPS):
                raise Dependent
            (pushed if kinds.isdisjoint(_POPS) else popped if kinds.isdisjoint(_PUSHES) else scratch).append(stack)
        return pushed, popped, scratch

    def _accesses(self, op: Op, failing: bool) -> Iterator[Access]:
        if op.kind in ("load", "store", "increment"):
            use = {"load": Use.READS, "store": Use.WRITES, "increment": Use.ADDS}[op.kind]
            yield from self.trace(op.args[0], use, op.args[1 : 1 + op.args[0].ndim])
            return
        if op.kind == "call" or op.blocks:
            return
        if effect(op) is Effect.ANY and op.kind != "raise":
            # What is done on the way to an exception, such as making its message, is done at most once a chunk.
            harmless = failing and op.kind == "foreign" and op.attrs["role"] is not Role.SHADOWS
            if op.kind != "foreign" or not (harmless or self.has_no_effects(op)):
                raise Dependent
        for value in writes(op):
            yield from self.trace(value, Use.WRITES)
        for value in op.args if op.kind in ("push", "box") else reads(op):
            yield from self.trace(value, Use.READS)

    def has_no_effects(self, op: Op) -> bool:
        """Whether a foreign call may be made in any order: it gets no object, such as a random generator, but those
        that the trip has made in the same way."""
        args = op.args[getattr(op.args[0], "value", None) is attempt :]
        function = getattr(args[0], "value", None)
        stateless = op.attrs["role"] is Role.FORMATS or _keeps_no_state(function)
        return bool(op.attrs.get("pure")) or function is isinstance or stateless and all(map(self.is_plain, args))

    def is_plain(self, value: Value) -> bool:
        if isinstance(value, Constant):
            return "random" not in type(getattr(value.value, "__self__", value.value)).__module__
        op = value.op
        if value.type != OBJECT or op and op.kind == "box":
            return True
        if value not in self._plain:
            is_made = value in self.inner and op is not None and op.kind == "foreign"
            self._plain[value] = bool(is_made and op and self.has_no_effects(op) and all(map(self.is_plain, op.args)))
        return self._plain[value]

    def is_private(self, stack: Value) -> bool:
        """Whether all that a trip pushes on a stack is memory that the trip has made."""
        pushes = (op for op in self.stacks[stack] if op.kind == "push")
        return not any(access for op in pushes for access in self.trace(op.args[1], Use.READS))

    def trace(self, value: Value, use: Use, index: list[Value] | None = None) -> Iterator[Access]:
        """Follow an array, or an object that may hold one, back through views, branches and stacks."""
        pending, seen = [(value, index)], {value}
        while pending:
            value, index = pending.pop()
            if value.is_scalar or isinstance(value, Constant) or isinstance(value.type, Stack):
                continue
            confined: list[Confinement] = [(axis, at, None) for axis, at in enumerate(index or ())]
            while value in self.inner and value.op and effect(value.op) is Effect.VIEW and value.op.args[0].is_array:
                confined, value = _through(value.op, confined), value.op.args[0]
            if value not in self.inner:
                yield Access(value, use, tuple(confined))
                continue
            earlier, op = list(self.sources[value]), value.op
            if op and op.kind == "pop":
                for stack in self.roots(op.args[0]):
                    earlier += [push.args[1] for push in self.stacks[stack] if push.kind == "push"]
                    yield from [Access(stack, use)] * (stack in self.popped)
            elif op and (op.kind in ("box", "unbox") or op.kind == "foreign" and op.attrs["role"] is Role.MOVES):
                earlier += op.args
            pending += [(source, None) for source in earlier if source not in seen]
            seen.update(earlier)


def _through(view: Op, confined: list[Confinement]) -> list[Confinement]:
    """How an access is confined in an array, given how it is in a view of it."""
    if view.kind == "transpose":
        return [(view.attrs["axes"][axis], *rest) for axis, *rest in confined]  # type: ignore[misc]
    if view.kind != "view":
        return []
    found: list[Confinement] = []
    operands, ours, theirs = iter(view.args[1:]), 0, 0
    whole = (False, False, False)
    for entry in (*view.attrs["index"], *[whole] * view.args[0].ndim):
        if entry == "i":
            found.append((theirs, next(operands), None))
        elif entry == whole:
            found += [(theirs, start, stop) for axis, start, stop in confined if axis == ours]
        elif entry is not None:
            start, stop, step = (next(operands) if given else None for given in entry)
            found += [(theirs, start, stop)] if start and stop and not step else []
        ours, theirs = ours + (entry != "i"), theirs + (entry is not None)
    return found
