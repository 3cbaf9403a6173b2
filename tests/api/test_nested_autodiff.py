"""`autodiff` inside differentiated code."""

import types

import numpy as np

import adjoint as ad


def cubes(x):
    return np.sum(x**3)


def test_forward_over_reverse_as_in_enzyme(backend):
    def gradient(x, dx):
        ad.autodiff(ad.Reverse, cubes, ad.Active, ad.Duplicated(x, dx))

    x, v, dx, product = np.array([1.0, 2.0]), np.array([1.0, 0.5]), np.zeros(2), np.zeros(2)
    ad.autodiff(ad.Forward, gradient, ad.Const, ad.Duplicated(x, v), ad.Duplicated(dx, product), backend=backend)
    np.testing.assert_array_equal([dx, product], [[3, 12], [6, 6]])


def test_each_mode_under_a_gradient(backend):
    def slopes(x):
        ((reverse, _), value) = ad.autodiff(ad.ReverseWithPrimal, lambda y, k: k * y**3, ad.Active(x), x)
        _, (one, two) = ad.autodiff(ad.Forward, lambda y: x * y**3, ad.BatchDuplicated, ad.BatchDuplicated(x, (1.0, x)))
        return reverse + value + one + two

    assert ad.grad(slopes, backend=backend)(2.0) == 36 + 32 + 36 + 96


def test_structured_shadows_are_written(backend):
    def slope(x):
        model, shadow = types.SimpleNamespace(w=[x], b=x), types.SimpleNamespace(w=[1.0], b=0.0)
        ad.autodiff(ad.Reverse, lambda m: m.w[0] ** 2 * m.b, ad.Active, ad.Duplicated(model, shadow))
        return shadow.w[0] * shadow.b

    assert ad.value_and_grad(slope, backend=backend)(2.0) == (36.0, 68.0)
