"""Programs whose sweeps are right only if old contents, aliases and layouts all are."""

import numpy as np
import pytest
from transform.oracles import POINT, assert_close, check_first_order, check_pullback, check_second_order, gradient

import adjoint as ad


def bound_overwritten_in_its_loop(x):
    table = np.array([1, 4, 2, 3, 0])
    s = 0.0
    for r in range(len(x) // 2):
        for i in range(table[0], table[1]):
            for k in range(len(x)):
                s += x[table[2] + k % 2] * x[table[3]] * x[i] * x[table[4]]
            table[1] = 2 + r % 2
    return s


def rank_zero(x):
    a, b = np.array(x[0]), np.zeros(())
    for i in range(3):
        b += a * x[i]
        a *= np.sin(b)
        b[()] = b * 2
        a[...] = a + b
    return np.sum(a * x) + float(b)


def parts_of_complex(x):
    z = x[:3] + 1j * x[3:]
    for i in range(2):
        z.real[i] *= z.imag[i + 1]
        z *= np.conj(z[::-1]) + 0.5
        z.imag[:] = z.real * z.imag
    return np.sum(np.abs(z) ** 2) + np.exp(z[1]).imag


def real_into_complex(x):
    z = np.zeros(6, complex)
    z[:] = x
    z += x * 2j
    z[0] = x[1]
    return (z * x @ z).real + (np.sum(z) / z[2]).imag + np.sum(np.where(x > 0.5, z, x)).imag


def empty_slices(x):
    nothing, y = x[:0] * x[:1], x.copy()
    y[3:3] = x[0]
    y[2:2] += nothing
    return np.sum(nothing) + np.sum(y * y) + np.sum(np.zeros((0, 6)) * x)


def leading_ones(x):
    y = np.zeros(6)
    y[:] = (x * x)[None, None, :]
    y[1:2] = x[:1].reshape(1, 1)
    return y @ x


def broadcast_of_changing_memory(x):
    y = x * x
    rows, s = np.broadcast_to(y, (3, 6)), 0.0
    for i in range(3):
        s += np.sum(rows * rows[i]) + rows[i, 1] * rows[0, 2]
        y[i] *= s * 0.01
    return s


def reshape_that_views_and_one_that_copies(x):
    m = np.sin(np.outer(x, x[::-1]).T)
    view, copy = m.T.reshape(-1), m.reshape(-1)
    for i in range(4):
        view[i] *= copy[i + 1]
        copy[i] *= view[i + 7]
    return np.sum(m * m[0]) + copy @ view


def chosen_array_read_whole_and_by_element(x):
    u, v = x * x, np.sin(x)
    chosen = u if x[0].real > 0 else v
    return chosen @ chosen + chosen[1]


def array_replaced_before_a_break(x):
    u = x * x
    for _ in range(len(x)):
        u = u[:] * 0.9
        break
    return u[1] + u @ u


def rotating_buffers(x):
    new = old = x
    for i in range(4):
        new, old = np.sin(new) * old, new
        new[0] *= old[1]
        if i:
            old[2] *= new[3]
    return new @ old


def index_array_that_indexes_itself(x):
    picks, v = np.array([0, 1, 2, 3]), np.zeros(4)
    for i in range(4):
        v[i] *= x[picks[i]]
        for j in range(4):
            picks[picks[j]] = (picks[-1] + 1 + j * i) % 4
            v[picks[i]] += x[picks[j]] * x[5]
    return np.sum(v * v)


def overlapping_update(x):
    for _ in range(2):
        x[1:] += x[:-1] * x[1:]
        x[:] = x[::-1]
        x[:-2] *= x[2:]
    return np.sum(np.sin(0.1 * x))


def halve(a, depth):
    if depth == 0:
        return a
    b = np.sin(a)
    a[0] *= b[1]
    for i in range(2):
        b = b * halve(a * b, depth - 1)[::-1] + 0.5
        b[i] *= a[i]
    return b


def recursion_with_writes(x):
    return np.sum(halve(x * 1.0, len(x) // 2) ** 2)


def counters(x):
    s, up, down, one = 0.0, 0, 5, len(x) // 6
    for _ in range(2, len(x) - 1):
        s = s * 0.9 + x[up] * x[down] * up
        up += 2 * one
        down -= one
    for _ in range(len(x) - 2, 1, -1):
        up -= 2
        s = s * x[up] + x[down]
        down += 1
        if s > 100:
            break
    return s * up + down * x[0]


def descent(x):
    y, s = x.copy(), 0.0
    for i in range(3):
        step = ad.grad(lambda z: np.sum(np.sin(z * y) * y[i]), backend="python")(y)
        y -= 0.1 * step
        s += step @ step
    return s


PROGRAMS = [
    bound_overwritten_in_its_loop,
    rank_zero,
    parts_of_complex,
    real_into_complex,
    empty_slices,
    leading_ones,
    broadcast_of_changing_memory,
    reshape_that_views_and_one_that_copies,
    chosen_array_read_whole_and_by_element,
    array_replaced_before_a_break,
    rotating_buffers,
    index_array_that_indexes_itself,
    overlapping_update,
    recursion_with_writes,
    counters,
    descent,
]


@pytest.mark.parametrize("f", PROGRAMS)
def test_first_order(f, backend):
    check_first_order(f, backend)


@pytest.mark.parametrize("f", [rotating_buffers, overlapping_update, recursion_with_writes])
def test_pullback_outlives_its_arguments(f, backend):
    check_pullback(f, backend)


@pytest.mark.parametrize("f", [rank_zero, reshape_that_views_and_one_that_copies, overlapping_update])
def test_second_order(f, backend):
    check_second_order(f, backend)


def test_indices_that_a_library_shuffles():
    def f(x):
        rng, order, s = np.random.default_rng(0), np.arange(6), 0.0
        for _ in range(3):
            rng.shuffle(order)
            for i in range(len(x)):
                s = s * 0.9 + x[order[i]] ** 2 * i
        return s

    assert_close(ad.grad(f)(POINT), gradient(f, POINT))


def test_equal_gradients_are_separate_arrays(backend):
    first, second = ad.grad(lambda a, b: np.sum(np.sin(a + b)), (0, 1), backend=backend)(POINT, 2 * POINT)
    assert_close(first, np.cos(3 * POINT))
    first[:] = 0
    assert_close(second, np.cos(3 * POINT))


def test_gradient_of_a_sum_is_writeable(backend):
    found = ad.grad(lambda x: np.sum(x), backend=backend)(POINT)
    found[0] = 2
    assert found.tolist() == [2, 1, 1, 1, 1, 1]


def test_pullback_outlives_its_result(backend):
    value, pullback = ad.vjp(lambda x: np.exp(x), POINT, backend=backend)
    value[:] = 0
    assert_close(pullback(POINT)[0], POINT * np.exp(POINT))


def test_const_arguments_that_overlap_pass_derivatives_on(backend):
    def f(x, written, read):
        for i in range(len(x)):
            written[i] = x[i] * read[i]
        return np.sum(read * x)

    def run(function, x):
        memory = np.ones(7)
        return function(x, memory[1:], memory[:-1])

    assert_close(run(ad.grad(f, backend=backend), POINT), gradient(lambda x: run(f, x), POINT))


def test_duplicated_arguments_that_overlap(backend):
    def f(written, read):
        for i in range(len(read)):
            written[i] *= np.sin(read[i])
        return np.sum(read * written)

    x, dx = POINT.copy(), np.zeros(6)
    ad.autodiff(ad.Reverse, f, ad.Active, ad.Duplicated(x[1:], dx[1:]), ad.Duplicated(x[:-1], dx[:-1]), backend=backend)
    assert_close(dx, gradient(lambda x: f(x[1:], x[:-1]), POINT))


def test_overlap_with_a_written_input_is_refused(backend):
    def f(x, alias):
        alias[0] = 2.0
        return x[0] * x[1]

    x = POINT.copy()
    with pytest.raises(ad.ActivityError):
        ad.grad(f, backend=backend)(x, x)
