"""The helper with which SciPy's array-API code brings its arguments to one dtype and shape, for NumPy's arrays."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from scipy._lib import _array_api

from adjoint.library.numpy.elementwise import operand
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements


def promote(*args: Any, broadcast: bool = False, force_floating: bool = False, xp: Any) -> Any:
    given = tuple(operand(arg) for arg in args if arg is not None)
    if not given or "numpy" not in xp.__name__:
        intrinsics.decline()
    dtype = np.result_type(*given, *((1.0,) if force_floating else ()))
    shape = np.broadcast_shapes(*(np.shape(arg) for arg in given)) if broadcast else None

    def promoted(arg: Any) -> Any:
        array = np.asarray(arg, dtype)
        return array if shape is None or array.shape == shape else np.broadcast_to(array, shape)

    results = tuple(None if arg is None else promoted(arg) for arg in args)
    return results[0] if len(results) == 1 else results


if hasattr(_array_api, "xp_promote"):
    implements(_array_api.xp_promote)(promote)

# This one would call NumPy's compiled solver past `np.linalg.solve`.
if _compatible := sys.modules.get("scipy._lib.array_api_compat.numpy.linalg"):
    implements(_compatible.solve)(lambda x1, x2, /: np.linalg.solve(x1, x2))
