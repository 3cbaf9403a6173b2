"""Millions of float32 cotangents add up to the right sum."""

import numpy as np
import pytest

import adjoint as ad

COUNT = 1_000_000
ROWS, PICKS = np.ones((COUNT, 2), np.float32), np.arange(2 * COUNT) % 2


def in_a_loop(bias):
    weight, total = bias[0] + bias[1], 0.0
    for k in range(COUNT):
        total += float(weight * ROWS[k, 0])
    return total / (2 * COUNT)


PROGRAMS = {
    "broadcast": lambda bias: np.mean(ROWS + bias),
    "computed": lambda bias: np.mean(ROWS * np.exp(bias - 1)[None, :]),
    "gathered": lambda bias: np.mean(bias[PICKS]),
    "repeated": lambda bias: np.mean(np.broadcast_to(bias, ROWS.shape) * ROWS),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_arrays(name, backend):
    gradient = ad.grad(PROGRAMS[name], backend=backend)(np.ones(2, np.float32))
    assert gradient.dtype == np.float32
    np.testing.assert_allclose(gradient, 0.5, rtol=1e-5)


def test_a_number_from_outside_a_loop():
    np.testing.assert_allclose(ad.grad(in_a_loop, backend="native")(np.ones(2, np.float32)), 0.5, rtol=1e-5)
