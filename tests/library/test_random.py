"""Random draws."""

import numpy as np
from library.table import check_definition, check_raises, rows

import adjoint as ad


@rows("""
    g = np.random.default_rng(3); g.normal(x, y), g.normal(v, w), g.normal(x, v, (2, 4)), g.standard_normal(3) * x
    g = np.random.default_rng(3); g.uniform(y, x), g.uniform(0, v)
    g = np.random.default_rng(3); g.exponential(v), g.lognormal(x, y, 2), g.random() * x
    g = np.random.default_rng(3); v[g.integers(0, 4, 3)], v[g.permutation(4)], g.gamma(2.0, v), g.poisson(3.0) * x
    np.random.seed(3); np.random.normal(x, v), np.random.uniform(y, x, 2)
    np.random.seed(3); np.random.rand() * x, np.random.randn(2, 4) * v
    g = np.random.RandomState(3); g.normal(x, y), g.uniform(0, v), g.rand(4) * v, g.exponential(x), v[g.randint(4)]
""")
def test_values(row, backend):
    check_definition(row, backend)


@rows("""
    np.random.default_rng(3).normal(x, -y)
    np.random.default_rng(3).normal(m, y, 4)
""")
def test_errors(row, backend):
    check_raises(row, backend)


def test_compiling_draws_nothing_from_the_global_generator(backend):
    np.random.seed(5)
    expected = np.random.randn(), np.random.rand()
    np.random.seed(5)
    assert (ad.grad(lambda x: np.random.normal(0.0, x), backend=backend)(2.0), np.random.rand()) == expected
