"""Takes some of a function's steps a second time, on *twins* of its values that start from other inputs.

    y = sin x                       y = sin x; y' = sin x'
    r = if c: yield y       =>      r, r' = if c: yield y, y'
        else: yield 0                       else: yield 0, 0

Twins follow the branches and indices of the originals, so they need no derivative rules and cannot fail.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from adjoint.analysis.activity import Activity, closure
from adjoint.analysis.aliases import Aliases, is_memory
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Function, Op, Value
from adjoint.ir.operations import (
    Assign,
    Box,
    Call,
    DynamicCall,
    Foreign,
    If,
    Loop,
    Map,
    NewStack,
    Primitive,
    Unbox,
    is_map,
)
from adjoint.ir.rewrite import rewrite, within
from adjoint.ir.types import OBJECT

# These raise nothing for operands that are near some for which they succeed. A Cholesky factorization, for one, may.
_SAFE_PRIMITIVES = frozenset(
    "matmul scaled_matmul masked_rows unmasked_rows taken_rows added_rows solve_system invert_matrix determinant "
    "determinant_log fourier_sum solve_triangle".split()
)
Test = Callable[[Value], bool]


def _can_repeat(op: Op) -> bool:
    match op:
        case Foreign() | DynamicCall() | Box():
            return False
        case Unbox():
            return op.at_entry
        case Primitive():
            return op.name in _SAFE_PRIMITIVES
        case NewStack():
            return not op.tape
        case Map(name="external"):
            return isinstance(op.function, np.ufunc) or getattr(op.function, "__self__", None) is math and op.is_native
    return True


def _entries(function: Function) -> list[Value]:
    """The values that a function is given."""
    return [*function.params, *(op.result for op in function.body.ops if isinstance(op, Unbox) and op.at_entry)]


def plan_twins(function: Function, active: Activity, wanted: Iterable[Value]) -> tuple[Test, Test]:
    """Two tests: whether a value needs a twin for the sake of those `wanted`, and whether it can have none."""
    aliases = active.aliases
    forward: dict[Value, list[Value]] = defaultdict(list)
    backward: dict[Value, list[Value]] = defaultdict(list)
    unknown: list[Value] = []
    for op in function.walk():
        if not _can_repeat(op):
            unknown += *op.results, *op.writes()
        elif not isinstance(op, Unbox):
            for source, target in active.dependences(op):
                if active.is_varied(source) and active.is_varied(target):
                    forward[aliases.of(source)].append(aliases.of(target))
                    backward[aliases.of(target)].append(aliases.of(source))
    # Arrays that may overlap would have twins that do not.
    given = [value for value in _entries(function) if is_memory(value) and value.type != OBJECT]
    classes = list(map(aliases.of, given))
    unknown += [value for value in given if aliases.is_written(value) and classes.count(aliases.of(value)) > 1]
    unknown += [value for value in given if not value.is_array] + [aliases.world] * aliases.has_dynamic
    # A box that is only looked at, or returned, changes nothing.
    unknown = [value for value in unknown if active.is_varied(value) and not isinstance(value.op, Box)]
    lost = closure(map(aliases.of, unknown), forward)
    needed = closure((aliases.of(value) for value in wanted if active.is_varied(value)), backward) - lost
    return (lambda value: value.type != OBJECT and aliases.of(value) in needed), lambda value: aliases.of(value) in lost


def plan_sums(function: Function, active: Activity, wanted: Iterable[Value]) -> tuple[set[Value], set[Value]]:
    """The numbers of which those `wanted` are sums or choices; and those of them that are to be moved like inputs."""
    backward: dict[Value, list[Value]] = defaultdict(list)
    for op in function.walk():
        if isinstance(op, If | Loop | Call) or is_map(op, "add", "subtract", "negative", "minimum", "maximum", "where"):
            for source, target in active.dependences(op):
                backward[target] += [source] * (source.is_scalar and active.is_varied(source))
    needed = closure(filter(active.is_varied, wanted), backward)
    return needed, {value for value in needed if value.op and value not in backward}


class Twinner:
    """It also passes an extra value through the function, which `after` updates at each operation `watched`."""

    def __init__(
        self,
        function: Function,
        aliases: Aliases,
        is_needed: Test,
        watched: Collection[Op],
        after: Callable[[Builder, Op, Value], Value],
    ) -> None:
        self.function, self.aliases, self.is_needed = function, aliases, is_needed
        self.watched, self.after = watched, after
        self.twins: dict[Value, Value] = {}
        callees = dict.fromkeys(op.callee for op in function.walk() if isinstance(op, Call))
        # For each function that is called: the places of the parameters, and of the results, that get twins.
        self.places = {
            callee: (self._places(callee.params), set(self._places(callee.body.yields))) for callee in callees
        }
        for call in (op for op in function.walk() if isinstance(op, Call)):
            self.places[call.callee][1].update(self._places(call.results))

    def twin(self, value: Value) -> Value:
        return self.twins.get(value, value)

    def _places(self, values: Sequence[Value]) -> list[int]:
        return [k for k, value in enumerate(values) if self.is_needed(value)]

    def _new(self, value: Value) -> Value:
        self.twins[value] = value.like("moved_")
        return self.twins[value]

    def run(self, inputs: Collection[Value], moved: Callable[[Builder, Value, int], Value], start: Value) -> Value:
        """`moved` gives the twin of the input with some number. The result is the extra value at the function's end."""
        self.numbers, self.moved = {value: k for k, value in enumerate(inputs)}, moved
        for callee, (params, results) in self.places.items():
            body, extra = callee.body, start.like()
            body.params = [*body.params, *(self._new(body.params[k]) for k in params), extra]
            extra = self._visit(body, extra)
            body.yields = [*body.yields, *(self.twin(body.yields[k]) for k in sorted(results)), extra]
        prologue = Builder()
        for param in self.function.params:
            self._enter(prologue, param)
        found = self._visit(self.function.body, start)
        self.function.body.ops[:0] = prologue.block.ops
        return found

    def _enter(self, builder: Builder, value: Value) -> None:
        if not self.is_needed(value):
            return
        new = self.moved(builder, value, self.numbers[value]) if value in self.numbers else value
        is_reshaped = new is not value and self.aliases.of(value) in self.aliases.reshaped
        if value.is_array and (is_reshaped or self.aliases.is_written(value)):
            # With the original's strides, a reshape is a view of the twin wherever it is one of that.
            self.twins[value] = builder.copy(value, keeps_strides=True)
            builder.append(Assign([self.twins[value], new]))
        else:
            self.twins[value] = new

    def _visit(self, block: Block, extra: Value) -> Value:
        for builder, op in rewrite(block):
            builder.keep(op)
            builder.position = None
            if isinstance(op, If | Loop | Call):
                extra = self._region(op, extra)
            elif isinstance(op, Unbox) or any(result in self.numbers for result in op.results):
                for result in op.results:
                    self._enter(builder, result)
            elif any(map(self.is_needed, (*op.results, *op.writes()))):
                again = builder.repeat(op, list(map(self.twin, op.args)), "moved_")
                self.twins.update(zip(op.results, again.results))
            if op in self.watched:
                extra = self.after(builder, op, extra)
        return extra

    def _region(self, op: If | Loop | Call, extra: Value) -> Value:
        passes = any(inner in self.watched or isinstance(inner, Call) for inner in within(op))
        if isinstance(op, Call):
            params, places = self.places[op.callee][0], sorted(self.places[op.callee][1])
            op.args = [*op.args, *(self.twin(op.args[k]) for k in params), extra]
        elif isinstance(op, If):
            places = self._places(op.results)
            for arm in op.blocks:
                last = self._visit(arm, extra)
                arm.yields = [*arm.yields, *(self.twin(arm.yields[k]) for k in places), *[last] * passes]
        else:
            places, entering = self._places(op.params), extra.like()
            op.carried = [*op.carried, *(self.twin(op.carried[k]) for k in places), *[extra] * passes]
            op.params = [*op.params, *(self._new(op.params[k]) for k in places), *[entering] * passes]
            last = self._visit(op.body, entering)
            op.updated = [*op.updated, *(self.twin(op.updated[k]) for k in places), *[last] * passes]
        for k in places:
            op.add_result(self._new(op.results[k]))
        return op.add_result(extra.like()) if passes else extra
