"""Takes a factor out of the sum of a derivative, if the sum of the rest is known. That saves a pass over the array.

    s = sum e                       s = sum e
    t = sum (multiply k, e)   =>    t = multiply k, s

This is the cotangent of a shift, as in `sum(exp(x - top))`. It touches only products that `speculation` has freed.
"""

from __future__ import annotations

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.shapes import LeastLengths
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Function, Value
from adjoint.ir.operations import Broadcast, Reduce, is_map
from adjoint.ir.rewrite import rewrite, substitute_program


def _number(value: Value) -> Value | None:
    """What all elements are."""
    found = value.op.array if isinstance(value.op, Broadcast) else value
    return found if found.is_scalar else None


def factor_sums(entry: Function, aliases: Aliases, least: LeastLengths) -> None:
    replaced: dict[Value, Value] = {}

    def total(builder: Builder, array: Value, sums: dict[Value, Value]) -> Value | None:
        op = array.op
        if aliases.is_written(array) or not all((bound or 0) > 1 for bound in least(array)):
            return None
        if array in sums or not (is_map(op, "negative", "multiply") and op.contract):
            return sums.get(array)
        factors = list(filter(None, map(_number, op.args)))
        rest = [arg for arg in op.args if not _number(arg)]
        found = total(builder, rest[0], sums) if [arg.type for arg in rest] == [array.type] else None
        return found and builder.map(op.name, *factors, found)

    for block in list(entry.blocks()):
        sums: dict[Value, Value] = {}
        for builder, op in rewrite(block):
            if isinstance(op, Reduce) and op.name == "sum" and op.result.is_scalar:
                if op.contract and (found := total(builder, op.array, sums)):
                    replaced[op.result] = found
                    continue
                sums[op.array] = op.result
            builder.keep(op)
    substitute_program(entry, replaced)
