"""Limits on attempts to compile that may be given up: trials, and unrolling."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from adjoint.ir.nodes import next_serial
from adjoint.specialize.core.scopes import Scoped
from adjoint.specialize.core.values import Path


class Abandon(Exception):
    """A function that is inlined on trial needs a dynamic operation, or makes too much code."""


class Hopeless(Exception):
    """Unrolling leaves a dynamic operation, or makes too much code."""


@dataclass(slots=True)
class Unrolling:
    """One attempt. Only a `thorough` one unrolls `while` loops, recursion and loops that ignore their item."""

    thorough: bool
    # The guards on sizes that decide its outcome, as (template, path). Whatever is compiled in the end keeps them.
    guards: list[tuple[str, Path]]
    has_left_some: bool = False
    first_serial: int = field(default_factory=next_serial)


@dataclass(slots=True)
class Budget(Scoped):
    # Set while the program is compiled for the sizes of its short arrays.
    unrolling: Unrolling | None = None
    # Whether this point is in a call that is inlined on trial, and the serial of the last value that it may make.
    on_trial: bool = False
    trial_ends: float = math.inf

    def check_trial(self) -> None:
        if self.on_trial and next_serial() > self.trial_ends:
            raise Abandon

    def admit_dynamic_call(self) -> None:
        """Give up any attempt whose purpose is a program without dynamic operations."""
        if self.on_trial:
            raise Abandon
        if self.unrolling:
            raise Hopeless
