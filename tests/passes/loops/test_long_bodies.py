"""The loop passes do work in proportion to the length of a body, and do not recurse along it."""

import cProfile
import pstats

import numpy as np
import pytest
from fuzz.program_checks import load
from numpy.testing import assert_allclose

import adjoint as ad
from adjoint.backends.llvm import jit


def recurrence(count):
    yield "a, b = 0.1, 0.2\n for i in range(len(x)):"
    yield from (f" a, b = b + {(k + 1) / 1e6} * a * x[i], a - 0.001 * b * b" for k in range(count))
    yield "return a + b"


def parallel_sums(count):
    yield " = ".join(f"s{k}" for k in range(count)) + " = 0.0\n for i in ad.prange(len(x)):"
    yield from (f" s{k} += (x[i] + {k}) ** 2" for k in range(count))
    yield "return " + " + ".join(f"s{k}" for k in range(count))


def moving_index(count):
    yield "total = 0.0\n for i in range(len(x)):\n  at = i"
    yield from (f" at = {'len(x) - at' if k % 2 else 'len(x) - 1 - at'}" for k in range(count))
    yield f" total += x[at - {count // 2}] ** 2\n return total"


def written(lines, folder):
    return load("import adjoint as ad\ndef program(x):\n " + "\n ".join(lines) + "\n", folder)


class Emitted(BaseException):
    """Ends a compilation before LLVM takes its time."""


def calls_from_loop_passes(program):
    profile = cProfile.Profile()
    with pytest.raises(Emitted):
        profile.runcall(ad.value_and_grad(program, backend="native"), np.ones(40))
    callers = (caller for *_, callers in pstats.Stats(profile).stats.values() for caller in callers.items())
    return sum(n for (file, *_), (n, *_) in callers if "passes/loops" in file or "passes/threads" in file)


@pytest.mark.parametrize("body", [recurrence, parallel_sums])
def test_work_is_linear(body, tmp_path, monkeypatch):
    def stop(*args):
        raise Emitted

    monkeypatch.setattr(jit, "object_code", stop)
    short, long = (calls_from_loop_passes(written(body(count), tmp_path)) for count in (8, 32))
    assert 2 * short < long < 4.4 * short


def test_an_index_at_the_end_of_a_long_chain(tmp_path):
    x = np.linspace(0.1, 1, 20)
    assert_allclose(ad.grad(written(moving_index(400), tmp_path), backend="native")(x), 2 * x)
