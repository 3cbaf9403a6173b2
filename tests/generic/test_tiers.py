"""Moving between the tiers: what is left to generic code, and the loops that typed code takes over from it."""

import contextlib
import enum
import heapq
import io
import math

import numpy as np
import pytest

import adjoint as ad
from adjoint.generic.derivatives import hot_loops, typed_steps

X = np.linspace(0.3, 0.9, 12)


class Cell:
    def __init__(self, level):
        self.level, self.history = level, np.zeros(12)


def cells_of(x):
    """Typed code cannot follow the order of a frozen set, and so cannot hold these objects."""
    heap = []
    for k, level in enumerate(x):
        heapq.heappush(heap, (level * (-1) ** k, k, Cell(level)))
    return [heapq.heappop(heap)[2] for _ in frozenset(range(len(x)))]


def carried_numbers(x):
    total, rate = 0, cells_of(x)[1].level
    for i in range(len(x)):
        last = math.sin(rate * x[i])
        total += last * last
    return total * last + i


def writes_in_place(x):
    u, rate = x * x, cells_of(x)[2].level
    before = u[3]
    for _ in range(10):
        for i in range(1, len(u)):
            u[i] = u[i] * 0.9 + rate * np.sin(u[i - 1])
    u[0] = 7.0
    return np.sum(u * u) + before


def overlapping_views(x):
    u = x * cells_of(x)[0].level
    head, tail = u[:-1], u[1:]
    for i in range(len(head)):
        tail[i] += 0.3 * head[i] * x[i]
    return u @ u


def reads_twice_then_overwrites(x):
    u, total = x * cells_of(x)[0].level, 0.0
    same = u[::-1]
    for i in range(len(u)):
        total += u[i] * same[i] ** 2
    u[:] = 0.0
    return total


def makes_arrays(x):
    y = x * cells_of(x)[3].level
    for _ in range(9):
        y = np.tanh(y[::-1] + 0.1 * y)
    return np.sum(y * x)


def writes_to_an_object(x):
    cell = cells_of(x)[4]
    for i in range(len(x)):
        cell.level = 0.5 * cell.level + x[i] ** 2
        cell.history[i] = cell.level
    return cell.level * np.sum(cell.history)


def leaves_early(x):
    total = cells_of(x)[5].level
    for value in x:
        if value > 0.8:
            break
        total *= 1 + value
    return total * value


def runs_until(x):
    level, steps = cells_of(x)[6].level, 0
    while steps < 200:
        level, steps = level + 0.01 * math.cos(level * x[steps % 12]), steps + 1
    return level


def calls_a_closure(x):
    rate, total = cells_of(x)[7].level, 0.0

    def decay(t):
        return math.exp(-rate * t)

    for i in range(len(x)):
        total += decay(x[i])
    return total


def _fill_until_it_fails(u, x):
    for i in range(len(x) + 5):
        u[i] = x[i] * u[i - 1] + x[0]


def goes_on_after_an_error(x):
    u = np.full(12, cells_of(x)[8].level)
    try:
        _fill_until_it_fails(u, x)
    except IndexError:
        u *= 2
    return np.sum(u)


def checkpoints(x):
    u = x * cells_of(x)[1].level
    for _ in ad.checkpointed(range(20), snapshots=3):
        u = u + 0.1 * np.sin(u[::-1])
    return u @ x


def ends_in_a_swallowed_error(x):
    total = cells_of(x)[2].level
    with contextlib.suppress(IndexError):
        for i in range(100):
            total += x[i] * total
    return total


def closure_changes_a_variable(x):
    rate, total = cells_of(x)[7].level, 0.0

    def speed_up():
        nonlocal rate
        rate *= 1.1

    for i in range(len(x)):
        speed_up()
        total += rate * x[i]
    return total


def loops_over_objects(x):
    cells, total = cells_of(np.concatenate([x] * 6) + np.arange(72)), 0.0
    for i in range(len(cells)):
        total += math.sin(cells[i].level)
    return total


def repeats_its_result(x):
    rate, rows = cells_of(x)[1].level, np.zeros((2, 12))
    for i in range(len(x)):
        rows = np.broadcast_to(x * rate * i, (2, 12))
    return np.sum(rows * rows) + len(cells_of(x))


def active_keys(x):
    weights, total = {(cells_of(x)[1].level, 1): 2.0}, 0.0
    for i in range(len(x)):
        for position, _ in weights:
            total += position * i
    return total


def objects_as_keys(x):
    counts, total = {cells_of(x)[1]: 2.0}, 0.0
    for i in range(len(x)):
        for cell in counts:
            total += cell.level * i
    return total


def active_frozen_set(x):
    levels, total = frozenset([cells_of(x)[1].level, x[0]]), 0.0
    for i in range(len(x)):
        total += max(levels) * i
    return total


def active_member(x):
    rates, total = enum.Enum("Rates", {"slow": cells_of(x)[1].level}), 0.0
    for i in range(len(x)):
        total += rates.slow.value * i
    return total


def closure_outlives_the_loop(x):
    rate, scale = cells_of(x)[1].level, None
    for _ in range(len(x)):
        scale = lambda z: z * rate  # noqa: B023, E731
    rate = x[0]
    return scale(2.0)


def generator_outlives_the_loop(x):
    rate, terms = cells_of(x)[1].level, None
    for _ in range(len(x)):
        terms = (rate * k for k in range(3))
    rate = x[0]
    return sum(terms)


def two_owners_of_one_buffer(x):
    memory, total = bytearray(x.nbytes), cells_of(x)[1].level
    written, read = np.frombuffer(memory), np.frombuffer(memory)
    written[:] = x
    for i in range(len(x)):
        written[i] *= x[0]
        total += read[i]
    return total


def makes_arrays_in_another_order(x):
    u = (x * cells_of(x)[1].level).reshape(3, 4).T
    for _ in range(9):
        u = np.sin(u)
    u.ravel()[0] = 7.0
    return np.sum(u)


def stores_arrays_in_another_order(x):
    cell = cells_of(x)[1]
    cell.history = x.reshape(3, 4).T
    for _ in range(9):
        cell.history = np.sin(cell.history)
    cell.history.reshape(-1)[0] = 7.0
    return np.sum(cell.history)


TYPED = [
    repeats_its_result,
    *(carried_numbers, writes_in_place, overlapping_views, reads_twice_then_overwrites, makes_arrays),
    *(writes_to_an_object, leaves_early, runs_until, calls_a_closure, goes_on_after_an_error, checkpoints),
]
UNTYPED = [
    *(ends_in_a_swallowed_error, closure_changes_a_variable, loops_over_objects, active_keys, active_frozen_set),
    *(objects_as_keys, makes_arrays_in_another_order, stores_arrays_in_another_order),
    *(active_member, closure_outlives_the_loop, generator_outlives_the_loop, two_owners_of_one_buffer),
]


@pytest.fixture
def typed_places(monkeypatch):
    """Has every loop count as hot, and lists the functions whose loops ran as typed code."""
    places, run = [], typed_steps.TypedStep.run
    monkeypatch.setattr(hot_loops, "_WORK_TO_COMPILE", 0)
    monkeypatch.setattr(hot_loops, "_WORK_TO_CALL", 0)
    monkeypatch.setattr(
        typed_steps.TypedStep, "run", lambda self, *args: places.append(self.position.function) or run(self, *args)
    )
    return places


def differences(f, x):
    return np.array([(f(x + step) - f(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))])


@pytest.mark.parametrize("f", TYPED + UNTYPED)
def test_hot_loops(f, typed_places):
    expected = differences(f, X)
    value, gradient = ad.value_and_grad(f)(X.copy())
    assert (value, gradient) == (pytest.approx(f(X)), pytest.approx(expected, rel=1e-6, abs=1e-7))
    assert bool({f.__name__, "_fill_until_it_fails"} & set(typed_places)) == (f in TYPED)


@pytest.mark.parametrize("f", [carried_numbers, overlapping_views, writes_to_an_object, repeats_its_result])
def test_hot_loops_in_a_batch_of_tangents(f, typed_places):
    lanes = np.cos(X), np.sin(5 * X)
    _, found = ad.autodiff(ad.Forward, f, ad.BatchDuplicated, ad.BatchDuplicated(X.copy(), tuple(map(np.copy, lanes))))
    assert found == pytest.approx(lanes @ differences(f, X), rel=1e-6)
    assert f.__name__ in typed_places


def test_text_from_a_hot_loop_is_not_read_back(typed_places):
    def formats(x):
        text = str(len(cells_of(x)))
        for i in range(len(x)):
            text = f"{x[0] * i}"
        return float(text)

    def prints(x):
        stream = io.StringIO(str(len(cells_of(x))))
        for i in range(len(x)):
            print(x[0] * i, file=stream)
        return float(stream.getvalue().split()[-1])

    for f in (formats, prints):
        with pytest.raises(ad.UnsupportedError, match="reads a value back"):
            ad.grad(f)(X)
        assert f.__name__ in typed_places


def test_a_pullback_through_a_hot_loop_runs_many_times(typed_places):
    _, pullback = ad.vjp(writes_in_place, X.copy())
    expected = differences(writes_in_place, X)
    assert [pullback(seed)[0] for seed in (1.0, 3.0)] == [pytest.approx(k * expected, rel=1e-6) for k in (1, 3)]
    assert "writes_in_place" in typed_places


def test_a_checkpointed_loop_in_generic_code_keeps_within_the_limit(monkeypatch):
    def f(x, mark):
        u = np.repeat(x, 40) * cells_of(x)[1].level
        for _ in mark(range(2000)):
            u = u + 1e-3 * np.sin(u)
        return np.sum(u)

    expected = ad.grad(f, backend="generic")(X, ad.checkpointed)
    monkeypatch.setenv("ADJOINT_TAPE_LIMIT", "1e6")
    assert ad.grad(f)(X, ad.checkpointed) == pytest.approx(expected)
    with pytest.raises(MemoryError):
        ad.grad(f, backend="generic")(X, ad.checkpointed)


def test_the_generic_back_end_compiles_no_loop(typed_places):
    assert ad.grad(carried_numbers, backend="generic")(X) == pytest.approx(differences(carried_numbers, X), rel=1e-6)
    assert not typed_places


@pytest.mark.parametrize("made_by", ["native", "generic"])
@pytest.mark.parametrize("used_by", ["auto", "generic"])
def test_a_pullback_inside_another_derivative(made_by, used_by):
    _, pullback = ad.vjp(lambda x: np.sin(x) * x[0], X, backend=made_by)

    def f(seed):
        return np.sum(pullback(seed * seed)[0] ** 2) + pullback(X)[0][1]

    assert ad.grad(f, backend=used_by)(X) == pytest.approx(differences(f, X), rel=1e-6)
    assert ad.jvp(f, (X,), (X,), backend=used_by)[1] == pytest.approx(X @ differences(f, X), rel=1e-6)


def swarm(x):
    bodies = [Cell(level) for level in np.concatenate([x] * 4)]
    for body in bodies:
        body.level += bodies[0].level
    return sum(body.level**2 for body in frozenset(bodies))


def test_explain_names_the_cause_and_each_functions_tier():
    text = str(ad.grad(swarm).explain(X))
    assert "runs as generic code, because `bodies` is a list of objects" in text
    assert "for body in bodies:" in text
    assert "generic  Cell.__init__" in text and "unbox" not in text


def test_source_shows_generic_code():
    text = ad.grad(swarm).source(X)
    assert "kernels.pow(kernels.attribute(body, 'level'), 2)" in text and "def __init__" in text
    exec(compile(text, "generic.py", "exec"), {})


def test_a_runaway_record_names_its_loop(monkeypatch):
    def runaway(x):
        while True:
            x = math.sin(x) * x + 1.0

    monkeypatch.setenv("ADJOINT_TAPE_LIMIT", "1e6")
    with pytest.raises(MemoryError, match="checkpointed") as caught:
        ad.grad(runaway, backend="generic")(0.5)
    assert "while True:" in caught.value.__notes__[0]


class Gain:
    def __init__(self, k):
        self.k = k

    def apply(self, x, power=1, *, sign=1):
        return sign * self.k * x**power


def test_what_changes_between_two_calls_is_seen(monkeypatch):
    slope = ad.grad(lambda x: Gain(x).apply(x), backend="generic")
    assert slope(3.0) == slope(3.0) == 6.0
    for holder, name, value, expected in [
        (Gain.apply, "__defaults__", (2,), 27.0),
        (Gain.apply, "__kwdefaults__", {"sign": -1}, -27.0),
        (Gain, "__init__", lambda self, k: setattr(self, "k", 2 * k), -54.0),
        (Gain.apply, "__code__", (lambda self, x, power=1, *, sign=1: self.k).__code__, 2.0),
    ]:
        monkeypatch.setattr(holder, name, value)
        assert slope(3.0) == slope(3.0) == expected
