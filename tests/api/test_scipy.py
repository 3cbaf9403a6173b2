"""SciPy's solvers take derivatives as they are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import adjoint as ad


def valley(x, steepness):
    return np.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize(
    ("method", "second"),
    [("L-BFGS-B", {}), ("trust-exact", {"hess": ad.hessian(valley)}), ("Newton-CG", {"hessp": ad.hvp(valley)})],
)
def test_minimize(method, second):
    result = optimize.minimize(ad.value_and_grad(valley), [0, 0, 0], (10.0,), method, jac=True, tol=1e-10, **second)
    assert_allclose(result.x, 1.0, atol=1e-5)


def decay(t, height, rate):
    return height * np.exp(-rate * t)


def test_least_squares():
    def residuals(p, t, *, measured):
        return decay(t, *p) - measured

    t, jacobian = np.linspace(0, 1, 9), ad.jacobian(residuals)
    result = optimize.least_squares(residuals, [1, 1], jacobian, args=(t,), kwargs={"measured": decay(t, 2.0, 3.0)})
    assert_allclose(result.x, [2.0, 3.0])


@pytest.mark.parametrize(("method", "sparsity"), [("LSODA", None), ("BDF", np.eye(2))])
def test_solve_ivp(method, sparsity):
    def stiff(t, y, rate):
        return [-rate * (y[0] - 1.0), -(y[1] ** 2)]

    jacobian = ad.jacobian(stiff, 1, sparsity=sparsity)
    result = integrate.solve_ivp(stiff, (0, 1), [0, 1], method, args=(1e5,), jac=jacobian, rtol=1e-8, atol=1e-10)
    assert result.njev > 0
    assert_allclose(result.y[:, -1], [1.0, 0.5], rtol=1e-5)


def test_constraints_and_roots():
    def outside(x):
        return x @ x - 1.0

    circle = optimize.NonlinearConstraint(outside, 0, 0, jac=ad.grad(outside))
    result = optimize.minimize(np.sum, [0.0, -1.0], jac=ad.grad(np.sum), method="SLSQP", constraints=circle)
    assert_allclose(result.x, -np.sqrt(0.5), atol=1e-4)
    assert optimize.newton(np.cos, 1, ad.grad(np.cos), fprime2=ad.grad(ad.grad(np.cos))) == pytest.approx(np.pi / 2)
