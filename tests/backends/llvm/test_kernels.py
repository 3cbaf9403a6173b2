"""The native kernels of generic code: they agree with those in Python, and keep every count of references."""

import cmath
import contextlib
import gc
import math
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


def complex_scalars(x):
    z, w = complex(x[0], x[1]), np.complex128(-1.5 + 0.2j) * x[2]
    total = z * w / (1 + z) - w**3 + z**-2 + z**w + 2.0**z + (-float(x[3])) ** 0.5 + cmath.sqrt(-x[0]) + (+z) * 3
    for function in (cmath.exp, cmath.log, cmath.sin, cmath.cosh, cmath.asin, cmath.acosh, cmath.tan, cmath.log10):
        total += function(z) * np.conj(w) + function(x[1]) * NUMBER
    return abs(total) + total.real * w.imag + np.arctanh(w).imag + np.sign(z).real + abs(0j * z + (0j * z) ** 2.0) ** 2


def complex_arrays(x):
    z = np.exp(1j * x) * MATRIX.T[:, ::-1].T + INDICES[:, None]
    z[0] *= z[1] / (2 + x)
    z[1, 2], z[2, 0], z[2, 1] = x[0], z[0, 0] * z[1, 1], 1j
    z[1, :2], z[:2, 3] = x[2:], z[2, 2]
    z.real[0, 1] = x[3]
    z[INDICES[:2], 2] = z[1:, 3]
    z += x
    square = np.sqrt(z[:, :3]) @ np.conj(z[:, 1:]).T
    return np.abs(square).sum() + (z[0, 1] * z[1, 2]).imag + np.sum(np.sinh(z / 9) ** 2).real + np.abs(z[:0]).sum()


def single_precision(x):
    u = x.astype(np.float32)
    v = np.sin(u) * 0.5 + np.maximum(u, 0.7) + MATRIX.astype(np.float32) / (1 + u)
    v[0] *= u[::-1]
    v[1, 1], v[2, :2], v[1, 2:] = x[0], u[2:], u[0]
    v[2] -= x
    return float(v[1, 1] * v[0, 2] ** 2 - abs(-v[2, 3])) + np.sum(v * x) + math.exp(u[1]) + (u[2] * INDICES).sum()


def errors(x):
    attempts = (
        lambda: x + MATRIX.T, lambda: x @ MATRIX, lambda: x[INDICES + 5], lambda: x[7], lambda: float(x[0]) / 0,
        lambda: x.__setitem__(MASK, x), lambda: Body(x[0]).missing, lambda: Body(), lambda: np.array([x[0], x]),
        lambda: complex(x[0], 1) / 0j, lambda: 1j * x + MATRIX.T, lambda: x.__iadd__(1j * x), lambda: (1j * x)[9],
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


SMOOTH = numbers, broadcasts, gathers, products, complex_numbers, complex_scalars, complex_arrays, errors
PROGRAMS = *SMOOTH, single_precision, many_temporaries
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
        rtol = 1e-6 if program is single_precision else 1e-12
        np.testing.assert_allclose(derivatives(program), expected, rtol=rtol, err_msg=program.__name__)


@pytest.mark.parametrize("program", SMOOTH)
def test_against_differences(program):
    ad.check_grads(program, (START,), backend="generic")


@pytest.mark.parametrize("program", PROGRAMS)
def test_no_reference_is_leaked_or_lost(program):
    watched = MATRIX, INDICES, MASK, NUMBER, Body, Body.weight, np.dtype(complex), ..., NotImplemented

    def counts(runs):
        for _ in range(runs):
            gradient(START.copy())
        gc.collect()
        # The cache of attributes keeps the names that were looked up, and a free-threaded build frees some things late.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        gc.collect()
        return np.array([sys.getallocatedblocks(), *map(sys.getrefcount, watched)])

    gradient, runs = ad.grad(program, backend="generic"), 3 if program is many_temporaries else 100
    counts(runs)
    before, after = counts(1), counts(runs)
    assert (after - before)[1:].tolist() == [0] * len(watched)
    # Caches of free objects come and go, but a leak is at least one block for each run.
    assert (after - before)[0] < 60
