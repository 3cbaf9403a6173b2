"""Vector loops, joined sweeps and speculation give what plain Python gives."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from passes.loops import loop_programs

import adjoint as ad
from adjoint.backends.llvm import jit, run
from adjoint.driver import pipeline
from adjoint.passes.loops import versioning


def check(program, derivative, x, a):
    rng = np.random.default_rng(1)
    d_x, d_a = rng.normal(size=x.shape), rng.normal(size=a.shape)
    exact = program(x + 1e-30j * d_x, a + 1e-30j * d_a)
    value, gradient = derivative(x, a)
    assert_allclose(value, exact.real, rtol=1e-11, atol=1e-13)
    assert_allclose(np.sum(gradient[0] * d_x) + np.sum(gradient[1] * d_a), exact.imag * 1e30, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("program", loop_programs.PROGRAMS)
def test_gradient_for_lengths_around_the_width_of_a_vector(program, backend):
    derivative, rng = ad.value_and_grad(program, (0, 1), backend=backend), np.random.default_rng(0)
    for rows, columns in (7, 8), (8, 13), (9, 7), (19, 18), (34, 11):
        check(program, derivative, rng.uniform(-1, 1, rows), rng.uniform(-1, 1, (rows, columns)))


@pytest.mark.parametrize("program", [loop_programs.stencil, loop_programs.relaxation, loop_programs.scratch])
def test_strided_arguments_and_wider_vectors(program, monkeypatch):
    monkeypatch.setattr(jit, "vector_bytes", lambda: 64)
    rng = np.random.default_rng(0)
    x, a = rng.uniform(-1, 1, 42)[::-2], rng.uniform(-1, 1, (17, 21)).T
    check(program, ad.value_and_grad(program, (0, 1), backend="native"), x, a)


@pytest.mark.parametrize("program", [loop_programs.stencil, loop_programs.carried_values, loop_programs.paths])
def test_loops_do_run_on_vectors(program):
    entry = ad.grad(program, (0, 1)).program(np.ones(9), np.ones((9, 9)))
    assert "fmul <4 x double>" in run.llvm_text(*pipeline.for_native(*entry)).replace("<8 x", "<4 x")


def test_the_first_error_is_raised_whichever_lane_meets_it():
    derivative, x = ad.grad(loop_programs.checked, backend="native"), np.ones(16)
    assert_allclose(derivative(x), np.full(16, 1.5 * math.e))
    x[5], x[6] = 1000.0, -1.0
    with pytest.raises(OverflowError, match="math range error"):
        derivative(x)


def relaxes_in_place(x, out, sums):
    total = 0.0
    for i in range(1, len(x) - 1):
        out[i] = 0.5 * out[i] + x[i - 1]
        sums[i - 1] += x[i]
        sums[i + 1] += math.exp(x[i]) / math.sqrt(x[i + 1])
        total += math.log(x[i])
    return total + out[3] * sums[4]


def test_a_vector_loop_with_effects_stops_before_a_failing_trip():
    derivative, x = ad.grad(relaxes_in_place, backend="native"), np.linspace(0.5, 2, 23)
    entry = derivative.program(x, np.ones(23), np.ones(23))
    assert "@llvm.sqrt.v" in run.llvm_text(*pipeline.for_native(*entry))
    steps = [[relaxes_in_place(x + h * e, np.ones(23), np.ones(23)) for h in (1e-6, -1e-6)] for e in np.eye(23)]
    assert_allclose(derivative(x, np.ones(23), np.ones(23)), np.subtract(*np.transpose(steps)) / 2e-6, atol=1e-7)
    for place in 1, 2, 5, 8, 9, 16, 21:
        for value, error in (-1.0, ValueError), (1000.0, OverflowError):
            bad, ours, theirs = np.where(np.arange(23) == place, value, x), np.ones((2, 23)), np.ones((2, 23))
            with pytest.raises(error):
                relaxes_in_place(bad, *theirs)
            with pytest.raises(error):
                derivative(bad, ours[0], ours[1])
            assert_allclose(ours, theirs, rtol=1e-14)


def test_so_does_one_that_counts_as_outer(monkeypatch):
    """A loop does so if it makes arrays, even with no loop inside it."""

    def logarithms(x, out):
        for i in range(len(x)):
            out[i] = math.log(x[i])
        return x[0] * x[1]

    is_plain = versioning.is_plain
    monkeypatch.setattr(versioning, "is_plain", lambda op, *allowed: bool(allowed) and is_plain(op, *allowed))
    x, out = np.where(np.arange(40) == 19, -1.0, 2.0), np.zeros(40)
    with pytest.raises(ValueError):
        ad.grad(logarithms, backend="native")(x, out)
    assert_allclose(out, math.log(2.0) * (np.arange(40) < 19))


def last_above(x):
    kept = np.zeros(2)
    for j in range(2):
        for i in range(len(x) - 1, -1, -1):
            if i > 5:
                kept[j] = np.log(2 + x[i] ** 2)
    return np.sum(kept)


def test_a_masked_store_to_one_element_keeps_that_of_an_earlier_lane(monkeypatch):
    monkeypatch.setattr(versioning, "GAIN", math.inf)
    derivative = ad.value_and_grad(last_above, backend="native")
    for length in 12, 17, 23:
        value, gradient = derivative(x := np.linspace(1, 2, length))
        assert_allclose(value, last_above(x), rtol=1e-13)
        assert_allclose(gradient, np.eye(length)[6] * 4 * x / (2 + x * x), rtol=1e-13)


def test_what_follows_a_joined_loop_does_not_overtake_its_checks(backend):
    def sum_of_squares(x):
        total = 0.0
        for i in range(len(x)):
            if x[i] < 0:
                raise ValueError("negative")
            total += x[i] * x[i]
        return total

    def fails_later(x):
        return sum_of_squares(x) + x[99]

    def never_ends(x):
        total, value, doublings = sum_of_squares(x), x[3], 0
        while value < 100.0:
            value, doublings = 2 * value, doublings + 1
        return total * doublings

    x = np.ones(20)
    assert_array_equal(ad.grad(never_ends, backend=backend)(x), 14 * x)
    with pytest.raises(IndexError, match="index 99"):
        ad.grad(fails_later, backend=backend)(x)
    x[3] = -1.0
    for f in fails_later, never_ends:
        with pytest.raises(ValueError, match="negative"):
            ad.grad(f, backend=backend)(x)


def test_an_index_out_of_range_is_reported_as_such():
    def f(x, n):
        total = 0.0
        for i in range(n):
            total += x[i] * x[i]
        return total

    with pytest.raises(IndexError, match="index 20 is out of bounds"):
        ad.grad(f, backend="native")(np.ones(20), 24)


def test_strong_zeros_hold_when_plain_products_meet_them(backend):
    def f(x, weights):
        return np.sum(weights * np.sqrt(x))

    x, weights = np.arange(12.0) ** 2, np.arange(12.0)
    assert_array_equal(ad.grad(f, backend=backend)(x, weights), [0.0, *[0.5] * 11])


def test_a_spurious_nan_decides_no_branch(backend):
    def f(x, weights):
        slope = ad.grad(lambda y: np.sum(weights * np.sqrt(y)))(x)
        return 1.0 if slope[0] == 0.0 else 2.0

    assert ad.differentiable(f, backend=backend)(np.arange(12.0), np.arange(12.0)) == 1.0


def test_effects_are_not_repeated_for_the_sake_of_a_strong_zero(backend):
    def f(x, weights, calls):
        calls[0] += 1
        return np.sum(weights * np.sqrt(x))

    calls = np.zeros(1, int)
    assert ad.grad(f, backend=backend)(np.arange(12.0), np.arange(12.0), calls)[0] == 0.0
    assert calls[0] == 1


def test_a_recurrence_that_rounds_on_purpose_keeps_its_order(backend, monkeypatch):
    def f(x, shift):
        u, v = x.copy(), x.copy()
        for i in range(1, len(x)):
            u[i] = u[i - 1] + 1.5 * 2.0**52 - 1.5 * 2.0**52 + np.exp(x[i])
            v[i] = v[i - 1] + shift - shift + np.exp(x[i])
        return u + v

    monkeypatch.setattr(versioning, "GAIN", math.inf)
    x, shift = np.linspace(0.1, 1, 19), 1.5 * 2.0**52
    assert_allclose(ad.jvp(f, (x, shift), (x, 0.0), backend=backend)[0], f(x, shift), rtol=1e-14)


def test_short_axes_are_compiled_for_again():
    def f(y, steps):
        for _ in range(steps):
            y = y * y[::-1]
        return np.sum(y)

    derivative = ad.grad(f, backend="native")
    for size in 2, 3, 9, 2, 12:
        y = np.arange(1.0, size + 1)
        assert_array_equal(derivative(y, 1), 2 * y[::-1])


def test_small_results_that_are_one_array_stay_one(backend):
    def f(x, steps):
        new, old = x * 2.0, x * 3.0
        for i in range(steps):
            new = new * x
            old = new if i % 2 else old
        return new, old

    new, old = ad.differentiable(f, backend=backend)(np.array([1.0, 2.0]), 2)
    new[1] += 1.0
    assert_array_equal(old, [2.0, 17.0])
