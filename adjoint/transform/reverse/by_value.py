"""Finds the arrays whose cotangents reverse mode passes by value, and that so need no shadows."""

from __future__ import annotations

from collections import defaultdict

from adjoint.analysis.activity import closure
from adjoint.analysis.immutable import immutable_classes
from adjoint.ir.nodes import Op, Value
from adjoint.ir.operations import (
    ArrayWrite,
    Broadcast,
    Checkpoint,
    Copy,
    DeriveMode,
    Dim,
    Effect,
    Foreign,
    ItemTransfer,
    Loop,
    Map,
    Primitive,
    Reduce,
    Reshape,
    Subscript,
    SumTo,
    Transpose,
)
from adjoint.transform.problem import Problem


def passable_classes(problem: Problem) -> set[Value]:
    """The classes of arrays whose cotangents regions can pass on by value, so that no shadow outlives its trip."""
    function, aliases = problem.function, problem.aliases
    if problem.mode is not DeriveMode.REVERSE or problem.nested or problem.shared:
        return set()
    taped = {aliases.of(op.stack) for op in function.walk() if isinstance(op, ItemTransfer)}
    no_axes = {aliases.of(target) for op in function.walk() for _, target in op.flows() if not target.ndim}
    # A checkpointed loop hands the shadows of its carried arrays from trip to trip itself.
    loops = (op for op in function.walk() if any(isinstance(i, Checkpoint) for block in op.blocks for i in block.ops))
    replayed = {aliases.of(result) for op in loops for result in op.results}
    return immutable_classes(function, aliases) - aliases.boxed - aliases.reshaped - taped - no_axes - replayed


def rearranges(op: Op) -> bool:
    """Whether an operation gives a view with each element of an array once, so that another view undoes it."""
    if isinstance(op, Subscript):
        return bool(op.array.ndim) and all(entry in (None, (False, False, False)) for entry in op.pattern)
    return isinstance(op, Transpose | Reshape) and bool(op.array.ndim and op.result.ndim)


def arrays_by_value(problem: Problem, passed_alone: set[Value], immutable: set[Value]) -> set[Value]:
    """The arrays that are computed, passed on, rearranged or are inputs, then only read whole, in the same block."""
    function, aliases = problem.function, problem.aliases
    private = [v for v in problem.inputs if v.ndim and aliases.of(v) not in aliases.merged - immutable]
    homes = dict.fromkeys(private, function.body)
    for block in function.blocks():
        passed = (*block.params, *(result for op in block.ops for result in op.results))
        homes.update(dict.fromkeys(passed_alone.intersection(passed), block))
        for op in block.ops:
            if op.effect is Effect.READ or isinstance(op, Broadcast) and op.array.is_scalar or rearranges(op):
                homes.update(dict.fromkeys((result for result in op.results if result.is_array), block))
    found = set(homes)
    for block in function.blocks():
        own = [v for v in block.yields if homes.get(v) is block and aliases.of(v) in immutable]
        found.difference_update(set(block.yields) - set(own if block is not function.body else ()))
        for op in block.ops:
            whole = isinstance(op, Map | Reduce | SumTo | Primitive | Copy | Dim | Foreign) or rearranges(op)
            for k, arg in enumerate(op.args):
                read = whole or k == 1 and isinstance(op, ArrayWrite)
                read = read or isinstance(op, Loop) and aliases.of(arg) in immutable
                if arg in found and (not read or homes[arg] is not block and not isinstance(op, Dim)):
                    found.remove(arg)
    # An array and its views share one shadow, if any of them needs it.
    related: dict[Value, list[Value]] = defaultdict(list)
    for op in filter(rearranges, function.walk()):
        related[op.result].append(op.args[0])
        related[op.args[0]].append(op.result)
    return found - closure(related.keys() - found, related)
