"""`odeint` against closed forms and SciPy."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import adjoint as ad
from adjoint.diffeq import SolverError, odeint, tables
from adjoint.diffeq.model import Model
from adjoint.diffeq.runge_kutta import Explicit, Rosenbrock

TIMES = np.array([0.0, 0.25, 0.25, 0.6, 1.0])


def growth(t, y, k):
    return k * np.cos(t) * y * y


def grown(t, y0, k, t0=0.0):
    return y0 / (1 - y0 * k * (np.sin(t) - np.sin(t0)))


@pytest.mark.parametrize(
    ("method", "order", "dense_order"),
    [
        (Explicit(tables.EULER), 1, None),
        (Explicit(tables.RK4), 4, None),
        (Explicit(tables.DOPRI5), 5, 4),
        (Rosenbrock(tables.ROSENBROCK), 4, 3),
    ],
)
def test_order_of_a_step(method, order, dense_order):
    model, y = Model(growth, None, (0.9,), (1,)), np.array([0.8])

    def errors(h):
        stages = method.stages(model, 0.3, h, y)
        inside = method.interpolate(y, stages, 0.4) if dense_order else y
        end = method.step(model, 0, 0.3, h, (y,))[0]
        exact = [grown(0.3 + s * h, y, 0.9, 0.3) for s in (1.0, 0.4)]
        return np.abs(np.ravel([end - exact[0], inside - exact[1], method.error @ stages + 1e-300]))

    step, inside, estimate = np.log2(errors(0.02) / errors(0.01))
    assert step > order + 0.7
    if dense_order:
        assert (inside, estimate) == pytest.approx((dense_order + 1, method.order), abs=0.3)


def check_growth(method, adjoint, backend, dt, tolerance):
    def loss(y0, k, ts):
        return np.sum(odeint(growth, y0, ts, (k,), method, dt, rtol=1e-8, atol=1e-10, adjoint=adjoint) ** 2)

    def exact(y0, k, ts):
        return np.sum(grown(ts[:, None], y0, k, ts[0]) ** 2)

    point = np.array([0.5, -0.8]), 0.7, TIMES
    value, found = ad.value_and_grad(loss, (0, 1, 2), backend=backend)(*point)
    assert value == pytest.approx(exact(*point), rel=tolerance)
    for position, gradient in enumerate(found):
        steps = 1e-30j * np.eye(np.size(gradient)).reshape(-1, *np.shape(gradient))
        moved = [exact(*(x + step if k == position else x for k, x in enumerate(point))) for step in steps]
        assert_allclose(np.ravel(gradient), np.imag(moved) * 1e30, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("method", "adjoint", "dt", "tolerance"),
    [
        ("euler", "direct", 0.005, 2e-2),
        ("dopri5", "backsolve", None, 1e-5),
    ],
)
def test_gradients_for_state_arguments_and_times(method, adjoint, dt, tolerance):
    check_growth(method, adjoint, "python", dt, tolerance)


def test_gradients_with_the_defaults():
    check_growth("dopri5", "checkpoint", "native", None, 1e-5)


@dataclasses.dataclass
class Rates:
    scale: float
    table: dict

    def slope(self, t, y):
        return -self.scale * self.table["each"] * y


def test_backsolve_of_structures_closures_and_a_float32_matrix():
    def loss(rates, extra):
        f = lambda t, y, rates, pair: rates.slope(t, y) - (extra + pair[0]) * y
        ys = odeint(f, np.ones((2, 3), np.float32), [1, 0], (rates, [extra, "text"]), "rk4", 0.1, adjoint="backsolve")
        assert ys.shape == (2, 2, 3) and ys.dtype == np.float32
        return np.sum(ys[-1])

    each = np.array([0.1, 0.2, 0.3], np.float32)
    d_rates, d_extra = ad.grad(loss, (0, 1), backend="python")(Rates(0.5, {"each": each}), 0.2)
    final = 2 * np.exp(0.5 * each + 0.4)
    assert d_rates.table["each"].dtype == np.float32
    assert_allclose([d_rates.scale, d_extra, *d_rates.table["each"]], [each @ final, 2 * final.sum(), *final / 2], 1e-4)


@pytest.mark.parametrize("adjoint", ["checkpoint", "backsolve"])
def test_forward_mode_and_second_derivatives_of_a_scalar_state(adjoint):
    def final(k):
        return odeint(lambda t, y: -k * y, 2, (0.0, 1.5), method="rk4", dt=0.1, adjoint=adjoint)[-1]

    assert ad.jvp(final, (0.7,), (1.0,), backend="python")[1] == pytest.approx(-3 * np.exp(-1.05), rel=1e-4)
    assert ad.jvp(ad.grad(final), (0.7,), (1.0,), backend="python")[1] == pytest.approx(4.5 * np.exp(-1.05), rel=1e-4)


def test_backsolve_warns_where_it_is_unstable():
    def final(k):
        return odeint(lambda t, y: k * (1 - y), 0.0, (0.0, 1.0), method="euler", dt=0.01, adjoint="backsolve")[-1]

    with pytest.warns(RuntimeWarning, match="missed the state at t = 0"):
        ad.grad(final, backend="python")(30.0)


def robertson(t, y, k):
    a, b, c = y
    return [-k[0] * a + k[2] * b * c, k[0] * a - k[1] * b * b - k[2] * b * c, k[1] * b * b]


def test_robertson():
    rates, ts = np.array([0.04, 3e7, 1e4]), np.array([0.0, 0.4, 40.0, 4e5])

    def reference(k):
        return solve_ivp(robertson, ts[[0, -1]], [1.0, 0, 0], "LSODA", ts, args=(k,), rtol=1e-11, atol=1e-16).y.T

    def loss(k):
        ys = odeint(robertson, [1.0, 0.0, 0.0], ts, (k,), "rosenbrock", None, 1e-6, [1e-9, 1e-13, 1e-9], "direct", 500)
        return np.sum(ys[:, 0]), ys

    gradient, ys = ad.grad(loss, has_aux=True, backend="python")(rates)
    assert_allclose(ys, reference(rates), rtol=1e-4)
    slopes = [np.sum((reference(rates * (1 + d)) - reference(rates * (1 - d)))[:, 0]) / 2e-4 for d in 1e-4 * np.eye(3)]
    assert_allclose(gradient * rates, slopes, rtol=1e-3)


def test_a_complex_state_and_a_function_that_reuses_its_buffer():
    out = np.empty(1, complex)
    ys = odeint(lambda t, y: np.multiply(y, 1j, out=out), np.ones(1, complex), TIMES)
    assert_allclose(ys[:, 0], np.exp(1j * TIMES), rtol=1e-5)


def decay(t, y):
    return -y


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"ts": [0.0, 1.0, 0.5]}, ValueError, r"sorted, but ts\[2\] = 0.5 follows 1"),
        ({"ts": [0.0, np.nan]}, ValueError, "ts must be finite"),
        ({"ts": 1.0}, ValueError, "sequence of times"),
        ({"args": 2.0}, TypeError, "args must be a tuple"),
        ({"method": "rk45"}, ValueError, "method must be .* not 'rk45'"),
        ({"method": "rk4"}, ValueError, "needs dt"),
        ({"method": "rk4", "dt": -0.1}, ValueError, "dt must be positive"),
        ({"method": "rk4", "dt": 1e-300}, ValueError, "too small"),
        ({"rtol": 0, "atol": 0}, ValueError, "rtol and atol"),
        ({"adjoint": "tape"}, ValueError, "adjoint must be"),
        ({"f": lambda t, y: y[:1]}, ValueError, r"shape \(2,\), but at t = 0 it returns \(1,\)"),
        ({"f": lambda t, y: 1j * y}, TypeError, "returns complex128"),
        ({"f": lambda t, y: None}, TypeError, "returns object"),
        ({"y0": [1.0, np.nan]}, SolverError, "NaN or infinite at t = 0\nCheck y0"),
        ({"f": lambda t, y: y * y}, SolverError, "step size has collapsed at t = 1"),
        ({"f": lambda t, y: y * np.sqrt(0.5 - t)}, SolverError, "NaN or infinite at t = 0.5"),
        ({"f": lambda t, y: y * np.sqrt(0.45 - t), "method": "euler", "dt": 0.1}, SolverError, "NaN.* at t = 0.6"),
        ({"f": lambda t, y: -1e6 * y, "max_steps": 50}, SolverError, "max_steps = 50"),
    ],
)
def test_bad_input(changes, error, message):
    with pytest.raises(error, match=message):
        odeint(**{"f": decay, "y0": np.ones(2), "ts": [0.0, 2.0]} | changes)


def test_a_failure_in_a_derivative_names_the_time_and_the_line():
    def loss(k):
        return odeint(lambda t, y: k * y * y, 1.0, [0.0, 3.0], adjoint="direct")[-1]

    with np.errstate(all="ignore"), pytest.raises(SolverError, match=r"collapsed at t = 2\n.*test_ode.py"):
        ad.grad(loss, backend="python")(0.5)
