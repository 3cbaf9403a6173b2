"""Says when a tiny change of the input would flip a decision, and words the warning. Both tiers use these criteria.

Each tier moves the input by `STEP` of its size in one fixed direction, and finds how much that moves what is compared.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.support.position import Position
from adjoint.support.suspicion import suspect
from adjoint.support.unwinding import position_from

STEP = 1e-6
# A decision is suspect if a change of the input by this share would flip it.
REACH = 1e-9
# The same for a test that narrows a bracket.
SEARCH_REACH = 1e-5
# No larger number is taken for a tolerance.
LOOSEST = 1e-3
EPSILON = 2.0**-52

# At zero these agree with a line or a constant, some up to the third order, which a step is too small to show. There
# both tiers add the square of the operand's change, so that `sin(x) == x` is seen to hold at one point only.
CURVED: tuple[Any, ...] = (
    "sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arctan", "arcsinh", "arctanh", "exp", "expm1", "log1p",
)  # fmt: skip

# The roles of a test in a loop.
PLAIN, ENDING, NARROWING = "plain", "ending", "narrowing"

BRANCH, KEY, ROUNDING = "branch", "key", "rounding"
# A branch on a test such as `isclose`.
CLOSENESS = "closeness"
# Rounding to fewer digits is taken to be meant as a step function.
FEWEST_TIDY_DIGITS = 4
# A larger number that is made whole is no index or count. It has been scaled up to keep its digits, as in `mpmath`.
LARGEST_COUNT = 10**8
_PROBLEMS = {
    BRANCH: "a tiny change of the input would flip {}",
    KEY: "a tiny change of the input would make {} miss the key that it has found",
    ROUNDING: "{} has slope 0, but its result follows a tiny change of the input",
}
_CURES = {
    BRANCH: "If these steps solve an equation, wrap them in adjoint.implicit(residual).\n"
    "If they are a shortcut or recall a result, start from another point or do without them.",
    KEY: "A result that is recalled has no derivative for this input. Empty the cache, or do without it.",
    ROUNDING: "Do without the rounding, or round adjoint.stop_gradient(x) if a slope of 0 is meant.",
}


def direction(count: Any) -> Any:
    """The share of a step by which the element with this number moves. No sum of a few such shares equals another."""
    # The offset keeps the first few shares well apart, so that even their squares differ visibly.
    turns = count * 0.7548776662466927 + 0.408
    mixed = (turns - np.floor(turns)) ** 2 * 997.0
    return 0.5 + (mixed - np.floor(mixed))


def is_flipped(a: Any, b: Any, changes: Any, size: Any, role: str, step: float, epsilon: float) -> Any:
    """Whether comparing `a` with `b` is suspect, given the `changes` that a step makes to the two."""
    is_settled = role == ENDING and (np.abs(a) <= np.abs(b)) == (np.abs(changes[0]) > np.abs(changes[1]))
    return np.abs(changes[0] - changes[1]) > least_change(a, b, size, role, is_settled, step, epsilon)


def least_change(a: Any, b: Any, size: Any, role: str, is_settled: Any, step: float, epsilon: float) -> Any:
    """Comparing `a` with `b` is suspect if a step changes their difference by more than this.

    `size` is that of the numbers that they were computed from: a far smaller change is rounding, or what is left of an
    iteration that has converged. A residual `is_settled` if it is below its tolerance. Its slope should be small too.
    """
    gap = np.abs(a - b)
    needed = gap * (step / (SEARCH_REACH if role == NARROWING else REACH))
    # A square of zero changes by the square of a step, which is a common tolerance.
    needed = _lowered(needed, 0.1 * step**2, (a * b == 0) & (gap <= 2.0 * STEP**2))
    if role == ENDING:
        tolerance = np.maximum(np.abs(a), np.abs(b))
        limit = np.maximum(tolerance * (STEP / LOOSEST), REACH) * (step / STEP)
        needed = _lowered(needed, limit, (tolerance <= LOOSEST) & is_settled)
    return needed + (500.0 * size + 150.0 * (size == 0)) * epsilon


def _lowered(value: Any, limit: Any, condition: Any) -> Any:
    """For numbers `np.where` would make an array, which keeps a loop from being vectorized."""
    return np.minimum(value, limit + 1e30 * (1.0 - condition))


def agrees(a: Any, b: Any) -> Any:
    """Whether two numbers are far closer than any test for closeness asks."""
    return np.abs(a - b) <= REACH * np.abs(b) + 1e-14


def least_parting(b: Any, step: float) -> Any:
    """Like `least_change`, for a test for closeness of a number that agrees with `b`."""
    return 1e-3 * step * (np.abs(b) + (np.abs(b) < 1e-14))


def report(kind: str, text: str, position: Position | None) -> None:
    kind = BRANCH if kind == CLOSENESS else kind
    name = position.function if position and position.function.isidentifier() else "function"
    suspect(
        _PROBLEMS[kind].format(f"`{text}`" if text else "this") + ", so the slope may be wrong",
        f"{_CURES[kind]}\nadjoint.substitute({{{name}: replacement}}) saves editing it. "
        "If the slope is right, pass check_branches=False.",
        position,
    )


def report_site(sites: tuple[tuple[str, str, Any], ...], number: int) -> None:
    """For typed code, which numbers its decisions from the last."""
    kind, text, fields = sites[-number]
    report(kind, text, position_from(fields))
