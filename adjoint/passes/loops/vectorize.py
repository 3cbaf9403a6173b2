"""Makes the vector form of a counted loop, in which each iteration does the work of several, and estimates its cost.

    %s = loop %i in 0..%n, %t = 0.0           %v = loop %i in 0..%n by 4, %t = <0.0, -0.0, -0.0, -0.0>
      %a: f64 = load %x, %i            =>       %a: <4 x f64> = load %x, %i
      yield %t + %a * %a                        yield %t + %a * %a
                                              %s = the sum of the lanes of %v

The steps, on a copy of the loop: `hoisting` takes out the bounds checks; `variance` finds what differs between lanes;
`predication` removes the branches on it; `dependence` orders the operations; and `widening` emits them, but for those
that `interleaving` and `increments` emit in groups. `versioning` decides whether the result is used.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from adjoint.analysis.aliases import Aliases, is_memory
from adjoint.analysis.loops import reductions
from adjoint.analysis.memory_order import dense_axis
from adjoint.analysis.shapes import Shapes
from adjoint.ir.builder import TRUE, Builder, integer, scalar
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, placeholder
from adjoint.ir.operations import (
    Access,
    AnyLane,
    AxisQuery,
    ElementWrite,
    If,
    ItemTransfer,
    Load,
    Loop,
    Map,
    Pop,
    Raise,
    Shuffle,
    View,
)
from adjoint.ir.rewrite import clone_op, definitions, within
from adjoint.ir.types import INT, Vector
from adjoint.passes.loops import costs
from adjoint.passes.loops.affine import AffineForms
from adjoint.passes.loops.dependence import Dependences, Node, NotVectorizable
from adjoint.passes.loops.failures import may_fail
from adjoint.passes.loops.hoisting import hoist_checks
from adjoint.passes.loops.increments import Increments
from adjoint.passes.loops.interleaving import find_interleaved
from adjoint.passes.loops.predication import is_guard, predicate
from adjoint.passes.loops.recurrences import fuse_products, shorten_recurrences
from adjoint.passes.loops.stopping import stop_at_failures
from adjoint.passes.loops.variance import allocated_classes, private_classes, varying_values
from adjoint.passes.loops.widening import Widener, reduce_lanes, shuffle
from adjoint.passes.scalar.dead import remove_dead
from adjoint.support.immutable import immutable

_PLAIN = Access, Map, AxisQuery, View, If, ItemTransfer, Shuffle, AnyLane
# The most operations that cycles, written out for each lane, may come to. More take long to compile, and gain little.
MOST_REPEATED = 1500


@immutable
class Setting:
    """What the vectorizer knows of the program around a loop, and of the processor."""

    aliases: Aliases
    shapes: Shapes
    # The alias classes with arrays in which two indices may name one element.
    self_overlapping: Collection[Value]
    # The bytes in the processor's widest vectors.
    width: int
    # Whether the program starts again without speculation if a check fails, so that errors need not come in order.
    speculative: bool
    # Whether no other thread writes to this program's arrays.
    exclusive: bool


@immutable
class VectorLoop:
    lanes: int
    # The conditions under which it may run.
    tests: list[Value]
    # Its time for one iteration of the scalar loop, in the units of `costs`.
    cost: float
    # How many operations its body has.
    size: int
    # Whether it may stop early, before an iteration that fails.
    stops: bool
    # `emit(builder, first, stop, carried)` emits it for the iterations from `first` up to `stop`, whose number must be
    # a positive multiple of `lanes`. It gives the carried values after them and, if it `stops`, where it has got to.
    emit: Callable[[Builder, Value, Value, Sequence[Value]], list[Value]]


def is_plain(loop: Loop, *more: type[Op]) -> bool:
    """Whether a loop holds only arithmetic, accesses, branches and the classes `more`, until it raises."""

    def plain(block: Block) -> bool:
        if any(isinstance(op, Raise) for op in block.ops):
            return True
        known = all(isinstance(op, (*_PLAIN, *more)) for op in block.ops)
        return known and all(plain(nested) for op in block.ops for nested in op.blocks)

    return plain(loop.body)


def vectorize(
    before: Builder, loop: Loop, descending: bool, setting: Setting, ordered: Collection[int]
) -> VectorLoop | None:
    """The vector form of a normalized loop, which stays as it is. `before` emits what the tests need.

    The carried values at the places `ordered` are added up in the loop's own order.
    """
    preheader = Builder(Block(), loop.position)
    try:
        vector_loop = _Vectorizer(preheader, clone_op(loop, {}), descending, setting, ordered).build()
    except NotVectorizable:
        return None
    before.block.ops += preheader.block.ops
    return vector_loop


def _drop_error_messages(body: Block) -> None:
    """A failure in a vector loop only has the program start again, so nothing need make an exception."""
    for block in list(body.nested()):
        if raises := next((op for op in block.ops if isinstance(op, Raise)), None):
            raises.args, block.ops = [], [raises]
            block.yields = [placeholder(value.type) for value in block.yields]


def _forget_conditional_bounds(block: Block) -> None:
    """An index that is in bounds where a branch is taken must be tested again before all lanes may use it."""
    for op in block.ops:
        if isinstance(op, If) and not any(isinstance(inner, Loop) for inner in within(op)):
            for access in (inner for inner in within(op) if isinstance(inner, Access)):
                access.nonnegative, access.in_bounds = (*access.nonnegative, *access.in_bounds), ()
        else:
            for nested in op.blocks:
                _forget_conditional_bounds(nested)


def _count_lanes(loop: Loop, setting: Setting) -> int:
    """Loops that users write are often short, so they get no very wide vectors. A lone sum needs two to stay busy."""
    body = loop.body
    values = list(definitions(body))
    if any(isinstance(value.type, Vector) for value in values):
        raise NotVectorizable
    size = max((v.dtype.itemsize for v in values if v.is_scalar and v.dtype.kind == "f"), default=8)
    nested = any(isinstance(op, Loop) for op in body.walk())
    lanes = max(setting.width if nested or loop.fused else 0, 32) // size
    only_sums = len(loop.params) == 1 and not any(op.writes() for op in body.walk()) and costs.of(body) < costs.LIGHT
    lanes = max(lanes, 8) if only_sums and not nested else lanes
    if isinstance(trips := loop.stop, Constant):
        lanes = min(lanes, 1 << max(trips.value.bit_length() - 1, 0))
    if lanes < 4:
        raise NotVectorizable
    return lanes


class _Vectorizer:
    """Making one prepares and analyzes a loop, which it changes. `build` then emits the vector loop's body."""

    def __init__(
        self, before: Builder, loop: Loop, descending: bool, setting: Setting, ordered: Collection[int]
    ) -> None:
        body, aliases = loop.body, setting.aliases
        self.before, self.loop, self.setting = before, loop, setting
        self.ordered = {loop.params[k] for k in ordered}
        lanes = _count_lanes(loop, setting)
        aliases.include(body)
        _drop_error_messages(body)
        _forget_conditional_bounds(body)
        self.forms = AffineForms(before, loop)
        self.tests = hoist_checks(self.forms, loop, everywhere=True)
        self.may_fail = any(may_fail(op, aliases) for op in body.walk())
        self.stops = self.may_fail and not setting.speculative
        if self.stops and any(isinstance(op, Loop) for op in body.walk()):
            raise NotVectorizable
        private = private_classes(body, aliases)
        escapes = allocated_classes(body, aliases) - private
        if escapes or not all(param.is_scalar for param in loop.params):
            raise NotVectorizable
        changed = {aliases.of(target) for op in body.walk() for target in op.writes()} - private

        def reads() -> list[Op]:
            """Of what the loop changes. Predication adds one for each masked store."""
            return [op for op in body.walk() if isinstance(op, Load | Pop) and aliases.of(op.args[0]) in changed]

        predicate(body, varying_values(body, aliases, private, (op.result for op in reads())), setting.exclusive)
        self._schedule(lanes, private)
        if len(self.graph.serial) * lanes > MOST_REPEATED:
            raise NotVectorizable
        if shorten_recurrences(body, self.graph.serial):
            self._schedule(lanes, private)
        sources = [op.result for op in reads() if isinstance(op, Pop) or self.graph.conflicts[op]]
        sources += [result for op in body.walk() if is_guard(op) for result in op.results]
        local = {value for value in definitions(body) if is_memory(value) and aliases.of(value) in private}
        self.wide = Widener(lanes, descending, varying_values(body, aliases, private, sources), local)
        self._scalarize_addresses()
        self._find_consecutive_accesses()

    def _schedule(self, lanes: int, private: set[Value]) -> None:
        loop, setting = self.loop, self.setting
        self.forms.inner.update(definitions(loop.body))
        setting.aliases.include(loop.body)
        self.graph = Dependences(loop, self.forms, setting.aliases, lanes, private, setting.self_overlapping)
        self.reductions = {
            param: name
            for param, name in reductions(loop.body).items()
            if param not in self.ordered or name not in ("add", "multiply")
        }
        self.carried = {param: end for param, end in zip(loop.params, loop.updated) if param not in self.reductions}
        self.groups = list(self.graph.schedule(self.carried))

    def _scalarize_addresses(self) -> None:
        """Indices are needed one by one, so it is cheaper to compute them that way than to take vectors apart."""
        wide, body = self.wide, self.loop.body
        pending = [value for op in body.walk() if isinstance(op, Access) for value in op.index]
        pending += [value for op in body.walk() if isinstance(op, View) for value in op.args[1:]]
        for value in pending:
            op = value.op
            if isinstance(op, Map | Load) and op not in wide.scalarized and value in wide.varying:
                wide.scalarized.add(op)
                pending += [arg for arg in op.args if arg.type == INT and isinstance(op, Map)]

    def _find_consecutive_accesses(self) -> None:
        wide, graph = self.wide, self.graph
        unit_strides: dict[tuple[Value, int], None] = {}
        for op, reference in graph.references.items():
            if not isinstance(op, Access) or op.array in self.forms.inner or (axis := dense_axis(op.array)) is None:
                continue
            if not (form := reference.forms[axis]) or form.slope.known not in (1, -1):
                continue
            # A vector cannot be read from, or written over, stores of its single elements without a long wait.
            stalls = any(graph.references[other].node in graph.serial for other in (op, *graph.conflicts[op]))
            if not (stalls or any(value in wide.varying for k, value in enumerate(op.index) if k != axis)):
                wide.consecutive[op], op.unit_axis = form.slope.constant, axis
                unit_strides[op.array, axis] = None
        self.tests += [self.before.map("equal", self.before.stride(array, axis), 1) for array, axis in unit_strides]

    def build(self) -> VectorLoop:
        wide, loop = self.wide, self.loop
        block = wide.block = Block([Value(INT, "trip")])
        for lane in range(wide.width):
            wide.scalars[loop.index, lane] = wide.map("add", block.params[0], lane, no_wrap=True)
        block.params += [wide.counterpart(param) if param in self.reductions else param.like() for param in loop.params]
        entering = dict(zip(loop.body.params, block.params))
        self.increments = Increments(self.graph, wide)
        interleaved = find_interleaved(self.graph, self.setting.shapes)
        grouped: set[Node] = {op for group in self.increments.groups for op in group}
        for group in interleaved:
            grouped.update(group.ops)
            self.tests += group.tests(self.forms)
            if group.is_read:
                group.load(wide, self.forms, loop.index)
        for nodes in self.groups:
            self._emit_component([node for node in nodes if node not in grouped], entering)
        for group in interleaved:
            if not group.is_read:
                group.increment(wide, self.forms, loop.index)
        block.yields = [TRUE]
        for param, end in zip(loop.params, loop.updated):
            block.yields.append(wide.vector(end) if param in self.reductions else wide.lane(end, wide.width - 1))
        self.increments.emit()
        remove_dead(Function("vector_body", block))
        cost, size = costs.of(block) / wide.width, sum(1 for _ in block.walk())
        if self.stops:
            block.params.append(Value(INT, "reached"))
            block.yields.append(wide.map("add", block.params[0], wide.width, no_wrap=True))
            stop_at_failures(block, self.setting.aliases)
        return VectorLoop(wide.width, self.tests + self.graph.tests, cost, size, self.stops, self._emit_loop)

    def _emit_component(self, nodes: list[Node], entering: dict[Value, Value]) -> None:
        """A lone operation is widened. A cycle of the dependence graph runs whole for one lane after another."""
        wide = self.wide
        if len(nodes) == 1 and isinstance(op := nodes[0], Op) and op not in self.graph.serial:
            return wide.widen(op)
        first, stored = len(wide.block.ops), self.graph.stored_before(nodes)
        for lane in range(wide.width):
            for node in nodes:
                if lane and isinstance(node, Load) and node in stored:
                    wide.scalars[node.result, lane] = wide.lane(stored[node], lane - 1)
                elif isinstance(node, Op):
                    wide.emit_lane(node, lane)
                else:
                    wide.scalars[node, lane] = wide.lane(self.carried[node], lane - 1) if lane else entering[node]
        if any(isinstance(node, ElementWrite) for node in nodes):
            wide.block.ops[first:] = fuse_products(wide.block.ops[first:])

    def _emit_loop(self, builder: Builder, first: Value, stop: Value, carried: Sequence[Value]) -> list[Value]:
        block, params = self.wide.block, self.loop.params
        starts = [self._initial(builder, param, value) for param, value in zip(params, carried)]
        owed = slice(len(carried), len(carried) + len(self.increments.pending))
        starts += [Constant(-0.0, param.type) for param in block.params[1:][owed]] + [first] * self.stops
        loop = Loop.over(first, stop, integer(self.wide.width), TRUE, starts, block)
        loop.speculative, loop.bounded = self.may_fail and not self.stops, self.loop.bounded
        results = builder.append(loop, *(value.type for value in starts)).results
        reached = results[owed.stop :]
        if reached and self.increments.pending:
            with builder.inside(Block()) as flush:
                self.increments.flush(builder, results[owed], *reached)
            builder.append(If([builder.map("less", first, *reached)], blocks=[flush, Block()], likely=True))
        else:
            self.increments.flush(builder, results[owed], stop)
        return [
            reduce_lanes(builder, self.reductions[param], result) if param in self.reductions else result
            for param, result in zip(params, results)
        ] + reached

    def _initial(self, builder: Builder, param: Value, value: Value) -> Value:
        """A reduction starts with its value in one lane, and in the others with one that changes nothing."""
        if param not in self.reductions:
            return value
        neutral = scalar(-0.0, value.dtype) if self.reductions[param] == "add" else value
        return shuffle(builder, [(value, 0), *[(neutral, 0)] * (self.wide.width - 1)])
