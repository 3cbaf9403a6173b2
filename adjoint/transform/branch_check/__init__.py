"""Adds to a function that is about to be differentiated a check of the decisions that it makes on varied values.

    c = greater a, b                c = greater a, b
                            =>      found = found or |(a' - a) - (b' - b)| > least_change(a, b)
                                    ...
                                    if found: report

The primed values are *twins*: the same steps, taken from inputs that are moved a little (`../twins.py`). A program
that may run twice begins with less. It only tests whether `a` is near `b`, and raises `Retry` for the other variant.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from adjoint.analysis.activity import Activity
from adjoint.ir.builder import FALSE, Builder, integer, scalar
from adjoint.ir.nodes import Constant, Function, Op, Value, is_constant
from adjoint.ir.operations import Call, Load, Loop, Primitive, Raise, Role, is_map
from adjoint.primitives.registry import PRIMITIVES
from adjoint.runtime.checks import Retry
from adjoint.support import flips
from adjoint.support.decisions import EACH
from adjoint.transform.branch_check.planning import LINEARIZED, clamped_numbers, opaque_results, plan_sums, plan_twins
from adjoint.transform.branch_check.sites import CLOSENESS, Site, find_sites
from adjoint.transform.problem import RuleCompiler
from adjoint.transform.twins import Twinner

# The quick test passes for numbers that differ by this share of their size, or of 1.
_NEAR = 1e-8
# Twins are not looked at unless the originals are this near.
_FAIRLY_NEAR = 1e-3
# Single precision needs a longer step to show anything.
_SINGLE_STEP = 1e-3


class Checking(enum.Enum):
    OFF = "there is no check"
    SCREEN = "a decision that may be suspect raises `Retry`"
    REPORT = "a suspect decision gives the warning"


class _Mover(Twinner):
    apply_rule: RuleCompiler

    def follow(self, builder: Builder, op: Op) -> None:
        if is_map(op, *flips.CURVED) and op.result.dtype.kind == "f":
            [operand], moved = op.args, self.twin(op.args[0])
            bend = builder.map("where", builder.map("equal", operand, 0.0), builder.map("square", moved), 0.0)
            return self.bind(builder, op.result, builder.map("add", builder.repeat(op, [moved]).result, bend))
        if not isinstance(op, Primitive) or op.name not in LINEARIZED:
            return super().follow(builder, op)
        change = builder.map("subtract", self.twin(op.args[0]), op.args[0])
        tangent = self.apply_rule(builder, PRIMITIVES[op.name].tangents[0], change, *op.args, op.result)
        self.bind(builder, op.result, builder.map("add", op.result, tangent))


def check_branches(
    function: Function,
    analyze: Callable[[], Activity],
    inputs: Collection[Value],
    checking: Checking,
    apply_rule: RuleCompiler,
    *,
    is_first_order: bool,
    moves_zeros: bool = True,
) -> None:
    """Zeros among the inputs stay where they are unless `moves_zeros`."""
    sites = {} if checking is Checking.OFF else find_sites(function, is_first_order)
    if not sites:
        return
    active = analyze()
    sites = {op: site for op, site in sites.items() if any(map(active.is_varied, site.operands))}
    operands = [value for site in sites.values() for value in site.operands]
    needed, lost = plan_twins(function, active, operands)
    opaque = set[Value]()
    if unsure := {op for op, site in sites.items() if any(map(lost, site.operands))}:
        # Twins that are moved at will do not converge, and part where the originals are clamped.
        sites = {op: site for op, site in sites.items() if op not in unsure or site.takes_any_move}
        opaque = set(opaque_results(function, active))
        needed, lost = plan_twins(function, active, [v for site in sites.values() for v in site.operands], opaque)
        sites = {op: site for op, site in sites.items() if not any(map(lost, site.operands))}
    if not sites:
        return
    twinned, sources, clamps = set(sites), opaque, set[Op]()
    if checking is Checking.SCREEN and (landings := _landings(function, active, sites)) is not None:
        clamps = _clamps(function, active, sites) - landings
        twinned = landings | clamps
        sums, sources = plan_sums(
            function, active, [value for op in sites if op in twinned for value in sites[op].operands]
        )
        needed = sums.__contains__
    is_single = any(value.dtype in (np.float32, np.complex64) for value in inputs if value.is_scalar or value.is_array)
    step = _SINGLE_STEP if is_single else flips.STEP
    numbers = {op: len(sites) - k for k, op in enumerate(sites)}

    def after(builder: Builder, op: Op, found: Value) -> Value:
        site = sites[op]
        twins = list(map(twinner.twin, site.operands)) if op in twinned else None
        if twins and op in clamps:
            trips = apply_rule(builder, _leaves, *site.operands[:2], twins[0], _NEAR)
        else:
            trips = _test(builder, apply_rule, site, twins, step)
        if checking is Checking.SCREEN:
            return builder.map("bitwise_or", found, trips)
        return builder.map("maximum", found, builder.map("where", trips, integer(numbers[op]), integer(0)))

    def moved(builder: Builder, value: Value, number: int) -> Value:
        # Two calls that give the same result move it alike. Any other number moves in its own way in each trip.
        is_alike = value in opaque and sources is opaque
        first: Value = scalar(-1 if is_alike else number * 1000.37, float)
        for depth, loop in enumerate(() if is_alike else twinner.loops):
            first = builder.map("add", first, builder.map("multiply", builder.cast(loop.index, float), 1.17**depth))
        return apply_rule(builder, _moved, value, first, step, moves_zeros)  # type: ignore[no-any-return]

    twinner = _Mover(function, active.aliases, needed, sites.keys(), after)
    twinner.apply_rule = apply_rule
    found = twinner.run(
        [*inputs, *sorted(sources, key=lambda value: value.serial)],
        moved,
        FALSE if checking is Checking.SCREEN else integer(0),
    )
    builder = Builder(function.body)
    if checking is Checking.SCREEN:
        builder.branch(found, lambda: builder.append(Raise([Constant(Retry)])).results)
        return
    table = Constant(tuple((s.kind, s.decision.text, dataclasses.astuple(s.position)) for s in sites.values()))
    builder.branch(
        builder.map("greater", found, 0), lambda: builder.foreign(flips.report_site, [table, found], [], Role.DISCARDS)
    )


def _landings(function: Function, active: Activity, sites: dict[Op, Site]) -> set[Op] | None:
    """The tests that end a loop when a running total reaches a bound. None if other decisions need twins too.

    A loop that converges, or whose last step is cut to land on its end, is near a tie in every call. For the second
    kind, twins of the sums alone show that the tie holds for any input.
    """
    steady = {*function.params, *(op.result for op in function.body.ops if isinstance(op, Load))}
    for loop in (op for op in function.walk() if isinstance(op, Loop)):
        for param, end in zip(loop.params, loop.updated):
            steady.update((param, end) if is_map(end.op, "add", "subtract") and param in end.op.args else ())
    found = {op for op, site in sites.items() if not site.is_rarely_tied}
    for op in found:
        is_ordering = is_map(op, "less", "less_equal", "greater", "greater_equal") and op.result.is_scalar
        if not is_ordering or not all(value in steady or not active.is_varied(value) for value in op.args):
            return None
    return found


def _clamps(function: Function, active: Activity, sites: dict[Op, Site]) -> set[Op]:
    """The comparisons with zero of numbers that may be held there. Twins of the sums alone show when they are."""
    if any(isinstance(op, Call) for op in function.walk()):
        return set()
    clamped = clamped_numbers(function, active)
    tests = ((op, site.operands) for op, site in sites.items() if site.kind == flips.BRANCH)
    return {op for op, operands in tests if operands[0] in clamped and is_constant(operands[1], 0)}


def _test(builder: Builder, apply_rule: RuleCompiler, site: Site, twins: list[Value] | None, step: float) -> Value:
    """Whether a decision is suspect. Without `twins`, whether it may be."""
    a, b, *others = site.operands
    epsilon = float(np.finfo(a.dtype if a.dtype.kind in "fc" else b.dtype).eps)

    def tied() -> Any:
        if twins is None:
            return apply_rule(builder, _is_near, a, b, _NEAR)
        if site.kind == flips.ROUNDING:
            return apply_rule(builder, _follows, a, b, twins[0])
        if site.kind == CLOSENESS:
            return apply_rule(builder, _parts, a, b, *twins[:2], step)
        terms = tuple(others) or (a, b)
        return apply_rule(builder, _flips, a, b, *twins[:2], terms, site.decision.role, step, epsilon)

    def anywhere(found: Any) -> Value:
        return apply_rule(builder, _any, found) if found.is_array else found  # type: ignore[no-any-return]

    if site.outcome is None and twins and site.kind == flips.BRANCH and a.is_scalar and b.is_scalar:
        return builder.branch(apply_rule(builder, _is_near, a, b, _FAIRLY_NEAR), lambda: [tied()], lambda: [FALSE])[0]
    if site.outcome is None:
        return anywhere(tied())
    if site.outcome.is_array and site.decision.quantifier == EACH:
        return anywhere(tied())
    if site.outcome.is_array:
        return apply_rule(builder, _decides, tied(), site.outcome, site.is_neutral)  # type: ignore[no-any-return]
    # The operands of a test for closeness need not have one shape unless it holds.
    return builder.branch(site.outcome, lambda: [anywhere(tied())], lambda: [FALSE])[0]


# These are compiled.


def _moved(x: Any, first: Any, step: float, moves_zeros: bool) -> Any:
    count = first + np.arange(x.size).reshape(x.shape) if x.ndim else first
    size = np.abs(x) + (x == 0) if moves_zeros else np.abs(x)
    return (x + step * size * flips.direction(count)).astype(x.dtype)


def _is_near(a: Any, b: Any, share: float) -> Any:
    return np.abs(a - b) <= share * np.abs(b) + share


def _leaves(a: Any, b: Any, new_a: Any, share: float) -> Any:
    return _is_near(a, b, share) & (new_a != a)


def _flips(a: Any, b: Any, new_a: Any, new_b: Any, terms: Any, role: str, step: float, epsilon: float) -> Any:
    return flips.is_flipped(a, b, (new_a - a, new_b - b), np.abs(terms[0]) + np.abs(terms[1]), role, step, epsilon)


def _parts(a: Any, b: Any, new_a: Any, new_b: Any, step: float) -> Any:
    return flips.agrees(a, b) & (np.abs((new_a - a) - (new_b - b)) > flips.least_parting(b, step))


def _follows(number: Any, precision: Any, new: Any) -> Any:
    factor = precision if precision.dtype.kind == "f" else 10.0**precision
    return (factor >= 10.0**flips.FEWEST_TIDY_DIGITS) & (np.abs(new - number) * factor > 0.5)


def _any(found: Any) -> Any:
    return np.any(found)


def _decides(tied: Any, outcomes: Any, neutral: bool) -> Any:
    """Under `any` or `all`, tied elements decide nothing if one of the others settles the matter."""
    return np.any(tied) & np.all(tied | (outcomes == neutral))
