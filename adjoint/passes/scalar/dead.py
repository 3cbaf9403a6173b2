"""Removes operations, results and carried values on which no effect and no result depends."""

from __future__ import annotations

from collections import defaultdict

from adjoint.analysis.aliases import root_of
from adjoint.ir.kinds import FOREVER, Effect, effect, is_removable
from adjoint.ir.nodes import Block, Function, Op, Value, is_constant


def _has_effect(op: Op) -> bool:
    # The check of a load that is `rechecked` is made again by the increment that took its place.
    if op.kind == "if" or "rechecked" in op.attrs:
        return False
    # A `while` loop might never end, which is something to keep.
    return is_constant(op.args[1], FOREVER) if op.kind == "loop" else not is_removable(op)


def _fills(op: Op) -> Value | None:
    """The allocation that an operation changes, if it does nothing else. It matters only if that is used."""
    if effect(op) is not Effect.WRITE or op.attrs.get("checked"):
        return None
    root = root_of(op.args[0])
    return root if root.op and root.op.kind in ("alloc", "stack") else None


def live_operations(function: Function) -> tuple[set[Op], set[Value]]:
    owners: dict[Op, Op] = {}
    carriers: dict[Value, tuple[Op, int]] = {}
    fillers: dict[Value, list[Op]] = defaultdict(list)
    ops: set[Op] = set()
    values: set[Value] = set()
    pending: list[Op | Value] = [value for callee in function.reachable() for value in callee.body.yields]
    own = dict.fromkeys(function.walk())
    for op in own:
        for block in op.blocks:
            owners.update(dict.fromkeys(block.ops, op))
            carriers.update({param: (op, k) for k, param in enumerate(block.params[1:]) if op.kind == "loop"})
        # The operands, parameters and results of `chunks` are known by their places, so all of them stay.
        if op.kind == "chunks":
            pending += op.results
        if (memory := _fills(op)) and memory.op in own:
            fillers[memory].append(op)
        elif _has_effect(op):
            pending.append(op)
    while pending:
        item = pending.pop()
        if isinstance(item, Op):
            if item not in ops:
                ops.add(item)
                pending += [*item.args[:4], item.blocks[0].yields[0]] if item.kind == "loop" else item.args
                pending += [owners[item]] if item in owners else []
        elif item not in values:
            values.add(item)
            pending += fillers.get(item, ())
            if item in carriers:
                loop, k = carriers[item]
                pending += [loop.args[k + 4], loop.blocks[0].yields[k + 1], loop]
            elif item.op in own and item.op:
                pending.append(item.op)
                k = item.op.results.index(item) if item.op.blocks else 0
                pending += [b.params[k + 1] if item.op.kind == "loop" else b.yields[k] for b in item.op.blocks]
    return ops, values


def remove_dead(function: Function) -> None:
    ops, values = live_operations(function)

    def sweep(block: Block) -> None:
        block.ops = [op for op in block.ops if op in ops]
        for op in block.ops:
            if op.kind == "chunks":
                sweep(op.blocks[0])
            elif op.blocks:
                skip = op.kind == "loop"
                keep = [k for k, v in enumerate(op.blocks[0].params[1:] if skip else op.results) if v in values]
                op.results = [op.results[k] for k in keep]
                op.args = op.args[:4] + [op.args[k + 4] for k in keep] if skip else op.args
                for inner in op.blocks:
                    inner.params = inner.params[:1] + [inner.params[k + 1] for k in keep if skip]
                    inner.yields = inner.yields[:skip] + [inner.yields[k + skip] for k in keep]
                    sweep(inner)

    for callee in function.reachable():
        sweep(callee.body)
