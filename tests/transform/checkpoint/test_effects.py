"""Running a trip again repeats no effect, and takes little memory."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from transform.oracles import POINT, assert_close, gradient

import adjoint as ad

pytestmark = pytest.mark.filterwarnings("error:this is taped without checkpoints")


def draws(x, rng, twin):
    u = x
    for i in ad.checkpointed(range(9), 2):
        print("trip", i)
        u = np.sin(u * rng.normal(size=6)) + x * twin.random() + np.random.randn(6)
        u = u * np.random.default_rng(i).random() + u[np.argmax(u)]
    return u @ u


def unknown_calls(x, rng, twin):
    u = x
    for i in ad.checkpointed(range(9), 2):
        print("trip", i)
        for _ in ad.checkpointed(range(i % 3), 1):
            u = np.sin(u * rng.random(6)) + x * float(random.random())
        twin.bytes(i)
    return u @ u


@pytest.mark.parametrize(("f", "backend"), [(draws, "native"), (draws, "python"), (unknown_calls, "python")])
def test_draws_are_replayed_and_prints_are_not(f, backend, capsys):
    def run(function, x):
        rng = np.random.default_rng(1)
        np.random.seed(2)
        random.seed(3)
        return function(x, rng, rng), (rng.random(), np.random.rand(), random.random())

    found, next_draws = run(ad.grad(f, backend=backend), POINT)
    assert capsys.readouterr().out == "".join(f"trip {i}\n" for i in range(9))
    assert next_draws == run(f, POINT)[1]
    assert_close(found, gradient(lambda x: run(f, x)[0], POINT))


def test_calls_known_only_at_run_time():
    def f(x):
        total = x[0]
        for i in ad.checkpointed(range(7), 2):
            total = float(getattr(np, "sin" if total < 0.6 else "cos".upper().lower())(total)) + x[i % 6] * total
            seen.append(i)
        return total

    seen = []
    found = ad.grad(f)(POINT)
    assert seen == list(range(7))
    assert_close(found, gradient(f, POINT))


def test_a_call_that_fills_an_array_is_taped():
    def f(x):
        rng, noise, u = np.random.default_rng(0), np.empty(6), x
        for _ in ad.checkpointed(range(5), 2):
            rng.standard_normal(out=noise)
            u = np.sin(u * noise)
        return u @ x

    with pytest.warns(RuntimeWarning, match="without checkpoints, because .* may change `noise`") as caught:
        assert_close(ad.grad(f)(POINT), gradient(f, POINT))
    assert caught[0].filename == __file__


def halves(u, steps):
    if steps == 1:
        return np.sin(u)
    return halves(ad.checkpoint(halves)(u, steps // 2), steps - steps // 2)


def test_a_recursive_call_is_taped():
    def f(x):
        return halves(x[0], 5)

    with pytest.warns(RuntimeWarning, match="calls itself"):
        assert_close(ad.grad(f, backend="python")(POINT), gradient(f, POINT))


def test_a_hidden_write_is_refused():
    scales = np.ones(6)
    hidden = memoryview(scales)
    refill = iter(lambda: np.copyto(scales, hidden[0] + 1), 1)

    def f(x):
        u = x
        for _ in ad.checkpointed(range(5), 2):
            u = np.sin(u * scales)
            next(refill)
        return u @ x

    with pytest.raises(ad.UnsupportedError, match="changed an array of a checkpointed loop"):
        ad.grad(f)(POINT)


def long_run(k, steps, mark):
    rng, u = np.random.default_rng(0), np.linspace(0.0, 1.0, 500)
    for _ in mark(range(steps)):
        u += k / steps * np.sin(u) * rng.random(500)
    return np.sum(u)


def deep(k, wrap):
    def block(u):
        for _ in range(30):
            u = np.sin(u) * k
        return u

    u = np.linspace(0.0, 1.0, 500)
    for _ in range(10):
        u = wrap(block)(u)
    return np.sum(u)


def unchanged(thing):
    return thing


@pytest.mark.parametrize(
    ("f", "args", "mark"), [(long_run, (1.1, 300), ad.checkpointed), (deep, (1.1,), ad.checkpoint)]
)
def test_the_tape_stays_within_a_limit_that_the_plain_one_breaks(f, args, mark, backend, monkeypatch):
    derivative = ad.grad(f, backend=backend)
    plain = derivative(*args, unchanged)
    monkeypatch.setenv("ADJOINT_TAPE_LIMIT", "600000")
    with pytest.raises(MemoryError):
        derivative(*args, unchanged)
    found = derivative(*args, mark)
    assert_allclose(found, plain, rtol=1e-12)
    assert_array_equal(derivative(*args, mark), found)
