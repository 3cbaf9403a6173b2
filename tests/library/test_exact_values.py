"""Smooth functions at zeros, ones and identity matrices, where a package's source takes a shortcut."""

import numpy as np
import pytest
from numpy.polynomial import Chebyshev, Legendre, Polynomial
from scipy.spatial.transform import Rotation

import adjoint as ad

GRID, TURN = np.linspace(-1.0, 1.0, 4), Rotation.from_rotvec([0.3, -2.0, 1.0])
CASES = {
    "poly1d": (lambda c: np.poly1d(c)(GRID), [0, 0, 0]),
    "poly1d's arithmetic": (lambda c: (np.poly1d(c) * np.poly1d([1, 2]) + 1).deriv()(GRID), [0, 1, 0]),
    "polymul": (lambda c: np.polyval(np.polymul(c, [1.0, 2.0]), GRID), [0, 1]),
    "polydiv": (lambda c: np.polyval(np.polydiv(c, [1.0, 0.0, -1.0])[1], GRID), [1, 0, -1, 0]),
    "a root at zero": (lambda c: np.sort(np.roots(c).real), [1, -3, 2, 0]),
    "a root at infinity": (lambda c: min(np.roots(c), key=abs).real, [0, 2, -1]),
    "poly": (lambda x: np.poly(x[:2] + 1j * x[2:]).imag, [1, 2, 0, 0]),
    "real_if_close": (lambda x: np.imag(np.real_if_close(np.exp(1j * x))), [0, 0]),
    "real_if_close of a real product": (lambda x: float(np.real_if_close((x[0] + 1j) * (x[0] - 1j))), [2]),
    "Polynomial": (lambda c: (Polynomial(c) * Polynomial([1, 2]) + Polynomial(c) ** 2)(GRID), [1, 0, 0]),
    "an integral": (lambda c: Chebyshev(c).integ()(GRID), [0]),
    "a product of series": (lambda c: (Legendre(c) * Legendre([1, 2, 3]))(GRID), [0, 0]),
    "roots of a series": (lambda c: min(Chebyshev(c).roots(), key=abs).real, [1, 2, 0]),
    "from_matrix": (lambda m: Rotation.from_matrix(m).as_matrix(), TURN.as_matrix()),
    "from_matrix of a dilation": (lambda m: Rotation.from_matrix(m).as_rotvec(), 2 * np.eye(3)),
    "a power of a rotation": (lambda n: np.array([(TURN**k).as_matrix() for k in n]), [-1, 0, 1]),
}


def differences(f, x, h=1e-4):
    return np.stack([(f(x + d) - f(x - d)) / (2 * h) for d in h * np.eye(x.size).reshape(-1, *x.shape)], -1)


def check(name, backend):
    f, x = CASES[name][0], np.array(CASES[name][1], float)
    expected = differences(f, x)
    np.testing.assert_allclose(ad.jacobian(f, backend=backend)(x).reshape(expected.shape), expected, atol=1e-5)


@pytest.mark.filterwarnings("error::adjoint.SuspectDerivativeWarning")
@pytest.mark.parametrize("name", CASES)
def test_slope(name):
    check(name, "generic")


@pytest.mark.parametrize("name", ["poly1d", "a root at zero", "real_if_close"])
def test_typed_attempt(name):
    check(name, "python")
