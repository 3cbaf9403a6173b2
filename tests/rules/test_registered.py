"""`register_elementwise`."""

import collections
import ctypes
import ctypes.util
import math

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import adjoint as ad
from adjoint.driver import dispatch
from adjoint.primitives.registry import USER_RULES


@pytest.fixture(params=["python", "native", "generic"])
def backend(request):
    return request.param


X = np.array([0.5, 1.5, 2.0])


@pytest.fixture(autouse=True)
def _own_registry():
    before = dict(USER_RULES)
    yield
    USER_RULES.clear()
    USER_RULES.update(before)
    dispatch.forget()


def c_function(name, count):
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), name)
    function.restype, function.argtypes = ctypes.c_double, [ctypes.c_double] * count
    return function


def test_ufunc_that_was_refused_before(backend):
    gradient = ad.grad(lambda x: np.sum(scipy.special.itmodstruve0(x)), backend=backend)
    with pytest.raises(ad.UnsupportedError, match="itmodstruve0"):
        gradient(X)
    ad.register_elementwise(scipy.special.itmodstruve0, lambda x: scipy.special.modstruve(0, x))
    assert_allclose(gradient(X), scipy.special.modstruve(0, X))
    assert gradient(X.astype(np.float32)).dtype == np.float32


def test_c_functions_compile_natively_to_any_order(backend):
    sin, cos = c_function("sin", 1), c_function("cos", 1)
    ad.register_elementwise(sin, cos)
    ad.register_elementwise(cos, lambda x: -sin(x))

    def total(x):
        result = 0.0
        for k in range(1, 3):
            result += sin(k * x)
        return result

    assert ad.jvp(total, (0.3,), (2.0,), backend=backend)[1] == pytest.approx(2 * math.cos(0.3) + 4 * math.cos(0.6))
    assert ad.grad(ad.grad(total), backend=backend)(0.3) == pytest.approx(-math.sin(0.3) - 4 * math.sin(0.6))


def power(x, y):
    return np.array(collections.deque([x]).pop() ** y)[()]


def test_broadcasting_and_strong_zeros(backend):
    ad.register_elementwise(power, lambda x, y: y * x ** (y - 1), lambda x, y: x**y * np.log(x))
    column = np.array([[1.0], [2.0]])
    d_x, d_y = ad.grad(lambda x, y: np.sum(power(x, y)), (0, 1), backend=backend)(X, column)
    assert_allclose(d_x, 1 + 2 * X)
    assert_allclose(d_y, np.sum(X**column * np.log(X), axis=1, keepdims=True))
    dropped = ad.grad(lambda x: np.sum(np.where(x > 0, power(x, 0.5), 0.0)), backend=backend)
    assert list(dropped(np.array([0.0, 4.0]))) == [0.0, 0.25]


def test_partials_run_only_for_active_arguments(backend):
    ad.register_elementwise(power, lambda x, y: y * x ** (y - 1), lambda x, y: x**y * math.log(x))
    assert ad.grad(lambda x: power(x, 2), backend=backend)(-3.0) == -6.0
    ad.register_elementwise(power, lambda x, y: y * x ** (y - 1), None)
    assert ad.grad(power, backend=backend)(3.0, 2.0) == 6.0
    with pytest.raises(ad.UnsupportedError, match="power is registered with no derivative for argument 1"):
        ad.grad(power, 1, backend=backend)(3.0, 2.0)


def test_rule_comes_before_the_built_in_one_and_sees_changed_cells(backend):
    factor = 2.0
    ad.register_elementwise(np.tanh, lambda x: factor)
    gradient = ad.grad(lambda x: np.sum(np.tanh(x)), backend=backend)
    assert list(gradient(X)) == [2.0] * 3
    factor = 3.0
    assert list(gradient(X)) == [3.0] * 3


def test_dynamic_code_and_opaque_partials():
    library = ctypes.CDLL(ctypes.util.find_library("m"))
    library.sinh.restype, library.sinh.argtypes = ctypes.c_double, [ctypes.c_double]
    cosh = c_function("cosh", 1)
    ad.register_elementwise(library.sinh, lambda x: cosh(x))

    def loss(x):
        return library.sinh(collections.deque([2.0 * x]).pop())

    assert ad.grad(loss)(0.3) == pytest.approx(2 * math.cosh(0.6))
    assert ad.jvp(loss, (0.3,), (1.0,))[1] == pytest.approx(2 * math.cosh(0.6))


class Table:
    def __init__(self, slope):
        self.slope = slope

    def read(self, x):
        return self.slope * x


def test_method_of_one_object(backend):
    first, second = Table(2.0), Table(3.0)
    ad.register_elementwise(first.read, lambda x: 5.0)
    ad.register_elementwise(first.read, lambda x: 20.0)
    gradient = ad.grad(lambda x, table: table.read(x), backend=backend)
    assert [gradient(1.0, table) for table in (first, second, first)] == [20.0, 3.0, 20.0]


def test_complex_argument(backend):
    ad.register_elementwise(power, lambda x, y: y * x ** (y - 1), None)
    assert ad.grad(lambda z: power(z, 2).real, backend=backend)(1 + 2j) == pytest.approx(2 - 4j)


def test_mistakes():
    with pytest.raises(TypeError, match="one partial derivative for each argument"):
        ad.register_elementwise(np.hypot, np.sin)
    with pytest.raises(TypeError, match="must be a function"):
        ad.register_elementwise(np.sin, 1.0)
    ad.register_elementwise(power, lambda x, y: np.ones(5), None)
    with pytest.raises(ad.ActivityError, match="partial derivative of power has a shape"):
        ad.grad(lambda x: np.sum(power(x, 2.0)), backend="python")(X)
    ad.register_elementwise(power, lambda x: x)
    with pytest.raises(ad.ActivityError, match="registered with 1 arguments, and called with 2"):
        ad.grad(lambda x: power(x, 2.0), backend="python")(1.0)
