"""An input that reaches a dynamic call stays active, whatever else the function does."""

import collections

import numpy as np
from numpy.testing import assert_allclose

import adjoint as ad


def unknown(x):
    return collections.deque([x]).pop()


def beside_a_merge(x, y):
    chosen = 2 * y if y[0] > 0 else 3 * y
    chosen[0] = y[1]
    return np.sum(unknown(x) ** 2) + np.sum(chosen)


def test_beside_an_array_that_a_branch_chooses():
    x = np.array([1.0, 2.0])
    assert_allclose(ad.grad(beside_a_merge, (0, 1))(x, x.copy()), [2 * x, [0, 3]])


def test_second_order_through_a_view():
    x, direction = np.array([1.0, 2.0]), np.array([3.0, 5.0])
    gradient = ad.grad(lambda x: np.sum(unknown(x + 1) * x[:1]))
    expected = np.array([[2, 1], [1, 0]]) @ direction
    assert_allclose(ad.jvp(gradient, (x,), (direction,))[1], expected)
    assert_allclose(ad.vjp(gradient, x)[1](direction)[0], expected)
