"""Arithmetic that later versions of CPython do otherwise than 3.11, in ways that can change a branch."""

from __future__ import annotations

import math
from typing import Any

from adjoint.primitives.arithmetic import constant


def rounding_error(old: float, term: float, total: float) -> float:
    """What `total = old + term` has lost. It has no derivative."""
    return float(constant((old - total) + term if abs(old) >= abs(term) else (term - total) + old))


def compensated_sum(iterable: Any, /, start: Any = 0) -> Any:
    """From 3.12, `sum` carries its rounding errors along for as long as it adds Python's own floats."""
    lost = 0.0
    for item in iterable:
        if type(start) is not float or type(item) is int or type(item) is bool:
            start = start + item
        elif type(item) is float:
            old, start = start, start + item
            lost += rounding_error(old, item, start)
        else:
            start, lost = _corrected(start, lost) + item, 0.0
    return _corrected(start, lost) if type(start) is float else start


def _corrected(total: float, lost: float) -> float:
    return total + lost if abs(lost) > 0 and math.isfinite(lost) else total


def real_with_complex(name: str, real: Any, z: complex) -> complex:
    """From 3.14, a real operand is not made complex first, so it gives no zero of its own a sign."""
    x = float(real)
    if name == "add":
        return complex(x + z.real, z.imag)
    if name == "sub":
        return complex(x - z.real, -z.imag)
    if name == "mul":
        return complex(x * z.real, x * z.imag)
    if abs(z.real) >= abs(z.imag):
        ratio = z.imag / z.real
        denominator = z.real + z.imag * ratio
        return complex(x / denominator, -x * ratio / denominator)
    ratio = z.real / z.imag
    denominator = z.real * ratio + z.imag
    return complex(x * ratio / denominator, -x / denominator)


def complex_with_real(name: str, z: complex, real: Any) -> complex:
    x = float(real)
    if name == "sub":
        return complex(z.real - x, z.imag)
    return complex(z.real / x, z.imag / x) if name == "truediv" else real_with_complex(name, x, z)
