"""Fused loops give what NumPy's separate operations give, whatever the shapes, strides and order of writes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint as ad


def operand_overwritten_before_use(a, b):
    pending = a * b + 1.0
    a[...] = 0.5
    return pending * a


def target_read_backwards(a, b):
    a[...] = a[::-1, ::-1] * b + a
    a += a[::-1]
    return a


def overwritten_in_a_loop(a, b):
    pending = np.sin(a) + b
    for i in range(len(a)):
        a[i] *= 2.0
    return pending - a


def reductions(a, b):
    c = a * b
    return np.sum(c, axis=0) + np.max(c, axis=1, keepdims=True) * np.min(c, axis=0) + np.mean(c)


def products(a, b):
    return (a * b) @ a.T + (a @ a.T).T


def layout_decides_aliasing(a, b):
    c = a.T * 2.0
    c.ravel()[0] = 7.0
    c.T.reshape(-1)[1] = 9.0
    return c.T * b


def operands_that_are_spent(a, b):
    c, d = np.sin(a * b), np.cos(a * b)
    moved, kept = np.exp(np.roll(2.0 * c, 1, 1)), d + 1.0
    e, f = np.exp(c), np.exp(d)
    return (e + moved) * e * moved * np.sum(f * kept) + f


FUNCTIONS = [
    operands_that_are_spent,
    operand_overwritten_before_use,
    target_read_backwards,
    overwritten_in_a_loop,
    reductions,
    products,
    layout_decides_aliasing,
]
LAYOUTS = [np.ascontiguousarray, np.asfortranarray, lambda a: np.repeat(a, 2, axis=1)[::-1, ::2]]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_against_numpy(function):
    def on_a_corner(a, b, rows, columns):
        """Only the run shows which axes are broadcast."""
        return function(a, b[:rows, :columns])

    rng, compiled = np.random.default_rng(0), ad.differentiable(on_a_corner, backend="native")
    for rows, columns in (7, 19), (20, 17):
        for shape in (rows, columns), (1, columns), (rows, 1):
            for layout in LAYOUTS:
                a, b = rng.normal(size=(2, rows, columns))
                ours, theirs = layout(a.copy()), layout(a.copy())
                assert_allclose(compiled(ours, b, *shape), on_a_corner(theirs, b, *shape), rtol=1e-12, atol=1e-12)
                assert_allclose(ours, theirs, rtol=1e-12)


def rolls(a, shift):
    b = a * a + np.roll(2.0 * a + a[0], shift, 1) * np.roll(a, (1, -shift), (0, 1))
    b += np.roll(np.roll(b, 2, 1), shift, 1)
    return np.sum(np.roll(b, shift, 0) * a, axis=1) + np.roll(b, shift)[:, 0]


def test_rolls_are_read_in_place():
    rng, compiled = np.random.default_rng(0), ad.differentiable(rolls, backend="native")
    for shape, shift in ((7, 19), 3), ((7, 19), -45), ((9, 40), 0), ((8, 8), 8), ((2, 2), 1):
        a, direction, weights = rng.normal(size=shape), rng.normal(size=shape), rng.normal(size=shape[0])
        assert_allclose(compiled(a, shift), rolls(a, shift), rtol=1e-12, atol=1e-12)
    a, direction, weights = rng.normal(size=(3, 7, 19))
    found = ad.grad(lambda a, w: np.sum(rolls(a, 5) * w), backend="native")(a, weights[:, 0].copy())
    assert_allclose(np.sum(found * direction), rolls(a + 1e-30j * direction, 5).imag @ weights[:, 0] * 1e30, rtol=1e-11)


def test_lengths_of_separate_arguments_broadcast_or_raise_whatever_came_before():
    def inner_parts(a, b):
        return np.sum(a[1:-1] * b[1:-1] * a[2:])

    derivative = ad.grad(inner_parts, 1, backend="native")
    a = np.arange(9.0)
    assert_allclose(derivative(a, np.ones(9)), [0, *(a[1:-1] * a[2:]), 0])
    assert_allclose(derivative(a, np.ones(3)), [0, a[1:-1] @ a[2:], 0])
    with pytest.raises(ValueError, match="broadcast"):
        derivative(a, np.ones(8))
    product = ad.grad(lambda a, b: np.sum(a * b), 1, backend="native")
    for length, expected in (9, a), (1, [a.sum()]), (9, a):
        assert_allclose(product(a, np.ones(length)), expected)
    with pytest.raises(ValueError, match="broadcast"):
        product(a, np.ones(0))


def selections(x, y):
    x = x.copy()
    positive = y > 0
    x[positive] = np.log(y[positive]) * x[positive] ** 2
    x[y < 0] += np.sqrt(-y[y < 0])
    # These selections must stay as they are.
    x[~positive] = np.cumsum(x[~positive])
    x[positive] *= y[positive][:1]
    return np.mean(x[positive] / y[positive]) + np.sum(x * x) + np.sum(x[positive[:, 0]] ** 3)


def test_selections_by_masks(backend):
    rng, derivative = np.random.default_rng(0), ad.value_and_grad(selections, (0, 1), backend=backend)
    x, y, u, v = rng.normal(size=(4, 7, 11))
    y[0, 3] = 0.0
    value, (d_x, d_y) = derivative(x, y)
    v[0, 3] = 0.0
    moved = selections(x + 1e-30j * u, y + 1e-30j * v)
    assert_allclose([value, np.sum(d_x * u + d_y * v)], [moved.real, moved.imag * 1e30], rtol=1e-11)


def test_selections_of_other_lengths_raise(backend):
    def moved(x):
        x = x.copy()
        x[x > 0] = x[x < 0]
        return np.sum(x * x)

    derivative = ad.grad(moved, backend=backend)
    assert_allclose(derivative(np.array([1.0, 2.0, -3.0])), [0, 0, -18])
    assert_allclose(derivative(np.zeros(3)), 0)
    with pytest.raises(ValueError, match="cannot assign 2 input values to the 3 output"):
        derivative(np.array([1.0, 2.0, 3.0, -1.0, -2.0]))


def test_equal_results_stay_apart_where_that_shows():
    def twice(x):
        first = np.exp(x)
        kept, changed = np.exp(x), np.exp(x)
        changed[0] = 0.0
        x[1] = 0.0
        return first, kept, changed, np.exp(x) + 0.0

    found = ad.differentiable(twice, backend="native")(np.arange(3.0))
    assert_allclose(found, twice(np.arange(3.0)))
    assert not np.shares_memory(found[0], found[1])


def test_powers_of_integers():
    power = ad.differentiable(lambda base, exponent: base ** abs(exponent) * 1.0, backend="native")
    for base, exponent in (3, 0), (0, 0), (0, 99), (-1, 10**18 + 1), (-1, 10**18), (-2, 63), (7, 22):
        assert power(base, exponent) == float(base**exponent)
    for base, exponent in (2, 63), (-2, 64), (3, 10**18):
        with pytest.raises(OverflowError, match="64 bits"):
            power(base, exponent)


def test_rows_of_one_array_in_one_nest_may_be_the_same_row():
    def rows(a, i, j):
        a = a.copy()
        before = a[:, j] * 2.0
        a[:, i] = a[:, j] + before
        a[:, j] += a[:, i] * a[:, j]
        a[i, 1:] = a[j, :-1]
        return a[:, i] - before + a[:, j] + a[i]

    a, compiled = np.random.default_rng(0).normal(size=(19, 19)), ad.differentiable(rows, backend="native")
    for i, j in (2, 5), (3, 3), (18, -1):
        assert_allclose(compiled(a, i, j), rows(a, i, j), rtol=1e-14)


def test_gathers_are_read_and_added_in_place():
    def edges(x, pairs):
        total, x = 0.0, x.copy()
        for _ in range(2):
            x[1:] = x[::-1][pairs[: len(x) - 1, 0]] * x[1:]
            total += np.sum(x[2:][pairs] ** 3) + np.sum(x[pairs[:, 0]] * x[pairs[:, 1]])
        return total

    rng, derivative = np.random.default_rng(0), ad.value_and_grad(edges, backend="native")
    (x, direction), pairs = rng.normal(size=(2, 9, 11)), rng.integers(-7, 7, (40, 2), np.int32)
    (value, found), moved = derivative(x, pairs), edges(x + 1e-30j * direction, pairs)
    assert_allclose([value, np.sum(found * direction)], [moved.real, moved.imag * 1e30], rtol=1e-11)
    pairs[20], pairs[30] = -8, 7
    with pytest.raises(IndexError, match="index -8 is out of bounds for axis 0 with size 7"):
        derivative(x, pairs)


def standardized(a, b):
    centered = (a - a.mean(0)) * b
    costly = np.exp(-centered * centered)
    return np.sum(np.log(np.sum(costly * b * b, axis=1))) + np.sum(costly[1:] * costly.reshape(-1)[:-1].sum())


@pytest.mark.parametrize("orders", ["FF", "FC"])
def test_gradient_of_arguments_in_fortran_order(orders):
    rng, derivative = np.random.default_rng(0), ad.grad(standardized, (0, 1), backend="native")
    a, b, d_a, d_b = rng.normal(size=(4, 19, 11))
    expected = standardized(a + 1e-30j * d_a, b + 1e-30j * d_b).imag * 1e30
    for arrays in map(np.asarray, (a, b), (float, float), orders), (LAYOUTS[2](a[::-1]), np.asfortranarray(b)):
        by_a, by_b = derivative(*arrays)
        assert_allclose(np.sum(by_a * d_a + by_b * d_b), expected, rtol=1e-11)


def written_after_a_copy(a):
    costly, light = np.sin(a * a).copy(), (a + a).copy()
    first, second = costly + 1.0, 2.0 * light
    first.reshape(-1)[3] = 0.0
    second.ravel()[1] *= 3.0
    return np.sum(first * costly + second * a) * costly.strides[1] / a.itemsize


def written_after_a_model(a):
    mixed, alike = np.sin(a * np.cos(a) + np.ones(a.shape)), np.sin(a * a)
    first, second = np.zeros_like(2.0 * mixed), np.array(alike)
    third, fourth = np.copy(a.copy() * a), np.ones_like(2.0 * a[np.array([1, 0, 3])])
    first.reshape(-1)[1] = second.reshape(-1)[2] = third.reshape(-1)[3] = 1.0
    fifth = np.copy(np.broadcast_to(2.0 * a[0], a.shape) + 1.0)
    return np.sum(first * mixed + second * alike + third * fifth) + np.sum(mixed[1:4] * alike[1:4] * fourth)


def model_that_is_reshaped(a):
    model = np.sin(a)
    first, weights = np.zeros_like(model), np.arange(a.size)
    first.reshape(-1)[1] = a[0, 1]
    return np.sum(model.reshape(-1) * weights) + np.sum(model.copy().reshape(-1) * weights) + np.sum(first * a)


def in_both_orders(function, a):
    """Only the run tells the order of what the loop carries."""
    total = 0.0
    for _ in range(len(a) - 5):
        total += function(a)
        a = 0.9 * a.T
    return total


@pytest.mark.parametrize(
    ("function", "order"),
    [
        (written_after_a_copy, "F"),
        (lambda a: in_both_orders(written_after_a_model, a), "C"),
        (lambda a: in_both_orders(model_that_is_reshaped, a), "C"),
    ],
)
def test_new_arrays_have_the_order_that_numpy_gives_them(function, order):
    a, direction = np.random.default_rng(0).normal(size=(2, 7, 7))
    value, gradient = ad.value_and_grad(function, backend="native")(np.array(a, order=order))
    expected = function(np.array(a + 1e-30j * direction, order=order))
    assert_allclose([value, np.sum(gradient * direction)], [expected.real, expected.imag * 1e30], rtol=1e-11)


def test_slices_of_elementwise_results():
    def roughness(a, step):
        across, down = np.diff(a, axis=1)[:-1], (2.0 * np.diff(a, axis=0) ** 2)[::step, :-1][::step]
        return np.sum(np.sin(across) ** 2) + np.sum(down * down) + np.sum(np.cos(a)[1:] * (a * a[0])[:-1])

    rng, derivative = np.random.default_rng(0), ad.value_and_grad(roughness, backend="native")
    for shape, step in ((7, 19), 1), ((8, 7), -2), ((2, 2), 3):
        a, direction = rng.normal(size=(2, *shape))
        (value, gradient), expected = derivative(a, step), roughness(a + 1e-30j * direction, step)
        assert_allclose([value, np.sum(gradient * direction)], [expected.real, expected.imag * 1e30], rtol=1e-11)
