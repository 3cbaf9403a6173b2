"""What `explain` gives for a call that runs as generic code: why, and each function's tier and share of the time."""

from __future__ import annotations

import copy
import functools
import html
import sys
import time
import types
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from adjoint.support.ownership import Owner, owner_of
from adjoint.support.position import Position
from adjoint.support.suspicion import showing

_MOST_ROWS = 15
_SWEEP = "(the sweep, and adjoint itself)", "", ""


class _Clock:
    """A profile function that charges time to the innermost function, or compiled loop, that is not adjoint's."""

    def __init__(self) -> None:
        from adjoint.generic.core.refusals import is_generic
        from adjoint.generic.derivatives.typed_steps import TypedStep

        self.is_generic, self.typed = is_generic, {TypedStep.run.__code__, TypedStep.pull.__code__}
        self.seconds: defaultdict[tuple[str, str, str], float] = defaultdict(float)
        # For the row of each typed loop, the code that it ran.
        self.loops: dict[tuple[str, str, str], Any] = {}
        self.stack, self.last = [_SWEEP], time.perf_counter()

    def __call__(self, frame: types.FrameType, event: str, _: Any) -> None:
        if event in ("call", "return"):
            self.seconds[self.stack[-1]] += time.perf_counter() - self.last
            if event == "call":
                self.stack.append(self._row(frame))
            elif len(self.stack) > 1:
                self.stack.pop()
            self.last = time.perf_counter()

    def _row(self, frame: types.FrameType) -> tuple[str, str, str]:
        code = frame.f_code
        if code in self.typed:
            position = frame.f_locals["self"].position
            row = f"the loop in {position.function}", position.place, "typed"
            self.loops[row] = frame.f_locals.get("compiled") or self.loops.get(row)
            return row
        if code.co_name == "_specialize" or self.stack[-1][0] == "(compiling)":
            return "(compiling)", "", ""
        if not self.is_generic(code) or owner_of(frame.f_globals) is not Owner.USER:
            return self.stack[-1]
        return code.co_qualname, Position(code.co_filename, code.co_firstlineno, "").place, "generic"


@dataclass(repr=False)
class TierReport:
    """Shown as text by `str` and `print`, which run the derivative once on copies of the arguments."""

    title: str
    problem: str
    position: Position | None
    derivative: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @functools.cached_property
    def _rows(self) -> list[str]:
        clock, outer, rows = _Clock(), sys.getprofile(), []
        warned: list[str] = []
        try:
            args, kwargs = copy.deepcopy((self.args, self.kwargs))
            with showing(warned.append):
                sys.setprofile(clock)
                self.derivative(*args, **kwargs)
        except Exception as error:
            rows.append(f"the run ended early, in {type(error).__name__}: {error}")
        finally:
            sys.setprofile(outer)
        compiling = clock.seconds.pop(("(compiling)", "", ""), 0.0)
        total = sum(clock.seconds.values()) or 1.0
        for row, seconds in sorted(clock.seconds.items(), key=lambda item: -item[1])[:_MOST_ROWS]:
            name, place, tier = row
            if compiled := clock.loops.get(row):
                tier = "native" if compiled.has_machine_code() else "python"
            rows.append(f"{seconds / total:5.0%}  {tier:8} {name}  {place}".rstrip())
        return rows + [f"compile time, apart from that: {1000 * compiling:.0f} ms"] * bool(compiling) + warned

    def __str__(self) -> str:
        head = [f"{self.title} runs as generic code, because {self.problem}"]
        head += [self.position.describe()] if self.position else []
        return "\n".join([*head, "share of the time, and tier:", *self._rows])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"
