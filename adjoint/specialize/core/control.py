"""Emits branches, blocks and loops, and merges the states of their paths.

A variable on which the paths differ becomes a result of the region, and one on which they agree stays as it is:

    if c:                      %y = if %c
        y, z = x * x, 1                 %1 = multiply %x, %x; yield %1
    else:                           else
        y, z = x, 1                     yield %x                        # z is still the constant 1
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from adjoint.ir.builder import TRUE
from adjoint.ir.nodes import Block, Constant, Op, Value, identity, is_constant, next_serial, placeholder
from adjoint.ir.operations import FOREVER, Exit, If, Labeled, Loop, is_map
from adjoint.ir.types import INT
from adjoint.specialize.core import joins, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.frames import Edge
from adjoint.specialize.core.signals import Unreachable
from adjoint.specialize.core.values import NONE, UNBOUND, Abstract, Choice, Number, Ref, Slot, State

Thunk = Callable[[], Abstract | None]


def run_path(cx: Context, block: Block, fill: Thunk) -> Edge | None:
    """Specialize a path into a block. Give its end, unless it never gets there."""
    try:
        with cx.inside(block):
            value = fill()
    except Unreachable:
        return None
    return Edge(None, block, cx.heap.state, value or NONE)


def changed_slots(cx: Context, before: State, states: Sequence[State]) -> list[Slot]:
    """The variables in scope, and the objects from before a region, that some path through it changes."""
    frames = {frame.site for frame in cx.frames.stack}
    slots = dict.fromkeys(slot for state in states for slot, value in state.items() if before.get(slot) is not value)
    slots.update(dict.fromkeys(slot for state in states for slot in before if slot not in state))
    return [s for s in slots if (s in before or s in cx.entry.origins if isinstance(s, Ref) else s[0] in frames)]


def _name(leaves: list[Value], slot: Slot | None) -> list[Value]:
    if isinstance(slot, tuple) and not slot[1].startswith("."):
        for leaf in leaves:
            leaf.name = leaf.name or slot[1].partition(".")[0]
    return leaves


def merge(cx: Context, edges: Sequence[Edge], before: State, since: int, op: Op) -> tuple[list[list[Value]], Abstract]:
    """Continue after `op` from any of `edges`. Give what each edge must yield, and the merged value.

    `op` gains a result for each IR value on which the edges differ, or that was made `since` the region began.
    """
    pending: list[Slot | None] = [None, *changed_slots(cx, before, [edge.state for edge in edges])]
    columns: list[list[Value]] = [[] for _ in edges]
    after, result = dict(before), NONE
    for slot in pending:
        values = [edge.value if slot is None else cx.heap.held(edge.state, slot) for edge in edges]
        own = []
        for edge, value in zip(edges, values):
            with cx.heap.setting(state=edge.state):
                own += [joins.type_of(cx, value, before)] if value is not None else []
        value_type = joins.join_all(cx, own)
        if isinstance(slot, Ref) and not isinstance(value_type, lattice.Record):
            cx.heap.pack_or_escape(slot)
        pending += [
            r
            for r in dict.fromkeys(lattice.objects_in(value_type))
            if cx.heap.held(before, r) is None and r not in pending
        ]
        rows = []
        for edge, value in zip(edges, values):
            with cx.at(edge):
                flat = None if value is None else joins.flatten(cx, value, value_type)
            rows.append(list(map(placeholder, lattice.leaf_types(value_type))) if flat is None else flat)
        leaves = []
        for candidates in zip(*rows):
            first = candidates[0]
            outside = isinstance(first, Constant) or first.serial < since or first in cx.entry.paths
            if outside and len(set(map(identity, candidates))) == 1:
                leaves.append(first)
            else:
                leaves += _name([op.add_result(Value(first.type))], slot)
                for column, candidate in zip(columns, candidates):
                    column.append(candidate)
        cx.heap.state = after
        merged = joins.rebuild(cx, value_type, iter(leaves))
        if slot is None:
            result = merged  # type: ignore[assignment]
        elif merged is UNBOUND:
            after.pop(slot, None)
        else:
            after[slot] = merged
    return columns, result


def _resume(cx: Context, edge: Edge) -> Abstract:
    """Continue from the only path that goes on; it needs no region."""
    cx.block.ops.extend(edge.block.ops)
    cx.heap.state = edge.state
    return edge.value


def _narrow(cx: Context, condition: Value, holds: bool) -> None:
    """Drop the options of variables that a test of their tag rules out."""
    op = condition.op
    if is_map(op, "invert"):
        _narrow(cx, op.args[0], not holds)
    elif is_map(op, "equal") and isinstance(tag := op.args[1], Constant):
        for slot, value in cx.heap.state.items():
            if isinstance(value, Choice) and value.tag is op.args[0]:
                left = {k: option for k, option in value.options.items() if (k == tag.value) == holds}
                if left:
                    cx.heap.state[slot] = Choice(value.tag, left) if len(left) > 1 else next(iter(left.values()))


def branch(cx: Context, condition: Value, then: Thunk, otherwise: Thunk = lambda: None) -> Abstract:
    if isinstance(condition, Constant):
        return (then if condition.value else otherwise)() or NONE
    before, since, blocks, site = cx.heap.state, next_serial(), [Block(), Block()], cx.site()
    edges = []
    for block, fill, holds in zip(blocks, (then, otherwise), (True, False)):
        cx.heap.state = dict(before)
        _narrow(cx, condition, holds)
        with cx.step((site, holds)):
            edges.append(run_path(cx, block, fill))
    live = [edge for edge in edges if edge]
    op = cx.append(
        If([condition], blocks=[Block() if edge and len(live) == 1 else b for edge, b in zip(edges, blocks)])
    )
    if not live:
        raise Unreachable
    if len(live) == 1:
        return _resume(cx, live[0])
    (op.then.yields, op.otherwise.yields), value = merge(cx, live, before, since, op)
    return value


def switch(cx: Context, tag: Value, cases: dict[int, Thunk]) -> Abstract:
    """Run the case for a tag, which is one of the keys."""
    (key, first), *rest = cases.items()
    if not rest:
        return first() or NONE
    if isinstance(tag, Constant) and tag.value in cases:
        return cases[tag.value]() or NONE
    return branch(cx, cx.map("equal", tag, key), first, lambda: switch(cx, tag, dict(rest)))


def split(cx: Context, value: Abstract, use: Callable[[Abstract], Abstract | None], numbers: bool = True) -> Abstract:
    """Apply `use` to each thing that a value may be, on a path of its own."""
    value = cx.force(value)
    if isinstance(value, Choice):
        cases = {k: functools.partial(split, cx, option, use, numbers) for k, option in value.options.items()}
        with cx.frames.setting(is_splitting=True):
            return switch(cx, value.tag, dict(cases))
    if isinstance(value, Number) and numbers:
        number = value

        def case(kind: int) -> Thunk:
            return lambda: use(joins.instance(cx, number, kind))

        return switch(cx, number.tag, {kind: case(kind) for kind in sorted(number.kinds)})
    return use(value) or NONE


def split_all(cx: Context, values: Sequence[Abstract], use: Callable[..., Any], numbers: bool = True) -> Abstract:
    values = [cx.force(value) for value in values]
    for k, value in enumerate(values):
        if isinstance(value, Choice) or numbers and isinstance(value, Number):
            return split(
                cx, value, lambda one: split_all(cx, [*values[:k], one, *values[k + 1 :]], use, numbers), numbers
            )
    return use(*values) or NONE


def labeled(cx: Context, label: object, fill: Thunk) -> Abstract:
    """A block that `leave` can leave early."""
    before, since, block = cx.heap.state, next_serial(), Block()
    cx.heap.state = dict(before)
    end = run_path(cx, block, fill)
    edges = [edge for edge in cx.frames.edges if edge.label is label] + ([end] if end else [])
    cx.frames.edges[:] = [edge for edge in cx.frames.edges if edge.label is not label]
    for edge in cx.frames.edges:
        if edge.block is block:
            # The path ends here, on its way to an outer block; it gets a place of its own for what it must yield.
            edge.block = Block()
            with cx.inside(block):
                cx.append(Labeled(blocks=[edge.block], label=0, diverges=True))
    if not edges:
        cx.block.ops.extend(block.ops)
        raise Unreachable
    if len(edges) == 1 and edges[0].block is block:
        return _resume(cx, edges[0])
    op = cx.append(Labeled(blocks=[block], label=cx.site()))
    columns, value = merge(cx, edges, before, since, op)
    block.yields = [placeholder(result.type) for result in op.results]
    for edge, column in zip(edges, columns):
        if edge.block is block:
            block.yields = column
        else:
            edge.block.ops.append(Exit(column, label=op.label, position=cx.position))
    return value


def leave(cx: Context, label: object, value: Abstract = NONE) -> NoReturn:
    cx.frames.edges.append(Edge(label, cx.block, cx.heap.state, value))
    raise Unreachable


def _item_type(cx: Context, contents: lattice.ValueType) -> lattice.ValueType | None:
    """That of a list's items, if it means the same after a restart. Knowing it now saves another."""
    if cx.has_pools or not isinstance(contents, lattice.Record) or contents.cls is not list or contents.keys:
        return None
    return joins.join_all(cx, contents.items) if contents.items and not any(lattice.objects_in(contents)) else None


def loop(
    cx: Context, bounds: Sequence[Value], go: Value, body: Callable[[Value], Value | None], parallel: bool = False
) -> None:
    """Loop over `range(*bounds)` while `go`, and then what `body(index)` gives, holds.

    A `parallel` loop has a number under that attribute, which its reverse shares.
    """
    site, (start, stop, step) = cx.site(), bounds
    carried: dict[Slot, lattice.ValueType] = cx.loops.setdefault(site, {})
    before, roll_back = dict(cx.heap.state), cx.savepoint()

    def widen(slots: Sequence[Slot]) -> bool:
        old, reshaped = dict(carried), {}
        for slot in slots:
            value = cx.heap.held(cx.heap.state, slot)
            if value is None:
                carried.pop(slot, None)
                continue
            value_type = joins.type_of(cx, value, before, repeats=True)
            carried[slot] = joins.join(cx, carried.get(slot, value_type), value_type)
            if isinstance(slot, Ref) and not isinstance(carried[slot], lattice.Record):
                reshaped[slot] = _item_type(cx, value_type)
        if reshaped:
            cx.heap.pack_or_escape(*reshaped, item_types=list(reshaped.values()))
        return old != carried

    def flatten() -> list[Value]:
        return [
            leaf
            for slot, value_type in carried.items()
            for leaf in joins.flatten(cx, cx.heap.held(cx.heap.state, slot) or NONE, value_type)
        ]

    def rebuild() -> list[Value]:
        cx.heap.state, made = dict(before), []
        for slot, value_type in carried.items():
            leaves = _name([Value(type) for type in lattice.leaf_types(value_type)], slot)
            cx.heap.state[slot] = joins.rebuild(cx, value_type, iter(leaves))
            made += leaves
        return made

    def trip() -> None:
        shared = cx.nesting.apart() if parallel else cx.nesting.shared
        with cx.heap.setting(before_loop=before), cx.nesting.setting(shared=shared), cx.budget.looping():
            block.yields = [body(block.params[0]) or TRUE]

    while True:
        with cx.step(site):
            widen(list(carried))
            initial = flatten()
            block = Block([Value(INT), *rebuild()])
            head = dict(cx.heap.state)
            ends = run_path(cx, block, trip)
            changed = [
                s for s in changed_slots(cx, head, [cx.heap.state]) if not isinstance(s, Ref) or cx.heap.held(before, s)
            ]
            if not ends or not widen([*carried, *changed]):
                with cx.inside(block):
                    block.yields = block.yields + flatten() if ends else [TRUE, *block.params[1:]]
                break
        roll_back()
    op = cx.append(Loop.over(start, stop, step, go, initial, block))
    op.parallel = site if parallel else None
    for result in rebuild():
        op.add_result(result)
    if is_constant(stop, FOREVER) and is_constant(go, True) and is_constant(op.continues, True):
        op.diverges = True
        raise Unreachable
