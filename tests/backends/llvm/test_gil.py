"""Native code runs without the GIL, and stays right when threads share a derivative or a pullback."""

import gc
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adjoint as ad


def count_trips(x, progress):
    while progress[0] < 50_000_000:
        for k in range(progress[1], 2):
            progress[k] += 1 - k
    return x


def test_python_runs_while_native_code_does():
    """With the GIL held, the loop would stand still for as long as this thread is running."""
    derivative, progress = ad.grad(count_trips, backend="native"), np.array([50_000_000, 0])
    derivative(1.0, progress)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000.0)
    try:
        progress[0] = 0
        thread = threading.Thread(target=derivative, args=(1.0, progress))
        thread.start()
        first, deadline = progress[0], time.monotonic() + 30
        while progress[0] == first < 50_000_000 and time.monotonic() < deadline:
            pass
        last = progress[0]
    finally:
        sys.setswitchinterval(interval)
    thread.join()
    assert first < last


def mixed(x, last):
    """Long stretches of native code with small arrays, between calls of NumPy."""
    for _ in range(4):
        for _ in range(300):
            x = x + 0.001 * np.sin(x[::-1])
        x = np.sort(x)
    return np.sum(x * x) + x[last]


def test_threads_share_a_derivative_and_keep_their_own_errors():
    derivative = ad.grad(mixed, backend="native")
    inputs = list(np.random.default_rng(0).normal(size=(24, 200)))
    expected = [derivative(x, 0) for x in inputs]
    assert_allclose(expected[0], ad.grad(mixed, backend="python")(inputs[0], 0), rtol=1e-10)
    gc.collect()
    references = sys.getrefcount(inputs[0])

    def check(k):
        with pytest.raises(IndexError, match=f"index {1000 + k} "):
            derivative(inputs[k], 1000 + k)
        assert_array_equal(derivative(inputs[k], 0), expected[k])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(24)))
    gc.collect()
    left = sys.getrefcount(inputs[0])
    assert left == references


def smooth(x):
    x = x.copy()
    for _ in range(100):
        x[1:] += 0.01 * np.sin(x[:-1])
        x = np.tanh(x) + 0.1
    return x


def test_threads_share_a_pullback(backend):
    rng = np.random.default_rng(1)
    _, pullback = ad.vjp(smooth, rng.normal(size=2000), backend=backend)
    seeds = list(rng.normal(size=(16, 2000)))
    expected = list(map(pullback, seeds))
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(pullback, seeds)), expected)


def test_memory_outlives_the_thread_that_allocated_it():
    x, found = np.linspace(0, 1, 50), []
    thread = threading.Thread(target=lambda: found.extend(ad.vjp(smooth, x, backend="native")))
    thread.start()
    thread.join()
    value, pullback = ad.vjp(smooth, x, backend="python")
    assert_allclose(found[0], value)
    assert_allclose(found[1](x), pullback(x))
