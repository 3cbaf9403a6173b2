"""Calls of the functions that `closure_convert` gives. Their captured values are put back at compile time."""

from __future__ import annotations

import operator
import types
from typing import Any

from adjoint.ir.operations import Role
from adjoint.runtime.derivatives import converted as runtime
from adjoint.specialize.core import exceptions, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import NONE, Abstract, Const, Dynamic, Lazy, Ref
from adjoint.specialize.derivatives import trees
from adjoint.specialize.derivatives.trees import Inert, Node, Tree
from adjoint.specialize.heap import boxing
from adjoint.specialize.python import closures
from adjoint.support.errors import UnsupportedError


@intrinsic(runtime.closure_convert, splits=0)
def _closure_convert(cx: Context, f: Abstract) -> Abstract:
    """Only the run can tell which values are active."""
    raise Decline


def _sample(cx: Context, value: Abstract) -> Any:
    """The object that an argument or global is in the call being compiled."""
    if isinstance(value, Ref) and value in cx.entry.origins and value not in cx.entry.written:
        return cx.entry.origins[value][1]
    if isinstance(value, Lazy):
        return value.sample
    raise Decline


@intrinsic(runtime.call_converted, splits=0)
def _call_converted(cx: Context, converted: Abstract, values: Abstract, /, *args: Abstract, **kwargs: Abstract) -> Any:
    converted = cx.force(converted)
    sample = _sample(cx, converted)
    assert isinstance(converted, Ref)
    fields = dict(zip(vars(sample), cx.heap.content(converted).items))
    if not boxing.static(cx, fields["places"]):
        return cx.call(fields["function"], args, kwargs)
    holders = runtime.search(sample.function, runtime.is_hole)[1]
    nodes: dict[int, Node] = {}

    def describe(value: Abstract, thing: Any) -> Tree:
        if runtime.is_hole(thing):
            return Inert(cx.invoke(operator.getitem, values, Const(thing.index)))
        if id(thing) not in holders:
            return Inert(value)
        if id(thing) in nodes:
            cx.force(value)
            return nodes[id(thing)]
        value = cx.force(value)
        opened = trees.contents_of(cx, closures.closure_of(cx, thing) if isinstance(value, Const) else value)
        assert opened is not None
        content, source = opened
        node = Node(content.cls, content.keys, source)
        nodes.update({id(thing): node} if source else {})
        node.items.extend(map(describe, content.items, runtime.parts_of(thing)))
        if node.cls is types.FunctionType:
            node.items[0] = Inert(NONE)
        return node

    made: dict[Tree, Abstract] = {}
    function = trees.build(cx, describe(fields["function"], sample.function), made, primal=True)
    virtual = {copy: cx.heap.state[copy] for copy in made.values() if isinstance(copy, Ref)}
    real = [copy for copy in made.values() if isinstance(copy, Dynamic)]
    snapshot = real and boxing.foreign(cx, runtime.Snapshot, real, lattice.Boxed(), Role.DISCARDS)
    result = cx.call(function, args, kwargs)
    if any(cx.heap.state[copy] is not content for copy, content in virtual.items()):
        exceptions.fail(cx, UnsupportedError, *runtime.CHANGES_CAPTURED)
    if snapshot:
        boxing.foreign(cx, runtime.Snapshot.require_same, [snapshot], None, Role.DISCARDS)
    return result
