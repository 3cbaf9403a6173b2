"""The functions whose source loses a slope to a shortcut at an exact value, such as a coefficient of zero.

An active zero counts as any other number, so a polynomial may have more coefficients than in a plain call.
"""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from adjoint.ir.operations import Role
from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import constant, scale, variation
from adjoint.primitives.definitions import implements, typed_call, widens
from adjoint.runtime.derivatives.probes import probe
from adjoint.runtime.derivatives.questions import derivative_order
from adjoint.support.suspicion import suspect

typed_call(Role.DISCARDS, derivative_order)
widens(np.poly, np.polydiv, np.real_if_close)


def source_of(function: Any) -> Any:
    """A twin of a package's function that has no definition, so that one can call it."""
    inner = getattr(function, "_implementation", function)
    twin = types.FunctionType(inner.__code__, inner.__globals__, inner.__name__, inner.__defaults__, inner.__closure__)
    twin.__kwdefaults__ = inner.__kwdefaults__
    return twin


def significant(coefficients: Any) -> int:
    """How many are left, but at least one, without the zeros at the end that are constants."""
    count = len(coefficients)
    while count > 1 and coefficients[count - 1] == 0 and not intrinsics.derivative_order(coefficients[count - 1]):
        count -= 1
    return count


def without_zeros(coefficients: Any) -> Any:
    """Without any zeros at the end, for a divisor."""
    count = len(coefficients)
    while count > 1 and coefficients[count - 1] == 0:
        count -= 1
    return coefficients[:count]


def following(roots: Any, coefficients: Any, evaluate: Any, differentiate: Any) -> Any:
    """The roots of a polynomial, with derivatives. Each step of Newton's method makes one more order exact."""
    if not (order := intrinsics.derivative_order(coefficients)):
        return roots
    moving = np.asarray(roots, complex)
    inverse = 1 / evaluate(moving, differentiate(constant(coefficients)))
    for _ in range(order):
        moving = moving - scale(inverse, variation(evaluate(moving, coefficients)))
    return moving.astype(roots.dtype) if roots.dtype.kind == "c" else moving.real.astype(roots.dtype)


def _real_unless_turning(a: Any) -> Any:
    """The real part of numbers that have no other, unless the derivative has."""
    slopes = probe(a)
    turn = np.max(np.abs(slopes.imag), initial=0)
    if np.isnan(turn):
        suspect("an imaginary part of zero is dropped here, and may have a slope", "Write .real if it has none.")
    return a if turn > np.sqrt(np.finfo(a.dtype).eps) * np.max(np.abs(slopes), initial=0) else a.real


_roots, _poly, _polydiv, _real_if_close, _init_poly1d = map(
    source_of, (np.roots, np.poly, np.polydiv, np.real_if_close, np.poly1d.__init__)
)


def _coefficients(p: Any) -> Any:
    return p.coeffs if isinstance(p, np.poly1d) else np.atleast_1d(p)


@implements(np.real_if_close)
def real_if_close(a: Any, tol: Any = 100) -> Any:
    a = np.asarray(a)
    is_kept = a.dtype.kind != "c" or _real_if_close(constant(a), tol).dtype == a.dtype
    return a if is_kept else _real_unless_turning(np.atleast_1d(a)).reshape(a.shape)


@implements(np.roots)
def roots(p: Any) -> Any:
    p = _coefficients(p)
    return following(_roots(constant(p)), p, lambda x, c: np.polyval(c, x), np.polyder)


@implements(np.poly)
def poly(seq_of_zeros: Any) -> Any:
    zeros = np.atleast_1d(seq_of_zeros)
    if zeros.dtype.kind != "c" or not len(zeros):
        return _poly(zeros)
    is_real = not np.iscomplexobj(_poly(constant(zeros)))
    product = np.ones(1, zeros.dtype)
    for zero in zeros if zeros.ndim == 1 else np.linalg.eigvals(zeros):
        product = np.convolve(product, np.array([1, -zero], zeros.dtype))
    return _real_unless_turning(product) if is_real else product


@implements(np.poly1d.__init__)
def _keep_leading_zeros(self: Any, c_or_r: Any, r: bool = False, variable: Any = None) -> Any:
    if isinstance(c_or_r, np.poly1d):
        return _init_poly1d(self, c_or_r, r, variable)
    given = np.atleast_1d(np.poly(c_or_r) if r else c_or_r)
    _init_poly1d(self, np.ones(given.shape, given.dtype), False, variable)
    if len(given):
        self._coeffs = given[len(given) - significant(given[::-1]) :]


def _long_division(top: Any, bottom: Any) -> tuple[Any, Any]:
    """The remainder has one coefficient fewer than the divisor, whatever their values."""
    rest, count = top.astype(np.result_type(top, bottom)), max(len(top) - len(bottom) + 1, 0)
    quotient = np.zeros(max(count, 1), rest.dtype)
    for k in range(count):
        quotient[k] = rest[k] / bottom[0]
        rest[k : k + len(bottom)] -= quotient[k] * bottom
    return quotient, rest[min(count, len(rest) - 1) :]


@implements(np.polydiv)
def polydiv(u: Any, v: Any) -> Any:
    top, bottom = _coefficients(u), _coefficients(v)
    bottom = without_zeros(bottom[::-1])[::-1] if isinstance(v, np.poly1d) else bottom
    if intrinsics.derivative_order(top, bottom):
        quotient, rest = _long_division(top + 0.0, bottom + 0.0)
    else:
        quotient, rest = _polydiv(top, bottom)
    if isinstance(u, np.poly1d) or isinstance(v, np.poly1d):
        return np.poly1d(quotient), np.poly1d(rest)
    return quotient, rest
