import pickle

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import adjoint as ad


def complex_step(function, x, *rest):
    columns = [function(x + 1e-30j * unit.reshape(x.shape), *rest).imag * 1e30 for unit in np.eye(x.size)]
    return np.stack(columns, axis=-1).reshape(np.shape(columns[0]) + x.shape)


def fold(x, lo, hi):
    return x[lo] if hi - lo == 1 else fold(x, lo, (lo + hi) // 2) * np.cos(fold(x, (lo + hi) // 2, hi))


def march(x, k):
    u, v = x.copy(), np.zeros_like(x)
    for step in range(3):
        for i in range(1, len(u)):
            v[i] = u[i] + k * np.sin(u[i - 1]) * u[i] if step != 1 else v[i - 1] * u[i]
        u, v = v, u
    return (u @ u.T)[1:] * fold(x[:, 0], 0, len(x))


X = np.cos(np.arange(12.0) ** 2).reshape(4, 3)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_jacobian_through_loops_swaps_and_recursion(mode, backend):
    assert_allclose(ad.jacobian(march, mode=mode, backend=backend)(X, 0.7), complex_step(march, X, 0.7), atol=1e-14)


def test_several_arguments(backend):
    by_x, by_k = ad.jacobian(lambda x, k: k * x[:2], (0, 1), backend=backend)(np.array([1.0, 2.0, 3.0]), 5.0)
    assert (by_x.tolist(), by_k.tolist()) == ([[5.0, 0.0, 0.0], [0.0, 5.0, 0.0]], [1.0, 2.0])


def noisy(x):
    print("called")
    x[1:] *= x[:-1]
    return x * x


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_function_with_effects_runs_once(mode, backend, capsys):
    x = np.linspace(1.0, 2.0, 11)
    got = ad.jacobian(noisy, mode=mode, backend=backend)(written := x.copy())
    assert capsys.readouterr().out == "called\n"
    assert_allclose(written[1:], x[1:] * x[:-1])
    assert_allclose(got, complex_step(noisy, x))


def test_scalars_integers_float32_and_empty_arrays(backend):
    assert ad.jacobian(lambda x: x**3, backend=backend)(2) == 12.0
    assert ad.jacobian(lambda x: x * x, backend=backend)(np.ones(2, np.float32)).dtype == np.float32
    assert ad.jacobian(lambda x: x * x, backend=backend)(np.ones(0)).shape == (0, 0)
    assert_array_equal(ad.jacobian(lambda x: np.ones(9), backend=backend)(np.ones(9)), np.zeros((9, 9)))


def rosenbrock(x, steepness=100.0):
    total = 0.0
    for i in range(len(x) - 1):
        total += steepness * (x[i + 1] - x[i] ** 2) ** 2 + (1.0 - x[i]) ** 2
    return total


@pytest.mark.parametrize("x", [np.linspace(0.1, 1.3, 9), np.ones(9)], ids=["anywhere", "at zero cotangents"])
def test_hessian_and_product(x, backend):
    v = np.cos(np.arange(9.0))
    assert_allclose(ad.hessian(rosenbrock, backend=backend)(x), scipy.optimize.rosen_hess(x), atol=1e-9)
    assert_allclose(ad.hvp(rosenbrock, backend=backend)(x, v, 100.0), scipy.optimize.rosen_hess_prod(x, v))


def test_newton_cg_takes_the_derivatives_as_they_are():
    options = {"jac": ad.grad(rosenbrock), "hessp": ad.hvp(rosenbrock), "tol": 1e-10}
    assert_allclose(scipy.optimize.minimize(rosenbrock, np.zeros(5), method="Newton-CG", **options).x, 1.0, atol=1e-6)


def neighbours(x):
    return x[1:] * x[:-1]


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_sparse_jacobian(mode, backend):
    x = np.arange(1.0, 1001.0)
    pattern = scipy.sparse.diags_array([1.0, 1.0], offsets=[0, 1], shape=(999, 1000))
    got = ad.jacobian(neighbours, mode=mode, sparsity=pattern, backend=backend)(x)
    assert_array_equal([got.diagonal(0), got.diagonal(1)], [x[1:], x[:-1]])


def test_sparse_hessian():
    x = np.linspace(0.1, 1.3, 30)
    expected = scipy.optimize.rosen_hess(x)
    assert_allclose(ad.hessian(rosenbrock, sparsity=expected != 0)(x).toarray(), expected, atol=1e-9)


def test_derivatives_of_matrices():
    x = np.array([1.0, 2.0, 3.0])
    assert_allclose(ad.grad(lambda x: np.sum(ad.jacobian(neighbours)(x) ** 2))(x), [2.0, 8.0, 6.0])
    assert_allclose(ad.grad(lambda x: np.sum(ad.hvp(lambda y: np.sum(y**3))(x, x)))(x), 12 * x)


def test_structured_and_complex_jacobians(backend):
    found = ad.jacobian(lambda x: [x[0] * x[1], 0, np.sin(x[1])], backend=backend)(np.array([2.0, 3.0]))
    np.testing.assert_allclose(found, [[3, 2], [0, 0], [0, np.cos(3)]])
    found = ad.jacobian(lambda p: p["a"] * p["v"], backend=backend)({"a": 2.0, "v": np.array([3.0, 4.0]), "n": 1})
    np.testing.assert_equal(found, {"a": [3, 4], "v": 2 * np.eye(2), "n": None})
    assert ad.jacobian(lambda t: np.exp(1j * t), backend=backend)(0.5) == pytest.approx(1j * np.exp(0.5j))
    assert ad.jacobian(lambda z: z.real * z.imag, backend=backend)(2 + 3j) == 3 + 2j
    assert ad.hessian(lambda x, y: x * y * y, (0, 1), backend=backend)(2.0, 3.0) == ((0, 6), (6, 4))
    assert ad.hessian(lambda p: p[0] * p[1] ** 2, backend=backend)([2.0, 3.0]) == [[0, 6], [6, 4]]


def test_bad_input():
    with pytest.raises(ValueError, match="mode"):
        ad.jacobian(neighbours, mode="sideways")
    with pytest.raises(ad.ActivityError, match="shape"):
        ad.jacobian(neighbours, sparsity=np.eye(3))(np.ones(3))
    with pytest.raises(ad.ActivityError, match="outside"):
        ad.jacobian(neighbours, sparsity=[[1, 0, 0], [1, 1, 1]], mode="forward")(np.ones(3) * [1, 2, 3])
    with pytest.raises(ad.ActivityError, match=r"the matrix \(2, 1\)"):
        ad.jacobian(lambda x: (x, x), sparsity=[[1]])(1.0)
    with pytest.raises(ad.ActivityError, match="holomorphic"):
        ad.jacobian(np.conj)(1j)


def test_pickling():
    assert_array_equal(pickle.loads(pickle.dumps(ad.jacobian(neighbours)))(np.array([2.0, 3.0])), [[3.0, 2.0]])
