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
