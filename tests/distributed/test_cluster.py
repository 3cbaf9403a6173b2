"""`map_reduce` on worker processes. They cannot import this module, so what they run is defined inside the tests."""

import gc
import os
import runpy
import sys
import time
import types
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint as ad
from adjoint.distributed import map_reduce

ROWS = np.random.default_rng(0).normal(size=(90, 2))
W = np.array([0.3, -0.2])

SCRIPT = """
import dataclasses
import numpy as np
import scipy.special
import adjoint as ad
from adjoint.distributed import map_reduce

POWER = 2

@ad.custom_vjp(lambda x: (x, None), lambda _, d: (10.0 * d,))
def amplified(x):
    return x

@ad.differentiable
def raised(x):
    return x**POWER

@dataclasses.dataclass
class Model:
    w: np.ndarray

    def loss(self, block):
        return np.sum(raised(amplified(block @ self.w))) + scipy.special.it2struve0(self.w[0])

def loss(model, data):
    return map_reduce(model.loss, data)

def failing(x):
    return map_reduce(lambda part: x * part[5], [np.ones(6), np.ones(2)])
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    """A `__main__` whose file is gone, as a notebook's never was there."""
    import linecache

    file, module = str(tmp_path / "cell.py"), types.ModuleType("__main__")
    monkeypatch.setitem(linecache.cache, file, (0, None, SCRIPT.splitlines(True), file))
    monkeypatch.setitem(sys.modules, "__main__", module)
    exec(compile(SCRIPT, file, "exec"), vars(module))
    return module


def compilations(client):
    def count():
        from adjoint.driver import dispatch

        return sum(len(dispatcher.known) for dispatcher in dispatch._dispatchers.values())

    return sum(client.run(count).values())


def assert_nothing_stays(client, allowed=0):
    deadline = time.monotonic() + 20
    while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)) > allowed:
        assert time.monotonic() < deadline, "tasks stay on the cluster"
        time.sleep(0.02)


def test_source_rules_and_classes_travel_and_compile_once(cluster, script, monkeypatch):
    import scipy.special

    from adjoint.primitives.registry import USER_RULES

    monkeypatch.setitem(USER_RULES, id(scipy.special.it2struve0), (None, None))
    del USER_RULES[id(scipy.special.it2struve0)]
    ad.register_elementwise(scipy.special.it2struve0, script.amplified)
    data, gradient = da.from_array(ROWS, chunks=(30, 2)), ad.grad(script.loss)
    before = compilations(cluster)
    for w in (W, 2 * W, 3 * W):
        assert_allclose(gradient(script.Model(w), data).w, 20 * ROWS.T @ ROWS @ w + [3 * w[0], 0.0])
    assert 1 <= compilations(cluster) - before <= 2
    script.POWER = 1
    assert_allclose(gradient(script.Model(W), data).w, 10 * ROWS.sum(axis=0) + [3 * W[0], 0.0])
    assert_nothing_stays(cluster)


def test_bits_are_those_of_the_local_scheduler_and_data_stays_put(workers):
    def loss(w, data):
        return np.log(map_reduce(lambda block: np.sum(np.exp(block @ w)), data))

    blocks = np.split(ROWS, 9)
    expected = ad.grad(loss)(W, blocks)
    with workers.as_current():
        futures = workers.scatter(blocks)
        assert list(ad.grad(loss)(W, futures)) == list(expected)
    assert_nothing_stays(workers, allowed=9)
    del futures
    gc.collect()


def test_captured_values_arrive_once_on_each_worker(cluster, tmp_path):
    class Counted:
        def __init__(self, log):
            self.log, self.factor = log, 2.0

        def __setstate__(self, state):
            vars(self).update(state)
            with open(self.log, "a") as file:
                print(os.getpid(), file=file)

    counted = Counted(str(tmp_path / "log"))
    assert ad.grad(lambda x: map_reduce(lambda c: x * c * counted.factor, [1.0] * 12))(1.0) == 24.0
    arrivals = (tmp_path / "log").read_text().split()
    assert 1 <= len(arrivals) == len(set(arrivals)) <= 2


def test_exception_shows_the_users_line(cluster, script):
    with pytest.raises(IndexError) as error:
        ad.grad(script.failing)(1.0)
    assert "cell.py:29 in <lambda>" in "\n".join(error.value.__notes__)
    assert_nothing_stays(cluster)


def test_other_version_on_a_worker(cluster):
    def pretend(version):
        import adjoint

        adjoint.__version__ = version

    cluster.run(pretend, "0.0.1")
    try:
        with pytest.raises(ad.AdjointError, match=f"has adjoint 0.0.1 .* the client has adjoint {ad.__version__}"):
            map_reduce(abs, [1.0])
    finally:
        cluster.run(pretend, ad.__version__)


def test_workers_killed_in_both_sweeps(cluster, tmp_path):
    folder = str(tmp_path)

    @ad.opaque
    def die_once(sweep):
        try:
            os.mkdir(os.path.join(folder, sweep))
        except FileExistsError:
            return
        os._exit(1)

    def reverse(_, d):
        die_once("reverse")
        return (d,)

    fragile = ad.custom_vjp(lambda x: (x, None), reverse)(lambda x: x)

    def loss(x):
        def term(c):
            die_once("forward")
            return fragile(x) + c

        return map_reduce(term, [1.0, 2.0, 3.0], lambda a, b: a * b)

    assert ad.grad(loss)(1.0) == 26.0
    assert sorted(os.listdir(folder)) == ["forward", "reverse"]
    assert_nothing_stays(cluster)


def test_parquet_example(cluster, tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "fit_parquet.py"))
    assert_allclose(example["fit"](str(tmp_path)), example["TRUTH"], atol=0.02)
