"""Objects as rows of pools. `tests/fuzz/pool_programs.py` covers their operations; these are the edges."""

import collections
import dataclasses
import datetime
import enum
import functools
import heapq
import logging
import math
import random
import statistics
import warnings

import numpy as np
import pytest

import adjoint as ad
from adjoint.driver import dispatch, pipeline, reruns
from adjoint.driver.specialization import Specialization
from adjoint.runtime.objects import pools
from adjoint.runtime.objects.transfer import Transfer

X = np.linspace(0.3, 0.9, 5)


@pytest.fixture
def tiers(monkeypatch):
    """Lists how each call has run: with "pools", as "generic" code, or as the one and then the other."""
    found, with_pools, generic = [], reruns.run, dispatch.run_generic
    monkeypatch.setattr(reruns, "run", lambda *args: found.append("pools") or with_pools(*args))
    monkeypatch.setattr(dispatch, "run_generic", lambda *args: found.append("generic") or generic(*args))
    monkeypatch.setattr(pools, "_rooms", {})
    return found


@pytest.fixture
def no_machine_code(monkeypatch):
    """Has "auto" run pools on the Python back end, which compiles sooner."""
    monkeypatch.setattr(pipeline, "_suitable_backend", lambda *args: "python")
    monkeypatch.setattr(Specialization, "_other_cause", lambda *args: None)


def differences(f, x=X):
    return np.array([(f(x + step) - f(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))])


def check(f, backend="python"):
    value, gradient = ad.value_and_grad(f, backend=backend)(X.copy())
    assert value == pytest.approx(f(X.copy()), rel=1e-12)
    assert gradient == pytest.approx(differences(f), rel=1e-6, abs=1e-7)


class Body:
    def __init__(self, mass, partner=None):
        self.mass, self.partner = mass, partner


def bodies_of(x, count=50):
    bodies = [Body(x[k % len(x)] + 0.01 * k) for k in range(count)]
    for body, partner in zip(bodies, reversed(bodies)):
        body.partner = partner
    return bodies


def chain(x):
    bodies = bodies_of(x, 600)
    for body in bodies:
        body.mass = math.sin(body.mass * body.partner.mass)
    return sum(body.mass for body in bodies)


class Branch:
    def __init__(self, k, depth):
        self.k, self.twigs = k, [Branch(math.sin(k + i), depth - 1) for i in range(depth)]

    def weight(self):
        return self.k * (1 + sum(twig.weight() for twig in self.twigs))


def tree(x):
    return Branch(x[0] * x[1], len(x) - 1).weight()


def ties_in_a_heap(x):
    heap = [Ranked(k % 3, body.mass) for k, body in enumerate(bodies_of(x))]
    heapq.heapify(heap)
    heapq.heappush(heap, Ranked(1, x[0]))
    return sum(k * heapq.heappop(heap).load for k in range(40))


class Ranked:
    def __init__(self, rank, load):
        self.rank, self.load = rank, load

    def __lt__(self, other):
        return self.rank < other.rank


def order_after_deletions(x):
    table = {f"key {k}": body.mass for k, body in enumerate(bodies_of(x))}
    for k in range(0, 50, 3):
        table[f"key {k}"] = table.pop(f"key {k}") ** 2
    return sum(k * value for k, value in enumerate(table.values()))


def counts_in_a_closure(x):
    total = 0.0

    def visit(body, depth):
        nonlocal total
        total += math.sin(total + body.mass)
        if depth:
            visit(body.partner, depth - 1)

    visit(bodies_of(x)[3], len(x))
    return total


START = datetime.date(2020, 2, 1)
DAYS = [[START + datetime.timedelta(days=k * n) for k in range(n % 7)] for n in range(70)]


def dated(x):
    return sum(math.exp(-x[len(days) % 5] * (day - START).days / 365) for days in DAYS for day in days)


def arrays_in_fields(x):
    bodies = [Body(np.sin(k * x), x) for k in range(40)]
    for body, other in zip(bodies, bodies[1:]):
        body.mass += other.mass * body.partner
        other.mass = body.mass if body.mass[0] > 0.5 else np.cos(other.mass)
    return np.sum(np.array([body.mass for body in bodies]) ** 2)


def shrinks_and_grows_in_loops(x):
    bodies = bodies_of(x)
    for body in bodies:
        if len(bodies) < 60:
            bodies.append(Body(body.mass**2))
    counts = np.array([k if k % 2 else np.int64(k) for k in range(len(x))])
    return sum(bodies.pop().mass * bodies.pop().mass * body.mass for body in reversed(bodies)) * x[counts].sum()


def keeps_a_generator(x):
    rng = random.Random(4)
    bodies = [Body(k, rng) for k in x]
    for _ in bodies:
        body = rng.choice(bodies)
        body.mass *= body.partner.gauss(body.mass, 0.1)
    return sum(body.mass for body in bodies)


@pytest.mark.parametrize(
    "f",
    [
        shrinks_and_grows_in_loops,
        keeps_a_generator,
        tree,
        ties_in_a_heap,
        order_after_deletions,
        counts_in_a_closure,
        dated,
    ],
)
def test_programs(f, tiers):
    check(f)
    assert tiers == ["pools"]


def weighted(numbers):
    """A sum that shows the order of its terms."""
    return sum(number / (1 + k) for k, number in enumerate(numbers))


class Side(enum.IntEnum):
    BUY, SELL = 1, -1


@dataclasses.dataclass(frozen=True)
class Place:
    street: str
    side: Side


def order_of_sets(x):
    places, total = {Place(f"street {k}", Side(1 - k % 2 * 2)) for k in range(4 * len(x))}, 0.0
    waiting = set({64 * k: k for k in range(4 * len(x))})
    while waiting:
        waiting.remove(k := min(waiting, key=lambda k: k % 3))
        places.add(Place(f"lane {k}", Side.BUY))
        total = math.sin(total * x[k % 5] + weighted(place.side for place in places))
    return total + sum(body.mass**2 for body in set(bodies_of(x)))


def set_that_loses_and_gains(x):
    members = set(range(0, 40 * len(x), 8))
    members.discard(8)
    members.add(264)
    return weighted(x[k % 5] for k in members)


def sorted_by_attributes(x):
    ranked = sorted((Ranked(k % 3, body.mass) for k, body in enumerate(bodies_of(x))), reverse=True)
    loads, ranks = zip(*[(one.load, one.rank) for one in ranked])
    return weighted(loads) * ranks[0]


def calendar(x):
    day, total = datetime.date(1899, 12, 1), 0.0
    for k in range(60 * len(x)):
        day += datetime.timedelta(weeks=k % 9, days=5)
        try:
            day = day.replace(year=day.year + 1, day=29 + k % 3)
        except ValueError:
            total += x[day.weekday() % 5] * day.month
    return total * day.toordinal() / 1e6


def remembers(x, size=None):
    @functools.lru_cache(maxsize=size)
    def value(k):
        calls.append(k)
        return x[k] if k < 2 else math.sin(value(k - 1) + value(k - 2))

    calls = []
    return value(3 * len(x)) * len(calls)


def forgets(x):
    return remembers(x, 2)


def draws_objects(x):
    rng, bodies = np.random.default_rng(1), bodies_of(x)
    rng.shuffle(bodies)
    table = np.array([[0, 1] if k % 2 else [k, body.mass] for k, body in enumerate(bodies)])
    return weighted(table[:, 1]) * rng.choice(bodies).mass


class Tag:
    def __init__(self, number, colour):
        self.number, self.colour = number, colour

    def __hash__(self):
        return hash(self.number)

    def __eq__(self, other):
        return (self.number, self.colour) == (other.number, other.colour)


def keys_with_a_hash(x, colours=1):
    totals = collections.defaultdict(float)
    for k, body in enumerate(bodies_of(x)):
        totals[Tag(k % 7, k % colours)] += body.mass
    return statistics.stdev(total * tag.number for tag, total in totals.items())


def keys_with_one_hash(x):
    return keys_with_a_hash(x, 2)


def test_a_defaultdict_from_outside_gains_a_missing_key(tiers, no_machine_code):
    def f(x, roads):
        return sum(x[town] * len(roads[town]) for town in range(len(x)))

    gradient, roads = ad.grad(f), collections.defaultdict(list, {k: [k, k + 1] for k in range(5)})
    assert list(gradient(X, roads)) == [2] * 5 and tiers == ["pools"]
    del roads[3]
    assert list(gradient(X, roads)) == [2, 2, 2, 0, 2] and list(roads)[-1] == 3


def letters_and_options(x):
    bodies = {"a": Body(*x[:1]), "b": Body(*x[3:]), "c": Body(x[2])}
    rules = [Ranked(k, math.sin if k % 2 else None) for k in range(len(x))]
    for letter in "abcab" * 200:
        body = bodies[letter]
        for rule in rules:
            if rule.load is not None:
                body.mass = rule.load(body.mass + (bodies["b"].partner or 0.0))
    return weighted(body.mass for body in bodies.values())


@pytest.mark.parametrize(
    "f",
    [order_of_sets, sorted_by_attributes, calendar, remembers, draws_objects, keys_with_a_hash, letters_and_options],
)
def test_programs_with_generic_code_to_fall_back_on(f, tiers, no_machine_code):
    check(f, "auto")
    assert tiers == ["pools"]


@pytest.mark.parametrize("f", [set_that_loses_and_gains, forgets, keys_with_one_hash])
def test_a_run_that_would_differ_starts_again(f, tiers, no_machine_code):
    check(f, "auto")
    assert tiers == ["pools", "generic"]


def test_the_parts_of_all_items_from_outside_are_pooled_at_once(tiers):
    def f(x, recipes):
        bodies = bodies_of(x)
        for body, recipe in zip(bodies, recipes):
            body.partner = recipe.mass, recipe.partner
        return sum(body.mass * (body.partner[0][0] + body.partner[1][1]) for body in bodies[: len(recipes)])

    recipes = [Body([1.0], {1: 2.0}) for _ in range(40)]
    assert list(ad.grad(f, backend="python")(X, recipes)) == [24] * 5 and tiers == ["pools"]


def test_a_message_below_the_level_is_no_effect(tiers, caplog):
    def f(x):
        log.info("begun")
        return tree(x)

    log, gradient = logging.getLogger("model"), ad.grad(f, backend="python")
    gradient(X)
    assert tiers == ["pools"] and not caplog.messages
    with caplog.at_level(logging.INFO):
        gradient(X)
    assert tiers == ["pools"] and caplog.messages == ["begun"]


def test_pools_grow_in_machine_code(tiers):
    check(chain, "native")
    assert tiers == ["pools"] and max(map(max, pools._rooms.values())) > pools.FIRST_ROOM


def test_other_modes(tiers):
    def f(x):
        bodies, totals = bodies_of(x), collections.defaultdict(float)
        for step in ad.checkpointed(range(6), snapshots=2):
            bodies.append(Body(totals[step - 1], bodies[step]))
            for body in bodies:
                body.partner = Body(math.sin(body.mass * body.partner.mass))
                totals[step] += 0.1 * body.partner.mass
        return bodies[-1].mass * bodies[7].partner.mass

    gradient = ad.grad(f, backend="python")
    assert gradient(X) == pytest.approx(differences(f), rel=1e-6)
    assert ad.jvp(gradient, (X,), (X,), backend="python")[1] == pytest.approx(X @ differences(gradient), rel=1e-5)
    assert set(tiers) == {"pools"}


def test_a_second_run_finds_arguments_and_generators_as_they_were(tiers):
    def f(x, counts, first, second):
        counts += 1
        return (first.random() + second.random()) * chain(x)

    ours, theirs = ((np.zeros(2), np.random.default_rng(1), random.Random(2)) for _ in range(2))
    assert ad.value_and_grad(f, backend="python")(X, *ours)[0] == pytest.approx(f(X, *theirs))
    assert list(ours[0]) == [1, 1] and [rng.random() for rng in ours[1:]] == [rng.random() for rng in theirs[1:]]
    assert tiers == ["pools"]


def test_a_program_prints_once_however_often_it_runs(tiers, capsys):
    def f(x, warns):
        print("begun", len(x), sep=":")
        total = chain(x)
        if warns:
            warnings.warn("late", stacklevel=1)
        return total

    gradient = ad.grad(f, backend="python")
    gradient(X, 0)
    assert capsys.readouterr().out == "begun:5\n" and tiers == ["pools"]
    with pytest.warns(UserWarning, match="late"):
        gradient(X, 1)
    assert capsys.readouterr().out == "begun:5\n" and tiers == ["pools", "pools", "generic"]


def changed_after_it_is_kept(x):
    bodies = bodies_of(x)
    for body in bodies:
        body.partner = shared = x * body.mass
        shared[0] = body.mass
    return sum(body.partner[0] for body in bodies)


def shared_and_changed(x):
    shared = x * x
    bodies = [Body(shared) for _ in range(50)]
    for body in bodies:
        body.mass *= 1.01
    return bodies[0].mass[1] + shared[2]


class Rival(Ranked):
    def __lt__(self, other):
        return (other.rank - self.rank) % 3 == 1


def sorted_by_no_order(x):
    return weighted(one.load for one in sorted(Rival(k, body.mass) for k, body in enumerate(bodies_of(x))))


def set_made_from_sets(x):
    return weighted(x[k % 5] for k in {k * k for k in range(8 * len(x))} - {4})


def set_of_objects_from_outside(x):
    return sum(x[0] * body.mass for body in set(SHELF))


@pytest.mark.parametrize(
    "f",
    [changed_after_it_is_kept, shared_and_changed, sorted_by_no_order, set_made_from_sets, set_of_objects_from_outside],
)
def test_what_pools_cannot_hold_is_generic(f, tiers):
    check(f)
    assert tiers == ["generic"]


def test_arrays_in_fields_keep_their_aliases():
    check(arrays_in_fields)


def test_a_missing_key_is_raised_by_generic_code(tiers):
    def f(x):
        return {k: body for k, body in enumerate(bodies_of(x))}[50 + len(x)].mass

    with pytest.raises(KeyError, match="55"):
        ad.grad(f, backend="python")(X)
    assert tiers == ["pools", "generic"]


def test_rows_count_against_the_limit(monkeypatch):
    monkeypatch.setenv("ADJOINT_TAPE_LIMIT", "1e3")
    monkeypatch.setattr(pools, "_rooms", {})
    with pytest.raises(pools.Unfit, match="ADJOINT_TAPE_LIMIT"):
        pools.OutOfRoom(("name", (8, 16)), np.array([300, 2])).make_room()


def stir(x, bodies, log, failing=-1):
    for k, body in enumerate(bodies):
        body.mass = math.sin(body.mass + x[k % 5] * body.partner.mass)
        log.append((k, Body(body.mass, body)))
        if k == failing:
            raise ValueError(k)
    return bodies[0].mass + bodies[-1].mass


def test_objects_from_outside_get_their_writes(tiers):
    def fresh(count):
        bodies = bodies_of(X.tolist(), count)
        bodies[0].ignored = math, print
        return [*bodies, bodies[1]], collections.deque(maxlen=3)

    derivative = ad.value_and_grad(stir, backend="python")
    for count in (70, 90):
        (ours, our_log), (theirs, their_log) = fresh(count), fresh(count)
        value, gradient = derivative(X, ours, our_log)
        assert value == stir(X, theirs, their_log)
        assert gradient == pytest.approx(differences(lambda x: stir(x, *fresh(count))), rel=1e-6)
        assert [body.mass for body in ours] == [body.mass for body in theirs]
        assert [(k, made.mass, ours.index(made.partner)) for k, made in our_log] == [
            (k, made.mass, theirs.index(made.partner)) for k, made in their_log
        ]
    assert tiers == ["pools"] * 2
    (ours, our_log), (theirs, their_log) = fresh(70), fresh(70)
    for function, args in (derivative, (ours, our_log)), (stir, (theirs, their_log)):
        with pytest.raises(ValueError, match="9"):
            function(X, *args, 9)
    assert [body.mass for body in ours] == [body.mass for body in theirs] and our_log[-1][0] == 9


def test_objects_from_outside_are_read_on_each_call():
    def f(x, bodies):
        return sum(x[0] * body.mass for body in bodies)

    gradient, bodies = ad.grad(f, backend="python"), [Body(1.0) for _ in range(70)]
    for mass in (1.0, 3.0, 2, np.float32(0.5)):
        bodies[5].mass = mass
        assert gradient(X, bodies)[0] == 69 + mass
    del bodies[5].mass
    with pytest.raises(AttributeError, match="mass"):
        gradient(X, bodies)


class Numbered:
    made = 0

    def __init__(self, mass):
        self.mass, self.number = mass, Numbered.made
        Numbered.made += 1


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda body: body, lambda held: held),
        (lambda body: [(1, body)], lambda held: held[0][1]),
        (lambda body: {7: body}, lambda held: held[7]),
    ],
    ids=["field", "tuple in a list", "dict"],
)
def test_a_long_ring_from_outside_is_copied_in_a_few_batches(wrap, unwrap, tiers, monkeypatch):
    def f(x, first):
        body, total = unwrap(first.partner), first.mass * x[0]
        while body is not first:
            body, total = unwrap(body.partner), total + body.mass * x[0]
        return total

    ring = [Body(float(k)) for k in range(300)]
    for k, body in enumerate(ring):
        body.partner = wrap(ring[k - 1])
    slope = ad.grad(f, backend="python")
    slope(X, ring[0])
    batches, open_batch = [], Transfer._open
    monkeypatch.setattr(Transfer, "_open", lambda *args: batches.append(args) or open_batch(*args))
    assert slope(X, ring[0])[0] == sum(range(300)) and set(tiers) == {"pools"} and len(batches) < 20


def test_a_counter_in_a_class_counts_one_run(tiers, monkeypatch):
    def f(x):
        things = [Numbered(x[k % 5]) for k in range(300)]
        for thing in things:
            thing.mass *= thing.number
        return things[-1].mass

    monkeypatch.setattr(Numbered, "made", 10)
    gradient = ad.grad(f, backend="python")
    assert [gradient(X)[4], gradient(X)[4], Numbered.made] == [309, 609, 610] and tiers == ["pools"] * 2


SHELF = [Body(1.0) for _ in range(70)]


def test_a_solver_sees_what_the_program_has_written():
    optimize = pytest.importorskip("scipy.optimize")

    def f(x):
        for body in SHELF:
            body.mass = x[0]
        return optimize.brentq(lambda y: y**3 - SHELF[3].mass, 0.0, 2.0, xtol=1e-14)

    value, gradient = ad.value_and_grad(f, backend="python")(X)
    assert (value, gradient[0]) == pytest.approx((X[0] ** (1 / 3), X[0] ** (-2 / 3) / 3))


def test_active_arguments_in_fields_and_an_array_as_the_result(tiers):
    def f(rates):
        bodies = [Body(np.ones(2), (rates, f"k{k % 6}")) for k in range(40)]
        for body in bodies:
            table, name = body.partner
            body.mass = body.mass * table.get(name, 0.5) + bodies[0].mass * (table[name] if name in table else 1.0)
        first, *_, last = bodies
        return last.mass if last.mass[0] > first.mass[0] else first.mass

    def named(x):
        return {f"k{k}": float(rate) for k, rate in enumerate(x)}

    value, pullback = ad.vjp(f, named(X), backend="python")
    assert value == pytest.approx(f(named(X))) and tiers == ["pools"]
    assert list(pullback(np.ones(2))[0].values()) == pytest.approx(differences(lambda x: f(named(x)).sum()))


def test_global_generators_are_seeded_and_drawn_from_once(tiers):
    def f(x):
        np.random.seed(3)
        random.seed(4)
        return np.random.rand() * chain(x) + random.uniform(0.0, x[0])

    value = ad.value_and_grad(f, backend="python")(X)[0]
    ours = np.random.rand(), random.random()
    assert value == pytest.approx(f(X)) and ours == (np.random.rand(), random.random()) and tiers == ["pools"]


def test_objects_from_outside_that_share_their_attributes(tiers):
    def f(x, bodies):
        for body in bodies:
            body.mass += x[0]
        return bodies[0].mass

    bodies = [Body(0.0) for _ in range(70)]
    bodies[1].__dict__ = bodies[0].__dict__
    assert ad.grad(f, backend="python")(X, bodies)[0] == 2 and tiers == ["generic"]


def test_a_window_on_an_array_that_a_pooled_object_holds(tiers):
    def f(x, bodies, window):
        for body in bodies:
            body.mass += 1.0
        return x[0] * window[0, 0]

    gradient, bodies = ad.grad(f, backend="python"), [Body(np.zeros(3)) for _ in range(70)]
    assert gradient(X, bodies, np.lib.stride_tricks.sliding_window_view(np.zeros(3), 2))[0] == 0
    assert tiers == ["pools"]
    assert gradient(X, bodies, np.lib.stride_tricks.sliding_window_view(bodies[2].mass, 2))[0] == 2


def test_an_integer_that_outgrows_its_column(tiers, capsys):
    def f(x):
        bodies, count = [], 1
        for _ in range(10 * len(x)):
            count *= 3
            bodies.append(Body(x[0], count))
        print("made")
        for body in bodies:
            body.mass *= body.partner % 7
        return sum(body.mass for body in bodies)

    assert ad.grad(f, backend="python")(X)[0] == sum(3**k % 7 for k in range(1, 51))
    assert capsys.readouterr().out == "made\n" and tiers == ["pools", "generic"]


def test_the_caller_loops_over_a_dict_whose_values_are_put_back(tiers):
    def f(x, table):
        for key in table:
            table[key] += 1.0
        return x[0]

    table, seen = dict.fromkeys(range(80), 0.0), []
    del table[0]
    for key in table:
        ad.grad(f, backend="python")(X, table)
        seen.append(key)
    assert seen == list(range(1, 80)) and set(table.values()) == {79.0} and set(tiers) == {"pools"}


def test_a_new_object_has_its_attributes_in_the_order_of_its_fellows(tiers):
    def f(x, items):
        total = 0.0
        for item in items:
            total += item.load * x[0]
        items.append(Ranked(len(items), 2.0))
        return total

    items = [Ranked(k, 1.0) for k in range(70)]
    assert ad.grad(f, backend="python")(X, items)[0] == 70 and tiers == ["pools"]
    assert list(vars(items[-1]).items()) == [("rank", 70), ("load", 2.0)]


def test_an_object_gains_attributes_in_the_order_of_their_assignments(tiers):
    def f(x, bodies):
        for body in bodies:
            body.speed = 2.0
            body.age = 1
            body.load = body.mass
        return x[0] * bodies[0].speed

    bodies = [Body(1.0) for _ in range(70)]
    assert ad.grad(f, backend="python")(X, bodies)[0] == 2 and tiers == ["pools"]
    assert list(vars(bodies[-1])) == ["mass", "partner", "speed", "age", "load"]
