"""`math`, `cmath` and the attributes of Python's numbers: NumPy's functions, with Python's types and exceptions."""

from __future__ import annotations

import cmath
import math
import operator
from typing import Any

import numpy as np

from adjoint.ir.operations import Role
from adjoint.library.python.versions import rounding_error
from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import implements, typed_call


def _real(x: Any) -> float:
    if isinstance(x, str):
        raise TypeError("must be real number, not str")
    return float(x)


def _define(target: Any, ufunc: Any, outside: Any = None, overflows: bool = False) -> None:
    @implements(target)
    def definition(x: Any, /) -> float:
        x = _real(x)
        if outside is not None and outside(x):
            raise ValueError("math domain error")
        result = float(ufunc(x))
        if overflows and np.isinf(result) and np.isfinite(x):
            raise OverflowError("math range error")
        return result


for _name in ("sin", "cos", "tan"):
    _define(getattr(math, _name), getattr(np, _name), np.isinf)
for _name in ("exp", "exp2", "expm1", "sinh", "cosh"):
    _define(getattr(math, _name), getattr(np, _name), overflows=True)
for _name in ("tanh", "fabs", "cbrt", "degrees", "radians"):
    _define(getattr(math, _name), getattr(np, _name))
_define(math.sqrt, np.sqrt, lambda x: x < 0)
_define(math.log2, np.log2, lambda x: x <= 0)
_define(math.log10, np.log10, lambda x: x <= 0)
_define(math.log1p, np.log1p, lambda x: x <= -1)
_define(math.asin, np.arcsin, lambda x: abs(x) > 1)
_define(math.acos, np.arccos, lambda x: abs(x) > 1)
_define(math.atan, np.arctan)
_define(math.asinh, np.arcsinh)
_define(math.acosh, np.arccosh, lambda x: x < 1)
_define(math.atanh, np.arctanh, lambda x: abs(x) >= 1)
_define(math.erf, lambda x: intrinsics.elementwise(math.erf, float, x))
_define(math.erfc, lambda x: intrinsics.elementwise(math.erfc, float, x))

typed_call(Role.COMPUTES, math.ulp)
typed_call(Role.DISCARDS, math.isclose, math.gcd, math.isqrt)


def _is_pole(x: float) -> bool:
    return bool((x <= 0) & (np.floor(x) == x))


@implements(math.gamma)
def gamma(x: Any, /) -> float:
    x = _real(x)
    if _is_pole(x):
        raise ValueError("math domain error")
    if 171.6243769563027 < x < math.inf:
        raise OverflowError("math range error")
    return float(intrinsics.elementwise(math.gamma, float, x))


_define(math.lgamma, lambda x: intrinsics.elementwise(math.lgamma, float, x), lambda x: _is_pole(x) & np.isfinite(x))


@implements(math.log)
def log(x: Any, base: Any = None, /) -> float:
    x = _real(x)
    if x <= 0:
        raise ValueError("math domain error")
    return float(np.log(x)) if base is None else float(np.log(x)) / log(base)


@implements(math.pow)
def power(x: Any, y: Any, /) -> float:
    x, y = _real(x), _real(y)
    result = float(np.power(x, y))
    if not np.isfinite(result) and np.isfinite(x) and np.isfinite(y):
        if np.isnan(result) or x == 0:
            raise ValueError("math domain error")
        raise OverflowError("math range error")
    return result


@implements(math.fmod)
def fmod(x: Any, y: Any, /) -> float:
    if np.isinf(x) or y == 0:
        raise ValueError("math domain error")
    return float(np.fmod(_real(x), _real(y)))


@implements(math.hypot)
def hypot(*coordinates: Any) -> float:
    length = abs(_real(coordinates[0])) if coordinates else 0.0
    for coordinate in coordinates[1:]:
        length = float(np.hypot(length, _real(coordinate)))
    return length


@implements(math.remainder)
def remainder(x: Any, y: Any, /) -> float:
    if np.isinf(x) or y == 0:
        raise ValueError("math domain error")
    return float(intrinsics.elementwise(math.remainder, float, _real(x), _real(y)))


@implements(math.ldexp)
def ldexp(x: Any, i: Any, /) -> float:
    result = float(np.ldexp(_real(x), operator.index(i)))
    if np.isinf(result) and np.isfinite(x):
        raise OverflowError("math range error")
    return result


def _exponent(x: float) -> int:
    return math.frexp(x)[1]


typed_call(Role.DISCARDS, _exponent)
implements(math.frexp)(lambda x, /: (ldexp(x, -_exponent(_real(x))), _exponent(_real(x))))
implements(math.modf)(lambda x, /: tuple(float(part) for part in np.modf(_real(x))))


@implements(math.dist)
def dist(p: Any, q: Any, /) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    length = 0.0
    for a, b in zip(p, q):
        length = float(np.hypot(length, _real(a) - _real(b)))
    return length


@implements(math.fsum)
def fsum(seq: Any, /) -> float:
    """A sum that carries its rounding errors along. Those have no derivative."""
    total = lost = 0.0
    for item in seq:
        old, term = total, _real(item)
        total = old + term
        lost += rounding_error(old, term, total)
    return total + lost if np.isfinite(total) else total


@implements(math.prod)
def prod(iterable: Any, /, *, start: Any = 1) -> Any:
    for item in iterable:
        start = start * item
    return start


def _define_rounding(target: Any, ufunc: Any) -> None:
    @implements(target)
    def definition(x: Any, /) -> int:
        if not intrinsics.is_typed(x):
            intrinsics.decline()
        return int(x) if isinstance(x, (int, np.integer)) else int(ufunc(_real(x)))


def _define_test(name: str) -> None:
    ufunc = getattr(np, name)
    implements(getattr(math, name))(lambda x, /: bool(ufunc(_real(x))))
    implements(getattr(cmath, name))(lambda z, /: bool(ufunc(complex(z))))


def _complex(ufunc: Any, z: Any, overflows: bool = False) -> complex:
    z = complex(z)
    result = complex(ufunc(z))
    if np.isfinite(z) and not np.isfinite(result):
        if overflows:
            raise OverflowError("math range error")
        raise ValueError("math domain error")
    return result


def _define_complex(target: Any, ufunc: Any, overflows: bool = False) -> None:
    implements(target)(lambda z, /: _complex(ufunc, z, overflows))


for _name in ("floor", "ceil", "trunc"):
    _define_rounding(getattr(math, _name), getattr(np, _name))
for _name in ("isnan", "isinf", "isfinite"):
    _define_test(_name)
for _name in ("sqrt", "exp", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _define_complex(getattr(cmath, _name), getattr(np, _name), overflows=True)
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _define_complex(getattr(cmath, "a" + _name), getattr(np, "arc" + _name))
_define_complex(cmath.log10, np.log10)

implements(cmath.log)(lambda z, base=None, /: _complex(np.log, z) if base is None else cmath.log(z) / cmath.log(base))
implements(cmath.polar)(lambda z, /: (abs(complex(z)), cmath.phase(z)))
implements(cmath.rect)(lambda r, phi, /: complex(r * math.cos(phi), r * math.sin(phi)))
implements(math.atan2)(lambda y, x, /: float(np.arctan2(_real(y), _real(x))))
implements(math.copysign)(lambda x, y, /: float(np.copysign(_real(x), _real(y))))
implements(cmath.phase)(lambda z, /: math.atan2(complex(z).imag, complex(z).real))
implements(vars(complex)["real"])(lambda z: float(intrinsics.elementwise("real", float, z)))
implements(vars(complex)["imag"])(lambda z: float(intrinsics.elementwise("imag", float, z)))
implements(complex.conjugate)(lambda z: complex(np.conjugate(z)))
implements(vars(float)["real"], vars(int)["real"], float.conjugate, int.conjugate)(lambda x: x)
implements(vars(float)["imag"], vars(int)["imag"])(lambda x: type(x)(0))
implements(float.is_integer)(lambda x: bool(np.isfinite(x) and np.floor(x) == x))
