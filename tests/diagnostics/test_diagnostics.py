import ctypes
import ctypes.util

import numpy as np
import pytest

import adjoint as ad

LIBM = ctypes.CDLL(ctypes.util.find_library("m"))
LIBM.cbrt.restype, LIBM.cbrt.argtypes = ctypes.c_double, [ctypes.c_double]


def steep(x):
    y = x - 1.0
    return np.sum(np.sqrt(y) + x)


def test_debug_nans_names_the_line_and_the_element(backend):
    derivative, x = ad.grad(steep, backend=backend), np.array([2.0, 1.0])
    with ad.debug_nans(), pytest.raises(ad.NonFiniteError, match=r"(?s)inf at index \(1,\).*np\.sqrt\(y\)"):
        derivative(x)
    assert derivative(x).tolist() == [1.5, np.inf]


def test_debug_nans_in_forward_mode(backend):
    with ad.debug_nans(), pytest.raises(ad.NonFiniteError, match=r"np\.sqrt\(y\)"):
        ad.jvp(steep, (1.0,), (1.0,), backend=backend)


def test_debug_nans_lets_a_dropped_arm_pass(backend):
    with ad.debug_nans():
        got = ad.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), x)), backend=backend)(np.array([4.0, -1.0]))
    assert got.tolist() == [0.25, 1.0]


def relax(u, k, n):
    for i in range(1, n):
        gain = np.exp(k * u[i - 1])
        u[i] = gain * u[i] if n < 100 else 0.0
    return u[-1]


def test_explain_gives_activity_tape_and_back_end():
    u = np.ones(3)
    report = ad.grad(relax, (0, 1)).explain(u, 2.0, 3)
    text = str(report)
    assert "relax runs on the native back end" in text
    assert "u: Duplicated, k: Active, n: Const" in text
    assert "gain: Active" in text and "i: Const" in text
    assert "cached: `gain`, the result of `exp`" in text and "an element of `u`, overwritten" in text
    assert "n &lt; 100" in report._repr_html_()
    assert u.tolist() == [1.0, 1.0, 1.0]


@pytest.mark.parametrize(
    ("backend", "last"), [("python", ["emitting Python"]), ("native", ["lowering", "emitting LLVM IR", "LLVM"])]
)
def test_explain_says_where_compile_time_went(backend, last):
    report = ad.grad(relax, (0, 1), backend=backend).explain(np.ones(3), 2.0, 3)
    times, reshaping = report.measure(), ["reshaping loops"] * (backend == "native")
    assert list(times) == ["specializing", "structuring", *reshaping, "differentiating", *last]
    assert min(times.values()) > 0 and report.measure() == times
    line = str(report).splitlines()[-1]
    assert line.startswith("compile time: ") and all(stage in line for stage in times) and line in report._repr_html_()


def with_opaque_call(x, c):
    root = LIBM.cbrt(c)
    return x * root


def test_explain_points_at_the_line_that_is_not_native():
    text = str(ad.grad(with_opaque_call).explain(1.0, 8.0))
    assert "runs as generic code, because" in text
    assert f"test_diagnostics.py:{with_opaque_call.__code__.co_firstlineno + 1} in with_opaque_call" in text
