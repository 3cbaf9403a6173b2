"""Computes only that slice of an elementwise result which is used, from slices of the operands.

    d = subtract a, b               d = subtract a[:-1], b[:-1]
    e = sin d[:-1]          =>      e = sin d

A sliced array needs memory and a shadow. One that is read whole needs neither.
"""

from __future__ import annotations

from collections import defaultdict

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.shapes import LeastLengths, Shapes
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Function, Op, Value
from adjoint.ir.operations import Dim, Map, Reduce, Subscript
from adjoint.ir.rewrite import rewrite_program, substitute_program
from adjoint.passes.arrays.equal_lengths import LengthBuilder


def _slices_a_map(op: Op) -> bool:
    is_slice = isinstance(op, Subscript) and all(isinstance(entry, tuple) for entry in op.pattern)
    return is_slice and isinstance(op.args[0].op, Map)


def has_sliced_maps(entry: Function) -> bool:
    return any(map(_slices_a_map, entry.walk()))


def narrow_maps(entry: Function, aliases: Aliases, shapes: Shapes, least: LeastLengths) -> None:
    # None stands for a block that yields the value.
    users: dict[Value, list[Op | None]] = defaultdict(list)
    homes = {op: block for block in entry.blocks() for op in block.ops}
    for op in homes:
        for arg in () if isinstance(op, Dim) else op.args:
            users[arg].append(op)
    for value in (value for block in entry.blocks() for value in block.yields):
        users[value].append(None)
    # It is only asked whether lengths are equal, and what it emits is thrown away.
    lengths = LengthBuilder(shapes, least)

    def is_narrowable(whole: Value, view: Op) -> bool:
        op = whole.op
        if not (isinstance(op, Map) and op.is_native and homes[op] is homes[view] and len(users[whole]) == 1):
            return False
        first, *others = arrays = [arg for arg in op.args if arg.is_array]
        is_even = all(lengths.is_same_shape(lengths.shape(first), lengths.shape(other)) for other in others)
        return is_even and not any(map(aliases.is_written, (whole, *arrays)))

    def sliced(builder: Builder, array: Value, view: Subscript) -> Value:
        if not (array.op and is_narrowable(array, view)):
            return builder.append(view.with_operands([array, *view.integers]), array.type).result
        array.op.checked = False
        args = [sliced(builder, arg, view) if arg.is_array else arg for arg in array.op.args]
        return builder.append(array.op.with_operands(args), array.type).result

    replaced: dict[Value, Value] = {}
    for builder, op in rewrite_program(entry):
        # Others could tell a view from a new array.
        is_only_read = _slices_a_map(op) and all(isinstance(user, Map | Reduce) for user in users[op.result])
        if isinstance(op, Subscript) and is_only_read and is_narrowable(op.array, op):
            replaced[op.result] = sliced(builder, op.array, op)
        else:
            builder.keep(op)
    substitute_program(entry, replaced)
