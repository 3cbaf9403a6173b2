"""`scipy.integrate.quad`. SciPy gives the value, and Leibniz's rule the derivatives.

The integral is taken a second time, over a fixed interval that is mapped onto the real one. The derivative of that sum
is the same sum over the integrand's derivative, and the moving nodes supply the terms of the limits. The limits
themselves are never evaluated, so the integrand may be singular there.

The mesh here can follow only the integrand, so it is too coarse for a term whose factor is now zero. That of generic
code follows the derivative too, and gets every active call unless the user has asked for typed code.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy import integrate

from adjoint.ir.operations import Role
from adjoint.library.implicit import GENERIC_ONLY, as_tuple, like
from adjoint.primitives import intrinsics
from adjoint.primitives.arithmetic import variation
from adjoint.primitives.definitions import implements, seal, typed_call
from adjoint.runtime.derivatives.rule_calls import shows_active
from adjoint.support.errors import UnsupportedError

seal(GENERIC_ONLY, integrate.quad, integrate.dblquad, integrate.tplquad, integrate.nquad, integrate.quad_vec)
seal(GENERIC_ONLY, integrate.odeint, integrate.solve_ivp, integrate.solve_bvp)
seal(GENERIC_ONLY, integrate.ode.integrate, integrate.OdeSolver.step, integrate.OdeSolver.dense_output)
seal(GENERIC_ONLY, integrate.OdeSolution.__call__, integrate.DenseOutput.__call__)

# For the derivative's sake, the mesh is made far finer than the value needs.
_TOLERANCE = 1e-13
_MOST_PANELS = 20_000
# Inner panels get this narrow at a jump, and at a kink.
_JUMP, _KINK = 1e-8, 2e-4
_DEGREE = 32


@functools.cache
def _weights(degree: int) -> Any:
    """Of Clenshaw and Curtis's rule on [0, 1]: those that integrate Chebyshev's polynomials exactly."""
    k = np.arange(degree + 1)
    moments = [0 if n % 2 else 1 / (1 - n * n) for n in range(degree + 1)]
    return np.linalg.solve(np.cos(np.outer(k, k) * np.pi / degree), moments)


def _rules() -> tuple[Any, Any]:
    return _weights(_DEGREE).copy(), _weights(_DEGREE // 2).copy()


def _node(u: float, low: float, high: float) -> tuple[float, float]:
    """The point of the real interval for `u` in (0, 1), and the slope of that map, which vanishes at both ends."""
    near, far, slope = u * u * (3 - 2 * u), (1 - u) * (1 - u) * (1 + 2 * u), 6 * u * (1 - u)
    if low == -np.inf:
        if high == np.inf:
            return 1 / far - 1 / near, slope / (far * far) + slope / (near * near)
        return high - far / near, slope / (near * near)
    if high == np.inf:
        return low + near / far, slope / (far * far)
    return low + (high - low) * near if u < 0.5 else high - (high - low) * far, (high - low) * slope


def _term(integrand: Any, u: float, low: float, high: float, zero: Any) -> Any:
    """Next to a limit, an integrand may overflow or divide by zero where SciPy did not look. That counts as zero."""
    if 0 < u < 1:
        try:
            t, slope = _node(u, low, high)
            if low < t < high or low == high:
                value = integrand(t) * slope
                if np.isfinite(value):
                    return value
        except ArithmeticError:
            pass
    return zero


def _adaptive(integrand: Any, low: float, high: float, zero: Any, size: float) -> tuple[Any, float, float]:
    """The integral, its magnitude, which is at least `size`, and the width of the narrowest inner panel."""
    fine_weights, coarse_weights = intrinsics.run_as_is((np.zeros(0), np.zeros(0)), _rules)
    # An integrand that is zero says nothing about where its derivative varies.
    pending = 8 if size else 256
    ends = np.empty(pending + 64)
    for k in range(pending):
        ends[k] = 1 - k / pending
    total, start, narrowest, panels = zero, 0.0, 1.0, 0
    while pending:
        end = float(ends[pending - 1])
        fine, coarse, magnitude = zero, zero, 0.0
        for k in range(_DEGREE + 1):
            u = start + (end - start) * float(np.sin(0.5 * np.pi * k / _DEGREE)) ** 2
            term = (end - start) * _term(integrand, u, low, high, zero)
            fine += float(fine_weights[k]) * term
            coarse += float(coarse_weights[k // 2]) * term * (1 - k % 2)
            magnitude += float(fine_weights[k]) * abs(term)
        size, panels, edge = max(size, magnitude), panels + 1, min(end, 1 - start)
        if panels > _MOST_PANELS:
            raise UnsupportedError("this integrand is too rough or too noisy for its integral to be differentiated")
        # Rounding grows next to a limit, and noise must not keep the mesh splitting.
        allowed = size * (_TOLERANCE * 10.0 ** (panels // 2000) + 1e-15 / edge)
        if abs(fine - coarse) > allowed and end - start > 1e-14:
            ends[pending] = 0.5 * (start + end)
            pending += 1
        else:
            narrowest = min(narrowest, end - start) if edge > 1e-3 else narrowest
            total, start, pending = total + fine, end, pending - 1
    return total, size, narrowest


def _second_integral(integrand: Any, edges: Any, value: Any, error: float, order: int) -> Any:
    zero = type(value)(0)
    total, size = zero, abs(value) + 1e4 * error
    for k in range(len(edges) - 1):
        piece, size, narrowest = _adaptive(integrand, float(edges[k]), float(edges[k + 1]), zero, size)
        if narrowest < (_KINK if order > 1 else _JUMP):
            raise UnsupportedError(
                "the integrand jumps or bends sharply between the limits, which Leibniz's rule does not allow for",
                "Split the integral there, or name the place in `points`.",
            )
        total += piece
    if not abs(total - value) <= 1e-6 * size + 10 * error:
        raise UnsupportedError(
            "this integral converges too slowly to be differentiated", "Remove the singularity by a substitution."
        )
    return total


def _edges(a: float, b: float, points: Any) -> Any:
    low, high = (a, b) if a <= b else (b, a)
    if points is None:
        return np.array([low, high])
    inner = np.sort(np.asarray(points, float))
    return np.concatenate((np.array([low]), inner[(low < inner) & (inner < high)], np.array([high])))


def typed_quadrature(term: Any, edges: Any) -> float:
    """A zero with no derivative. If an active value reaches it, the program goes to generic code."""
    return 0.0


typed_call(Role.COMPUTES, typed_quadrature)


def _with_derivatives(integrand: Any, a: Any, b: Any, points: Any, value: Any, error: float) -> Any:
    a, b = like(0.0, a), like(0.0, b)
    edges = _edges(a, b, points)
    # Whether a value is varied follows from the code that gives it, wherever that is evaluated.
    term = _term(integrand, 0.5, float(edges[0]), float(edges[1]), type(value)(0))
    if intrinsics.is_typed_by_request():
        order = intrinsics.derivative_order(term, edges)
    else:
        order, value = 0, value + like(value, typed_quadrature(term, edges))
    # An active value that is only compared may still move a jump, which the second integral refuses.
    if not (order or shows_active(integrand)):
        return value
    sign = 1 if a <= b else -1
    return value + sign * like(value, variation(_second_integral(integrand, edges, sign * value, error, order)))


@implements(integrate.quad)
def quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
    points: Any = None,
    complex_func: bool = False,
) -> tuple[Any, Any]:
    zero = 0j if complex_func else 0.0
    options = {"epsabs": epsabs, "epsrel": epsrel, "limit": limit, "points": points, "complex_func": complex_func}
    value, error = intrinsics.run_as_is((zero, zero), integrate.quad, func, a, b, args, **options)

    def integrand(t: float) -> Any:
        return like(zero, intrinsics.call_again(func, t, *as_tuple(args)))

    return _with_derivatives(integrand, a, b, points, value, abs(error)), error


def _limit(limit: Any, x: float) -> Any:
    return limit(x) if callable(limit) else limit


@implements(integrate.dblquad)
def dblquad(func: Any, a: Any, b: Any, gfun: Any, hfun: Any, args: Any = (), **options: Any) -> tuple[float, float]:
    value, error = intrinsics.run_as_is((0.0, 0.0), integrate.dblquad, func, a, b, gfun, hfun, args, **options)

    def inner(x: float) -> Any:
        low, high = (intrinsics.call_again(_limit, limit, x) for limit in (gfun, hfun))
        return quad(func, low, high, (x, *args), **options)[0]

    return _with_derivatives(inner, a, b, None, value, error), error
