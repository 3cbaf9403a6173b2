"""A solution at rest tells the control of steps nothing, although its derivative moves."""

import math

import numpy as np
from numpy.testing import assert_allclose

import adjoint as ad
from adjoint.diffeq import odeint


def test_the_gradient_at_an_equilibrium():
    def final(force):
        return odeint(lambda t, y: force - 5 * y, 0.0, np.array([0.0, 3.0]))[-1]

    assert_allclose(ad.grad(final, backend="python")(0.0), (1 - math.exp(-15)) / 5, rtol=1e-6)
