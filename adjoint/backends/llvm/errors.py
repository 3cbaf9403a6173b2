"""The error for machine code that this process cannot load. Importing it does not import LLVM."""

from __future__ import annotations

from adjoint.support.errors import UnsupportedError


class LoadError(UnsupportedError):
    """The system is at fault, and not the program."""


def cannot_load(reason: object) -> LoadError:
    return LoadError(
        f"machine code cannot be loaded here: {reason}",
        'Derivatives still run as Python with backend="auto" or "python". See docs/platforms.md.',
    )
