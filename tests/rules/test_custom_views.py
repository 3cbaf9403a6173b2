"""A rule's result is new memory, even where its function returns an argument or a view of one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint as ad


@pytest.fixture(params=["python", "native", "generic"])
def backend(request):
    return request.param


X = np.array([0.7, 1.3, 0.4])


@ad.custom_vjp(lambda a: (a, None), lambda _, d: (d,))
def same(a):
    return a


@ad.custom_jvp(lambda args, tangents: (args[0][::-1], tangents[0][::-1]))
def flipped(a):
    return a[::-1]


def changes_the_result(x, rule):
    y = x * 1
    z = rule(y)
    z[0] = z[1] * z[2]
    return np.sum(y * y)


def changes_the_argument(x, rule):
    y = x * 1
    z = rule(y)
    y *= 3
    return np.sum(z * z)


def changes_it_for_the_next_trip(x, rule):
    y, total = x * 1, 0.0
    for _ in range(len(x)):
        z = rule(y)
        z *= 2
        total += np.sum(z)
    return total


@pytest.mark.parametrize("rule", [same, flipped])
@pytest.mark.parametrize("f", [changes_the_result, changes_the_argument, changes_it_for_the_next_trip])
def test_code_that_relies_on_the_sharing_is_refused(f, rule):
    with pytest.raises(ad.UnsupportedError, match="shares memory with another array"):
        ad.grad(f, backend="python")(X, rule)


@pytest.mark.parametrize("rule", [same, flipped])
def test_a_result_may_change_once_the_argument_is_done_with(rule, backend):
    def f(x):
        h = x * 1
        for _ in range(len(x)):
            h = rule(h)
            h *= 2
        return np.sum(h * h)

    assert_allclose(ad.grad(f, backend=backend)(X), 128 * X)


def test_two_results_that_share_memory():
    def doubled(a):
        y = 2 * a
        return y, y

    twice = ad.custom_vjp(lambda a: (doubled(a), None), lambda _, d: (2 * (d[0] + d[1]),))(doubled)

    def f(x):
        p, q = twice(x)
        p *= 3
        return np.sum(q * q)

    with pytest.raises(ad.UnsupportedError, match="shares memory with another array"):
        ad.grad(f, backend="python")(X)
