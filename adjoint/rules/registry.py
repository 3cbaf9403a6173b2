"""The tables of primitives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Rule = Callable[..., Any]


@dataclass(frozen=True, slots=True)
class Primitive:
    """A pure function of arrays, which NumPy evaluates.

    For each operand, `tangents` maps (its tangent, *operands, result, *options) to a term of the result's tangent,
    and `cotangents` maps (the result's cotangent, *operands, result, *options) to the operand's cotangent.
    """

    function: Callable[..., Any]
    tangents: tuple[Rule, ...]
    cotangents: tuple[Rule, ...]


# By the name of an elementwise function: one partial derivative for each operand, or None where it is zero.
PARTIALS: dict[str, tuple[Rule | None, ...]] = {}
PRIMITIVES: dict[str, Primitive] = {}


def elementwise(function: Any, *partials: Rule | None) -> None:
    """State the partial derivatives of a ufunc, each a function of the operands and the result."""
    PARTIALS[getattr(function, "__name__", function)] = partials


def flat(*functions: Any) -> None:
    """Declare functions that are constant between their jumps."""
    for function in functions:
        elementwise(function, None, None)


def primitive(function: Callable[..., Any], tangents: tuple[Rule, ...], cotangents: tuple[Rule, ...]) -> None:
    PRIMITIVES[function.__name__] = Primitive(function, tangents, cotangents)
