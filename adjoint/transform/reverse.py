"""Reverse mode: mirrors the primal's memory with shadows, and writes the sweep that runs it backwards.

The sweep is first written as if every value of the primal were still at hand; `tape` then makes that true.
A scalar, and an array that is only ever read whole, has its cotangent by value. Other arrays have shadows.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from dataclasses import dataclass, field

from adjoint.analysis.aliases import is_memory
from adjoint.ir import ranges
from adjoint.ir.builder import TRUE, integer
from adjoint.ir.kinds import Effect, effect, flows
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant, placeholder
from adjoint.ir.rewrite import free_values
from adjoint.ir.types import INT, OBJECT, Array, Scalar, Stack
from adjoint.passes.scalar.algebra import simplify_dim
from adjoint.primitives.registry import PRIMITIVES
from adjoint.runtime.derivatives.residual import run_sweep
from adjoint.runtime.derivatives.shadows import Shadows, add_all, clear_all
from adjoint.support.errors import ActivityError, UnsupportedError
from adjoint.transform.by_value import arrays_by_value, passable_classes
from adjoint.transform.custom_rules import reverse_rule
from adjoint.transform.mirror import LINEAR, Mirror, Problem, times_partial, zero_of
from adjoint.transform.reductions import extremum_weights, with_reduced_axes

# The terms of a cotangent. Those under None have the value's own shape; those under an operation have the shape to
# which it broadcast the value. Summing them down is put off, so that chains of elementwise operations stay fusable.
Terms = dict[Op | None, Value]


@dataclass(slots=True)
class Draft:
    """A sweep that still uses the primal's values directly. In it, `read` marks a use of an array's contents,
    and `undo` the place at which a write could be taken back."""

    sweep: Function
    # The primal's block for each block of the sweep, and its operation for each operation.
    blocks: dict[Block, Block] = field(default_factory=dict)
    origins: dict[Op, Op] = field(default_factory=dict)
    shadows: set[Value] = field(default_factory=set)
    shadow_of: dict[Value, Value] = field(default_factory=dict)
    # Allocations of shadows that the primal has no use for, and that can wait until the sweep.
    deferred: set[Value] = field(default_factory=set)


class Reverse(Mirror):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.immutable = passable_classes(problem)
        passed = (target for op in problem.function.walk() for _, target in flows(op))
        self.apart = {value for value in passed if value.is_array and self.aliases.of(value) in self.immutable}
        self.by_value = arrays_by_value(problem, self.apart, self.immutable)
        self.reusable = problem.mode == "split"
        self.primal = {block: list(block.ops) for block in problem.function.blocks()}
        self.draft = Draft(Function(problem.function.name + "_reverse"))
        self.cotangents: dict[Value, Terms] = defaultdict(dict)
        # Terms for shadows, held back so that those for the same view are added to it in one pass.
        self.postponed: dict[tuple[Value, Op | None], Value] = {}
        self.sweeps: dict[Function, Function] = {}
        self.homes = {value: block for block, ops in self.primal.items() for op in ops for value in op.results}
        self.homes.update({param: block for block in self.primal for param in block.params})

    def has_shadow(self, value: Value) -> bool:
        holds_objects = value.type == OBJECT or value.type == Stack(OBJECT)
        return is_memory(value) and self.active(value) and value not in self.by_value and not holds_objects

    def compute(self, op: Op) -> None:
        holds_pointers = any(isinstance(v.type, Stack) and not isinstance(v.type.item, Scalar) for v in op.args[:1])
        if holds_pointers:
            if self.has_shadow(op.args[0]):
                mirrored = self.repeat(op, [self.shadow(arg) for arg in op.args], "d_")
                for result, shadow in zip(op.results, mirrored.results):
                    self.define(result, shadow)
        elif op.kind not in ("box", "unbox"):
            for result in filter(self.has_shadow, op.results):
                self.define(result, self.zeros(result))

    # The sweep.

    def has_cotangent(self, value: Value) -> bool:
        return (value.is_scalar or value in self.apart) and self.active(value)

    def shape_of(self, array: Value) -> list[Value]:
        """An array's shape, asked of it in the primal."""
        home = self.homes.get(array)
        if home is None:
            return [integer(0)] * array.ndim
        with self.inside(Block()) as asked:
            shape = self.shape(array)
        at = home.ops.index(array.op) + 1 if array.op else 0
        home.ops[at:at] = asked.ops
        return [simplify_dim(op) or length for op, length in zip(asked.ops, shape)]

    def read(self, value: Value) -> Value:
        return self.emit("read", [value], value.type) if value.is_array else value

    def give(self, target: Value, term: Value | None, frame: Op | None = None) -> None:
        """Add a term to a cotangent."""
        if term is None or isinstance(target, Constant) or not self.active(target) or is_constant(term, 0):
            return
        if target in self.shadows:
            earlier = self.postponed.get((target, frame))
            self.postponed[target, frame] = self.map("add", earlier, term) if earlier else term
            return
        if target.is_scalar:
            term, frame = self.total(term), None
        terms = self.cotangents[target]
        terms[frame] = self.map("add", terms[frame], term) if frame in terms else term
        if target.name and frame in terms and terms[frame].op and terms[frame] is not term:
            terms[frame].name = "d_" + target.name

    def flush(self) -> None:
        for (target, _), term in self.postponed.items():
            self.op("accumulate", [self.shadows[target], term], sums=True)
        self.postponed.clear()

    def _only_adds(self, op: Op) -> bool:
        """Whether the reverse of an operation does nothing to shadows but add to them."""
        if op.kind in ("map", "reduce", "primitive", "sum_to", "copy", "broadcast"):
            return op.result not in self.shadows
        if op.kind == "if":
            return all(inner.kind in ("raise", "map") and self._only_adds(inner) for b in op.blocks for inner in b.ops)
        return op.kind in ("view", "transpose", "reshape", "dim", "load", "raise")

    def take(self, value: Value, exact: bool = True) -> tuple[Value | None, Op | None]:
        """A value's whole cotangent, at the place where the value is made."""
        if value in self.shadows:
            shadow = self.shadows[value]
            if not self.reusable or shadow in self.draft.deferred:
                return shadow, None
            return self._drain(shadow), None
        terms = self.cotangents.pop(value, {})
        if len(terms) == 1 and not exact:
            [(frame, term)] = terms.items()
            return term, frame
        parts = [self.emit("sum_to", [t, *self.shape_of(value)], value.type) if f else t for f, t in terms.items()]
        return functools.reduce(functools.partial(self.map, "add"), parts) if parts else None, None

    def take_whole(self, value: Value) -> Value:
        d = self.take(value)[0]
        return d or (zero_of(value) if value.is_scalar else self.alloc(self.shape_of(value), value.dtype, zero=True))

    def _drain(self, shadow: Value) -> Value:
        contents = self.copy(shadow)
        self.op("assign", [shadow, zero_of(shadow)])
        return contents

    def reverse_block(self, block: Block) -> None:
        self.draft.blocks[self.block] = block
        ops = self.primal[block][::-1]
        for op, following in itertools.zip_longest(ops, ops[1:]):
            self.position, start = op.position, len(self.block.ops)
            if effect(op) is Effect.WRITE and op.args[0].is_array:
                self.op("undo", [])
            getattr(self, "reverse_" + op.kind, self._reverse_other)(op)
            if following is None or not self._only_adds(following):
                self.flush()
            self.draft.origins.update(dict.fromkeys(self.block.ops[start:], op))

    def _reverse_other(self, op: Op) -> None:
        if self.reusable and effect(op) is not Effect.VIEW and op.kind != "stack":
            for result in op.results:
                if result.is_array and result in self.shadows and self.shadows[result] not in self.draft.deferred:
                    self.op("assign", [self.shadows[result], zero_of(result)])

    def reverse_map(self, op: Op) -> None:
        d, frame = self.take(op.result, exact=False)
        if d is None:
            return
        if d.op and not d.name and op.result.name and op.result not in self.shadows:
            d.name = "d_" + op.result.name
        frame = frame or (op if len({arg for arg in op.args if arg.is_array}) > 1 else None)
        operands = [self.read(value) for value in (*op.args, op.result)]
        for k, arg in enumerate(op.args):
            if self.active(arg) and op.name in LINEAR:
                self.give(arg, self._transpose(op, k, d, operands), frame)
            elif self.active(arg):
                self.give(arg, times_partial(self, self.problem.apply_rule, op, k, d, operands, True), frame)

    def _transpose(self, op: Op, k: int, d: Value, operands: list[Value]) -> Value:
        dtype = op.args[k].dtype
        match op.name:
            case "where":
                return self.map("where", operands[0], *((d, zero_of(d)) if k == 1 else (zero_of(d), d)))
            case "conjugate":
                return self.map("conjugate", d)
            case "imag":
                return self.map("complex", zero_of(d), d, dtype=dtype)
            case "complex" if k:
                return self.map("imag", d)
        return self.cast(d, dtype)

    def reverse_reduce(self, op: Op) -> None:
        [array], (d, _) = op.args, self.take(op.result)
        if d is not None and self.active(array):
            spread = with_reduced_axes(self, op, d)
            if op.name == "sum":
                self.give(array, self.broadcast(spread, self.shape_of(array)))
            else:
                self.give(
                    array, self.map("scale", spread, extremum_weights(self, op, self.read(array), self.read(op.result)))
                )

    def reverse_sum_to(self, op: Op) -> None:
        d, _ = self.take(op.result)
        self.give(op.args[0], d and self.broadcast(d, self.shape_of(op.args[0])))

    def reverse_copy(self, op: Op) -> None:
        self.give(op.args[0], *self.take(op.result, exact=False))

    def reverse_broadcast(self, op: Op) -> None:
        if op.args[0].is_scalar:
            self.give(op.args[0], self.take(op.result, exact=False)[0])

    def reverse_primitive(self, op: Op) -> None:
        d, _ = self.take(op.result)
        operands = [*map(self.read, (*op.args, op.result)), *(value for _, value in op.attrs["options"])]
        for arg, rule in zip(op.args, PRIMITIVES[op.name].cotangents):
            if d is not None and self.active(arg):
                self.give(arg, self.problem.apply_rule(self, rule, d, *operands))

    def reverse_load(self, op: Op) -> None:
        d, _ = self.take(op.result)
        if d is not None and op.args[0] in self.shadows:
            self.op("increment", [self.shadows[op.args[0]], *op.args[1:], d])

    def reverse_store(self, op: Op) -> None:
        target, *index, value = op.args
        if target in self.shadows:
            d = self.load(self.shadows[target], index)
            d.name = "d"
            if op.kind == "store":
                self.op("store", [self.shadows[target], *index, zero_of(target)])
            self.give(value, d)

    reverse_increment = reverse_store

    def reverse_assign(self, op: Op) -> None:
        target, value = op.args
        if target in self.shadows:
            d = self._drain(self.shadows[target]) if op.kind == "assign" else self.copy(self.shadows[target])
            if op.attrs.get("sums") and value.is_array:
                self.give(
                    value,
                    self.map("add", d, self.broadcast(zero_of(d), self.shape_of(value)))
                    if d.ndim
                    else self.broadcast(d, self.shape_of(value)),
                    op,
                )
            else:
                self.give(value, d, op)

    reverse_accumulate = reverse_assign

    def reverse_push(self, op: Op) -> None:
        if op.args[0] in self.shadows and op.args[1].is_scalar:
            self.give(op.args[1], self.pop(self.shadows[op.args[0]]))

    def reverse_pop(self, op: Op) -> None:
        if op.args[0] in self.shadows and op.result.is_scalar:
            self.op("push", [self.shadows[op.args[0]], self.take_whole(op.result)])

    def reverse_stack_copy(self, op: Op) -> None:
        if op.result in self.shadows and isinstance(op.result.type, Stack) and isinstance(op.result.type.item, Scalar):
            self.op("stack_add", [self.shadows[op.args[0]], self.shadows[op.result]])

    def reverse_stack_add(self, op: Op) -> None:
        if op.args[0] in self.shadows:
            self.op(
                "raise", [Constant(UnsupportedError), Constant("a pullback cannot be reversed more than once over")]
            )

    def reverse_box(self, op: Op) -> None:
        if op in self.cells:
            self.give(op.args[0], self.load(self.cells[op]))

    def reverse_unbox(self, op: Op) -> None:
        if op in self.cells and (d := self.take(op.result)[0]):
            self.op("increment", [self.cells[op], d])

    def reverse_foreign(self, op: Op) -> None:
        if "armed" in op.attrs:
            reverse_rule(self, op)
        else:
            self._reverse_other(op)

    def reverse_dynamic(self, op: Op) -> None:
        if self.active.is_varied(op.result):
            self.call_dynamic(run_sweep, self.table(Shadows.take))

    def _outer(self, op: Op) -> list[Value]:
        """The active scalars that a region takes from around it."""
        free = dict.fromkeys(value for block in op.blocks for value in free_values(block))
        return [value for value in free if value.is_scalar and self.active(value)]

    def _reverse_region(
        self, primal: Block, block: Block, seeds: list[tuple[Value, Value]], wanted: list[Value]
    ) -> list[Value]:
        outer = self.cotangents, self.postponed, self.position
        self.cotangents, self.postponed = defaultdict(dict), {}
        with self.inside(block):
            for value, seed in seeds:
                self.give(value, seed)
            self.flush()
            self.reverse_block(primal)
            found = [self.take_whole(value) for value in wanted]
        self.cotangents, self.postponed, self.position = outer
        return found

    def reverse_if(self, op: Op) -> None:
        outer = self._outer(op)
        seeds = [(k, self.take_whole(result)) for k, result in enumerate(op.results) if self.has_cotangent(result)]
        before = [(value, self.take_whole(value)) for value in outer]
        blocks = [Block(), Block()]
        for primal, block in zip(op.blocks, blocks):
            block.yields = self._reverse_region(
                primal, block, before + [(primal.yields[k], d) for k, d in seeds], outer
            )
        reverse = self.op("if", op.args, blocks=blocks)
        for value in outer:
            self.give(value, reverse.add_result(value.like("d_")))

    def reverse_loop(self, op: Op) -> None:
        [body], (start, stop, step, go) = op.blocks, op.args[:4]
        carried = [k for k, param in enumerate(body.params[1:]) if self.has_cotangent(param)]
        outer = self._outer(op)
        trips = None if is_constant(go, True) and is_constant(body.yields[0], True) else self._count_trips(op)
        bounds = [*ranges.reversed_bounds(self, start, stop, step, trips), TRUE]
        initial = [self.take_whole(value) for value in (*(op.results[k] for k in carried), *outer)]
        wanted = [*(body.params[k + 1] for k in carried), *outer]
        block = Block([body.params[0].like(), *(value.like("d_") for value in wanted)])
        seeds = list(zip([*(body.yields[k + 1] for k in carried), *outer], block.params[1:]))
        block.yields = [TRUE, *self._reverse_region(body, block, seeds, wanted)]
        hints = {key: op.attrs[key] for key in ("parallel", "short") if key in op.attrs}
        reverse = self.op("loop", bounds + initial, blocks=[block], **hints)
        for value, like in zip([*(op.args[k + 4] for k in carried), *outer], wanted):
            self.give(value, reverse.add_result(like.like("d_")))

    def _count_trips(self, op: Op) -> Value:
        [body] = op.blocks
        op.args.append(integer(0))
        body.params.append(Value(INT, "trips"))
        with self.inside(body):
            body.yields = [*body.yields, self.map("add", body.params[-1], 1)]
        return op.add_result(Value(INT, "trips"))

    def reverse_call(self, op: Op) -> None:
        callee = op.attrs["callee"]
        params = [k for k, param in enumerate(callee.params) if self.has_cotangent(param)]
        yields = [k for k, value in enumerate(callee.body.yields) if self.has_cotangent(value)]
        if callee not in self.sweeps:
            body = Block([callee.body.yields[k].like("d_") for k in yields])
            self.sweeps[callee] = Function(callee.name + "_reverse", body)
            seeds = [(callee.body.yields[k], seed) for k, seed in zip(yields, body.params)]
            body.yields = self._reverse_region(callee.body, body, seeds, [callee.params[k] for k in params])
        given = [self.take_whole(op.results[k]) for k in yields]
        reverse = self.op("call", given, [callee.params[k].type for k in params], callee=self.sweeps[callee])
        for k, d in zip(params, reverse.results):
            self.give(op.args[k], d)

    def seed(self, output: Value, seed: Value) -> None:
        if output.type == OBJECT:
            self.call_dynamic(add_all, self.table(Shadows.pair, output, seed))
        elif output.is_scalar:
            self.give(output, seed)
        else:
            self._seed_array(output, seed)

    def _seed_array(self, output: Value, seed: Value) -> None:
        def add() -> list[Value]:
            same = [self.map("equal", ours, theirs) for ours, theirs in zip(self.shape_of(output), self.shape(seed))]
            self.require(self.all(same), ActivityError, Constant("a cotangent has another shape than its value"))
            if output in self.shadows:
                shared = self.problem.shared and output in self.problem.inputs
                shadow = self.shadows[output]
                # An output that is a view may be a broadcast one, whose elements repeat.
                may_repeat = not shared and not (shadow.op and effect(shadow.op) is Effect.FRESH)
                self.op("assign" if shared else "accumulate", [shadow, seed], sums=may_repeat)
            return []

        given = [self.map("not_equal", length, 0) for length in self.shape(seed)]
        self.branch(self.all(given), add)

    def cotangent_of(self, value: Value, given: list[Value]) -> Value:
        """An input's cotangent, in memory that neither a later sweep nor any of those already `given` uses."""
        if value.is_scalar:
            return self.take_whole(value)
        d = self.shadows.get(value) or self.take(value)[0]
        if d is None:
            return self.alloc(self.shape_of(value), value.dtype, zero=True)
        is_new = d.op and (d.op.kind == "alloc" and d in self.draft.deferred or effect(d.op) is Effect.READ)
        return d if is_new and d not in given else self.copy(d)


def draft_sweep(problem: Problem) -> Draft:
    """Augment a function in place, and write its sweep: from the outputs' seeds to the inputs' cotangents."""
    transform = Reverse(problem)
    transform.run()
    draft, aliases = transform.draft, problem.aliases
    shared = aliases.merged - transform.immutable
    draft.shadows = {*transform.shadows.values(), *transform.cells.values()}
    draft.shadow_of = transform.shadows
    for value, shadow in transform.shadows.items():
        fresh = isinstance(shadow.type, Array) and shadow.op and shadow.op.kind in ("alloc", "mirror")
        if fresh and aliases.of(value) not in shared:
            draft.deferred.add(shadow)
    body = transform.block = draft.sweep.body
    transform.position = None
    if transform.reusable and not problem.nested:
        _start_afresh(transform)
    if not problem.nested:
        body.params = [Value(value.type, "d_" + (value.name or "result")) for value in problem.outputs]
        for output, seed in zip(problem.outputs, body.params):
            transform.seed(output, seed)
    transform.reverse_block(problem.function.body)
    transform.position = None
    for value in problem.inputs:
        body.yields.append(transform.cotangent_of(value, body.yields))
    return draft


def _start_afresh(transform: Reverse) -> None:
    """Clear what an earlier run of the sweep left in the shadows that outlive it."""
    problem = transform.problem
    for param in problem.function.params:
        shadow = transform.shadows.get(param, placeholder(INT))
        if shadow.is_array and shadow not in transform.draft.deferred:
            transform.op("assign", [shadow, zero_of(shadow)])
    if any(problem.table in op.args for op in problem.function.walk()):
        transform.call_dynamic(clear_all, transform.table(Shadows.rewind))
