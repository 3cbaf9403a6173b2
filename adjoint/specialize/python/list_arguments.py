"""Passes lists whose length only the run can tell to NumPy functions, which take them for arrays."""

from __future__ import annotations

from typing import Any, TypeGuard

import numpy as np

from adjoint.ir.builder import integer
from adjoint.library.python import sequences
from adjoint.specialize.core import lattice
from adjoint.specialize.core.context import Context
from adjoint.specialize.core.entry import Fixed
from adjoint.specialize.core.signals import Decline
from adjoint.specialize.core.values import Abstract, Args, Const, Dynamic, Kwargs, Ref, Row, Struct, Typed
from adjoint.specialize.heap import boxing, packing
from adjoint.specialize.python import containers, pooled, pooled_values


def _is_uniform(value_type: lattice.ValueType | None) -> bool:
    if isinstance(value_type, lattice.Frozen) and value_type.content.cls is list and value_type.content.keys is None:
        value_type = value_type.content
    return (
        isinstance(value_type, lattice.Leaf)
        or isinstance(value_type, lattice.Record)
        and all(map(_is_uniform, value_type.items))
    )


def as_array(cx: Context, ref: Ref) -> Abstract | None:
    """`np.array` of a list of scalars."""
    layout, size, columns = packing.open_list(cx, ref)
    parts = [Typed(packing.used_part(cx, column, size)) for column in columns if column.is_array]
    if layout.item is None:
        return Typed(cx.alloc([integer(0)], np.float64))
    if isinstance(layout.item, lattice.Leaf) and parts:
        return Typed(cx.copy(parts[0].value))
    return cx.call_definition(sequences.mixed, parts, {}) if isinstance(layout.item, lattice.Numbers) else None


def _model(cx: Context, value: Abstract) -> Typed | None:
    """The array that a long list or tuple makes, if it is an argument and nothing has run yet that could change it."""
    if cx.frames.stack or not isinstance(value, Dynamic) or value.cls not in (list, tuple):
        return None
    if value.value not in cx.entry.paths:
        return None
    path, thing = cx.entry.paths[value.value]
    try:
        model = cx.entry.peek(("{}({})", Fixed(np.array), path), np.array(thing))
    except ValueError:
        return None
    return model if isinstance(model, Typed) else None


def _is_pooled_sequence(value: Abstract) -> TypeGuard[Row]:
    return isinstance(value, Row) and value.cls in pooled.SEQUENCES


def has_run_time_length(cx: Context, value: Abstract, depth: int = 0) -> bool:
    """Whether a value is, or holds, a sequence that only `call_numpy` can make an array of."""
    value = cx.force(value)
    if cx.heap.is_packed(value) or _is_pooled_sequence(value) or _model(cx, value):
        return True
    nested = isinstance(value, Ref | Struct) and value.cls in (list, tuple) and depth < 8
    return nested and any(has_run_time_length(cx, item, depth + 1) for item in containers.static_items(cx, value) or ())


def call_numpy(cx: Context, function: Any, args: Args, kwargs: Kwargs) -> Abstract:
    """Call a function that takes lists for the arrays that they make, and neither changes nor keeps them."""
    first, joins = cx.force(args[0]) if args else Const(None), sequences.JOINS.get(function)
    is_uniform = cx.heap.is_packed(first) and _is_uniform(packing.open_list(cx, first)[0].item)
    if joins and (is_uniform or _is_pooled_sequence(first) and pooled_values.has_one_dtype(cx, first)):
        roll_back = cx.savepoint()
        try:
            return cx.call_definition(joins, args, kwargs)
        except Decline:
            roll_back()

    def converted(value: Abstract) -> Abstract:
        value = cx.force(value)
        if cx.heap.is_packed(value):
            if array := as_array(cx, value):
                return array
            stacks = _is_uniform(packing.open_list(cx, value)[0].item) and (
                function in sequences.STACKING or isinstance(function, np.ufunc)
            )
            return cx.call_definition(sequences.stacked, [value], {}) if stacks else packing.real_copy(cx, value)
        if _is_pooled_sequence(value):
            return pooled_values.as_array(cx, value, function in sequences.STACKING or isinstance(function, np.ufunc))
        if model := _model(cx, value):
            return cx.call_definition(sequences.gathered, [value, model], {})
        if not has_run_time_length(cx, value):
            return value
        assert isinstance(value, Ref | Struct)
        items = Struct(value.cls, tuple(map(converted, containers.static_items(cx, value) or ())))
        return boxing.allocate(cx, items) if value.cls is list else items

    named = {name: converted(value) for name, value in kwargs.items()}
    return cx.call(Const(function), list(map(converted, args)), named)
