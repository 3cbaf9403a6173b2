"""Zero times anything is zero, yet a zero cotangent still has a derivative of its own."""

import numpy as np
import pytest

import adjoint as ad

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X = np.array([0.0, 4.0])


def dropped_arm(x):
    return np.sum(np.where(x > 0, np.sqrt(x), 0.0))


def overwritten(x):
    y = np.sqrt(x)
    y[0] = 1.0
    return np.sum(y)


def unused_row(x):
    return (np.array([[np.inf, np.nan], [0.0, 0.25]]) @ x)[1]


def unused_trip(x):
    last = 0.0
    for i in range(len(x)):
        last = np.sqrt(x[i])
    return last


@pytest.mark.parametrize("f", [dropped_arm, overwritten, unused_row, unused_trip])
def test_what_is_unused_cannot_spoil_a_gradient(f, backend):
    assert ad.grad(f, backend=backend)(X).tolist() == [0, 0.25]
    assert ad.jvp(f, (X,), (np.ones(2),), backend=backend)[1] == 0.25


def test_curvature_where_the_cotangent_is_zero(backend):
    def f(x):
        return np.sum((x * x - X * X) ** 2) + (x[0] * x[1]) ** 2

    first, ones = ad.grad(f), np.ones(2)
    assert ad.jvp(first, (X,), (ones,), backend=backend)[1].tolist() == [32, 128]
    assert ad.grad(lambda x: np.sum(first(x)), backend=backend)(X).tolist() == [32, 128]
