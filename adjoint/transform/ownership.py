"""Keeps shared shadows off the tape of a `prange` loop, where they would keep its sweep from running on threads."""

from __future__ import annotations

from collections.abc import Collection

from adjoint.analysis.aliases import Aliases, is_contiguous, root_of
from adjoint.ir.builder import Builder
from adjoint.ir.kinds import Effect, effect
from adjoint.ir.nodes import Constant, Function, Value
from adjoint.ir.rewrite import definitions


def copy_shared_starts(function: Function, aliases: Aliases, contiguous: Collection[Value]) -> None:
    """In `y = y0`, followed by a loop of `y = step(y)`, start from a copy of `y0` if nobody could tell."""
    observed = {aliases.of(op.args[0]) for op in function.walk() if op.kind in ("stride", "address")}
    observed |= aliases.boxed | aliases.reshaped
    for outer in [op for op in function.walk() if "parallel" in op.attrs]:
        own = set(definitions(outer.blocks[0]))
        for block in list(outer.blocks[0].nested()) if all(result.is_scalar for result in outer.results) else ():
            for loop in [op for op in block.ops if op.kind == "loop"]:
                for k, (start, end) in enumerate(zip(loop.args[4:], loop.blocks[0].yields[1:]), 4):
                    shared = start.is_array and not isinstance(start, Constant) and root_of(start) not in own
                    if not shared or aliases.is_written(start) or aliases.of(start) in observed:
                        continue
                    # A loop that makes a new array on each trip hides the cost of one more.
                    is_new = end.op and effect(end.op) is Effect.READ
                    if is_new and (start.ndim == 1 or is_contiguous(start, contiguous)):
                        builder = Builder(position=loop.position)
                        loop.args[k] = builder.copy(start)
                        block.ops.insert(block.ops.index(loop), *builder.block.ops)
