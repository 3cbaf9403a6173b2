"""`check_grads` passes right derivatives, however they are scaled, and fails wrong ones, however slightly."""

import collections
import dataclasses
import math
import pickle

import numpy as np
import pytest

import adjoint as ad

X = np.array([0.5, 1.5, 2.0])


def check(function, *args, **options):
    ad.check_grads(function, args, **{"backend": "python", **options})


def with_slope(function, slope):
    return ad.custom_jvp(lambda args, tangents: (function(args[0]), slope(args[0]) * tangents[0]))(function)


@dataclasses.dataclass
class Spring:
    stiffness: float
    rest: np.ndarray
    name: str = "spring"


def relax(u, k, steps):
    for _ in range(steps):
        u[1:] = k * u[:-1] * u[1:]


def test_second_order(backend):
    check(lambda x: np.sum(np.sin(x) ** 2), np.arange(3.0), order=2, backend=backend)


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (lambda s, x: {"energy": s.stiffness * np.sum((x[0] - s.rest) ** 2), "n": 3}, (Spring(2.0, X), [1.0, 2])),
        (lambda f, x: f(x), ((lambda a: lambda x: a * x * x)(3.0), 2.0)),
        (lambda z, w: (z * np.conj(w), abs(z)), (1 + 2j, X * (1 - 1j))),
        (lambda x: np.tanh(x) @ x, (X.astype(np.float32),)),
        (lambda x: float(np.float32(x) ** 2), (np.float32(1.5),)),
        (np.sort, (np.float32([1.0, 1.0002]),)),
        (lambda x, rng: x * rng.normal(), (1.0, np.random.default_rng(0))),
        (lambda x: math.sin(x) ** 2 + math.cos(x) ** 2 - 1, (0.7,)),
        (lambda x: np.array([x * x, np.nan]), (0.7,)),
        (lambda x: math.sqrt(1 - x), (1 - 1e-5,)),
        (lambda x, n: x**n, (2, 3)),
        (lambda x, y: x * np.sum(y), (1.0, np.zeros(0))),
    ],
)
def test_right_derivatives_pass(function, args):
    check(function, *args)


def test_function_that_only_writes_leaves_the_arguments_alone():
    u = X.copy()
    check(relax, u, 0.5, 2, order=2)
    assert list(u) == list(X)


@pytest.mark.parametrize("x", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize("size", [1e-30, 1.0, 1e30])
def test_small_errors_show_at_any_scale(x, size):
    check(with_slope(lambda x: size * math.log(x), lambda x: size / x), x)
    for mode in ("forward", "reverse"):
        with pytest.raises(ad.GradientMismatch, match=f"{mode} mode"):
            check(with_slope(lambda x: size * math.log(x), lambda x: 1.00001 * size / x), x, modes=[mode])


@pytest.mark.parametrize(
    ("function", "slope", "x"),
    [
        (lambda x: math.exp(x), lambda x: math.exp(x), 1e-14),
        (lambda x: 1e9 + x * x, lambda x: 2 * x, 1.0),
        (lambda x: math.sin(1e3 * x), lambda x: 1e3 * math.cos(1e3 * x), 1.0),
    ],
)
def test_steps_suit_the_function(function, slope, x):
    check(with_slope(function, slope), x)
    with pytest.raises(ad.GradientMismatch):
        check(with_slope(function, lambda x: 1.01 * slope(x)), x)


def test_mismatch_names_the_argument_and_the_line():
    @ad.custom_vjp(lambda a, b: (a + b["small"] / 1e6, None), lambda _, d: (d, {"small": d / 2e6}))
    def total(a, b):
        return a + b["small"] / 1e6

    with pytest.raises(AssertionError, match=r"(?s)total has .* in `b\['small'\]`.*test_checks.py") as error:
        check(total, 1.0, {"small": 1.0})
    assert isinstance(pickle.loads(pickle.dumps(error.value)), ad.GradientMismatch)
    check(total, 1.0, {"small": 1.0}, argnums=0)


def test_reverse_rule_is_skipped_in_forward_mode():
    cube = ad.custom_vjp(lambda x: (x**3, x), lambda x, d: (3 * x * x * d,))(lambda x: x**3)
    check(cube, X, order=2)
    with pytest.raises(ad.UnsupportedError, match="reverse mode only"):
        check(cube, X, modes=["forward"])


def test_error_of_second_order_alone():
    square = with_slope(lambda x: x * x, lambda x: 2 * ad.stop_gradient(x))
    check(square, 1.5)
    with pytest.raises(ad.GradientMismatch, match="the forward derivative of"):
        check(square, 1.5, order=2)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda args, tangents: (args[0] + 1.0, tangents[0]), "another value in forward mode"),
        (lambda args, tangents: (args[0], np.nan * tangents[0]), "nan"),
        (lambda args, tangents: (args[0], abs(tangents[0])), "disagrees"),
    ],
)
def test_wrong_rules(rule, message):
    with pytest.raises(ad.GradientMismatch, match=message):
        check(ad.custom_jvp(rule)(lambda x: x), np.linspace(1, 2, 20))


def test_jump_and_randomness_fail():
    with pytest.raises(ad.GradientMismatch, match="smooth"):
        check(lambda x: x + np.floor(x), 1.0)
    rng = np.random.default_rng(0)
    with pytest.raises(ad.GradientMismatch, match="another result each time"):
        check(lambda x: x * rng.normal(), 1.0)


def test_wrong_usage():
    with pytest.raises(TypeError, match="tuple of arguments"):
        ad.check_grads(np.sin, X)
    with pytest.raises(ValueError, match="order"):
        check(np.sin, X, order=0)
    with pytest.raises(ValueError, match="modes"):
        check(np.sin, X, modes="rev")
    with pytest.raises(ad.ActivityError, match="nothing to check"):
        check(len, "text")
    with pytest.raises(ad.ActivityError, match="argnums"):
        check(np.sin, X, argnums=1)


def test_the_leaves_of_an_ordered_dict_are_checked():
    wrong = ad.custom_jvp(lambda args, tangents: (args[0] ** 2, tangents[0]))(lambda x: x**2)
    ad.check_grads(lambda p: p["x"] ** 2, (collections.OrderedDict(x=3.0),), backend="python")
    with pytest.raises(ad.GradientMismatch):
        ad.check_grads(lambda p: wrong(p["x"]), (collections.OrderedDict(x=3.0),), backend="python")
