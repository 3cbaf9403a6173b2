"""Makes strong zeros free in a program that can be run twice.

`scale` differs from a product only where that is NaN. So plain products run first, and whatever depends on them is
searched for NaN before it is shown or decides anything. If there is one, the program raises `Retry`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from adjoint.analysis.activity import closure
from adjoint.analysis.aliases import Aliases
from adjoint.analysis.effects import may_have_effects
from adjoint.ir.builder import Builder
from adjoint.ir.kinds import Effect, effect, flows, writes
from adjoint.ir.nodes import Block, Constant, Function, Op, Value, is_constant
from adjoint.ir.types import OBJECT, Stack, differentiable

_PLAIN = {"scale": "multiply", "scaled_matmul": "matmul"}
# What gives NaN if an operand that it does not ignore is NaN.
_PROPAGATES = frozenset(
    "add subtract multiply scale divide negative positive square where cast real imag conjugate complex sum sum_to "
    "copy load pop broadcast stack_copy matmul scaled_matmul".split()
)
_LOOKS_AT_NO_NUMBER = "dim", "stride", "address", "viewable", "mirror", "stack_size", "call", "if", "loop"


def is_worthwhile(function: Function, aliases: Aliases) -> bool:
    """Whether a program does enough to gain, and nobody could tell one run of it from two."""
    ops = list(function.walk())
    outside = {aliases.of(value) for value in (*function.params, *(op.result for op in ops if op.kind == "unbox"))}
    if any(may_have_effects(op) or any(aliases.of(target) in outside for target in writes(op)) for op in ops):
        return False
    if any(op.kind == "box" and isinstance(op.args[0].type, Stack) for op in ops):
        return False
    return any(op.kind == "loop" or op.kind == "map" and op.result.is_array for op in ops)


def _passes_on(op: Op) -> bool:
    if effect(op) is Effect.WRITE and not op.results or op.kind in _LOOKS_AT_NO_NUMBER:
        return True
    numbers = all(result.type != OBJECT and differentiable(result.type) for result in op.results)
    return numbers and (effect(op) is Effect.VIEW or op.name in _PROPAGATES and "function" not in op.attrs)


def _flows(op: Op) -> Iterator[tuple[Value, Value]]:
    if op.kind in _LOOKS_AT_NO_NUMBER:
        yield from flows(op)
    elif _passes_on(op):
        yield from ((arg, target) for arg in op.args for target in op.results or writes(op))


def _often_zero(function: Function) -> set[Value]:
    """Masks, and what they multiply. These meet NaN on purpose, as in `where(x > 0, sqrt(x), 0)`."""
    found: set[Value] = set()
    for op in function.walk():
        if op.kind == "map":
            masks = op.name == "where" and any(is_constant(arg, 0) for arg in op.args[1:])
            masks = masks or op.name == "cast" and op.args[0].dtype.kind == "b"
            follows = all if op.name in ("add", "subtract") else any
            if masks or op.name in _PROPAGATES and follows(arg in found for arg in op.args):
                found.add(op.result)
    return found


def speculate(function: Function, aliases: Aliases) -> None:
    masks, ops = _often_zero(function), list(function.walk())
    products = [op for op in ops if op.name in _PLAIN and masks.isdisjoint(op.args)]
    forward: dict[Value, list[Value]] = defaultdict(list)
    backward: dict[Value, list[Value]] = defaultdict(list)
    for source, target in (pair for op in ops for pair in _flows(op) if not isinstance(pair[0], Constant)):
        forward[aliases.of(source)].append(aliases.of(target))
        backward[aliases.of(target)].append(aliases.of(source))
    suspect = closure((aliases.of(op.result) for op in products), forward)
    deciding = []
    for block in list(function.blocks()):
        old, block.ops = block.ops, []
        for op in old:
            for arg in () if _passes_on(op) else dict.fromkeys(op.args):
                if aliases.of(arg) in suspect and arg.type != OBJECT:
                    _check(Builder(block, op.position), arg)
                    deciding += [aliases.of(arg)] if op.kind != "box" else []
            block.ops.append(op)
    for op in products:
        op.attrs["name"] = _PLAIN[op.name]
    # A sweep may compute a condition again, and then it must get the very same bits.
    loose = suspect - closure(deciding, backward)
    for op in ops:
        computes = op.kind in ("map", "increment", "accumulate", "reduce", "primitive")
        if computes and aliases.of((op.results or op.args)[0]) in loose:
            op.attrs["contract"] = True


def _check(builder: Builder, value: Value) -> None:
    retry = Builder(Block(), builder.position)
    retry.op("raise", [])
    builder.op("if", [builder.map("isnan", builder.total(value))], blocks=[retry.block, Block()])
