"""Has a loop take its random numbers from blocks that are drawn ahead, if nothing else in it can see the generator.

    loop                                    ahead = DrawnAhead(standard_normal, rng, block, taken)
      z = standard_normal rng       =>      loop
                                              if taken % BLOCK == 0: ahead.refill()
                                              z = block[taken % BLOCK]; taken += 1
                                            ahead.settle()

The numbers are those of the single calls, and the generator ends in the same state.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from adjoint.analysis.effects import may_have_effects
from adjoint.ir.builder import Builder, integer
from adjoint.ir.nodes import Block, Constant, Function, Op, Value
from adjoint.ir.operations import Foreign, Loop, Role
from adjoint.ir.rewrite import definitions, rewrite, substitute_program
from adjoint.ir.types import FLOAT, INT, OBJECT
from adjoint.runtime.arrays.draws import BLOCK, DrawnAhead


@functools.cache
def _methods() -> list[tuple[Any, Any]]:
    """Each method that gives one number, with the one that gives many of the same."""
    legacy = np.random.RandomState
    names = "standard_normal", "standard_exponential", "random"
    pairs = [(getattr(cls, name),) * 2 for cls in (np.random.Generator, legacy) for name in names]
    return [
        *pairs,
        (legacy.randn, legacy.standard_normal),
        (legacy.rand, legacy.random),
        (legacy.random_sample, legacy.random),
    ]


def _stream(op: Op) -> tuple[Any, Value] | None:
    """The method and the generator of a draw of one number."""
    if not isinstance(op, Foreign) or op.keywords or [result.type for result in op.results] != [FLOAT]:
        return None
    if not all(isinstance(arg, Constant) and arg.value is None for arg in op.arguments[1:]):
        return None
    return next(((many, op.arguments[0]) for one, many in _methods() if op.known_function is one), None)


def has_draws(entry: Function) -> bool:
    return any(map(_stream, entry.walk()))


def draw_ahead(entry: Function) -> None:
    replaced: dict[Value, Value] = {}
    for function in entry.reachable():
        _visit(function.body, replaced)
    substitute_program(entry, replaced)


def _only_stream(loop: Loop) -> tuple[Any, Value] | None:
    """Two generators might be one object, so a loop with two has none."""
    effects = [op for op in loop.body.walk() if may_have_effects(op) or op.callees()]
    stream, *others = set(map(_stream, effects)) or {None}
    return stream if stream and not others and stream[1] not in definitions(loop.body) else None


def _visit(block: Block, replaced: dict[Value, Value]) -> None:
    for builder, op in rewrite(block):
        if not (isinstance(op, Loop) and (stream := _only_stream(op))):
            for inner in op.blocks:
                _visit(inner, replaced)
            builder.keep(op)
            continue
        buffers = builder.alloc([integer(BLOCK)], FLOAT.dtype), builder.alloc([integer(1)], INT.dtype)
        [ahead] = builder.foreign(DrawnAhead, [Constant(stream[0]), stream[1], *buffers], [OBJECT], Role.MOVES)
        for inner in list(op.body.nested()):
            for inside, other in rewrite(inner):
                if _stream(other):
                    replaced[other.result] = _take(inside, other, ahead, *buffers)
                else:
                    inside.keep(other)
        builder.keep(op)
        builder.foreign(DrawnAhead.settle, [ahead], [], Role.MOVES)


def _take(builder: Builder, draw: Op, ahead: Value, block: Value, taken: Value) -> Value:
    """The count starts below zero, for the first draws, which are made singly."""
    count = builder.load(taken, [integer(0)], in_bounds=(0,))

    def from_block() -> list[Value]:
        place = builder.map("bitwise_and", count, BLOCK - 1)
        builder.branch(
            builder.map("equal", place, 0), lambda: builder.foreign(DrawnAhead.refill, [ahead], [], Role.MOVES)
        )
        return [builder.load(block, [place], in_bounds=(0,))]

    [number] = builder.branch(
        builder.map("less", count, 0), lambda: builder.repeat(draw, draw.args).results, from_block
    )
    builder.store(taken, [integer(0)], builder.map("add", count, 1), in_bounds=(0,))
    return number
