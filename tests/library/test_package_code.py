"""What the code of published packages does on the way to its arithmetic."""

import warnings

import numpy as np
import pytest
from library.table import check_definition, check_mode, check_refused, rows

import adjoint as ad


@rows("""
    q = m.copy(); q.flat[::5] = x; q.shape = (4, 3); q, m.flat[5], v.view(), v.__mul__(w), np.broadcast(m, v).size
    np.vectorize(lambda p, q: p * q if p > 0.5 else q)(v, x), sum(m[k] * q for k, q in np.ndenumerate(m))
    np.sum(m, 0, None, None, np._NoValue), np.array(v, subok=True), np.take(m, j, 1, None), np.hstack(m)
    np.nanmedian(np.where(grid, np.nan, m), 1), np.quantile(long, 0.3, method="lower"), np.partition(long, 3)
    np.unique(v), np.choose(j, [v, w]), np.add.reduceat(long, [0, 3, 3]), np.hypot.reduce(m, None), np.frexp(v)[0]
    np.lib.stride_tricks.sliding_window_view(m, (2, 2)) * 1, np.vecdot(m, m, axis=0), np.sign(z)
    q = m * 1; q[grid] = m[grid] ** 2; q[u > 0.5] = x; r = np.array(x); r[r > 0] *= y; q, r, m[ij]
""")
def test_numpy(row, backend):
    check_definition(row, backend)


@pytest.mark.parametrize(
    "row",
    [
        "np.unwrap(5 * long), np.polyfit(long, long**3, 2), np.linspace(u, 2 * u, 4, axis=1)",
        "np.emath.arcsin(3 * v), np.emath.arccos(-3 * v)",
        "q = np.random.default_rng(0); q.laplace(x, y, 3), q.choice(v, 2), q.permutation(w)",
    ],
)
def test_through_the_source(row):
    check_mode(row, "python", "reverse")


def test_windows_of_an_array_that_changes_are_refused():
    check_refused("q = np.lib.stride_tricks.sliding_window_view(v, 2); v[0] = x; q * 1", "python")


def guarded(x):
    y = 2 * x
    try:
        y.name = "doubled"
    except AttributeError:
        pass
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.warn("unheard", stacklevel=1)
        return np.sum(y * y)


def test_guards_for_pandas_and_warnings(backend):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert ad.grad(guarded, backend=backend)(np.ones(2)).tolist() == [8, 8]


MASKED = np.ma.masked_array([1.0, 2.0], [True, False])


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: np.sum(x * MASKED), [0, 2]),
        (lambda x: np.ma.masked_less(x, 0).mean(), [0.5, 0.5]),
        (lambda x: (np.matrix(x) * np.matrix(x).T)[0, 0], [2, 2]),
    ],
)
def test_other_classes_of_arrays(function, expected):
    assert ad.grad(function)(np.ones(2)).tolist() == expected


def test_a_series_of_constants():
    table = pytest.importorskip("pandas").DataFrame({"a": [1.0, 2.0]})
    assert ad.grad(lambda x: np.sum(x * table["a"].to_numpy()))(np.ones(2)).tolist() == [1, 2]
    assert ad.grad(lambda x: (x * table["a"]).sum())(np.ones(2)).tolist() == [1, 2]


def test_sympy_builds_functions_and_takes_no_active_value():
    sympy = pytest.importorskip("sympy")
    s = sympy.Symbol("s")
    assert ad.grad(lambda x: sympy.lambdify(s, sympy.diff(1.5 * s**3))(x))(2.0) == 18
    with pytest.raises(ad.UnsupportedError, match="lambdify"):
        ad.grad(lambda x: float((s**2).subs(s, x)))(2.0)
