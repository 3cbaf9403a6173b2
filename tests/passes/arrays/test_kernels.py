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
