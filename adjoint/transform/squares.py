"""Keeps the slope and curvature at zero of the square of a root, a modulus or a norm.

There the root has no slope, or an infinite one, and the square has the slope zero, so the chain rule finds nothing.

    r = sqrt s                r = sqrt s
    p = multiply k, r   =>    p = multiply k, r
    q = multiply p, r         q = where r == 0, k * s, p * r
"""

from __future__ import annotations

from typing import NamedTuple

from adjoint.analysis.activity import Activity
from adjoint.analysis.aliases import Aliases
from adjoint.ir.builder import Builder, scalar
from adjoint.ir.elementwise import Name
from adjoint.ir.nodes import Constant, Function, Op, Value, identity, is_constant
from adjoint.ir.operations import Copy, Load, Map, Reduce, Subscript, Transpose, is_map
from adjoint.ir.rewrite import rewrite_program

_MODULI = "absolute", "fabs", "hypot"
# Elements that are taken from the multiple of a root count as a root of their own.
_Selection = Load | Subscript | Transpose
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

    root: Op
    place: int | None


def _are_alike(first: Op | Value, last: Op | Value, aliases: Aliases, reach: int = 8) -> bool:
    """Whether two operations or values surely give the same, as far as a look `reach` operations back shows."""
    if first is last:
        return True
    if isinstance(first, Value) and isinstance(last, Value):
        return identity(first) == identity(last) or bool(
            first.op and last.op and _are_alike(first.op, last.op, aliases, reach)
        )
    if not (reach and isinstance(first, Map | Reduce) and type(first) is type(last) and isinstance(last, Op)):
        return False
    is_written = any(
        value.is_array and aliases.is_written(value) for op in (first, last) for value in (*op.args, *op.results)
    )
    is_same = first.attributes() == last.attributes() and first.result.type == last.result.type
    return (
        is_same and not is_written and all(_are_alike(*pair, aliases, reach - 1) for pair in zip(first.args, last.args))
    )


def _find(function: Function, active: Activity, is_first_order: bool) -> tuple[dict[Value, _Multiple], set[Op]]:
    multiples, squares, aliases = dict[Value, _Multiple](), set[Op](), active.aliases
    for op in function.walk():
        if not isinstance(op, Map | Copy | _Selection) or op.result.dtype.kind != "f" or not active(op.result):
            continue
        found = [multiples.get(arg) for arg in op.args]
        place = next((k for k, multiple in enumerate(found) if multiple), None)
        first, last = found[0], found[-1]
        if first and (
            _is_square(op)
            or is_map(op, *_EVEN)
            or is_map(op, "multiply")
            and last
            and _are_alike(first.root, last.root, aliases)
        ):
            squares.add(op)
        elif op.result.is_array and aliases.is_written(op.result):
            continue
        elif _is_root(op, is_first_order) if isinstance(op, Map) else first and isinstance(op, _Selection):
            multiples[op.result] = _Multiple(op, None)
        elif place is not None and (isinstance(op, Copy) or is_map(op, "multiply", "negative", "positive", "cast")):
            multiples[op.result] = _Multiple(multiples[op.args[place]].root, place)
        elif first and not last and is_map(op, "divide"):
            multiples[op.result] = _Multiple(first.root, 0)
    return multiples, squares


def _radicand(builder: Builder, root: Map, squared: dict[Value, Value]) -> Value:
    if root.name not in _MODULI:
        return builder.map("positive", root.args[0])
    first, *others = (squared.get(arg) or builder.map("multiply", arg, arg) for arg in root.args)
    return builder.map("add", first, *others) if others else first


def smooth_squares(function: Function, active: Activity, is_first_order: bool) -> bool:
    """Give whether anything has changed. What this emits in vain is dead code."""
    multiples, squares = _find(function, active, is_first_order)
    if not squares:
        return False
    # For each root: where it is zero, and its square. For each multiple: its factor, and its square. All are taken on
    # the spot, since the operands may be overwritten later.
    roots, factors, squared = dict[Op, tuple[Value, Value]](), dict[Value, Value](), dict[Value, Value]()

    def product(builder: Builder, first: Value, last: Value) -> Value:
        radicand = builder.cast(roots[multiples[first].root][1], first.dtype)
        return builder.map("scale", builder.map("multiply", factors[first], factors[last]), radicand)

    for builder, op in rewrite_program(function):
        builder.keep(op)
        if op in squares:
            assert isinstance(op, Map)
            exact = product(builder, op.args[0], op.args[op.name == "multiply"])
            if op.name in _EVEN:
                exact = builder.map("add", builder.map("multiply", exact, _EVEN[op.name] / 2), 1.0)
            result = op.results.pop()
            plain = op.add_result(result.like())
            # A factor that is not finite leaves NaN, as it did.
            chosen = builder.map(
                "bitwise_and", roots[multiples[op.args[0]].root][0], builder.map("equal", plain, plain)
            )
            builder.append(Map([chosen, exact, plain], name="where")).add_result(result)
        elif op.results and (multiple := multiples.get(value := op.results[0])):
            if multiple.place is None:
                radicand = (
                    _radicand(builder, op, squared)
                    if isinstance(op, Map)
                    else builder.repeat(op, [squared[op.args[0]], *op.args[1:]]).result
                )
                roots[op], factors[value] = (builder.map("equal", value, 0.0), radicand), scalar(1, value.dtype)
            elif isinstance(op, Map) and op.name != "cast":
                given = (factors[arg] if k == multiple.place else arg for k, arg in enumerate(op.args))
                factors[value] = builder.map(op.name, *given)
            else:
                factors[value] = builder.cast(factors[op.args[0]], value.dtype)
            squared[value] = product(builder, value, value)
    return True
