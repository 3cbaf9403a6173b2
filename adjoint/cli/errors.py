"""How the command line reports what went wrong: in one message, with no traceback."""

from __future__ import annotations

import os
import traceback


class UsageError(Exception):
    """The command line names something that is not there, or cannot be understood."""


def describe(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.lineno:
        place = f"{os.path.basename(error.filename or '')}:{error.lineno}"
        return f"{type(error).__name__}: {error.msg}\n  {place}    {(error.text or '').strip()}".rstrip()
    return "".join(traceback.format_exception_only(error)).strip().removeprefix("adjoint.")
