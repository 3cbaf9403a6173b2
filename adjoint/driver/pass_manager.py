"""Runs passes over a function. After each pass it drops stale analyses, verifies the IR and records the time."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from adjoint.analysis.aliases import Aliases
from adjoint.analysis.flows import Sources, sources_of
from adjoint.analysis.shapes import LeastLengths, Shapes
from adjoint.ir.nodes import Function, Lengths, Value
from adjoint.ir.operations import Unbox
from adjoint.ir.types import OBJECT
from adjoint.ir.verifier import InvalidIR, verify
from adjoint.runtime.derivatives.modes import DynamicMode
from adjoint.support.settings import settings

if TYPE_CHECKING:
    from adjoint.passes.threads.plan import Verdict

# Sets of values that may share memory.
Groups = Sequence[Sequence[Value]]
# The derivatives around a dynamic operation, each as its mode, its shadow table and the values that it varies.
Levels = Sequence[tuple[DynamicMode, Value, list[Value]]]


class Options(NamedTuple):
    backend: str = "auto"
    # Whether the back end is that of a tape which the program reads, and so no matter of choice.
    settled: bool = False
    # Whether the program is a dynamic operation of another.
    dynamic: bool = False
    debug_nans: bool = False
    # Whether machine code must not speculate, and so never raises `Retry`.
    careful: bool = False
    # The short axes of the arguments, for which the code is made, and the least length of the others.
    lengths: Lengths = ()
    shortest: int = 0
    # Whether branches are checked for ties, and whether a first, quicker variant may leave those to `Retry`.
    checks_branches: bool = False
    screens_branches: bool = False


@dataclass(slots=True)
class Log:
    """The record of one compilation."""

    # Seconds of wall time for each stage, in the order in which the stages ran, and for each pass.
    stages: dict[str, float] = field(default_factory=dict)
    passes: dict[str, float] = field(default_factory=dict)
    # What has become of each `prange` loop.
    threads: list[Verdict] = field(default_factory=list)
    # Called after each pass, with its name and the function as the pass left it.
    after: Callable[[str, Function], None] | None = None

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.stages[stage] = self.stages.get(stage, 0.0) + time.perf_counter() - start


@dataclass(slots=True)
class Unit:
    """A function on its way through the passes, with all that they need to know about it."""

    function: Function
    groups: Groups = ()
    levels: Levels = ()
    options: Options = Options()
    log: Log = field(default_factory=Log)
    # Whether the code may raise `Retry`, and whether it may meet its errors in another order than Python would.
    speculative: bool = False
    reordered: bool = False
    _aliases: Aliases | None = field(default=None, init=False)
    _shapes: Shapes | None = field(default=None, init=False)
    _sources: Sources | None = field(default=None, init=False)

    @property
    def aliases(self) -> Aliases:
        """Alias classes in which an array that comes out of a Python object may be any that Python can see."""
        if self._aliases is None:
            function = self.function
            unboxed = [op for op in function.walk() if isinstance(op, Unbox) and not op.result.is_scalar]
            visible = []
            if any(not op.at_entry for op in unboxed):
                visible = [op.result for op in unboxed] + [param for param in function.params if param.type != OBJECT]
            self._aliases = Aliases(function, [*self.groups, visible])
        return self._aliases

    @property
    def sources(self) -> Sources:
        if self._sources is None:
            self._sources = sources_of(self.function)
        return self._sources

    @property
    def shapes(self) -> Shapes:
        if self._shapes is None:
            self._shapes = Shapes(self.function, self.sources)
        return self._shapes

    @property
    def least_lengths(self) -> LeastLengths:
        return LeastLengths(self.function, self.sources)

    def invalidate(self, preserved: Sequence[type] = ()) -> None:
        """Drop the analyses other than those `preserved`. Each is computed again when it is next asked for."""
        self._aliases = self._aliases if Aliases in preserved else None
        self._shapes = self._shapes if Shapes in preserved else None
        self._sources = None


def _always(unit: Unit) -> bool:
    return True


@dataclass(frozen=True, slots=True)
class Pass:
    name: str
    # Changes the unit in place.
    run: Callable[[Unit], object]
    # The pipeline skips the pass unless this holds.
    when: Callable[[Unit], bool] = _always
    # The classes of the analyses that still hold afterwards.
    preserves: tuple[type, ...] = ()
    # False if functions may still use their callers' values afterwards, which the verifier rejects.
    closed: bool = True


@dataclass(frozen=True, slots=True)
class Series:
    """Steps that run in order if `when` holds: up to `rounds` times, while each round changes the function's size."""

    steps: Sequence[Pass | Series]
    when: Callable[[Unit], bool] = _always
    rounds: int = 1

    def passes(self) -> Iterator[Pass]:
        for step in self.steps:
            yield from [step] if isinstance(step, Pass) else step.passes()


def run(step: Pass | Series, unit: Unit) -> None:
    if not step.when(unit):
        return
    if isinstance(step, Pass):
        return run_pass(step, unit)
    size = None
    for _ in range(step.rounds):
        if step.rounds > 1:
            size, before = sum(1 for _ in unit.function.walk()), size
            if size == before:
                break
        for inner in step.steps:
            run(inner, unit)


def run_pass(step: Pass, unit: Unit) -> None:
    log, start = unit.log, time.perf_counter()
    step.run(unit)
    log.passes[step.name] = log.passes.get(step.name, 0.0) + time.perf_counter() - start
    unit.invalidate(step.preserves)
    if log.after:
        log.after(step.name, unit.function)
    if settings.verify and step.closed:
        try:
            verify(unit.function)
        except InvalidIR as error:
            raise InvalidIR(f"after {step.name}: {error}") from error
