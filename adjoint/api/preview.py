"""The HTML that a notebook shows for a derivative, compiled for remembered or guessed argument types."""

from __future__ import annotations

import inspect
from typing import Any

from adjoint.diagnostics.display import report_html, source_html
from adjoint.diagnostics.examples import certain_error, examples
from adjoint.diagnostics.tier_report import TierReport
from adjoint.ir.operations import DynamicCall
from adjoint.support.errors import AdjointError
from adjoint.support.position import Position

_UNKNOWN = "is compiled for its arguments' types; .explain(*args) shows the code"


def preview(derivative: Any) -> str:
    """The code for the types that were last compiled for, else for those of the annotations and defaults."""
    shown = getattr(derivative, "grad", derivative)
    seen = shown._dispatch.example or derivative._dispatch.example
    code = getattr(inspect.unwrap(derivative), "__code__", None)
    position = code and Position(code.co_filename, code.co_firstlineno, code.co_name)
    try:
        args, kwargs = seen or (examples(shown, None), {})
        report = shown.explain(*args, **kwargs)
        if isinstance(report, TierReport):
            # A guess that gives generic code is most likely a wrong one.
            remark = f"runs as generic code, because {report.problem}"
            return source_html(shown._title(), position, remark if seen else _UNKNOWN)
        is_bad_guess = not seen and any(isinstance(op, DynamicCall) for op in report.program.walk())
        if not (is_bad_guess or certain_error(report.program)):
            return report_html(report, remarks=False)
    except (AdjointError, TypeError, ValueError):
        pass  # The arguments were a guess. If the function is at fault, a call says so.
    return source_html(shown._title(), position, _UNKNOWN)
