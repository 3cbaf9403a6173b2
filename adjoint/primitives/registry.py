"""The tables of primitives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from adjoint.ir.elementwise import name_of
from adjoint.ir.nodes import is_constant
from adjoint.ir.operations import Map

Rule = Callable[..., Any]


@dataclass(frozen=True, slots=True)
class ArrayFunction:
    """A pure function of arrays, which NumPy evaluates.

    For each operand, `tangents` maps (its tangent, *operands, result, *options) to a term of the result's tangent,
    and `cotangents` maps (the result's cotangent, *operands, result, *options) to the operand's cotangent.
    """

    function: Callable[..., Any]
    tangents: tuple[Rule, ...]
    cotangents: tuple[Rule, ...]


# One partial derivative for each operand, or None where it is zero. NumPy's ufuncs go by name, others by themselves.
PARTIALS: dict[Any, tuple[Rule | None, ...]] = {}
PRIMITIVES: dict[str, ArrayFunction] = {}
# By the identity of a function that the user has registered: that function, and what the compiler reads in its place.
USER_RULES: dict[int, tuple[Any, Rule]] = {}


def elementwise(function: Any, *partials: Rule | None) -> None:
    """State the partial derivatives of a ufunc, each a function of the operands and the result."""
    name = name_of(function)
    PARTIALS[function if name == "external" else name] = partials


def unknown(*operands: Any) -> Any:
    """Stands for a partial derivative that has no formula here, so that its operand must not be active."""
    raise NotImplementedError


# Unlike those of any other quotient, the partials of `1 / y` need no second division.
_OF_ONE_OVER = None, lambda one, y, out: -out * out


def partials_of(op: Map) -> tuple[Rule | None, ...] | None:
    """The partial derivatives of a `map` operation, if it has any."""
    if op.name == "divide" and is_constant(op.args[0], 1):
        return _OF_ONE_OVER
    return PARTIALS.get(op.function or op.name)


def flat(*functions: Any) -> None:
    """Declare functions that are constant between their jumps."""
    for function in functions:
        elementwise(function, None, None)


def primitive(function: Callable[..., Any], tangents: tuple[Rule, ...], cotangents: tuple[Rule, ...]) -> None:
    PRIMITIVES[function.__name__] = ArrayFunction(function, tangents, cotangents)
