"""Writes the draft of a reverse sweep: the primal's blocks, branches, loops and calls, each run backwards.

y = loop i in 0..n, x = x0            d_x0 = loop i in n-1..-1, d_y = seed
  t = sin x                             c = cos x           # x is the primal's; the tape provides it later
  yield t                               yield scale d_y, c
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence

from adjoint.ir import ranges
from adjoint.ir.builder import TRUE, integer
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant
from adjoint.ir.operations import (
    Accumulate,
    Alloc,
    Assign,
    Broadcast,
    Call,
    Copy,
    Dim,
    Effect,
    If,
    Load,
    Loop,
    Map,
    Primitive,
    Raise,
    Reduce,
    Reshape,
    Subscript,
    SumTo,
    Transpose,
    Undo,
)
from adjoint.ir.rewrite import free_values
from adjoint.ir.types import INT, OBJECT
from adjoint.runtime.arrays.operations import summing_dtype
from adjoint.runtime.derivatives.shadows import Shadows, add_all, clear_all
from adjoint.support.errors import ActivityError
from adjoint.transform.problem import Problem
from adjoint.transform.reverse.augment import Augmentation
from adjoint.transform.reverse.cotangents import Cotangents
from adjoint.transform.reverse.draft import Draft
from adjoint.transform.reverse.operations import call_on_table, reverse_operation


def draft_sweep(problem: Problem) -> Draft:
    """Augment a function in place, and write its sweep: from the outputs' seeds to the inputs' cotangents."""
    augmented = Augmentation(problem)
    augmented.run()
    writer = _SweepWriter(augmented)
    body = writer.block
    if not problem.nested:
        if writer.reusable:
            writer.start_afresh()
        body.params = [Value(value.type, "d_" + (value.name or "result")) for value in problem.outputs]
        for output, seed in zip(problem.outputs, body.params):
            writer.seed(output, seed)
    writer.reverse_block(problem.function.body)
    writer.position = None
    for value in problem.inputs:
        body.yields.append(writer.cotangent_of(value, body.yields))
    return writer.draft


class _SweepWriter(Cotangents):
    def __init__(self, augmented: Augmentation) -> None:
        super().__init__(augmented)
        self.sweeps: dict[Function, Function] = {}

    def reverse_block(self, block: Block) -> None:
        self.draft.blocks[self.block] = block
        ops = self.augmented.primal[block][::-1]
        for op, following in itertools.zip_longest(ops, ops[1:]):
            self.position, start = op.position, len(self.block.ops)
            if op.effect is Effect.WRITE and op.args[0].is_array:
                self.append(Undo())
            match op:
                case If():
                    self._reverse_if(op)
                case Loop():
                    self._reverse_loop(op)
                case Call():
                    self._reverse_call(op)
                case _:
                    reverse_operation(self, op)
            if following is None or not self._only_adds(following):
                self.flush()
            self.draft.origins.update(dict.fromkeys(self.block.ops[start:], op))

    def _only_adds(self, op: Op) -> bool:
        """Whether the reverse of an operation does nothing to shadows but add to them."""
        if isinstance(op, Map | Reduce | Primitive | SumTo | Copy | Broadcast):
            return op.result not in self.shadows
        if isinstance(op, If):
            inside = (*op.then.ops, *op.otherwise.ops)
            # The reverse of a branch reads the shadows of its results.
            is_simple = not any(result in self.shadows for result in op.results)
            return is_simple and all(isinstance(inner, Raise | Map) and self._only_adds(inner) for inner in inside)
        return isinstance(op, Subscript | Transpose | Reshape | Dim | Load | Raise)

    def _outer(self, op: Op) -> list[Value]:
        """The active scalars that a region takes from around it."""
        free = dict.fromkeys(value for block in op.blocks for value in free_values(block))
        return [value for value in free if value.is_scalar and self.active(value)]

    def _reverse_region(
        self, primal: Block, block: Block, seeds: list[tuple[Value, Value]], wanted: list[Value]
    ) -> list[Value]:
        """Write the reverse of `primal` into `block`. Give the cotangents that the `wanted` values have at its end."""
        outer = self.terms, self.postponed, self.position
        self.terms, self.postponed = defaultdict(dict), {}
        with self.inside(block):
            for value, seed in seeds:
                self.add_term(value, seed)
            self.flush()
            self.reverse_block(primal)
            found = [self.take_or_zeros(value) for value in wanted]
        self.terms, self.postponed, self.position = outer
        return found

    def _reverse_if(self, branch: If) -> None:
        outer = self._outer(branch)
        seeds = [(k, self.take_or_zeros(v)) for k, v in enumerate(branch.results) if self.is_passed_by_value(v)]
        before = [(value, self.take_or_zeros(value)) for value in outer]
        blocks = [Block(), Block()]
        for primal, block in zip(branch.blocks, blocks):
            given = before + [(primal.yields[k], d) for k, d in seeds]
            block.yields = self._reverse_region(primal, block, given, outer)
        reverse = self.append(If([branch.condition], blocks=blocks))
        for value in outer:
            self.add_term(value, reverse.add_result(value.like("d_")))

    def _reverse_loop(self, loop: Loop) -> None:
        places = [k for k, param in enumerate(loop.params) if self.is_passed_by_value(param)]
        outer = self._outer(loop)
        is_counted = is_constant(loop.begins, True) and is_constant(loop.continues, True)
        trips = None if is_counted else self._count_trips(loop)
        start, stop, step = ranges.reversed_bounds(self, loop.start, loop.stop, loop.step, trips)

        def chosen(values: Sequence[Value]) -> list[Value]:
            return [*(values[k] for k in places), *outer]

        initial, wanted = list(map(self.take_or_zeros, chosen(loop.results))), chosen(loop.params)
        block = Block([loop.index.like(), *(value.like("d_") for value in wanted)])
        # What the trips add to a number in single precision is summed apart, in double precision.
        narrow = [k for k, value in enumerate(wanted) if value in outer and summing_dtype(value.dtype) != value.dtype]
        for k in narrow:
            initial[k] = self.cast(initial[k], summing_dtype(wanted[k].dtype))
            block.params[k + 1].type = initial[k].type
        seeds = [pair for k, pair in enumerate(zip(chosen(loop.updated), block.params[1:])) if k not in narrow]
        found = self._reverse_region(loop.body, block, seeds, wanted)
        with self.inside(block):
            for k in narrow:
                found[k] = self.map("add", block.params[k + 1], self.cast(found[k], initial[k].dtype))
        block.yields = [TRUE, *found]
        reverse = self.append(Loop.over(start, stop, step, TRUE, initial, block))
        reverse.parallel, reverse.short = loop.parallel, loop.short
        for value, param, like in zip(chosen(loop.carried), block.params[1:], wanted):
            self.add_term(value, self.cast(reverse.add_result(param.like()), like.dtype))

    def _count_trips(self, loop: Loop) -> Value:
        """Have the primal count the iterations of a loop that may end early."""
        count = Value(INT, "trips")
        loop.carried, loop.params = [*loop.carried, integer(0)], [*loop.params, count]
        with self.inside(loop.body):
            loop.updated = [*loop.updated, self.map("add", count, 1)]
        return loop.add_result(Value(INT, "trips"))

    def _reverse_call(self, call: Call) -> None:
        callee = call.callee
        params = [k for k, param in enumerate(callee.params) if self.is_passed_by_value(param)]
        yields = [k for k, value in enumerate(callee.body.yields) if self.is_passed_by_value(value)]
        if callee not in self.sweeps:
            body = Block([callee.body.yields[k].like("d_") for k in yields])
            self.sweeps[callee] = Function(callee.name + "_reverse", body)
            seeds = [(callee.body.yields[k], seed) for k, seed in zip(yields, body.params)]
            body.yields = self._reverse_region(callee.body, body, seeds, [callee.params[k] for k in params])
        given = [self.take_or_zeros(call.results[k]) for k in yields]
        reverse = Call(given, callee=self.sweeps[callee], shared=call.shared)
        self.append(reverse, *(callee.params[k].type for k in params))
        for k, d in zip(params, reverse.results):
            self.add_term(call.args[k], d)

    def start_afresh(self) -> None:
        """Clear what an earlier run of the sweep left in the shadows that outlive it."""
        function = self.problem.function
        for shadow in map(self.shadows.get, function.params):
            if shadow and shadow.is_array and shadow not in self.draft.deferred:
                self.clear(shadow)
        if any(self.problem.table in op.args for op in function.walk()):
            call_on_table(self, clear_all, Shadows.rewind)

    def seed(self, output: Value, seed: Value) -> None:
        if output.type == OBJECT:
            call_on_table(self, add_all, Shadows.pair, output, seed)
        elif output.is_scalar:
            self.add_term(output, seed)
        else:
            self._seed_array(output, seed)

    def _seed_array(self, output: Value, seed: Value) -> None:
        def add() -> list[Value]:
            same = [self.map("equal", ours, theirs) for ours, theirs in zip(self.shape_of(output), self.shape(seed))]
            self.require(self.all(same), ActivityError, Constant("a cotangent has another shape than its value"))
            if shadow := self.shadows.get(output):
                # An output that is a view may be a broadcast one, whose elements repeat.
                may_repeat = not (shadow.op and shadow.op.effect is Effect.FRESH)
                shared = self.problem.shared and output in self.problem.inputs
                self.append(Assign([shadow, seed]) if shared else Accumulate([shadow, seed], sums=may_repeat))
            return []

        # A seed that is left out is an empty array.
        self.branch(self.all([self.map("not_equal", length, 0) for length in self.shape(seed)]), add)

    def cotangent_of(self, value: Value, given: list[Value]) -> Value:
        """An input's cotangent, in memory that neither a later sweep nor any of those already `given` uses."""
        if value.is_scalar:
            return self.take_or_zeros(value)
        d = self.shadows.get(value) or self.take(value)
        if d is None:
            return self.alloc(self.shape_of(value), value.dtype, zero=True)
        is_new = d.op and (isinstance(d.op, Alloc) and d in self.draft.deferred or d.op.effect is Effect.READ)
        return d if is_new and d not in given else self.copy(d)
