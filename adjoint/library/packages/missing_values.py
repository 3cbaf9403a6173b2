"""pandas's tests for missing values, which code for plain arrays uses too."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas

from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements


@implements(pandas.isna)
def is_missing(obj: Any) -> Any:
    if not intrinsics.is_typed(obj):
        intrinsics.decline()
    return np.isnan(obj) if isinstance(obj, np.ndarray) else bool(np.isnan(obj))


implements(pandas.notna)(lambda obj: ~is_missing(obj) if isinstance(obj, np.ndarray) else not is_missing(obj))
