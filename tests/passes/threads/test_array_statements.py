"""Large array statements run on threads once the user has asked for those, and give the bits that they gave before."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adjoint as ad
from adjoint.runtime import threads


def vectors(x, y):
    return np.sum(np.sin(x) * y + x * np.exp(-y * y)) + np.max(x * y + y) * x[0]


def tables(x, y):
    weights = x * x / np.sum(x * x, axis=1, keepdims=True)
    steps = weights[1:] - weights[:-1]
    return np.sum(np.log1p(np.sum(weights * y * y, axis=0))) + np.sum(steps * steps * np.roll(y, 1, 1)[1:])


def in_place(x, y):
    u = x.copy()
    for _ in range(2):
        u[1:] += 0.1 * np.sin(u[:-1]) * y[1:]
    return np.sum(u * u * y)


@pytest.mark.parametrize("function, shape", [(vectors, (40_001,)), (tables, (333, 101)), (in_place, (11_003, 3))])
def test_the_same_bits_on_any_number_of_threads(function, shape):
    x, y, direction = np.random.default_rng(0).normal(size=(3, *shape))
    derivative, found = ad.value_and_grad(function, backend="native"), []
    for count in 1, 3, 2:
        ad.set_num_threads(count)
        before = threads.split_count.value
        found.append(derivative(x, y))
        assert (threads.split_count.value > before) == (count > 1)
    for value, gradient in found[1:]:
        assert value == found[0][0]
        assert_array_equal(gradient, found[0][1])
    value, gradient = found[0]
    assert_allclose(value, function(x, y), rtol=1e-12)
    exact = (function(x + 1e-6 * direction, y) - function(x - 1e-6 * direction, y)) / 2e-6
    assert_allclose(np.sum(gradient * direction), exact, rtol=1e-6)
