"""Dead code elimination: removes the operations, results and carried values on which no effect or result depends."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress

from adjoint.analysis.aliases import root_of
from adjoint.ir.nodes import Block, Function, Op, Value, is_constant
from adjoint.ir.operations import FOREVER, Alloc, Chunks, Effect, If, Load, Loop, NewStack


def _has_effect(op: Op) -> bool:
    if isinstance(op, Loop):
        # A `while` loop might never end, which is something to keep.
        return is_constant(op.stop, FOREVER)
    return not (op.is_removable or isinstance(op, If) or isinstance(op, Load) and op.rechecked)


def _fills(op: Op) -> Value | None:
    """The allocation that an operation changes, if it does nothing else. It matters only if that is used."""
    if op.effect is not Effect.WRITE or op.checked:
        return None
    root = root_of(op.args[0])
    return root if isinstance(root.op, Alloc | NewStack) else None


def live_operations(function: Function) -> tuple[set[Op], set[Value]]:
    """The operations and the values that are needed."""
    # What an operation or a value needs, besides its operands or its own operation.
    needs: dict[Op | Value, list[Op | Value]] = defaultdict(list)
    pending: list[Op | Value] = [value for callee in function.reachable() for value in callee.body.yields]
    own = dict.fromkeys(function.walk())
    for op in own:
        if op.blocks:
            for block in op.blocks:
                for inner in block.ops:
                    needs[inner].append(op)
            if isinstance(op, Loop):
                for start, param, end, result in zip(op.carried, op.params, op.updated, op.results):
                    needs[param] += start, end, op
                    needs[result].append(param)
            else:
                for block in op.blocks:
                    for value, result in zip(block.yields, op.results):
                        needs[result].append(value)
            # The operands, parameters and results of `Chunks` are known by their places, so all of them stay.
            if isinstance(op, Chunks):
                pending += op.results
        if (memory := _fills(op)) and memory.op in own:
            needs[memory].append(op)
        elif _has_effect(op):
            pending.append(op)
    ops: set[Op] = set()
    values: set[Value] = set()
    while pending:
        item = pending.pop()
        if isinstance(item, Op):
            if item not in ops:
                ops.add(item)
                pending += (*item.bounds, item.begins, item.continues) if isinstance(item, Loop) else item.args
                pending += needs.get(item, ())
        elif item not in values:
            values.add(item)
            pending += needs.get(item, ())
            if item.op and item.op in own:
                pending.append(item.op)
    return ops, values


def remove_dead(function: Function) -> None:
    ops, values = live_operations(function)

    def live(places: Sequence[Value], *rows: Sequence[Value]) -> list[list[Value]]:
        """Of each row, the entries at the places that hold a live value."""
        kept = [value in values for value in places]
        return [list(compress(row, kept)) for row in rows]

    def prune(block: Block) -> None:
        block.ops = [op for op in block.ops if op in ops]
        for op in block.ops:
            if isinstance(op, Loop):
                op.carried, op.params, op.updated, op.results = live(
                    op.params, op.carried, op.params, op.updated, op.results
                )
            elif isinstance(op, If):
                op.then.yields, op.otherwise.yields, op.results = live(
                    op.results, op.then.yields, op.otherwise.yields, op.results
                )
            for inner in op.blocks:
                prune(inner)

    for callee in function.reachable():
        prune(callee.body)
