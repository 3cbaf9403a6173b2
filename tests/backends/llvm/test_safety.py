"""Native code fails as Python would: with an exception at the user's line, no leak, and the derivative intact."""

import gc
import os
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adjoint as ad


def native(function, argnums=0):
    return ad.grad(function, argnums, backend="native")


def squares(x, first, last):
    total = 0.0
    for i in range(first, last):
        x[i] = x[i] * x[i]
        total += x[i]
    return total


def test_index_error_comes_on_the_trip_where_python_raises_it():
    x = np.array([1.0, 2.0, 3.0])
    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 0 with size 3") as caught:
        native(squares)(x, 1, 10**12)
    assert_array_equal(x, [1.0, 4.0, 9.0])
    assert "x[i] = x[i] * x[i]" in caught.value.__notes__[0]
    assert_array_equal(native(squares)(np.array([1.0, 2.0, 3.0]), -2, 1), [2.0, 4.0, 6.0])


@pytest.mark.parametrize("index", [3, -4, 2**62, -(2**63) + 1])
def test_index_out_of_range(index):
    with pytest.raises(IndexError):
        native(lambda x, i: x[i, 0] + x[i][0])(np.ones((3, 2)), index)


def assign_into(x, y):
    x[:] = y
    return np.sum(x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: np.sum(x + y),
        lambda x, y: x @ y,
        lambda x, y: np.sum(x[None, :] @ y[:, None]),
        lambda x, y: np.sum(x.reshape(len(y), 2)),
        lambda x, y: np.sum(x[:: len(y) - 2]),
        lambda x, y: np.sum(x) + np.sum(np.zeros(len(y) - 3)),
        lambda x, y: np.max(x[:0]),
        assign_into,
    ],
)
def test_shape_mismatch(function):
    with pytest.raises(ValueError):
        native(function)(np.ones(3), np.ones(2))


def test_allocation_that_cannot_be_met():
    with pytest.raises((MemoryError, ValueError)):
        native(lambda x, n: x * np.zeros((n, n))[0, 0])(1.0, 2**40)
    with pytest.raises(MemoryError):
        native(lambda x, n: x * np.zeros(n)[0])(1.0, 2**55)


def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)


def test_endless_recursion():
    with pytest.raises(RecursionError):
        native(power)(1.0, -1)
    assert native(power)(1.0, 500) == 500.0


def test_deep_recursion_stops_before_the_machine_stack_ends():
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10**8)
    try:
        with pytest.raises(RecursionError):
            native(power)(1.0, -1)
    finally:
        sys.setrecursionlimit(limit)


def factorial_times(x, n):
    product = 1
    for k in range(2, n + 1):
        product *= k
    return x * product


@pytest.mark.parametrize(
    "function", [factorial_times, lambda x, n: x * 7**n, lambda x, n: x * (n << 62), lambda x, n: x * int(1e18 * n)]
)
def test_integer_overflow(function):
    with pytest.raises(OverflowError, match="python"):
        native(function)(1.0, 30)
    assert native(function)(1.0, 1) == function(1.0, 1)
    assert ad.grad(function, backend="python")(1.0, 30) == function(1.0, 30)


def iterate(x, steps):
    for _ in range(steps):
        x = np.sin(x) * x
    return np.sum(x)


@pytest.mark.parametrize("x", [0.5, np.full(1000, 0.5)], ids=["scalars", "arrays"])
def test_tape_limit(monkeypatch, x):
    expected = native(iterate)(x, 3)
    monkeypatch.setenv("ADJOINT_TAPE_LIMIT", "1000000")
    with pytest.raises(MemoryError, match="ADJOINT_TAPE_LIMIT") as caught:
        native(iterate)(x, 10**9)
    assert "in iterate" in caught.value.__notes__[0]
    assert_array_equal(native(iterate)(x, 3), expected)


def spin(x, steps):
    count = 0
    while count != steps:
        count = (count + 1) % 1000
    return x * count


def test_ctrl_c():
    assert native(spin)(1.0, 5) == 5.0
    timer = threading.Timer(0.2, signal.raise_signal, (signal.SIGINT,))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            native(spin)(1.0, -1)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    assert native(spin)(1.0, 7) == 7.0


def holds_much(x, last):
    for _ in range(20):
        x = np.tanh(x @ x) + x[::-1]
    return x[last, 0]


def resident_megabytes():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's account of memory")
@pytest.mark.parametrize("last", [0, 1000], ids=["returning", "raising"])
def test_nothing_leaks(last):
    x, derivative = np.eye(64), native(holds_much)

    def run(times):
        for _ in range(times):
            try:
                derivative(x, last)
            except IndexError:
                assert last

    run(5)
    gc.collect()
    references, resident = sys.getrefcount(x), resident_megabytes()
    tracemalloc.start()
    run(100)
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sys.getrefcount(x) == references
    # One call holds 2 MB.
    assert held < 20_000 and resident_megabytes() - resident < 20


def test_results_outlive_later_calls():
    derivative = native(lambda x: np.sum(x * x))
    results = [derivative(np.full(1000, float(k)))[::2] for k in range(5)]
    assert_array_equal([result[-1] for result in results], [0.0, 2.0, 4.0, 6.0, 8.0])


def test_threads_that_switch_inside_native_code():
    inputs = [np.eye(32) * (1 + k / 10) for k in range(8)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: native(holds_much)(x, 0), inputs))
    for x, gradient in zip(inputs, found):
        assert_array_equal(gradient, native(holds_much)(x, 0))
    assert_allclose(found[0], ad.grad(holds_much, backend="python")(inputs[0], 0), atol=1e-9)


def test_read_only_argument():
    x = np.ones(3)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        native(squares)(x, 0, 3)
    assert_array_equal(native(squares)(x, 0, 0), np.zeros(3))


def update_and_use(x, i):
    old = x[i]
    x[i] = old + x[0]
    return old * x[1]


def test_update_whose_old_value_is_used_is_checked_first():
    with pytest.raises(IndexError):
        native(update_and_use)(np.ones(3), 2**40)
    assert_array_equal(native(update_and_use)(np.array([1.0, 2.0, 3.0]), 2), [0.0, 3.0, 2.0])


def test_recursion_as_deep_as_the_limit_allows():
    # The main thread has a stack of 2 MB on Windows.
    limit, depth = sys.getrecursionlimit(), 5_000 if sys.platform == "win32" else 10_000
    sys.setrecursionlimit(20_000)
    try:
        assert native(power)(1.0, depth) == depth
    finally:
        sys.setrecursionlimit(limit)


def test_endless_recursion_on_a_small_thread_stack():
    native(power)(1.0, 1)
    limit, size = sys.getrecursionlimit(), threading.stack_size(256 * 1024)
    sys.setrecursionlimit(10**8)
    try:
        with ThreadPoolExecutor(1) as pool, pytest.raises(RecursionError):
            pool.submit(native(power), 1.0, -1).result()
    finally:
        sys.setrecursionlimit(limit)
        threading.stack_size(size)


def test_strides_that_split_items_are_never_misread():
    records = np.zeros(3, [("z", complex), ("weight", float)])
    records["z"] = [1j, 2.0, 3 + 4j]
    np.testing.assert_allclose(native(lambda z: np.sum(np.abs(z) ** 2))(records["z"]), 2 * records["z"])


def test_the_signs_of_lanes_are_read_from_the_right_register():
    """With AVX-512, the constants of `log` fill the lower registers, so the indices are in the upper ones."""

    def f(x, k):
        total = 0.0
        for j in range(len(x) - 3, -1, -1):
            total += np.log(2 + x[max(j - k, 0)] ** 2)
        return total

    x = np.linspace(0.1, 1.0, 7)
    value, gradient = ad.value_and_grad(f, backend="native")(x, 5)
    assert value == pytest.approx(5 * np.log(2.01))
    np.testing.assert_allclose(gradient, [5 * 0.2 / 2.01, 0, 0, 0, 0, 0, 0])
