"""Finds the operations that decide something from floating-point values, on the user's own lines."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from adjoint.ir.builder import scalar
from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Constant, Effect, Function, Op, Value
from adjoint.ir.operations import Box, Foreign, If, Load, Map, Primitive, Raise, Reduce, View, is_map
from adjoint.ir.rewrite import operands
from adjoint.support import flips
from adjoint.support.decisions import EACH, Decision, decision_at, expression_at
from adjoint.support.flips import CLOSENESS as CLOSENESS
from adjoint.support.immutable import immutable
from adjoint.support.position import Position

_COMPARISONS: tuple[Name, ...] = "less", "less_equal", "greater", "greater_equal", "equal", "not_equal"
_DECIDING = round, math.isclose, np.isclose, np.allclose, np.array_equal, np.array_equiv
# A sum of squares is compared with nothing larger to tell whether it vanishes.
_VANISHING = 1e-6


@immutable
class Site:
    kind: str
    decision: Decision
    position: Position
    # What is compared, then perhaps two terms of which it is the difference. Of rounding: a number, and its digits
    # or ten to their power.
    operands: list[Value]
    # For a test for closeness and for arrays: the result, and which value of an element leaves it to the others.
    outcome: Value | None = None
    is_neutral: bool = True

    @property
    def takes_any_move(self) -> bool:
        """Whether the decision would be suspect however its operands moved."""
        decision = self.decision
        is_exact = decision.quantifier == EACH or not decision.is_comparison and self.kind != flips.ROUNDING
        return decision.role == flips.NARROWING or decision.role == flips.PLAIN and is_exact

    @property
    def is_rarely_tied(self) -> bool:
        bound = self.operands[1]
        is_no_tolerance = isinstance(bound, Constant) and abs(bound.value) > flips.LOOSEST
        role = self.decision.role
        return self.kind != flips.ROUNDING and (role == flips.PLAIN or role == flips.ENDING and is_no_tolerance)


def find_sites(function: Function, is_first_order: bool) -> dict[Op, Site]:
    branches: dict[Value, list[If]] = defaultdict(list)
    candidates = []
    for op in function.walk():
        if isinstance(op, If):
            negation = op.condition.op
            branches[negation.args[0] if is_map(negation, "invert") else op.condition].append(op)
        elif op.position and _may_decide(op):
            candidates.append(op)
    sites = {}
    for op in candidates:
        users = branches[op.result]
        if users and all(map(_raises, users)) or not (site := _site_of(op)):
            continue
        may_be_series = is_first_order and site.decision.guards_division and users
        if not (may_be_series and isinstance(op, Map) and all(_takes_series(op, user) for user in users)):
            sites[op] = site
    return sites


def _may_decide(op: Op) -> bool:
    if isinstance(op, Foreign):
        are_real = all((arg.is_scalar or arg.is_array) and arg.dtype.kind in "fi" for arg in _compared(op))
        return any(op.known_function is f for f in _DECIDING) and len(op.arguments) > len(op.keywords) + 1 and are_real
    is_test = is_map(op, *_COMPARISONS, "rint", "sign") or is_map(op, "cast") and op.result.dtype == bool
    return is_test and op.args[0].dtype.kind in "fc" or _fixed_point(op) is not None


def _fixed_point(op: Op) -> tuple[Value, Value] | None:
    """The number and the large factor of `int(x * 1e12)`, `floor(x * 1e12 + 0.5)` and the like."""
    if not (is_map(op, "floor", "ceil", "trunc", "int") or is_map(op, "cast") and op.result.dtype.kind in "iu"):
        return None
    inner = op.args[0].op
    while is_map(inner, "add", "floor", "ceil", "trunc") and all(isinstance(arg, Constant) for arg in inner.args[1:]):
        inner = inner.args[0].op
    for number, factor in (inner.args, inner.args[::-1]) if is_map(inner, "multiply") else ():
        if isinstance(factor, Constant) and factor.dtype.kind == "f" and factor.value > flips.LARGEST_COUNT:
            return number, factor
    return None


def _compared(call: Foreign) -> list[Value]:
    return [arg.op.value if isinstance(arg.op, Box) else _typed(arg) for arg in call.arguments[:2]]


def _typed(value: Value) -> Value:
    is_number = isinstance(value, Constant) and type(value.value) in (int, float) and abs(value.value) < 1e300
    return scalar(value.value, float) if isinstance(value, Constant) and is_number else value


def _raises(branch: If) -> bool:
    return any(isinstance(op, Raise) for arm in branch.blocks for op in arm.ops)


def _site_of(op: Op) -> Site | None:
    position = op.position
    assert position is not None
    if isinstance(op, Foreign) and op.known_function is round:
        number, digits = _compared(op)
        factor = scalar(10.0 ** min(digits.value, 300), float) if isinstance(digits, Constant) else digits
        return _rounding(position, number, factor)
    if scaled := _fixed_point(op):
        return _rounding(position, *scaled)
    if is_map(op, "rint"):
        product = op.args[0].op
        return _rounding(position, *product.args) if is_map(product, "multiply") else None
    decision = decision_at(position, is_truth_test=is_map(op, "cast"))
    if not decision or not decision.text or op.result.is_array and not decision.quantifier:
        return None
    if is_map(op, "sign") != ("sign(" in decision.text and not decision.is_comparison):
        return None
    is_neutral = decision.quantifier != "any"
    if isinstance(op, Foreign):
        is_typed = op.result.is_scalar or op.result.is_array
        return Site(CLOSENESS, decision, position, _compared(op), op.result, is_neutral) if is_typed else None
    a, b = op.args if len(op.args) == 2 else (op.args[0], scalar(0.0, op.args[0].dtype))
    a, b = (b, a) if isinstance(a, Constant) else (a, b)
    if op.result.is_scalar:
        return Site(flips.BRANCH, decision, position, [a, b, *_terms(a)] if isinstance(b, Constant) else [a, b])
    if decision.quantifier == EACH:
        return Site(flips.BRANCH, decision, position, [a, b])
    # The library's `all` counts the elements that are zero.
    is_inverted = is_map(op, "equal") and not decision.is_comparison
    return Site(flips.BRANCH, decision, position, [a, b], op.result, is_neutral != is_inverted)


def _rounding(position: Position, number: Value, factor: Value) -> Site | None:
    is_coarse = isinstance(factor, Constant) and factor.value < 10.0**flips.FEWEST_TIDY_DIGITS
    text = expression_at(position) if factor.is_scalar and number.dtype.kind == "f" and not is_coarse else None
    return Site(flips.ROUNDING, Decision(text), position, [number, factor]) if text else None


def _terms(value: Value) -> list[Value]:
    """The numbers whose rounding a difference inherits."""
    op = value.op
    if is_map(op, "absolute", "fabs", "negative"):
        return _terms(op.args[0])
    return list(op.args) if is_map(op, "subtract", "add") and op.args[0].dtype == value.dtype else []


def _squared(value: Value) -> Iterator[Value | None]:
    """The numbers and arrays whose squares a value, or its square, is the sum of. None for any other term."""
    op = value.op
    if is_map(op, "sqrt", "add", "cast") or isinstance(op, Reduce) and op.name == "sum":
        for arg in op.args:
            yield from () if isinstance(arg, Constant) and not arg.value else _squared(arg)
    elif is_map(op, "multiply") or isinstance(op, Primitive) and op.name == "matmul":
        yield op.args[0] if op.args[0] is op.args[1] else None
    else:
        yield op.args[0] if is_map(op, "square") or is_map(op, "power") and op.exponent == 2 else None


def _takes_series(test: Map, branch: If) -> bool:
    """Whether a branch on a sum of squares still uses each term where they vanish, as a series does."""
    place = int(isinstance(test.args[0], Constant))
    terms, others = list(_squared(test.args[place])), test.args[:place] + test.args[place + 1 :]
    if None in terms or not all(isinstance(other, Constant) and abs(other.value) < _VANISHING for other in others):
        return False
    holds_at_zero = test.name == "equal" or test.name.startswith("greater" if place else "less")
    arm = branch.blocks[holds_at_zero != (branch.condition is test.result)]
    used: set[Value | None] = set()
    loaded: set[Value | None] = set()
    pending = [*arm.yields, *(op.args[-1] for op in arm.walk() if op.effect is Effect.WRITE)]
    for value in pending:
        if value not in used and value is not test.args[place]:
            used.add(value)
            if isinstance(value.op, Load):
                loaded.add(value.op.array)
            elif value.op and not isinstance(value.op, View):
                pending += operands(value.op)
    wholes = {term: term.op.array for term in terms if term and isinstance(term.op, Load)}
    return all(term in used or term in loaded or term in wholes and wholes[term] in used for term in terms)
