"""How the command line reports what went wrong: in one message, with no traceback."""

from __future__ import annotations

import traceback


class UsageError(Exception):
    """The command line names something that is not there, or cannot be understood."""


def describe(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip().removeprefix("adjoint.")
