"""Checks the result of a custom rule, and converts it to the structure, dtypes and shapes that it must have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from adjoint.ir.builder import scalar
from adjoint.ir.nodes import Constant, Value
from adjoint.ir.operations import Raise, Role
from adjoint.runtime.derivatives import rule_calls as runtime
from adjoint.specialize.core import control, exceptions, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.signals import Decline, Unreachable
from adjoint.specialize.core.values import (
    NONE,
    Abstract,
    Const,
    Dynamic,
    Ref,
    Struct,
    Typed,
    as_typed,
    class_of,
    is_none,
    make_tuple,
)
from adjoint.specialize.derivatives import trees
from adjoint.specialize.derivatives.trees import Inert, Leaf, Node, Tree
from adjoint.specialize.heap import boxing
from adjoint.specialize.python import dynamic, numeric
from adjoint.support.errors import ActivityError


def _boxes(count: int) -> lattice.Record:
    return lattice.Record(tuple, None, (lattice.Boxed(),) * count)


def pair(cx: Context, result: Abstract, problem: str) -> Abstract:
    def one(value: Abstract) -> Abstract:
        if isinstance(value, Dynamic) or cx.heap.is_packed(value):
            return boxing.foreign(cx, runtime.pair, [value, Const(problem)], _boxes(2), Role.MOVES)
        value = cx.heap.content(value) if isinstance(value, Ref) else value
        if not (isinstance(value, Struct) and issubclass(value.cls, tuple | list) and len(value.items) == 2):
            exceptions.fail(cx, ActivityError, problem)
        return make_tuple(*value.items)

    return control.split(cx, result, one, numbers=False)


def fit(
    cx: Context, tree: Tree, given: Abstract, what: str, lengths: Sequence[list[Value]] | None = None
) -> list[Value]:
    """The part of `given` for each leaf of `tree`, with that leaf's type and its shape, which `lengths` may give."""
    leaves = trees.leaves(tree)
    shape_of = dict(zip(leaves, lengths or [cx.shape(leaf.value) for leaf in leaves]))

    def visit(node: Tree, other: Abstract, seen: set[Tree]) -> Abstract:
        """A flat tuple. A part that may be one thing or another is fitted on a path for each."""
        before = set(seen)

        def one(option: Abstract) -> Abstract:
            seen.intersection_update(before)
            seen.add(node)
            if isinstance(node, Leaf):
                return make_tuple(Typed(_leaf(cx, node.value, shape_of[node], option, what)))
            assert isinstance(node, Node)
            found = [visit(item, part, seen) for item, part in zip(node.items, _parts(cx, node, option, what))]
            return make_tuple(*(leaf for part in found for leaf in part.items))  # type: ignore[union-attr]

        if node in seen or isinstance(node, Inert) or not trees.leaves(node):
            return make_tuple()
        return control.split(cx, other, one, numbers=False)

    return [as_typed(item).value for item in visit(tree, given, set()).items]  # type: ignore[union-attr]


def _parts(cx: Context, node: Node, other: Abstract, what: str) -> Sequence[Abstract]:
    count = len(node.items)
    if isinstance(node.keys, lattice.Layout) or is_none(other):
        return [other] * count
    keys: Any = node.keys if runtime.has_keys(node.cls) else None
    needed = tuple(bool(trees.leaves(item)) for item in node.items)
    if isinstance(other, Dynamic) or cx.heap.is_packed(other):
        operands = [other, Const(what), Const(node.cls), Const(keys), Const(needed)]
        return boxing.foreign(cx, runtime.parts, operands, _boxes(count), Role.MOVES).items  # type: ignore[union-attr]
    content = cx.heap.content(other) if isinstance(other, Ref) else other
    cls, length = class_of(other) or float, None
    if isinstance(content, Struct) and runtime.is_alike(node.cls, cls):
        if keys is not None:
            if problem := runtime.key_problem(what, node.cls, keys, needed, content.keys):
                exceptions.fail(cx, ActivityError, problem, runtime.FITS)
            held = dict(zip(content.keys, content.items))
            return [held.get(key, NONE) for key in keys]
        if (length := len(content.items)) == count:
            return content.items
    exceptions.fail(cx, ActivityError, runtime.misfit(what, node.cls, count, cls, length), runtime.FITS)


def _leaf(cx: Context, like: Value, shape: list[Value], given: Abstract, what: str) -> Value:
    if is_none(given):
        return cx.broadcast(scalar(0, like.dtype), shape) if like.is_array else scalar(0, like.dtype)
    roll_back = cx.savepoint()
    try:
        with cx.step(cx.site()):
            operand = numeric.as_array_operand(cx, given)
    except Decline:
        roll_back()
    else:
        is_complex = isinstance(operand, Typed) and operand.value.dtype.kind == "c"
        if is_complex and like.dtype.kind != "c":
            exceptions.fail(cx, ActivityError, f"the {what} is complex, and its value is real", runtime.FITS)
        value = numeric.convert(cx, operand, like.dtype)
        _require_shape(cx, cx.shape(value), shape, what)
        return cx.invoke(np.asarray, Typed(value)).value if like.is_array else value  # type: ignore[union-attr]
    expected: list[Abstract] = [
        Const(what),
        Const(like.dtype),
        Const(like.is_array),
        *(Typed(length, True) for length in shape),
    ]
    return boxing.unbox(cx, dynamic.call(cx, Const(runtime.as_derivative), [given, *expected], {}), like.type).value


def _require_shape(cx: Context, found: list[Value], wanted: list[Value], what: str) -> None:
    def refuse() -> NoReturn:
        cx.append(Raise([Constant(runtime.wrong_shape), Constant(what), Constant(len(found)), *found, *wanted]))
        raise Unreachable

    if len(found) != len(wanted):
        refuse()
    for ours, theirs in zip(found, wanted):
        control.branch(cx, cx.map("not_equal", ours, theirs), refuse)
