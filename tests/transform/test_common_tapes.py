"""Functions that stay calls keep their values on the same few stacks."""

import numpy as np
import pytest

import adjoint as ad
from adjoint.ir.operations import NewStack
from adjoint.specialize import sharing

X = np.linspace(-0.8, 0.9, 12)


@pytest.fixture(autouse=True)
def always_share(monkeypatch):
    monkeypatch.setattr(sharing, "MOST_REPEATED", 0)


def bend(a, b):
    if a.real > 0.1:
        return np.sin(np.exp(a) * b) * np.tanh(b * a)
    return np.cos(np.exp(b) * a) * a


def sweep(u, a):
    """Its own pushes come before, between and after those of its callee."""
    for i in range(1, len(u)):
        u[i] = u[i] * bend(u[i - 1], a) + np.sin(u[i])
        a = bend(np.exp(0.1 * a), u[i])
    return np.exp(a) * a


def spread(u, a):
    total = 0.0
    for i in ad.prange(len(u)):
        total += np.exp(bend(u[i], a)) * bend(a, u[i])
    return np.sin(total)


def replayed(u, a):
    for _ in ad.checkpointed(range(3)):
        a = np.sin(sweep(u, a)) * bend(a, u[0])
    return a


def mirror(u, a):
    u *= np.cos(u * a)
    return np.sum(u)


def mirrors(u, a):
    """Both tape views of one array, of different lengths."""
    rest = u[1:]
    rest *= np.sin(mirror(u[::-2], a) * rest)
    return mirror(u[2:], a) * rest[0]


def program(second):
    def f(x):
        u = x.copy()
        return second(u, sweep(u, x[0])) * sweep(u, second(u, bend(x[1], x[2])))

    return f


@pytest.mark.parametrize("second", [spread, replayed, mirrors])
def test_gradient(second, backend):
    f = program(second)
    expected = [f(X + 1e-30j * step).imag * 1e30 for step in np.eye(len(X))]
    np.testing.assert_allclose(ad.grad(f, backend=backend)(X), expected, rtol=1e-9, atol=1e-14)


def test_a_longer_chain_of_calls_has_no_more_stacks():
    def stacks(depth):
        inner = bend
        for _ in range(depth):
            inner = link(inner)
        entry, _ = ad.grad(lambda x: inner(x[0], x[1])).program(X)
        return sum(isinstance(op, NewStack) for op in entry.walk())

    def link(inner):
        return lambda a, b: np.exp(inner(np.sin(a), b)) * inner(b, np.exp(a * b))

    assert stacks(3) == stacks(6)
