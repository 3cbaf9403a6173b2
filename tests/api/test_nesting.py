"""Derivatives of derivatives, in every order of modes, through mutation, closures and dynamic operations."""

import collections
import itertools

import numpy as np
import pytest

import adjoint as ad


def by_mutation(x):
    work = np.ones(2)
    for i in range(5):
        work[i % 2] *= x
    return work[0] * work[1]


def by_closure(x):
    total = 1.0

    def absorb():
        nonlocal total
        total *= x

    for _ in range(5):
        absorb()
    return total


def by_dynamic_values(x):
    queue = collections.deque([x, np.ones(2)])
    for _ in range(4):
        queue.appendleft(queue.popleft() * x)
    return np.sum(queue[0] * queue[1]) / 2


def forward(function, backend):
    return lambda x: ad.jvp(function, (x,), (1.0,), backend=backend)[1]


def reverse(function, backend):
    return ad.grad(function, backend=backend)


def split(function, backend):
    return lambda x: ad.vjp(function, x, backend=backend)[1](1.0)[0]


def fifth_power_derivative(function, modes, backend):
    for mode in modes:
        function = mode(function, backend)
    return function(2.0)


def names(modes):
    return "-".join(mode.__name__ for mode in modes)


@pytest.mark.parametrize("modes", list(itertools.product([forward, reverse], repeat=3)), ids=names)
@pytest.mark.parametrize("function", [by_mutation, by_closure])
def test_third_derivatives(function, modes, backend):
    assert fifth_power_derivative(function, modes, backend) == 240.0


@pytest.mark.parametrize("modes", list(itertools.product([forward, reverse], repeat=3)), ids=names)
def test_third_derivatives_of_dynamic_code(modes):
    assert fifth_power_derivative(by_dynamic_values, modes, "auto") == 240.0


@pytest.mark.parametrize("modes", [(split, forward), (split, reverse), (split, split), (reverse, split)], ids=names)
@pytest.mark.parametrize("function", [by_mutation, by_dynamic_values])
def test_second_derivatives_with_pullbacks(function, modes):
    assert fifth_power_derivative(function, modes, "auto") == 160.0


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product([forward, reverse], repeat=2)))
def test_perturbations_are_not_confused(outer, inner, backend):
    assert outer(lambda x: x * inner(lambda y: x + y, "auto")(1.0), backend)(1.0) == 1.0
    assert outer(lambda x: x * inner(lambda y: x * y, "auto")(x), backend)(3.0) == 6.0


def test_a_pullback_of_a_pullback_runs_again(backend):
    def power(x):
        y = x
        for _ in range(3):
            y = y * x
        return y

    _, pullback = ad.vjp(lambda x, seed: ad.vjp(power, x)[1](seed), 2.0, 1.0, backend=backend.replace("native", "auto"))
    assert [pullback((1.0,)) for _ in range(3)] == [(48.0, 32.0)] * 3
