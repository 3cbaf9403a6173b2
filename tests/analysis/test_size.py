"""Long array code from packages stays on the Python back end."""

import numpy as np

import adjoint as ad
from adjoint.analysis import size


def series(x):
    return np.polynomial.chebyshev.chebval(x, (1.0, 2.0)).sum()


def series_in_a_loop(x):
    total = 0.0
    for k in range(len(x)):
        total += series(k * x)
    return total


def test_only_a_loop_of_the_users_makes_it_native(monkeypatch):
    monkeypatch.setattr(size, "MOST_ARRAY_OPERATIONS", 0)
    x = np.ones(2)
    assert "Python back end" in str(ad.grad(lambda x: np.emath.sqrt(x).real.sum()).explain(x))
    assert "native back end" in str(ad.grad(series_in_a_loop).explain(x))
