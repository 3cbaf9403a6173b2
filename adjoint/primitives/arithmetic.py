"""The elementwise primitives that NumPy lacks, as functions for rules and library definitions to call."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.primitives import intrinsics


def select(condition: Any, x: Any, y: Any) -> Any:
    """`np.where`, but scalars give a scalar."""
    dtype = np.result_type(x, y)
    test = intrinsics.cast(condition, bool)
    return intrinsics.elementwise("where", dtype, test, intrinsics.cast(x, dtype), intrinsics.cast(y, dtype))


def scale(x: Any, y: Any) -> Any:
    """A product in which zero times anything, NaN and infinity included, is zero."""
    dtype = np.result_type(x, y)
    return intrinsics.elementwise("scale", dtype, intrinsics.cast(x, dtype), intrinsics.cast(y, dtype))


def constant(x: Any) -> Any:
    """The same number or array, through which no derivative passes."""
    return intrinsics.elementwise("stop_gradient", np.result_type(x), x)


def variation(x: Any) -> Any:
    """Zero, with the derivatives of `x`."""
    return select(np.isfinite(x), x - constant(x), 0)
