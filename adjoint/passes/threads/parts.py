"""Names, before a loop, the parts of arrays that it keeps to, so that they can be told apart by their addresses."""

from __future__ import annotations

from collections import defaultdict

from adjoint.analysis.aliases import Aliases, root_of
from adjoint.ir.nodes import Block, Op, Value, identity
from adjoint.ir.rewrite import substitute
from adjoint.ir.types import Array
from adjoint.passes.threads.spans import Spans


def hoist_slices(spans: Spans, body: Block, aliases: Aliases) -> None:
    """Take slices with fixed bounds once. Only one with a step can fail."""
    moved: dict[Value, Value] = {}
    for block in list(body.nested()):
        for op in block.ops:
            if op.kind == "view" and aliases.is_written(root_of(op.result)):
                safe = all(entry != "i" and not (entry and entry[2]) for entry in op.attrs["index"])
                if safe and all(args := list(map(spans.invariant, op.args))):
                    moved[op.result] = spans.hoisted[op.result] = spans.repeat(op, args).result  # type: ignore[arg-type]
        block.ops = [op for op in block.ops if not (op.kind == "view" and op.result in moved)]
    substitute(body, moved)


def _indices(op: Op) -> list[Value]:
    """The leading integer indices of an access."""
    if op.kind != "view":
        return op.args[1 : 1 + op.args[0].ndim]
    pattern = [*op.attrs["index"], None]
    return op.args[1 : 1 + next(k for k, entry in enumerate(pattern) if entry != "i")]


def name_rows(spans: Spans, body: Block, aliases: Aliases) -> list[Value]:
    """In `u[t + 1, i] = u[t, i - 1]`, give each row an array of its own, and the conditions that those rows exist.

    It has the shape of the whole and repeats the row, so the indices and their checks stay as they are.
    """
    uses: dict[Value, list[Op]] = defaultdict(list)
    for op in body.walk():
        if op.kind in ("load", "store", "increment", "view") and op.args[0] not in spans.inner:
            uses[op.args[0]].append(op)
    tests: list[Value] = []
    for array, ops in uses.items():
        if array.ndim < 2 or not aliases.is_written(root_of(array)):
            continue
        axes = list(zip(*map(_indices, ops)))
        owned = any(len(set(indices)) == 1 and not spans.invariant(indices[0]) for indices in axes)
        if owned or not axes or not all(map(spans.invariant, axes[0])):
            continue
        rows, shape = {}, spans.shape(array)
        for op, index in zip(ops, filter(None, map(spans.invariant, axes[0]))):
            if identity(index) not in rows:
                row = spans.emit("view", [array, index], Array(array.dtype, array.ndim - 1), index=("i",))
                rows[identity(index)] = spans.broadcast(row, shape)
                lowest = spans.map("negative", shape[0])
                tests += spans.map("greater_equal", index, lowest), spans.map("less", index, shape[0])
            op.args[0] = rows[identity(index)]
    return tests
