"""Turns a counted loop into one over strips of trips, which run as the lanes of vectors, if that is faster."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass

from adjoint.analysis.aliases import Aliases, is_memory
from adjoint.analysis.linear import Linear
from adjoint.analysis.loops import reductions
from adjoint.analysis.shapes import Shapes
from adjoint.ir.builder import TRUE, Builder, integer, scalar
from adjoint.ir.kinds import Effect, effect, writes
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, placeholder
from adjoint.ir.rewrite import clone_op, definitions, within
from adjoint.ir.types import INT, Vector
from adjoint.passes.loops import costs
from adjoint.passes.loops.affine import Affine, Forms
from adjoint.passes.loops.dependence import Dependences, Node, Unfit
from adjoint.passes.loops.hoisting import ACCESSES, hoist_checks, indices
from adjoint.passes.loops.lanes import Lanes, combine, shuffle
from adjoint.passes.loops.predication import predicate
from adjoint.passes.loops.records import find_rows
from adjoint.passes.loops.recurrences import shorten_recurrences
from adjoint.passes.loops.variance import private_classes, varying_values
from adjoint.passes.scalar.dead import remove_dead

_PLAIN = {*ACCESSES, "map", "dim", "stride", "if", "push", "pop", "shuffle", "any"}
# Emits what remains to be done with a carried vector after the last strip, given the trip at which that ended.
Leftover = Callable[[Builder, Value, Value], None]


@dataclass(frozen=True, slots=True)
class Setting:
    """What the program around a loop allows."""

    aliases: Aliases
    shapes: Shapes
    # The classes whose arrays may overlap themselves.
    odd: Collection[Value]
    # The bytes in the processor's widest vectors.
    width: int
    # Whether the program starts again in a careful way if a check fails, so that errors need not come in order.
    speculative: bool
    # Whether no other thread writes to this program's arrays.
    exclusive: bool


@dataclass(frozen=True, slots=True)
class Strips:
    lanes: int
    tests: list[Value]
    # The time for a trip, in the units of `costs`.
    cost: float
    # Emits the strips from one trip up to another, which must be some, and maps the carried values.
    emit: Callable[[Builder, Value, Value, list[Value]], list[Value]]


def _may_fail(op: Op, setting: Setting) -> bool:
    if op.kind in ACCESSES:
        refused = op.kind != "load" and setting.aliases.of(op.args[0]) in setting.aliases.unboxed
        return refused or "checked" in op.attrs and len(op.attrs.get("inside", ())) < op.args[0].ndim
    return op.kind == "raise" or op.name == "int" or bool(op.attrs.get("exact") or op.attrs.get("checked"))


def _without_errors(body: Block) -> None:
    """A failure in a strip is not reported, so nothing need make an exception."""
    for block in list(body.nested()):
        if raises := [op for op in block.ops if op.kind == "raise"]:
            raises[0].args, block.ops = [], raises[:1]
            block.yields = [placeholder(value.type) for value in block.yields]


def _distrust_branches(body: Block) -> None:
    """An index that is in range where a branch is taken must be tested before all lanes may use it."""
    for branch in (op for op in body.walk() if op.kind == "if"):
        if all(op.kind != "loop" for op in within(branch)):
            for op in within(branch):
                if op.kind in ACCESSES and "inside" in op.attrs:
                    op.attrs["positive"] = (*op.attrs.get("positive", ()), *op.attrs.pop("inside"))


def is_plain(loop: Op, inner: Collection[str] = ()) -> bool:
    """Whether a loop holds only arithmetic, accesses, branches and operations of the kinds `inner`, until it raises."""

    def plain(block: Block) -> bool:
        if any(op.kind == "raise" for op in block.ops):
            return True
        known = all(op.kind in _PLAIN or op.kind in inner or effect(op) is Effect.VIEW for op in block.ops)
        return known and all(plain(nested) for op in block.ops for nested in op.blocks)

    return plain(loop.blocks[0])


def plan_strips(before: Builder, loop: Op, descending: bool, setting: Setting) -> Strips | None:
    """For a loop that counts from 0. What the tests need goes to `before`."""
    scratch = Builder(Block(), loop.position)
    try:
        strips = _Plan(scratch, clone_op(loop, {}), descending, setting).strips()
    except Unfit:
        return None
    before.block.ops += scratch.block.ops
    return strips


def _count_lanes(loop: Op, setting: Setting) -> int:
    """Loops that users write are often short, so they get no very wide vectors. A lone sum needs two to stay busy."""
    [body] = loop.blocks
    values = list(definitions(body))
    if any(isinstance(value.type, Vector) for value in values):
        raise Unfit
    size = max((v.dtype.itemsize for v in values if v.is_scalar and v.dtype.kind == "f"), default=8)
    nested = any(op.kind == "loop" for op in body.walk())
    lanes = max(setting.width if nested or "fused" in loop.attrs else 0, 32) // size
    only_sums = len(body.params) == 2 and not any(map(writes, body.walk())) and costs.of(body) < costs.LIGHT
    lanes = max(lanes, 8) if only_sums and not nested else lanes
    if isinstance(trips := loop.args[1], Constant):
        lanes = min(lanes, 1 << max(trips.value.bit_length() - 1, 0))
    if lanes < 4:
        raise Unfit
    return lanes


def _dense_axis(array: Value) -> int | None:
    """The axis along which elements are most likely to be neighbours in memory."""
    op = array.op
    if op is None or effect(op) is not Effect.VIEW or not op.args[0].is_array or op.kind == "reshape":
        return array.ndim - 1 if array.ndim else None
    axis = _dense_axis(op.args[0])
    if axis is None or op.kind in ("part", "diagonal"):
        return None
    if op.kind == "transpose":
        return int(op.attrs["axes"].index(axis))
    if op.kind == "view":
        entries = op.attrs["index"]
        places = [k for k, entry in enumerate(entries) if entry is not None]
        if axis < len(places):
            entry = entries[places[axis]]
            return None if entry == "i" or entry[2] else sum(other != "i" for other in entries[: places[axis]])
    return axis + array.ndim - op.args[0].ndim


class _Plan:
    def __init__(self, before: Builder, loop: Op, descending: bool, setting: Setting) -> None:
        [body], aliases = loop.blocks, setting.aliases
        self.before, self.loop, self.body, self.setting = before, loop, body, setting
        count = _count_lanes(loop, setting)
        aliases.include(body)
        _without_errors(body)
        _distrust_branches(body)
        self.forms = Forms(before, body, loop.args[1])
        self.tests = hoist_checks(self.forms, body, everywhere=True)
        self.fails = any(_may_fail(op, setting) for op in body.walk())
        private = private_classes(body, aliases)
        escapes = any(op.kind in ("alloc", "stack") and aliases.of(op.result) not in private for op in body.walk())
        if self.fails and not setting.speculative or escapes or not all(param.is_scalar for param in body.params):
            raise Unfit
        changed = {aliases.of(target) for op in body.walk() for target in writes(op)} - private
        reads = [op.result for op in body.walk() if op.kind in ("load", "pop") and aliases.of(op.args[0]) in changed]
        predicate(body, varying_values(body, aliases, private, reads), setting.exclusive)
        self._schedule(count, private)
        if shorten_recurrences(body, self.order.serial):
            self._schedule(count, private)
        reads = [value for value in reads if value.op and (value.op.kind == "pop" or self.order.meets[value.op])]
        reads += [v for op in body.walk() if "guard" in op.attrs for v in op.results]
        varying = varying_values(body, aliases, private, reads)
        local = {value for value in definitions(body) if is_memory(value) and aliases.of(value) in private}
        self.lanes = Lanes(count, descending, varying, local)
        self._choose_forms()

    def _schedule(self, count: int, private: set[Value]) -> None:
        body = self.body
        self.forms.inner.update(definitions(body))
        self.setting.aliases.include(body)
        self.order = Dependences(self.loop, self.forms, self.setting.aliases, count, private, self.setting.odd)
        self.sums = reductions(body)
        self.carried = {p: value for p, value in zip(body.params[1:], body.yields[1:]) if p not in self.sums}
        self.groups = list(self.order.schedule(self.carried))

    def _choose_forms(self) -> None:
        lanes, order = self.lanes, self.order
        # Addresses are needed one by one.
        pending = [v for op in self.body.walk() if op.kind in ACCESSES for v in indices(op)]
        pending += [v for op in self.body.walk() if effect(op) is Effect.VIEW for v in op.args[1:]]
        for value in pending:
            op = value.op
            if op and op.kind in ("map", "load") and op not in lanes.apart and value in lanes.varying:
                lanes.apart.add(op)
                pending += [arg for arg in op.args if arg.type == INT and op.kind == "map"]
        for op, access in order.accesses.items():
            axis = _dense_axis(access.array) if op.kind in ACCESSES and access.array not in self.forms.inner else None
            form = None if axis is None else access.forms[axis]
            if axis is None or not form or form.slope.known not in (1, -1):
                continue
            # A vector cannot be read from, or written over, stores of its single elements without a long wait.
            waits = any(order.accesses[other].node in order.serial for other in (op, *order.meets[op]))
            if not (waits or any(v in lanes.varying for k, v in enumerate(indices(op)) if k != axis)):
                lanes.adjacent[op], op.attrs["unit"] = form.slope.constant, axis
        for array, axis in dict.fromkeys((op.args[0], op.attrs["unit"]) for op in lanes.adjacent):
            self.tests.append(self.before.map("equal", self.before.emit("stride", [array], INT, axis=axis), 1))

    def _collected(self) -> dict[tuple[Value, tuple[Affine, ...]], list[Op]]:
        """The increments that can be added up in registers first, by the element or the row that they go to."""
        found = defaultdict(list)
        for op in self.body.ops:
            if op.kind != "increment" or self.order.meets[op] or op.args[0] in self.forms.inner:
                continue
            forms = [form for form in self.order.accesses[op].forms if form]
            if len(forms) < op.args[0].ndim or op.args[0].dtype.kind != "f" or op in self.order.serial:
                continue
            if op in self.lanes.adjacent:
                axis = op.attrs["unit"]
                forms[axis] = Affine(Linear(forms[axis].first.terms), forms[axis].slope)
            elif any(form.slope.known != 0 for form in forms):
                continue
            found[op.args[0], tuple(forms)].append(op)
        return found

    def strips(self) -> Strips:
        lanes, body = self.lanes, self.body
        block = lanes.block = Block([Value(INT, "trip")])
        for lane in range(lanes.width):
            lanes.scalars[body.params[0], lane] = lanes.map("add", block.params[0], lane, small=True)
        for param in body.params[1:]:
            block.params.append(lanes.twin(param) if param in self.sums else param.like())
        entering = dict(zip(body.params, block.params))
        collected = self._collected()
        rows = find_rows(self.order, self.setting.shapes)
        deferred = {op for ops in (*collected.values(), *(each.ops for each in rows)) for op in ops}
        for each in rows:
            self.tests += each.tests(self.forms)
            if each.ops[0].kind == "load":
                each.load(lanes, self.forms, body.params[0])
        for group in self.groups:
            self._write([node for node in group if node not in deferred], entering)
        for each in rows:
            if each.ops[0].kind == "increment":
                each.add(lanes, self.forms, body.params[0])
        last = lanes.width - 1
        pairs = zip(body.params[1:], body.yields[1:])
        block.yields = [TRUE, *(lanes.vector(v) if p in self.sums else lanes.lane(v, last) for p, v in pairs)]
        leftovers = [leftover for ops in collected.values() for leftover in self._collect(ops)]
        remove_dead(Function("strip", block))

        def emit(builder: Builder, first: Value, stop: Value, carried: list[Value]) -> list[Value]:
            starts = [self._start(builder, param, value) for param, value in zip(body.params[1:], carried)]
            starts += [Constant(-0.0, param.type) for param in block.params[1 + len(carried) :]]
            attrs = {"speculative": self.fails, "bounded": "bounded" in self.loop.attrs}
            args = [first, stop, integer(lanes.width), TRUE, *starts]
            results = builder.op("loop", args, [value.type for value in starts], [block], **attrs).results
            for leftover, vector in zip(leftovers, results[len(carried) :], strict=True):
                leftover(builder, vector, stop)
            pairs = zip(body.params[1:], results)
            return [combine(builder, self.sums[p], value) if p in self.sums else value for p, value in pairs]

        return Strips(lanes.width, self.tests + self.order.tests, costs.of(block) / lanes.width, emit)

    def _start(self, builder: Builder, param: Value, value: Value) -> Value:
        if param not in self.sums:
            return value
        others = scalar(-0.0, value.dtype) if self.sums[param] == "add" else value
        return shuffle(builder, [(value, 0), *[(others, 0)] * (self.lanes.width - 1)])

    def _write(self, group: list[Node], entering: dict[Value, Value]) -> None:
        lanes = self.lanes
        if len(group) == 1 and isinstance(op := group[0], Op) and op not in self.order.serial:
            return lanes.write(op)
        for lane in range(lanes.width):
            for node in group:
                if isinstance(node, Op):
                    lanes.write_lane(node, lane)
                else:
                    lanes.scalars[node, lane] = lanes.lane(self.carried[node], lane - 1) if lane else entering[node]

    def _collect(self, increments: list[Op]) -> list[Leftover]:
        """Add increments up. What belongs to no element of this strip is carried on, and is left over in the end."""
        lanes, forms, block = self.lanes, self.forms, self.lanes.block
        lanes.position = increments[0].position
        direction = lanes.adjacent.get(increments[0], 0)
        places = {op: [form for form in self.order.accesses[op].forms if form] for op in increments}
        ahead = {op: direction * places[op][op.attrs["unit"]].first.constant if direction else 0 for op in increments}
        leftovers: list[Leftover] = []

        def carry(op: Op, count: int) -> Value:
            def leftover(builder: Builder, vector: Value, stop: Value) -> None:
                for back in range(1, count + 1) if count else [0]:
                    index = [forms.at(builder, form, builder.map("subtract", stop, back)) for form in places[op]]
                    term = (
                        shuffle(builder, [(vector, lanes.places[-back])]) if back else combine(builder, "add", vector)
                    )
                    builder.op("increment", [op.args[0], *index, term], **op.attrs)

            leftovers.append(leftover)
            block.params.append(Value(lanes.widened(op.args[-1].type)))
            return block.params[-1]

        if not direction:
            block.yields.append(lanes.sum([carry(increments[0], 0), *(lanes.vector(op.args[-1]) for op in increments)]))
            return leftovers
        while increments:
            base, terms = min(increments, key=ahead.__getitem__), []
            for shift in range(lanes.width):
                if ops := [op for op in increments if ahead[op] - ahead[base] == shift]:
                    now = lanes.sum([lanes.vector(op.args[-1]) for op in ops])
                    if shift:
                        sources = carry(ops[0], shift), now
                        block.yields.append(now)
                        picks = [(sources[lane >= shift], lanes.places[lane - shift]) for lane in lanes.places]
                        now = shuffle(lanes, picks)
                    terms.append(now)
            lanes.put(base, lanes.sum(terms))
            increments = [op for op in increments if ahead[op] - ahead[base] >= lanes.width]
        return leftovers
