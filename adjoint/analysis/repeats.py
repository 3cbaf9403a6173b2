"""Finds the arrays that a block computes again, with no write to their operands in between."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from adjoint.analysis.aliases import Aliases
from adjoint.ir.nodes import Block, Effect, Function, Op, Value, identity
from adjoint.ir.operations import Box, ItemTransfer, Map, Primitive, Raise, Reduce, Subscript, Transpose


def computation(op: Op) -> tuple[Any, ...]:
    """What two operations that give one result for the same operands have in common. Only one may be checked."""
    attributes = op.attributes()
    attributes.pop("checked", None)
    # Two external functions may print alike.
    return type(op), op.result.type, repr(attributes), id(op.function) if isinstance(op, Map) else None


def on_the_way(op: Op) -> Iterator[Op]:
    """An operation and those nested in it, but for the blocks that end in an error."""
    yield op
    for block in op.blocks:
        if not any(isinstance(inner, Raise) for inner in block.ops):
            for inner in block.ops:
                yield from on_the_way(inner)


def find_repeats(function: Function, aliases: Aliases) -> dict[Value, Value]:
    """For each result that always equals an earlier one of its block, the first such."""
    repeats: dict[Value, Value] = {}
    for block in function.blocks():
        _search(block, aliases, repeats)
    return repeats


def _search(block: Block, aliases: Aliases, repeats: dict[Value, Value]) -> None:
    known: dict[Any, Op] = {}
    for op in block.ops:
        if isinstance(op, Map | Reduce | Primitive | Subscript | Transpose):
            if len(op.results) > 1 or not any(arg.is_array for arg in op.args) or aliases.is_written(op.result):
                continue
            key = computation(op), *(identity(repeats.get(arg, arg)) for arg in op.args)
            if (first := known.setdefault(key, op)) is not op and (first.checked or not op.checked):
                repeats[op.result] = first.result
            continue
        for inner in on_the_way(op) if known else ():
            if inner.effect is Effect.ANY and not isinstance(inner, ItemTransfer | Box):
                known.clear()
            elif changed := {aliases.of(target) for target in inner.writes() if target.is_array}:
                known = {key: old for key, old in known.items() if changed.isdisjoint(map(aliases.of, old.args))}
