"""`solve_until`, and the warning for a right-hand side that switches."""

import math
import warnings

import numpy as np
import pytest

import adjoint as ad
from adjoint.diffeq import odeint, solve_until


def half_life(rate, **options):
    return solve_until(lambda t, y, k: -k * y, 2.0, (0.0, 9.0), lambda t, y, k: y - 1, (rate,), **options).t


@pytest.mark.parametrize(
    ("backend", "options"),
    [("python", {}), ("generic", {"method": "rk4", "dt": 0.05}), ("generic", {"method": "rosenbrock"})],
)
def test_the_time_of_an_event(backend, options):
    found = ad.value_and_grad(half_life, backend=backend)(0.5, **options)
    assert found == pytest.approx((2 * math.log(2), -4 * math.log(2)), rel=1e-4)


def test_its_second_derivative():
    assert ad.hvp(half_life, backend="generic")(0.5, 1.0) == pytest.approx(16 * math.log(2), rel=1e-4)


def thrown(speed, direction=0, end=9.0):
    return solve_until(lambda t, y: [y[1], -2.0], [0.0, speed], (0.0, end), lambda t, y: y[0] - 3, (), direction)


def test_directions():
    assert [thrown(4.0, direction).t for direction in (0, 1, -1)] == pytest.approx([1, 1, 3])
    assert thrown(4.0).happened and thrown(4.0).y == pytest.approx([3, 2])


@pytest.mark.parametrize("end", [0.0, 0.5, -1.0])
def test_no_event(end):
    assert thrown(4.0, end=end)[::2] == (end, False)
    found = ad.grad(lambda speed, end: thrown(speed, end=end).y[0], (0, 1), backend="generic")(4.0, end)
    assert found == pytest.approx((end, 4 - 2 * end))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"span": (0.0, 1.0, 2.0)}, ValueError, "a pair"),
        ({"condition": None}, TypeError, "must be a function"),
        ({"condition": lambda t, y: y[0] < 0.5}, TypeError, "one real number"),
        ({"condition": lambda t, y: y}, TypeError, "one real number"),
        ({"condition": lambda t, y: math.nan}, ValueError, "NaN at t = 0"),
    ],
)
def test_bad_input(changes, error, message):
    given = {"f": lambda t, y: -y, "y0": np.ones(2), "span": (0.0, 2.0), "condition": lambda t, y: y[0]}
    with pytest.raises(error, match=message):
        solve_until(**given | changes)


def test_a_condition_that_jumps_is_refused():
    def time(rate):
        return solve_until(lambda t, y: -rate * y, 2.0, (0.0, 9.0), lambda t, y: np.sign(y - 1)).t

    with pytest.raises(ad.UnsupportedError, match="no slope"):
        ad.grad(time, backend="generic")(0.5)


def final(p, slope, **options):
    return odeint(slope, np.zeros(1), [0.0, 2.0], (p,), **{"adjoint": "direct"} | options)[-1, 0]


def talkative(t, y, p):
    print(end="")
    return (1.0 if t < p else 0.0) - y


JUMPS = {
    "floor": lambda t, y, p: 1.0 - math.floor(t / p) - y,
    "index": lambda t, y, p: (1.0, 0.0)[int(t / p)] - y,
    "effects": talkative,
    "time": lambda t, y, p: (1.0 if t < p else 0.0) - y,
    "where": lambda t, y, p: np.where(t < p, 1.0, 0.9) - y,
    "level": lambda t, y, p: p * (2.0 - np.sign(y - 0.5)),
}
SMOOTH = {
    "constant time": lambda t, y, p: (p if t < 1.1 else 0.0) - y,
    "kink": lambda t, y, p: np.where(y > 0.5, p * (0.5 - y), 0.0) + 1,
}


@pytest.mark.parametrize(
    ("name", "backend", "options"),
    [
        ("time", "python", {}),
        ("effects", "python", {"method": "euler", "dt": 0.03}),
        ("where", "python", {"method": "euler", "dt": 0.03}),
        ("level", "generic", {"method": "rk4", "dt": 0.03, "adjoint": "backsolve"}),
        *((name, "generic", {}) for name in JUMPS),
    ],
)
def test_a_jump_that_moves_warns(name, backend, options):
    with pytest.warns(ad.SuspectDerivativeWarning, match="jumps near t = (1.1|1.09|0.1[56])"):
        ad.grad(final, backend=backend)(1.1, JUMPS[name], **options)


@pytest.mark.parametrize(("name", "backend"), [("constant time", "python"), *((name, "generic") for name in SMOOTH)])
def test_other_switches_are_right_and_quiet(name, backend):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        found = ad.grad(final, backend=backend)(1.0, SMOOTH[name])
    expected = math.exp(-0.9) - math.exp(-2) if name == "constant time" else 2.5 * math.exp(-1.5) - 1
    assert found == pytest.approx(expected, rel=1e-3)
