import inspect

import pytest

import adjoint as ad


def loss(x: float, scale: float = 2.0, *, mode="sum"):
    """How bad it is."""
    return scale * x * x


@pytest.mark.parametrize("make", [ad.grad, ad.value_and_grad, ad.differentiable, ad.jacobian, ad.hessian])
def test_a_derivative_looks_like_its_function(make):
    derivative = make(loss)
    assert (derivative.__name__, derivative.__doc__, derivative.__module__) == ("loss", loss.__doc__, __name__)
    assert inspect.signature(derivative) == inspect.signature(loss)


def test_a_hessian_product_has_a_vector_too():
    assert list(inspect.signature(ad.hvp(loss)).parameters) == ["x", "d_x", "scale", "mode"]
