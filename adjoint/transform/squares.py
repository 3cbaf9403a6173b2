"""Keeps the slope and curvature at zero of the square of a root, a modulus or a norm.

There the root has no slope, or an infinite one, and the square has the slope zero, so the chain rule finds nothing.

    r = sqrt s                r = sqrt s
    p = multiply k, r   =>    p = multiply k, r
    q = multiply p, r         q = where r == 0, k * s, p * r
"""

from __future__ import annotations

from typing import NamedTuple

from adjoint.analysis.activity import Activity
from adjoint.ir.builder import Builder, scalar
from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Constant, Function, Op, Value, is_constant
from adjoint.ir.operations import Copy, Map, Reduce, is_map
from adjoint.ir.rewrite import rewrite_program

_MODULI = "absolute", "fabs", "hypot"
# The second derivative at zero of even functions whose value there is 1.
_EVEN: dict[Name, float] = {"cos": -1.0, "cosh": 1.0}


def _is_square(op: Op | None) -> bool:
    return is_map(op, "square") or is_map(op, "power") and is_constant(op.args[1], 2)


def _has_no_slope_at_zero(value: Value) -> bool:
    """Whether a value is plainly a sum of squares."""
    op = value.op
    if isinstance(value, Constant):
        return bool(value.value >= 0)
    if is_map(op, "add", "cast", "positive") or isinstance(op, Reduce | Copy):
        return all(map(_has_no_slope_at_zero, op.args))
    return _is_square(op) or is_map(op, "multiply") and op.args[0] is op.args[1]


def _is_root(op: Map, is_first_order: bool) -> bool:
    if op.name == "sqrt" or op.name == "power" and is_constant(op.args[1], 0.5):
        return not (is_first_order and _has_no_slope_at_zero(op.args[0]))
    return op.name in _MODULI and not is_first_order


class _Multiple(NamedTuple):
    """A root times something: the operation of that root, and the place of the operand that leads to it."""

    root: Map
    place: int | None


def _find(function: Function, active: Activity, is_first_order: bool) -> tuple[dict[Value, _Multiple], set[Op]]:
    multiples, squares, aliases = dict[Value, _Multiple](), set[Op](), active.aliases
    for op in function.walk():
        if not isinstance(op, Map | Copy) or op.result.dtype.kind != "f" or not active(op.result):
            continue
        found = [multiples.get(arg) for arg in op.args]
        place = next((k for k, multiple in enumerate(found) if multiple), None)
        first, last = found[0], found[-1]
        if first and (
            _is_square(op) or is_map(op, *_EVEN) or is_map(op, "multiply") and last and first.root is last.root
        ):
            squares.add(op)
        elif op.result.is_array and aliases.is_written(op.result):
            continue
        elif isinstance(op, Map) and _is_root(op, is_first_order):
            multiples[op.result] = _Multiple(op, None)
        elif place is not None and (isinstance(op, Copy) or is_map(op, "multiply", "negative", "positive", "cast")):
            multiples[op.result] = _Multiple(multiples[op.args[place]].root, place)
        elif first and not last and is_map(op, "divide"):
            multiples[op.result] = _Multiple(first.root, 0)
    return multiples, squares


def _radicand(builder: Builder, root: Map) -> Value:
    if root.name not in _MODULI:
        return builder.map("positive", root.args[0])
    first, *others = (builder.map("multiply", arg, arg) for arg in root.args)
    return builder.map("add", first, *others) if others else first


def smooth_squares(function: Function, active: Activity, is_first_order: bool) -> bool:
    """Give whether anything has changed. What this emits in vain is dead code."""
    multiples, squares = _find(function, active, is_first_order)
    if not squares:
        return False
    # For each root: where it is zero, and its square. For each multiple: its factor. All are taken on the spot.
    roots, factors = dict[Op, tuple[Value, Value]](), dict[Value, Value]()
    for builder, op in rewrite_program(function):
        builder.keep(op)
        if op in squares:
            assert isinstance(op, Map)
            operands = op.args[0], op.args[op.name == "multiply"]
            is_zero, square = roots[multiples[op.args[0]].root]
            result, dtype = op.results.pop(), op.args[0].dtype
            exact = builder.map(
                "scale", builder.map("multiply", *map(factors.__getitem__, operands)), builder.cast(square, dtype)
            )
            if op.name in _EVEN:
                exact = builder.map(
                    "add", builder.map("multiply", exact, scalar(_EVEN[op.name] / 2, dtype)), scalar(1, dtype)
                )
            plain = op.add_result(result.like())
            # A factor that is not finite leaves NaN, as it did.
            chosen = builder.map("bitwise_and", is_zero, builder.map("equal", plain, plain))
            builder.append(Map([chosen, exact, plain], name="where")).add_result(result)
        elif op.results and (multiple := multiples.get(op.results[0])):
            if multiple.place is None:
                roots[op] = (
                    builder.map("equal", op.result, scalar(0, op.result.dtype)),
                    _radicand(builder, multiple.root),
                )
                factors[op.result] = scalar(1, op.result.dtype)
            elif isinstance(op, Map) and op.name != "cast":
                given = (factors[arg] if k == multiple.place else arg for k, arg in enumerate(op.args))
                factors[op.result] = builder.map(op.name, *given)
            else:
                factors[op.result] = builder.cast(factors[op.args[0]], op.result.dtype)
    return True
