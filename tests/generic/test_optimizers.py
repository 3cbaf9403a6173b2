"""SciPy's root finders, minimizers and integrals under generic code, against closed forms and differences."""

import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize
from scipy.optimize import elementwise

import adjoint as ad

grad = functools.partial(ad.grad, backend="generic")


def gap(x, p):
    return x**3 - p


def bowl(x, p):
    return np.sum(x**4 / 4 - p * x)


CUBE_ROOTS = {
    "brentq": lambda p: optimize.brentq(gap, 0, 5, p, full_output=True)[1].root,
    "newton": lambda p: optimize.newton(gap, np.ones(2), args=(p,), tol=1e-13, full_output=True).root[1],
    "complex": lambda p: -2 * optimize.newton(gap, -1 + 1j, args=(p,)).real,
    "root_scalar": lambda p: optimize.root_scalar(lambda x: (gap(x, p), 3 * x * x), x0=1.0, fprime=True).root,
    "fsolve": lambda p: optimize.fsolve(lambda x: [x[0] * x[1] - p, x[0] ** 2 - x[1]], [1, 1], full_output=True)[0][0],
    "root": lambda p: optimize.root(gap, [1.0], p, "krylov", tol=1e-12).x[0],
    "broyden2": lambda p: optimize.broyden2(lambda x: gap(x, p), [1.9], f_tol=1e-12)[0],
    "fixed_point": lambda p: optimize.fixed_point(lambda x: np.sqrt(p / x), 1.0)[()],
    "find_root": lambda p: elementwise.find_root(gap, (0, 5), args=(p * np.ones((2, 2)),)).x[1, 0],
    "find_minimum": lambda p: elementwise.find_minimum(lambda x, p: x**4 / 4 - p * x, (0, 1.9, 5), args=(p,)).x,
    "golden": lambda p: optimize.golden(bowl, (p,)),
    "minimize_scalar": lambda p: optimize.minimize_scalar(bowl, bounds=(0, 5), args=p).x,
    "least value": lambda p: -optimize.minimize(bowl, [1.0], p, callback=print).fun * 4 / (3 * p),
    "fmin_tnc": lambda p: optimize.fmin_tnc(bowl, [1.0], lambda x, p: gap(x, p), (p,), disp=0)[0][0],
    "brute": lambda p: optimize.brute(bowl, [(0, 5)], (p,))[0],
    "evolution": lambda p: optimize.differential_evolution(bowl, [(0, 5)], (p,), seed=0).x[0],
    "bound": lambda p: optimize.minimize(np.sum, [3.0], bounds=[(p ** (1 / 3), None)]).x[0],
    "inequality": lambda p: optimize.fmin_slsqp(lambda x, p: x[0], [3.0], f_ieqcons=gap, args=(p,), iprint=0)[0],
    "interior": lambda p: optimize.minimize(
        np.sum,
        [3.0],
        method="trust-constr",
        hess=lambda x: np.zeros((1, 1)),
        constraints=optimize.NonlinearConstraint(lambda x: x**3, p, 99),
        options={"gtol": 1e-11},
    ).x[0],
}


@pytest.mark.parametrize("name", CUBE_ROOTS)
def test_each_solver(name):
    f = CUBE_ROOTS[name]
    assert ad.value_and_grad(f, backend="generic")(8.0) == (f(8.0), pytest.approx(1 / 12, rel=1e-4))
    assert ad.jvp(ad.grad(f), (8.0,), (1.0,), backend="generic")[1] == pytest.approx(-1 / 144, rel=1e-3)


TIMES = np.linspace(0, 1, 5)
CLOUD = np.cos(np.outer(np.arange(5), [1.0, 2.0, 3.5]))
TIGHT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}


def growth(t, a, b):
    return a * np.exp(b * t)


def transport(p):
    """Its equations are redundant."""
    sums = [[1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0], [0, 1, 0, 1]]
    plan = optimize.linprog(p[:4] ** 2, A_eq=sums, b_eq=[p[4], 3, 2, 1 + p[4]])
    return plan.fun + plan.x @ [1, 2, 3, 5]


PROBLEMS = {
    "curve_fit": lambda p: optimize.curve_fit(growth, TIMES * p[0], list(p), sigma=1 + p, **TIGHT)[0].sum(),
    "covariance": lambda p: optimize.curve_fit(growth, TIMES, p, sigma=np.eye(5) + 0.1 * p[1], **TIGHT)[0].sum(),
    "bounded fit": lambda p: optimize.curve_fit(growth, TIMES, p, bounds=(-5, [9, p[0] / 9]), **TIGHT)[0].sum(),
    "loss": lambda p: (
        (
            fit := optimize.least_squares(
                lambda x: CLOUD @ x - p, np.zeros(3), lambda x: CLOUD, loss="soft_l1", f_scale=p[1], **TIGHT
            )
        ).cost
        + fit.fun[0]
    ),
    "nnls": lambda p: (fit := optimize.nnls(CLOUD * p[0], p))[0].sum() + fit[1],
    "transport": transport,
    "linprog": lambda p: (
        (plan := optimize.linprog(-p[:2], [[1, 2 * p[4]], [2, 1], [1, 1]], p[2:] + [0, 0, 5])).fun + plan.slack[2]
    ),
    "portfolio": lambda p: (
        optimize.minimize(
            lambda w: w @ w / 2 - p @ w,
            np.ones(5) / 5,
            jac=lambda w: w - p,
            bounds=optimize.Bounds(0, 0.5),
            constraints=optimize.LinearConstraint(np.ones(5), 1, 1),
            tol=1e-15,
        ).x
        @ TIMES
    ),
    "limits": lambda p: (
        integrate.quad(lambda t: math.exp(-p[0] * t * t), p[1], np.inf)[0] + integrate.quad(np.cos, p[3], p[2])[0]
    ),
    "weight": lambda p: integrate.quad(lambda t: p[0] * t, 0, p[1], weight="alg", wvar=(p[2], -0.5), full_output=True)[
        0
    ],
    "fixed jump": lambda p: integrate.quad(lambda t: p[0] * t * (t > 0.25), 0, p[1], epsabs=1e-13, epsrel=1e-13)[0],
    "vector": lambda p: integrate.quad_vec(lambda t: np.exp(1j * p * t), 0, p[0])[0].imag @ TIMES,
    "triangle": lambda p: integrate.dblquad(lambda y, x, k: np.exp(k * x * y), 0, p[0], 0, lambda x: p[1] * x, (p[2],))[
        0
    ],
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_against_differences(name):
    f, p = PROBLEMS[name], np.array([0.6, 0.9, 0.8, 1.4, 1.1])
    expected = [(f(p + step) - f(p - step)) / 2e-3 for step in 1e-3 * np.eye(5)]
    value, gradient = ad.value_and_grad(f, backend="generic")(p)
    assert value == pytest.approx(f(p), rel=1e-14)
    assert_allclose(gradient, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(("p", "slope"), [(1e-4, 1.0), (-1e-4, 0.0)])
def test_a_bound_that_is_near(p, slope):
    nearest = lambda p: optimize.fminbound(lambda x: (x - p) ** 2, 0.0, 1.0)
    assert grad(nearest)(p) == pytest.approx(slope)


def test_many_bounds():
    clipped = lambda p: optimize.minimize(
        lambda x: (np.sum((x - p) ** 2), 2 * (x - p)), 0 * p, jac=True, bounds=[(0, None)] * 450
    ).x.sum()
    p = np.cos(np.arange(450.0))
    assert_allclose(grad(clipped)(p), p > 0, atol=1e-9)


@pytest.mark.parametrize(
    ("f", "point", "slope"),
    [
        (lambda p: integrate.quad(lambda t: 1 / math.sqrt(p - t), 0, p)[0], 4.0, 0.5),
        (lambda p: integrate.quad(lambda t: max(t - p, 0.0), 0, 1)[0], 0.3, -0.7),
        (lambda p: integrate.quad(lambda t: t if t < p else 0.0, 0, 1, points=[p])[0], 0.3, 0.3),
        (lambda p: integrate.quad(lambda t: 1 + p * np.cos(300 * t), 0, 1)[0], 0.0, math.sin(300) / 300),
        (lambda p: integrate.quad(np.exp, 1.0, p)[0], 1.0, math.e),
        (ad.grad(lambda p: integrate.quad(lambda t: p * t * t, 0, p)[0]), 2.0, 16.0),
    ],
)
def test_hard_integrands(f, point, slope):
    assert grad(f)(point) == pytest.approx(slope, rel=1e-5)


def test_a_function_that_remembers_its_last_call():
    def f(p):
        last, memo = None, {}

        def residual(x):
            nonlocal last
            last = {"product": [x * p]}
            return memo.setdefault(x, x * x - p)

        return optimize.brentq(residual, 0, 5) + last["product"][0]

    assert grad(f)(4.0) == pytest.approx(0.25 + 3.0)


@pytest.mark.parametrize(
    ("f", "problem"),
    [
        (lambda p: optimize.brentq(lambda x: 1.0 if x > p else -1.0, -3, 4), "jumps"),
        (lambda p: integrate.quad(lambda x: 1.0 if x < p else 0.0, 0, 2)[0], "jumps"),
        (ad.grad(lambda p: integrate.quad(lambda t: max(t - p, 0.0), 0, 1)[0]), "bends"),
        (lambda p: optimize.minimize(lambda x: abs(x[0] - p), [0.0], method="Nelder-Mead").x[0], "kink"),
        (lambda p: optimize.curve_fit(growth, TIMES, p + TIMES)[1][0, 0], "item 1"),
        (lambda p: optimize.minimize(bowl, [1.0], p).hess_inv[0, 0], "hess_inv"),
        (lambda p: optimize.minimize(bowl, [1.0], p, "L-BFGS-B").hess_inv.todense()[0, 0], "hess_inv"),
    ],
)
def test_refusals(f, problem):
    with pytest.raises(ad.UnsupportedError, match=problem):
        grad(f)(0.7)
    with pytest.raises(ad.UnsupportedError, match=problem):
        ad.jvp(f, (0.7,), (1.0,), backend="generic")
