"""Shortens a recurrence through memory, by adding last the one term of a sum that the iteration before has stored.

%old = load %u, %i - 1             %old = load %u, %i - 1
%s = add %old, %a            =>    %s = add %a, %b           out of the cycle, so it can run on vectors
store %u, %i, (add %s, %b)         store %u, %i, (add %s, %old)

What is left of the cycle is often a product and a sum, which `fuse_products` makes one step.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from adjoint.ir.builder import Builder
from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Block, Constant, Op, Value
from adjoint.ir.operations import Increment, Load, Map, Store, is_map
from adjoint.ir.rewrite import substitute, use_counts

# A value, and 1 if it is added or -1 if it is subtracted.
Term = tuple[Value, int]


def shorten_recurrences(body: Block, serial: Collection[object]) -> bool:
    """Reassociate the sums among the operations `serial`, and say whether any changed.

    Only sums that end in a store do, since a reverse sweep may compute any other again and must round it alike.
    """
    counts, replaced = use_counts(body), {}
    rewritten: dict[Op, list[Op]] = {}

    def link(value: Value, *names: Name) -> Map | None:
        """The operation in a cycle that computes a value by one of some functions, if nothing else needs the value."""
        op = value.op
        return op if is_map(op, *names) and op in serial and counts[value] == 1 else None

    def take_apart(total: Value) -> tuple[list[Term], list[Op]]:
        """The terms of a sum, and the operations that add them up."""
        terms, additions, pending = [], list[Op](), [(total, 1)]
        while pending:
            value, sign = pending.pop()
            if op := link(value, "add", "subtract"):
                additions.append(op)
                pending += (op.args[1], sign if op.name == "add" else -sign), (op.args[0], sign)
            else:
                terms.append((value, sign))
        return terms, additions

    for store in [op for op in body.ops if isinstance(op, Store) and op in serial and op.item.dtype.kind == "f"]:
        value = store.item
        while product := link(value, "multiply", "divide"):
            value = next((arg for arg in product.args if arg.op in serial), product.args[0])
        terms, additions = take_apart(value)
        late = [term for term in terms if term[0].op in serial or term[0] in serial]
        if len(late) == 1 and len(terms) > 2 and not _cancels(terms):
            builder = Builder(position=additions[0].position)
            (total, sign), *rest = *(term for term in terms if term not in late), *late
            total = total if sign > 0 else builder.map("negative", total)
            for term, sign in rest:
                total = builder.map("add" if sign > 0 else "subtract", total, term)
            builder.block.ops[-1].contract = True
            replaced[value] = total
            rewritten.update({op: builder.block.ops if op is value.op else [] for op in additions})
    body.ops = [new for op in body.ops for new in rewritten.get(op, [op])]
    substitute(body, replaced)
    return bool(replaced)


def fuse_products(cycle: list[Op]) -> list[Op]:
    """In a cycle that is written out for each lane, have each sum that may be contracted take in its product.

    LLVM will not if the product is also needed outside the cycle. One that the cycle uses twice stays: it may cancel.
    """
    counts = Counter(arg for op in cycle if not isinstance(op, Store) for arg in op.args)
    builder, inside = Builder(), set(cycle)

    def factors(value: Value) -> list[Value]:
        op = value.op
        is_fit = is_map(op, "multiply") and op in inside and counts[value] == 1 and value.dtype.kind == "f"
        return op.args if op and is_fit else []

    for op in cycle:
        builder.position = op.position
        if op.contract and isinstance(op, Increment) and op.item.is_scalar and (both := factors(op.item)):
            place = [op.array, *op.index]
            load = builder.append(Load(place, **op.attributes()), op.item.type)
            total = builder.append(Map([*both, load.result], name="multiply_add"), op.item.type).result
            builder.append(Store([*place, total], **op.attributes()))
            continue
        if op.contract and is_map(op, "add") and (both := factors(op.args[1])):
            op.args, op.name = [*both, op.args[0]], "multiply_add"
        builder.keep(op)
    return builder.block.ops


def _cancels(terms: list[Term]) -> bool:
    """Whether a number is added and taken away again, which is only ever done for the rounding in between."""
    values = {(term, sign) for term, sign in terms if not isinstance(term, Constant)}
    numbers = {term.value * sign for term, sign in terms if isinstance(term, Constant)}
    return any((term, -sign) in values for term, sign in values) or any(-number in numbers for number in numbers)
