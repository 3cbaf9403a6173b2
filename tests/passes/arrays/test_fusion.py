"""Fused loops give what NumPy's separate operations give, whatever the shapes, strides and order of writes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint as ad


def operand_overwritten_before_use(a, b):
    pending = a * b + 1.0
    a[...] = 0.5
    return pending * a


def target_read_backwards(a, b):
    a[...] = a[::-1, ::-1] * b + a
    a += a[::-1]
    return a


def overwritten_in_a_loop(a, b):
    pending = np.sin(a) + b
    for i in range(len(a)):
        a[i] *= 2.0
    return pending - a


def reductions(a, b):
    c = a * b
    return np.sum(c, axis=0) + np.max(c, axis=1, keepdims=True) * np.min(c, axis=0) + np.mean(c)


def products(a, b):
    return (a * b) @ a.T + (a @ a.T).T


def layout_decides_aliasing(a, b):
    c = a.T * 2.0
    c.ravel()[0] = 7.0
    c.T.reshape(-1)[1] = 9.0
    return c.T * b


FUNCTIONS = [
    operand_overwritten_before_use,
    target_read_backwards,
    overwritten_in_a_loop,
    reductions,
    products,
    layout_decides_aliasing,
]
LAYOUTS = [np.ascontiguousarray, np.asfortranarray, lambda a: np.repeat(a, 2, axis=1)[::-1, ::2]]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_against_numpy(function):
    rng, compiled = np.random.default_rng(0), ad.differentiable(function, backend="native")
    for rows, columns in (3, 19), (1, 1), (20, 17):
        for shape in (rows, columns), (1, columns), (rows, 1):
            for layout in LAYOUTS if rows > 1 or function is not layout_decides_aliasing else ():
                a, b = rng.normal(size=(rows, columns)), rng.normal(size=shape)
                ours, theirs = layout(a.copy()), layout(a.copy())
                assert_allclose(compiled(ours, b), function(theirs, b), rtol=1e-12, atol=1e-12)
                assert_allclose(ours, theirs, rtol=1e-12)


def rolls(a, shift):
    b = a * a + np.roll(2.0 * a + a[0], shift, 1) * np.roll(a, (1, -shift), (0, 1))
    b += np.roll(np.roll(b, 2, 1), shift, 1)
    return np.sum(np.roll(b, shift, 0) * a, axis=1) + np.roll(b, shift)[:, 0]


def test_rolls_are_read_in_place():
    rng, compiled = np.random.default_rng(0), ad.differentiable(rolls, backend="native")
    for shape, shift in ((7, 19), 3), ((7, 19), -45), ((9, 40), 0), ((8, 8), 8), ((2, 2), 1):
        a, direction, weights = rng.normal(size=shape), rng.normal(size=shape), rng.normal(size=shape[0])
        assert_allclose(compiled(a, shift), rolls(a, shift), rtol=1e-12, atol=1e-12)
    a, direction, weights = rng.normal(size=(3, 7, 19))
    found = ad.grad(lambda a, w: np.sum(rolls(a, 5) * w), backend="native")(a, weights[:, 0].copy())
    assert_allclose(np.sum(found * direction), rolls(a + 1e-30j * direction, 5).imag @ weights[:, 0] * 1e30, rtol=1e-11)


def test_lengths_of_separate_arguments_broadcast_or_raise_whatever_came_before():
    def inner_parts(a, b):
        return np.sum(a[1:-1] * b[1:-1] * a[2:])

    derivative = ad.grad(inner_parts, 1, backend="native")
    a = np.arange(9.0)
    assert_allclose(derivative(a, np.ones(9)), [0, *(a[1:-1] * a[2:]), 0])
    assert_allclose(derivative(a, np.ones(3)), [0, a[1:-1] @ a[2:], 0])
    with pytest.raises(ValueError, match="broadcast"):
        derivative(a, np.ones(8))
    product = ad.grad(lambda a, b: np.sum(a * b), 1, backend="native")
    for length, expected in (9, a), (1, [a.sum()]), (9, a):
        assert_allclose(product(a, np.ones(length)), expected)
    with pytest.raises(ValueError, match="broadcast"):
        product(a, np.ones(0))
