"""The structure of differentiated arguments: shared objects, seeds that do not fit, and classes that are refused."""

import array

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
    "argument", [array.array("d", [2.0]), np.ones(1, np.float16), np.ones(1, ">f8"), np.ma.ones(1)]
)
def test_unsupported_arguments_are_refused(argument):
    with pytest.raises(ad.UnsupportedError, match="with respect to"):
        ad.grad(lambda thing: thing[0] ** 2, backend="native")(argument)


def test_generic_code_takes_another_byte_order():
    assert ad.grad(lambda x: x[0] ** 2)(np.full(1, 3.0, ">f8")).tolist() == [6.0]


@pytest.mark.parametrize("argument", [array.array("d", [2.0]), np.ones(1, np.float16)])
def test_generic_code_refuses_arguments_without_room_for_derivatives(argument):
    with pytest.raises(ad.UnsupportedError, match="cannot be differentiated"):
        ad.grad(lambda thing: thing[0] ** 2)(argument)


def test_a_cotangent_with_an_unknown_key_is_refused():
    _, pullback = ad.vjp(lambda x: {"a": x * x}, 2.0)
    assert pullback({"a": 1.0}) == (4.0,)
    with pytest.raises(ad.ActivityError, match="structure"):
        pullback({"b": 1.0})


class Particle:
    def __init__(self, position, trail):
        self.position, self.trail = position, trail


def test_a_differentiated_object_is_written(backend):
    def advance(particle):
        particle.position *= particle.trail[0]
        particle.trail[0] = particle.position
        return particle.position * particle.trail[0]

    particle = Particle(2.0, [3.0])
    gradient = ad.grad(advance, backend=backend)(particle)
    assert (gradient.position, gradient.trail) == (36.0, [24.0])
    assert (particle.position, particle.trail) == (6.0, [6.0])


@pytest.mark.parametrize("size", [3, 70])
def test_a_differentiated_list_is_written_and_grown_in_a_loop(size):
    def double(values):
        for i in range(len(values)):
            values[i] = values[i] * values[i]
            values.append(2 * values[i])
        return sum(values)

    values = [float(k) for k in range(size)]
    assert ad.grad(double)(values) == [6.0 * k for k in range(size)]
    assert values == [factor * k * k for factor in (1, 2) for k in range(size)]


@pytest.mark.parametrize("size", [3, 70])
@pytest.mark.parametrize("cls", [list, tuple])
def test_a_differentiated_sequence_is_read_in_loops(backend, cls, size):
    def chain(values):
        return sum(values[i] * values[i - 1] for i in range(len(values))) + sum(v * v for v in values)

    a = np.arange(size, dtype=float)
    gradient = ad.grad(chain, backend=backend)(cls(a.tolist()))
    assert gradient == cls(np.roll(a, 1) + np.roll(a, -1) + 2 * a)


def test_a_differentiated_dict_gains_a_key(backend):
    def note(table):
        table["square"] = table["x"] ** 2
        return table["square"]

    table = {"x": 3.0}
    assert (ad.grad(note, backend=backend)(table), table) == ({"x": 6.0}, {"x": 3.0, "square": 9.0})


def test_an_inner_derivative_of_a_list_that_grew(backend):
    def outer(x):
        values = []
        for k in range(3):
            values.append(x * k)
        return ad.grad(lambda y: sum(v * y * y for v in values))(x)

    assert ad.grad(outer, backend=backend)(2.0) == 24.0


def test_an_inner_derivative_with_respect_to_a_list_that_grew():
    def outer(x):
        values = []
        for k in range(3):
            values.append(x * k)
        return sum(ad.grad(lambda items: sum(v**3 for v in items))(values))

    assert ad.grad(outer)(2.0) == 60.0


def test_an_inner_derivative_appends_to_an_outer_list(backend):
    def outer(x):
        seen = []

        def cube(y):
            seen.append(y * y)
            return seen[-1] * y

        return sum(ad.grad(cube)(x * k) for k in range(20)) + sum(seen)

    assert ad.grad(outer, backend=backend)(0.5) == pytest.approx(4 * sum(k * k for k in range(20)))


@pytest.mark.parametrize("tangent", [[0.5] * 70, [1] * 70, [0, *[0.5] * 69]])
def test_a_long_list_in_the_other_modes(tangent):
    def squares(values):
        return sum(v * v for v in values)

    values, shadow = [float(k) for k in range(70)], [1.0] * 70
    assert ad.jvp(squares, (values,), (tangent,))[1] == 2 * np.dot(values, tangent)
    assert ad.vjp(squares, values)[1](1.0) == ([2 * v for v in values],)
    ad.autodiff(ad.Reverse, squares, ad.Active, ad.Duplicated(values, shadow))
    assert shadow == [2 * v + 1 for v in values]
    assert ad.jvp(ad.grad(squares), (values,), (tangent,))[1] == [2 * t for t in tangent]
    with pytest.raises(ad.ActivityError):
        ad.jvp(squares, (values,), (tangent[1:],))


def test_an_array_is_spread_over_the_parameters_that_are_left(backend):
    def decay(t, height, rate, offset):
        return height * np.exp(-rate * t) + offset

    gradient = ad.grad(lambda p: decay(2.0, *p, 1.0), backend=backend)
    assert gradient(np.array([3.0, 0.0])).tolist() == [1.0, -6.0]
    with pytest.raises(TypeError):
        gradient(np.ones(3))


def test_an_array_is_spread_over_parameters_with_defaults():
    gradient = ad.grad(lambda p: (lambda a, b=5.0: a * b)(*p))
    assert (gradient(np.array([2.0])).tolist(), gradient(np.array([2.0, 3.0])).tolist()) == ([5.0], [3.0, 2.0])
