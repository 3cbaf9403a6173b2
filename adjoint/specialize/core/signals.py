"""The exceptions with which the specializer steers itself. None of them reaches the user."""

from __future__ import annotations

from collections.abc import Collection

from adjoint.support.errors import AdjointError


class Unreachable(Exception):
    """The path being specialized has ended, in an exit or an exception."""


# No point of a program has this site.
FROM_THE_START = (0,)


class Restart(Exception):
    """A new fact has made the emitted code wrong, from the first of `sites` on."""

    def __init__(self, sites: Collection[int] = FROM_THE_START) -> None:
        self.sites = sites


class Decline(Exception):
    """The call being specialized cannot be compiled in this way; `reason` says why, if the user should know."""

    def __init__(self, reason: AdjointError | None = None) -> None:
        self.reason = reason


class Unpoolable(Exception):
    """The program needs something that pools cannot hold exactly. The argument says what."""
