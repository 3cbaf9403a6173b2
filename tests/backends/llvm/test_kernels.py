"""The native kernels of generic code: they agree with those in Python, and keep every count of references."""

import contextlib
import gc
import pickle
import subprocess
import sys

import numpy as np
import pytest

import adjoint as ad

MATRIX = np.arange(1.0, 13.0).reshape(3, 4)
INDICES, MASK, NUMBER = np.array([2, 0, 2]), np.array([True, False, True, True]), 0.123


class Body:
    def __init__(self, mass):
        self.mass = mass

    @property
    def weight(self):
        return 9.8 * self.mass

    def __add__(self, other):
        return Body(self.mass + other.mass)


def numbers(x):
    total = Body(x[0]) + Body(float(x[1]) ** 2)
    return max(total.weight, NUMBER) / (1 + x[2]) - np.hypot(x[3], NUMBER) * sum(k * item for k, item in enumerate(x))


def broadcasts(x):
    y = np.sin(MATRIX * x) / x[::-1] + INDICES[:, None] * x[0]
    y *= y[::-1]
    y[1:] -= np.maximum(x, 0.5)
    return y.sum() + np.sum(np.less(x, 1) * x) + (x[:0] * 2).sum() + np.asarray(x[1]) * x[2]


def gathers(x):
    y = np.zeros((3, 4), order="F")
    y[INDICES, 1] = x[INDICES]
    y[0, MASK] = x[3]
    y[2] = np.array([x[0], NUMBER, 1, x[1] * x[2]])
    y[2, 2] = NUMBER
    return np.sum(y[:, MASK] ** 2) + x[np.array(1)] + np.concatenate([x, x[MASK]])[-1] + x[x > 9].sum()


def products(x):
    square = np.outer(x, x)[::-1].T
    return (MATRIX @ square @ x) @ x[1:] + np.dot(x[1:], MATRIX).dot(square)[2] + (square @ MATRIX.T).max()


def complex_numbers(x):
    z = np.exp(1j * x)[INDICES] * x[:3]
    return np.abs(np.cumsum(z)).sum()


def errors(x):
    attempts = (
        lambda: x + MATRIX.T, lambda: x @ MATRIX, lambda: x[INDICES + 5], lambda: x[7], lambda: float(x[0]) / 0,
        lambda: x.__setitem__(MASK, x), lambda: Body(x[0]).missing, lambda: Body(), lambda: np.array([x[0], x]),
    )  # fmt: skip
    for attempt in attempts:
        with contextlib.suppress(ValueError, IndexError, ZeroDivisionError, AttributeError, TypeError):
            x = attempt()
    return x @ x


def many_temporaries(x):
    """Enough for the table of numbers to be rebuilt, the edges to grow, and dead arrays to be let go."""
    kept, wide = [], np.tile(x, 500)
    for k in range(6000):
        kept += [x[k % 4] * k] * (k % 100 == 0)
        wide = wide * 1.001 if k < 100 else wide
    return sum(kept) + wide.sum()


PROGRAMS = numbers, broadcasts, gathers, products, complex_numbers, errors, many_temporaries
START = np.array([0.3, 0.7, 1.1, 0.4])


def derivatives(program):
    value, gradient = ad.value_and_grad(program, backend="generic")(START.copy())
    return [value, *gradient, ad.jvp(program, (START.copy(),), (np.arange(4.0),), backend="generic")[1]]


WITH_PYTHON_KERNELS = """
import pickle, runpy, sys
from adjoint.backends.llvm.kernels import loading
loading.load = lambda: None
module = runpy.run_path(sys.argv[1])
pickle.dump([module["derivatives"](program) for program in module["PROGRAMS"]], sys.stdout.buffer)
"""


def test_the_python_kernels_give_the_same():
    done = subprocess.run([sys.executable, "-c", WITH_PYTHON_KERNELS, __file__], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    for program, expected in zip(PROGRAMS, pickle.loads(done.stdout), strict=True):
        np.testing.assert_allclose(derivatives(program), expected, rtol=1e-12, err_msg=program.__name__)


@pytest.mark.parametrize("program", PROGRAMS[:-1])
def test_against_differences(program):
    ad.check_grads(program, (START,), backend="generic")


@pytest.mark.parametrize("program", PROGRAMS)
def test_no_reference_is_leaked_or_lost(program):
    watched = MATRIX, INDICES, MASK, NUMBER, Body, Body.weight, np.dtype(complex), ..., NotImplemented

    def counts(runs):
        for _ in range(runs):
            gradient(START.copy())
        gc.collect()
        return np.array([sys.getallocatedblocks(), *map(sys.getrefcount, watched)])

    gradient, runs = ad.grad(program, backend="generic"), 3 if program is many_temporaries else 100
    counts(runs)
    before, after = counts(1), counts(runs)
    assert (after - before)[1:].tolist() == [0] * len(watched)
    # Caches of free objects come and go, but a leak is at least one block for each run.
    assert (after - before)[0] < 60
