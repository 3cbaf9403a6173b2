"""Roots, minima and integrals, against derivatives in closed form."""

import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special

import adjoint as ad


def cube_gap(x, p):
    return x**3 - p


CUBE_ROOTS = {
    "bisect": lambda p: optimize.bisect(cube_gap, 0, 5, args=(p,)),
    "report": lambda p: optimize.ridder(lambda x: x**3 - p, 0, 5, full_output=True)[1].root,
    "newton": lambda p: optimize.newton(cube_gap, np.ones(2), args=(p,), tol=1e-13)[1],
    "root_scalar": lambda p: optimize.root_scalar(cube_gap, (p,), bracket=[0, 5]).root,
    "fsolve": lambda p: optimize.fsolve(lambda x: [x[0] * x[1] - p, x[0] ** 2 - x[1]], [1, 1], xtol=1e-13)[0],
    "root": lambda p: optimize.root(cube_gap, [1.0], p, tol=1e-13).x[0],
    "fixed_point": lambda p: optimize.fixed_point(lambda x: np.sqrt(p / x), 1.0)[()],
    "minimize_scalar": lambda p: optimize.minimize_scalar(lambda x: x**4 / 4 - p * x, (1, 3)).x,
    "minimize": lambda p: optimize.minimize(lambda x: x[0] ** 4 / 4 - p * x[0], [1.0], tol=1e-10).x[0],
}


@pytest.mark.parametrize("name", CUBE_ROOTS)
def test_each_solver(name):
    value, slope = ad.value_and_grad(CUBE_ROOTS[name], backend="python")(8.0)
    assert value == CUBE_ROOTS[name](8.0)
    assert slope == pytest.approx(1 / 12, rel=1e-6)


def test_both_modes(backend):
    root = lambda p: optimize.brentq(lambda x: x**3 - p, 0, 5)
    assert ad.grad(root, backend=backend)(8.0) == pytest.approx(1 / 12)
    assert ad.jvp(root, (8.0,), (1.0,), backend=backend)[1] == pytest.approx(1 / 12)


def test_third_order():
    third = ad.grad(ad.grad(ad.grad(CUBE_ROOTS["bisect"])), backend="python")
    assert third(8.0) == pytest.approx(10 / 27 * 8 ** (-8 / 3))


def test_a_minimum_moves_with_the_bound_that_stops_it():
    least = lambda p, low: optimize.fminbound(lambda x: (x - p) ** 2, low, 5.0)
    gradient = ad.grad(least, (0, 1), backend="python")
    assert gradient(1.0, 2.0) == (0, 1)
    assert gradient(3.0, 2.0) == pytest.approx((1, 0))


def test_a_jump_is_no_root():
    with pytest.warns(RuntimeWarning, match="no regular solution"):
        slope = ad.grad(lambda p: optimize.brentq(lambda x: x + (p if x > 0 else -p), -1, 1), backend="python")(0.2)
    assert math.isnan(slope)


def test_a_solver_that_nothing_active_reaches_just_runs():
    def scaled(x):
        return x * optimize.brentq(lambda t: special.struve(0, t) - 0.3, 0, 1)

    assert ad.grad(scaled, backend="python")(2.0) == pytest.approx(scaled(1.0))


def test_a_callback_prints_as_often_as_without_the_derivative(capsys):
    def gap(x, p):
        print("called")
        return x * x - p

    root = lambda p: optimize.brentq(gap, 0, 5, p)
    root(2.0)
    plain = capsys.readouterr().out
    ad.grad(root, backend="python")(2.0)
    assert capsys.readouterr().out == plain


def remembers(p):
    last = 0.0

    def gap(x):
        nonlocal last
        last = x * p
        return x * x - p

    return optimize.brentq(gap, 0, 5) + last


@pytest.mark.parametrize(
    ("function", "slope", "message"),
    [(remembers, 3.25, "brentq"), (lambda p: optimize.golden(lambda x: (x - p) ** 2), 1.0, "golden")],
)
def test_what_typed_code_leaves_to_generic_code(function, slope, message):
    assert ad.grad(function, backend="python")(4.0) == pytest.approx(slope)
    with pytest.raises(ad.UnsupportedError, match=message):
        ad.grad(function, backend="native")(4.0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p: optimize.minimize(lambda x: (x[0] - p) ** 2, [1.0]).hess_inv[0, 0], "hess_inv"),
        (lambda p: integrate.quad(lambda t: float(t < p) * p, 0, 3)[0], "jumps"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(ad.UnsupportedError, match=message):
        ad.grad(function, backend="python")(1.1)


def test_integral_and_its_limits(backend):
    area = lambda k, a, b: integrate.quad(lambda t: math.exp(-k * t), a, b)[0]
    gradient = ad.grad(area, (0, 1, 2), backend=backend)
    assert_allclose(gradient(2.0, 0.0, math.inf), (-0.25, -1, 0))
    assert_allclose(gradient(1.0, 1.0, 0.0), (1 - 2 / math.e, -1 / math.e, 1))


@pytest.mark.parametrize(
    ("function", "point", "slope"),
    [
        (lambda p: integrate.quad(lambda t: 1 / math.sqrt(p - t), 0, p)[0], 4.0, 0.5),
        (lambda p: integrate.quad(lambda t: max(t - p, 0.0), 0, 1)[0], 0.3, -0.7),
        (lambda p: integrate.quad(lambda t: t if t < p else 0.0, 0, 1, points=[p])[0], 0.3, 0.3),
        (lambda p: integrate.quad(lambda t: p * np.cos(900 * t), 0, 1)[0], 0.0, math.sin(900) / 900),
    ],
    ids=["singular limit", "kink", "named jump", "zero integrand"],
)
def test_hard_integrands(function, point, slope):
    assert ad.grad(function, backend="python")(point) == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize(
    ("term", "area"), [(lambda t: np.cos(900 * t), math.sin(900) / 900), (lambda t: max(t - 0.3, 0.0), 0.245)]
)
def test_a_term_that_shows_only_in_the_derivative(term, area):
    slope = ad.grad(lambda p: integrate.quad(lambda t: 1 + p * term(t), 0, 1)[0])(0.0)
    assert slope == pytest.approx(area, rel=1e-7)


def test_second_order_of_an_integral():
    area = lambda p: integrate.quad(lambda t: p * t * t, 0, p)[0]
    assert ad.grad(ad.grad(area), backend="python")(2.0) == pytest.approx(16)


def test_the_bisection_of_fluids():
    numerics = pytest.importorskip("fluids.numerics")
    assert ad.grad(lambda p: numerics.bisect(cube_gap, 0, 5, (p,)), backend="python")(8.0) == pytest.approx(1 / 12)


@pytest.mark.parametrize(
    "f, problem",
    [
        (lambda p: optimize.brentq(lambda x: 1.0 if x > p else -1.0, -3, 4), "jumps"),
        (lambda p: optimize.root_scalar(lambda x: x - 0.5 + (1 if x > p else -1), bracket=(-3, 4)).root, "jumps"),
        (lambda p: integrate.quad(lambda x: 1.0 if x < p else 0.0, 0, 2)[0], "jumps"),
        (lambda p: optimize.minimize_scalar(lambda x: abs(x - p) + 0.1 * x * x).x, "kink"),
        (lambda p: optimize.minimize(lambda x: abs(x[0] - p), [0.0], method="Nelder-Mead").x[0], "kink"),
        (lambda p: optimize.root(lambda x: np.array([x[0] - p, x[0] - p]), [0.0], method="lm").x[0], "more equations"),
    ],
)
def test_a_result_that_moves_with_a_jump_or_a_kink_is_refused(f, problem):
    """Each has the slope 1, which the implicit function theorem and Leibniz's rule do not give."""
    with pytest.raises(ad.UnsupportedError, match=problem):
        ad.grad(f, backend="python")(0.7)


def test_a_callback_may_be_given_an_object_of_unknown_type():
    pattern = re.compile("a")

    def f(p):
        label = pattern, pattern.match("a"), None if p > 1 else "b"
        root = optimize.brentq(lambda x, _: x - p, 0, 2, args=(label,))
        return root * integrate.quad(lambda x, _: x * p, 0, 2, args=(label,))[0]

    assert ad.grad(f, backend="python")(0.7) == pytest.approx(4 * 0.7)
