"""Recurrences through memory, whose products and sums are fused, against CPython and the complex step."""

import numpy as np
import pytest

import adjoint as ad
from adjoint.driver import pipeline
from adjoint.ir.operations import is_map
from adjoint.passes.scalar import contraction


def upward(x):
    u = x.copy()
    for i in range(1, len(u) - 1):
        u[i] = 0.3 * (u[i - 1] + u[i + 1] + np.sin(x[i]) * np.cos(x[i]))
    return np.sum(u * u)


def downward(x):
    u = x.copy()
    for i in range(len(u) - 2, 0, -1):
        u[i] = 0.3 * (u[i + 1] + u[i - 1] + np.sin(x[i]) * np.cos(x[i]))
    return np.sum(u * u)


def two_back(x):
    u = x.copy()
    for i in range(2, len(u) - 1):
        u[i] = 0.3 * (u[i - 2] + u[i + 1] + np.sin(x[i]) * np.cos(x[i]))
    return np.sum(u * u)


def written_twice(x):
    u = x.copy()
    for i in range(1, len(u) - 1):
        u[i] = 0.3 * (u[i - 1] + u[i + 1] + np.sin(x[i]) * np.cos(x[i]))
        u[i] += 0.1 * u[i - 1]
    return np.sum(u * u)


@pytest.mark.parametrize("function", [upward, downward, two_back, written_twice])
def test_values_and_gradients(function):
    x = np.linspace(0.1, 0.9, 23)
    value, gradient = ad.value_and_grad(function, backend="native")(x)
    complex_step = [function(x + 1e-30j * unit).imag / 1e-30 for unit in np.eye(len(x))]
    assert value == pytest.approx(function(x), rel=1e-14)
    np.testing.assert_allclose(gradient, complex_step, rtol=1e-13)


def test_a_step_of_the_cycle_is_one_operation(monkeypatch):
    monkeypatch.setattr(contraction, "_choose", lambda *_: None)
    lowered, *_ = pipeline.for_native(*ad.grad(upward, backend="native").program(np.ones(23)))
    assert sum(is_map(op, "multiply_add") for op in lowered.walk()) == 3 + 4
