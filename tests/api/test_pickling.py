"""Derivatives in other processes, which do not have the source of their functions."""

import subprocess
import sys

import pytest

NOTEBOOK = '''
import linecache
CELL = """
import multiprocessing, joblib
import adjoint as ad

def cube(x):
    return x**3

@ad.differentiable(backend="python")
def power(x, n=2):
    return cube(x) if n == 0 else x * power(x, n - 1)

def closure(a):
    return lambda x: a * cube(x)

first = ad.grad(cube, backend="python")
assert first(1.0) == 3.0
derivatives = [first, power.grad, power, ad.grad(ad.grad(closure(2.0)), backend="python")]
print(joblib.Parallel(n_jobs=2)(joblib.delayed(d)(2.0) for d in derivatives))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print([pool.apply(d, (2.0,)) for d in derivatives[:3]])
"""
linecache.cache["<cell>"] = 0, None, CELL.splitlines(True), "<cell>"
exec(compile(CELL, "<cell>", "exec"))
'''


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_joblib_and_multiprocessing():
    run = subprocess.run([sys.executable, "-c", NOTEBOOK], capture_output=True, text=True, timeout=300)
    assert run.stdout.splitlines() == ["[12.0, 80.0, 32.0, 24.0]", "[12.0, 80.0, 32.0]"], run.stderr
