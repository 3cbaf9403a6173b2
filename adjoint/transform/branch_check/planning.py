"""Decides which values get twins, for the sake of the decisions that depend on them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np

from adjoint.analysis.activity import Activity, closure
from adjoint.ir.nodes import Function, Op, Value
from adjoint.ir.operations import (
    Box,
    Call,
    DynamicCall,
    Foreign,
    If,
    Loop,
    Map,
    NewStack,
    Primitive,
    Unbox,
    is_map,
)
from adjoint.ir.types import OBJECT
from adjoint.transform.twins import Test, overlapping_entries

# These raise nothing for operands that are near some for which they succeed. A Cholesky factorization, for one, may.
_SAFE_PRIMITIVES = frozenset(
    "matmul scaled_matmul masked_rows unmasked_rows taken_rows added_rows solve_system invert_matrix determinant "
    "rolled determinant_log fourier_sum half_spectrum real_signal solve_triangle".split()
)
# The twins of these come from their tangent rules, which raise nothing either.
LINEARIZED = frozenset("cholesky_factor eigenvalues eigenvectors singular_values singular_vectors".split())


def _can_repeat(op: Op) -> bool:
    match op:
        case Foreign() | DynamicCall() | Box():
            return False
        case Unbox():
            return op.at_entry
        case Primitive():
            return op.name in _SAFE_PRIMITIVES or op.name in LINEARIZED
        case NewStack():
            return not op.tape
        case Map(name="external"):
            return isinstance(op.function, np.ufunc) or getattr(op.function, "__self__", None) is math and op.is_native
    return True


def opaque_results(function: Function, active: Activity) -> list[Value]:
    """What rules and foreign calls compute from varied values. Their steps cannot be taken again."""
    calls = (op for op in function.walk() if isinstance(op, Foreign | Map) and not _can_repeat(op))
    results = (value for op in calls for value in op.results if value.is_scalar or value.is_array)
    return [value for value in results if active.is_varied(value)]


def plan_twins(
    function: Function, active: Activity, wanted: Iterable[Value], moved: Collection[Value] = ()
) -> tuple[Test, Test]:
    """Two tests: whether a value needs a twin for the sake of those `wanted`, and whether it can have none."""
    aliases = active.aliases
    forward: dict[Value, list[Value]] = defaultdict(list)
    backward: dict[Value, list[Value]] = defaultdict(list)
    unknown: list[Value] = []
    for op in function.walk():
        if not _can_repeat(op):
            unknown += *(value for value in op.results if value not in moved), *op.writes()
        elif not isinstance(op, Unbox):
            for source, target in active.dependences(op):
                if active.is_varied(source) and active.is_varied(target):
                    forward[aliases.of(source)].append(aliases.of(target))
                    backward[aliases.of(target)].append(aliases.of(source))
    unknown += overlapping_entries(function, aliases) + [aliases.world] * aliases.has_dynamic
    # A box that is only looked at, or returned, changes nothing.
    unknown = [value for value in unknown if active.is_varied(value) and not isinstance(value.op, Box)]
    lost = closure(map(aliases.of, unknown), forward)
    needed = closure((aliases.of(value) for value in wanted if active.is_varied(value)), backward) - lost
    return (lambda value: value.type != OBJECT and aliases.of(value) in needed), lambda value: aliases.of(value) in lost


def _is_choice(op: Op | None) -> bool:
    return isinstance(op, If) or is_map(op, "minimum", "maximum", "where")


def _terms(function: Function, active: Activity) -> dict[Value, list[Value]]:
    """For each number that is a sum or a choice, the numbers that it is made of."""
    terms: dict[Value, list[Value]] = defaultdict(list)
    for op in function.walk():
        if _is_choice(op) or isinstance(op, Loop | Call) or is_map(op, "add", "subtract", "negative"):
            for source, target in active.dependences(op):
                terms[target] += [source] * (source.is_scalar and active.is_varied(source))
    return terms


def clamped_numbers(function: Function, active: Activity) -> set[Value]:
    """The sums and choices that may well be held at a constant, as the level of an empty reservoir is."""
    users: dict[Value, list[Value]] = defaultdict(list)
    for total, terms in _terms(function, active).items():
        for term in terms:
            users[term].append(total)
    clamps: list[Value] = []
    for op in function.walk():
        if _is_choice(op):
            pairs = active.dependences(op)
            clamps += [out for given, out in pairs if given.type == out.type and not active.is_varied(given)]
        elif is_map(op, "subtract") and _is_choice(op.args[1].op):
            # As in `level - min(level, demand)`.
            clamps.append(op.result)
    return closure((value for value in clamps if value.is_scalar), users)


def plan_sums(function: Function, active: Activity, wanted: Iterable[Value]) -> tuple[set[Value], set[Value]]:
    """The numbers of which those `wanted` are sums or choices; and those of them that are to be moved like inputs."""
    backward = _terms(function, active)
    needed = closure(filter(active.is_varied, wanted), backward)
    return needed, {value for value in needed if value.op and value not in backward}
