"""Colour, for terminals only. `NO_COLOR` turns it off."""

from __future__ import annotations

import os
import re
from typing import TextIO

from pygments import highlight
from pygments.formatters.terminal import TerminalFormatter
from pygments.lexers import get_lexer_by_name

_LEXERS = {"python": "python", "llvm": "llvm", "asm": "gas"}
_REPORT = {r"(?<=: )Active\b": "1;31", r"(?<=: )Duplicated\b": "1;34", r"^ +cached:": "33", r"^ +dynamic:": "35"}


def _is_wanted(out: TextIO) -> bool:
    return out.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def colour_code(text: str, language: str, out: TextIO) -> str:
    if language not in _LEXERS or not _is_wanted(out):
        return text
    return str(highlight(text, get_lexer_by_name(_LEXERS[language]), TerminalFormatter()))


def colour_report(text: str, out: TextIO) -> str:
    for pattern, colour in _REPORT.items() if _is_wanted(out) else ():
        text = re.sub(pattern, f"\x1b[{colour}m\\g<0>\x1b[0m", text, flags=re.MULTILINE)
    return text
