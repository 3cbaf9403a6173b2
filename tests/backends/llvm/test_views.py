"""Vector loops keep the dependences that go through views."""

import numpy as np
import pytest

import adjoint as ad


def test_a_view_made_inside_a_loop_meets_its_array():
    def mirrored(y):
        other = y[::-1]
        for i in range(len(y)):
            other[i] += 0.3 * np.sin(y[i])
        return y @ np.arange(len(y))

    def running(y):
        for i in range(len(y) - 1):
            y[i:][1] = np.sin(y[i]) * np.exp(y[i + 1])
        return y @ np.arange(len(y))

    def through_a_fixed_view(y):
        for i in range(len(y) - 2, 0, -1):
            y[i - 1] = 0.4 * y[i] + 0.1 * np.sin(y[:][i])
        return y @ np.arange(len(y))

    for function in (mirrored, running, through_a_fixed_view):
        y = np.linspace(0.1, 1.3, 12)
        value, gradient = ad.value_and_grad(function, backend="native")(y.copy())
        assert value == pytest.approx(function(y.copy()))
        np.testing.assert_allclose(gradient, [function(y + 1e-30j * unit).imag * 1e30 for unit in np.eye(12)])
