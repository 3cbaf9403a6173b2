"""Statements that share a kernel, and remainders that are compiled late, give the derivatives of the complex step."""

import numpy as np
import pytest

import adjoint as ad
from adjoint.backends.llvm import jit
from adjoint.driver import dispatch, pipeline
from adjoint.passes.loops import sharing


def complex_step(function, x):
    units = np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([function(x + 1e-30j * unit).imag / 1e-30 for unit in units], x.shape)


def in_place(x):
    u, v = x * x, 1.0 - x
    for _ in range(3):
        u[1:-1] += 0.1 * (v[2:] * u[:-2] - v[:-2])
        v[1:-1] += 0.2 * (u[2:] * v[:-2] - u[:-2])
        u[1:-1] += 0.3 * (u[2:] * u[:-2] - u[:-2])
    return np.sum(u * v)


def carried(x):
    u, v = x, x[::-1]
    for _ in range(3):
        u = np.sin(u) * 0.5 + np.sum(v * x)
        v = np.sin(v) * 0.7 + np.sum(u * x)
        u, v = v, np.sin(u) * 0.9 + np.sum(v * v)
    return np.sum(u * v)


@pytest.mark.parametrize("function", [in_place, carried])
def test_statements_in_a_loop_share_kernels(function, monkeypatch):
    monkeypatch.setattr(sharing, "MANY", 2)
    monkeypatch.setattr(dispatch, "_dispatchers", {})
    gradient, x = ad.grad(function, backend="native"), np.linspace(0.01, 0.2, 21)
    np.testing.assert_allclose(gradient(x), complex_step(function, x), rtol=1e-10)
    lowered, *_ = pipeline.for_native(*gradient.program(x))
    assert "nest" in {callee.name for callee in lowered.reachable()}


def rows(x):
    total = 0.0
    for i in range(len(x)):
        s = 0.0
        for j in range(x.shape[1]):
            s = np.sin(s) * np.cos(x[i, j]) + np.exp(-s * s) * x[i, j] / (2.0 + s * s) + np.tanh(s * x[i, j]) ** 3
        total += s * s
    return total


def test_the_remainder_of_a_long_outer_loop_is_compiled_when_it_runs(monkeypatch):
    compiled, original = [], jit.object_code
    monkeypatch.setattr(jit, "object_code", lambda text, **how: compiled.append(text) or original(text, **how))
    gradient, counts = ad.grad(rows, backend="native"), []
    for count in 16, 19, 21:
        x = np.linspace(0.1, 0.9, count * 7).reshape(count, 7)
        np.testing.assert_allclose(gradient(x), complex_step(rows, x), rtol=1e-10)
        counts.append(len(compiled))
    assert counts[0] < counts[1] == counts[2]
