"""Each pass does what it is for, and leaves the derivative as it was."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint as ad
from adjoint.ir.operations import Call, ItemTransfer, Loop, Map, Store
from adjoint.ir.parser import parse
from adjoint.passes.scalar.simplify import simplify


def operations(function, *args):
    program, _ = ad.grad(function).program(*args)
    return list(program.walk())


def packed_triangle(x, n):
    at, total = 0, 0.0
    for i in range(n):
        for _ in range(i + 1):
            total += (i + 1) * x[at] ** 2
            at += 1
    return total * at


def test_a_counter_is_computed_from_the_index(backend):
    x = np.arange(1.0, 7.0)
    assert_allclose(ad.grad(packed_triangle, backend=backend)(x, 3), 12 * np.array([1, 2, 2, 3, 3, 3]) * x)
    loops = [op for op in operations(packed_triangle, x, 3) if isinstance(op, Loop)]
    innermost = [loop for loop in loops if all(not isinstance(op, Loop) for op in loop.body.walk())]
    assert innermost and all(not isinstance(op, ItemTransfer) for loop in innermost for op in loop.body.walk())


def count_down(x, start, stop):
    at = 4
    for _ in range(start, stop):
        at -= 2
        x = x * at
    return x * at


@pytest.mark.parametrize(("start", "stop"), [(0, 0), (5, 2), (3, 4), (-4, -1)])
def test_a_counter_after_any_number_of_trips(backend, start, stop):
    assert ad.grad(count_down, backend=backend)(1.0, start, stop) == count_down(1.0, start, stop)


def deposit(x, i):
    x[i] -= x[0] * x[0]
    return x[i]


def test_an_update_becomes_one_checked_increment(backend):
    assert Store not in {type(op) for op in operations(deposit, np.ones(2), 1)}
    assert ad.grad(deposit, backend=backend)(np.array([3.0, 1.0]), 1).tolist() == [-6.0, 1.0]
    with pytest.raises(IndexError):
        ad.grad(deposit, backend=backend)(np.ones(2), 2)


def repeated(x):
    unused = np.tan(x)  # noqa: F841
    return np.exp(x) * np.exp(x)


def test_common_and_dead_expressions_go(backend):
    names = [op.name for op in operations(repeated, 0.5) if isinstance(op, Map)]
    assert names.count("exp") == 1 and "tan" not in names
    assert ad.grad(repeated, backend=backend)(0.5) == pytest.approx(2 * np.e)


def copy_then_overwrite(x):
    kept = x.copy()
    first = np.sum(kept * x)
    x[0] = 0.0
    return first + np.sum(kept * kept)


def test_a_copy_is_not_read_through_after_a_write(backend):
    assert ad.grad(copy_then_overwrite, backend=backend)(np.array([1.0, 2.0])).tolist() == [4.0, 8.0]


def test_inner_functions_take_and_give_nothing_twice():
    for call in (op for op in operations(packed_triangle, np.ones(6), 3) if isinstance(op, Call)):
        yields = call.callee.body.yields
        assert len(set(yields)) == len(yields) and len(set(call.args)) == len(call.args)


def test_external_functions_that_print_alike_are_not_confused():
    lines = "function f(%x: f64)", "%y: f64 = map[name='sin'] %x", "%z: f64 = map[name='sin'] %x", "yield %y, %z"
    function = parse("\n  ".join(lines))
    first, second = function.body.ops
    for op, factor in (first, 2.0), (second, 3.0):
        op.name, op.function = "external", np.frompyfunc(lambda x, factor=factor: factor * x, 1, 1)
    assert repr(first.function) == repr(second.function)
    simplify(function)
    assert function.body.yields == [first.result, second.result]
