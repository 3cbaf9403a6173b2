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
    marks: dict[str, str] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    # The names of the values, and of the arrays, from which something goes on the tape here.
    taped: set[str] = field(default_factory=set)
    # The expressions whose results go on the tape without a name.
    taped_spans: set[Position] = field(default_factory=set)

    def remarks(self) -> list[str]:
        return [_list_marks(self.marks)] * bool(self.marks) + list(self.notes)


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

    def compile_time(self) -> str:
        times = self.measure()
        stages = ", ".join(f"{stage} {1000 * seconds:.0f} ms" for stage, seconds in times.items())
        return f"compile time: {1000 * sum(times.values()):.0f} ms ({stages})"

    def _head(self) -> list[str]:
        return [f"{self.title} runs on {self.backend}", f"arguments: {_list_marks(self.arguments)}"]

    def __str__(self) -> str:
        rows = self._head()
        for line in self.lines:
            rows.append(f"{line.position.place}  {line.position.text}")
            rows += [f"    {remark}" for remark in line.remarks()]
        return "\n".join([*rows, self.compile_time()])

    __repr__ = __str__

    def parameter_marks(self) -> dict[str, str]:
        """The names that do not occur on the line that computes their values: parameters of a function called there."""
        marks = self.unambiguous_marks()
        words = [(line, re.findall(r"\w+", line.position.text)) for line in self.lines]
        return {
            name: marks[name] for line, known in words for name in line.marks if name in marks and name not in known
        }

    def unambiguous_marks(self) -> dict[str, str]:
        """The names that have the same activity wherever they are assigned."""
        pairs = {pair for marks in (self.arguments, *(line.marks for line in self.lines)) for pair in marks.items()}
        counts = Counter(name for name, _ in pairs)
        return {name: mark for name, mark in pairs if counts[name] == 1}


def _list_marks(marks: dict[str, str]) -> str:
    return ", ".join(f"{name}: {mark}" for name, mark in marks.items())
