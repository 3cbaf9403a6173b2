"""Functions that Numba has compiled, as input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint as ad

numba = pytest.importorskip("numba")
from numba.typed import List  # noqa: E402

X = np.array([1.25, 2.0, 3.0])


@numba.njit
def squares(x):
    y = np.zeros(len(x), dtype=numba.float64)
    for i in range(len(x)):
        y[i] = numba.float64(x[i]) ** 2
    return y.sum()


@numba.njit
def listed(x):
    items = List.empty_list(numba.float64)
    for item in x:
        items.append(item * item)
    return sum(items)


@numba.njit(["i8(i8)", "f8(f8)"])
def square(a):
    return a * a


@numba.njit("Tuple((i8, f8))(f8, i8)")
def rounded(a, b):
    return a, a * b


@numba.vectorize
def clipped_square(a, least):
    return a * a if a > least else 0


@numba.cfunc("f8(f8)")
def cube(a):
    return a**3


CASES = {
    "types as dtypes": (squares, 2 * X),
    "typed list": (listed, 2 * X),
    "nested": (numba.njit(lambda x: 3 * squares(x)), 6 * X),
    "several signatures": (lambda x: square(x[0]) * square(2), [10.0, 0.0, 0.0]),
    "conversion to integers": (lambda x: sum(rounded(x[0], b=x[2])), [3.0, 0.0, 0.0]),
    "vectorize": (lambda x: np.sum(clipped_square(x[:, None], np.array([1.5, 2.5]))), [0.0, 4.0, 12.0]),
    "cfunc": (lambda x: cube(x[1]), [0.0, 12.0, 0.0]),
}


@pytest.mark.parametrize("name", CASES)
def test_gradients(name, backend):
    function, expected = CASES[name]
    assert_allclose(ad.grad(function, backend=backend)(X), expected)


def test_a_vectorized_function_in_generic_code():
    def f(x):
        out = x * x
        clipped_square(x, 1.5, out=out)
        return np.sum(out + clipped_square(x, 2.5)) + clipped_square(x[0], 0.0)

    assert_allclose(ad.grad(f, backend="generic")(X), [2 * X[0], 4.0, 12.0])


def test_a_write_to_a_typed_list_from_outside_is_refused():
    outside = List([1.0])

    def f(x):
        outside.append(x)
        return outside[1]

    with pytest.raises(ad.UnsupportedError, match="outside.append"):
        ad.grad(f)(2.0)
