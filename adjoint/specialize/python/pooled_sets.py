"""Python's operations on the sets of pools, other than those that they share with dicts."""

from __future__ import annotations

import functools
import operator
from typing import Any

from adjoint.library.python import pooled_sets as library
from adjoint.primitives import intrinsics
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.intrinsic_table import pooled_intrinsic
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import Abstract, Row, Struct, class_of
from adjoint.specialize.pools import set_order, tables
from adjoint.specialize.python import pooled, pooled_order

_KEYS: type = type({}.keys())
_CHANGING = library.add_all, library.keep_common, library.discard_all


@pooled_intrinsic(intrinsics.unordered)
def _unordered(cx: Context, items: Abstract) -> Abstract:
    """A set is held as the keys of a dict are, and a view of those has the order of its slots."""
    return Struct(_KEYS, (items,)) if isinstance(items, Row) and items.cls is set else items


def _of_distinct(function: Any, cx: Context, members: Abstract, /, **options: Abstract) -> Abstract:
    """The members of a set have no ties, unless there is a `key`."""
    row = pooled.row_of(members, (set,))
    if "key" in options or not pooled_order.is_totally_ordered(cx, cx.schema.type_of(row.family, "key")):
        raise Decline
    return cx.invoke(function, _unordered(cx, row), **options)


for _function in sorted, min, max:
    pooled_intrinsic(_function)(functools.partial(_of_distinct, _function))


@pooled_intrinsic(set)
def _set(cx: Context, iterable: Abstract | None = None, /) -> Abstract:
    made = pooled.new(cx, set)
    if iterable and class_of(iterable) is dict:
        cx.call_definition(library.add_all, [made, iterable], {})
        set_order.before_removal(cx, made, from_dict=True)
    elif iterable:
        _update(cx, made, iterable)
    return made


@pooled_intrinsic(set.add, splits=1)
def _add(cx: Context, owner: Abstract, item: Abstract, /) -> None:
    tables.entry_for(cx, pooled.row_of(owner, (set,)), item)


@pooled_intrinsic(set.update)
def _update(cx: Context, owner: Abstract, /, *others: Abstract) -> None:
    row = pooled.row_of(owner, (set,))
    for other in others:
        # A display comes as a tuple. CPython merges a longer one in, if it is constant or has a star.
        is_display = isinstance(other, Struct) and other.cls is tuple and len(other.items) > 2
        if is_display or issubclass(class_of(other) or set, set | frozenset) or class_of(other) is dict:
            set_order.note_merger(cx, row)
        cx.call_definition(library.add_all, [row, other], {})


@pooled_intrinsic(set.clear)
def _clear(cx: Context, owner: Abstract) -> None:
    cx.call_definition(library.discard_all, [row := pooled.row_of(owner, (set,)), row], {})
    set_order.start_afresh(cx, row)


def _method(definition: Any, cx: Context, owner: Abstract, /, *others: Abstract) -> Abstract:
    if len(others) != definition.__code__.co_argcount - 1:
        raise Decline
    result = cx.call_definition(definition, [pooled.row_of(owner, (set,)), *others], {})
    if isinstance(result, Row):
        set_order.note_merger(cx, result)
    return result


def _statement(definition: Any, cx: Context, owner: Abstract, other: Abstract, /) -> None:
    _method(definition, cx, owner, other)


def _operator(definition: Any, cx: Context, left: Abstract, right: Abstract) -> Abstract:
    if class_of(right) not in (set, frozenset, _KEYS):
        raise Decline
    # A set leaves `|=` and its like with a view to the view, which makes a new set.
    classes = class_of(left), class_of(right)
    is_copied = classes[0] is _KEYS or classes == (set, _KEYS) and definition in _CHANGING
    return _method(definition, cx, cx.invoke(set, left) if is_copied else left, right)


for _definition, _name, _symbol in [
    (library.copy, "copy", None),
    (library.union, "union", operator.or_),
    (library.intersection, "intersection", operator.and_),
    (library.difference, "difference", operator.sub),
    (library.symmetric_difference, "symmetric_difference", operator.xor),
    (library.is_subset, "issubset", operator.le),
    (library.is_superset, "issuperset", operator.ge),
    (library.is_disjoint, "isdisjoint", None),
    (library.is_equal, None, operator.eq),
    (library.add_all, None, operator.ior),
    (library.keep_common, None, operator.iand),
    (library.discard_all, None, operator.isub),
]:
    if _name:
        pooled_intrinsic(getattr(set, _name))(functools.partial(_method, _definition))
    if _symbol:
        pooled_intrinsic(_symbol, numbers=True)(functools.partial(_operator, _definition))
pooled_intrinsic(set.intersection_update)(functools.partial(_statement, library.keep_common))
pooled_intrinsic(set.difference_update)(functools.partial(_statement, library.discard_all))


@pooled_intrinsic(operator.ne, numbers=True)
def _differs(cx: Context, left: Abstract, right: Abstract) -> Abstract:
    return cx.invoke(operator.not_, _operator(library.is_equal, cx, left, right))
