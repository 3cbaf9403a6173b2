"""How a call of a function with a rule of the user's stands in the IR, until the derivative that it serves is taken.

The parts are ordinary `foreign` and `call` operations with the attribute `rule`, so only the transforms know them:

    if choice(inputs):
        values, saved = primal(inputs)                        # or: values, extras = primal(inputs, tangent(inputs))
        extras = reverse(values, saved)                       # never run here: it belongs to the sweep
        results = graft(inputs, values, extras)
    else:
        results = the plain function
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any


class Part(Enum):
    CHOICE = "whether the rule is needed"
    ACTIVE = "whether any derivative varies the operands"
    TANGENT = "the tangent of its input"
    PRIMAL = "calls the code that gives the value, which is not differentiated"
    REVERSE = "calls the code that maps the values' cotangents to the inputs'"
    GRAFT = "copies of the values, with the derivatives that the rule gives them; `dynamic` if their types are unknown"
    FREEZE = "a copy of the value, with no derivative"


class Way(Enum):
    FORWARD = "a tangent rule in forward mode"
    TRANSPOSED = "a tangent rule in reverse mode, differentiated for its tangents alone"
    REVERSE = "a reverse rule in reverse mode"
    REFUSED = "a reverse rule in forward mode"


@dataclass(frozen=True, slots=True)
class Rule:
    """One part of a rule. `level` counts derivatives from the outermost, which is 1."""

    part: Part
    name: str = ""
    level: int = 0
    way: Way | None = None
    # How many of the first operands are inputs. For PRIMAL, as many tangents follow if the way has any.
    inputs: int = 0
    # For PRIMAL: how many of the first operands come from the arguments, rather than from cells or globals.
    given: int = 0
    # For PRIMAL: the results that are changes to other objects, rather than what the rule returns.
    effects: tuple[int, ...] = ()

    def serves(self, level: int, mode: str) -> bool:
        return self.level == level and (self.way in (Way.FORWARD, Way.REFUSED)) == (mode == "forward")


def part_of(op: Any) -> Part | None:  # TRANSITIONAL: `op.rule_part`
    return op.rule_part
