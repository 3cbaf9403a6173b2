"""Functions that several calls share, against CPython and the complex step."""

import importlib.util
import traceback

import numpy as np
import pytest

import adjoint as ad
from adjoint.backends.llvm import modules
from adjoint.ir.operations import Call
from adjoint.passes.structure import inline
from adjoint.specialize import sharing
from adjoint.specialize.program import specialize

X = np.array([0.3, -0.7, 0.5, 0.9])


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(sharing, "MOST_REPEATED", 0)
    monkeypatch.setattr(inline, "LIGHT", 0)
    monkeypatch.setattr(modules, "LIGHT", 0)


def bend(a, k):
    return np.sin(a * k) + a


def smooth(u, v):
    for i in range(1, len(u)):
        u[i] = u[i] * np.cos(v[i - 1]) + u[i - 1] * 0.3
    return u[1:]


def pick(a, b):
    if a.real < -0.5:
        raise KeyError
    return (a * b, None) if b.real > 0.4 else (a - b, b)


class Spring:
    def __init__(self, k):
        self.k = k

    def force(self, a):
        return -self.k * np.sin(a)

    def stiffen(self, a):
        self.k = self.k * np.cos(a)

    def doubled(self):
        return Spring(2 * self.k)


def constants(x):
    return bend(x[0], 2.0) * bend(x[1], 3.0) + bend(x[2], 4.0) * bend(0.5, x[3]) + bend(x, 2).sum() * bend(x, 2)[1]


def arrays(x):
    u, fixed = x * x, np.full(4, 0.3, x.dtype)
    smooth(u, x)[0] *= x[0]
    smooth(u[::-1], u)
    return np.sum(smooth(fixed, u) * smooth(u, fixed)) * u[2]


def objects(x):
    spring = Spring(x[0])
    total = spring.force(x[1]) * spring.force(x[2])
    spring.stiffen(x[3])
    for a in x:
        total += spring.force(a) * spring.force(total)
        spring.stiffen(total)
    first, second = spring.doubled(), spring.doubled()
    second.stiffen(x[1])
    return total + first.force(x[1]) * second.force(x[2]) + spring.force(x[3])


def closures(x):
    k = x[0]

    def scaled(a):
        return np.sin(k * a)

    total = scaled(x[1]) * scaled(x[2])
    k = total
    return scaled(x[3]) * scaled(total) + total


def handlers(x):
    total = pick(x[0], x[2])[0] * pick(x[2], x[0])[0]
    for a in x:
        try:
            first, second = pick(a, total)
            total += first * pick(x[3], a)[0] + (second or 0.0)
        except KeyError:
            total *= 0.7
    return total


def regions(x):
    u, total = x * x, bend(x[0], x[1]) * bend(x[2], x[1])
    for _ in ad.checkpointed(range(5)):
        smooth(u, x)
        smooth(u[::-1], x)
        total = bend(total, u[1]) * bend(u[2], x[0])
    out = np.zeros_like(x)
    for i in ad.prange(4):
        out[i] = bend(u[i], x[i]) * bend(x[i], total)
    return smooth(out, u)[2] + bend(total, out[0])


def slope_of(function, a):
    return ad.grad(function)(a)


def wave(a):
    return bend(a, a) * bend(a * a, a)


def derivatives_inside(x):
    return wave(x[0]) * slope_of(wave, x[1]) + wave(x[2]) * slope_of(wave, x[3])


def complex_step(f, x):
    return np.array([f(x + 1e-30j * way).imag * 1e30 for way in np.eye(len(x))])


def shared_calls(f, x):
    return [op for op in specialize(f, (x,), {}).function.walk() if isinstance(op, Call) and op.shared]


@pytest.mark.parametrize("f", [constants, arrays, objects, closures, handlers, regions])
def test_shared_functions(f, backend, always):
    calls = shared_calls(f, X)
    assert len({op.callee for op in calls}) < len(calls)
    value, gradient = ad.value_and_grad(f, backend=backend)(X)
    np.testing.assert_allclose(value, f(X))
    np.testing.assert_allclose(gradient, complex_step(f, X))


@pytest.mark.parametrize("f", [arrays, objects])
def test_forward_mode_and_second_order(f, always):
    way = np.arange(1.0, 5.0)
    np.testing.assert_allclose(ad.jvp(f, (X,), (way,), backend="python")[1], complex_step(f, X) @ way)
    wanted = (complex_step(f, X + 1e-6 * way) - complex_step(f, X - 1e-6 * way)) / 2e-6
    np.testing.assert_allclose(ad.hvp(f, backend="python")(X, way), wanted, rtol=1e-5)


def test_a_function_inside_and_outside_a_derivative(always):
    wanted = [(derivatives_inside(X + 1e-6 * way) - derivatives_inside(X - 1e-6 * way)) / 2e-6 for way in np.eye(4)]
    np.testing.assert_allclose(ad.grad(derivatives_inside, backend="python")(X), wanted, rtol=1e-6)


def test_a_write_after_an_array_became_read_only(always):
    def f(x):
        u = x * x
        smooth(u, x)
        smooth(u, x)
        u.setflags(write=False)
        return smooth(u, x)[0]

    with pytest.raises(ValueError, match="read-only"):
        ad.grad(f)(X)


def test_a_read_only_array_does_not_meet_a_written_one(backend, always):
    def squares(u):
        return np.sum(u * u)

    def energy(u, x):
        return squares(u) * x[0] + squares(u[1:])

    def f(x, data):
        u = x * x
        total = energy(u, x) + energy(u, x)
        for _ in ad.checkpointed(range(len(x)), snapshots=2):
            smooth(u, x)
            total += energy(data, x) * energy(u, x) + energy(data[1:], x)
        return total

    data = np.broadcast_to(X + 1, X.shape)
    expected = [f(X + 1e-30j * step, data).imag * 1e30 for step in np.eye(len(X))]
    assert ad.grad(f, backend=backend)(X, data) == pytest.approx(expected)


def item(u, k):
    return u[k] * u[0]


def test_an_error_shows_the_call_that_failed(backend, always):
    def f(x, k):
        first = item(x, k) + item(x, k + 1)
        return first * item(x, k + 9)

    with pytest.raises(IndexError) as caught:
        ad.grad(f, backend=backend)(X, 0)
    shown = "".join(traceback.format_exception(caught.value))
    assert "u[k] * u[0]" in shown and "item(x, k + 9)" in shown and "item(x, k + 1)" not in shown


def test_size_follows_the_source(tmp_path):
    lines = ["import numpy as np", "def f0(u):\n u[1:] += 0.01 * np.sin(u[:-1])"]
    lines += [f"def f{k}(u):\n f{k - 1}(u)\n f{k - 1}(u[::-1])" for k in range(1, 41)]
    (tmp_path / "tree.py").write_text("\n".join(lines))
    spec = importlib.util.spec_from_file_location("tree", tmp_path / "tree.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert sum(1 for _ in specialize(module.f40, (X,), {}).function.walk()) < 400
