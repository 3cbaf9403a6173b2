"""Makes every reshape a view, so that a shadow is copied exactly where its array is.

b = reshape a, n            b = if viewable a, n
                              yield reshape a, n    never_copies
                            else
                              yield reshape (copy a), n    never_copies
"""

from __future__ import annotations

from collections.abc import Collection

from adjoint.analysis.aliases import Aliases, is_contiguous
from adjoint.ir.builder import Builder
from adjoint.ir.nodes import Function, Value
from adjoint.ir.operations import Reshape, Viewable
from adjoint.ir.rewrite import rewrite_program, substitute_program
from adjoint.ir.types import BOOL


def resolve_reshapes(function: Function, aliases: Aliases, contiguous: Collection[Value]) -> None:
    replaced: dict[Value, Value] = {}
    # Whoever gets one of these may write to it.
    escaping = {*aliases.boxed, *map(aliases.of, function.body.yields)}
    for builder, op in rewrite_program(function):
        if isinstance(op, Reshape) and not op.never_copies:
            if not is_contiguous(op.array, contiguous):
                if aliases.is_written(op.array) or aliases.of(op.array) in escaping:
                    replaced[op.result] = _view_or_copy(builder, op)
                    continue
                op.array = builder.copy(op.array)
            op.never_copies = True
        builder.keep(op)
    substitute_program(function, replaced)


def _view_or_copy(builder: Builder, op: Reshape) -> Value:
    def view(source: Value) -> list[Value]:
        reshape = builder.repeat(op, [source, *op.shape])
        reshape.never_copies = True
        return reshape.results

    viewable = builder.append(Viewable([op.array, *op.shape]), BOOL).result
    return builder.branch(viewable, lambda: view(op.array), lambda: view(builder.copy(op.array)))[0]
