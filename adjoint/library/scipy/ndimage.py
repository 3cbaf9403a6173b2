"""`scipy.ndimage.correlate1d`, on which its Gaussian and other separable filters are built."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import ndimage

from adjoint.library.numpy.reductions import deliver
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements

_PADDING = ("reflect", "symmetric"), ("mirror", "reflect"), ("nearest", "edge"), ("wrap", "wrap"), ("constant",) * 2


@implements(ndimage.correlate1d)
def correlate1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    rows, weights, padding = np.moveaxis(input, axis, 0), np.asarray(weights), dict(_PADDING).get(mode)
    if rows.dtype.kind != "f" or weights.dtype.kind == "c" or padding is None or isinstance(output, (type, np.dtype)):
        intrinsics.decline()
    pad: Any = np.pad
    before = len(weights) // 2 + origin
    widths = ((before, len(weights) - 1 - before), *((0, 0),) * (rows.ndim - 1))
    padded = pad(rows, widths, padding, constant_values=cval) if padding == "constant" else pad(rows, widths, padding)
    result = np.zeros(rows.shape, rows.dtype)
    for k in range(len(weights)):
        result += weights[k] * padded[k : k + len(rows)]
    return deliver(np.moveaxis(result, 0, axis), output)
