"""No loop pass lets a count or a bound wrap around, for ranges that reach the ends of 64 bits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint as ad

TOP, BOTTOM = 2**63 - 1, -(2**63)
X = np.linspace(0.1, 0.9, 24)
# Reverse mode needs an integer before a range's start, so none starts at the very bottom.
EMPTY = [(2, -TOP), (2, BOTTOM), (TOP, -5), (TOP, BOTTOM), (TOP, TOP), (-TOP, BOTTOM)]
SHORT = [(TOP - n, TOP) for n in (1, 3, 15, 16, 31, 47)] + [(-TOP, n - TOP) for n in (1, 3, 16, 47)]


def sums(x, start, stop):
    total = x[0]
    for i in range(start, stop):
        total += x[0] * x[1] * (i & 7)
    return total


def strides(x, start, stop):
    total = x[0]
    for i in range(start, stop, 3):
        total = np.sin(total) + x[1] * (i & 7)
    return total


def descends(x, start, stop):
    total = x[0]
    for i in range(~start, ~stop, -2):
        total += x[i & 7] ** 2
    return total


def has_boundaries(x, start, stop):
    total = x[0]
    for i in range(start, stop):
        total += x[1] * x[2] if i > start else x[3] * x[3]
        total *= x[4] if i != start else 1.0
    return total


def has_wide_boundaries(x, start, stop):
    total, second, last = x[0], np.int64(start) + 2, np.int64(stop) - 2
    for i in range(start, stop):
        total += x[1] * x[2] if i >= second and i < last else x[3] * x[3]
    return total


def nests(x, start, stop):
    total = x[0]
    for i in range(start, stop, 2):
        state = x[1] * (i & 7)
        for j in range(len(x)):
            state = np.sin(state) + x[j]
        total += state
    return total


def in_parallel(x, start, stop):
    total = x[0]
    for i in ad.prange(start, stop):
        for j in range(len(x)):
            total += np.sin(x[j] * (i & 7))
    return total


def check(program, *cases):
    gradient, forward = (derive(program) for derive in (reverse_slope, forward_slope))
    for bounds in cases:
        exact = program(X + 1e-30j * X[::-1], *bounds)
        for derivative in gradient, forward:
            assert_allclose(derivative(*bounds), (exact.real, exact.imag * 1e30), rtol=1e-11, err_msg=str(bounds))


def reverse_slope(program):
    def run(*bounds):
        value, gradient = ad.value_and_grad(program, backend="native")(X, *bounds)
        return value, gradient @ X[::-1]

    return run


def forward_slope(program):
    return lambda *bounds: ad.jvp(program, (X, *bounds), (X[::-1].copy(), *[None] * len(bounds)), backend="native")


@pytest.mark.parametrize("program", [sums, strides, descends, has_boundaries, nests, in_parallel])
def test_empty_and_short_ranges_at_the_ends(program):
    check(program, *EMPTY, *SHORT)


@pytest.mark.filterwarnings("ignore:overflow")
def test_boundaries_wider_than_the_room_at_the_ends():
    check(has_wide_boundaries, *EMPTY, (TOP - 16, TOP), (-TOP, 16 - TOP))


def test_steps_that_span_all_integers():
    def f(x, start, stop, step):
        total = x[0]
        for i in ad.prange(start, stop, step):
            total += x[i % 7] ** 2
        return total

    check(f, (-TOP, TOP, 2**61), (TOP - 1, BOTTOM, -(2**61)), (-5, TOP, TOP), (5, BOTTOM, -TOP), (TOP, BOTTOM, 2**61))


def test_an_endless_inner_loop_with_a_break():
    def f(x):
        total = 0.0
        for j in range(len(x)):
            for i in range(-5, TOP):
                if i > len(x):
                    break
                total += i * x[j] ** 2
        return total

    check(f, ())


@pytest.mark.parametrize("derive", [reverse_slope, forward_slope])
def test_an_endless_loop_reaches_its_error(derive):
    def runs_off(x, start, stop):
        total = 0.0
        for i in range(start, stop):
            total += x[i] ** 2
        return total

    def gives_up(x, start, stop):
        total, count = x[0], 0
        for _ in range(start, stop):
            total, count = np.sin(total), count + 1
            if count > 9:
                raise ValueError("enough")
        return total

    for bounds in (-5, TOP), (0, TOP), (-5, 2**61):
        with pytest.raises(IndexError, match="index 24"):
            derive(runs_off)(*bounds)
        with pytest.raises(ValueError, match="enough"):
            derive(gives_up)(*bounds)
