"""Derivatives taken inside the program: outlines the function, and leaves a `Derive` operation for the transforms."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from adjoint.analysis.aliases import is_contiguous
from adjoint.ir.nodes import Block, Constant, Function, Value, next_serial
from adjoint.ir.operations import Call, Derive, DeriveMode, DynamicCall, Request, Role
from adjoint.ir.types import INT, OBJECT, Array
from adjoint.primitives import intrinsics as library
from adjoint.runtime.derivatives import shadows
from adjoint.runtime.derivatives.residual import Residual, Sweep
from adjoint.runtime.objects import syntax
from adjoint.runtime.objects.copies import WRITTEN_TWICE, Copies
from adjoint.specialize.core import control, exceptions, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed, attribute_path, item_path
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.signals import Decline, Unreachable
from adjoint.specialize.core.values import (
    Abstract,
    Choice,
    Const,
    Dynamic,
    Number,
    Ref,
    Struct,
    Typed,
    make_tuple,
    wrap,
)
from adjoint.specialize.derivatives import trees
from adjoint.specialize.derivatives.trees import Leaf, Node, Tree
from adjoint.specialize.heap import boxing
from adjoint.specialize.python import closures, dynamic
from adjoint.support.errors import ActivityError


@dataclass(slots=True)
class _Outlined:
    """A `Derive` operation that has yet to get the operands and results of its mode, and to be emitted."""

    op: Derive
    inputs: Tree
    outputs: Tree
    result: Abstract
    # The outputs' leaves as they are after the operation.
    values: list[Value]


def _outline(cx: Context, name: Abstract, function: Abstract, inputs: Abstract, request: Request) -> _Outlined:
    tree = trees.describe_arguments(cx, inputs)
    leaves = trees.leaves(tree)
    since = next_serial()
    body = Block([leaf.value.like() for leaf in leaves])
    cx.nesting.arguments.update({param: leaf.value for param, leaf in zip(body.params, leaves)})
    described: list[Tree] = []
    known = cx.contiguous()
    cx.nesting.contiguous = known | {
        p for p, leaf in zip(body.params, leaves) if p.is_array and is_contiguous(leaf.value, known)
    }

    def run() -> Abstract:
        made: dict[Tree, Abstract] = {leaf: Typed(param, leaf.weak) for leaf, param in zip(leaves, body.params)}
        private = trees.build(cx, tree, made, primal=True)
        copies = PrivateCopies(
            cx, [(node.source, made[node]) for node in trees.nodes(tree) if isinstance(node, Node) and node.source]
        )
        result = exceptions.capture(cx, lambda: cx.call(function, [private]), catching)
        copies.write_back()
        result = exceptions.release(cx, result)
        assert isinstance(result, Struct)
        described.append(trees.describe(cx, result.items[0], is_input=False))
        return make_tuple(result, *(_carrier(leaf) for leaf in trees.leaves(described[0])))

    before = cx.heap.state
    cx.heap.state = dict(before)
    catching = exceptions.catches_computations(cx)
    with cx.nesting.setting(levels=(*cx.nesting.levels, request.mode), shared=cx.nesting.apart()):
        end = control.run_path(cx, body, lambda: exceptions.capture(cx, run, catching))
    callee = Function(closures.name_of(cx, cx.force(name)), body)
    op = Derive([leaf.value for leaf in leaves], callee=callee, position=cx.position)
    for leaf, param in zip(leaves, body.params):
        leaf.value.name = leaf.value.name or param.name
    if end is not None:
        [body.yields], merged = control.merge(cx, [end], before, since, op)
    if end is None or not described:
        cx.append(Call(op.args, results=op.results, callee=callee, diverges=end is None))
        if end is not None:
            exceptions.release(cx, merged)
        raise Unreachable
    succeeded = (
        next(o for o in merged.options.values() if not exceptions.is_failure(o))
        if isinstance(merged, Choice)
        else merged
    )
    assert isinstance(succeeded, Struct)
    inside = dict(zip(op.results, body.yields))
    values = [_carried(item, leaf) for item, leaf in zip(succeeded.items[1:], trees.leaves(described[0]))]
    for value in values:
        body.yields.append(inside.get(value, value))
        op.add_result(Value(value.type))
    op.request = dataclasses.replace(request, inputs=len(leaves), outputs=len(values), level=len(cx.nesting.levels) + 1)
    return _Outlined(op, tree, described[0], merged, values)


def _carrier(leaf: Leaf) -> Abstract:
    return Dynamic(leaf.value) if leaf.value.type == OBJECT else Typed(leaf.value)


def _carried(item: Any, leaf: Leaf) -> Value:
    return Constant(item.value, leaf.value.type) if isinstance(item, Const) else item.value  # type: ignore[no-any-return]


class PrivateCopies:
    """Inside a derivative, each mutable input is a private copy, so that the same object can be Const elsewhere."""

    def __init__(self, cx: Context, copies: list[tuple[Ref, Abstract]]) -> None:
        self.cx = cx
        counts = collections.Counter(original for original, _ in copies)
        cx.entry.require_distinct(counts)
        self.repeated = {original for original, count in counts.items() if count > 1}
        self.virtual = {copy: original for original, copy in copies if isinstance(copy, Ref)}
        self.initial = {copy: cx.heap.state[copy] for copy in self.virtual}
        cx.heap.originals.update(
            {copy: cx.heap.originals.get(original, original) for copy, original in self.virtual.items()}
        )
        cx.heap.touched -= counts.keys()
        self.real = [(original, copy) for original, copy in copies if isinstance(copy, Dynamic)]
        self.snapshot = None
        if self.real:
            originals = [Dynamic(self._boxed(original)) for original, _ in self.real]
            self.snapshot = boxing.foreign(
                cx, Copies, [*originals, *(copy for _, copy in self.real)], lattice.Boxed(), Role.DISCARDS
            )

    def _boxed(self, original: Ref) -> Value:
        if original not in self.cx.entry.origins:
            self.cx.heap.escape(original)
        return self.cx.entry.boxed(*self.cx.entry.origins[original])

    def _restored(self, value: Abstract) -> Abstract:
        if isinstance(value, Struct):
            return Struct(value.cls, tuple(map(self._restored, value.items)), value.keys)
        return self.virtual.get(value, value) if isinstance(value, Ref) else value

    def write_back(self) -> None:
        cx = self.cx
        cx.heap.touched |= self.repeated
        for copy, original in self.virtual.items():
            changed = cx.heap.state[copy] is not self.initial[copy]
            seen_twice = (
                original in cx.heap.touched or original.site in cx.facts.heap and original not in cx.entry.origins
            )
            if seen_twice and (changed or original in cx.heap.state and original in cx.entry.written):
                exceptions.fail(cx, ActivityError, *WRITTEN_TWICE)
            if changed:
                cx.heap.state[original] = self._restored(cx.heap.state[copy])
        if self.snapshot:
            shared = Const(
                any(original in cx.heap.touched or original.site in cx.facts.heap for original, _ in self.real)
            )
            boxing.foreign(cx, Copies.write_back, [self.snapshot, shared], None, Role.DISCARDS)


def _lanes(cx: Context, lanes: Abstract) -> list[Abstract]:
    if not isinstance(lanes, Struct):
        raise Decline
    return cx.items(lanes)


def _matched(cx: Context, tree: Tree, given: Abstract, values: Sequence[Value], what: str, shapes: Any) -> list[Value]:
    found: dict[Tree, Abstract | None] = {}
    trees.collect(cx, tree, given, what, found)
    return [
        trees.conform(cx, v, shape, found.get(leaf), what) for leaf, v, shape in zip(trees.leaves(tree), values, shapes)
    ]


def _structured(cx: Context, tree: Tree, values: Sequence[Value]) -> Abstract:
    made: dict[Tree, Abstract] = {}
    for leaf, value in zip(trees.leaves(tree), values):
        if value.type != OBJECT:
            made[leaf] = wrap(value, leaf.weak)
            continue
        # The transform gives the structure of a Dynamic output apart from its shadows, whose reading is differentiable.
        parts = lattice.Record(tuple, None, (lattice.Boxed(), lattice.Boxed()))
        skeleton, cells = boxing.foreign(cx, tuple, [Dynamic(value)], parts, Role.MOVES).items  # type: ignore[union-attr]
        numbers = dynamic.call(cx, Const(shadows.read_all), [cells], {})
        made[leaf] = boxing.foreign(cx, shadows.assemble, [skeleton, numbers], lattice.Boxed(), Role.MOVES)
    return trees.build(cx, tree, made)


def _finish(cx: Context, outlined: _Outlined, derivative: Any) -> Abstract:
    result = exceptions.release(cx, outlined.result)
    assert isinstance(result, Struct) and isinstance(result.items[0], Struct)
    return make_tuple(*result.items[0].items, derivative())


@intrinsic(library.push_forward, splits=0)
def _push_forward(
    cx: Context, name: Abstract, function: Abstract, inputs: Abstract, tangents: Abstract, shared: Any = None
) -> Abstract:
    lanes = _lanes(cx, tangents)
    tree = trees.describe_arguments(cx, inputs)
    values = [leaf.value for leaf in trees.leaves(tree)]
    given = [v for lane in lanes for v in _matched(cx, tree, lane, values, "tangent", map(cx.shape, values))]
    outlined = _outline(cx, name, function, inputs, Request(DeriveMode.FORWARD, 0, 0, len(lanes), _flag(cx, shared)))
    outlined.op.args += given
    results = [[outlined.op.add_result(value.like("d_")) for value in outlined.values] for _ in lanes]
    cx.keep(outlined.op)
    return _finish(cx, outlined, lambda: make_tuple(*(_structured(cx, outlined.outputs, lane) for lane in results)))


def _flag(cx: Context, value: Abstract | None) -> bool:
    return bool(value and boxing.static(cx, value))


def _seeds(
    cx: Context, outputs: Tree, values: Sequence[Value], seed: Abstract, what: str, wanted: Sequence[list[Value]] = ()
) -> list[Value]:
    """Seeds for the outputs, of the shapes `wanted` if those are known. An empty array stands for one left out."""
    found: dict[Tree, Abstract | None] = {}
    trees.collect(cx, outputs, seed, what, found)
    return [
        trees.conform(cx, value, shape if found.get(leaf) else None, found.get(leaf), what)
        for leaf, value, shape in itertools.zip_longest(trees.leaves(outputs), values, wanted)
    ]


@intrinsic(library.pull_back, splits=0)
def _pull_back(
    cx: Context, name: Abstract, function: Abstract, inputs: Abstract, seeds: Abstract, shared: Any = None
) -> Abstract:
    lanes = _lanes(cx, seeds)
    outlined = _outline(cx, name, function, inputs, Request(DeriveMode.REVERSE, 0, 0, len(lanes), _flag(cx, shared)))
    op, leaves = outlined.op, trees.leaves(outlined.inputs)
    op.args += [value for lane in lanes for value in _seeds(cx, outlined.outputs, outlined.values, lane, "shadow")]
    results = [[op.add_result(leaf.value.like("d_")) for leaf in leaves] for _ in lanes]
    cx.keep(op)
    return _finish(cx, outlined, lambda: make_tuple(*(_structured(cx, outlined.inputs, lane) for lane in results)))


@intrinsic(library.augment, splits=0)
def _augment(cx: Context, name: Abstract, function: Abstract, inputs: Abstract, shared: Any = None) -> Abstract:
    outlined = _outline(cx, name, function, inputs, Request(DeriveMode.SPLIT, 0, 0, 1, _flag(cx, shared)))
    trees.detach_callables(outlined.inputs)
    outlined.op.sweep = Sweep(inputs=outlined.inputs, outputs=outlined.outputs)
    residual = outlined.op.add_result(Value(OBJECT, "residual"))
    cx.keep(outlined.op)
    return _finish(cx, outlined, lambda: Dynamic(residual, Residual))


@intrinsic(library.resume, splits=0)
def _resume(cx: Context, residual: Abstract, seed: Abstract) -> Abstract:
    residual = cx.force(residual)
    if not isinstance(residual, Dynamic) or residual.value not in cx.entry.paths:
        raise Decline
    path, thing = cx.entry.paths[residual.value]
    sweep: Sweep = thing.sweep
    cx.entry.guard("{}.sweep is {}", path, Fixed(sweep))
    function = sweep.function()
    cx.entry.backend = sweep.backend
    likes = [leaf.value for leaf in trees.leaves(sweep.outputs)] if sweep.outputs else []
    count = len(function.params) - len(likes)
    types = [param.type for param in function.params[:count]] + [INT] * (len(thing.values) - count)
    values = [
        cx.entry.parameter(item_path(attribute_path(path, "values"), k), value, type)
        for k, (value, type) in enumerate(zip(thing.values, types))
    ]
    saved, lengths = values[:count], iter(values[count:])
    if any(isinstance(op, DynamicCall) for op in function.walk()):
        # Its dynamic operations reach the saved shadows through their table, which a derivative of it must know.
        cx.foreign(syntax.make_tuple, [value for value in saved if not value.is_scalar], [], Role.MOVES)
    wanted = [list(itertools.islice(lengths, like.ndim)) for like in likes]
    seeds = _seeds(cx, sweep.outputs, likes, seed, "cotangent", wanted) if sweep.outputs else []
    results = cx.append(Call(saved + seeds, callee=function), *(value.type for value in function.body.yields)).results
    return _structured(cx, sweep.inputs, results) if sweep.inputs else Const(None)


@intrinsic(library.stop_gradient, splits=0)
def _stop_gradient(cx: Context, value: Abstract) -> Abstract:
    def stop(leaf: Value) -> Value:
        if isinstance(leaf.type, Array) and not leaf.ndim:
            cell = cx.alloc([], leaf.dtype)
            cx.store(cell, [], stop(cx.load(leaf)))
            return cell
        return cx.map("stop_gradient", leaf)

    def one(value: Abstract) -> Abstract:
        if isinstance(value, Number):
            return dataclasses.replace(value, real=stop(value.real))
        tree = trees.describe(cx, value, is_input=True)
        return trees.build(
            cx, tree, {leaf: Typed(stop(leaf.value), leaf.weak) for leaf in trees.leaves(tree)}, primal=True
        )

    return control.split(cx, value, one, numbers=False)
