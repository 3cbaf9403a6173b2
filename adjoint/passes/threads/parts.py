"""Takes, before a `prange` loop, the slices and rows that it keeps to, so that their addresses can tell them apart.

loop %i                                 %old, %new = the rows %t and %t + 1, each broadcast to the shape of %u
  %a = load %u, %t, %i - 1        =>    loop %i
  store %u, %t + 1, %i, %a                %a = load %old, %t, %i - 1
                                          store %new, %t + 1, %i, %a
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence

from adjoint.analysis.aliases import Aliases, root_of
from adjoint.ir.nodes import Block, Value, identity
from adjoint.ir.operations import Access, Subscript
from adjoint.ir.rewrite import rewrite, substitute
from adjoint.ir.types import Array
from adjoint.passes.threads.spans import Spans


def _cannot_fail(view: Subscript) -> bool:
    """An integer may be out of bounds, and a step may be 0."""
    return all(entry is None or isinstance(entry, tuple) and not entry[2] for entry in view.pattern)


def hoist_slices(spans: Spans, body: Block, aliases: Aliases) -> None:
    """Move before the loop the invariant slices of arrays that are written."""
    moved: dict[Value, Value] = {}
    for block in list(body.nested()):
        for builder, op in rewrite(block):
            is_slice = isinstance(op, Subscript) and aliases.is_written(root_of(op.result)) and _cannot_fail(op)
            if is_slice and (args := spans.invariants(op.args)):
                moved[op.result] = spans.hoisted[op.result] = spans.repeat(op, args).result
            else:
                builder.keep(op)
    substitute(body, moved)


def _leading_indices(op: Access | Subscript) -> Sequence[Value]:
    if isinstance(op, Access):
        return op.index
    return op.integers[: len(list(itertools.takewhile(lambda entry: entry == "i", op.pattern)))]


def separate_rows(spans: Spans, body: Block, aliases: Aliases) -> list[Value]:
    """Give an array of its own to each invariant row that a loop uses, and the conditions that those rows exist.

    That array has the shape of the whole and repeats the row, so the indices and their checks stay as they are.
    """
    uses: dict[Value, list[Access | Subscript]] = defaultdict(list)
    for op in body.walk():
        if isinstance(op, Access | Subscript) and op.array not in spans.inner:
            uses[op.array].append(op)
    tests: list[Value] = []
    for array, ops in uses.items():
        if array.ndim < 2 or not aliases.is_written(root_of(array)):
            continue
        axes = list(zip(*map(_leading_indices, ops)))
        owned = any(len(set(indices)) == 1 and not spans.invariant(indices[0]) for indices in axes)
        if owned or not axes or not all(map(spans.invariant, axes[0])):
            continue
        rows, shape = {}, spans.shape(array)
        for op, index in zip(ops, filter(None, map(spans.invariant, axes[0]))):
            if identity(index) not in rows:
                row = spans.append(Subscript([array, index], pattern=("i",)), Array(array.dtype, array.ndim - 1)).result
                rows[identity(index)] = spans.broadcast(row, shape)
                lowest = spans.map("negative", shape[0])
                tests += spans.map("greater_equal", index, lowest), spans.map("less", index, shape[0])
            op.array = rows[identity(index)]
    return tests
