"""The report that `explain` gives, and its text.

It says for each line of source what is active, what is cached and why, and what is not native.
Its last line says where compile time went.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from adjoint.ir.nodes import Function
from adjoint.support.position import Position

# The seconds that each stage of a compilation took, in the order of the stages.
Times = dict[str, float]


@dataclass(slots=True)
class Line:
    position: Position
    activities: dict[str, str] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    # The names of the values, and of the arrays, from which something goes on the tape here.
    taped: set[str] = field(default_factory=set)
    # The expressions whose results go on the tape without a name.
    taped_spans: set[Position] = field(default_factory=set)

    def remarks(self) -> list[str]:
        return [_list_activities(self.activities)] * bool(self.activities) + list(self.notes)


@dataclass(slots=True)
class Report:
    """Shown as text by `str` and `print`."""

    title: str
    backend: str
    arguments: dict[str, str]
    lines: list[Line]
    program: Function
    # Compiles the program unless that has been done, so it is called only when the times are wanted.
    measure: Callable[[], Times]
    # Gives the warnings of a call with these arguments. It runs the program, so it too is called only for the text.
    warnings: Callable[[], list[str]] = list

    def compile_time(self) -> str:
        times = self.measure()
        stages = ", ".join(f"{stage} {1000 * seconds:.0f} ms" for stage, seconds in times.items())
        return f"compile time: {1000 * sum(times.values()):.0f} ms ({stages})"

    def _head(self) -> list[str]:
        return [f"{self.title} runs on {self.backend}", f"arguments: {_list_activities(self.arguments)}"]

    def __str__(self) -> str:
        rows = self._head()
        for line in self.lines:
            rows.append(f"{line.position.place}  {line.position.text}")
            rows += [f"    {remark}" for remark in line.remarks()]
        return "\n".join([*rows, *self.warnings(), self.compile_time()])

    __repr__ = __str__

    def parameter_activities(self) -> dict[str, str]:
        """The names that do not occur on the line that computes their values: parameters of a function called there."""
        activities = self.unambiguous_activities()
        words = [(line, re.findall(r"\w+", line.position.text)) for line in self.lines]
        return {
            name: activities[name]
            for line, known in words
            for name in line.activities
            if name in activities and name not in known
        }

    def unambiguous_activities(self) -> dict[str, str]:
        """The names that have the same activity wherever they are assigned."""
        pairs = {
            pair
            for activities in (self.arguments, *(line.activities for line in self.lines))
            for pair in activities.items()
        }
        counts = Counter(name for name, _ in pairs)
        return {name: activity for name, activity in pairs if counts[name] == 1}


def _list_activities(activities: dict[str, str]) -> str:
    return ", ".join(f"{name}: {activity}" for name, activity in activities.items())
