"""Programs cut into pieces of a few operations give what they give whole."""

import math
import sys

import numpy as np
import pytest

import adjoint as ad
from adjoint.backends.llvm import jit, pieces, run
from adjoint.driver import dispatch, pipeline


@pytest.fixture(autouse=True)
def tiny_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "LONGEST", 12)
    monkeypatch.setattr(pieces, "PIECE", 5)
    monkeypatch.setattr(dispatch, "_dispatchers", {})


def power(x, n):
    return 1.0 if n == 0 else x * np.sin(x) * power(np.cos(x) + 0.5, n - 1) + np.exp(-x * x) / (2.0 + x * x)


def mixed(x):
    y, total = x.copy(), 0.0
    for i in range(1, len(y)):
        tail = y[i:]
        if y[i].real > 0.4:
            tail[0] = np.sin(tail[0]) * y[i - 1] + np.exp(x[i]) * x[0] - x[1] / (1.0 + x[i] * x[i])
        total += np.sum(np.tanh(tail) * tail * np.exp(tail) + tail * tail / (2.0 + tail * tail)) * x[i]
    return total + power(y[-1], 3) + np.linalg.det(np.outer(x, y) + np.eye(len(x)))


def test_values_and_arrays_cross_the_cuts():
    x = np.linspace(0.1, 0.9, 11)
    gradient = ad.grad(mixed, backend="native")
    complex_step = [mixed(x + 1e-30j * unit).imag / 1e-30 for unit in np.eye(len(x))]
    np.testing.assert_allclose(gradient(x), complex_step, rtol=1e-11)
    assert "@piece." in run.llvm_text(*pipeline.for_native(*gradient.program(x)))


def turning(a, b):
    z = complex(a, b)
    for _ in range(3):
        z = z * z + z.conjugate() * (a - b) + a * b * z - (z + 1) * (z - b) * 0.25
    return z.real


def test_complex_numbers_cross_the_cuts():
    difference = (turning(0.3 + 1e-6, 0.2) - turning(0.3 - 1e-6, 0.2)) / 2e-6
    assert ad.grad(turning, backend="native")(0.3, 0.2) == pytest.approx(difference, rel=1e-7)


def failing(x, k):
    y = np.exp(x) * x
    total = math.sin(y[0]) * y[1] + math.cos(y[1]) * y[2] + y[0] * y[2] - x[1] * x[2]
    return total * x[k] + y[0]


def test_an_error_in_a_piece_names_its_line_and_releases_what_is_held():
    x, gradient = np.ones(3), ad.grad(failing, backend="native")
    gradient(x, 0)
    references = sys.getrefcount(x)
    with pytest.raises(IndexError, match="index 7 is out of bounds") as caught:
        gradient(x, 7)
    assert "return total * x[k]" in caught.value.__notes__[0]
    del caught
    assert sys.getrefcount(x) == references


def spinning(turn, start):
    v = start.copy()
    for _ in range(5):
        once = turn @ v
        twice = np.sin(turn @ once) * once
        v = twice + 0.5 * once * v
    return np.sum(v * v)


def test_small_arrays_in_the_frame_outlast_their_piece():
    turn, start = np.arange(9.0).reshape(3, 3) / 10 - 0.3, np.array([0.5, -0.3, 0.8])
    complex_step = [spinning(turn, start + 1e-30j * unit).imag / 1e-30 for unit in np.eye(3)]
    np.testing.assert_allclose(ad.grad(spinning, 1, backend="native")(turn, start), complex_step, rtol=1e-11)


def test_a_rare_block_is_compiled_once_and_only_when_it_runs(monkeypatch):
    def differences(x, w, lag):
        total = np.sum(w @ x)
        for i in range(len(x)):
            total += x[i] * x[i - lag]
        return total

    compiled, original = [], jit.object_code
    monkeypatch.setattr(jit, "object_code", lambda text, **how: compiled.append(text) or original(text, **how))
    derivative, x, w = ad.grad(differences, backend="native"), np.arange(200.0), np.ones((200, 200))
    np.testing.assert_allclose(derivative(x, w, 0), 200 + 2 * x)
    counts = [len(compiled)]
    for _ in range(2):
        np.testing.assert_allclose(derivative(x, w, 3), 200 + np.roll(x, 3) + np.roll(x, -3))
        counts.append(len(compiled))
    assert counts[0] < counts[1] == counts[2]
    with pytest.raises(ValueError, match=r"\(200, 9\) and \(200,\)") as caught:
        derivative(x, np.ones((200, 9)), 0)
    assert "np.sum(w @ x)" in "".join(caught.value.__notes__)
