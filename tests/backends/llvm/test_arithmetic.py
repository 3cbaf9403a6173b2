"""Each lowering of an elementwise function gives NumPy's results, corner cases included."""

import decimal
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adjoint as ad

FLOATS = [0.0, -0.0, 1.0, -1.0, 0.3, -2.5, 7.0, 1e-30, 1e30, np.inf, -np.inf, np.nan]
VALUES = {
    "f8": FLOATS,
    "f4": FLOATS,
    "i8": [0, 1, -1, 7, -7, 3, 64, 2**63 - 1, -(2**63)],
    "i1": [0, 1, -1, 7, -7, 3, 127, -128],
    "u4": [0, 1, 7, 3, 32, 2**32 - 1],
    "?": [False, True],
    "c16": [1 + 2j, -0.5j, 3.0, -2 + 1e-3j, 1e200 + 1e200j],
}
COMPARISONS = "less less_equal greater greater_equal equal not_equal maximum minimum add multiply"
NUMBERS = COMPARISONS + " subtract negative absolute sign square remainder floor_divide"
INTEGERS = NUMBERS + " invert bitwise_and bitwise_or bitwise_xor left_shift right_shift"
REALS = NUMBERS + " divide fmod sqrt exp tanh log sin floor rint isnan isinf isfinite copysign power arctan2 expm1"
NAMES = {
    "f8": REALS,
    "f4": REALS,
    "i8": INTEGERS,
    "i1": INTEGERS,
    "u4": INTEGERS,
    "?": COMPARISONS + " invert bitwise_and bitwise_or bitwise_xor",
    "c16": "add subtract divide negative conjugate equal absolute sqrt log",
}


def apply_all(ufuncs, x, y):
    return tuple(ufunc(x) if ufunc.nin == 1 else ufunc(x, y) for ufunc in ufuncs)


@pytest.mark.parametrize("dtype", VALUES)
def test_against_numpy(dtype):
    x, y = np.array(list(itertools.product(VALUES[dtype], repeat=2)), dtype).T
    ufuncs = tuple(getattr(np, name) for name in NAMES[dtype].split())
    with np.errstate(all="ignore"):
        expected = apply_all(ufuncs, x, y)
    for ufunc, got, want in zip(ufuncs, ad.differentiable(apply_all, backend="native")(ufuncs, x, y), expected):
        assert got.dtype == want.dtype
        if want.dtype.kind in "fc":
            assert_allclose(got, want, rtol=4 * np.finfo(want.dtype).eps, err_msg=ufunc.__name__)
        else:
            assert_array_equal(got, want, err_msg=ufunc.__name__)


def exact_tanh(x):
    grown = (2 * x).exp()
    return (grown - 1) / (grown + 1)


@pytest.mark.parametrize(
    ("function", "exact", "reach"), [(np.exp, decimal.Decimal.exp, 745.0), (np.tanh, exact_tanh, 25.0)]
)
def test_inlined_functions_are_right_to_three_ulp(function, exact, reach):
    rng = np.random.default_rng(0)
    x = np.concatenate(
        [rng.uniform(-reach, min(reach, 709.7), 2000), rng.normal(size=2000), 10 ** rng.uniform(-20, 0, 500)]
    )
    got = ad.differentiable(lambda x: function(x), backend="native")(x)
    with decimal.localcontext(prec=60):
        errors = [
            abs(decimal.Decimal(y) - exact(decimal.Decimal(v))) / decimal.Decimal(np.spacing(abs(y)))
            for v, y in zip(x, got)
        ]
    assert max(errors) < 3


def slices(x, start, stop, step):
    return x[start:stop:step].copy(), x[start::step].copy(), x[:stop:step].copy(), x[start:stop].copy()


def test_slices_clamp_as_pythons_do():
    compiled, x = ad.differentiable(slices, backend="native"), np.arange(5.0)
    for bounds in itertools.product(range(-7, 8), range(-7, 8), (-3, -1, 1, 2, 2**62)):
        for got, want in zip(compiled(x, *bounds), slices(x, *bounds)):
            assert got.tolist() == want.tolist()


def test_float32_sum_keeps_its_digits():
    x = np.full(3_000_000, 0.1, np.float32)
    assert ad.differentiable(lambda x: np.sum(x), backend="native")(x) == pytest.approx(300_000.0, rel=1e-6)
