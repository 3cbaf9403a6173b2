"""The partial derivatives of elementwise functions."""

import math
from typing import Any

import numpy as np

from adjoint.primitives.arithmetic import scale, select
from adjoint.primitives.registry import elementwise, flat

flat(np.floor, np.ceil, np.trunc, np.rint, np.sign, np.floor_divide, np.spacing, "stop_gradient")

elementwise(np.add, lambda x, y, out: 1, lambda x, y, out: 1)
elementwise(np.subtract, lambda x, y, out: 1, lambda x, y, out: -1)
elementwise(np.positive, lambda x, out: 1)
elementwise(np.negative, lambda x, out: -1)
elementwise(np.multiply, lambda x, y, out: y, lambda x, y, out: x)
elementwise("scale", lambda x, y, out: y, lambda x, y, out: x)
elementwise(np.divide, lambda x, y, out: 1 / y, lambda x, y, out: -out / y)
elementwise(np.remainder, lambda x, y, out: 1, lambda x, y, out: -(x // y))
elementwise(np.fmod, lambda x, y, out: 1, lambda x, y, out: -np.rint((x - out) / y))
elementwise(math.remainder, lambda x, y, out: 1, lambda x, y, out: -np.rint((x - out) / y))
elementwise(np.nextafter, lambda x, y, out: 1, None)
elementwise(np.heaviside, None, lambda x, y, out: x == 0)
elementwise(np.absolute, lambda x, out: np.sign(x))
elementwise(np.fabs, lambda x, out: np.sign(x))
elementwise(np.copysign, lambda x, y, out: np.sign(x) * np.copysign(1, y), None)
elementwise(np.maximum, lambda x, y, out: (x > y) + 0.5 * (x == y), lambda x, y, out: (y > x) + 0.5 * (x == y))
elementwise(np.minimum, lambda x, y, out: (x < y) + 0.5 * (x == y), lambda x, y, out: (y < x) + 0.5 * (x == y))

elementwise(np.power, lambda x, y, out: scale(y, x ** (y - 1)), lambda x, y, out: scale(out, np.log(x)))
elementwise(np.ldexp, lambda x, n, out: np.ldexp(x.dtype.type(1), n), None)
elementwise(np.square, lambda x, out: 2 * x)
elementwise(np.reciprocal, lambda x, out: -out * out)
elementwise(np.sqrt, lambda x, out: 0.5 / out)
elementwise(np.cbrt, lambda x, out: 1 / (3 * out * out))
elementwise(np.hypot, lambda x, y, out: select(out == 0, 0, x / out), lambda x, y, out: select(out == 0, 0, y / out))

elementwise(np.exp, lambda x, out: out)
elementwise(np.exp2, lambda x, out: math.log(2) * out)
elementwise(np.expm1, lambda x, out: np.exp(x))
elementwise(np.log, lambda x, out: 1 / x)
elementwise(np.log2, lambda x, out: 1 / math.log(2) / x)
elementwise(np.log10, lambda x, out: 1 / math.log(10) / x)
elementwise(np.log1p, lambda x, out: 1 / (1 + x))
# The result of large operands is too coarse to subtract from them.
elementwise(np.logaddexp, lambda x, y, out: 1 / (1 + np.exp(y - x)), lambda x, y, out: 1 / (1 + np.exp(x - y)))
elementwise(np.logaddexp2, lambda x, y, out: 1 / (1 + np.exp2(y - x)), lambda x, y, out: 1 / (1 + np.exp2(x - y)))

elementwise(np.sin, lambda x, out: np.cos(x))
elementwise(np.cos, lambda x, out: -np.sin(x))
elementwise(np.tan, lambda x, out: _complex_tanh_slope(1j * x, 1j * out) if x.dtype.kind == "c" else 1 + out * out)
# On a branch cut, only the result tells which side a complex number is on.
elementwise(np.arcsin, lambda x, out: 1 / (np.cos(out) if x.dtype.kind == "c" else np.sqrt(1 - x) * np.sqrt(1 + x)))
elementwise(np.arccos, lambda x, out: -1 / (np.sin(out) if x.dtype.kind == "c" else np.sqrt(1 - x) * np.sqrt(1 + x)))
elementwise(np.arctan, lambda x, out: 1 / (1 + x * x))
elementwise(
    np.arctan2,
    lambda y, x, out: x / np.hypot(x, y) / np.hypot(x, y),
    lambda y, x, out: -y / np.hypot(x, y) / np.hypot(x, y),
)
elementwise(np.sinh, lambda x, out: np.cosh(x))
elementwise(np.cosh, lambda x, out: np.sinh(x))
# In the tails, the result has lost the digits of its distance from 1.
elementwise(
    np.tanh,
    lambda x, out: (
        _complex_tanh_slope(x, out)
        if x.dtype.kind == "c"
        else select(abs(x) < 1, 1 - out * out, np.exp(-2 * abs(x)) * (1 + abs(out)) ** 2)
    ),
)
elementwise(np.arcsinh, lambda x, out: 1 / np.cosh(out))
elementwise(np.arccosh, lambda x, out: 1 / (np.sinh(out) if x.dtype.kind == "c" else np.sqrt(x - 1) * np.sqrt(x + 1)))
elementwise(np.arctanh, lambda x, out: 1 / ((1 - x) * (1 + x)))
elementwise(math.erf, lambda x, out: 2 / math.sqrt(math.pi) * np.exp(-x * x))
elementwise(math.erfc, lambda x, out: -2 / math.sqrt(math.pi) * np.exp(-x * x))


def _complex_tanh_slope(x: Any, out: Any) -> Any:
    side = np.sign(x.real)
    return select(abs(x.real) < 1, 1 - out * out, np.exp(-2 * side * x) * (1 + side * out) ** 2)


def _digamma(x: Any) -> Any:
    """By reflection to the right, ten steps of the recurrence, and the asymptotic series."""
    y = select(x < 0, 1 - x, x)
    result = select(x < 0, -np.pi / np.tan(np.pi * (x - np.rint(x))), 0)
    for _ in range(10):
        result, y = result - 1 / y, y + 1
    series = 0.0
    for coefficient in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) / (y * y)
    return result + np.log(y) - 0.5 / y - series


elementwise(math.lgamma, lambda x, out: _digamma(x))
elementwise(math.gamma, lambda x, out: out * _digamma(x))
