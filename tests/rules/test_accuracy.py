"""Relative errors of slopes against mpmath, in the tails and at the zeros where a plain formula cancels."""

import mpmath
import numpy as np
import pytest
from scipy import special

import adjoint as ad


def faddeeva(z):
    return mpmath.exp(-z * z) * mpmath.erfc(-1j * z)


CASES = {
    "tanh": (np.tanh, mpmath.tanh, [-40, -19, 1e-9, 0.99, 1.01, 25]),
    "complex tanh": (lambda x: np.tanh(x + 0.3j).real, lambda x: mpmath.tanh(x + 0.3j).real, [-25, 0.5, 25]),
    "complex tan": (lambda x: np.tan(0.3 + 1j * x).imag, lambda x: mpmath.tan(0.3 + 1j * x).imag, [-25, 0.5, 25]),
    "logaddexp": (lambda x: np.logaddexp(x, 1e15), lambda x: mpmath.log1p(mpmath.exp(x - 1e15)), [1e15 - 30, 1e15]),
    "erfcx": (special.erfcx, lambda x: faddeeva(1j * x).real, [-13, 11.9, 12.1, 1e9]),
    "dawsn": (special.dawsn, lambda x: faddeeva(x).imag * mpmath.sqrt(mpmath.pi) / 2, [-1e9, 11.9, 12.1]),
    "wofz": (lambda x: special.wofz(x + 2j).imag, lambda x: faddeeva(x + 2j).imag, [-1e9, 3, 12.1]),
    "betaln": (lambda x: special.betaln(x, 0.5), lambda x: mpmath.log(mpmath.beta(x, 0.5)), [999, 1001, 1e17]),
    "poch": (lambda x: special.poch(x, 0.5), lambda x: mpmath.rf(x, 0.5), [-1, 0, 2, 1e12]),
    "rgamma": (special.rgamma, mpmath.rgamma, [-19, -2.5, -1, 0, 0.3, 4]),
    "binom, above": (lambda n: special.binom(n, 2.0), lambda n: n * (n - 1) / 2, [0, 1, 3, 1e9]),
    "binom, below": (lambda k: special.binom(2.0, k), lambda k: mpmath.binomial(2, k), [-1, 0.3, 3]),
    "ellipkm1": (special.ellipkm1, lambda p: mpmath.ellipk(1 - p), [1e-12, 0.7, 1, 1e17]),
    "i0e": (special.i0e, lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x)), [-2e4, 3, 2e4, 1e12]),
    "k1e": (special.k1e, lambda x: mpmath.besselk(1, x) * mpmath.exp(x), [2e4, 1e12]),
}


def check(name, backend, dtype=float, tolerance=1e-11):
    function, reference, points = CASES[name]
    with mpmath.workdps(90):
        expected = [float(mpmath.diff(reference, x, h=mpmath.mpf(1e-25))) for x in points]
    found = ad.grad(lambda x: np.sum(function(x)), backend=backend)(np.array(points, dtype))
    np.testing.assert_allclose(found, expected, rtol=tolerance)


@pytest.mark.parametrize("name", CASES)
def test_slope(name):
    check(name, "generic")


def test_tanh_in_typed_code(backend):
    check("tanh", backend)
    check("tanh", backend, np.float32, 1e-6)


def test_higher_derivatives_of_tanh_at_zero():
    assert ad.grad(ad.grad(ad.grad(np.tanh)), backend="python")(0.0) == -2


@pytest.mark.parametrize("backend", ["generic", "python"])
@pytest.mark.parametrize("function", [special.softmax, special.log_softmax])
def test_the_largest_share_of_a_softmax(function, backend):
    found = ad.grad(lambda x: function(x)[0], backend=backend)(np.array([40.0, 0.0, -3.0]))
    np.testing.assert_allclose(found, [np.exp(-40) + np.exp(-43), -np.exp(-40), -np.exp(-43)], rtol=1e-12)
