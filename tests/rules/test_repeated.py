"""Functions of matrices with repeated eigenvalues and singular values."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import adjoint as ad

pytestmark = pytest.mark.filterwarnings("error::adjoint.SuspectDerivativeWarning")
PROBE = np.array([[1.0, 2.0, -1.0], [0.5, -3.0, 1.5], [2.5, 0.7, 0.3]])
TURN = np.linalg.qr(PROBE).Q


def spectral(function, a, eigh=np.linalg.eigh):
    values, vectors = eigh((a + a.mT) / 2)
    return (vectors * function(values)[..., None, :]) @ vectors.mT


def rotation(a):
    u, _, vt = np.linalg.svd(a, full_matrices=False)
    return u @ vt


def general(a):
    values, vectors = np.linalg.eig(a)
    return ((vectors * np.exp(values)) @ np.linalg.inv(vectors)).real


CASES = {
    "logarithm": (lambda a: spectral(np.log, a), np.eye(3)),
    "exponential": (lambda a: spectral(np.exp, a, scipy.linalg.eigh), np.zeros((3, 3))),
    "two of three": (lambda a: spectral(np.sqrt, a), np.array([TURN * [2.0, 2.0, 5.0] @ TURN.T, np.diag([1.0, 2, 3])])),
    "rotation": (rotation, 2 * TURN),
    "tall": (lambda a: rotation(a) @ PROBE[:2], TURN[:, :2]),
    "values alone": (lambda a: np.sum(np.linalg.svdvals(a) ** 2), np.zeros((3, 3))),
}


def differences(f, x, h):
    return np.stack([(f(x + d) - f(x - d)) / (2 * h) for d in h * np.eye(x.size).reshape(-1, *x.shape)], -1)


@pytest.mark.parametrize(("name", "backend"), [*((name, "generic") for name in CASES), ("logarithm", "native")])
def test_slope_and_curvature(name, backend):
    function, x = CASES[name]
    way = np.cos(np.arange(x.size)).reshape(x.shape)

    def f(a):
        return np.sum(PROBE * function(a))

    slopes = differences(f, x, 1e-5)
    value, gradient = ad.value_and_grad(f, backend=backend)(x)
    assert value == pytest.approx(f(x), abs=1e-14)
    assert_allclose(gradient.ravel(), slopes, atol=1e-7)
    if backend == "generic":
        assert ad.jvp(f, (x,), (way,), backend=backend)[1] == pytest.approx(slopes @ way.ravel(), abs=1e-7)
        expected = differences(lambda a: (f(a + 3e-4 * way) - f(a - 3e-4 * way)) / 6e-4, x, 3e-4)
        assert_allclose(ad.hvp(f, backend=backend)(x, way).ravel(), expected, atol=1e-5)


def test_a_general_matrix():
    assert_allclose(ad.grad(lambda a: np.sum(PROBE * general(a)), backend="generic")(np.eye(3)), np.e * PROBE, 1e-7)


def test_jacobians_and_pullbacks():
    skew = (PROBE - PROBE.T) / 2
    assert_allclose(ad.vjp(rotation, np.eye(3), backend="python")[1](PROBE)[0], skew, atol=1e-8)
    assert_allclose(np.tensordot(PROBE, ad.jacobian(rotation, backend="python")(np.eye(3))), skew, atol=1e-8)


def test_no_stress_at_rest():
    gradient = ad.grad(lambda a: 1e9 * np.sum((a - rotation(a)) ** 2), backend="generic")(np.eye(3))
    assert_allclose(gradient, 0, atol=1e-2)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.linalg.eigvalsh(a)[1],
        lambda a: np.linalg.eigh(a).eigenvectors[:, 0] @ PROBE[0],
        lambda a: np.linalg.norm(a, 2),
    ],
)
def test_one_of_the_repeated_has_no_derivative(f):
    with pytest.warns(ad.SuspectDerivativeWarning, match="no derivative there"):
        ad.grad(f, backend="generic")(np.eye(3))


def test_effects_happen_once(capsys):
    history, calls = [], 0

    def f(a):
        nonlocal calls
        calls += 1
        print("called")
        history.append("called")
        return np.sum(PROBE * rotation(a))

    assert_allclose(ad.grad(f, backend="generic")(np.eye(3)), (PROBE - PROBE.T) / 2, atol=1e-8)
    assert (history, calls, capsys.readouterr().out) == (["called"], 1, "called\n")


def test_a_call_that_cannot_be_repeated_warns():
    def f(a, state):
        state += 1
        return np.sum(state * rotation(a))

    state = np.zeros(3)
    with pytest.warns(ad.SuspectDerivativeWarning, match="cannot be repeated"):
        ad.grad(f, backend="generic")(np.eye(3), state)
    assert state.tolist() == [1, 1, 1]
    with pytest.warns(ad.SuspectDerivativeWarning, match="cannot be repeated"):
        ad.autodiff(ad.Reverse, f, ad.Active, ad.Duplicated(np.eye(3), np.zeros((3, 3))), state, backend="generic")


def test_a_tie_late_in_a_parallel_loop():
    def total(stack):
        result = 0.0
        for i in ad.prange(len(stack)):
            result += np.sum(PROBE * spectral(np.log, stack[i]))
        return result

    stack = np.tile(np.diag([1.0, 2.0, 3.0]), (600, 1, 1))
    stack[-2] = np.eye(3)
    assert_allclose(ad.grad(total, backend="native")(stack)[-2], (PROBE + PROBE.T) / 2, atol=1e-6)
