"""Shortens a recurrence through memory, by adding last the one term of a sum that the trip before has stored."""

from __future__ import annotations

from collections.abc import Collection

from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Block, Constant, Op, Value
from adjoint.ir.rewrite import substitute, use_counts


def shorten_recurrences(body: Block, serial: Collection[object]) -> bool:
    """Say whether anything changed. Only sums that end in a store do, since a sweep may repeat any other."""
    counts, replaced = use_counts(body), {}
    rewritten: dict[Op, list[Op]] = {}

    def is_inner(value: Value, names: Collection[str]) -> bool:
        return bool(value.op and value.op in serial and value.op.name in names and counts[value] == 1)

    def take_apart(total: Value) -> tuple[list[tuple[Value, int]], list[Op]]:
        """The terms of a sum with their signs, and the operations that add them up."""
        terms, additions, pending = [], [], [(total, 1)]
        while pending:
            value, sign = pending.pop()
            if value.op and is_inner(value, ("add", "subtract")):
                additions.append(value.op)
                pending += (value.op.args[1], sign if value.op.name == "add" else -sign), (value.op.args[0], sign)
            else:
                terms.append((value, sign))
        return terms, additions

    for store in [op for op in body.ops if op.kind == "store" and op in serial and op.args[-1].dtype.kind == "f"]:
        value = store.args[-1]
        while value.op and is_inner(value, ("multiply", "divide")):
            value = next((arg for arg in value.op.args if arg.op in serial), value.op.args[0])
        found, additions = take_apart(value)
        late = [term for term in found if term[0].op in serial or term[0] in serial]
        if len(late) == 1 and len(found) > 2 and value.op and not _cancels(found):
            builder = Builder(position=value.op.position)
            (total, sign), *rest = *(term for term in found if term not in late), *late
            total = total if sign > 0 else builder.map("negative", total)
            for term, sign in rest:
                total = builder.map("add" if sign > 0 else "subtract", total, term)
            replaced[value] = total
            rewritten.update({op: builder.block.ops if op is value.op else [] for op in additions})
    body.ops = [new for op in body.ops for new in rewritten.get(op, [op])]
    substitute(body, replaced)
    return bool(replaced)


def _cancels(terms: list[tuple[Value, int]]) -> bool:
    """Whether a number is added and taken away again, which is only ever done for the rounding in between."""
    values = {(term, sign) for term, sign in terms if not isinstance(term, Constant)}
    numbers = {term.value * sign for term, sign in terms if isinstance(term, Constant)}
    return any((term, -sign) in values for term, sign in values) or any(-number in numbers for number in numbers)
