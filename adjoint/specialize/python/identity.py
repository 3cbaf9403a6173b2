"""`is` and `id`, for values that are no objects in typed code."""

from __future__ import annotations

import functools
import operator
import types

import numpy as np

from adjoint.ir.nodes import Constant, Value
from adjoint.ir.operations import Address, Alloc, Call, Copy, Map, Role, View
from adjoint.ir.types import INT
from adjoint.primitives import intrinsics as library
from adjoint.runtime import checks
from adjoint.specialize.core import control, exceptions, joins, lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import intrinsic
from adjoint.specialize.core.lookup import has_special
from adjoint.specialize.core.signals import Unpoolable
from adjoint.specialize.core.values import (
    Abstract,
    Choice,
    Const,
    Dynamic,
    Lazy,
    Number,
    Ref,
    Row,
    Struct,
    Typed,
    as_typed,
    class_of,
    is_array,
)
from adjoint.specialize.heap import boxing
from adjoint.specialize.pools import symbols
from adjoint.support.errors import UnsupportedError
from adjoint.support.ownership import Owner
from adjoint.support.suspicion import suspect_cache


@intrinsic(operator.is_, splits=0)
def is_same(cx: Context, left: Abstract, right: Abstract) -> Abstract:
    left, right = cx.force(left), cx.force(right)
    if isinstance(left, Choice) and isinstance(right, Const):
        # A test of the tag alone, so that each arm of a branch on it knows what is left.
        tags = [
            tag for tag, option in left.options.items() if isinstance(option, Const) and option.value is right.value
        ]
        if len(tags) == 1 and not any(_may_be(option, right) for option in left.options.values()):
            return Typed(cx.map("equal", left.tag, tags[0]), True)
    return control.split_all(cx, [left, right], functools.partial(_are_one, cx))


def _may_be(value: Abstract, known: Const) -> bool:
    """Whether only the run can tell that a value is not a given object."""
    if isinstance(value, Number):
        return as_typed(known) is not None
    return not isinstance(value, Const) and class_of(value) in (None, class_of(known))


def _are_one(cx: Context, left: Abstract, right: Abstract) -> Abstract:
    if isinstance(left, Const) and isinstance(right, Const):
        return Const(left.value is right.value)
    first, second = class_of(left), class_of(right)
    if left is right or first and second and first is not second:
        return Const(left is right)
    if isinstance(left, Struct) and isinstance(right, Struct) and first is types.FunctionType:
        return _are_one_function(cx, left, right)
    if first and second and (isinstance(left, Row) or isinstance(right, Row)):
        return _are_one_row(cx, left, right)
    if isinstance(left, Ref) and isinstance(right, Ref):
        for ref in (left, right):
            if ref in cx.heap.frozen and left != right:
                cx.heap.escape(ref)
        ours, theirs = (cx.heap.originals.get(ref, ref) for ref in (left, right))
        if ours != theirs and ours in cx.entry.origins and theirs in cx.entry.origins:
            cx.entry.guard("{} is not {}", cx.entry.origins[ours][0], cx.entry.origins[theirs][0])
        is_copy_and_original = ours == theirs and (left == ours) != (right == ours)
        if is_copy_and_original and left.cls in (list, dict) and cx.frames.reader is not Owner.ADJOINT:
            _doubt_cache(cx, left.cls, is_certain=True)
        return Const(ours == theirs)
    a, b = as_typed(left), as_typed(right)
    if a and b:
        if a.value is b.value or a.value.type != b.value.type:
            return Const(a.value is b.value)
        if any(_may_look_alike(cx, value) for value in (a.value, b.value)):
            _doubt_identity(cx, "numbers and views")
        if a.value.is_array and _is_input_and_another(cx, a.value, b.value):
            return Const(False)
        return Typed(
            cx.all([cx.map("equal", *pair) for pair in zip(_identity(cx, a.value), _identity(cx, b.value))]), True
        )
    return boxing.look(cx, operator.is_, [left, right])


def _may_look_alike(cx: Context, value: Value) -> bool:
    if value.is_scalar:
        return value.dtype.kind in "fc"
    return isinstance(value.op, View | Call) or value in cx.frames.parameters


def _is_input_and_another(cx: Context, *arrays: Value) -> bool:
    """Whether one of two arrays is differentiated, and they surely differ. If they need not, the program is doubted."""
    inputs = sum(array in cx.nesting.arguments for array in arrays)
    if not inputs or cx.frames.reader is Owner.ADJOINT:
        return False
    first, second = both = [cx.nesting.outside(array) for array in arrays]
    given = [cx.entry.paths[array] for array in both if array in cx.entry.paths]
    is_one = first is second or len(given) == 2 and given[0][1] is given[1][1]
    if len(given) == 2:
        cx.entry.guard(f"({{}} is {{}}) is {is_one}", given[0][0], given[1][0])
    if is_one or len(given) + sum(isinstance(array.op, Alloc | Copy | Map) for array in both) < 2:
        _doubt_cache(cx, np.ndarray, is_one and inputs == 1)
        return False
    return True


def _doubt_cache(cx: Context, cls: type, is_certain: bool) -> None:
    """A result that was remembered by the identity of an input has no derivative. What must be typed only warns."""
    exceptions.prefer_generic(cx, "this may know a differentiated argument by its identity, as a cache does")
    if is_certain:
        cx.foreign(suspect_cache, [Constant(cls), Constant(cx.position)], [], Role.DISCARDS)


def _are_one_row(cx: Context, left: Abstract, right: Abstract) -> Abstract:
    if class_of(left) in (*symbols.CLASSES, tuple):
        if cx.frames.reader is not Owner.ADJOINT:
            raise Unpoolable("pools do not keep the identity of a string, a date or a tuple")
        # The library asks only in order to spare itself a comparison.
        return Const(False)
    if isinstance(left, Row) and isinstance(right, Row):
        # Once their families are one, their numbers can be compared.
        joins.join(cx, *(joins.type_of(cx, row, cx.heap.state) for row in (left, right)))
        return Typed(cx.map("equal", left.index, right.index), True)
    other = right if isinstance(left, Row) else left
    if not isinstance(other, Ref):
        raise Unpoolable("a row is compared with a real object")
    sites = cx.heap.sites_of(other)
    if not sites <= cx.schema.places.keys() or other in cx.heap.originals:
        cx.heap.escape(other)
    return Const(False)


def _are_one_function(cx: Context, left: Struct, right: Struct) -> Abstract:
    """A function made here has no identity of its own, so its definition and its cells stand for one."""
    if left.keys != right.keys:
        return Const(False)
    if isinstance(left.items[0], Lazy) and isinstance(right.items[0], Lazy):
        return boxing.look(cx, operator.is_, [left, right])
    if is_alike := left.items[3:] == right.items[3:]:
        _doubt_identity(cx, "functions")
    return Const(is_alike)


def _doubt_identity(cx: Context, things: str) -> None:
    if cx.frames.reader is Owner.USER:
        exceptions.prefer_generic(cx, f"typed code takes {things} that are alike for one object")


@intrinsic(library.matches, numbers=True)
def _matches(cx: Context, item: Abstract, other: Abstract) -> Abstract:
    """Identity is asked for only where it can differ from equality."""

    def are_equal() -> Abstract:
        return cx.invoke(bool, cx.invoke(operator.eq, item, other))

    if isinstance(item, Const) and isinstance(other, Const) and item.value is other.value:
        return Const(True)
    if (first := is_nan(cx, item)) and (second := is_nan(cx, other)):
        doubt_nans(cx, cx.all([first, second]), item, other)
    elif is_array(item) or class_of(item) is None or has_special(class_of(item), "__eq__"):
        same = as_typed(is_same(cx, item, other))
        assert same is not None
        return control.branch(cx, same.value, lambda: Const(True), are_equal)
    return are_equal()


def is_nan(cx: Context, value: Abstract) -> Value | None:
    """None for what surely is no NaN."""
    typed = Typed(value.real) if isinstance(value, Number) else as_typed(value)
    if typed is None or not typed.value.is_scalar or typed.value.dtype.kind not in "fc":
        return None
    return None if isinstance(value, Const) and value.value == value.value else cx.map("isnan", typed.value)


def doubt_nans(cx: Context, are_nans: Value, *items: Abstract) -> None:
    """Where two NaNs meet as items, a call that has had no effect starts again as generic code."""
    if any(isinstance(item, Const) for item in items):
        exceptions.prefer_generic(cx, checks.TWO_NANS)
    advice = 'Test for a NaN with math.isnan, or pass backend="generic".'
    exceptions.fail_if(cx, are_nans, UnsupportedError, checks.TWO_NANS, advice)


@intrinsic(id)
def _id(cx: Context, value: Abstract) -> Abstract:
    """The object has to be real, so that no other takes its address."""
    if isinstance(value, Ref) and value in cx.heap.originals:
        exceptions.prefer_generic(cx, "typed code gives the copy of an argument an `id` of its own")
    return boxing.foreign(cx, id, [Dynamic(boxing.box(cx, value))], lattice.Leaf(INT, True), Role.DISCARDS)


def _identity(cx: Context, value: Value) -> list[Value]:
    if value.is_scalar:
        return [value]
    strides = [cx.stride(value, axis) for axis in range(value.ndim)]
    return [cx.append(Address([value]), INT).result, *cx.shape(value), *strides]
