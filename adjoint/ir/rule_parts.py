"""The form that a call with a custom rule has in the IR, until the derivative that the rule serves is taken.

The parts are ordinary `Foreign` and `Call` operations whose `rule` is set, so only the transforms know them:

    if choice(inputs):
        values, saved = primal(inputs)                        # or: values, extras = primal(inputs, tangent(inputs))
        extras = reverse(values, saved)                       # never run here: it belongs to the sweep
        results = attach(inputs, values, extras)              # the values, with the rule's derivatives
    else:
        results = the plain function
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum


class Part(Enum):
    CHOICE = "whether the rule is needed"
    ACTIVE = "whether any derivative varies the operands"
    TANGENT = "the tangent of its input"
    PRIMAL = "calls the code that gives the value, which is not differentiated"
    REVERSE = "calls the code that maps the values' cotangents to the inputs'"
    ATTACH = "copies of the values, with the derivatives that the rule gives them; dynamic if their types are unknown"
    STOP_GRADIENT = "a copy of the value, with no derivative"


class Usage(Enum):
    """Which kind of rule is applied, in which mode."""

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
    usage: Usage | None = None
    # How many of the first operands are inputs. For PRIMAL, as many tangents follow for a tangent rule.
    inputs: int = 0
    # For PRIMAL: how many of the first operands come from the arguments, rather than from cells or globals.
    given: int = 0
    # For PRIMAL: the results that are changes to other objects, rather than what the rule returns.
    effects: tuple[int, ...] = ()

    def serves(self, level: int, mode: str) -> bool:
        return self.level == level and (self.usage in (Usage.FORWARD, Usage.REFUSED)) == (mode == "forward")
