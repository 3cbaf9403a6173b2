"""The loop passes do work in proportion to the length of a body, and do not recurse along it."""

import cProfile
import pstats
from pathlib import Path

import numpy as np
import pytest
from fuzz.program_checks import load

import adjoint as ad
from adjoint.analysis.linear import Linear, atom
from adjoint.backends.llvm import run
from adjoint.ir.builder import Builder
from adjoint.ir.parser import parse
from adjoint.passes.loops.affine import Affine, AffineForms


def recurrence(count):
    yield "a, b = 0.1, 0.2\n for i in range(len(x)):"
    yield from (f" a, b = b + {(k + 1) / 1e6} * a * x[i], a - 0.001 * b * b" for k in range(count))
    yield "return a + b"


def parallel_sums(count):
    yield " = ".join(f"s{k}" for k in range(count)) + " = 0.0\n for i in ad.prange(len(x)):"
    yield from (f" s{k} += (x[i] + {k}) ** 2" for k in range(count))
    yield "return " + " + ".join(f"s{k}" for k in range(count))


def written(lines, folder):
    return load("import adjoint as ad\ndef program(x):\n " + "\n ".join(lines) + "\n", folder)


class Emitted(BaseException):
    """Ends a compilation before LLVM takes its time."""


def calls_from_loop_passes(program):
    profile = cProfile.Profile()
    with pytest.raises(Emitted):
        profile.runcall(ad.value_and_grad(program, backend="native"), np.ones(40))
    callers = (caller for *_, callers in pstats.Stats(profile).stats.values() for caller in callers.items())
    return sum(n for (file, *_), (n, *_) in callers if Path(file).parent.name in ("loops", "threads"))


@pytest.mark.parametrize("body", [recurrence, parallel_sums])
def test_work_is_linear(body, tmp_path, monkeypatch):
    def stop(*args):
        raise Emitted

    monkeypatch.setattr(run, "machine_code", stop)
    short, long = (calls_from_loop_passes(written(body(count), tmp_path)) for count in (8, 32))
    assert 2 * short < long < 4.4 * short


def test_an_index_at_the_end_of_a_long_chain():
    chain = "".join(f"      %{k + 1}: i64 = map[name='add'] %{k}, %k\n" for k in range(2000))
    function = parse(f"function f(%k: i64)\n  loop 0, 9, 1, True\n    do(%0: i64)\n{chain}      yield True")
    [loop] = function.body.ops
    form = AffineForms(Builder(), loop).of(loop.body.ops[-1].result)
    assert form == Affine(atom(function.params[0]) * 2000, Linear((), 1))
