"""Limits on attempts to compile that may be given up: for generic code, in trials, and in unrolling."""

from __future__ import annotations

import math
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from adjoint.ir.nodes import next_serial
from adjoint.runtime.objects.guards import Guards
from adjoint.specialize.core.scopes import Scoped
from adjoint.specialize.core.signals import Unpoolable
from adjoint.specialize.core.values import Path
from adjoint.support.position import Position

_MOST_TRIED_VALUES = 8000
# Of one trial's values, those outside all loops. Such code runs once in a call, so generic code loses little on it.
_MOST_STRAIGHT_VALUES = 12_000


class Untyped(Exception):
    """The program is left to generic code. `guards` hold for every call that would end here too."""

    def __init__(self, cause: Cause) -> None:
        self.cause = cause
        self.guards: list[Guards] = []


class Cause(NamedTuple):
    """Why a program is not typed, in the user's terms."""

    problem: str
    position: Position | None


@dataclass(slots=True)
class Limits:
    """How far the attempts at one program go before generic code takes over. All count work, and never time."""

    # Calls of the user's functions that one attempt may inline, and values that all of them may make.
    most_calls: int
    most_values: int
    # Dynamic calls in one attempt. The program stays typed only if none of them turns out to be active.
    most_dynamic_calls: int
    first_serial: int = field(default_factory=next_serial)
    # The values that all trials have made, and whether one was abandoned.
    tried_values: int = 0
    has_abandoned: bool = False

    def leave(self, values: int) -> None:
        """Allow no more than this many further values."""
        self.most_values = min(self.most_values, next_serial() - self.first_serial + values)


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
    # Whether this point is in a loop, how many values loops have made, and the same limit when those are not counted.
    in_loop: bool = False
    looped_values: int = 0
    straight_ends: float = math.inf

    # None if the program must be typed, however long that takes.
    limits: Limits | None = None
    # Whether the program has pools, and so may have no dynamic call.
    has_pools: bool = False
    # Called before a dynamic call is admitted, with its function and arguments. It raises if it finds a better
    # way, and otherwise gives what to add to the cause.
    before_dynamic_call: Callable[..., str] | None = None
    inlined_calls: int = 0
    causes: list[Cause] = field(default_factory=list)

    # The site of each function's first call; and by their sites, the weights of the further copies that are inlined.
    first_calls: dict[types.CodeType, int] = field(default_factory=dict)
    repeats: dict[int, int] = field(default_factory=dict)

    def count_call(self, is_users: bool, position: Position | None) -> None:
        self.inlined_calls += is_users
        if limits := self.limits:
            if self.inlined_calls > limits.most_calls or next_serial() - limits.first_serial > limits.most_values:
                self.give_up(Cause("the program would be too long with all its calls inlined", position))
        if self.on_trial and next_serial() > self.trial_ends:
            raise Abandon
        if not self.in_loop and next_serial() - self.looped_values > self.straight_ends:
            raise Abandon

    @contextmanager
    def looping(self) -> Iterator[None]:
        start, before = next_serial(), self.looped_values
        try:
            with self.setting(in_loop=True):
                yield
        finally:
            self.looped_values = before + next_serial() - start

    @contextmanager
    def trial(self, most_values: float, position: Position | None) -> Iterator[None]:
        """Once one trial has failed, the program is unlikely to stay typed, and all its trials get little more work."""
        limits, start = self.limits or Limits(0, 0, 0), next_serial()
        if limits.has_abandoned and limits.tried_values > _MOST_TRIED_VALUES:
            self.give_up(Cause("too much of a package's code here has no types", position))
        straight_ends = start - self.looped_values + (_MOST_STRAIGHT_VALUES if self.limits else math.inf)
        try:
            with self.setting(on_trial=True, trial_ends=start + most_values, straight_ends=straight_ends):
                yield
        except Abandon:
            limits.has_abandoned = True
            raise
        finally:
            limits.tried_values += next_serial() - start

    def give_up(self, cause: Cause) -> None:
        """Leave the program to generic code, if that is allowed."""
        if self.limits:
            raise Hopeless if self.unrolling else Untyped(self.causes[0] if self.causes else cause)

    def admit_dynamic_call(self, cause: Cause) -> None:
        """Give up any attempt whose purpose is a program without dynamic operations."""
        if self.on_trial:
            raise Abandon
        if self.unrolling:
            raise Hopeless
        if self.has_pools:
            raise Unpoolable(cause.problem)
        self.causes.append(cause)
        if self.limits and len(self.causes) > self.limits.most_dynamic_calls:
            self.give_up(cause)
