import ctypes
import math
import sys
import threading

import numpy as np
import pytest
import scipy
import scipy.integrate
from numpy.testing import assert_allclose

import adjoint as ad

numba = pytest.importorskip("numba")
X = np.array([1.0, 2.0, 3.0])
GAIN = 2.0


def cube(x):
    return x**3


def root(x):
    return math.sqrt(x)


def weighted(x, k):
    return k * np.sum(x * x)


def test_quad_integrates_a_slope(backend):
    slope = ad.grad(cube, backend=backend).cfunc(1.0)
    for pointer in (slope, slope.ctypes):
        assert scipy.integrate.quad(scipy.LowLevelCallable(pointer), 0.0, 2.0)[0] == pytest.approx(8.0)


def test_quad_passes_further_arguments():
    slope = ad.grad(lambda x, k: math.sin(k * x)).cfunc(1.0, 1.0)
    area, _ = scipy.integrate.quad(scipy.LowLevelCallable(slope.packed), 0.0, 1.0, args=(0.5,))
    assert area == pytest.approx(math.sin(0.5))


def test_a_scalar_entry_point_runs_no_python():
    slope, events = ad.grad(lambda x, n: x**n).cfunc(1.0, 2).ctypes, []
    sys.setprofile(lambda frame, event, _: events.append(event))
    found = slope(2.0, 3)
    sys.setprofile(None)
    assert found == 12.0 and "call" not in events


def test_numbers_in_globals_are_read_on_each_call(monkeypatch):
    slope = ad.grad(lambda x: GAIN * x).cfunc(1.0).ctypes
    monkeypatch.setitem(globals(), "GAIN", 5.0)
    assert slope(1.0) == 5.0


def test_an_argument_that_the_code_is_specialised_on():
    slope = ad.grad(lambda x, axis: np.sum(x * np.ones((2, 3)), axis)[0]).cfunc(1.0, 0).ctypes
    assert (slope(1.0, 0), slope(1.0, 1)) == (2.0, 3.0)


def test_c_passes_arrays_and_results_as_pointers():
    entry, value, gradient = ad.value_and_grad(weighted).cfunc(X, 1.0), ctypes.c_double(), np.empty(3)
    thread = threading.Thread(
        target=entry.ctypes, args=(np.ctypeslib.as_ctypes(X), 2.0, value, np.ctypeslib.as_ctypes(gradient))
    )
    thread.start()
    thread.join()
    assert (value.value, gradient.tolist()) == (28.0, [4.0, 8.0, 12.0])


def test_c_gets_nan_for_an_exception(monkeypatch):
    seen = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: seen.append(report.exc_type))
    slope = ad.grad(root).cfunc(1.0)
    assert math.isnan(slope.ctypes(-1.0)) and math.isnan(slope.packed(2, (ctypes.c_double * 2)()))
    assert seen == [ValueError, TypeError] and slope.ctypes(4.0) == 0.25


def test_numba_calls_with_arrays_of_any_length():
    entry = ad.value_and_grad(weighted, (0, 1)).cfunc(np.ones(1), 1.0)

    @numba.njit(nogil=True)
    def step(x):
        value, (d_x, d_k) = entry(x[::-1], 2)
        return value + d_k, d_x

    references = sys.getrefcount(X)
    total, d_x = step(X)
    assert_allclose([total, *d_x], [42.0, 12.0, 8.0, 4.0])
    assert sys.getrefcount(X) == references


def test_numba_takes_entry_points_as_arguments_and_raises_their_errors():
    apply = numba.njit(lambda f, x: f(x))
    of_cube, of_root = ad.grad(cube).cfunc(1.0), ad.grad(root).cfunc(1.0)
    assert (apply(of_cube, 2.0), apply(of_root, 4.0), of_cube(2.0)) == (12.0, 0.25, 12.0)
    with pytest.raises(ValueError, match="math domain|nonnegative"):
        apply(of_root, -1.0)
    with pytest.raises(numba.TypingError):
        apply(of_root, X)


def test_structures_are_refused():
    with pytest.raises(ad.ActivityError, match="not a dict"):
        ad.grad(lambda p: p["x"]).cfunc({"x": 1.0})
