"""Variables, lists and fields whose values are of many kinds, which share their leaves."""

import heapq

import numpy as np
import pytest
from transform.oracles import check_first_order, check_second_order

import adjoint as ad
from adjoint.driver import dispatch
from adjoint.specialize.core import unrolling


def make_class(k):
    class Stage:
        def __init__(self, a, count):
            self.a, self.count = a, count
            if k % 2:
                self.b = np.cos(a)

        def apply(self, level):
            return np.sin(level * self.a + k) * (self.b if k % 2 else 1 + 1 / self.count)

        def age(self, level):
            self.a = self.a * np.cos(level)
            self.count += k

    return Stage


CLASSES = tuple(map(make_class, range(11)))
OUTSIDE = []


def through(stages, level, ages):
    for stage in stages:
        level = stage.apply(level)
        if ages:
            stage.age(level)
    return level


def made(x, classes):
    stages = []
    for i in range(2 * len(x)):
        for k, cls in enumerate(classes):
            if (i + k) % 4 == 0:
                stages.append(cls(x[i // 2], i + 1))
    return stages


def packed(x):
    return through(made(x, CLASSES[:5]), x[0], False)


def by_value(x):
    return through(made(x, CLASSES), x[0], False)


def as_rows(x):
    stages = made(x, CLASSES)
    return through(stages, through(stages, x[0], True), False)


def in_a_variable(x):
    held, total = None, 1.0
    for i in range(3 * len(x)):
        if held is not None:
            total = np.sin(total * held[0] + held[-1])
        a = x[i // 3]
        held = (
            (a, i) if i % 5 == 0 else (i, a, a * a) if i % 5 == 1 else (a,) if i % 5 == 2 else (2, a) if i % 2 else None
        )
    return total


@pytest.mark.parametrize("program", [packed, by_value, as_rows, in_a_variable])
def test_first_order(program, backend, monkeypatch):
    monkeypatch.setattr(unrolling, "BUDGET", 0)
    monkeypatch.delattr(dispatch, "run_generic")
    check_first_order(program, backend)


def test_second_order():
    check_second_order(in_a_variable, "python")


def test_objects_from_outside_are_put_back():
    def program(x):
        OUTSIDE.reverse()
        return through(OUTSIDE, x, True)

    def run(function, x):
        OUTSIDE[:] = [CLASSES[k % 11](0.1 * k, k + 1) for k in range(70)]
        return function(x), [(type(stage), stage.a, stage.count) for stage in OUTSIDE]

    derivative = ad.value_and_grad(program, backend="python")
    ((value, slope), left), (wanted, expected) = run(derivative, 0.3), run(program, 0.3)
    assert [(cls, pytest.approx(a), count) for cls, a, count in expected] == left
    assert value == pytest.approx(wanted)
    assert slope == pytest.approx(run(program, 0.3 + 1e-30j)[0].imag * 1e30)
    assert "generic" not in str(derivative.explain(0.3)).splitlines()[0]


class Event:
    def __init__(self, time):
        self.time = time

    def run(self, level):
        self.time *= 2
        return np.sin(level + self.time)


class Ordered(Event):
    def __lt__(self, other):
        return self.time < other.time


class Early(Ordered):
    def run(self, level):
        return level * self.time


class Late(Ordered):
    def __gt__(self, other):
        """A subclass is asked first, and this one disagrees."""
        return self.time < other.time


def drained(x, classes, entry):
    queue, level = [], x[0]
    for i in range(2 * len(x)):
        for k, cls in enumerate(classes):
            if i % len(classes) == k:
                heapq.heappush(queue, entry(cls(x[i // 2] + 0.1 * k), i))
    while queue:
        first = heapq.heappop(queue)
        level = first[-1].run(level) + 0.1 * (first[-1] == queue[0][-1] if queue else first[-1] == first[-1])
    return level


@pytest.mark.parametrize(
    ("classes", "entry"),
    [
        ((Ordered, Early), lambda event, i: (i % 2, event)),
        ((Ordered, Early, Late), lambda event, i: (event,)),
        ((Event, type("Other", (Event,), {})), lambda event, i: (i % 3, i, event)),
    ],
)
def test_a_heap_of_events(classes, entry, monkeypatch):
    monkeypatch.setattr(unrolling, "BUDGET", 0)
    monkeypatch.delattr(dispatch, "run_generic")
    check_first_order(lambda x: drained(x, classes, entry), "python")


def test_events_that_tie_and_have_no_order():
    classes = Event, type("Other", (Event,), {})
    with pytest.raises(TypeError, match="not supported between"):
        ad.grad(lambda x: drained(x, classes, lambda event, i: (0, event)), backend="python")(np.ones(40))
