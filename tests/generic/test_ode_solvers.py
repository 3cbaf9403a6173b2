"""SciPy's solvers of differential equations, against closed forms and differences of tight solutions."""

import functools
import operator
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, linalg, optimize, sparse

import adjoint as ad

grad = functools.partial(ad.grad, backend="generic")
TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def differences(f, x, h=1e-5):
    return np.array([(f(x + step) - f(x - step)) / (2 * h) for step in h * np.eye(len(x))])


def check(f, x, tolerance=1e-5, h=1e-5):
    x = np.array(x, float)
    value, gradient = ad.value_and_grad(f, backend="generic")(x)
    expected = differences(f, x, h)
    assert value == f(x)
    assert_allclose(gradient, expected, atol=tolerance * np.abs(expected).max())
    assert ad.jvp(f, (x,), (x,), backend="generic")[1] == pytest.approx(gradient @ x)


def swing(t, y, gravity, push):
    return [y[1], push * np.cos(t) - gravity * np.sin(y[0])]


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"])
def test_each_method_from_rest(method):
    def level(inflow):
        return integrate.solve_ivp(lambda t, y: inflow * np.cos(3 * t) - y, (0, 5), [0.0], method).y[0, -1]

    assert grad(level)(0.0) == pytest.approx((np.cos(15) + 3 * np.sin(15) - np.exp(-5)) / 10, rel=1e-5)


def test_auto_hands_over():
    left = lambda k: integrate.solve_ivp(lambda t, y: -k * y, (0, 2), [1.0]).y[0, -1]
    assert ad.grad(left)(0.7) == pytest.approx(-2 * np.exp(-1.4), rel=1e-5)


def by_hand(cls, p):
    solver = cls(lambda t, y: swing(t, y, p[0], p[1]), p[3], [p[2], 0.0], p[4], rtol=1e-9, atol=1e-11)
    middle = 0.0
    while solver.status == "running":
        solver.step()
        middle = solver.dense_output()(1.0)[0] if solver.t_old < 1.0 <= solver.t else middle
    return solver.y[1] + solver.t + middle


def with_ode(name, p):
    solver = integrate.ode(swing).set_integrator(name, **TIGHT).set_initial_value([p[2], 0.0], p[3])
    solver.set_f_params(p[0], p[1])
    return sum(solver.integrate(t)[0] * solver.t for t in (0.5, 1.0, p[4]))


def solved(p, **options):
    return integrate.solve_ivp(swing, p[3:], [p[2], 0.0], "DOP853", args=tuple(p[:2]), **TIGHT, **options)


SWINGS = {
    "end": lambda p: (end := solved(p)).y[0, -1] * end.t[-1] + end.t[0],
    "t_eval": lambda p: np.sum(solved(p, t_eval=np.linspace(p[3], p[4], 7)).y ** 2),
    "dense": lambda p: np.sum(solved(p, dense_output=True).sol([0.5, p[2]])),
    "root of dense": lambda p: optimize.brentq(lambda t, s: s(t)[0], 0.3, 1.5, solved(p, dense_output=True).sol),
    "events": lambda p: np.sum(
        (end := solved(p, events=lambda t, y, g, _: y[0] - g / 9)).t_events[0] + end.y_events[0][:, 1]
    ),
    "odeint": lambda p: np.sum(
        integrate.odeint(swing, [p[2], 0], [p[3], 1, 1, p[4]], tuple(p[:2]), tfirst=True, **TIGHT)
    ),
    "backwards": lambda p: integrate.odeint(lambda y, t: swing(t, y, *p[:2]), [p[2], 0], p[:2:-1], **TIGHT)[1, 0],
    "DOP853": functools.partial(by_hand, integrate.DOP853),
    "LSODA": functools.partial(by_hand, integrate.LSODA),
    "dopri5": functools.partial(with_ode, "dopri5"),
    "vode": functools.partial(with_ode, "vode"),
    "lsoda": functools.partial(with_ode, "lsoda"),
}


@pytest.mark.parametrize("name", SWINGS)
def test_parameters_states_and_times(name):
    check(SWINGS[name], [3.0, 0.4, 0.8, 0.2, 1.6], 1e-4)


@pytest.mark.parametrize("start", [0.0, 5.0])
def test_friction_from_rest(start):
    speed = lambda friction: integrate.odeint(lambda v, t: 1 - friction * np.sign(v), 0.0, [start, start + 2])[1, 0]
    assert grad(speed)(0.3) == pytest.approx(-2.0)


def test_bounces():
    def floor(t, y):
        return y[0]

    floor.terminal, floor.direction = True, -1

    def third_landing(restitution):
        t, y = 0.0, [1.0, 0.0]
        for _ in range(3):
            fall = integrate.solve_ivp(lambda t, y: [y[1], -2.0], (t, 50.0), y, events=floor)
            t, y = fall.t[-1], [0.0, -restitution * fall.y[1, -1]]
        return t

    assert grad(third_landing)(0.5) == pytest.approx(4.0)
    assert grad(ad.grad(third_landing))(0.5) == pytest.approx(4.0)


def test_second_order():
    def left(p):
        return integrate.odeint(lambda y, t: -p[0] * t * y**2, p[1], p[2:])[1, 0]

    exact = lambda p: 1 / (1 / p[1] + p[0] * (p[3] ** 2 - p[2] ** 2) / 2)
    p = np.array([0.7, 1.3, 0.4, 2.0])
    assert_allclose(ad.hessian(left, backend="generic")(p), ad.hessian(exact, backend="generic")(p), atol=1e-6)


def test_complex_states():
    def turned(p):
        rates = lambda t, y: 1j * p[0] * y * abs(y)
        a = integrate.solve_ivp(rates, (0, 1), [p[1] + 1j, 2.0], dense_output=True, **TIGHT)
        b = integrate.complex_ode(rates).set_integrator("dopri5", **TIGHT).set_initial_value([p[1] + 0j]).integrate(1)
        return a.y[0, -1].imag + a.sol(0.3)[1].real + b[0].imag

    check(turned, [1.5, 0.5])


def test_stiff_chemistry():
    def rates(t, y, a, b):
        first, second = 0.04 * a * y[0] - 1e4 * y[1] * y[2], 3e7 * b * y[1] ** 2
        return np.array([-first, first - second, second])

    check(
        lambda p: (
            1e5
            * integrate.odeint(rates, [1, 0, 0], [0, 40], tuple(p), rtol=1e-9, atol=1e-14, tfirst=True, mxstep=9000)[
                1, 1
            ]
        ),
        [1.0, 1.0],
        1e-4,
        1e-3,
    )


@pytest.mark.parametrize(("size", "method"), [(20, "BDF"), (60, "RK45"), (160, "BDF")])
def test_diffusion(size, method):
    matrix = sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(size, size)).toarray() * (
        size**2 / 20 if method == "BDF" else 1
    )
    start, weights = np.sin(np.linspace(0, 3, size)), np.cos(np.linspace(0, 2, size))

    def heat(k, y0):
        rates = lambda t, y: k * matrix[0, 1] * np.diff(np.concatenate([[0.0], y, [0.0]]), 2)
        return weights @ integrate.solve_ivp(rates, (0, 1), y0, method, rtol=1e-5).y[:, -1]

    slope, slopes = grad(heat, (0, 1))(1.0, start)
    assert slope == pytest.approx(weights @ matrix @ linalg.expm(matrix) @ start, rel=1e-4)
    assert_allclose(slopes, weights @ linalg.expm(matrix), atol=1e-5)


@pytest.mark.parametrize(
    "forcing",
    [
        lambda t, y, p: p[1] * (0.7 < t < 1.1),
        lambda t, y, p: np.interp(t, [0, 0.3, 0.9, 2], [0, p[1], -1, 1]),
        lambda t, y, p: min(p[1], 2 * y[0]),
    ],
    ids=["pulse", "table", "saturation"],
)
def test_rough_forcing(forcing):
    check(
        lambda p: integrate.odeint(
            lambda y, t: forcing(t, y, p) - p[0] * y, 0.2, [0, 2], hmax=0.1, rtol=1e-12, atol=1e-12, mxstep=5000
        )[1, 0],
        [0.5, 1.5],
        1e-4,
    )


@pytest.mark.parametrize("is_early", [operator.lt, operator.le])
def test_a_switch_between_two_integrations(is_early):
    def level(p):
        rates = lambda t, y: 3.0 if is_early(t, p) else 1.0
        return integrate.solve_ivp(rates, (p, 2), integrate.solve_ivp(rates, (0, p), [0.0], **TIGHT).y[:, -1]).y[0, -1]

    assert grad(level, check_branches=False)(0.7) == pytest.approx(2.0)


SETTINGS = {"start": 0.0}


def from_a_global(p):
    SETTINGS["start"] = p
    return integrate.odeint(lambda y, t: np.where(t > SETTINGS["start"], 1.0, 0.0), 0.0, [0, 2])[1, 0]


def from_a_table(p):
    table = interpolate.PPoly([[0.0, 1.0]], [0.0, p, 3.0])
    return integrate.odeint(lambda y, t: table(t), 0.0, [0, 2])[1, 0]


def test_a_pulse_of_height_zero():
    level = lambda p: integrate.odeint(lambda y, t: p * (0.3 < t < 1.4) - y, 0.0, [0, 2])[1, 0]
    assert grad(level)(0.0) == pytest.approx(np.exp(-0.6) - np.exp(-1.7))


def latched(p):
    state = {"rate": p}

    def rates(y, t):
        state["rate"] = -1.0 if y[0] > 0.5 else state["rate"]
        return state["rate"]

    return integrate.odeint(rates, 0.0, [0, 2])[1, 0]


def saturated(p):
    return integrate.odeint(lambda y, t: min(p, y[0]), 0.2, [0, 2])[1, 0]


@pytest.mark.parametrize(
    ("f", "problem"),
    [
        (lambda p: integrate.odeint(lambda y, t: 1.0 if t < p else 0.0, 0.0, [0, 2])[1, 0], "jumps near t = 0.7"),
        (lambda p: integrate.odeint(lambda y, t: p if y[0] < 0.5 else 2.0, 0.0, [0, 2])[1, 0], "jumps"),
        (ad.grad(lambda p: integrate.odeint(lambda y, t: max(t - p, 0.0), 0.0, [0, 2])[1, 0]), "kink"),
        (from_a_table, "jumps"),
        (from_a_global, "jumps"),
        (latched, "earlier calls"),
        (ad.grad(saturated), "kink"),
        (lambda p: integrate.solve_ivp(lambda t, y: p, (0, 1), [0.0], dense_output=True).sol(3.0)[0], "outside"),
    ],
)
def test_refusals(f, problem):
    with pytest.raises(ad.UnsupportedError, match=problem):
        grad(f)(0.7)


class Tank:
    def __init__(self, area):
        self.area, self.calls, self.out = area, 0, np.zeros(1)

    @functools.cached_property
    def rate(self):
        return 1 / self.area

    def __call__(self, t, y):
        print(t)
        self.calls += 1
        self.out[0] = self.flow = -self.rate * y[0]
        return self.out.copy()


def test_effects_and_caches(capsys):
    def drained(area):
        tank = Tank(area)
        return integrate.solve_ivp(tank, (0, 1), [1.0], **TIGHT).y[0, -1] + tank.flow, tank.calls

    calls, printed = drained(2.0)[1], capsys.readouterr().out
    assert grad(drained, has_aux=True)(2.0) == (pytest.approx(0.375 * np.exp(-0.5)), calls)
    assert capsys.readouterr().out == printed


def test_a_rule_in_the_right_hand_side_at_rest():
    wave = ad.custom_jvp(lambda args, d: (np.sin(args[0]), np.cos(args[0]) * d[0]))(np.sin)
    end = lambda p: integrate.solve_ivp(lambda t, y: wave(p * np.cos(20 * t) - y), (0, 1), [0.0]).y[0, -1]
    expected = pytest.approx((np.cos(20) + 20 * np.sin(20) - np.exp(-1)) / 401, rel=1e-4)
    assert grad(end)(0.0) == expected
    assert ad.jvp(end, (0.0,), (1.0,), backend="generic")[1] == expected


@pytest.mark.parametrize("size", [9, 60])
def test_boundary_values(size):
    def mode(p):
        """The first eigenvalue of a string is the square of pi over its length."""
        x = np.linspace(0, p[0], size)
        rates = lambda x, y, k: np.vstack([y[1], -k[0] * p[1] * y[0]])
        found = integrate.solve_bvp(
            rates, lambda a, b, k: [a[0], b[0], a[1] - p[2]], x, [np.sin(x), np.cos(x)], [1.0], tol=1e-5
        )
        return found.p[0] + found.y[1, -1] + found.sol(1.0)[0]

    exact = lambda p: (np.pi / p[0]) ** 2 / p[1] - p[2] + p[2] * p[0] / np.pi * np.sin(np.pi / p[0])
    p = np.array([3.0, 1.1, 0.9])
    assert_allclose(grad(mode)(p), differences(exact, p), atol=1e-4)


def test_a_right_hand_side_that_numba_compiled():
    rates = pytest.importorskip("numba").njit(lambda y, t, k: -k * y)
    assert ad.grad(lambda k: integrate.odeint(rates, 1.0, [0, 2], (k,))[1, 0])(0.7) == pytest.approx(-2 * np.exp(-1.4))


def test_only_a_solution_that_is_far_off_is_suspect():
    def prey(growth, **options):
        rates = lambda t, y: [growth * y[0] - y[0] * y[1], y[0] * y[1] - 3 * y[1]]
        return integrate.solve_ivp(rates, (0, 15), [10.0, 5.0], **options).y[0, -1]

    with pytest.warns(ad.SuspectDerivativeWarning, match="(?s)off the exact one.*in prey.*rtol"):
        slope = grad(prey)(1.5)
    assert slope == pytest.approx((prey(1.5 + 1e-5, **TIGHT) - prey(1.5 - 1e-5, **TIGHT)) / 2e-5, rel=1e-3)
    decay = lambda k: integrate.solve_ivp(lambda t, y: -k * y, (0, 2), [1.0]).y[0, -1]
    with warnings.catch_warnings(action="error"):
        grad(decay)(0.7), grad(lambda growth: prey(growth, rtol=1e-6))(1.5)


@pytest.mark.parametrize("idle", [0, 100])
def test_one_element_that_is_off_is_enough_to_be_suspect(idle):
    def spring(k):
        rates = lambda t, y: np.concatenate([[y[1], -k * y[0] - 0.3 * y[1]], np.zeros(idle)])
        return integrate.solve_ivp(rates, (0, 10), np.eye(2 + idle)[0], rtol=1e-3 / np.sqrt(1 + idle / 2)).y[0, -1]

    with pytest.warns(ad.SuspectDerivativeWarning, match="0.[1-9]% off"):
        grad(spring)(4.0)


def test_a_trace_species_below_atol_in_a_stiff_system():
    """The acid runs out halfway, and what is left of it decides the Jacobian."""
    calls = iter(range(200_000))

    def rates(y, t, feed):
        next(calls)
        acid, base, salt = y
        neutralized = 1e10 * acid * base - 1e-4
        return [-neutralized, feed * np.exp(-t) - neutralized, base - 0.1 * salt]

    def salt(x):
        return integrate.odeint(rates, [x[0], 1e-12, 0.0], [0, 5], (x[1],), rtol=1e-10, atol=1e-12, mxstep=9000)[-1, 2]

    check(salt, [0.01, 0.03], h=1e-6)


def test_a_jump_far_below_the_tolerance_is_passed():
    def end(p, noise):
        slopes = lambda t, y: [-p * y[0] - 5 * max(0.6 - y[0], 0), noise * (y[0] < 0.6)]
        return integrate.solve_ivp(slopes, (0, 0.7), [1.0, 0.0], rtol=1e-10, atol=1e-10).y[0, -1]

    assert ad.grad(end)(1.0, 1e-20) == pytest.approx((end(1.001, 0) - end(0.999, 0)) / 0.002, rel=1e-4)
