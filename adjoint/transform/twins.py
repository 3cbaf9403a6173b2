"""Takes some of a function's steps a second time, on *twins* of its values that start from other inputs.

    y = sin x                       y = sin x; y' = sin x'
    r = if c: yield y       =>      r, r' = if c: yield y, y'
        else: yield 0                       else: yield 0, 0

Twins follow the branches and indices of the originals, so they need no derivative rules and cannot fail.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from adjoint.analysis.aliases import Aliases, is_memory
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Function, Op, Value
from adjoint.ir.operations import (
    Assign,
    Call,
    If,
    Loop,
    Unbox,
)
from adjoint.ir.rewrite import rewrite, within
from adjoint.ir.types import OBJECT

Test = Callable[[Value], bool]
Mover = Callable[[Builder, Value, int], Value]


def overlapping_entries(function: Function, aliases: Aliases) -> list[Value]:
    """What a function is given that can have no twin. Arrays that may overlap would have twins that do not."""
    entries = [*function.params, *(op.result for op in function.body.ops if isinstance(op, Unbox) and op.at_entry)]
    given = [value for value in entries if is_memory(value) and value.type != OBJECT]
    classes = list(map(aliases.of, given))
    return [v for v in given if not v.is_array or aliases.is_written(v) and classes.count(aliases.of(v)) > 1]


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
        # Those around the operation that is being visited.
        self.loops: list[Loop] = []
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

    def run(self, inputs: Collection[Value] | None, moved: Mover, start: Value) -> Value:
        """`moved` gives the twin of the input with some number. The result is the extra value at the function's end.

        Without `inputs`, all that the function is given is one.
        """
        if inputs is None:
            inputs = [*self.function.params, *(op.result for op in self.function.walk() if isinstance(op, Unbox))]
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
        if self.is_needed(value):
            is_input = value in self.numbers
            self.bind(builder, value, self.moved(builder, value, self.numbers[value]) if is_input else value)

    def follow(self, builder: Builder, op: Op) -> None:
        """Do to the twins what an operation has done to the originals."""
        again = builder.repeat(op, list(map(self.twin, op.args)), "moved_")
        self.twins.update(zip(op.results, again.results))

    def bind(self, builder: Builder, value: Value, new: Value) -> None:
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
                self.follow(builder, op)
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
            self.loops.append(op)
            last = self._visit(op.body, entering)
            self.loops.pop()
            op.updated = [*op.updated, *(self.twin(op.updated[k]) for k in places), *[last] * passes]
        for k in places:
            op.add_result(self._new(op.results[k]))
        return op.add_result(extra.like()) if passes else extra
