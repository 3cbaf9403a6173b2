"""Emits branches, blocks, loops and exceptions, and merges the states of their paths.

A variable on which the paths differ becomes a result of the region, and one on which they agree stays as it is:

    if c:                      %y = if %c
        y, z = x * x, 1                 %1 = multiply %x, %x; yield %1
    else:                           else
        y, z = x, 1                     yield %x                        # z is still the constant 1

An exception that a `try` may handle becomes an exit to its handler, so typed IR has no `try`.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from adjoint.ir.builder import TRUE
from adjoint.ir.nodes import Block, Constant, Op, Value, identity, is_constant, next_serial, placeholder
from adjoint.ir.operations import FOREVER, Exit, If, Labeled, Loop, Map, Raise, Role, is_map
from adjoint.ir.types import BOOL, INT, OBJECT
from adjoint.primitives.registry import partials_of, unknown
from adjoint.runtime import checks, unwinding
from adjoint.specialize.core import joins, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.frames import Catcher, Edge
from adjoint.specialize.core.signals import Unreachable
from adjoint.specialize.core.values import (
    NONE,
    UNBOUND,
    Abstract,
    Choice,
    Dynamic,
    Failure,
    Number,
    Ref,
    Slot,
    State,
    Struct,
)
from adjoint.support.errors import AdjointError, UnsupportedError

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
        old = dict(carried)
        for slot in slots:
            value = cx.heap.held(cx.heap.state, slot)
            if value is None:
                carried.pop(slot, None)
                continue
            value_type = joins.type_of(cx, value, before, repeats=True)
            carried[slot] = joins.join(cx, carried.get(slot, value_type), value_type)
            if isinstance(slot, Ref) and not isinstance(carried[slot], lattice.Record):
                cx.heap.pack_or_escape(slot)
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
        with cx.heap.setting(before_loop=before):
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


def catcher_of(cx: Context, *classes: type | None) -> Catcher | None:
    """The innermost `try` that may handle an exception of one of these classes; None stands for any."""
    for catcher in reversed(cx.frames.catchers):
        if any(issubclass(cls, catcher.classes) if cls else catcher.classes for cls in classes):
            return catcher
    return None


def catches_computations(cx: Context) -> bool:
    """Whether a `try` may handle what a computation raises. One that only guards an import does not."""
    return any(not issubclass(cls, ImportError) for catcher in cx.frames.catchers for cls in catcher.classes)


def is_fatal(cx: Context, error: Dynamic) -> Value:
    """Whether an exception is one that the program must not catch; see `runtime.unwinding`."""
    if error.cls and error.cls is not BaseException:
        return Constant(issubclass(error.cls, AdjointError), BOOL)
    return cx.foreign(unwinding.is_fatal, [error.value], [BOOL], Role.DISCARDS)[0]


def throw(cx: Context, error: Dynamic) -> NoReturn:
    """Raise an exception that arises here."""
    if catcher := catcher_of(cx, error.cls):
        if error.cls is None or issubclass(error.cls, AdjointError):
            where = Constant(cx.position and dataclasses.astuple(cx.position))
            cx.foreign(unwinding.locate_if_fatal, [error.value, where], [], Role.DISCARDS)
        leave(cx, catcher, error)
    cx.append(Raise([error.value]))
    raise Unreachable


def rethrow(cx: Context, error: Abstract) -> NoReturn:
    """Raise an exception that the program holds. A fatal one already has its position."""

    def unlocated(one: Dynamic) -> None:
        with cx.setting(position=None):
            throw(cx, one)

    def pass_on(one: Abstract) -> None:
        assert isinstance(one, Dynamic)
        if catcher := catcher_of(cx, one.cls):
            leave(cx, catcher, one)
        branch(cx, is_fatal(cx, one), lambda: unlocated(one), lambda: throw(cx, one))

    split(cx, error, pass_on)
    raise Unreachable


def add_landing_pads(cx: Context, ops: Sequence[Op]) -> None:
    """Give the transforms a way to the handlers from each of `ops` that they may have to refuse."""
    for op in ops:
        if isinstance(op, Map) and op.function is not None and unknown in (partials_of(op) or [unknown]):
            operands = [Constant(unwinding.landing_pad), op.result]
            failed, error = cx.foreign(checks.attempt, operands, [BOOL, OBJECT], Role.DISCARDS, unpacks=True)
            branch(cx, failed, lambda: throw(cx, Dynamic(error, UnsupportedError)))


def fail(cx: Context, cls: type[BaseException], *args: Any) -> NoReturn:
    """Raise a new exception at run time."""
    operands = [arg if isinstance(arg, Value) else Constant(arg) for arg in args]
    if catcher_of(cx, cls):
        throw(cx, Dynamic(cx.foreign(cls, operands, [OBJECT], Role.DISCARDS)[0], cls))
    cx.append(Raise([Constant(cls), *operands]))
    raise Unreachable


def fail_like(cx: Context, error: BaseException) -> NoReturn:
    """Raise at run time what was just raised at compile time."""
    if isinstance(error, AdjointError):
        cx.position = error.position or cx.position
        fail(cx, type(error), error.problem, error.advice)
    cls = next(cls for cls in type(error).__mro__ if not cls.__name__.startswith(("_", "UFunc")))
    fail(cx, cls, *(error.args if cls is type(error) else [str(error)]))


def fail_if(cx: Context, condition: Value, cls: type[BaseException], *args: Any) -> None:
    branch(cx, condition, lambda: fail(cx, cls, *args))


def attempt(cx: Context, classes: tuple[type, ...], body: Thunk, handler: Callable[[Abstract], Any]) -> Abstract:
    """`try` with one `except` clause."""

    def handle(error: Abstract) -> Abstract:
        assert isinstance(error, Dynamic)
        if error.cls and error.cls is not BaseException:
            caught: Value = Constant(not issubclass(error.cls, AdjointError), BOOL)
        else:
            [caught] = cx.foreign(unwinding.is_caught, [error.value, Constant(classes)], [BOOL], Role.DISCARDS)
        return branch(cx, caught, lambda: handler(error), lambda: rethrow(cx, error))

    return intercept(cx, classes, body, lambda error: split(cx, error, handle))


def intercept(cx: Context, classes: tuple[type, ...], body: Thunk, handler: Callable[[Abstract], Any]) -> Abstract:
    """Each place in `body` that may raise one of `classes` becomes an exit to the handler, which must pass on what it
    may not catch."""
    done, catcher = object(), Catcher(classes)

    def protected() -> None:
        with cx.frames.setting(catchers=[*cx.frames.catchers, catcher]):
            value = body()
        leave(cx, done, value or NONE)

    return labeled(cx, done, lambda: handler(labeled(cx, catcher, protected)))


def capture(cx: Context, body: Thunk, catching: bool) -> Abstract:
    """Run code that no exit may leave. If `catching`, an exception becomes a `Failure` for `release` to raise."""
    with cx.frames.setting(catchers=[]):
        if not catching:
            return body() or NONE
        return intercept(cx, (BaseException,), body, lambda error: Struct(Failure, (error,)))


def is_failure(value: Abstract) -> bool:
    return isinstance(value, Struct) and value.cls is Failure


def release(cx: Context, value: Abstract) -> Abstract:
    def raise_again(failure: Any) -> None:
        rethrow(cx, failure.items[0])

    if is_failure(value):
        raise_again(value)
    if isinstance(value, Choice):
        for tag, option in value.options.items():
            if is_failure(option):
                branch(cx, cx.map("equal", value.tag, tag), lambda: raise_again(option))
        left = dict(itertools.filterfalse(lambda pair: is_failure(pair[1]), value.options.items()))
        return Choice(value.tag, left) if len(left) > 1 else next(iter(left.values()))
    return value
