"""Arguments, globals and closures: what the caller sees afterwards, and what a later call sees of changes to them."""

import dataclasses
import functools
import math
import types

import numpy as np
import pytest

import adjoint as ad

gain = 2.0
calls = 0
settings = {"power": 2}
history = []


def helper(x):
    return x * x


class Model:
    offset = 1.0

    def __init__(self, weight):
        self.weight = weight

    def predict(self, x):
        return self.weight * x + self.offset * x * x


@dataclasses.dataclass
class Tally:
    count: int = 0
    last: float = 0.0


def uses_globals(x):
    return gain * helper(x) + x ** settings["power"]


@pytest.mark.parametrize(
    ("name", "value", "slope"),
    [("gain", 3.0, 24.0), ("gain", 1, 12.0), ("helper", math.sin, 2 * math.cos(3) + 6), ("settings", {"power": 3}, 39)],
)
def test_a_rebound_global_is_seen(backend, monkeypatch, name, value, slope):
    derivative = ad.grad(uses_globals, backend=backend)
    assert derivative(3.0) == 18.0
    monkeypatch.setitem(globals(), name, value)
    assert derivative(3.0) == pytest.approx(slope)


def test_changes_to_an_object_and_its_class_are_seen(backend, monkeypatch):
    model = Model(2.0)
    derivative = ad.grad(lambda x: model.predict(x), backend=backend)
    assert derivative(3.0) == 8.0
    model.weight = 5.0
    assert derivative(3.0) == 11.0
    monkeypatch.setattr(Model, "offset", 2.0)
    assert derivative(3.0) == 17.0
    model.offset = 0.0
    assert derivative(3.0) == 5.0
    monkeypatch.setattr(Model, "predict", lambda self, x: -x)
    assert derivative(3.0) == -1.0
    model.predict = helper
    assert derivative(3.0) == 6.0


def test_a_class_attribute_that_appears_is_seen(backend):
    class Base:
        scale = 2.0

    class Derived(Base):
        pass

    derivative = ad.grad(lambda x: x * Derived().scale + x * getattr(Derived(), "extra", 0.0), backend=backend)
    assert derivative(1.0) == 2.0
    Derived.scale = 3.0
    assert derivative(1.0) == 3.0
    Derived.extra = 10.0
    assert derivative(1.0) == 13.0


def test_a_special_method_that_is_replaced_is_seen(backend):
    class Factor:
        def __mul__(self, x):
            return 2.0 * x

    derivative = ad.grad(lambda x: Factor() * x + x * hasattr(Factor, "flag"), backend=backend)
    assert derivative(1.0) == 2.0
    Factor.__mul__ = lambda self, x: 5.0 * x
    assert derivative(1.0) == 5.0
    Factor.flag = None
    assert derivative(1.0) == 6.0


def test_cells_defaults_and_partials_are_read_on_each_call(backend):
    k = 2.0

    def scaled(x, by=1.0, *, more=0.0):
        return (k * by + more) * x

    derivative = ad.grad(scaled, backend=backend)
    assert derivative(1.0) == 2.0
    k, scaled.__defaults__ = 3.0, (2.0,)
    assert derivative(1.0) == 6.0
    assert [ad.grad(functools.partial(scaled, more=m), backend=backend)(1.0) for m in (1.0, 2.0)] == [7.0, 8.0]


def records(x, tally, seen, table):
    global calls
    calls += 1
    for i in range(3):
        tally.count += 1
        tally.last = x * i
        seen.append(i)
        table["x"] = x * x
        history.append(x)
        if x < 0:
            raise ValueError
    return x * x


def test_writes_happen_once(backend):
    tally, seen, table, before = Tally(), [], {}, calls
    history.clear()
    assert ad.grad(records, backend=backend)(3.0, tally, seen, table) == 6.0
    assert (tally, seen, table, calls, history) == (Tally(3, 6.0), [0, 1, 2], {"x": 9.0}, before + 1, [3.0] * 3)


def test_writes_before_an_exception_stay(backend):
    tally, seen, table, before = Tally(), [], {}, calls
    with pytest.raises(ValueError):
        ad.grad(records, backend=backend)(-3.0, tally, seen, table)
    assert (tally.count, seen, table, calls) == (1, [0], {"x": 9.0}, before + 1)


def test_one_object_passed_twice(backend):
    def through_both(x, a, b):
        a.last = x * x
        return b.last * x

    derivative, tally = ad.grad(through_both, backend=backend), Tally(0, 5.0)
    assert derivative(2.0, Tally(), tally) == 5.0
    assert derivative(2.0, tally, tally) == 12.0
    assert derivative(2.0, Tally(), Tally(0, 7.0)) == 7.0


def test_lists_from_outside_are_edited_in_place(backend):
    def edit(x, values, table):
        values.reverse()
        values.insert(0, x)
        table["c"] = table.pop("a")
        table["a"] = values.pop()
        return values[0] * values[1] * table["c"]

    values, table = [1.0, 2.0], {"a": 3.0, "b": 4.0}
    assert ad.grad(edit, backend=backend)(5.0, values, table) == 6.0
    assert (values, list(table.items())) == ([5.0, 2.0], [("b", 4.0), ("c", 3.0), ("a", 1.0)])


def fit(x, data):
    return sum((x - v) ** 2 for v in data) + x * data[-1] + x * np.mean(data)


@pytest.mark.parametrize("cls", [float, int, np.float64])
def test_a_long_list_of_numbers_is_read_on_each_call(backend, cls):
    derivative, data = ad.grad(fit, backend=backend), [cls(k) for k in range(100)]
    for _ in range(2):
        assert derivative(1.0, data) == pytest.approx(2 * (len(data) - sum(data)) + data[-1] + np.mean(data))
        data.append(cls(7))
        data[0] = cls(3)


def test_a_long_list_that_is_active_mixed_or_written():
    data = [float(k) for k in range(70)]
    expected = 2 * (np.array(data) - 1) + 1 / 70 + np.eye(70)[-1]
    np.testing.assert_allclose(ad.grad(fit, 1)(1.0, data), expected)
    assert ad.grad(fit)(1.0, [0, *data[1:]]) == pytest.approx(ad.grad(fit)(1.0, data))

    def write(x, data):
        data[3] = x * x
        return sum(data)

    assert (ad.grad(write)(3.0, data), data[3]) == (6.0, 9.0)


def test_an_uncompiled_call_changes_what_is_read_afterwards():
    state = types.SimpleNamespace(values=[1.0])
    bump = eval("lambda values: values.append(values[-1] + 1.0)")

    def bumped(x):
        before = state.values[-1]
        bump(state.values)
        return x * before * state.values[-1]

    assert [ad.grad(bumped)(1.0) for _ in range(2)] == [2.0, 6.0]


def test_a_returned_list_has_a_tangent(backend):
    def powers(x):
        values = [1.0]
        for _ in range(3):
            values.append(values[-1] * x)
        return np.array(values)

    np.testing.assert_allclose(ad.jvp(powers, (2.0,), (1.0,), backend=backend)[1], [0, 1, 4, 12])
    value, tangent = ad.jvp(lambda x: [x**k for k in range(20)], (2.0,), (1.0,))
    assert (value[3], tangent[3]) == (8.0, 12.0)


def test_second_derivative_through_a_growing_list(backend):
    def product(x):
        values = [x]
        for _ in range(19):
            values.append(values[-1] * x)
        return values.pop()

    assert ad.grad(ad.grad(product), backend=backend)(1.1) == pytest.approx(380 * 1.1**18)


def test_parts_of_a_complex_array_are_assigned(backend):
    def modulus(x):
        z = np.zeros(2, complex)
        z.real, z.imag = x, x * x
        return np.sum(np.abs(z) ** 2)

    assert ad.grad(modulus, backend=backend)(2.0) == pytest.approx(72.0)


@dataclasses.dataclass(unsafe_hash=True)
class Species:
    name: str
    mass: float = dataclasses.field(compare=False)


@pytest.mark.parametrize("make", [dict.fromkeys, frozenset])
def test_the_fields_of_a_key_are_no_constants(make):
    def weight(x, mixture):
        return sum(species.mass * x for species in mixture)

    def heavier(x, water, mixture):
        water.mass = x * x
        return weight(x, mixture)

    slope, water = ad.grad(weight), Species("water", 18.0)
    assert [slope(2.0, make([Species("water", mass)])) for mass in (18.0, 20.0)] == [18.0, 20.0]
    assert ad.value_and_grad(heavier)(2.0, water, make([water])) == (8.0, 12.0)


def test_a_descriptors_new_methods_are_seen():
    class Scaled:
        def __get__(self, thing, owner):
            return thing.held

        def __set__(self, thing, value):
            thing.held = value

    class Holder:
        level = Scaled()

    def f(x):
        holder = Holder()
        holder.level = x
        return holder.level

    slope = ad.grad(f, backend="python")
    assert slope(1.0) == 1.0
    Scaled.__get__ = lambda self, thing, owner: 2 * thing.held
    assert slope(1.0) == 2.0
    Scaled.__set__ = lambda self, thing, value: setattr(thing, "held", 3 * value)
    assert slope(1.0) == 6.0
