"""Enzyme's interface."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import adjoint as ad
from adjoint import Active, BatchDuplicated, Const, Duplicated, DuplicatedNoNeed, Forward, Reverse, ReverseWithPrimal


def relax(u, k):
    for i in range(1, len(u)):
        u[i] = k * u[i - 1] * u[i]
    return u[-1]


def square_into(out, x):
    for i in range(len(x)):
        out[i] = x[i] ** 2


@pytest.fixture
def autodiff(backend):
    return functools.partial(ad.autodiff, backend=backend)


@pytest.fixture
def u():
    return np.array([1.0, 2.0, 3.0])


def test_shadows_are_added_to_and_writes_stay_visible(autodiff, u):
    du = np.array([100.0, 0.0, 0.0])
    assert autodiff(ReverseWithPrimal, relax, Active, Duplicated(u, du), Active(2.0)) == ((None, 24.0), 24.0)
    assert_array_equal([u, du], [[1.0, 4.0, 24.0], [124.0, 12.0, 8.0]])


@pytest.mark.parametrize("annotation", [Duplicated, DuplicatedNoNeed])
def test_the_shadow_of_an_output_is_its_seed(autodiff, annotation):
    out, d_out, x, dx = np.zeros(2), np.array([1.0, 10.0]), np.array([3.0, 4.0]), np.zeros(2)
    assert autodiff(Reverse, square_into, annotation(out, d_out), Duplicated(x, dx)) == ((None, None),)
    assert_array_equal([out, d_out, dx], [[9.0, 16.0], [0.0, 0.0], [6.0, 80.0]])


def test_a_const_result_is_not_seeded(autodiff, u):
    du = np.array([0.0, 1.0, 0.0])
    assert autodiff(ReverseWithPrimal, relax, Const, Duplicated(u, du), Active(2.0)) == ((None, 2.0), 24.0)
    assert_array_equal(du, [4.0, 2.0, 0.0])


def test_const_scratch_keeps_the_derivative(autodiff):
    def f(x, scratch):
        scratch[0] = x * x
        return scratch[0] * x

    assert autodiff(Reverse, f, Active(2.0), Const(np.zeros(1))) == ((12.0, None),)
    assert autodiff(Reverse, f, Active(2), np.zeros(1)) == ((12.0, None),)


def test_active_tuples(autodiff):
    assert autodiff(Reverse, lambda p: p[0] * p[1][0], Active((2, (3.0, 4.0)))) == (((3.0, (2.0, 0.0)),),)


def test_shadows_in_another_layout(autodiff):
    x, weights = np.arange(6.0).reshape(2, 3), np.arange(6.0)
    for dx in (np.ones((3, 2)).T, np.ones((4, 3))[::-2]):
        autodiff(Reverse, lambda x: np.sum(x.ravel() * weights), Duplicated(x, dx))
        assert_array_equal(dx, x + 1)


@dataclass
class Particle:
    speed: float
    trail: np.ndarray
    steps: int


def test_objects_and_containers(autodiff):
    def f(particle, table):
        particle.speed = particle.speed * table["drag"][0]
        return particle.speed * particle.trail[1] * particle.steps

    particle, table = Particle(2.0, np.array([1.0, 3.0]), 2), {"drag": [0.5]}
    d_particle, d_table = ad.make_zero((particle, table))
    d_particle.speed, trail, drag = 1.0, d_particle.trail, d_table["drag"]
    autodiff(Reverse, f, Duplicated(particle, d_particle), Duplicated(table, d_table))
    assert (particle.speed, d_particle.speed, drag, list(trail)) == (1.0, 3.5, [14.0], [0.0, 2.0])


def test_a_closure_has_a_shadow(autodiff):
    weights, gain = np.array([1.0, 2.0]), 3.0

    def f(x):
        return gain * np.sum(weights * x)

    df = ad.make_zero(f)
    assert autodiff(Reverse, Duplicated(f, df), Active(5.0)) == ((9.0,),)
    d_gain, d_weights = (cell.cell_contents for cell in df.__closure__)
    assert (d_gain, list(d_weights), gain) == (15.0, [15.0, 15.0], 3.0)


def shift(a, b):
    a[1] *= b[1]
    return b[0] * b[1]


def test_arrays_that_overlap_with_shadows_that_do(autodiff, u):
    da, db = ad.make_zero((u[:], u[1:]))
    assert autodiff(ReverseWithPrimal, shift, Duplicated(u[:], da), Duplicated(u[1:], db))[1] == 18.0
    assert_array_equal(da, [0.0, 9.0, 12.0])


def test_one_array_twice_with_one_shadow(autodiff, u):
    du = np.ones(3)
    autodiff(Reverse, lambda a, b: np.sum(a * b), Duplicated(u, du), Duplicated(u, du))
    assert_array_equal(du, 1 + 2 * u)


def test_one_list_twice_with_one_shadow(autodiff):
    def f(a, b):
        return a[0] * a[0] * b[0]

    items, shadow = [2.0], [1.0]
    autodiff(Reverse, f, Duplicated([2.0], [0.0]), Duplicated([2.0], [0.0]))
    assert autodiff(Forward, f, Duplicated(items, shadow), Duplicated(items, shadow)) == (8.0, 12.0)
    autodiff(Reverse, f, Duplicated(items, shadow), Duplicated(items, shadow))
    assert shadow == [13.0]


def test_the_seed_of_a_slot_that_held_an_integer_is_used_up(autodiff):
    def f(slots, x):
        slots[0] = x * x

    shadow = [1.0]
    assert autodiff(Reverse, f, Duplicated([0], shadow), Active(3.0)) == ((None, 6.0),)
    assert shadow == [0.0]


def test_forward(autodiff, u):
    du = np.array([1.0, 0.0, 0.0])
    assert autodiff(Forward, relax, Duplicated, Duplicated(u, du), Duplicated(2.0, 1.0)) == (24.0, 48.0)
    assert_array_equal(du, [1.0, 6.0, 48.0])
    assert autodiff(Forward, lambda x: x * x, DuplicatedNoNeed, Duplicated(3.0, 1.0)) == (6.0,)
    assert autodiff(Forward, lambda x: x * x, Const, Duplicated(3.0, 1.0)) == ()


def test_forward_batch(autodiff, u):
    lanes = np.array([1.0, 0.0, 0.0]), np.zeros(3)
    found = autodiff(Forward, relax, BatchDuplicated, BatchDuplicated(u, lanes), BatchDuplicated(2.0, (0.0, 1.0)))
    assert found == (24.0, (24.0, 24.0))
    assert_array_equal([u, *lanes], [[1.0, 4.0, 24.0], [1.0, 4.0, 24.0], [0.0, 2.0, 24.0]])


def test_reverse_batch(autodiff, u):
    lanes = np.zeros(3), np.array([0.0, 1.0, 0.0])
    assert autodiff(Reverse, relax, BatchDuplicated(u, lanes), Active(2.0)) == ((None, (24.0, 26.0)),)
    assert_array_equal([u, *lanes], [[1.0, 4.0, 24.0], [24.0, 12.0, 8.0], [28.0, 14.0, 8.0]])


def test_split_mode(backend, u):
    du = np.zeros(3)
    augmented, reverse = ad.autodiff_thunk(relax, Active, backend=backend)
    tape, value, shadow = augmented(Duplicated(u, du), Active(2.0))
    assert (value, shadow) == (24.0, None)
    u[:] = -1.0
    with pytest.raises(ad.ActivityError, match="seed"):
        reverse(tape)
    assert reverse(tape, 0.5) == (None, 12.0)
    assert_array_equal([u, du], [[-1.0] * 3, [12.0, 6.0, 4.0]])


def test_split_mode_with_a_duplicated_result(backend, u):
    augmented, reverse = ad.autodiff_thunk(lambda x, k: k * x * x, Duplicated, backend=backend)
    du = np.zeros(3)
    tape, value, shadow = augmented(Duplicated(u, du), Active(2.0))
    shadow[1] = 1.0
    assert reverse(tape) == (None, 4.0)
    assert_array_equal([value, du], [[2.0, 8.0, 18.0], [0.0, 8.0, 0.0]])
    with pytest.raises(ad.ActivityError, match="number"):
        augmented(Active(1.0), Active(2.0))


def test_split_mode_with_a_batch(backend, u):
    augmented, reverse = ad.autodiff_thunk(relax, Active, backend=backend)
    tape, _, _ = augmented(BatchDuplicated(u, (np.zeros(3), np.zeros(3))), Active(2.0))
    assert reverse(tape, (1.0, 0.5)) == (None, (24.0, 12.0))


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "arguments",
    [
        lambda u: (Active(u), 2.0),
        lambda u: (Active([1.0]), 2.0),
        lambda u: (Duplicated(u, np.zeros(2)), 2.0),
        lambda u: (Duplicated(u, np.zeros(3, np.float32)), 2.0),
        lambda u: (Duplicated(u, [0.0] * 3), 2.0),
        lambda u: (Duplicated(u, None), 2.0),
        lambda u: (Duplicated(u, u[::-1]), 2.0),
        lambda u: (Duplicated(u, read_only(np.zeros(3))), 2.0),
        lambda u: (Duplicated(u, np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,))), 2.0),
        lambda u: (Duplicated(np.arange(3), np.zeros(3)), 2.0),
        lambda u: (Duplicated([1.0, 2.0], [0.0]), 2.0),
        lambda u: (Duplicated(items := [1.0], items), 2.0),
        lambda u: (Duplicated([1.0], items := [0.0]), items),
        lambda u: (Duplicated([1.0], items := [0.0]), Duplicated([2.0], items)),
        lambda u: (Duplicated(items := [1.0], [0.0]), Duplicated(items, [0.0])),
        lambda u: (u, Duplicated(2.0, 0.0)),
        lambda u: (u, Duplicated((2.0,), (0.0,))),
        lambda u: (u, Active),
        lambda u: (u, Const(Active(2.0))),
        lambda u: (Duplicated, u, Active(2.0)),
        lambda u: (Duplicated(u, np.zeros(3)), Duplicated(u[1:], np.zeros(2))),
        lambda u: (Duplicated(u, du := np.zeros(3)), Duplicated(np.ones(3), du)),
        lambda u: (BatchDuplicated(u, ()), 2.0),
        lambda u: (BatchDuplicated(u, (np.zeros(3),) * 2), 2.0),
        lambda u: (BatchDuplicated(u, (np.zeros(3), np.zeros(3))), Duplicated(np.ones(1), np.zeros(1))),
    ],
)
def test_bad_annotations_change_nothing(arguments, u, capsys):
    def f(u, k):
        print("ran")
        u[1] = 7.0
        return np.sum(k) * u[0]

    with pytest.raises(ad.ActivityError):
        ad.autodiff(Reverse, f, *arguments(u))
    assert_array_equal(u, [1.0, 2.0, 3.0])
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "arguments",
    [(Active(1.0),), (Active, Duplicated(1.0, 1.0)), (BatchDuplicated, Duplicated(1.0, 1.0)), (Duplicated(1.0, "1"),)],
)
def test_bad_annotations_of_forward_mode(arguments):
    with pytest.raises(ad.ActivityError):
        ad.autodiff(Forward, np.sin, *arguments)


def test_an_exception_leaves_the_shadows_as_they_were(autodiff, u):
    def f(u):
        u[0] = u[1] * u[2]
        return u[3]

    du = np.ones(3)
    with pytest.raises(IndexError):
        autodiff(Reverse, f, Duplicated(u, du))
    assert_array_equal([u, du], [[6.0, 2.0, 3.0], [1.0, 1.0, 1.0]])


def test_make_zero_keeps_aliasing_and_cycles(u):
    items = [u, u, u[1:], np.float32(2), "name"]
    items.append(items)
    zero = ad.make_zero(items)
    assert zero[0] is zero[1] and zero[5] is zero is not items
    assert (type(zero[3]), zero[3], zero[4]) == (np.float32, 0, "name")
    zero[2][0] = 5.0
    assert_array_equal([zero[0], u], [[0.0, 5.0, 0.0], [1.0, 2.0, 3.0]])
