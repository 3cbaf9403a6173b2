"""Loop versioning: gives each counted loop the fastest versions that tests before it can show to be safe.

    loop %i in 0..%n                  if every index is in bounds
      load[checked] %x, %i     =>       %m = %n rounded down to whole vectors, or 0 if a test for vectors fails
      ...                               loop %i in 0..%m by 4       on vectors
                                        loop %i in %m..%n           without checks
                                      else: the original loop

So an error still comes in the very iteration where Python would raise it. A loop around other loops gets only the
vector version, and does the remaining iterations itself.
"""

from __future__ import annotations

from collections.abc import Sequence

from adjoint.analysis.loops import is_counted
from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, placeholder
from adjoint.ir.operations import Access, Alloc, Dim, If, Loop, Map, NewStack, Raise
from adjoint.ir.rewrite import rewrite
from adjoint.passes.loops import costs
from adjoint.passes.loops.affine import MOST_TRIPS, AffineForms
from adjoint.passes.loops.decisions import deciding_values
from adjoint.passes.loops.hoisting import (
    drop_overflow_checks,
    fails_only_by_error,
    hoist_checks,
    normalized,
    reserve_tape,
)
from adjoint.passes.loops.vectorize import Setting, VectorLoop, is_plain, vectorize

# Vectors are used where they leave at most this share of the time. Around inner loops they must gain more, since
# those could have vectors of their own.
GAIN, OUTER_GAIN, SCATTERED_GAIN = 0.85, 0.5, 0.4
# In a vectorized outer loop of more operations, the remaining iterations get no vectors, and are compiled when needed.
LONG = 80
# The same for an innermost loop, whose remainder must outweigh the call of a late piece.
VERY_LONG = 400


def version_loops(entry: Function, setting: Setting) -> None:
    versioner = _Versioner(setting, deciding_values(entry))
    for function in entry.reachable():
        versioner.visit(function.body)


def _wanted_gain(loop: Loop, vectors: VectorLoop) -> float:
    """An array statement that must go lane by lane mostly waits for memory, and takes long to compile."""
    return SCATTERED_GAIN if loop.fused and vectors.size > 4 * sum(1 for _ in loop.body.walk()) else GAIN


def _is_descending(loop: Loop) -> bool:
    return isinstance(loop.step, Constant) and loop.step.value < 0


def _walks_an_array(loop: Loop) -> bool:
    """Whether each iteration of a normalized loop accesses an array at an index that moves steadily."""
    forms = AffineForms(Builder(), loop)
    indices = (forms.of(index) for op in loop.body.ops if isinstance(op, Access) for index in op.index)
    return any(form and form.slope.known != 0 for form in indices)


def _alone(loop: Loop) -> Block:
    """A block that runs a loop. The loop gets new results, so that a branch around it can take over its old ones."""
    results, loop.results = loop.results, []
    return Block([], [loop], [loop.add_result(result.like()) for result in results])


class _Versioner(Builder):
    def __init__(self, setting: Setting, deciding: set[Value]) -> None:
        super().__init__()
        self.setting, self.deciding = setting, deciding
        # For each value, the depth of the innermost loop with which it changes.
        self.depths: dict[Value, int] = {}
        self.stays_scalar: set[Op] = set()

    def visit(self, block: Block, depth: int = 0) -> None:
        self.depths.update(dict.fromkeys(block.params, depth))
        for _, op in rewrite(block, self):
            inherited = max((self.depths.get(arg, 0) for arg in op.args), default=0)
            self.depths.update(dict.fromkeys(op.results, inherited if isinstance(op, Map | Dim) else depth))
            if isinstance(op, Loop) and is_counted(op) and not op.short:
                if is_plain(op):
                    self.version_innermost(op)
                    continue
                if not op.fused and op not in self.stays_scalar and is_plain(op, Loop, Alloc, NewStack):
                    if self.vectorize_outer(op, depth):
                        continue
            for inner in op.blocks:
                self.visit(inner, depth + isinstance(op, Loop))
            self.keep(op)

    def vector_form(self, copy: Loop, loop: Loop) -> VectorLoop | None:
        """Of the normalized copy of a loop. One that was fused from array operations has no order to keep."""
        results = () if loop.fused else enumerate(loop.results)
        ordered = [k for k, result in results if result in self.deciding and result.dtype.kind == "f"]
        return vectorize(self, copy, _is_descending(loop), self.setting, ordered)

    def vectorize_outer(self, loop: Loop, depth: int) -> bool:
        """Emit a vector loop if that pays, and then the loop itself from where that one stops. Say whether it does."""
        with self.inside(Block()) as prelude:
            copy = normalized(self, loop)
            vectors = self.vector_form(copy, loop)
        if vectors is None or vectors.cost > OUTER_GAIN * costs.of(copy.body):
            return False
        with self.inside(prelude):
            count = self.vectorized_count(copy, vectors)
            after = self.run_vectors(vectors, integer(0), count, loop.carried)
            count, loop.carried = (after[-1], after[:-1]) if vectors.stops else (count, after)
            self.setting.aliases.include(prelude)
            for op in prelude.ops[-1].blocks[0].ops:
                for inner in op.blocks:
                    self.visit(inner, depth + 1)
            # One step past the last index may lie beyond the largest integer.
            resumed = self.map("add", loop.start, self.map("multiply", count, loop.step))
            loop.start = self.map("where", self.map("less", count, copy.stop), resumed, loop.stop)
        self.block.ops += prelude.ops
        if is_long := len(inner_ops := list(loop.body.walk())) > LONG:
            self.stays_scalar.update(inner_ops)
        self.visit(loop.body, depth + 1)
        self.run_remainder(loop, is_long)
        return True

    def all_distinct(self, tests: list[Value]) -> Value:
        return self.all(list(dict.fromkeys(tests)))

    def vectorized_count(self, loop: Loop, vectors: VectorLoop) -> Value:
        """How many iterations of a normalized loop run on vectors."""
        whole = self.map("bitwise_and", loop.stop, -vectors.lanes)
        return self.map("where", self.all_distinct(vectors.tests), whole, 0)

    def run_vectors(self, vectors: VectorLoop, first: Value, stop: Value, carried: Sequence[Value]) -> list[Value]:
        some = self.map("less", first, stop)
        unchanged = [*carried, *[first] * vectors.stops]
        return self.branch(some, lambda: vectors.emit(self, first, stop, carried), lambda: unchanged)

    def version_innermost(self, loop: Loop) -> None:
        fast = normalized(self, loop)
        trips, types = fast.stop, [result.type for result in loop.results]
        forms = AffineForms(self, fast)
        drop_overflow_checks(forms, fast)
        tests = hoist_checks(forms, fast, everywhere=False)
        retries = self.setting.speculative and fails_only_by_error(fast, loop)
        with self.inside(Block()) as unchecked:
            reserves = reserve_tape(self, fast)
            fast.bounded |= _walks_an_array(fast)
            vectors = None if loop in self.stays_scalar else self.vector_form(fast, loop)
            if vectors and vectors.cost <= _wanted_gain(fast, vectors) * costs.of(fast.body):
                unchecked.yields = self.with_remainder(fast, vectors, self.aligns_at_end(loop))
            else:
                self.keep(fast)
                unchecked.yields = list(fast.results)
        if reserves:
            # A loop that only an error ends must not ask for room for all its iterations.
            tests.append(self.map("less", trips, MOST_TRIPS))
        results, fallback = loop.results, _alone(loop)
        if retries:
            fallback = Block([], [Raise(position=loop.position)], list(map(placeholder, types)))
        with self.inside(Block()) as tested:
            choice = If([self.all_distinct(tests)], blocks=[unchecked, fallback], likely=True)
            tested.yields = list(self.append(choice, *types).results)
        blocks = [tested if tests else unchecked, Block([], [], list(loop.carried))]
        self.append(If([self.map("greater", trips, 0)], results=results, blocks=blocks, likely=True))

    def aligns_at_end(self, loop: Loop) -> bool:
        """Whether a loop's last index changes less often than its first, from one run of the loop to the next.

        Vectors are aligned with that end, so that one run loads the very vectors that the run before has stored.
        """
        start, stop = self.depths.get(loop.start, 0), self.depths.get(loop.stop, 0)
        return stop < start or stop == start and _is_descending(loop)

    def with_remainder(self, loop: Loop, vectors: VectorLoop, remainder_first: bool) -> list[Value]:
        """Emit a vector loop, and the normalized scalar loop for the iterations that fill no vector."""
        trips, count, loop.short = loop.stop, self.vectorized_count(loop, vectors), True
        is_late = sum(1 for _ in loop.body.walk()) > VERY_LONG
        if remainder_first and not vectors.stops:
            loop.stop = self.map("subtract", trips, count)
            return self.run_vectors(vectors, loop.stop, trips, self.run_remainder(loop, is_late))
        after = self.run_vectors(vectors, integer(0), count, loop.carried)
        loop.start, loop.carried = (after[-1], after[:-1]) if vectors.stops else (count, after)
        return self.run_remainder(loop, is_late)

    def run_remainder(self, loop: Loop, is_late: bool) -> list[Value]:
        """Emit a loop. If it `is_late`, it is compiled only once it has iterations to run."""
        results = loop.results
        if is_late:
            some = self.map("not_equal", loop.start, loop.stop)
            blocks = [_alone(loop), Block([], [], list(loop.carried))]
            self.append(If([some], results=results, blocks=blocks, either=True))
        else:
            self.keep(loop)
        return list(results)
