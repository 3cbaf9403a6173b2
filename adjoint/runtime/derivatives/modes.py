"""The mode and width of a derivative, which a dynamic operation passes to the compiler when it runs."""

from __future__ import annotations

from typing import NamedTuple


class DynamicMode(NamedTuple):
    """`name` is "forward", "reverse" or "split". `width` counts the tangents that forward mode carries at once."""

    name: str
    width: int = 1

    @property
    def is_forward(self) -> bool:
        return self.name == "forward"

    @property
    def pair(self) -> tuple[str, int]:
        """The form for a dynamic operation's `levels`, which generated code can spell as a literal."""
        return self.name, self.width

    @classmethod
    def of(cls, mode: tuple[str, int] | str) -> DynamicMode:
        """Read a mode from generated code, which has a plain pair or, in modules saved by 0.1, "forward 8"."""
        if isinstance(mode, str):
            name, _, width = mode.partition(" ")
            return cls(name, int(width or 1))
        return cls(*mode)
