"""Makes functions of the calls that recur, and finds their types by iteration. Other calls are inlined or shared."""

from __future__ import annotations

from typing import Any

from adjoint.frontend.lower import Lowered
from adjoint.ir.nodes import Block, Function, Value, placeholder
from adjoint.ir.operations import Call
from adjoint.specialize import sharing
from adjoint.specialize.core import control, exceptions, joins, lattice, unrolling
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.frames import Frame, Recursion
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
        if recursion.lowered is lowered and recursion.rules == cx.nesting.rules:
            return _recur(cx, recursion, inputs)
    site = cx.reach()
    earlier = [frame for frame in cx.frames.stack if frame.code is lowered.code and frame.signature is not None]
    exact = owner_of(namespace) is Owner.ADJOINT
    if earlier and not exact and unrolling.wants(cx, False):
        unrolling.check_budget(cx)
        exact = True
    signature = cx.nesting.rules, _signature(cx, inputs, exact)
    same = [frame for frame in earlier if frame.signature == signature] or earlier[:-MOST_SELF_INLININGS]
    if same:
        # With pools, the outermost call differs only in objects that are about to be rows too.
        cx.facts.recursive.add(outermost := (earlier if cx.has_pools and not exact else same)[0].site)
        raise Restart([outermost])

    def inline(inputs: Struct) -> Abstract:
        frame = Frame(
            site, lowered.code, namespace, lowered.captured, dict(zip(cells, inputs.items[len(names) :])), signature
        )
        return cx.inline(frame, lowered.body, dict(zip(names, inputs.items)))

    if site not in cx.facts.recursive:
        is_ours = owner_of(namespace) is Owner.ADJOINT
        return inline(inputs) if is_ours else sharing.call(cx, lowered.code, namespace, site, inputs, inline)
    outer, roll_back = dict(cx.heap.state), cx.savepoint()
    params = joins.type_of(cx, inputs, outer)
    recursion = Recursion(
        lowered, Function(lowered.code.co_name), outer, params, bool(exceptions.catcher_of(cx, None)), cx.nesting.rules
    )
    while True:
        try:
            with cx.step(site), cx.frames.setting(recursions=[*cx.frames.recursions, recursion]):
                _define(cx, recursion, inline)
            break
        except _Widened as widened:
            if widened.args[0] is not recursion:
                raise
            roll_back()
    cx.heap.state = dict(outer)
    return _recur(cx, recursion, inputs)


def _define(cx: Context, recursion: Recursion, inline: Any) -> None:
    body = recursion.function.body = Block([Value(type) for type in lattice.leaf_types(recursion.params)])
    inputs = joins.rebuild(cx, recursion.params, iter(body.params))
    with cx.frames.setting(parameters=frozenset(body.params)):
        end = control.run_path(cx, body, lambda: exceptions.capture(cx, lambda: inline(inputs), recursion.catching))
    if end is None:
        body.yields = [placeholder(type) for type in lattice.leaf_types(recursion.result)] if recursion.result else []
        return
    value_type = joins.type_of(cx, end.value, recursion.outer, repeats=True)
    value_type = joins.join(cx, recursion.result or value_type, value_type)
    if value_type != recursion.result:
        recursion.result = value_type
        raise _Widened(recursion)
    with cx.inside(body):
        body.yields = joins.flatten(cx, end.value, value_type)


def _recur(cx: Context, recursion: Recursion, inputs: Struct) -> Abstract:
    params = joins.join(cx, recursion.params, joins.type_of(cx, inputs, recursion.outer, repeats=True))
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
