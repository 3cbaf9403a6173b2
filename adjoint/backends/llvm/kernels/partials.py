"""Writes the partial derivatives of `PARTIALS` in the subset of `low_level.py`, as far as they fit in it."""

from __future__ import annotations

import ast
import math
from typing import Any

from adjoint.backends.llvm.kernels.low_level import Untranslatable
from adjoint.frontend.source import find_syntax
from adjoint.primitives.registry import PARTIALS
from adjoint.rules import elementwise
from adjoint.runtime.derivatives.probes import JUMPING
from adjoint.support.flips import CURVED

# The functions of the C library that a rule may call, with their numbers of arguments.
_LIBRARY = dict.fromkeys("sqrt exp exp2 log sin cos tan sinh cosh rint floor fabs".split(), 1)
_LIBRARY |= dict.fromkeys("pow hypot copysign fmod".split(), 2)
_HELPERS = """
def sign(x: float) -> float: return float((x > 0) - (x < 0)) if x == x else x
def scale(x: float, y: float) -> float: return x * y if x and y else 0.0
def select(condition: int, x: float, y: float) -> float: return x if condition else y
def floor_divide(x: float, y: float) -> float:
    rest = fmod(x, y)
    return rint((x - rest) / y) - float(rest != 0 and (rest < 0) != (y < 0))
def power(x: float, y: float) -> float: return x if y == 1 else x * x if y == 2 else pow(x, y)
"""
_KNOWN = {*_LIBRARY, "sign", "scale", "select"}
_COMPLEX_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}
_COMPLEX_FUNCTIONS = "exp log sin cos sinh cosh scale".split()
# The tests that `ties.py` needs, and the primitives for which each holds.
_KINDS = {"is_product": "multiply", "is_power": "power", "is_square": "square", "is_size": "absolute fabs hypot"}
_KINDS |= {"is_root": "sqrt", "is_quotient": "divide", "is_modulus": "absolute"}
_KINDS |= {"is_scaling": "multiply divide negative square power", "is_jumping": " ".join(JUMPING)}
_KINDS |= {"is_curved": " ".join(CURVED)}


def _call(name: str, *args: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name), list(args), [])


def _translated(node: ast.expr, names: dict[str, str]) -> ast.expr:
    """A rule's expression for real operands."""
    match node:
        case ast.Constant(int(number) | float(number)):
            return ast.Constant(float(number))
        case ast.Name(name) if name in names:
            return ast.Name(names[name])
        case ast.Attribute(ast.Name("np" | "math"), "pi"):
            return ast.Constant(math.pi)
        case ast.UnaryOp(ast.USub(), operand):
            return ast.UnaryOp(node.op, _translated(operand, names))
        case ast.BinOp(left, ast.Pow() | ast.FloorDiv(), right):
            name = "power" if type(node.op) is ast.Pow else "floor_divide"
            return _call(name, _translated(left, names), _translated(right, names))
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div(), right):
            return ast.BinOp(_translated(left, names), node.op, _translated(right, names))
        case ast.Compare(left, ops, [right]):
            return ast.Compare(_translated(left, names), ops, [_translated(right, names)])
        case ast.IfExp(test, _, for_reals) if ast.unparse(test).endswith(".dtype.kind == 'c'"):
            return _translated(for_reals, names)
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np" | "math"), name), args, []):
            if (name := "fabs" if name in ("abs", "absolute") else name) in _KNOWN:
                return _call(name, *(_translated(arg, names) for arg in args))
    raise Untranslatable


def _for_complex(node: ast.expr, names: dict[str, str]) -> ast.expr:
    """A rule's expression for complex operands, in terms of `complex_arithmetic.py`."""

    def call(name: str, *operands: ast.expr) -> ast.expr:
        return _call(f"z_{name}", *(_for_complex(operand, names) for operand in operands), room)

    room = _call("local", ast.Constant(16))
    match node:
        case ast.Constant(int(number) | float(number)):
            return _call("z_number", ast.Constant(float(number)), ast.Constant(0.0), room)
        case ast.Name(name) if name in names:
            return ast.Name(names[name])
        case ast.UnaryOp(ast.USub(), operand):
            return call("negative", operand)
        case ast.BinOp(left, op, right) if type(op) in _COMPLEX_OPERATORS:
            return call(_COMPLEX_OPERATORS[type(op)], left, right)
        case ast.IfExp(test, for_complex, _) if ast.unparse(test).endswith(".dtype.kind == 'c'"):
            return _for_complex(for_complex, names)
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np" | "math"), name), args, []):
            if name in _COMPLEX_FUNCTIONS:
                return call(name, *args)
    raise Untranslatable


def _expression(rule: Any, translate: Any = _translated) -> str:
    if rule is None and translate is _translated:
        return "0.0"
    if rule is None:
        # The sign of a complex number is not flat.
        raise Untranslatable
    node = find_syntax(rule.__code__, rule.__globals__) if rule.__globals__ is vars(elementwise) else None
    if not isinstance(node, ast.Lambda):
        raise Untranslatable
    *operands, out = (arg.arg for arg in node.args.args)
    return ast.unparse(translate(node.body, dict(zip(operands, "xy")) | {out: "out"}))


def _form(expression: str) -> int | None:
    """As `form_of` in `arithmetic.py` gives it."""
    is_constant = not any(isinstance(node, ast.Name) for node in ast.walk(ast.parse(expression)))
    return 0 if is_constant else {"x": 1, "y": 2}.get(expression)


def write_partials() -> tuple[str, dict[Any, int]]:
    """The source of `partial` and of what it calls, and for each primitive the number of its first partial."""
    numbers: dict[Any, int] = {}
    forms: list[tuple[int, int]] = []
    lines = [
        f"def {name}({', '.join(f'{x}: float' for x in 'xy'[:count])}) -> float: ..."
        for name, count in _LIBRARY.items()
    ]
    lines += [_HELPERS, "def partial(number: int, x: float, y: float, out: float) -> float:"]
    for primitive, rules in PARTIALS.items():
        if not isinstance(primitive, str) and getattr(primitive, "__module__", None) != "math" or len(rules) > 2:
            continue
        try:
            found = [_expression(rule) for rule in rules]
        except Untranslatable:
            continue
        numbers[primitive if isinstance(primitive, str) else f"math.{primitive.__name__}"] = first = 2 * len(numbers)
        lines += [f"    if number == {first + k}: return {text}" for k, text in enumerate(found)]
        forms += [(first + k, form) for k, text in enumerate(found) if (form := _form(text)) is not None]
    lines += ["    return 0.0", "def form_of(number: int) -> int:"]
    lines += [*(f"    if number == {number}: return {form}" for number, form in forms), "    return -1"]
    for name, members in _KINDS.items():
        tests = " or ".join(f"first == {numbers.get(member, -1)}" for member in members.split())
        lines.append(f"def {name}(first: int) -> bool: return {tests}")
    return "\n".join(lines), numbers


def write_complex_partials(numbers: dict[Any, int]) -> str:
    """The source of `complex_partial`, which numbers the partial derivatives as `partial` does."""
    lines, covered = ["def complex_partial(number: int, x: int, y: int, out: int, into: int) -> None:"], []
    for primitive, first in numbers.items():
        try:
            found = [_expression(rule, _for_complex) for rule in PARTIALS.get(primitive, [None])]
        except Untranslatable:
            continue
        covered.append(f"first == {first}")
        lines += [f"    if number == {first + k}: weight = {text}" for k, text in enumerate(found)]
    lines.append("    z_number(real[weight], real[weight + 8], into)")
    return "\n".join([*lines, f"def has_complex_partials(first: int) -> bool: return {' or '.join(covered)}"])
