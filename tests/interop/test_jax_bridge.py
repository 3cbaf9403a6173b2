import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint as ad
from adjoint.interop import to_jax

jax = pytest.importorskip("jax")
jnp = jax.numpy
X = np.array([1.0, 2.0, 3.0])


def products(x, k):
    for i in range(1, len(x)):
        x[i] *= k * x[i - 1]
    return np.sum(x)


def products_in_jax(x, k):
    return jnp.sum(jnp.cumprod(x) * k ** jnp.arange(len(x)))


def assert_agree(transform, ours, theirs, *args):
    found, expected = transform(ours)(*args), transform(theirs)(*args)
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-5, strict=True), found, expected)


def test_a_compiled_batch_of_gradients(backend):
    def transform(f):
        return jax.jit(jax.vmap(jax.value_and_grad(f, (0, 1)), (1, None)))

    assert_agree(transform, to_jax(products, backend=backend), products_in_jax, np.stack([X, 2 * X], axis=1), 0.5)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jacfwd, jax.hessian, lambda f: jax.jacrev(jax.grad(f))])
def test_modes_and_orders(transform):
    assert_agree(transform, to_jax(products, backend="python"), products_in_jax, X, 0.5)


def test_complex_gradients_follow_the_convention_of_jax():
    def f(z):
        return (z * z * (1 + 2j)).real

    assert_agree(jax.grad, to_jax(f, backend="python"), f, 1.0 + 3.0j)


def test_structures_and_integer_results():
    def f(parameters, index, *, power):
        y = parameters["scale"] * parameters["x"][index] ** power
        return np.sum(y), {"best": np.argmax(y)}

    gradient = jax.jit(jax.grad(lambda *args: to_jax(f)(*args, power=2), has_aux=True))
    found, aux = gradient({"x": X, "scale": 2.0}, np.array([0, 2]))
    assert (found["x"].tolist(), found["scale"], aux["best"]) == ([4.0, 0.0, 12.0], 10.0, 1)


def test_a_function_that_refuses_made_up_arguments():
    def f(x):
        assert x[0] >= 1
        return x * x

    with pytest.raises(AssertionError, match="result="):
        jax.jit(to_jax(f, backend="python"))(X)
    assert jax.jit(to_jax(f, result=lambda x: x, backend="python"))(X).tolist() == [1.0, 4.0, 9.0]
    with pytest.raises(TypeError, match="shapes"):
        to_jax(f, result=0.0, backend="python")(X)


def test_a_branch_that_returns_an_integer():
    assert jax.jit(jax.value_and_grad(to_jax(lambda a: 0 if a < 1 else a * a, backend="python")))(2.5) == (6.25, 5.0)


def test_a_random_function_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ad.UnsupportedError, match="second run"):
        jax.grad(to_jax(lambda a: a * rng.normal(), backend="python"))(1.0)
