"""Whole programs that trip reverse mode, against finite differences or closed forms."""

import numpy as np
import pytest
from transform.programs import CASES, type_changes_in_loop

import adjoint as ad

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.function.__name__)


def direction(case):
    rng = np.random.default_rng(0)
    return tuple(
        np.asarray(rng.normal(size=arg.shape), arg.dtype) if isinstance(arg, np.ndarray) else rng.normal()
        for arg in case.make_args()
    )


def true_gradient(case):
    def slope(k, index):
        step = 4e-6 * max(1.0, abs(np.asarray(case.make_args()[k])[index]))
        values = []
        for shift in (step, -step):
            args = list(case.make_args())
            if isinstance(args[k], np.ndarray):
                args[k][index] += shift
            else:
                args[k] += shift
            values.append(float(case.function(*args)))
        return (values[0] - values[1]) / (2 * step)

    return case.expected or [
        np.reshape([slope(k, index) for index in np.ndindex(np.shape(arg))], np.shape(arg))
        for k, arg in enumerate(case.make_args())
    ]


def assert_close(found, expected, tolerance, floor=0.0):
    for a, b in zip(found, expected, strict=True):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.max(np.abs(b), initial=0.0) + floor)


@each(CASES)
def test_reverse(case, backend):
    if backend == "native" and case.function is type_changes_in_loop:
        backend = "auto"
    plain, args = case.make_args(), case.make_args()
    derivative = ad.value_and_grad(case.function, tuple(range(len(args))), backend=backend)
    value, gradient = derivative(*args)
    assert_close([value], [case.function(*plain)], 1e-6)
    assert_close(args, plain, 1e-9)
    assert_close(gradient, true_gradient(case), 1e-5, 1e-9)
    assert_close(derivative(*case.make_args())[1], gradient, 0.0)


@each([case for case in CASES if case.group in ("control", "mutation")])
def test_forward(case, backend):
    terms = [np.sum(g * t) for g, t in zip(true_gradient(case), direction(case))]
    _, tangent = ad.jvp(case.function, case.make_args(), direction(case), backend=backend)
    assert tangent == pytest.approx(sum(terms), abs=1e-5 * np.sum(np.abs(terms)) + 1e-9)


@each([case for case in CASES if case.group in ("control", "mutation")][::4])
def test_second_order(case, backend):
    gradient = ad.grad(case.function, tuple(range(len(case.make_args()))), backend=backend)

    def shifted(step):
        args = list(case.make_args())
        for k, tangent in enumerate(direction(case)):
            args[k] += step * tangent
        return gradient(*args)

    expected = [(a - b) / 2e-6 for a, b in zip(shifted(1e-6), shifted(-1e-6))]
    assert_close(ad.jvp(gradient, case.make_args(), direction(case), backend=backend)[1], expected, 1e-4, 1e-6)
    assert_close(ad.vjp(gradient, *case.make_args(), backend=backend)[1](direction(case)), expected, 1e-4, 1e-6)
