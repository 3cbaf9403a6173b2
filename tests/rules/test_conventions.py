"""Derivatives where finite differences cannot tell: kinks, ties, strong zeros and the ends of domains."""

import math

import numpy as np
import pytest
from scipy import special

import adjoint as ad

la = np.linalg
CASES = {
    "abs": (lambda x: np.abs(x[0]) + math.fabs(x[1]) + abs(x[2] * 1j), [0, 0, 0], [0, 0, 0]),
    "norm": (lambda x: la.norm(x) + la.norm(x, 1) + la.norm(x, 3) + np.hypot(x[0], x[1]) + np.std(x), [0, 0], [0, 0]),
    "max": (lambda x: np.max(x) + 3 * x[1:].min(), [2, 2, 1, 1], [0.5, 0.5, 1.5, 1.5]),
    "max along an axis": (lambda x: np.max(x, 1) @ [1, 2], [[1, 1], [0, 3]], [[0.5, 0.5], [0, 2]]),
    "maximum": (lambda x: np.maximum(x[0], x[1]) + np.clip(x[2], 1, 2), [1, 1, 1], [0.5, 0.5, 0.5]),
    "python max": (lambda x: max(x[0], x[1]), [1, 1], [1, 0]),
    "sort": (lambda x: np.sort(x) @ [1, 2, 3], [1, 1, 0], [2, 3, 1]),
    "interp": (lambda x: np.sum(np.interp(x, [0, 1, 2], [0, 1, 4])), [-1, 0, 1, 2, 3], [0, 1, 3, 3, 0]),
    "power of zero": (lambda x: np.sum(x ** np.arange(3)), [0, 0, 0], [0, 1, 0]),
    "zero to a power": (lambda x: x[0] ** x[1], [0, 2], [0, 0]),
    "root of zero": (lambda x: np.sqrt(x[0]), [0], [np.inf]),
    "square of a root": (lambda x: np.sqrt(x[0]) ** 2, [0], [1]),
    "dropped arm": (lambda x: np.sum(np.where(x > 0, np.log(x), x)), [-1, 0, 2], [1, 1, 0.5]),
    "unused row": (lambda x: (np.array([[1, 2], [np.nan, np.inf]]) @ x)[0], [1, 1], [1, 2]),
    "product of zeros": (lambda x: np.prod(x[:2]) + np.prod(x[1:]), [2, 0, 0], [0, 2, 0]),
    "singular matrix": (la.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "equal eigenvalues": (lambda x: np.sum(la.eigh(x)[0] ** 2), np.eye(2), 2 * np.eye(2)),
    "simple eigenvector": (
        lambda x: la.eigh(x)[1][0, 2] * la.eigh(x)[1][2, 2],
        np.diag([1, 1, 3]),
        [[0, 0, 0], [0, 0, 0], [0.5, 0, 0]],
    ),
    "xlogy": (lambda x: special.xlogy(0.0, x[0]) + special.xlogy(x[1], 2.0), [0, 0], [0, math.log(2)]),
    "logsumexp": (special.logsumexp, [1000, 1000, -np.inf], [0.5, 0.5, 0]),
    "far tails": (lambda x: special.expit(x[0]) + special.log_ndtr(x[1]), [50, -1e9], [math.exp(-50), 1e9]),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CASES)
def test_slope(name, backend):
    function, point, expected = CASES[name]
    point = np.array(point, float)
    np.testing.assert_allclose(ad.grad(function, backend=backend)(point), expected, rtol=1e-12, atol=1e-30)
    directions = np.eye(point.size).reshape(-1, *point.shape)
    tangents = [ad.jvp(function, (point,), (direction,), backend=backend)[1] for direction in directions]
    np.testing.assert_allclose(tangents, np.ravel(expected), rtol=1e-12, atol=1e-30)


def test_eigenvector_of_a_repeated_eigenvalue_has_no_finite_slope(backend):
    gradient = ad.grad(lambda a: np.sum(la.eigh(a)[1][:, 0]), backend=backend)(np.eye(2))
    assert np.isnan(gradient[1, 0])


def test_mixed_derivative_of_a_power_at_exponent_zero(backend):
    in_base = ad.grad(lambda y, x: x**y, 1, backend=backend)
    assert ad.grad(in_base, backend=backend)(0.0, 4.0) == 0.25


def test_lgamma_has_the_slope_of_digamma_to_rounding(backend):
    points = [1e-9, 0.3, 1.0, 7.5, 1e6, -1e-9, -0.3, -1000.25]
    slope = ad.grad(lambda x: math.lgamma(x), backend=backend)
    np.testing.assert_allclose([slope(x) for x in points], special.psi(points), rtol=1e-13)
