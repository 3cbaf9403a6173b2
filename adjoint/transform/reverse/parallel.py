"""Keeps shared shadows off the tape of a `prange` loop, where they would keep its sweep from running on threads."""

from __future__ import annotations

from collections.abc import Collection

from adjoint.analysis.aliases import Aliases, is_contiguous, root_of
from adjoint.ir.nodes import Constant, Function, Value
from adjoint.ir.operations import Address, Effect, Loop, Stride
from adjoint.ir.rewrite import definitions, rewrite


def copy_shared_starts(function: Function, aliases: Aliases, contiguous: Collection[Value]) -> None:
    """In `y = y0`, followed by a loop of `y = step(y)`, start from a copy of `y0` if nobody could tell."""
    observed = {aliases.of(op.array) for op in function.walk() if isinstance(op, Stride | Address)}
    observed |= aliases.boxed | aliases.reshaped

    def needs_copy(start: Value, end: Value, own: set[Value]) -> bool:
        shared = start.is_array and not isinstance(start, Constant) and root_of(start) not in own
        if not shared or aliases.is_written(start) or aliases.of(start) in observed:
            return False
        # A loop that makes a new array on each trip hides the cost of one more.
        is_new = end.op is not None and end.op.effect is Effect.READ
        return is_new and (start.ndim == 1 or is_contiguous(start, contiguous))

    for outer in parallel_loops(function):
        own = set(definitions(outer.body))
        for block in list(outer.body.nested()) if all(result.is_scalar for result in outer.results) else ():
            for builder, op in rewrite(block):
                if isinstance(op, Loop):
                    pairs = zip(op.carried, op.updated)
                    op.carried = [builder.copy(start) if needs_copy(start, end, own) else start for start, end in pairs]
                builder.keep(op)


def parallel_loops(function: Function) -> list[Loop]:
    return [op for op in function.walk() if isinstance(op, Loop) and op.parallel is not None]
