"""The structure of differentiated arguments: shared objects, seeds that do not fit, and classes that are refused."""

import collections

import numpy as np
import pytest

import adjoint as ad


def test_one_list_as_two_arguments_gets_two_partials(backend):
    def product(a, c):
        return a[0] * a[0] * c[0]

    values = [2.0]
    assert ad.grad(product, (0, 1), backend=backend)(values, values) == ([8.0], [4.0])
    assert ad.jvp(product, (values, values), ([1.0], [10.0]), backend=backend) == (8.0, 48.0)
    assert ad.vjp(product, values, values, backend=backend)[1](1.0) == ([8.0], [4.0])


def test_one_list_as_two_arguments_must_not_be_written():
    def write(a, c):
        a[0] = a[0] * a[0]
        return c[0]

    derivative, values = ad.grad(write, (0, 1)), [2.0]
    assert derivative([2.0], [3.0]) == ([0.0], [1.0])
    with pytest.raises(ad.ActivityError, match="another way"):
        derivative(values, values)


def test_sharing_within_an_argument_does_not_depend_on_earlier_calls():
    derivative, shared = ad.grad(lambda pair: pair[0][0] ** 2 * pair[1][0]), [2.0]
    assert derivative([[2.0], [2.0]]) == [[8.0], [4.0]]
    assert derivative([shared, shared]) == [[12.0], [12.0]]


@pytest.mark.parametrize(
    "argument", [collections.OrderedDict({0: 2.0}), np.ones(1, np.float16), np.ones(1, ">f8"), np.ma.ones(1)]
)
def test_unsupported_arguments_are_refused(argument):
    with pytest.raises(ad.UnsupportedError, match="with respect to"):
        ad.grad(lambda thing: thing[0] ** 2)(argument)


def test_a_cotangent_with_an_unknown_key_is_refused():
    _, pullback = ad.vjp(lambda x: {"a": x * x}, 2.0)
    assert pullback({"a": 1.0}) == (4.0,)
    with pytest.raises(ad.ActivityError, match="structure"):
        pullback({"b": 1.0})
