"""Small matrices are multiplied and factorised without NumPy, and give NumPy's results and errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint as ad


def product(a, b):
    return a @ b


def factorised(a, b):
    return np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a), np.linalg.cholesky(a @ a.T)


@pytest.mark.parametrize("order", ["CC", "FF"])
def test_products(order):
    rng, compiled = np.random.default_rng(0), ad.differentiable(product, backend="native")
    for rows, inner, columns in (2, 3, 2), (5, 9, 7), (9, 17, 1), (2, 2, 8), (40, 40, 40), (3, 0, 2):
        a, b = (np.array(rng.normal(size=s), order=o) for s, o in zip([(rows, inner), (inner, columns)], order))
        assert_allclose(compiled(a, b), a @ b, rtol=1e-12, atol=1e-13)


def test_factorisations():
    rng, compiled = np.random.default_rng(0), ad.differentiable(factorised, backend="native")
    for size in 1, 2, 3, 7, 12, 13:
        a, b = rng.normal(size=(size, size)), rng.normal(size=(size, 2))
        for found, expected in zip(compiled(a, b), factorised(a, b)):
            assert_allclose(found, expected, rtol=1e-8, atol=1e-11)
    with pytest.raises(np.linalg.LinAlgError) as caught:
        compiled(np.array([[1.0, 2.0], [2.0, 4.0]]), np.ones((2, 1)))
    assert "test_kernels.py" in "".join(caught.value.__notes__)


def test_gradient_of_a_determinant_that_is_regular_and_then_singular():
    derivative = ad.grad(np.linalg.det, backend="native")
    assert_allclose(derivative(np.array([[1.0, 2.0], [3.0, 4.0]])), [[4.0, -3.0], [-2.0, 1.0]])
    assert_allclose(derivative(np.array([[1.0, 2.0], [2.0, 4.0]])), [[4.0, -2.0], [-2.0, 1.0]])


@pytest.mark.parametrize("kind", [float, complex])
def test_stacked_products(kind):
    rng, compiled = np.random.default_rng(0), ad.differentiable(product, backend="native")
    for left, right in (
        ((9, 3, 3), (9, 3, 3)),
        ((9, 7, 8), (1, 8, 7)),
        ((7, 20, 20), (7, 20, 20)),
        ((0, 7, 7), (1, 7, 7)),
    ):
        a, b = (rng.normal(size=shape) * (kind(1) if kind is float else 1 + 2j) for shape in (left, right))
        assert_allclose(compiled(a, b), a @ b, rtol=1e-12, atol=1e-13)


def test_one_matrix_beside_a_stack(backend):
    def layers(x, w):
        return np.sum(np.sin(x[:, ::2] @ w)) + np.sum(np.cos(w @ x))

    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(7, 8, 9)), rng.normal(size=(9, 8))
    first, second = np.cos(x[:, ::2] @ w), -np.sin(w @ x)
    d_x = np.einsum("ik,bij->bkj", w, second)
    d_x[:, ::2] += first @ w.T
    d_w = np.einsum("bti,btj->ij", x[:, ::2], first) + np.einsum("bij,bkj->ik", second, x)
    for found, expected in zip(ad.grad(layers, (0, 1), backend=backend)(x, w), (d_x, d_w)):
        assert_allclose(found, expected, rtol=1e-11, atol=1e-12)


def test_an_outer_product_keeps_strong_zeros():
    def first_row(w, x):
        return (w @ x)[0]

    x = np.array([*range(7), np.inf])
    expected = np.zeros((8, 8))
    expected[0] = x
    assert_allclose(ad.grad(first_row, backend="native")(np.ones((8, 8)), x), expected)


@pytest.mark.parametrize("kind", [float, complex])
def test_a_cholesky_factor_of_several_blocks(kind):
    def log_volume(a):
        return 2 * np.sum(np.log(np.diag(np.linalg.cholesky(a + a.T.conj())).real))

    rng, derivative = np.random.default_rng(0), ad.grad(log_volume, backend="native" if kind is float else "python")
    for size in 7, 12, 48, 49, 130:
        a = rng.normal(size=(size, size)) * (1.0 if kind is float else 1 + 1j) + 2 * size * np.eye(size)
        assert_allclose(derivative(a), 2 * np.linalg.inv(a + a.T.conj()), rtol=1e-9, atol=1e-15)


def test_outer_products_of_many_trips_are_gathered():
    def recurrent(w, h, steps):
        for _ in range(steps):
            h = h + 0.1 * (w.T @ (w @ h) ** 2)
        return np.sum(h * h)

    rng, derivative = np.random.default_rng(0), ad.grad(recurrent, backend="native")
    (w, direction), h = 0.05 * rng.normal(size=(2, 30, 40)), rng.normal(size=40)
    for steps in 0, 1, 32, 70:
        expected = recurrent(w + 1e-30j * direction, h, steps).imag * 1e30
        assert_allclose(np.sum(derivative(w, h, steps) * direction), expected, rtol=1e-11)


def test_stacks_of_small_matrices_are_factorised():
    def volumes(a):
        return np.linalg.det(a), np.linalg.solve(a, a[..., :2] ** 2)

    a, compiled = np.random.default_rng(0).normal(size=(2, 9, 7, 7)), ad.differentiable(volumes, backend="native")
    for found, expected in zip(compiled(a), volumes(a)):
        assert_allclose(found, expected, rtol=1e-9, strict=True)
    a[1, 4, 2] = 0.0
    with pytest.raises(np.linalg.LinAlgError):
        compiled(a)


def test_products_of_vectors_with_matrices_of_known_size():
    def recurrent(w, h):
        for _ in range(5):
            h = h + 0.1 * (np.sin(w @ h) @ w + w.T @ np.cos(h @ w.T))
        return np.sum(h * h)

    rng = np.random.default_rng(0)
    (w, d_w), (h, d_h) = 0.3 * rng.normal(size=(2, 7, 16)), rng.normal(size=(2, 16))
    by_w, by_h = ad.grad(recurrent, (0, 1), backend="native")(w, h)
    expected = recurrent(w + 1e-30j * d_w, h + 1e-30j * d_h).imag * 1e30
    assert_allclose(np.sum(by_w * d_w) + by_h @ d_h, expected, rtol=1e-11)
