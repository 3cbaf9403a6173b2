"""The derivatives of `map_reduce`, on Dask's local scheduler. The oracle is the same function run serially."""

import collections
import dataclasses
import functools
import operator
import threading

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy.testing import assert_allclose

import adjoint as ad
from adjoint.distributed import map_reduce
from adjoint.driver import pipeline

ROWS = np.random.default_rng(0).uniform(0.5, 1.5, (7, 2))
BLOCKS = [ROWS[:3], ROWS[3:5], ROWS[5:]]
W = np.array([0.3, -0.2])


@pytest.fixture(autouse=True)
def _quick_back_end(request, monkeypatch):
    """Machine code is slow to make, so here only tests that ask for a back end get it. Those on a cluster all do."""
    if "backend" not in request.fixturenames or request.getfixturevalue("backend") == "python":
        choose = pipeline.choose_backend
        monkeypatch.setattr(
            pipeline, "choose_backend", lambda f, options: "python" if options.backend == "auto" else choose(f, options)
        )


def serial(function, data, reduce=operator.add):
    return functools.reduce(reduce, [function(part) for part in data])


def scalar_sum(w, run):
    return np.log(run(lambda block: np.sum(np.exp(block @ w)), BLOCKS))


def array_sum(w, run):
    return np.sum(np.sin(run(lambda block: block.T @ np.exp(block @ w), BLOCKS)))


def active_reduce(w, run):
    def reduce(a, b):
        return {"total": a["total"] + b["total"] + w[0] * a["total"] * b["total"], "count": a["count"] + b["count"]}

    result = run(lambda block: {"total": np.sum(np.sin(block @ w)), "count": len(block)}, BLOCKS, reduce)
    return result["total"] ** 2 / result["count"]


def differences(function, w, step=1e-5):
    return np.array([(function(w + step * e) - function(w - step * e)) / (2 * step) for e in np.eye(len(w))])


@pytest.mark.parametrize("loss", [scalar_sum, array_sum, active_reduce])
def test_every_mode_to_second_order(loss):
    def ours(w):
        return loss(w, map_reduce)

    v = np.array([1.0, 2.0])
    gradient = differences(lambda w: loss(w, serial), W)
    product = differences(ad.grad(lambda w: loss(w, serial), backend="python"), W) @ v
    assert_allclose(ours(W), loss(W, serial))
    assert_allclose(ad.grad(ours)(W), gradient, 1e-6)
    assert_allclose(ad.jvp(ours, (W,), (v,))[1], gradient @ v, 1e-6)
    assert_allclose(ad.hvp(ours)(W, v), product, 1e-6)
    if loss is not array_sum:
        assert_allclose(ad.grad(lambda w: ad.grad(ours)(w) @ v)(W), product, 1e-6)
    if loss is scalar_sum:
        assert_allclose(ad.grad(lambda w: ad.jvp(ours, (w,), (v,))[1])(W), product, 1e-6)


@dataclasses.dataclass
class Model:
    weights: np.ndarray
    bias: float
    name: str = "model"

    def loss(self, block):
        return np.sum(block @ self.weights + self.bias)


def test_objects_defaults_and_partials(backend):
    def loss(model):
        scale = collections.OrderedDict(by=2.0 * model.bias)
        data = da.from_array(ROWS, chunks=(3, 1))
        return map_reduce(model.loss, data) + map_reduce(lambda block, s=scale: s["by"] * len(block), data)

    gradient = ad.grad(loss, backend="auto" if backend == "native" else backend)(Model(W, 1.0))
    assert_allclose([*gradient.weights, gradient.bias], [*ROWS.sum(axis=0), 21.0])


def test_constants_need_no_derivative():
    order, table = 1.5, pd.Series([2.0])
    loss = ad.grad(lambda x: map_reduce(lambda c: x * c * scipy.special.struve(order, 1.0) * table[0], [1.0, 2.0]))
    assert loss(1.0) == pytest.approx(6 * scipy.special.struve(1.5, 1.0))


def test_concatenation_keeps_the_order():
    def loss(x):
        terms = map_reduce(lambda c: [c * x], [1.0, 2.0, 3.0])
        return terms[0] + 10 * terms[1] + 100 * terms[2]

    assert ad.grad(loss)(1.0) == 321.0


def test_numpy_adds_lists_by_element():
    assert ad.grad(lambda x: map_reduce(lambda c: [x * c, x], [1.0, 2.0], np.add)[0])(1.0) == 3.0


def test_active_partitions():
    gradient = ad.grad(lambda w: map_reduce(lambda part: np.sum(part * part) * w[0], [w, 2.0 * w]))(W)
    assert_allclose(gradient, 10 * W * W[0] + [5 * W @ W, 0.0])


def test_loop_that_overwrites_what_was_captured():
    def loss(x):
        scale, total = np.ones(2), 0.0
        for _ in range(2):
            total = total + map_reduce(lambda c: x * c * scale[0], [1.0, 2.0], max)
            scale += 1.0
        return total

    assert ad.grad(loss)(1.0) == 6.0


def test_tables_with_text_dates_and_empty_partitions():
    frame = pd.DataFrame({"a": [1, 2, 3, 4], "name": list("wxyz"), "day": pd.date_range("2020-01-01", periods=4)})
    table = dd.from_pandas(frame, npartitions=2)
    table = table[table.a > 2]
    assert ad.grad(lambda x: map_reduce(lambda part: np.sum(x * part["a"]), table))(42) == 7.0
    assert ad.grad(lambda x: map_reduce(lambda part: np.max(x * part["a"]), table, max))(1.0) == 4.0
    assert map_reduce(np.sum, table.a) == 7
    with pytest.raises(ValueError, match="every partition is empty"):
        map_reduce(np.max, [np.zeros(0)])


def test_wide_table_stays_native():
    table = dd.from_pandas(pd.DataFrame({f"c{k}": [k, k] for k in range(70)}), npartitions=1)

    def native_slope(part):
        return ad.grad(lambda x, part: np.sum(x * part["c69"]), backend="native")(1.0, part) + len(part)

    assert map_reduce(ad.opaque(native_slope), table) == 208


def test_bag_and_delayed_values():
    bag = db.from_sequence([1.0, 2.0, 3.0], npartitions=2).map(abs)
    assert ad.grad(lambda x: map_reduce(lambda items: sum(x * item for item in items), bag))(1.0) == 6.0
    mixed = [dask.delayed(np.ones)(2), np.ones(3)]
    assert ad.grad(lambda x: map_reduce(lambda part: np.sum(x * part), mixed))(1.0) == 5.0


def test_function_may_write_to_its_partition():
    def scaled(x):
        def total(block):
            block *= x
            return np.sum(block)

        return map_reduce(total, data)

    data = da.from_array(ROWS.copy(), chunks=3).persist()
    assert [ad.grad(scaled)(2.0) for _ in range(2)] == pytest.approx([ROWS.sum()] * 2)


def test_unused_infinite_slope_is_dropped():
    assert ad.grad(lambda x: x + 0.0 * map_reduce(lambda c: np.sqrt(x), [1.0]))(0.0) == 1.0


@pytest.mark.parametrize("target", ["array", "buffer", "cell", "attribute", "list"])
def test_writes_to_captured_memory_are_refused(target):
    def loss(w):
        buffer, total, model, terms = np.zeros(2), w[0], Model(W, w[0]), []

        def write(c):
            nonlocal total
            if target == "array":
                w[0] = c
            elif target == "buffer":
                buffer[:] = w
            elif target == "cell":
                total += c
            elif target == "attribute":
                model.bias = c
            else:
                terms.append(w[0])
            return c * w[1]

        return map_reduce(write, [1.0, 2.0]) + total + buffer[0] + model.bias

    w = W.copy()
    with pytest.raises(ad.UnsupportedError, match="captured"):
        ad.grad(loss)(w)
    assert list(w) == list(W)


def test_active_value_out_of_reach_is_refused():
    def loss(x):
        items = {x}
        return map_reduce(lambda c: c * max(items), [1.0])

    with pytest.raises(ad.UnsupportedError, match="map_reduce cannot be differentiated"):
        ad.grad(loss)(1.0)


@pytest.mark.parametrize("reduce", [operator.add, np.maximum])
def test_function_that_does_not_repeat_itself_is_refused(reduce):
    def loss(x):
        return np.sum(map_reduce(lambda c: x * np.random.default_rng().normal(size=2), [1.0, 2.0], reduce))

    with pytest.raises(ad.UnsupportedError, match="got another result"):
        ad.grad(loss)(1.0)


def test_captured_generator_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ad.UnsupportedError, match="draws from a generator"):
        map_reduce(lambda c: c * rng.normal(), [1.0, 2.0])


def test_wrong_usage():
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cannot split a ndarray"):
        map_reduce(np.sum, ROWS)
    with pytest.raises(TypeError, match="takes a function"):
        map_reduce(BLOCKS, np.sum)
    with pytest.raises(ValueError, match="at least one partition"):
        map_reduce(np.sum, [])
    with pytest.raises(TypeError, match="cannot pickle"):
        map_reduce(lambda c: lock.locked(), [1.0])
