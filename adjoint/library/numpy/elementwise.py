"""Elementwise functions that are no primitives."""

from __future__ import annotations

from typing import Any

import numpy as np

from adjoint.ir.operations import Role
from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import select
from adjoint.primitives.definitions import implements, typed_call


def operand(x: Any) -> Any:
    """A number as it is, so that Python's stay weak; anything else as an array."""
    return x if intrinsics.is_typed(x) else np.asarray(x)


def inexact(a: Any) -> Any:
    """An array, with integers and booleans as float64."""
    a = np.asarray(a)
    return np.asarray(a, float) if a.dtype.kind in "biu" else a


@implements(np.where)
def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    if x is None and y is None:
        return np.nonzero(condition)
    return np.asarray(select(operand(condition), operand(x), operand(y)))


@implements(np.clip, np.ndarray.clip)
def clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None, **options: Any
) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    raised = np.positive(a) if low is None else np.maximum(a, low)
    return np.positive(raised, out, **options) if high is None else np.minimum(raised, high, out, **options)


def _exponent(x: Any) -> Any:
    return np.frexp(x)[1]


typed_call(Role.DISCARDS, _exponent)


def _part(z: Any, imag: bool) -> Any:
    z = operand(z)
    if not isinstance(z, (np.ndarray, np.generic)):
        return z.imag if imag else z.real
    if z.dtype.kind != "c":
        return z if not imag else np.zeros_like(z) if isinstance(z, np.ndarray) else z.dtype.type(0)
    if isinstance(z, np.ndarray):
        return intrinsics.complex_part(z, imag)
    return intrinsics.elementwise("imag" if imag else "real", np.finfo(np.result_type(z)).dtype, z)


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
implements(np.modf)(lambda x: (select(np.isinf(x), 0, np.fmod(x, 1.0)), np.trunc(x * 1.0)))
implements(np.frexp)(lambda x: (np.ldexp(x, -_exponent(x)), _exponent(x)))
implements(np.logical_not)(lambda x: np.equal(x, 0))
implements(np.logical_and)(lambda x, y: np.not_equal(x, 0) & np.not_equal(y, 0))
implements(np.logical_or)(lambda x, y: np.not_equal(x, 0) | np.not_equal(y, 0))
implements(np.sign)(lambda x: _sign(x))
implements(np.logical_xor)(lambda x, y: np.not_equal(x, 0) ^ np.not_equal(y, 0))


def _sign(x: Any) -> Any:
    if np.iscomplexobj(x):
        return select(x == 0, 0, x / np.abs(x))
    return intrinsics.elementwise("sign", np.result_type(x), intrinsics.cast(x, np.result_type(x)))


@implements(np.round, np.around, np.ndarray.round)
def rounded(a: Any, decimals: int = 0) -> Any:
    if np.result_type(operand(a)).kind in "iu" and decimals >= 0:
        return np.positive(a)
    if np.result_type(operand(a)).kind not in "fc":
        intrinsics.decline()
    return (
        np.rint(np.multiply(a, 10.0**decimals)) / 10.0**decimals
        if decimals >= 0
        else np.rint(np.divide(a, 10.0**-decimals)) * 10.0**-decimals
    )


@implements(np.ufunc.outer)
def outer(ufunc: Any, a: Any, b: Any, /) -> Any:
    return ufunc(np.asarray(a)[(..., *(None,) * np.asarray(b).ndim)], b)


@implements(np.select)
def select_first(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if not intrinsics.is_static(len(condlist)) or not intrinsics.is_static(len(choicelist)):
        intrinsics.decline()
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("list of cases must be same length as list of conditions, and not empty")
    dtype = np.result_type(operand(default), *(operand(choice) for choice in choicelist))
    result = intrinsics.cast(operand(default), dtype)
    for condition, choice in zip(condlist[::-1], choicelist[::-1]):
        if np.result_type(operand(condition)).kind != "b":
            raise TypeError("invalid entry in condlist: should be boolean ndarray")
        result = where(condition, choice, result)
    return result


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = np.asarray(x)
    if x.dtype.kind == "c":
        intrinsics.decline()
    if x.dtype.kind != "f":
        return (x.copy() if copy else x)[()]
    if not copy:
        x[...] = nan_to_num(x, True, nan, posinf, neginf)
        return x if x.ndim else x[()]
    most = np.finfo(x.dtype).max
    high, low = most if posinf is None else posinf, -most if neginf is None else neginf
    return intrinsics.cast(select(np.isnan(x), nan, select(np.isinf(x), select(x > 0, high, low), x)), x.dtype)


@implements(np.sinc)
def sinc(x: Any) -> Any:
    """Near zero the quotient's derivatives cancel, so a series takes over."""
    angle = np.pi * inexact(x)
    series = 1.0
    for k in (14, 12, 10, 8, 6, 4, 2):
        series = 1 - series * angle * angle / (k * (k + 1))
    return select(np.abs(angle) < 0.5, series, np.sin(angle) / angle)
