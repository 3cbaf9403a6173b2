"""A solution at rest tells the control of steps nothing, although its derivative moves."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint as ad
from adjoint.diffeq import odeint


def test_the_gradient_at_an_equilibrium():
    def final(force):
        return odeint(lambda t, y: force - 5 * y, 0.0, np.array([0.0, 3.0]))[-1]

    assert_allclose(ad.grad(final, backend="python")(0.0), (1 - math.exp(-15)) / 5, rtol=1e-6)


def shaken(amplitude, power=1, **options):
    """The solution is a slow decay, and its derivative a quick oscillation."""
    return odeint(lambda t, y: (amplitude - 1) ** power * np.cos(20 * t) - y, 1.0, [0.0, 2.0], **options)[-1]


RESPONSE = (math.cos(40) + 20 * math.sin(40) - math.exp(-2)) / 401


@pytest.mark.parametrize(
    ("backend", "options"),
    [
        ("python", {"adjoint": "direct"}),
        ("python", {"adjoint": "backsolve"}),
        ("generic", {}),
        ("generic", {"adjoint": "backsolve"}),
        ("generic", {"method": "rosenbrock"}),
    ],
)
def test_a_derivative_that_is_quicker_than_the_solution(backend, options):
    assert ad.grad(shaken, backend=backend)(1.0, **options) == pytest.approx(RESPONSE, rel=1e-4)


@pytest.mark.parametrize("backend", ["python", "generic"])
def test_forward_mode(backend):
    assert ad.jvp(shaken, (1.0,), (1.0,), backend=backend)[1] == pytest.approx(RESPONSE, rel=1e-4)


@pytest.mark.parametrize("backend", ["python", "generic"])
def test_a_second_derivative_where_the_first_rests_too(backend):
    curvature = ad.hvp(lambda amplitude: shaken(amplitude, 2, adjoint="direct", rtol=1e-5), backend=backend)(1.0, 1.0)
    assert curvature == pytest.approx(2 * RESPONSE, rel=1e-3)


@ad.custom_vjp(lambda x: (-20 * x, None), lambda _, d: (-20 * d,))
def pull(x):
    return -20 * x


@pytest.mark.parametrize("backend", ["python", "generic"])
def test_a_rule_for_reverse_mode_alone_gets_short_steps_at_rest(backend):
    def settled(level):
        return odeint(lambda t, y: pull(y - level), np.ones(1), [0.0, 2.0], adjoint="direct")[-1, 0]

    assert ad.grad(settled, backend=backend)(1.0) == pytest.approx(1.0, rel=1e-6)


def test_an_empty_span():
    def decayed(end):
        return odeint(lambda t, y: -3 * y, 1.0, np.array([0.0, end]), adjoint="direct")[-1]

    assert ad.value_and_grad(decayed, backend="python")(0.0) == (1.0, pytest.approx(-3))
    assert ad.hvp(decayed, backend="generic")(0.0, 1.0) == pytest.approx(9, rel=1e-5)
