"""Gives each loop the fastest versions that tests beforehand can show to be safe.

The loop as it was stays for all other cases, so an error still comes on the very trip where Python would raise it.
"""

from __future__ import annotations

from adjoint.analysis.loops import is_counted
from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, placeholder
from adjoint.passes.loops import costs
from adjoint.passes.loops.affine import MOST_TRIPS, Forms
from adjoint.passes.loops.hoisting import (
    ACCESSES,
    all_of,
    fails_only_by_error,
    from_zero,
    hoist_checks,
    reserve_tape,
)
from adjoint.passes.loops.vectorize import Setting, Strips, is_plain, plan_strips

# Vectors are used where they leave at most this share of the time. Around inner loops they must gain more, since
# those could have vectors of their own.
GAIN, OUTER_GAIN = 0.85, 0.5
# In an outer loop of more operations, vectors for the few trips after its strips are not worth the time to compile.
LONG = 80


def version_loops(entry: Function, setting: Setting) -> None:
    versioner = _Versioner(setting)
    for function in entry.reachable():
        versioner.visit(function.body)


class _Versioner(Builder):
    def __init__(self, setting: Setting) -> None:
        super().__init__()
        self.setting = setting
        # How many loops are around the definition of each value.
        self.depths: dict[Value, int] = {}
        self.scalar: set[Op] = set()

    def visit(self, block: Block, depth: int = 0) -> None:
        ops, block.ops = block.ops, []
        self.depths.update(dict.fromkeys(block.params, depth))
        with self.inside(block):
            for op in ops:
                self.position = op.position
                moving = max((self.depths.get(arg, 0) for arg in op.args), default=0)
                self.depths.update(dict.fromkeys(op.results, moving if op.kind in ("map", "dim") else depth))
                counted = op.kind == "loop" and is_counted(op) and "short" not in op.attrs
                if counted and is_plain(op):
                    self.innermost(op)
                    continue
                if (
                    counted
                    and "fused" not in op.attrs
                    and op not in self.scalar
                    and is_plain(op, ("loop", "alloc", "stack"))
                ):
                    self.outer(op, depth)
                for inner in op.blocks:
                    self.visit(inner, depth + (op.kind == "loop"))
                block.ops.append(op)

    def is_descending(self, loop: Op) -> bool:
        return isinstance(loop.args[2], Constant) and loop.args[2].value < 0

    def outer(self, loop: Op, depth: int) -> None:
        """Run strips first, and leave the rest of the trips to the loop."""
        with self.inside(Block()) as asked:
            copy = from_zero(self, loop)
            strips = plan_strips(self, copy, self.is_descending(loop), self.setting)
        if strips is None or strips.cost > OUTER_GAIN * costs.of(copy.blocks[0]):
            return
        with self.inside(asked):
            count = self.count_in_strips(copy, strips)
            loop.args[4:] = self.run_strips(strips, integer(0), count, loop.args[4:])
            self.setting.aliases.include(asked)
            for block in asked.ops[-1].blocks[0].ops:
                for inner in block.blocks:
                    self.visit(inner, depth + 1)
            # One step past the last trip may lie beyond the largest integer.
            resumed = self.map("add", loop.args[0], self.map("multiply", count, loop.args[2]))
            loop.args[0] = self.map("where", self.map("less", count, copy.args[1]), resumed, loop.args[1])
        self.block.ops += asked.ops
        if len(inner_ops := list(loop.blocks[0].walk())) > LONG:
            self.scalar.update(inner_ops)

    def count_in_strips(self, loop: Op, strips: Strips) -> Value:
        whole = self.map("bitwise_and", loop.args[1], -strips.lanes)
        return self.map("where", all_of(self, strips.tests), whole, 0)

    def run_strips(self, strips: Strips, first: Value, stop: Value, carried: list[Value]) -> list[Value]:
        some = self.map("less", first, stop)
        return self.branch(some, lambda: strips.emit(self, first, stop, carried), lambda: carried)

    def innermost(self, loop: Op) -> None:
        fast = from_zero(self, loop)
        [body], trips, types = fast.blocks, fast.args[1], [result.type for result in loop.results]
        forms = Forms(self, body, fast.args[1])
        tests = hoist_checks(forms, body, everywhere=False)
        only_errors = self.setting.speculative and fails_only_by_error(body, loop.blocks[0])
        with self.inside(Block()) as quick:
            reserves = reserve_tape(self, fast)
            forms = Forms(Builder(), body, fast.args[1])
            streams = (forms.of(i) for op in body.ops if op.kind in ACCESSES for i in op.args[1 : 1 + op.args[0].ndim])
            if any(form and form.slope.known != 0 for form in streams):
                fast.attrs["bounded"] = True
            strips = None if loop in self.scalar else plan_strips(self, fast, self.is_descending(loop), self.setting)
            if strips and strips.cost <= GAIN * costs.of(body):
                quick.yields = self.in_strips(fast, strips, self.ends_alike(loop))
            else:
                quick.ops.append(fast)
                quick.yields = list(fast.results)
        if reserves:
            # A loop that only an error ends must not ask for room for all its trips.
            tests.append(self.map("less", trips, MOST_TRIPS))
        results, loop.results = loop.results, []
        careful = Block([], [loop], [loop.add_result(result.like()) for result in results])
        if only_errors:
            careful = Block([], [Op("raise", position=loop.position)], [placeholder(r.type) for r in results])
        with self.inside(Block()) as some:
            some.yields = self.op("if", [all_of(self, tests)], types, [quick, careful], likely=True).results
        any_trip = self.map("greater", trips, 0)
        choice = self.op("if", [any_trip], blocks=[some if tests else quick, Block([], [], loop.args[4:])], likely=True)
        for result in results:
            choice.add_result(result)

    def ends_alike(self, loop: Op) -> bool:
        """Whether a loop's last trip moves less than its first, from one run to the next.

        Strips are counted from there, so that one run loads the very vectors that the run before has stored.
        """
        start, stop = (self.depths.get(bound, 0) for bound in loop.args[:2])
        return stop < start or stop == start and self.is_descending(loop)

    def in_strips(self, loop: Op, strips: Strips, last: bool) -> list[Value]:
        """The trips that fill no strip come after the strips, or before them if those are `last`."""
        trips, carried = loop.args[1], loop.args[4:]
        count = self.count_in_strips(loop, strips)
        if last:
            loop.args[1] = self.map("subtract", trips, count)
            self.block.ops.append(loop)
            return self.run_strips(strips, loop.args[1], trips, list(loop.results))
        loop.args[0], loop.args[4:] = count, self.run_strips(strips, integer(0), count, carried)
        self.block.ops.append(loop)
        return list(loop.results)
