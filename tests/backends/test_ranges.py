"""Ranges and slices with bounds at the limits of 64 bits behave as in CPython, in both back ends and both sweeps."""

import itertools
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint as ad

MAX, MIN = sys.maxsize, -sys.maxsize - 1
ENDS = MIN, MIN + 1, MIN + 3, -(2**62), -5, 0, 2, 2**62 + 1, MAX - 3, MAX
STEPS = 1, -1, 2, -3, 2**62, -(2**62), MAX, -MAX, MIN
RANGES = list(itertools.product(ENDS, ENDS, STEPS))
X = np.array([0.3, 0.7, 1.1, 1.9])

pytestmark = pytest.mark.parametrize("backend", ["python", "native"])


def outcome(function, *args):
    try:
        return function(*args)
    except (OverflowError, IndexError) as error:
        return type(error)


def check(function, backend, cases, forward=False):
    """Compare the value, or the class of the error, with plain Python's, and the gradient with a complex step."""
    derivative = ad.value_and_grad(function, backend=backend)
    tangent = ad.jacobian(function, mode="forward", backend=backend)
    for case in cases:
        expected, found = outcome(function, X, *case), outcome(derivative, X, *case)
        if isinstance(expected, type) or isinstance(found, type):
            assert found is expected, case
            continue
        gradient = [np.imag(function(X + 1e-30j * unit, *case)) * 1e30 for unit in np.eye(len(X))]
        assert found[0] == pytest.approx(expected), case
        assert np.allclose(found[1], gradient, rtol=1e-9, atol=0), case
        if forward:
            assert_allclose(tangent(X, *case), gradient, err_msg=str(case))


def short(cases):
    return [case for case in cases if not range(*case)[9:]]


def reversible(cases):
    """A sweep stops one index before the start, and negates the step. Native code needs both to fit in 64 bits."""
    return [(start, stop, step) for start, stop, step in cases if start != (MIN if step > 0 else MAX) and step != MIN]


def fold(x, numbers):
    total = x[0]
    for i in numbers:
        total = np.sin(total) * x[i % 4] + i % 7
    return total


def fold_some(x, numbers):
    total, count = x[0], 0
    for i in numbers:
        total = np.sin(total) * x[i % 4] + i % 7
        count += 1
        if count == 5:
            break
    return total


def zipped(x, numbers):
    total = x[0]
    for i, value in zip(numbers, x):
        total = total * value + i % 7
    return total


def test_loops(backend):
    cases = short(RANGES) if backend == "python" else reversible(short(RANGES))
    check(lambda x, a, b, c: fold(x, range(a, b, c)), backend, cases, forward=True)


@pytest.mark.parametrize("step", [1, -1, 3])
def test_loops_with_a_constant_step(backend, step):
    cases = [case[:2] for case in reversible(short((a, b, step) for a in ENDS for b in ENDS))]
    check(lambda x, a, b: fold(x, range(a, b, step)), backend, cases)


def test_loops_that_break(backend):
    cases = RANGES if backend == "python" else reversible(RANGES)
    check(lambda x, a, b, c: fold_some(x, range(a, b, c)), backend, cases)


def test_a_sweep_that_cannot_be_bounded_is_right_or_raises(backend):
    def function(x, a, b, c):
        return fold_some(x, range(a, b, c))

    derivative = ad.grad(function, backend=backend)
    for case in sorted(set(RANGES) - set(reversible(RANGES))):
        if (found := outcome(derivative, X, *case)) is not OverflowError:
            assert_allclose(found, [function(X + 1e-30j * unit, *case).imag * 1e30 for unit in np.eye(4)])


def test_checkpointed_loops(backend):
    def function(x, a, b, c):
        total = x[0]
        for i in ad.checkpointed(range(a, b, c), 2):
            total = np.sin(total) * x[i % 4] + i % 7
        return total

    check(function, backend, reversible(short(RANGES)))


def test_checkpointed_loops_that_end_early(backend):
    def function(x, n):
        total = x[0]
        for i, value in ad.checkpointed(zip(range(-5, n), x)):
            total = total * value + i
        try:
            return total * len(range(-5, n))
        except OverflowError:
            return total

    check(function, backend, [(MAX,), (MAX - 5,), (MIN,)])


def test_zip_enumerate_and_reversed(backend):
    def function(x, a, b, c):
        total = zipped(x, range(a, b, c)) * zipped(x, reversed(range(a, b, c)))
        for k, i in enumerate(range(a, b, c)):
            if k == 3:
                break
            total += x[k] * (i % 5)
        return total

    check(function, backend, RANGES)


def test_iterators_and_generators(backend):
    def residues(numbers):
        for i in numbers:
            yield i % 7

    def function(x, a, b, c):
        first, second = iter(range(a, b, c)), residues(range(a, b, c))
        return x[0] * (next(first, 1) % 5) + x[1] * (next(first, 2) % 5) + x[2] * next(second, 3) * next(second, 4)

    check(function, backend, RANGES)


def test_len_truth_and_membership(backend):
    check(lambda x, a, b, c: x[0] * (len(range(a, b, c)) % 1009), backend, RANGES)
    check(lambda x, a, b, c: x[0] * bool(range(a, b, c)) + x[1] * (MAX - 1 in range(a, b, c)), backend, RANGES)


def test_subscripts(backend):
    cases = [(*case, index) for case in RANGES for index in (0, 2, -1, -3, MAX, MIN)][::5]
    check(lambda x, a, b, c, k: x[0] * (range(a, b, c)[k] % 1009), backend, cases)


def test_slices_of_ranges(backend):
    check(lambda x, a, b, c: x[0] * len(range(a, b, c)[1:3]), backend, RANGES)


def test_slices_of_arrays(backend):
    def function(x, a, b, c):
        part = x[a:b:c]
        return x[0] + (len(part) * part[0] * part[-1] ** 2 if len(part) else 0.0)

    check(function, backend, RANGES[::2])


def test_slices_of_lists(backend):
    def function(x, a, b, c):
        part = [value for value in x][a:b:c]
        return x[0] + (len(part) * part[0] if part else 0.0)

    check(function, backend, RANGES[::2])


def test_an_empty_loop_has_an_empty_sweep(backend):
    """The loop passes rewrite this one, and its counter is computed from its index."""

    def function(x, n):
        total, count = x[0] ** 2, 0
        for i in range(2, n):
            total += x[i] ** 3
            count += 2
        for i in ad.prange(1, n):
            total += x[i] ** 2
        return total + count * x[1]

    check(function, backend, [(MIN,), (MIN + 1,), (MIN + 2,), (4,)])
    product = ad.grad(lambda x, n: ad.grad(function)(x, n)[0], backend=backend)
    assert_allclose(product(X, MIN), [2, 0, 0, 0])


def test_constant_bounds(backend):
    def function(x, n):
        low, high = -(2**63), 2**63 - 1
        total = zipped(x, range(-5, high)) + zipped(x, reversed(range(low, high, 3))) + zipped(x, range(10**30))
        total += fold(x, range(high - n, high)) + fold(x, range(low, low + n)) + fold(x, range(n, high, 2**62))
        total += fold(x, range(n, low)) + fold(x, range(high, n, low)) + fold(x, range(high - 20, high))
        total += fold_some(x, range(high, n, -1)) + fold_some(x, range(10**30))
        return total + np.sum(x[-(10**30) : 10**30] ** 2) + np.sum(x[n :: 10**30])

    check(function, backend, [(0,), (3,)])
