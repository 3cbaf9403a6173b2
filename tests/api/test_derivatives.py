"""`grad` and its relatives."""

import copy
import inspect
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adjoint as ad


def relax(u, k):
    for i in range(1, len(u)):
        u[i] = k * u[i - 1] * u[i]
    return u[-1]


def line(x, slope=2.0, *, offset=1.0):
    """A line."""
    return slope * x + offset * x * x


def test_argnums(backend):
    assert ad.grad(line, backend=backend)(3.0, 5.0) == 11.0
    assert ad.grad(line, -1, backend=backend)(3.0, 5.0) == 3.0
    assert ad.grad(line, (1, 0), backend=backend)(3.0, 5.0, offset=0.0) == (3.0, 5.0)
    assert ad.value_and_grad(line, (0,), backend=backend)(3.0) == (15.0, (8.0,))


def test_a_gradient_has_the_signature_of_its_function(backend):
    derivative = ad.grad(line, (0, 1), backend=backend)
    assert inspect.signature(derivative) == inspect.signature(line)
    assert (derivative.__name__, derivative.__doc__) == ("line", "A line.")
    assert derivative(slope=5.0, x=3.0) == (11.0, 3.0)
    assert derivative(3.0, offset=0.0) == (2.0, 3.0)
    with pytest.raises(TypeError, match="'x'"):
        derivative(slope=1.0)


def test_has_aux(backend):
    def f(x):
        return x * x, {"double": 2 * x, "label": "square"}

    aux = {"double": 6.0, "label": "square"}
    assert ad.grad(f, has_aux=True, backend=backend)(3.0) == (6.0, aux)
    assert ad.value_and_grad(f, has_aux=True, backend=backend)(3.0) == ((9.0, aux), 6.0)


def test_integers_are_taken_as_floats(backend):
    gradient = ad.grad(lambda x: np.sum(x * x) / 4, backend=backend)
    assert gradient(3) == gradient(np.int32(3)) == 1.5
    assert_array_equal(gradient(np.array([1, 3])), np.array([0.5, 1.5]), strict=True)


def test_dtypes_and_shapes_are_the_arguments(backend):
    gradient = ad.grad(lambda x: np.sum(np.abs(x) ** 2), backend=backend)
    for x in (np.float32([[1, 2]]), np.float32(3), np.array(3.0), np.array([3 + 4j]), np.zeros((0, 2))):
        assert type(gradient(x)) is type(x)
        assert_allclose(gradient(x), 2 * x, strict=True)


class Point(NamedTuple):
    x: float
    y: float


@dataclass
class Body:
    mass: float
    place: Point
    spins: list
    count: int


def test_a_gradient_has_the_structure_of_its_argument(backend):
    def f(world):
        body = world["body"]
        return body.count * body.mass * body.place.x + body.spins[1] * np.sum(body.spins[0])

    found = ad.grad(f, backend=backend)({"body": Body(2.0, Point(3.0, 4.0), [np.ones(1), 7.0], 5), "name": "moon"})
    assert found == {"body": Body(15.0, Point(10.0, 0.0), [np.array([7.0]), 1.0], None), "name": None}
    assert type(found["body"].place) is Point


@pytest.mark.parametrize("f", [lambda x, y: np.sum(x + y), lambda x, y: np.sum(x), lambda x, y: 1.0])
def test_gradients_are_fresh_memory(backend, f):
    derivative, args = ad.grad(f, (0, 1), backend=backend), (np.ones(3), np.ones(3))
    arrays = [*args, *derivative(*args), *derivative(*args)]
    for k, array in enumerate(arrays):
        array[:] = k + np.arange(3)
    assert_array_equal(arrays, np.arange(6)[:, None] + np.arange(3))


def test_cotangents_and_tangents_are_neither_changed_nor_returned(backend):
    x, seed = np.ones(2), np.array([3.0, 4.0])
    [back] = ad.vjp(lambda x: x, x, backend=backend)[1](seed)
    _, forth = ad.jvp(lambda x: x, (x,), (seed,), backend=backend)
    assert_array_equal([back, forth], [seed, seed])
    assert not np.shares_memory(back, seed) and not np.shares_memory(forth, seed)
    ad.jvp(relax, (x, 2.0), (seed, None), backend=backend)
    assert_array_equal(seed, [3.0, 4.0])


def test_overlapping_arguments_that_are_only_read_get_partial_derivatives(backend):
    x = np.array([1.0, 2.0, 3.0])
    derivative = ad.grad(lambda a, b: np.sum(a * a * b), (0, 1), backend=backend)
    assert_array_equal(derivative(x, x), [2 * x * x, x * x])
    assert_array_equal(derivative(x[:2], x[1:]), [[4.0, 12.0], [1.0, 4.0]])
    assert_array_equal(derivative(np.broadcast_to(x[1], 3), x), [4 * x, [4.0] * 3])


def test_one_list_as_two_arguments_gets_partial_derivatives(backend):
    def f(a, b):
        return a[0] * a[0] * b[0]

    items = [2.0]
    assert ad.grad(f, (0, 1), backend=backend)(items, items) == ([8.0], [4.0])
    assert ad.jvp(f, (items, items), ([0.0], [1.0]), backend=backend) == (8.0, 4.0)


def test_an_object_that_one_argument_holds_twice_has_one_gradient_whatever_came_before(backend):
    derivative, items = ad.grad(lambda pair: pair[0][0] ** 2 * pair[1][0], backend=backend), [2.0]
    assert derivative([[2.0], [2.0]]) == [[8.0], [4.0]]
    first, second = derivative([items, items])
    assert first is second and first == [12.0]


@pytest.mark.parametrize("argnums", [0, 1, (0, 1)])
def test_overlapping_arguments_that_are_written_are_refused(backend, argnums):
    def f(a, b):
        a[1] *= 2.0
        return a[1] * b[0]

    x, derivative = np.array([1.0, 2.0, 3.0]), ad.grad(f, argnums, backend=backend)
    derivative(x.copy(), x.copy())
    with pytest.raises(ad.ActivityError, match="overlap"):
        derivative(x, x[1:])
    assert_array_equal(x, [1.0, 2.0, 3.0])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ad.grad(3.0), TypeError, "callable"),
        (lambda: ad.grad(line, "x"), TypeError, "argnums"),
        (lambda: ad.grad(line, True), TypeError, "argnums"),
        (lambda: ad.grad(line, backend="gpu"), ValueError, "backend"),
        (lambda: ad.grad(line, 2)(1.0), ad.ActivityError, "argument 2"),
        (lambda: ad.grad(line, (0, -1))(1.0), ad.ActivityError, "twice"),
        (lambda: ad.grad(line)("1"), ad.ActivityError, "str"),
        (lambda: ad.grad(line)(np.ones(2)), ad.ActivityError, "real scalar"),
        (lambda: ad.grad(np.sum, backend="native")(np.ma.ones(2)), ad.UnsupportedError, "MaskedArray"),
        (lambda: ad.vjp(lambda x: {"a": x}, 1.0)[1]({"b": 1.0}), ad.ActivityError, "structure"),
        (lambda: ad.grad(line)(1j), ad.ActivityError, "real scalar"),
        (lambda: ad.grad(lambda x: None)(1.0), ad.ActivityError, "real scalar"),
        (lambda: ad.grad(line, has_aux=True)(1.0), ad.ActivityError, "pair"),
        (lambda: ad.jvp(line, np.ones(2), np.ones(2)), TypeError, "tuple"),
        (lambda: ad.jvp(line, (1.0, 2.0), (1.0,)), ad.ActivityError, "tangents"),
        (lambda: ad.jvp(line, (np.ones(2),), (np.ones(3),)), ad.ActivityError, "shape"),
        (lambda: ad.vjp(line, np.ones(2))[1](np.ones(3)), ad.ActivityError, "shape"),
        (lambda: ad.vjp(line, np.ones(2))[1](np.ones(1)), ad.ActivityError, "shape"),
        (lambda: ad.vjp(line, np.ones(2))[1](1.0), ad.ActivityError, "dimensions"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_pullback_is_reusable_and_keeps_its_own_copies(backend):
    def f(u, k):
        relax(u, k)
        return np.exp(u / 24), k

    u = np.array([1.0, 2.0, 3.0])
    (value, _), pullback = ad.vjp(f, u, 2.0, backend=backend)
    u[:] = value[:] = -1.0
    for weight in (1.0, 2.0):
        du, dk = pullback((np.array([0.0, 0.0, weight]), 10.0))
        assert_allclose([*du, dk - 10.0], weight * math.e * np.array([1.0, 1 / 2, 1 / 3, 1.0]))


def test_vjp_leaves_integers_alone(backend):
    dx, di = ad.vjp(lambda x, i: x[i] ** 2, np.array([1.0, 3.0]), 1, backend=backend)[1](1.0)
    assert di is None
    assert_array_equal(dx, [0.0, 6.0])


def test_jvp(backend):
    u = np.array([1.0, 2.0, 3.0])
    assert ad.jvp(relax, (u, 2.0), (np.array([1.0, 0.0, 1.0]), 0.5), backend=backend) == (24.0, 44.0)
    assert_array_equal(u, [1.0, 4.0, 24.0])
    assert ad.jvp(line, [3, 5.0], [1, None], backend=backend) == (24.0, 11.0)


def test_stop_gradient(backend):
    def f(x):
        held = ad.stop_gradient({"x": x, "first": x[0]})
        return np.sum(x * held["x"]) * held["first"]

    x = np.array([2.0, 3.0])
    assert ad.stop_gradient(x) is x
    assert_array_equal(ad.grad(f, backend=backend)(x), [4.0, 6.0])


def test_derivatives_nest(backend):
    def outer(x):
        return x * ad.grad(lambda y: x * y + y * y)(x)

    assert ad.grad(outer, backend=backend)(2.0) == 12.0
    assert ad.grad(ad.grad(ad.grad(lambda x: x**4)), backend=backend)(2.0) == 48.0
    assert ad.grad(lambda x: ad.jvp(cube, (x,), (1.0,))[1], backend=backend)(2.0) == 12.0
    assert ad.grad(lambda x: cube(x) + cube.grad(x), backend=backend)(2.0) == 24.0


def test_a_derivative_made_in_compiled_code_can_leave_it(backend):
    made = ad.differentiable(lambda: (ad.grad(line), ad.differentiable(line)), backend=backend)()
    assert (made[0](3.0), made[1](3.0), made[1].grad(x=3.0)) == (8.0, 15.0, 8.0)


@ad.differentiable
def cube(x):
    return x**3


@ad.grad
def slope_of_square(x):
    return x * x


@ad.grad
@ad.grad
def curvature_of_cube(x):
    return x**3


@dataclass
class Spring:
    stiffness: float

    @ad.differentiable
    def energy(self, x):
        return 0.5 * self.stiffness * x * x

    @ad.grad
    def tension(self, x):
        return 0.5 * self.stiffness * x * x

    @staticmethod
    @ad.differentiable(argnums=1)
    def work(force, distance):
        return force * distance


def test_decorators():
    assert (cube(2.0), cube.grad(2), cube.value_and_grad(2.0)) == (8.0, 12.0, (8.0, 12.0))
    assert (slope_of_square(3.0), curvature_of_cube(3.0)) == (6.0, 18.0)


def test_methods():
    soft, stiff = Spring(2.0), Spring(10.0)
    assert (soft.energy(3.0), soft.energy.grad(3.0), stiff.energy.grad(3.0), soft.tension(3.0)) == (9, 6, 30, 6)
    soft.stiffness = 4.0
    assert soft.energy.grad(3.0) == 12.0
    assert Spring.energy.grad(soft, 3.0) == Spring(4.5)
    assert soft.work.grad(5.0, 2.0) == Spring.work.grad(5.0, 2.0) == 5.0


def test_methods_inside_a_derivative(backend):
    def f(stiffness, x):
        spring = Spring(stiffness)
        return spring.energy(x) + spring.tension(x) + spring.energy.grad(x)

    assert ad.grad(f, (0, 1), backend=backend)(2.0, 3.0) == (10.5, 10.0)


@pytest.mark.parametrize("clone", [lambda f: pickle.loads(pickle.dumps(f)), copy.deepcopy], ids=["pickle", "copy"])
@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (cube, 27.0),
        (cube.grad, 27.0),
        (cube.value_and_grad, (27.0, 27.0)),
        (ad.grad(cube.grad), 18.0),
        (slope_of_square, 6.0),
        (ad.grad(slope_of_square), 2.0),
        (curvature_of_cube, 18.0),
        (ad.differentiable(line), 15.0),
        (ad.grad(line, (0, 1), backend="python"), (8.0, 3.0)),
        (ad.grad(np.square), 6.0),
        (Spring(2.0).energy, 9.0),
        (Spring(2.0).energy.grad, 6.0),
        (Spring(2.0).tension, 6.0),
    ],
)
def test_pickling(clone, f, expected):
    assert f(3.0) == clone(f)(3.0) == expected


def test_errors_survive_pickling():
    with pytest.raises(ad.ActivityError) as caught:
        ad.grad(line)(np.ones(2))
    clone = pickle.loads(pickle.dumps(caught.value))
    assert (type(clone), str(clone)) == (ad.ActivityError, str(caught.value))


SCALE = 2.0


def test_globals_are_live_and_effects_happen_once(backend, monkeypatch, capsys):
    def f(x):
        print("called")
        return SCALE * x * x

    derivative = ad.grad(f, backend=backend)
    assert "def f_reverse(" in derivative.source(1.0)
    assert derivative(1.0) == 4.0
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert derivative(1.0) == 10.0
    assert capsys.readouterr().out.split() == ["called", "called"]


def test_an_exception_points_at_its_line_and_spoils_nothing(backend):
    def pick(x, i):
        first = x[0]
        return first * x[i]

    derivative = ad.grad(pick, backend=backend)
    with pytest.raises(IndexError) as caught:
        derivative(np.ones(3), 3)
    assert "return first * x[i]" in "".join(caught.value.__notes__)
    assert_array_equal(derivative(np.array([2.0, 3.0]), -1), [3.0, 2.0])


def test_many_threads(backend):
    derivative = ad.grad(relax, 1, backend=backend)
    _, pullback = ad.vjp(relax, np.ones(500), 1.0, backend=backend)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: derivative(np.ones(n), 1.0), range(500, 540))) == list(range(499, 539))
        assert list(pool.map(lambda n: pullback(float(n))[1], range(40))) == [499.0 * n for n in range(40)]
