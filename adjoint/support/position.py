"""Where in the user's source an operation came from."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


def running_shell() -> Any:
    """IPython's shell, or None."""
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()


def file_label(file: str) -> str:
    """A file's name, or for a notebook's cell its prompt, such as `In[3]`."""
    shell = running_shell()
    cell = shell and shell.compile.format_code_name(file)
    return str(cell[1]) if cell else os.path.basename(file)


@dataclass(frozen=True, slots=True)
class Position:
    """A span on one line, and the call that led there. Columns count UTF-8 bytes, as in `ast`."""

    file: str
    line: int
    function: str
    start: int = 0
    end: int | None = None
    caller: Position | None = None

    def called_from(self, caller: Position | None) -> Position:
        if caller is None:
            return self
        outer = self.caller.called_from(caller) if self.caller else caller
        return Position(self.file, self.line, self.function, self.start, self.end, outer)

    def chain(self) -> Iterator[Position]:
        """The calls that led here, outermost first."""
        if self.caller is not None:
            yield from self.caller.chain()
        yield self

    @property
    def place(self) -> str:
        return f"{file_label(self.file)}:{self.line}"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def underline(self) -> str:
        """Carets that sit under this span when printed below `text`."""
        line = linecache.getline(self.file, self.line).rstrip().encode()
        before = line[: self.start].decode(errors="ignore").lstrip()
        return " " * len(before) + "^" * len(line[self.start : self.end].decode(errors="ignore"))

    def describe(self) -> str:
        """The chain of calls, one a line, with the last span underlined."""
        chain = list(self.chain())
        heads = [f"  {position.place} in {position.function}" for position in chain]
        width = max(map(len, heads)) + 4
        lines = [head.ljust(width) + position.text for head, position in zip(heads, chain)]
        return "\n".join(line.rstrip() for line in [*lines, " " * width + self.underline()] if line.strip())
