"""Finite differences, and every first and second derivative to compare with them."""

import numpy as np

import adjoint as ad

POINT = np.array([0.3, 0.9, 0.55, 0.72, 0.41, 0.64])
DIRECTION = np.array([-0.4, 0.2, 0.5, 0.1, -0.3, 0.6])


def slope(f, x, v, step=1e-4):
    """A central difference of fourth order."""
    return (8 * (f(x + step * v) - f(x - step * v)) - f(x + 2 * step * v) + f(x - 2 * step * v)) / (12 * step)


def gradient(f, x):
    return np.array([slope(f, x, unit) for unit in np.eye(len(x))])


def assert_close(found, wanted, tolerance=1e-7):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * (1 + np.abs(wanted).max()))


def check_first_order(f, backend):
    wanted = gradient(f, POINT)
    assert_close(ad.grad(f, backend=backend)(POINT.copy()), wanted)
    assert_close(ad.jvp(f, (POINT.copy(),), (DIRECTION,), backend=backend)[1], wanted @ DIRECTION)


def check_pullback(f, backend):
    wanted, x = gradient(f, POINT), POINT.copy()
    _, pullback = ad.vjp(f, x, backend=backend)
    x[:] = 9
    first, second = pullback(1.0)[0], pullback(2.0)[0]
    assert_close(first, wanted)
    assert_close(second, 2 * wanted)


def check_second_order(f, backend):
    wanted = slope(lambda x: gradient(f, x), POINT, DIRECTION, 1e-3)
    first = ad.grad(f)
    assert_close(ad.jvp(first, (POINT.copy(),), (DIRECTION,), backend=backend)[1], wanted, 1e-5)
    assert_close(ad.grad(lambda x: first(x) @ DIRECTION, backend=backend)(POINT.copy()), wanted, 1e-5)
