"""How many numbers the augmented primal leaves on its tape."""

import math
import sys

import numpy as np
from transform.oracles import POINT, assert_close, gradient

import adjoint as ad


def profile(f, args, observe):
    """Run the gradient on the Python back end, and show `observe` each return."""
    derivative = ad.grad(f, backend="python")
    derivative(*args)
    before = sys.getprofile()
    sys.setprofile(lambda frame, event, result: event == "return" and observe(frame.f_code.co_name, result))
    try:
        derivative(*args)
    finally:
        sys.setprofile(before)


def taped(f, *args):
    sizes = []

    def observe(name, result):
        if name.endswith("_augmented"):
            results = result if isinstance(result, tuple) else [result]
            sizes.append(sum(np.size(item) for stack in results if isinstance(stack, list) for item in stack))

    profile(f, args, observe)
    [size] = sizes
    return size


def test_cholesky_tapes_only_what_it_overwrites():
    def log_determinant(matrix):
        a = matrix.copy()
        for j in range(len(a)):
            for i in range(j, len(a)):
                s = a[i, j]
                for k in range(j):
                    s -= a[i, k] * a[j, k]
                a[i, j] = math.sqrt(s) if i == j else s / a[j, j]
        return 2 * np.sum(np.log(np.diagonal(a)))

    n = 30
    assert 0 < taped(log_determinant, np.eye(n) + 0.1) <= 3 * n * (n + 1) // 2


def test_linear_updates_need_no_tape():
    def smooth(x):
        u = x.copy()
        for _ in range(len(x)):
            for i in range(1, len(u)):
                u[i] += 0.5 * u[i - 1]
        return u[-1]

    assert taped(smooth, POINT) == 0


def test_memory_that_stays_is_read_again():
    def pairs(x):
        s = 0.0
        for i in range(len(x)):
            for j in range(i):
                s += (x[i] - x[j]) * x[i] * x[j]
        return s

    assert taped(pairs, POINT) == 0


def test_a_counter_is_taped_once_for_its_loop():
    def packed(x, n):
        at, s = 0, 0.0
        for i in range(n):
            for _ in range(i):
                s += x[at] * x[at]
                at += 1
        return s

    assert taped(packed, np.ones(190), 20) <= 20


def test_what_follows_from_taped_values_is_recomputed():
    def f(x):
        s = 0.0
        for i in range(len(x)):
            a, b = np.exp(x[i]), np.tanh(x[i])
            s += (a + b) * (a - b) * (a * b + x[i])
        return s

    assert taped(f, POINT) == 2 * len(POINT)


def test_a_stencil_tapes_one_state_for_each_step():
    def steps(x, count):
        u = x.copy()
        for _ in range(count):
            u[1:-1] += 0.1 * u[1:-1] * (u[2:] - u[:-2]) * (u[2:] + u[:-2])
        return np.sum(u)

    assert taped(steps, POINT, 10) <= 10 * len(POINT)


def test_an_array_is_not_recomputed_for_each_element():
    def f(x):
        squares, s = x * x, 0.0
        for i in range(len(x)):
            s += squares[i] * squares[i - 1]
        return s

    derivative = ad.grad(f, backend="python")
    assert sum("x * x" in line and "#" not in line for line in derivative.source(POINT).splitlines()) == 1
    assert_close(derivative(POINT), gradient(f, POINT))
