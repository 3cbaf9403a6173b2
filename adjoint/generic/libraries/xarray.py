"""xarray in generic code. It is Python over NumPy, SciPy and pandas, so it only needs to be kept off accelerators."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from adjoint.generic.core.looking import SCREENED
from adjoint.generic.core.tables import FAMILIES, runs_as_is
from adjoint.generic.libraries.screening import screened

SCREENED["xarray"] = lambda cls: None
runs_as_is(np.generic.__array_namespace__)


def for_xarray(function: Any) -> Any:
    if type(function) is types.FunctionType and str(function.__globals__.get("__name__")).startswith("xarray."):
        return screened(function)
    return None


FAMILIES.append(for_xarray)
