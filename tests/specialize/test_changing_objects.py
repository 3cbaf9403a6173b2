"""Objects that change under a loop or between two calls, and corners of Python that pools could miss."""

import dataclasses
import enum
import heapq
import math
import statistics

import numpy as np
import pytest

import adjoint as ad
from adjoint.specialize import sharing
from adjoint.specialize.core.state import Heap

X = np.array([0.31, 0.87, 0.52, 0.66, 0.45])


def check(f, *args, backend="python"):
    value, gradient = ad.value_and_grad(f, backend=backend)(X.copy(), *args)
    differences = [(f(X + step, *args) - f(X - step, *args)) / 2e-6 for step in 1e-6 * np.eye(len(X))]
    assert value == pytest.approx(f(X.copy(), *args), rel=1e-12)
    assert gradient == pytest.approx(differences, rel=1e-6, abs=1e-7)


class Link:
    def __init__(self, value, before=None):
        self.value, self.before = value, before


def horner(items):
    total = 0.0
    for item in items:
        total = 0.9 * total + item
    return total


def virtual(x):
    return [x[0], x[1], x[2], x[3]]


def packed(x):
    return [item for item in x]


def pooled(x):
    last = None
    for k in range(20 * len(x)):
        last = Link([x[k % 5], x[0], x[1] * k, x[2]], last)
    return last.before.value


def pops_what_it_has_seen(items, x):
    total = 0.0
    for item in reversed(items):
        total = 2 * total + item
        items.pop()
    return total


def pops_ahead(items, x):
    total = 0.0
    for item in reversed(items):
        total = 2 * total + item
        items.pop()
        items.pop()
    return total


def grows_before_the_loop(items, x):
    backwards = reversed(items)
    items.append(x[4])
    return horner(backwards)


def shrinks_between_two_steps(items, x):
    backwards = reversed(items)
    first = next(backwards) * next(backwards)
    items.clear()
    return first * next(backwards, x[4])


def grows_after_the_end(items, x):
    forwards = iter(items)
    total = horner(forwards)
    items.append(x[4])
    return total + horner(forwards)


@pytest.mark.parametrize("make", [virtual, packed, pooled])
@pytest.mark.parametrize(
    "use", [pops_what_it_has_seen, pops_ahead, grows_before_the_loop, shrinks_between_two_steps, grows_after_the_end]
)
def test_a_list_changes_under_its_iterator(make, use):
    check(lambda x: use(make(x), x))


def test_a_shared_function_returns_a_view(monkeypatch):
    def whole(u):
        return u[:]

    def f(x):
        return whole(x)[0] * whole(x)[1] + x[2] * (whole(x) is x)

    monkeypatch.setattr(sharing, "MOST_REPEATED", 0)
    check(f)


class Name(enum.StrEnum):
    MASS = "mass"


@pytest.mark.parametrize("count", [1, 70])
def test_string_keys_become_members_of_an_enum(count):
    def f(x, records):
        return sum(x[0] * (2 if isinstance(key, Name) else 1) for record in records for key in record.copy())

    check(f, [{"mass": 1.0} for _ in range(count)])
    check(f, [{Name.MASS: 1.0} for _ in range(count)])


def test_a_class_stands_for_another_dtype():
    class Precision:
        dtype = np.dtype(float)

    def f(x):
        return x[0] * np.dtype(Precision).itemsize + x[1] * np.zeros(1, Precision).itemsize

    check(f)
    Precision.dtype = np.dtype(np.float32)
    check(f)


def test_the_sign_of_an_imaginary_zero_is_put_back():
    def f(x, links):
        for link in links:
            link.value = link.value.conjugate()
        return x[0]

    links = [Link(complex(-k, 0.0)) for k in range(70)]
    ad.grad(f, backend="python")(X, links)
    assert {math.copysign(1, link.value.imag) for link in links} == {-1}


@pytest.mark.parametrize(
    "look",
    [
        lambda link: link.value.strides[0],
        lambda link: link.value.flags.writeable,
        lambda link: np.shares_memory(link.value, link.before),
        lambda link: np.shares_memory(link.value if len(link.before) > 9 else link.before, X[1:]),
    ],
)
def test_the_memory_of_an_array_in_a_field_is_looked_at(look):
    links = [Link(np.broadcast_to(X[::2], 3), X) for _ in range(70)]
    check(lambda x: sum(x[0] * look(link) for link in links))


@pytest.mark.parametrize("length", [60, 1500])
def test_a_chain_is_differentiated_in_a_few_attempts(length, monkeypatch):
    def f(link):
        total = 0.0
        while link is not None:
            total, link = total + link.value**2, link.before
        return total

    chain, escapes, escape = None, [], Heap.escape
    for k in range(length):
        chain = Link(1.0 + k, chain)
    monkeypatch.setattr(Heap, "escape", lambda *args: escapes.append(args) or escape(*args))
    gradient = ad.grad(f)(chain)
    assert (gradient.value, gradient.before.value) == (2 * length, 2 * length - 2)
    assert len(escapes) < 10


def links_of(x):
    links = []
    for k in range(20 * len(x)):
        links.append(Link(x[k % 5] * (1 + 0.1 * k), links[-1] if links else None))
    return links


def set_and_view(x):
    table, members = {k % 7: link for k, link in enumerate(links_of(x))}, {9, len(x)}
    alias = members
    members |= table.keys()
    return x[0] * len(alias) + x[1] * len(members)


def set_shrinks_under_a_generator(x):
    members = {k * k % 37 for k, _ in enumerate(links_of(x))}
    members.difference_update(len(members) - k for k in range(2 * len(x)))
    return horner(k * x[0] for k in sorted(members))


def list_shrinks_under_a_slice(x):
    links = links_of(x)
    links[-2:] = (links.pop() for _ in x)
    return horner(link.value for link in links)


class Ranked:
    def __init__(self, rank, link):
        self.rank, self.link = rank, link

    def __lt__(self, other):
        return self.rank < other.rank


def ties_among_the_smallest(x):
    ranked = [Ranked(k * 7 % 4, link) for k, link in enumerate(links_of(x))]
    return horner(item.link.value for item in heapq.nsmallest(30, ranked))


@dataclasses.dataclass(frozen=True)
class Path:
    step: int
    rest: object


def keys_that_nest(x):
    table, key = {}, Path(0, 0)
    for k, link in enumerate(links_of(x)[:20]):
        key = Path(k % 3, key)
        table[key] = link.value
    return horner(table.values())


def spread_of_equal_numbers(x):
    sample = [0.1 * (link.value / link.value) for link in links_of(x)][:3]
    return x[0] * (statistics.mean(sample) == 0.1) + (x[1] if statistics.stdev(sample) > 0 else x[2])


@pytest.mark.parametrize(
    "f",
    [
        set_and_view,
        set_shrinks_under_a_generator,
        list_shrinks_under_a_slice,
        ties_among_the_smallest,
        keys_that_nest,
        spread_of_equal_numbers,
    ],
)
def test_pools_follow_cpython_or_decline(f):
    check(f)


def test_a_tie_in_a_heap_has_the_usual_message():
    def f(x):
        heap = [(k % 3, link) for k, link in enumerate(links_of(x))]
        heapq.heapify(heap)
        return heap[0][1].value

    with pytest.raises(TypeError, match="'<' not supported between instances of 'Link' and 'Link'"):
        ad.grad(f, backend="python")(X)
