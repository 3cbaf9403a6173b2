"""`sdeint` against closed forms. A solve with unit diffusion and no drift gives the Brownian path of a seed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import adjoint as ad
from adjoint.diffeq import sdeint

SPAN = np.array([0.0, 1.0])
SCHEMES = [("ito", "euler"), ("ito", "milstein"), ("stratonovich", "euler_heun"), ("stratonovich", "reversible_heun")]


def brownian(size, dt, seed=0, ts=SPAN):
    return sdeint(lambda t, y: 0 * y, lambda t, y: 1 + 0 * y, np.zeros(size), ts, dt=dt, seed=seed)


def geometric(mu, sigma, size, dt, calculus, method, adjoint="checkpoint"):
    drift, diffusion = lambda t, y: mu * y, lambda t, y: sigma * y
    return sdeint(drift, diffusion, np.ones(size), SPAN, (), dt, 0, calculus, "diagonal", method, adjoint)[-1]


def test_increments_are_independent_and_normal():
    steps = [np.diff(brownian(5000, 0.25, seed, np.linspace(0, 1, 5)), axis=0) / 0.5 for seed in (0, 1)]
    assert stats.kstest(np.ravel(steps), "norm").pvalue > 0.01
    rows = np.vstack([*steps, np.roll(steps[0], 1, axis=1)])
    assert_allclose(np.corrcoef(rows), np.eye(len(rows)), atol=0.05)


def test_the_path_does_not_depend_on_outputs_that_lie_on_the_steps():
    assert_allclose(brownian(3, 0.05, ts=np.linspace(0, 1, 11, dtype=np.float32))[-1], brownian(3, 0.05)[-1], 1e-5)


@pytest.mark.parametrize(("calculus", "method"), SCHEMES)
def test_strong_order(calculus, method):
    def error(dt):
        exact = np.exp(0.2 - 0.125 * (calculus == "ito") + 0.5 * brownian(2000, dt)[-1])
        return np.mean(np.abs(geometric(0.2, 0.5, 2000, dt, calculus, method) - exact))

    assert np.log(error(1 / 16) / error(1 / 128)) / np.log(8) == pytest.approx(
        0.5 if method == "euler" else 1, abs=0.12
    )


@pytest.mark.parametrize(("calculus", "method"), SCHEMES[:3])
def test_backsolve_of_geometric_brownian_motion(calculus, method):
    backend = "native" if method == "euler" else "python"

    def loss(mu, sigma):
        return np.sum(np.log(geometric(mu, sigma, 3, 0.005, calculus, method, "backsolve")))

    wanted = 3, np.sum(brownian(3, 0.005)[-1]) - 1.5 * (calculus == "ito")
    assert_allclose(ad.grad(loss, (0, 1), backend=backend)(0.2, 0.5), wanted, atol=0.25 if method == "euler" else 0.03)


def network(p, y):
    return p[8:14].reshape(3, 2) @ np.tanh(p[:6].reshape(2, 3) @ y + p[6:8, None]) + p[14:17, None]


START = np.random.default_rng(0).random((3, 4))
WEIGHTS = 0.4 * np.random.default_rng(1).standard_normal(34)


def neural(p, y0, dt=0.01, **options):
    drift, diffusion = lambda t, y, p: network(p[:17], y), lambda t, y, p: network(p[17:], y)
    return np.mean(sdeint(drift, diffusion, y0, [0.0, 0.4, 1.0], (p,), dt, **options) ** 2)


def complex_step(f, x):
    return np.array([f(x + 1e-30j * unit).imag * 1e30 for unit in np.eye(len(x))])


def test_neural_sde_in_float32():
    wanted = complex_step(lambda p: neural(p, START + 0j, 0.05), WEIGHTS)
    found = ad.grad(neural, backend="python")(WEIGHTS.astype(np.float32), START.astype(np.float32), 0.05)
    assert found.dtype == np.float32
    assert_allclose(found, wanted, atol=1e-5 * np.abs(wanted).max())


def test_ito_backsolve_where_the_diffusion_mixes_the_entries():
    wanted = complex_step(lambda p: neural(p, START + 0j), WEIGHTS)
    backsolve = ad.grad(neural, backend="python")
    found = backsolve(WEIGHTS, START, adjoint="backsolve")
    assert np.linalg.norm(found - wanted) < 5e-3 * np.linalg.norm(wanted)
    assert_array_equal(found, backsolve(WEIGHTS, START, adjoint="backsolve"))


def test_milstein_converges_where_the_diffusion_mixes_the_entries():
    """An Itô process with no drift keeps its mean."""
    ys = sdeint(
        lambda t, y: 0 * y, lambda t, y: 0.5 * (y + y[::-1]), np.ones((2, 20000)), SPAN, dt=0.1, method="milstein"
    )
    assert np.mean(ys[-1]) == pytest.approx(1, abs=0.02)


def mixing(t, y, k):
    return k * np.stack([np.sin(y), np.cos(y[::-1]), y * t], axis=-1)


def test_reversible_heun_backsolves_exactly_with_general_noise():
    def loss(k, adjoint="backsolve"):
        options = {"calculus": "stratonovich", "noise": "general", "method": "reversible_heun", "adjoint": adjoint}
        return np.sum(sdeint(lambda t, y, k: -k * y, mixing, START[0] * k, [0, 0.3, 1], (k,), 0.1, **options) ** 2)

    assert ad.grad(loss, backend="python")(0.6) == pytest.approx(loss(0.6 + 1e-30j).imag * 1e30, rel=1e-12)


def test_general_noise_mixes_the_same_brownian_motions():
    matrix = np.arange(12.0).reshape(2, 2, 3)
    ys = sdeint(lambda t, y: 0 * y, lambda t, y: matrix, np.zeros((2, 2)), SPAN, dt=0.1, seed=4, noise="general")
    assert_allclose(ys[-1], matrix @ brownian(3, 0.1, 4)[-1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "euler_heun"}, "is for calculus='stratonovich'"),
        ({"method": "milstein", "calculus": "stratonovich"}, "is for calculus='ito'"),
        ({"method": "milstein", "noise": "general"}, "needs diagonal noise"),
        ({"method": "rk4"}, "method must be"),
        ({"calculus": "Ito"}, "calculus must be"),
        ({"noise": "scalar"}, "noise must be"),
        ({"noise": "general"}, r"an axis of Brownian motions, but at t = 0 it returns \(2,\)"),
        ({"diffusion": lambda t, y: np.eye(2)}, r"diagonal noise, must return the shape \(2,\)"),
        ({"drift": lambda t, y: y if t < 0.5 else 0.0}, r"the drift must return .* at t = 0.5"),
        ({"ts": [1.0, 0.0]}, "increasing"),
        ({"seed": -1}, "seed must be"),
        ({"dt": 0}, "dt must be positive"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(ValueError, match=message):
        sdeint(**{"drift": lambda t, y: y, "diffusion": lambda t, y: y, "y0": np.ones(2), "ts": SPAN} | changes)
