"""Makes functions of the calls that recur, and finds their types by iteration. Other calls are inlined or shared."""

from __future__ import annotations

from typing import Any

from adjoint.frontend.lower import Lowered
from adjoint.ir.nodes import Block, Function, Value, placeholder
from adjoint.ir.operations import Call
from adjoint.specialize import circles, sharing
from adjoint.specialize.core import control, exceptions, joins, lattice, unrolling
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.frames import Circle, Frame, Recursion
from adjoint.specialize.core.signals import Restart, Unreachable
from adjoint.specialize.core.values import (
    Abstract,
    Const,
    Kwargs,
    Lazy,
    Ref,
    Struct,
    Typed,
    as_typed,
    class_of,
    make_tuple,
)
from adjoint.support.ownership import Owner, owner_of

# How often a function may be inlined within itself, with arguments of ever new types.
MOST_SELF_INLININGS = 16


class _Widened(Exception):
    """A recursive call needs wider parameters than its function has."""


def _signature(cx: Context, value: Abstract, exact: bool) -> Any:
    """What tells a call that walks a finite structure from one that may recur without end."""
    if isinstance(value, Struct):
        return value.cls, tuple(_signature(cx, item, exact) for item in value.items)
    if isinstance(value, Const) and (exact or not as_typed(value)):
        return repr(value.value)
    if cx.heap.is_packed(value):
        return list
    if isinstance(value, Typed) and value.value.is_array:
        return value.value.type
    return value if isinstance(value, Ref | Lazy) else as_typed(value) is None and class_of(value)


def enter(cx: Context, lowered: Lowered, namespace: dict[str, Any], bound: Kwargs, cells: Kwargs) -> Abstract:
    names = sorted(bound)
    inputs = make_tuple(*(bound[name] for name in names), *cells.values())
    for recursion in cx.frames.recursions:
        if recursion.lowered is lowered and recursion.circle.rules == cx.nesting.rules:
            return _recur(cx, recursion, inputs)
    site = cx.reach()
    earlier = [frame for frame in cx.frames.stack if frame.code is lowered.code and frame.signature is not None]
    exact = owner_of(namespace) is Owner.ADJOINT
    if earlier and not exact and unrolling.wants(cx, False):
        unrolling.check_budget(cx)
        exact = True
    signature = cx.nesting.rules, _signature(cx, inputs, exact)
    same = [frame for frame in earlier if frame.signature == signature] or earlier[:-MOST_SELF_INLININGS]
    recurs = not cx.facts.recursive.isdisjoint((site, lowered.code))
    if same and lowered.code not in cx.facts.recursive:
        # With pools, the outermost call differs only in objects that are about to be rows too.
        is_anywhere = cx.has_pools and not exact
        cx.facts.recursive.add(lowered.code if is_anywhere else same[0].site)
        raise Restart([(earlier if is_anywhere else same)[0].site])

    def inline(inputs: Struct) -> Abstract:
        frame = Frame(
            site, lowered.code, namespace, lowered.captured, dict(zip(cells, inputs.items[len(names) :])), signature
        )
        return cx.inline(frame, lowered.body, dict(zip(names, inputs.items)))

    if not recurs:
        is_ours = owner_of(namespace) is Owner.ADJOINT
        return inline(inputs) if is_ours else sharing.call(cx, lowered.code, namespace, site, inputs, inline)
    key = circles.key_of(cx, lowered, namespace)
    if not (callee := circles.find(cx, key, inputs)):
        with cx.step(site), cx.heap.setting(state=dict(cx.heap.state)):
            circle = circles.around(cx)
            callee = _member(cx, circle, key, inputs, inline) if circle else _head(cx, key, inputs, inline)
    return _recur(cx, callee, inputs)


def _head(cx: Context, key: Any, inputs: Struct, inline: sharing.Inline) -> Recursion:
    (lowered, catching, *_), circle, uses = key, circles.start(cx), cx.protection.count()
    head = Recursion(lowered, Function(lowered.code.co_name), circle, joins.type_of(cx, inputs, circle.outer), catching)
    _settle(cx, head, inline)
    circle.defined[key] = head
    # What protects arrays goes by the order in which their uses are noted, and a later call would note none.
    if circle.region is not None and not cx.frames.recursions and cx.protection.count() == uses:
        cx.frames.circles.append(circle)
    return head


def _member(cx: Context, circle: Circle, key: Any, inputs: Struct, inline: sharing.Inline) -> Recursion:
    (lowered, catching, *_), params = key, joins.type_of(cx, inputs, circle.outer, repeats=True)
    member = Recursion(lowered, Function(lowered.code.co_name), circle, params, catching)
    if last := circle.latest.get(key):
        member.params, member.catching, member.result = joins.join(cx, last.params, params), last.catching, last.result
    circle.latest[key] = member
    _settle(cx, member, inline)
    circle.defined[key] = member
    return member


def _settle(cx: Context, recursion: Recursion, inline: sharing.Inline) -> None:
    """Define a function until its types hold. The members that are defined inside it go when it does."""
    circle, roll_back, calls = recursion.circle, cx.savepoint(), cx.budget.inlined_calls
    is_head, defined = recursion not in circle.latest.values(), dict(circle.defined)
    while True:
        try:
            with cx.step(None), cx.frames.setting(recursions=[*cx.frames.recursions, recursion]):
                if _define(cx, recursion, inline):
                    circle.is_stale = True
            if not (is_head and circle.is_stale):
                return
        except BaseException as error:
            if not isinstance(error, _Widened) or error.args[0] is not recursion:
                circle.defined = defined
                raise
        roll_back()
        circle.defined, cx.budget.inlined_calls = dict(defined), calls
        circle.is_stale &= not is_head


def _define(cx: Context, recursion: Recursion, inline: sharing.Inline) -> bool:
    """Say whether the result has widened."""
    body = recursion.function.body = Block([Value(type) for type in lattice.leaf_types(recursion.params)])
    inputs, known = joins.rebuild(cx, recursion.params, iter(body.params)), recursion.result
    assert isinstance(inputs, Struct)
    with cx.frames.setting(parameters=frozenset(body.params)):
        end = control.run_path(cx, body, lambda: exceptions.capture(cx, lambda: inline(inputs), recursion.catching))
    if end is None:
        body.yields = [placeholder(type) for type in lattice.leaf_types(known)] if known else []
        return False
    value_type = joins.type_of(cx, end.value, recursion.circle.outer, repeats=True)
    recursion.result = joins.join(cx, known or value_type, value_type)
    if recursion.result == known:
        with cx.inside(body):
            body.yields = joins.flatten(cx, end.value, known)
    return recursion.result != known


def _recur(cx: Context, recursion: Recursion, inputs: Struct) -> Abstract:
    params = joins.join(cx, recursion.params, joins.type_of(cx, inputs, recursion.circle.outer, repeats=True))
    catching = recursion.catching or bool(exceptions.catcher_of(cx, None))
    if recursion in cx.frames.recursions and (params, catching) != (recursion.params, recursion.catching):
        recursion.params, recursion.catching = params, catching
        raise _Widened(recursion)
    types = lattice.leaf_types(recursion.result) if recursion.result else []
    op = cx.append(Call(joins.flatten(cx, inputs, recursion.params), callee=recursion.function), *types)
    if recursion.result is None:
        op.diverges = True
        raise Unreachable
    return exceptions.release(cx, joins.rebuild(cx, recursion.result, iter(op.results)))
