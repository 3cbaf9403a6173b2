"""Lists what the iterations of a `prange` loop do to the arrays, stacks and objects that they share.

Each access is traced back through views, branches, calls and stacks to a value from outside the loop:

    %row = subscript[i] %a, %i
    increment %row, %j, %x       gives SharedAccess(%a, ADDS, confined to %i on axis 0 and to %j on axis 1)
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from typing import Any

from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant
from adjoint.ir.operations import (
    Access,
    Box,
    Call,
    Effect,
    Foreign,
    Increment,
    Load,
    Loop,
    NewStack,
    Pop,
    Push,
    Raise,
    Release,
    Reserve,
    Role,
    StackCopy,
    Subscript,
    Transpose,
    Unbox,
    View,
)
from adjoint.ir.rewrite import definitions
from adjoint.ir.types import OBJECT, Scalar, Stack, Type
from adjoint.primitives.definitions import role_of
from adjoint.runtime.arrays import operations as arrays
from adjoint.runtime.arrays.repeated import split_eigenpairs, split_singular_factors
from adjoint.runtime.checks import attempt
from adjoint.support.immutable import immutable

# An access keeps to the index `(axis, index, None)`, or to the slice `(axis, start, stop)`.
Confinement = tuple[int, Value, Value | None]


class NotParallelizable(Exception):
    """The iterations of a loop may depend on each other. The message says why, for `explain`."""


class Use(Enum):
    READS = "reads elements, or lets the array itself be seen"
    ADDS = "only adds to elements"
    WRITES = "changes elements in any other way"


@immutable
class SharedAccess:
    """A use of an array from outside the loop, or of the arrays that come off a stack from outside it."""

    base: Value
    use: Use
    confined: tuple[Confinement, ...] = ()


def ends_by_raising(block: Block) -> bool:
    return bool(block.ops) and isinstance(block.ops[-1], Raise)


def holds_stacks(stack: Value) -> bool:
    return isinstance(stack.type, Stack) and isinstance(stack.type.item, Stack)


def _pushes(ops: Iterable[Op]) -> Iterator[Push]:
    return (op for op in ops if isinstance(op, Push))


def _keeps_no_state(function: Any) -> bool:
    """Whether what a function does depends on its arguments alone, and reaches nothing else."""
    module = str(getattr(function, "__module__", ""))
    is_error = isinstance(function, type) and issubclass(function, BaseException) and module == "builtins"
    stands_in = module.startswith((arrays.__name__, "adjoint.backends.llvm", "adjoint.passes"))
    return is_error or stands_in or role_of(function) is not None


class Accesses:
    """`found` has a loop's shared accesses. Memory that an iteration makes for itself is left out.

    The stacks from outside the loop are sorted into `pushed`, `popped`, and `scratch` for those that are both.
    """

    def __init__(self, loop: Loop) -> None:
        blocks = [function.body for function in Function("", loop.body).reachable()]
        ops = [op for block in blocks for op in block.walk()]
        self.inner = {value for block in blocks for value in definitions(block)}
        self.sources: dict[Value, list[Value]] = defaultdict(list)
        for op in ops:
            for source, target in [(op.stack, op.result)] if isinstance(op, StackCopy) else op.flows():
                self.sources[target].append(source)
        self.pushes: dict[Type, list[Push]] = defaultdict(list)
        for push in _pushes(ops):
            self.pushes[push.item.type].append(push)
        self._roots: dict[Value, list[Value]] = {}
        self._stateless: dict[Value, bool] = {}
        # The operations on each stack, whether from outside or not.
        self.stacks: dict[Value, list[Op]] = defaultdict(list)
        for op in ops:
            if not isinstance(op, Call | Loop):
                for stack in (arg for arg in op.args if isinstance(arg.type, Stack)):
                    for root in self.roots(stack):
                        self.stacks[root].append(op)
        self.pushed, self.popped, self.scratch = self._sort_stacks()
        failing = {op for block in blocks for inner in block.nested() if ends_by_raising(inner) for op in inner.walk()}
        self.found = list(dict.fromkeys(access for op in ops for access in self._accesses(op, op in failing)))

    def roots(self, stack: Value) -> list[Value]:
        """The stacks that a value may be. One that comes off another stack must hold scalars."""
        if stack in self._roots:
            return self._roots[stack]
        found, seen = [stack], {stack}
        for value in found:
            earlier = list(self.sources[value])
            if value in self.inner and isinstance(value.op, Pop):
                holders = set(self.roots(value.op.stack))
                earlier += [op.item for op in self.pushes[value.type] if holders.intersection(self.roots(op.stack))]
            found += [source for source in dict.fromkeys(earlier) if source not in seen]
            seen.update(earlier)
        roots = [value for value in found if not self.sources[value] and not isinstance(value, Constant)]
        for root in self.inner.intersection(roots):
            holds_scalars = isinstance(root.type, Stack) and isinstance(root.type.item, Scalar)
            if not (isinstance(root.op, NewStack) or isinstance(root.op, Pop) and holds_scalars):
                raise NotParallelizable("it passes on a tape from outside the loop")
        self._roots[stack] = roots
        return roots

    def _sort_stacks(self) -> tuple[list[Value], list[Value], list[Value]]:
        pushed, popped, scratch = list[Value](), list[Value](), list[Value]()
        for stack, ops in self.stacks.items():
            if stack in self.inner:
                continue
            grows = sum(isinstance(op, Push | Reserve) for op in ops)
            shrinks = sum(isinstance(op, Pop | Release) for op in ops)
            is_item = any(push.item.type == stack.type for push in _pushes(ops))
            if is_item or grows + shrinks < len(ops):
                raise NotParallelizable("it shares a list or a tape between its trips")
            (scratch if grows and shrinks else popped if shrinks else pushed).append(stack)
        return pushed, popped, scratch

    def _accesses(self, op: Op, failing: bool) -> Iterator[SharedAccess]:
        if isinstance(op, Access):
            use = Use.READS if isinstance(op, Load) else Use.ADDS if isinstance(op, Increment) else Use.WRITES
            yield from self.trace(op.array, use, op.index)
            return
        if isinstance(op, Call) or op.blocks:
            return
        if isinstance(op, Foreign):
            # What is done on the way to an exception, such as making its message, is done at most once a chunk.
            if not (failing and op.role is not Role.SHADOWS or self.has_no_effects(op)):
                raise NotParallelizable("it calls Python, and that call may have an effect")
        elif op.effect is Effect.ANY and not isinstance(op, Raise):
            raise NotParallelizable("it works on Python objects")
        for value in op.writes():
            yield from self.trace(value, Use.WRITES)
        for value in op.args if isinstance(op, Push | Box) else op.reads():
            yield from self.trace(value, Use.READS)

    def has_no_effects(self, call: Foreign) -> bool:
        """Whether calls like this one may be made in any order."""
        args = call.arguments if call.known_function is attempt else call.args
        function = args[0].value if isinstance(args[0], Constant) else None
        if function is split_eigenpairs or function is split_singular_factors:
            # They tell the calling thread of repeated values.
            return is_constant(args[-2], 0)
        keeps_none = call.role is Role.FORMATS or _keeps_no_state(function)
        return call.pure or function is isinstance or keeps_none and all(map(self.is_stateless, args))

    def is_stateless(self, value: Value) -> bool:
        """Whether a value is surely no object with shared state, such as a random generator."""
        if isinstance(value, Constant):
            return "random" not in type(getattr(value.value, "__self__", value.value)).__module__
        op = value.op
        if value.type != OBJECT or isinstance(op, Box):
            return True
        if value not in self.inner or not isinstance(op, Foreign):
            return False
        if value not in self._stateless:
            self._stateless[value] = self.has_no_effects(op) and all(map(self.is_stateless, op.args))
        return self._stateless[value]

    def is_private(self, stack: Value) -> bool:
        """Whether all that an iteration pushes on a stack is memory that the iteration has made."""
        return not any(access for push in _pushes(self.stacks[stack]) for access in self.trace(push.item, Use.READS))

    def trace(self, value: Value, use: Use, index: Sequence[Value] = ()) -> Iterator[SharedAccess]:
        """Follow an array, or an object that may hold one, back through views, branches and stacks."""
        pending, seen = [(value, index)], {value}
        while pending:
            value, index = pending.pop()
            if value.is_scalar or isinstance(value, Constant) or isinstance(value.type, Stack):
                continue
            confined: list[Confinement] = [(axis, at, None) for axis, at in enumerate(index)]
            while value in self.inner and isinstance(value.op, View) and value.op.array.is_array:
                confined, value = _through(value.op, confined), value.op.array
            if value not in self.inner:
                yield SharedAccess(value, use, tuple(confined))
                continue
            earlier, op = list(self.sources[value]), value.op
            if isinstance(op, Pop):
                for stack in self.roots(op.stack):
                    earlier += [push.item for push in _pushes(self.stacks[stack])]
                    yield from [SharedAccess(stack, use)] * (stack in self.popped)
            elif isinstance(op, Box | Unbox) or isinstance(op, Foreign) and op.role is Role.MOVES:
                earlier += op.args
            pending += [(source, ()) for source in earlier if source not in seen]
            seen.update(earlier)


def _through(view: View, confined: list[Confinement]) -> list[Confinement]:
    """How an access is confined in an array, given how it is in a view of that array."""
    if isinstance(view, Transpose):
        return [(view.axes[axis], start, stop) for axis, start, stop in confined]
    if not isinstance(view, Subscript):
        return []
    found: list[Confinement] = []
    view_axis, array_axis, whole = 0, 0, (None, None, None)
    for entry in (*view.entries(), *[whole] * view.array.ndim):
        if isinstance(entry, Value):
            found.append((array_axis, entry, None))
        elif entry == whole:
            found += [(array_axis, start, stop) for axis, start, stop in confined if axis == view_axis]
        elif entry is not None:
            start, stop, step = entry
            found += [(array_axis, start, stop)] if start and stop and not step else []
        view_axis, array_axis = view_axis + (not isinstance(entry, Value)), array_axis + (entry is not None)
    return found
