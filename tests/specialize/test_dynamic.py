"""Derivatives through operations whose types only the run can tell."""

import collections
import weakref

import numpy as np
import pytest
from transform.oracles import check_first_order, check_pullback, check_second_order

import adjoint as ad


class Particle:
    def __init__(self, x):
        self.x, self.v, self.path = x, 0.0, []

    def kick(self, force):
        self.v += 0.1 * force
        self.path.append(self.v)


def unknown(thing):
    """The same object, of a type that the compiler cannot know."""
    return next(iter({id(thing): thing}.values()))


def method_writes_attributes(x):
    particle = unknown(Particle(x[0]))
    for k in range(3):
        particle.kick(x[k] * particle.x)
        particle.x += particle.v
    return particle.x * particle.path[1]


def closure_writes_a_cell(x):
    total = x[0]

    def absorb(value):
        nonlocal total
        total = total * np.sin(value)

    unknown(absorb)(x[1])
    return total * x[2]


@pytest.mark.parametrize("program", [method_writes_attributes, closure_writes_a_cell])
@pytest.mark.parametrize("check", [check_first_order, check_pullback, check_second_order])
def test_a_dynamic_call_writes_numbers_to_objects(program, check):
    check(program, "auto")


def multiples(x):
    return [x * k for k in range(int(x))]


def rows(x):
    return [np.sin(np.arange(1.0, 3.0) * x * k) for k in range(1, int(x) + 1)]


def dynamic_inside(x):
    total = 0.0
    for k in range(int(x) + 1):
        total += float(unknown(x * k) * x)
    return total


def test_derivatives_of_a_pullback_that_was_made_outside():
    _, pullback = ad.vjp(multiples, 2.0, backend="python")
    assert ad.jvp(pullback, ([0.5, 0.25],), ([0.0, 1.0],)) == ((0.25,), (1.0,))
    transposed = ad.vjp(pullback, [0.5, 0.25])[1]
    assert [transposed((3.0,)), transposed((5.0,))] == [([0.0, 3.0],), ([0.0, 5.0],)]

    _, pullback = ad.vjp(rows, 2.0, backend="python")
    slopes = [np.arange(1.0, 3.0) * k * np.cos(np.arange(1.0, 3.0) * 2 * k) for k in (1, 2)]
    ones = [np.ones(2), np.ones(2)]
    assert ad.jvp(pullback, ([np.zeros(2), np.zeros(2)],), (ones,))[1][0] == pytest.approx(np.sum(slopes))
    np.testing.assert_allclose(ad.vjp(pullback, ones)[1]((1.0,))[0], slopes)

    _, pullback = ad.vjp(dynamic_inside, 2.0, backend="python")
    assert ad.jvp(pullback, (0.5,), (1.0,)) == ((6.0,), (12.0,))
    assert ad.vjp(pullback, 0.5)[1]((1.0,)) == (12.0,)


def test_a_pullback_is_transposed_inside_another_derivative():
    def slope(x):
        _, pullback = ad.vjp(dynamic_inside, x)
        return ad.grad(lambda seed: pullback(seed)[0])(1.0) * x

    assert ad.value_and_grad(slope)(2.0) == (24.0, 24.0)


def test_an_empty_cotangent_is_a_shape_error(backend):
    _, pullback = ad.vjp(np.sin, np.ones(2), backend=backend)
    with pytest.raises(ad.ActivityError, match="shape"):
        pullback(np.ones(0))
    assert ad.vjp(np.sin, np.ones(0), backend=backend)[1](np.ones(0))[0].shape == (0,)


def noisy(x, k):
    print("ran")
    particle = unknown(Particle(x[0] * k))
    particle.kick(x[1] * particle.x)
    unknown(x)[0] = particle.v
    return particle.v * 10


def test_a_batch_passes_through_dynamic_operations(capsys):
    x, lanes = np.array([2.0, 3.0]), (np.array([1.0, 0.0]), np.array([0.0, 1.0]), np.zeros(2))
    batches = ad.BatchDuplicated(x, lanes), ad.BatchDuplicated(5.0, (0.0, 0.0, 1.0))
    value, tangents = ad.autodiff(ad.Forward, noisy, ad.BatchDuplicated, *batches)
    np.testing.assert_allclose([value, *tangents], [30, 15, 10, 6])
    np.testing.assert_allclose([x, *lanes], [[3, 3], [1.5, 0], [1, 1], [0.6, 0]])

    x, lanes = np.array([2.0, 3.0]), (np.zeros(2), np.array([10.0, 1.0]))
    ((_, slopes),) = ad.autodiff(ad.Reverse, noisy, ad.Active, ad.BatchDuplicated(x, lanes), ad.Active(5.0))
    np.testing.assert_allclose([x, slopes, *lanes], [[3, 3], [6, 12], [15, 10], [30, 21]])
    assert capsys.readouterr().out == "ran\nran\n"


def test_hessian_through_dynamic_operations():
    def energy(x):
        return unknown(x[0] * x[1]) * x[1]

    np.testing.assert_array_equal(ad.hessian(energy)(np.array([2.0, 3.0])), [[0, 6], [6, 4]])


class Node:
    def __init__(self, value):
        self.value = value


def test_a_dead_weak_proxy_is_passed_over():
    holder = Node(weakref.proxy(Node(1.0)))
    assert ad.grad(lambda x: x * len(weakref.getweakrefs(holder) + [holder]))(2.0) == 1.0


def test_a_derivative_behind_a_weak_reference_is_not_lost():
    def f(x):
        node = Node(None)
        reference = weakref.ref(node)
        node.value = x
        return x * reference().value

    assert ad.grad(f)(3.0) == 6.0


def appends_and_fails(items):
    unknown(items).append(items[0] * 2)
    raise KeyError("late")


def test_an_exception_leaves_the_writes_to_an_argument():
    items = [1.5]
    with pytest.raises(KeyError):
        ad.grad(appends_and_fails)(items)
    assert items == [1.5, 3.0]


def test_a_caught_exception_leaves_the_writes_to_an_argument(backend):
    def doubles_and_fails(particle):
        particle.x *= 2
        if particle.x > 0:
            raise KeyError("late")
        return particle.x

    def outer(x):
        particle = Particle(x)
        try:
            return ad.grad(doubles_and_fails)(particle).x
        except KeyError:
            return particle.x

    assert ad.value_and_grad(outer, backend=backend)(1.5) == (3.0, 2.0)


weights = [1.0]


def test_a_global_that_changes_its_structure_unseen_is_refused():
    def stale(x):
        unknown(lambda: weights.append(2.0))()
        return x * weights[-1]

    with pytest.raises(ad.UnsupportedError, match="changed a global"):
        ad.grad(stale)(1.0)


def test_an_argument_grows_in_a_dynamic_call():
    particle = Particle(2.0)
    slope = ad.grad(lambda p: unknown(p).kick(p.x * p.x) or p.v)(particle)
    assert (slope.x, particle.path) == (0.4, [0.4])


def test_stop_gradient_of_a_dynamic_value():
    assert ad.grad(lambda x: x * ad.stop_gradient(unknown(x)))(3.0) == 3.0


def test_collections_as_arguments():
    def drift(table, recent):
        recent.append(table["rate"] * recent[0] + table["missing"])
        return recent[0] * recent[1]

    table, recent = collections.defaultdict(float, rate=2.0), collections.deque([3.0, 5.0], maxlen=2)
    slopes = ad.grad(drift, (0, 1))(table, recent)
    assert slopes == ({"rate": 15.0}, collections.deque([10.0, 6.0]))
    assert (table, list(recent)) == ({"rate": 2.0, "missing": 0.0}, [5.0, 6.0])
    ordered = collections.OrderedDict(a=2.0, b=np.ones(2))
    assert ad.jvp(lambda p: p["a"] * p["b"].sum(), (ordered,), ({"a": 1.0, "b": np.ones(2)},)) == (4.0, 6.0)


def test_collections_as_results():
    def tally(x):
        totals = collections.defaultdict(float)
        totals["square"] += x * x
        return totals, collections.OrderedDict(cube=collections.deque([x**3]))

    assert ad.vjp(tally, 2.0)[1](({"square": 1.0}, {"cube": [1.0]})) == (16.0,)
    assert ad.jvp(tally, (2.0,), (1.0,))[1] == ({"square": 4.0}, {"cube": collections.deque([12.0])})
    with pytest.raises(ad.UnsupportedError, match="set"):
        ad.jvp(lambda x: {x * x}, (2.0,), (1.0,))


def test_constant_arrays_as_they_come_from_files(tmp_path):
    np.save(tmp_path / "data.npy", [1.0, 2.0])
    table = np.array([(1.0, 0), (2.0, 0)], [("x", float), ("flag", np.int8)])
    for data in (np.load(tmp_path / "data.npy", mmap_mode="r"), np.array([1, 2], ">f8"), table["x"]):
        assert ad.grad(lambda k, data: np.sum(k * data) + np.dot(data, np.full(2, k)))(2.0, data) == 6.0


def test_a_growing_log_compiles_once(backend):
    log = []

    def square(x):
        log.append(x * x)
        return x * x

    slope = ad.grad(square, backend=backend)
    assert [slope(x) for x in (1.0, 2.0, 3.0)] == [2.0, 4.0, 6.0]
    assert (log, len(slope._dispatch.known)) == ([1.0, 4.0, 9.0], 1)


def test_a_dynamic_reshape_is_a_view():
    def overwritten(x):
        y = x * x
        unknown(y).reshape(2, 3)[0, 0] = x[1] * x[2]
        return y @ x

    check_first_order(overwritten, "auto")


def test_a_subclass_of_dict_as_an_argument():
    class Parameters(dict):
        __getattr__ = dict.__getitem__

    slopes = ad.grad(lambda p: p.a * p.b**2)(Parameters(a=2.0, b=3.0))
    assert (type(slopes), slopes.a, slopes.b) == (Parameters, 9.0, 12.0)
