"""Tells whether a floating-point error would now do more than warn. Typed arithmetic never reports one."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar  # type: ignore[attr-defined]

QUIET = "ignore", "warn"
# NumPy's settings are one immutable object. This is the last that was found to be quiet.
_quiet_settings: Any = None


def numpy_is_strict() -> bool:
    """Whether `np.errstate` or `np.seterr` has asked for an exception, a call or a message."""
    global _quiet_settings
    if (settings := _extobj_contextvar.get()) is _quiet_settings:
        return False
    if any(action not in QUIET for action in np.geterr().values()):
        return True
    _quiet_settings = settings
    return False


def covers_arithmetic(category: Any) -> bool:
    """Whether a class of warnings or exceptions takes in any that NumPy's arithmetic gives."""
    return issubclass(RuntimeWarning, category) or issubclass(category, RuntimeWarning)


def warnings_are_errors() -> bool:
    """Whether a filter may turn a warning of NumPy's arithmetic into an exception."""
    for action, message, category, module, line in warnings.filters:
        if action == "error" and covers_arithmetic(category):
            return True
        if issubclass(RuntimeWarning, category) and not (message or module or line):
            return False
    return False
