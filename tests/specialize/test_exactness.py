"""Typed code either does what CPython does, or leaves the call to generic code. CPython is the oracle."""

import abc
import cmath
import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import gc
import itertools
import logging
import math
import sys
import types
import warnings
import weakref

import numpy as np
import pytest

import adjoint as ad
from adjoint.library.python.versions import compensated_sum

X = np.array([0.7, 1.3, 2.1])
GRID = np.arange(6.0).reshape(2, 3)
BUFFER = bytearray(24)
SETTINGS = types.ModuleType("settings")
SETTINGS.rate = 1.0
SETTINGS_BY_NAME = vars(SETTINGS)
t = (0.1, 0.2, 0.4)


def assert_as_python(f, backend="python"):
    value, gradient = ad.value_and_grad(f, backend=backend)(X.copy())
    np.testing.assert_allclose(value, f(X.copy()), rtol=1e-12)
    slopes = [(f(X + step) - f(X - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-7)


def each(*programs):
    return pytest.mark.parametrize("f", programs, ids=lambda f: f.__name__)


def since(minor, f):
    return pytest.param(f, marks=pytest.mark.skipif(sys.version_info < (3, minor), reason=f"needs Python 3.{minor}"))


# Floating-point errors.


def logarithms(x):
    return np.sum(np.log(x - 1.0))


def with_fallback(x):
    try:
        return logarithms(x)
    except (FloatingPointError, RuntimeWarning):
        return np.sum(x * x)


def under_errstate(x):
    with np.errstate(invalid="raise"):
        return with_fallback(x)


@contextlib.contextmanager
def strictly():
    with np.errstate(all="raise"):
        yield


def under_own_manager(x):
    with strictly():
        return with_fallback(x)


def under_seterr(x):
    old = np.seterr(invalid="raise")
    try:
        return with_fallback(x)
    finally:
        np.seterr(**old)


def under_filter(x):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return with_fallback(x)


def under_filter_option(x):
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        return with_fallback(x)


def counting_errors(x):
    seen = []
    with np.errstate(invalid="call", call=lambda kind, flag: seen.append(kind)):
        np.log(x - 1.0)
    return len(seen) * x[0]


def recording_warnings(x):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        np.log(x - 1.0)
    return len(seen) * x[0]


@each(
    under_errstate, under_own_manager, under_seterr, under_filter, under_filter_option, counting_errors,
    recording_warnings,
)  # fmt: skip
def test_floating_point_errors(f):
    assert_as_python(f)


def test_settings_from_outside_are_read_at_each_call():
    plain, guarded = (ad.value_and_grad(f, backend="python") for f in (logarithms, with_fallback))
    for _ in range(2):
        with np.errstate(all="ignore"):
            assert np.isnan(plain(X)[0]) and np.isnan(guarded(X)[0])
        with np.errstate(invalid="raise"):
            np.testing.assert_allclose(guarded(X)[1], 2 * X)
            with pytest.raises(FloatingPointError):
                plain(X)
        with warnings.catch_warnings(action="error"):
            np.testing.assert_allclose(guarded(X)[1], 2 * X)


def test_native_refuses_an_errstate_that_raises():
    with pytest.raises(ad.UnsupportedError, match="floating-point errors"):
        ad.grad(under_errstate, backend="native")(X)


# One memory under two names.


class Borg:
    state = {"rate": 1.0}

    def __init__(self):
        self.__dict__ = self.state


OURS, THEIRS = Borg(), Borg()


def through_shared_attributes(x):
    OURS.rate = x[0] * x[1]
    return THEIRS.rate * x[2]


def through_an_objects_dict(x):
    Borg.state["rate"] = x[0] * x[1]
    return THEIRS.rate * x[2]


def through_a_modules_dict(x):
    SETTINGS_BY_NAME["rate"] = x[0] * x[1]
    return SETTINGS.rate * x[2]


def through_vars(x):
    vars(SETTINGS).update(rate=x[0] * x[1])
    return SETTINGS.rate * x[2]


def through_a_buffer(x):
    np.frombuffer(BUFFER)[:] = x * x
    return np.frombuffer(BUFFER).sum() * x[1]


@each(through_shared_attributes, through_an_objects_dict, through_a_modules_dict, through_vars, through_a_buffer)
def test_aliases(f):
    assert_as_python(f)


def test_objects_that_come_to_share_their_attributes():
    class Part:
        pass

    def f(x, first, second):
        first.rate = x * x
        return second.rate * x

    first, second, slope = Part(), Part(), ad.grad(f, backend="python")
    first.rate = second.rate = 5.0
    assert slope(2.0, first, second) == 5.0
    second.__dict__ = first.__dict__
    assert slope(2.0, first, second) == 12.0


# Classes that change between calls.


@pytest.mark.parametrize(
    ("name", "member"),
    [
        ("__bool__", lambda self: False),
        ("__len__", lambda self: 0),
        ("__setattr__", lambda self, name, value: object.__setattr__(self, name, 3 * value)),
        ("__getattribute__", lambda self, name: 7.0),
        ("__iadd__", lambda self, other: Scaled(5.0)),
        ("scale", property(lambda self: 9.0, lambda self, value: None)),
    ],
)
def test_a_base_gains_a_member(name, member):
    class Base:
        pass

    class Part(Base):
        def __init__(self, scale):
            self.scale = scale

        def __add__(self, other):
            return Part(self.scale + other)

    def f(x):
        part = Part(2.0)
        part += 1.0
        return part.scale * x if part else -x

    slope = ad.grad(f, backend="python")
    assert slope(1.0) == 3.0
    setattr(Base, name, member)
    assert slope(1.0) == f(1.0) != 3.0


@dataclasses.dataclass(frozen=True)
class Scaled:
    scale: float


def test_a_class_is_registered_later():
    class Stiff(abc.ABC):  # noqa: B024
        pass

    slope = ad.grad(lambda x: 2 * x if isinstance(Scaled(x), Stiff) else x, backend="python")
    assert slope(1.0) == 1.0
    Stiff.register(Scaled)
    assert slope(1.0) == 2.0


def test_an_enums_operator_is_not_folded():
    rates = {1: 2.0}

    class Grade(enum.IntEnum):
        LOW = 1

        def __mul__(self, other):
            return rates[self.value] * other

    slope = ad.grad(lambda x: Grade.LOW * 2 * x + Grade.LOW * x, backend="python")
    assert slope(1.0) == 6.0
    rates[1] = 3.0
    assert slope(1.0) == 9.0


# Hooks that typed code has no model of.


class Large(type):
    def __instancecheck__(cls, thing):
        return thing.scale > 1


class Amplifier(metaclass=Large):
    pass


class Noted(Scaled):
    pass


class Angle:
    def __init__(self, degrees):
        self.degrees = degrees

    def __float__(self):
        return math.radians(self.degrees)

    def __floor__(self):
        return 7

    def __divmod__(self, other):
        return self.degrees, other


class Point(collections.namedtuple("Point", "x y")):
    pass


LABELLED = Point(1.0, 2.0)
LABELLED.weight = 3.0


def by_instance_check(x):
    return x[0] * isinstance(Scaled(x[1]), Amplifier) + x[2] * isinstance(Scaled(x[0]), Amplifier)


def beside_frozen_fields(x):
    noted = Noted(x[0])
    noted.extra = x[1]
    return noted.scale * noted.extra


def by_special_methods(x):
    return math.floor(Angle(x[0])) * x[1] + divmod(Angle(x[2]), 2.0)[0]


def by_a_tuples_attribute(x):
    return getattr(LABELLED, "weight", 1.0) * LABELLED.y * x[0]


def by_make_zero(x):
    shadow = ad.make_zero({"state": x * x})["state"]
    shadow += x
    return shadow @ x


def by_a_squared_mask(x):
    return np.sum(((x > 1) ** 2 * 100 + 100) * x)


@each(
    by_instance_check, beside_frozen_fields, by_special_methods, by_a_tuples_attribute, by_make_zero, by_a_squared_mask
)
def test_hooks(f):
    assert_as_python(f)


class Wrapped:
    """A decorator that is a descriptor, and no function."""

    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __get__(self, instance, owner):
        return functools.partial(self.__wrapped__, instance)


class Doubling:
    def __init__(self, value):
        self.value = value

    @Wrapped
    def __setattr__(self, name, value):
        object.__setattr__(self, name, 2 * value)

    @Wrapped
    def __mul__(self, other):
        return self.value * other


class Column:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values

    def sum(self, **options):
        return 5 * self.values[1]


class Dispatching(Column):
    def __array_function__(self, function, classes, args, kwargs):
        return 3 * self.values[0]


class Swapped(Point):
    def __iter__(self):
        return iter((self.y, self.x))


class Halving(type):
    def __setattr__(cls, name, value):
        super().__setattr__(name, value / 2)


class Constants(metaclass=Halving):
    gain = 1.0


def by_decorated_methods(x):
    return Doubling(x[0]) * x[1]


def by_a_wrapping_object(x):
    return Wrapped(np.sin).__wrapped__(x[0])


def by_a_method_that_numpy_calls(x):
    return np.sum(Column(x))


def by_array_function(x):
    return np.mean(Dispatching(x))


def by_a_tuples_own_iterator(x):
    first, _ = Swapped(x[0], x[1])
    return first


def by_a_metaclass(x):
    Constants.gain = x[0]
    return Constants.gain * x[1]


@each(
    by_decorated_methods, by_a_wrapping_object, by_a_method_that_numpy_calls, by_array_function,
    by_a_tuples_own_iterator, by_a_metaclass,
)  # fmt: skip
def test_protocols(f):
    assert_as_python(f)


def noting(x, seen):
    try:
        for item in x:
            seen.append(item)
            yield item
    finally:
        seen.append(2 * x[1])


def dropped_generator(x):
    seen = []
    next(noting(x, seen))
    return seen[-1]


def lazy_cycle(x):
    seen = []
    items = itertools.cycle(seen.append(item) for item in x)
    next(items)
    return seen[-1]


def empty_slice(x):
    items = iter(x)
    list(itertools.islice(items, 2, 0))
    return next(items)


def stale_group(x):
    return x[len(list(list(itertools.groupby([1, 1, 2]))[0][1]))]


def stopped_map(x):
    return x[len(list(map(next, [iter([1]), iter([])])))]


def initialized_again(x):
    items = [x[0]]
    items.__init__([x[1]])
    return items[0]


def identities(x):
    first, second = [lambda: 1 for _ in range(2)]
    return x[0] if first is second else x[1]


def identity_of_a_view(x):
    return x[0] if x[:] is x else x[1]


@each(
    dropped_generator, lazy_cycle, empty_slice, stale_group, stopped_map, initialized_again, identities,
    identity_of_a_view,
)  # fmt: skip
def test_standard_library(f):
    assert_as_python(f)


# Layouts and flags.


def in_memory_order(x):
    return x[0] * (2.0 * GRID.T).ravel("K")[1] + (x * GRID).T.flatten(order="A")[1]


def by_strides(x):
    return x[0] * (2.0 * GRID.T).strides[0]


def by_contiguity(x):
    return x[0] if (x[1] * GRID.T).flags.c_contiguous else x[2]


def by_a_reshaped_copy(x):
    scaled = x[0] * GRID.T
    scaled.reshape(-1)[1] = x[1]
    return np.sum(scaled)


def by_writeability(x):
    rows = np.broadcast_to(1.0 * x, (2, 3))
    rows = rows if rows.flags.writeable else rows.copy()
    rows[0] += x
    return np.sum(rows * rows)


def by_a_function_that_keeps_the_order(x):
    table = np.sort(np.concatenate([(x * GRID).T, GRID.T]), axis=0)
    table.ravel()[1] = 100 * x[1]
    return np.sum(table)


def by_the_result_of_a_loop(x):
    table = np.asfortranarray(x * GRID)
    for _ in range(40):
        table = 0.9 * table + 0.1 * x[0] * np.sin(table)
    table.ravel()[1] = 100 * x[1]
    return np.sum(table)


@each(by_a_function_that_keeps_the_order, by_the_result_of_a_loop)
def test_a_write_to_a_flattened_array(f):
    assert_as_python(f, "auto")


@pytest.mark.parametrize(
    "like",
    [
        np.zeros_like,
        np.array,
        copy.deepcopy,
        lambda model: model.copy("K"),
        lambda model: np.ones_like(np.concatenate([model, model])),
        lambda model: np.concatenate([np.ones_like(GRID.T)] * 2),
        lambda model: np.zeros_like(model, order="C"),
    ],
)
def test_a_write_to_an_array_that_is_laid_out_like_another(like):
    def f(x):
        model = (x * GRID).T * 2.0
        table = like(model)
        table.reshape(-1)[1] = 100 * x[1]
        return np.sum(table) + model.reshape(-1) @ np.arange(6.0)

    assert_as_python(f, "auto")


@each(in_memory_order, by_strides, by_contiguity, by_a_reshaped_copy, by_writeability)
def test_layout(f):
    assert_as_python(f, "auto")


def locked_by_method(a):
    a.setflags(write=False)
    return a


def locked_by_flag(a):
    a.flags.writeable = False
    return a


@pytest.mark.parametrize(
    "view", [np.diag, np.diagonal, lambda a: np.broadcast_to(a, (2, 3, 3)), locked_by_method, locked_by_flag]
)
def test_a_write_to_a_read_only_array_raises(view):
    def f(x):
        rows = view(np.outer(x, x))
        for _ in range(len(x) - 2):
            rows = rows[1:]
        rows[0] = 0.0
        return np.sum(rows)

    with pytest.raises(ValueError, match="read-only"):
        ad.grad(f, backend="python")(X)


def test_an_operand_that_may_have_been_overwritten_is_not_read():
    def f(x, reads_operand):
        right = 2.0 * x
        middle = np.median(right, overwrite_input=True)
        if not reads_operand:
            right[:] = x
        return middle * right[0]

    np.testing.assert_allclose(ad.grad(f, backend="python")(X, False), [2.6, 1.4, 0.0])
    with pytest.raises(ad.UnsupportedError, match="allowed to overwrite"):
        ad.grad(f, backend="python")(X, True)


def test_known_layouts_stay_native():
    def f(x):
        table = np.zeros((2, 3))
        table[1] = x
        table.setflags(write=False)
        return (2.0 * table).ravel("K")[4] * x.strides[0] * x.flags.c_contiguous + np.sum(np.broadcast_to(x, (2, 3)))

    assert_as_python(f, "native")


# Numbers.


def test_a_sum_that_decides_keeps_its_order():
    def f(x, steps):
        clock = 0.0
        for _ in range(steps):
            clock += 0.01
        return x[int(clock)] ** 2 + (x[0] if clock < 3.0 else x[1])

    x = np.arange(1.0, 6.0)
    assert ad.value_and_grad(f, backend="native")(x, 300)[0] == f(x, 300)


def series(x, terms):
    total, factorial = 1.0, 1
    for k in range(1, terms):
        factorial *= k
        total += x**k / factorial
    return total


def test_an_integer_outgrows_machine_code_before_any_effect(capsys):
    def f(x, terms):
        total = series(x, terms)
        print("done")
        return total

    assert ad.grad(f)(0.7, 25) == pytest.approx(math.exp(0.7))
    assert capsys.readouterr().out == "done\n"


def test_an_integer_outgrows_machine_code_after_an_effect(capsys):
    def f(x, terms):
        print("begun")
        return series(x, terms)

    with pytest.raises(OverflowError, match="64 bits"):
        ad.grad(f)(0.7, 25)
    assert capsys.readouterr().out == "begun\n"


def test_a_power_leaves_the_reals():
    slope = ad.grad(lambda x: abs(x**0.5))
    assert (slope(4.0), slope(-4.0)) == (0.25, pytest.approx(-0.25))


def test_an_integer_outgrows_a_hot_loop():
    def f(x, trips):
        type("Untyped", (), {"held": x})
        total, count = 0.0, 1
        for k in range(trips):
            count *= 1 + (k % 1000 == 0) * 9
            total += x * x / count
        return total

    assert ad.grad(f)(0.5, 40_000) == pytest.approx(f(1.0, 40_000))


# Handlers.


def test_a_handler_knows_its_exception(caplog):
    def f(x):
        try:
            return x[9]
        except IndexError:
            logging.getLogger("model").exception("falling back")
            return x[0]

    def g(x):
        try:
            return x[9]
        except IndexError:
            return x[0] if sys.exc_info()[0] is IndexError else x[1]

    assert ad.grad(f, backend="python")(X).tolist() == [1.0, 0.0, 0.0]
    assert "IndexError" in caplog.text
    assert_as_python(g)


def test_a_class_does_not_outlive_its_compiled_code(monkeypatch):
    monkeypatch.setattr("adjoint.driver.dispatch.MOST_KEPT", 2)

    def fit():
        class Problem:
            def loss(self, x):
                return 2.0 * x

        ad.grad(Problem().loss, backend="python")(1.0)
        return weakref.ref(Problem)

    references = [fit() for _ in range(5)]
    gc.collect()
    assert [reference() for reference in references[:3]] == [None] * 3


# What differs between versions of CPython.


def comprehension_hides_a_global(x):
    return sum([math.sin(x[0] * t) for t in t])


def counted_by_a_sum(x):
    return x[0] ** int(sum([0.1 for _ in range(len(x) + 7)]) / 0.25) + sum([float(x[1]), 0.1, x[2], 2])


def beside_a_branch_cut(x):
    z, w = complex(x[1]), complex(x[2], -0.0)
    parts = 1 - z * z, -3.0 + w, -2.0 * z, w - 4, z / -2.0, -1.0 / z, w * -1
    return sum([(k + 1) * cmath.sqrt(part).imag for k, part in enumerate(parts)])


def tee_of_a_tee(x):
    first, _ = itertools.tee(x)
    second, third = itertools.tee(first)
    return next(second) + 2 * next(first) + 3 * next(third)


def accumulator(x):
    try:
        yield
    except GeneratorExit:
        return x * x


def result_of_closing(x):
    running = accumulator(x[0])
    next(running)
    return running.close() or x[1]


def namespace_of_a_mapping(x):
    return types.SimpleNamespace({"width": x[0]}, height=x[1]).width * x[2]


def with_a_placeholder(x):
    return functools.partial(lambda time, rate, amount=1.0: rate * rate * amount, functools.Placeholder, x[0])(0.25)


def in_batches(x):
    return sum(math.prod(batch) for batch in itertools.batched(x, 2))


@pytest.mark.parametrize(
    "f",
    [
        *(comprehension_hides_a_global, counted_by_a_sum, beside_a_branch_cut, tee_of_a_tee, result_of_closing),
        *(since(12, in_batches), since(13, namespace_of_a_mapping), since(14, with_a_placeholder)),
    ],
)
def test_versions(f):
    assert_as_python(f)


class Ranked:
    def __init__(self, size):
        self.size = size

    @functools.cached_property
    def score(self):
        return 2 * self.size

    def __lt__(self, other):
        return self.score < other.score


def test_a_comparison_that_remembers(backend):
    def f(x):
        first = Ranked(x[0])
        least = sorted([Ranked(x[1]), first])[0].size
        first.size = 5.0
        return least + first.score

    value, gradient = ad.value_and_grad(f, backend=backend.replace("native", "auto"))(np.array([1.0, 2.0]))
    assert (value, *gradient) == (3.0, 3.0, 0.0)


def test_a_compensated_sum_of_integers_and_floats(backend):
    def f(x):
        return compensated_sum(float(value) if value > 0.5 else 1 for value in x) * x[0]

    value, gradient = ad.value_and_grad(f, backend=backend)(np.array([0.25, 0.75, 2.0]))
    assert (value, *gradient) == (0.9375, 3.75, 0.25, 0.25)


# Containers take an item to match itself.

MISSING_VALUES = [np.nan, 1.0]


class Unequal:
    def __eq__(self, other):
        return False


def nan_among_globals(x):
    readings = [1.0, np.nan, 2.0]
    return sum(x[i] if readings[i] in MISSING_VALUES else x[i] ** 2 for i in range(3))


def computed_nan(x):
    a, b = float(x[0]) * math.nan, float(x[1]) * math.nan
    return x[0] * [a, b, a].count(a) + x[1] * ((a, 1) == (a, 1)) + x[2] * ([a] == [a]) + x[2] ** 2 * ([a] == [b])


def nan_in_a_long_list(x):
    items = [float(value) if value < 2 else math.nan for value in x]
    return x[0] * items.index(math.nan) + x[1] * (math.nan in items)


def unequal_to_itself(x):
    first, second = Unequal(), Unequal()
    items = [first, second]
    return x[0] * items.index(second) + x[1] * items.count(first) + x[2] * ((first, x) == (first, x))


@each(nan_among_globals, computed_nan, nan_in_a_long_list, unequal_to_itself)
def test_identical_items_match(f):
    assert_as_python(f)


def test_two_nans_after_an_effect_are_refused():
    def f(x):
        x[0] = math.inf * x[0] - math.inf
        a = x[0]
        return x[1] * (a in [a])

    with pytest.raises(ad.UnsupportedError, match="identity"), np.errstate(all="ignore"):
        ad.grad(f, backend="python")(X.copy())


@pytest.mark.parametrize("is_redirected", [False, True])
def test_a_printed_number_that_is_read_back_is_refused(is_redirected, tmp_path):
    path = tmp_path / "state.txt"

    def f(x):
        if is_redirected:
            with contextlib.redirect_stdout(file):
                print(x[0], flush=True)
        else:
            print(x[0], file=file, flush=True)
        return float(path.read_text()) * x[1]

    with path.open("w") as file, pytest.raises(ad.UnsupportedError, match="back from text"):
        ad.grad(f, backend="python")(X.copy())


def over_a_constant_set(x):
    total = 0.0
    for k in {7, 15}:
        total = total * x[0] + k
    return total * sum(x[1] ** i * k for i, (k, _) in enumerate([pair for pair in {(1, 2), (-9, 2), (17, 0.5)}]))


@pytest.mark.parametrize("backend", ["python", "native", "generic"])
def test_a_loop_over_a_constant_set(backend):
    assert_as_python(over_a_constant_set, backend)
