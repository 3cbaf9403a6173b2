"""Computes on whole arrays where a program only takes elements out by a mask to put them back, or to sum them.

    a = masked_rows x, m                a = copy x
    b = log a                   =>      b = log a
    c = unmasked_rows b, m              c = where m, b, 0

The statements then fuse like any others. What they make of the other elements is dropped, in derivatives too, by the
strong zeros. A *selection* is an array with one element for each true one of a mask.
"""

from __future__ import annotations

from collections import defaultdict

from adjoint.analysis.activity import closure
from adjoint.analysis.aliases import Aliases, is_memory
from adjoint.analysis.repeats import find_repeats
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Function, Op, Value
from adjoint.ir.operations import ArrayWrite, Broadcast, Copy, Dim, Map, Reduce, is_primitive
from adjoint.ir.rewrite import rewrite, substitute_program
from adjoint.ir.types import INT, Array


def has_masks(function: Function) -> bool:
    return any(is_primitive(op, "masked_rows") for op in function.walk())


def _is_harmless(op: Op) -> bool:
    """Whether an operation can go over the elements that were left out: it is quick, and never raises or warns."""
    if not isinstance(op, Map):
        return isinstance(op, Copy)
    is_quick = op.is_native and (not op.calls_library or op.has_array_series)
    return is_quick and not op.checks_overflow and op.name not in ("int", "rint")


def _find_selections(function: Function, aliases: Aliases) -> dict[Value, Value]:
    """The selections that whole arrays can stand in for, each with its mask."""
    repeats, masks = find_repeats(function, aliases), dict[Value, Value]()
    users: dict[Value, list[Op]] = defaultdict(list)
    for op in function.walk():
        for arg in op.args:
            users[arg].append(op)

    def mask_of(op: Op) -> Value:
        return repeats.get(op.args[1], op.args[1])

    def is_steady(mask: Value) -> bool:
        return is_memory(mask) and not aliases.is_written(mask)

    def puts_back(op: Op, mask: Value) -> bool:
        return is_primitive(op, "unmasked_rows") and mask_of(op) is mask

    # Selections that meet must all stay, or all go.
    neighbours: dict[Value, list[Value]] = defaultdict(list)
    staying = [value for block in function.blocks() for value in block.yields]
    for op in function.walk():
        arrays = [arg for arg in op.args if arg.is_array]
        given = [arg for arg in arrays if arg in masks]
        if is_primitive(op, "masked_rows") and op.result.ndim == 1 and is_steady(op.args[1]):
            masks[op.result] = mask_of(op)
            staying += given
        elif given:
            mask = masks[given[0]]
            agree = all(masks.get(array) is mask for array in arrays)
            only_fits = isinstance(op, Broadcast) and all(puts_back(user, mask) for user in users[op.result])
            is_sum = (
                isinstance(op, Reduce) and op.name == "sum" and op.result.is_scalar and op.result.dtype.kind in "fc"
            )
            if agree and (_is_harmless(op) or only_fits or isinstance(op, ArrayWrite)):
                masks.update(dict.fromkeys(op.results, mask))
                for value in (*given, *op.results):
                    neighbours[value].append(given[0])
                    neighbours[given[0]].append(value)
            elif not (is_sum or isinstance(op, Dim) or puts_back(op, mask) and op.args[1] not in masks):
                staying += given
    kept = closure(staying, neighbours)
    return {value: mask for value, mask in masks.items() if value not in kept}


def widen_selections(function: Function, aliases: Aliases) -> None:
    masks, replaced = _find_selections(function, aliases), dict[Value, Value]()
    counts: dict[Value, Value] = {}
    needed = set(masks.values())

    def count(builder: Builder, values: list[Value]) -> None:
        """All the selections by one mask have one length, so the tests between them fold."""
        for mask in (value for value in values if value in needed):
            counts[mask] = builder.total(builder.cast(mask, INT.dtype))

    def visit(block: Block) -> None:
        count(first := Builder(), block.params)
        for builder, op in rewrite(block):
            for inner in op.blocks:
                visit(inner)
            if mask := next((masks[value] for value in (*op.results, *op.args) if value in masks), None):
                widen(builder, op, mask)
            else:
                builder.keep(op)
            count(builder, op.results)
        block.ops[:0] = first.block.ops

    def widen(builder: Builder, op: Op, mask: Value) -> None:
        if isinstance(op, Dim):
            replaced[op.result] = counts[mask]
        elif isinstance(op, Reduce):
            replaced[op.result] = builder.total(builder.map("where", mask, op.array, 0))
        elif is_primitive(op, "unmasked_rows"):
            replaced[op.result] = builder.map("where", mask, op.args[0], 0)
        elif isinstance(op, Broadcast):
            replaced[op.result] = op.array
        elif is_primitive(op, "masked_rows"):
            replaced[op.result] = builder.copy(op.args[0])
        else:
            op.checked = False
            builder.keep(op)

    for value, mask in masks.items():
        value.type = Array(value.dtype, mask.ndim)
    for callee in function.reachable() if masks else ():
        visit(callee.body)
    substitute_program(function, replaced)
