"""The functions of `scipy.special` that are no ufuncs."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from adjoint.library.numpy.elementwise import inexact, operand
from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import constant, scale, select
from adjoint.primitives.definitions import implements
from adjoint.rules import higher_functions
from adjoint.rules import special as rules

# Imported for what it registers.
_RULES = higher_functions

implements(special.lambertw)(lambda z, k=0, tol=1e-8: _ufuncs._lambertw(z, np.asarray(k, int), tol))


@implements(special.polygamma)
def polygamma(n: Any, x: Any) -> Any:
    n = np.asarray(n)
    return np.where(n == 0, special.psi(x), (-1.0) ** (n + 1) * special.gamma(n + 1.0) * special.zeta(n + 1, x))


@implements(special.ellipj)
def ellipj(u: Any, m: Any) -> tuple[Any, ...]:
    dtype = np.result_type(u, m, 1.0)
    phi = intrinsics.elementwise(rules.jacobi_amplitude, dtype, intrinsics.cast(u, dtype), intrinsics.cast(m, dtype))
    sn, cn = np.sin(phi), np.cos(phi)
    return sn, cn, np.sqrt(cn * cn + (1 - intrinsics.cast(m, dtype)) * sn * sn), phi


@implements(special.airy)
def airy(z: Any) -> tuple[Any, ...]:
    dtype = np.result_type(z, 1.0)
    parts = rules.airy_first, rules.airy_first_slope, rules.airy_second, rules.airy_second_slope
    return tuple(intrinsics.elementwise(part, dtype, intrinsics.cast(z, dtype)) for part in parts)


def _peak(a: Any, axis: Any) -> Any:
    """A shift that keeps exponentials in range. It cancels, and so needs no derivative."""
    if a.dtype.kind == "c":
        intrinsics.decline()
    top = np.max(constant(a), axis, keepdims=True, initial=-np.inf)
    return select(np.isfinite(top), top, 0)


@implements(special.logsumexp)
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    a = np.atleast_1d(inexact(a))
    top = _peak(a if b is None else select(np.not_equal(b, 0), a, -np.inf), axis)
    terms = np.exp(a - top) if b is None else scale(operand(b), np.exp(a - top))
    result = np.log(np.sum(terms, axis, keepdims=True)) + top
    return result if keepdims else np.sum(result, axis)


def _below_peak(x: Any, axis: Any) -> Any:
    """The distances from the largest element. Its own is a constant, or its small slope would be that of 1 - 1."""
    shifted = x - _peak(x, axis)
    is_top = constant(shifted) == 0
    is_top = is_top & (np.sum(is_top, axis, keepdims=True) == 1)
    return select(is_top, 0, shifted - np.sum(select(is_top, shifted, 0), axis, keepdims=True))


@implements(special.softmax)
def softmax(x: Any, axis: Any = None) -> Any:
    terms = np.exp(_below_peak(inexact(x), axis))
    return terms / np.sum(terms, axis, keepdims=True)


@implements(special.log_softmax)
def log_softmax(x: Any, axis: Any = None) -> Any:
    shifted = _below_peak(inexact(x), axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
