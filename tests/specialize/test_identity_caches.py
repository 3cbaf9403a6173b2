"""Results that a function remembers by the identity of its argument, and that a plain call has left behind."""

import numpy as np
import pytest

import adjoint as ad


class Product:
    def __init__(self):
        self.x, self.value = None, 0.0

    def __call__(self, x):
        if self.x is not x:
            self.x, self.value = x, x[0] * x[1]
        return self.value


@pytest.mark.parametrize("backend", ["python", "auto", "generic"])
@pytest.mark.parametrize("calls", [1, 3])
def test_an_array_is_a_new_object(backend, calls):
    product, x, other = Product(), np.array([2.0, 3.0]), np.array([5.0, 7.0])
    gradient = ad.grad(lambda x: sum(product(x) for _ in range(calls)), backend=backend)
    for earlier in (other, x, None):
        if earlier is not None:
            product(earlier)
        assert gradient(x) == pytest.approx(calls * x[::-1])


def test_another_array_leaves_the_function_typed():
    def kernel(x, y):
        return x @ x if x is y else x @ y

    x, y = np.array([2.0, 3.0]), np.array([5.0, 7.0])
    assert "generic" not in str(ad.grad(kernel).explain(x, y)).splitlines()[0]
    assert ad.grad(kernel)(x, y) == pytest.approx(y)
    assert ad.grad(kernel)(x, x) == pytest.approx(x)


@pytest.mark.parametrize(
    ("x", "backend"),
    [([2.0, 3.0], "auto"), ({0: 2.0, 1: 3.0}, "auto"), ([2.0, 3.0], "native"), (np.array([2.0, 3.0]), "native")],
)
def test_otherwise_there_is_a_warning(x, backend):
    product = Product()
    product(x)
    with pytest.warns(ad.SuspectDerivativeWarning, match="by its identity"):
        ad.grad(product, backend=backend)(x)
