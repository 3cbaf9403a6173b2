"""`prange` loops give right derivatives, the same bits on any number of threads, and are split where they may be."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from passes.threads import programs

import adjoint as ad
from adjoint.runtime import threads

X, V = np.random.default_rng(0).normal(size=(2, 96))
W = np.random.default_rng(1).normal(size=(96, 96))


def on_threads(call):
    """A result, which the number of threads must not change, and how many loops were split for it."""
    ad.set_num_threads(1)
    before = threads.split_count.value
    result = np.asarray(call())
    splits = threads.split_count.value - before
    for count in (2, 3, 8):
        ad.set_num_threads(count)
        assert np.asarray(call()).tobytes() == result.tobytes()
    return result, splits


def slope(f, step=1e-6):
    """Along V, by central differences."""
    return (f(X + step * V) - f(X - step * V)) / (2 * step)


def name(program):
    return program.__name__


@pytest.mark.parametrize("program", programs.INDEPENDENT + programs.DEPENDENT, ids=name)
def test_gradient(program):
    derivative = ad.grad(program, backend="native")
    gradient, splits = on_threads(lambda: derivative(X, W))
    assert_allclose(gradient @ V, slope(lambda x: program(x, W)), rtol=1e-4)
    assert_allclose(gradient, ad.grad(program, backend="python")(X, W), rtol=1e-8, atol=1e-12 * abs(gradient).max())
    # The sweep of a plain sum needs no loop before it.
    assert splits >= 2 - (program is programs.plain_sum) if program in programs.INDEPENDENT else splits == 0


SAMPLE = [programs.pairs, programs.rows, programs.ensemble]


@pytest.mark.parametrize("program", SAMPLE, ids=name)
def test_forward_mode(program):
    f = lambda x: program(x, W)
    tangent, splits = on_threads(lambda: ad.jvp(f, (X,), (V,), backend="native")[1])
    assert_allclose(tangent, slope(f), rtol=1e-5)
    assert splits == 1


@pytest.mark.parametrize("program", SAMPLE, ids=name)
def test_pullback_called_again_and_again(program):
    f = lambda x: program(x, W)
    _, pullback = ad.vjp(f, X, backend="native")
    gradient, splits = on_threads(lambda: pullback(2.0)[0])
    assert_allclose(gradient @ V, 2 * slope(f), rtol=1e-5)
    assert splits == 1


@pytest.mark.parametrize("outer", ["forward", "reverse"])
def test_second_derivatives(outer):
    def gradient(x):
        return ad.grad(programs.ragged)(x, W)

    if outer == "forward":
        product, splits = on_threads(lambda: ad.jvp(gradient, (X,), (V,), backend="native")[1])
    else:
        product, splits = on_threads(lambda: ad.grad(lambda x: gradient(x) @ V, backend="native")(X))
    assert_allclose(product, slope(gradient, 1e-8), rtol=1e-4, atol=1e-5 * abs(product).max())
    assert splits >= 2


def strided(x, start, stop, step):
    s = 0.0
    for i in ad.prange(start, stop, step):
        a = x[i % 96]
        for _ in range(60 + i % 5):
            a = np.sin(a) + 0.1
        s += a * x[i % 96]
    return s * s


def test_any_bounds():
    native, python = ad.grad(strided, backend="native"), ad.grad(strided, backend="python")
    counted = [(3, 3 + trips, 1) for trips in (0, 1, 2, 3, 30, 31, 32, 47, 62, 63)]
    for bounds in [*counted, (9, 2, 1), (100, -101, -3), (-5, 200, 7), (2**62, 2**62 + 40, 1)]:
        assert_allclose(on_threads(lambda: native(X, *bounds))[0], python(X, *bounds), rtol=1e-10)


def shift(source, target):
    for i in ad.prange(len(source)):
        target[i] = programs.slow(source[i])


def shifted(x, first, second):
    y = np.concatenate([x, x])
    shift(y[first : first + 96], y[second : second + 96])
    return np.sum(y * y)


@pytest.mark.parametrize("first, second, expected", [(0, 96, 2), (96, 0, 2), (0, 95, 0), (1, 0, 0)])
def test_overlap_is_settled_by_each_call(first, second, expected):
    gradient, splits = on_threads(lambda: ad.grad(shifted, backend="native")(X, first, second))
    assert_allclose(gradient @ V, slope(lambda x: shifted(x, first, second)), rtol=1e-5)
    assert splits == expected


def blocks(x, y, start, stop, step, a, b, c, m, d, e, n):
    for i in ad.prange(start, stop, step):
        t = x * i
        for _ in range(100):
            t = np.sin(t) + 0.1
        for j in range(m - 1, -1, -1):
            y[a * i + b * j + c] = t + j
        y[e + i * d : d * i + n + e] *= t
    return x


def test_a_loop_is_split_only_if_no_two_trips_meet():
    """A race need not show in a result, so this lists the elements that each trip touches."""
    rng, derivative, places, splits = (
        np.random.default_rng(2),
        ad.value_and_grad(blocks, backend="native"),
        range(200),
        0,
    )
    for _ in range(1500):
        start, step, (a, b, d, shift), (m, n) = (
            rng.integers(-3, 6),
            rng.choice([-1, 1, 2]),
            rng.integers(-4, 5, 4),
            rng.integers(0, 4, 2),
        )
        c, d = rng.choice([0, 3, 60, -3]), d if rng.random() < 0.2 else a
        bounds, e = (start, start + 5 * step, step), c + shift // 2
        trips = [
            {places[a * i + b * j + c] for j in range(m)} | {*places[e + i * d : d * i + n + e]} for i in range(*bounds)
        ]
        before = threads.split_count.value
        derivative(0.5, np.ones(200), *map(int, (*bounds, a, b, c, m, d, e, n)))
        if threads.split_count.value > before:
            splits += 1
            assert sum(map(len, trips)) == len(set().union(*trips))
    assert splits > 100


def spread(x, y, start, stop, step, a, c):
    for i in ad.prange(start, stop, step):
        t = x * i
        for _ in range(300):
            t = np.sin(t) + 0.001 * i
        for j in range(3):
            if a * i + c + j < y.shape[1]:
                y[j % 2, a * i + c + j] += t + j
    return x


@pytest.mark.parametrize("layout", [lambda y: y[:2], lambda y: y[::-2, ::-1], lambda y: y.reshape(-1, 4).T[:2]])
def test_chunks_that_add_to_neighbouring_elements(layout):
    native, python = (ad.value_and_grad(spread, backend=backend) for backend in ("native", "python"))
    for settings in (0, 70, 1, 1, 0), (70, 0, -2, 1, 40), (0, 40, 1, -2, 85), (-20, 20, 1, 1, 0), (0, 9, 1, 0, 5):

        def run(derivative):
            memory = np.ones((4, 90))
            derivative(0.5, layout(memory), *settings)
            return memory

        found, splits = on_threads(lambda: run(native))
        assert_allclose(found, run(python))
        assert splits == 1


def test_rows_that_share_memory():
    def f(x, out):
        for i in ad.prange(len(x)):
            out[i, 1] = programs.slow(out[i, 0] * 0.5 + x[i])
        return x[0]

    def run(call):
        memory = np.zeros(97)
        call(X, np.lib.stride_tricks.as_strided(memory, (96, 2), (8, 8)))
        return memory

    found, splits = on_threads(lambda: run(ad.value_and_grad(f, backend="native")))
    assert_allclose(found, run(f))
    assert splits == 0


def test_numba_prange():
    numba = pytest.importorskip("numba")

    @numba.njit(parallel=True)
    def f(x):
        s = 0.0
        for i in numba.prange(len(x)):
            s += np.sum(np.sin(x * x[i]))
        return s * s

    gradient, splits = on_threads(lambda: ad.grad(f, backend="native")(X))
    assert_allclose(gradient @ V, slope(f.py_func), rtol=1e-5)
    assert splits == 2


def test_it_is_a_range_in_every_other_way(backend):
    def f(x, flag):
        items = ad.prange(1, 7, 2) if flag else range(3)
        return sum(x[i] * k for k, i in enumerate(reversed(items))) * len(items) * items[1] + items.stop

    assert ad.prange(1, 7, 2) == range(1, 7, 2)
    for flag in (True, False):
        assert_allclose(ad.grad(f, backend=backend)(X, flag) @ V, slope(lambda x: f(x, flag)), rtol=1e-6)


def test_second_derivative_with_one_slice_taken_at_two_depths(backend):
    def f(x):
        out = np.zeros((12, 8))
        for i in ad.prange(1, 12):
            k = x[:][i - 1]
            for j in range(1, 8):
                out[i, j] = k * np.tanh(x[:][j - 1])
        return np.sum(out * out)

    def gradient(x):
        squares, waves = np.zeros(96), np.zeros(96)
        squares[:11], waves[:7] = x[:11], np.tanh(x[:7])
        return 2 * squares * (waves @ waves) + 2 * waves * (1 - waves**2) * (squares @ squares)

    found = ad.grad(lambda x: ad.grad(f)(x) @ V, backend=backend)(X)
    assert_allclose(found, slope(gradient), atol=1e-6)
    assert_allclose(ad.grad(f, backend=backend)(X), gradient(X), atol=1e-12)


@pytest.mark.parametrize(
    ("program", "backend", "note"),
    [
        (programs.total, "native", "threads: this loop is split"),
        (programs.total, "python", "one thread: only the native back end"),
        (programs.recurrence, "native", "one thread: this loop runs in order, because a trip uses a value"),
        (programs.neighbours, "native", "one thread: this loop runs in order, because one trip may write"),
        (programs.scattered, "native", "one thread: this loop runs in order, because one trip may write"),
        (programs.leaving, "native", "one thread: this loop runs in order, because it may end early"),
        (programs.drawing, "native", "one thread: this loop runs in order, because it"),
        (programs.nested, "native", "because it is part of another `prange` loop"),
    ],
)
def test_explain_says_which_loops_run_on_one_thread(program, backend, note):
    lines = ad.grad(program, backend=backend).explain(X, W).lines
    assert any(note in found and "prange" in line.position.text for line in lines for found in line.notes)
