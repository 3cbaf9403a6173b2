"""Elementwise functions that are no primitives."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.library import intrinsics
from adjoint.library.registry import implements


def operand(x: Any) -> Any:
    """A number as it is, so that Python's stay weak; anything else as an array."""
    return x if intrinsics.is_typed(x) else np.asarray(x)


def select(condition: Any, x: Any, y: Any) -> Any:
    """`np.where`, but scalars give a scalar."""
    dtype = np.result_type(x, y)
    test = intrinsics.cast(condition, bool)
    return intrinsics.elementwise("where", dtype, test, intrinsics.cast(x, dtype), intrinsics.cast(y, dtype))


@implements(np.where)
def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    if x is None and y is None:
        return np.nonzero(condition)
    return np.asarray(select(operand(condition), operand(x), operand(y)))


@implements(np.clip, np.ndarray.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    raised = np.positive(a) if low is None else np.maximum(a, low)
    return np.positive(raised, out=out) if high is None else np.minimum(raised, high, out=out)


def _part(z: Any, imag: bool) -> Any:
    z = operand(z)
    if not isinstance(z, (np.ndarray, np.generic)):
        return z.imag if imag else z.real
    if z.dtype.kind != "c":
        return z if not imag else np.zeros_like(z) if isinstance(z, np.ndarray) else z.dtype.type(0)
    if isinstance(z, np.ndarray):
        return intrinsics.view("part", z, imag=imag)
    return intrinsics.elementwise("imag" if imag else "real", np.finfo(z.dtype).dtype, z)


implements(np.real, vars(np.ndarray)["real"], vars(np.generic)["real"])(lambda val: _part(val, False))
implements(np.imag, vars(np.ndarray)["imag"], vars(np.generic)["imag"])(lambda val: _part(val, True))
implements(np.ndarray.conj, np.ndarray.conjugate)(lambda self: np.conjugate(self) if self.dtype.kind == "c" else self)
implements(np.angle)(lambda z, deg=False: np.arctan2(np.imag(z), np.real(z)) * (180 / np.pi if deg else 1))
implements(np.radians, np.deg2rad)(lambda x: np.multiply(x, np.pi / 180))
implements(np.degrees, np.rad2deg)(lambda x: np.multiply(x, 180 / np.pi))
implements(np.float_power)(lambda x, y: np.power(x, y, dtype=np.result_type(x, y, np.float64)))
implements(np.fmax)(lambda x, y: np.where(np.isnan(x), y, np.where(np.isnan(y), x, np.maximum(x, y)))[()])
implements(np.fmin)(lambda x, y: np.where(np.isnan(x), y, np.where(np.isnan(y), x, np.minimum(x, y)))[()])
implements(np.divmod)(lambda x, y: (np.floor_divide(x, y), np.remainder(x, y)))
implements(np.logical_not)(lambda x: np.equal(x, 0))
implements(np.logical_and)(lambda x, y: np.not_equal(x, 0) & np.not_equal(y, 0))
implements(np.logical_or)(lambda x, y: np.not_equal(x, 0) | np.not_equal(y, 0))
implements(np.logical_xor)(lambda x, y: np.not_equal(x, 0) ^ np.not_equal(y, 0))


@implements(np.round, np.around, np.ndarray.round)
def rounded(a: Any, decimals: int = 0) -> Any:
    if np.result_type(operand(a)).kind != "f":
        intrinsics.decline()
    return (
        np.rint(np.multiply(a, 10.0**decimals)) / 10.0**decimals
        if decimals >= 0
        else np.rint(np.divide(a, 10.0**-decimals)) * 10.0**-decimals
    )


@implements(np.ufunc.outer)
def outer(ufunc: Any, a: Any, b: Any, /) -> Any:
    return ufunc(np.asarray(a)[(..., *(None,) * np.asarray(b).ndim)], b)
