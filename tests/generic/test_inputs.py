"""Arguments that refer to their own objects in ways that a private copy does not follow."""

import collections
import copy
import functools
import itertools
import math
import types
import weakref

import numpy as np
import pytest

import adjoint as ad

UNSET = types.SimpleNamespace(name="unset")


class Node:
    def __init__(self, mass):
        self.mass, self.position = mass, np.array([1.0, 2.0])

    def weight(self):
        return self.mass**2


def model_with(link, mass=0.7):
    node = Node(mass)
    return types.SimpleNamespace(node=node, link=link(node))


def with_attribute(node):
    def weight():
        return node.weight()

    weight.factor = 3
    return weight


# How a model refers to its node, and what a function computes from that and from the node.
LINKS = {
    "key": (lambda n: {n: 2.0}, lambda link, n: sum(key.weight() * k for key, k in link.items())),
    "look-up": (lambda n: {n: 2.0}, lambda link, n: link.get(n, 1.0)),
    "pair of keys": (lambda n: {(n, n): 2.0}, lambda link, n: sum(a.mass * b.mass for a, b in link)),
    "set": (lambda n: {n}, lambda link, n: sum(item.weight() for item in link) + (n in link)),
    "weak reference": (weakref.ref, lambda link, n: link().weight()),
    "id": (lambda n: {id(n): 2.0}, lambda link, n: link.get(id(n), 1.0)),
    "default": (lambda n: lambda node=n: node.weight(), lambda link, n: link()),
    "partial": (lambda n: functools.partial(n.weight), lambda link, n: link()),
    "iterator": (lambda n: itertools.cycle([n]), lambda link, n: next(link).weight()),
    "factory": (lambda n: collections.defaultdict(n.weight), lambda link, n: link[0]),
    "function's attribute": (with_attribute, lambda link, n: link() * link.factor),
    "sentinel": (lambda n: UNSET, lambda link, n: 1 + (link is UNSET)),
}


@pytest.mark.parametrize("backend", ["python", "generic"])
@pytest.mark.parametrize("name", LINKS)
def test_a_model_that_refers_to_its_parts(name, backend):
    link, read = LINKS[name]

    def f(model):
        return read(model.link, model.node) * model.node.mass

    low, middle, high = (f(model_with(link, 0.7 + step)) for step in (-1e-6, 0.0, 1e-6))
    value, gradient = ad.value_and_grad(f, backend=backend)(model_with(link))
    assert (value, gradient.node.mass) == pytest.approx((middle, (high - low) / 2e-6))


def moves(model):
    for node in model.link:
        node.position *= node.mass
        node.energy = node.position @ node.position
    return model.node.energy


def test_such_a_model_keeps_its_parts_and_gets_the_changes():
    model = model_with(lambda node: {node})
    mass, position = model.node.mass, model.node.position
    gradient = ad.grad(moves)(model).node
    assert [gradient.mass, *gradient.position] == pytest.approx([7.0, 0.98, 1.96])
    assert model.node.mass is mass and model.node.position is position
    assert [*position, model.node.energy] == pytest.approx([0.7, 1.4, 2.45])


def test_second_derivative_of_such_a_model():
    def slope(mass):
        return ad.grad(moves)(model_with(lambda node: {node}, mass)).node.mass

    assert ad.value_and_grad(slope)(0.7) == pytest.approx((7.0, 10.0))


def test_code_for_a_plain_model_is_not_used_for_such_a_model():
    gradient = ad.grad(lambda model: model.link() * model.node.mass, backend="python")
    for is_own in (False, True):
        model = model_with(lambda node, is_own=is_own: functools.partial((node if is_own else Node(0.7)).weight))
        assert gradient(model).node.mass == pytest.approx(0.49 * (3 if is_own else 1))


def test_such_a_model_cannot_be_constant_elsewhere():
    model = model_with(lambda node: {node})
    with pytest.raises(ad.ActivityError, match="also reached"):
        ad.grad(lambda varied, fixed: moves(varied) * fixed.mass)(model, model.node)


class Material:
    def __init__(self, stiffness):
        self.stiffness = stiffness


STEEL, WOOD = Material(2.0), Material(1.0)
FACTORS, METALS = {STEEL: 3.0}, [WOOD, STEEL]


def in_a_hot_loop(material):
    total = float(FACTORS.get(WOOD, 0.0))
    for _ in range(100_000):
        total += (3e-5 if material is STEEL else 1e-5) * material.stiffness
    return total / material.stiffness


@pytest.mark.parametrize("backend", ["auto", "generic"])
@pytest.mark.parametrize(
    "factor",
    [
        lambda material: FACTORS.get(material, 1.0),
        lambda material: FACTORS[material],
        lambda material: 3.0 if material is STEEL is not WOOD else 1.0,
        lambda material: 3.0 if (material, 1) == (STEEL, 1) and not material != STEEL else 1.0,
        lambda material: 1.0 + 2.0 * METALS.index(material),
        lambda material: 1.5 * STEEL.stiffness * (material in FACTORS.keys() & {material}),
        in_a_hot_loop,
    ],
)
def test_a_copy_passes_for_its_original(factor, backend):
    derivative = ad.value_and_grad(lambda parts: factor(parts[0]) * parts[0].stiffness * parts[1], backend=backend)
    value, (by_material, by_length) = derivative([STEEL, 5.0])
    assert (value, by_material.stiffness, by_length) == pytest.approx((30.0, 15.0, 6.0))
    assert not {"__eq__", "__hash__"} & vars(Material).keys()


WEIGHTS, RATES = [2.0, 4.0], {0: 2.0}
BY_ID = {id(WEIGHTS): 3.0, id(STEEL): 3.0}


def known_in_a_hot_loop(given):
    [total] = {given[0]}
    for _ in range(50_000):
        total += (4e-5 if given is WEIGHTS else 1e-5) * given[0]
    return total


@pytest.mark.filterwarnings("ignore::adjoint.SuspectDerivativeWarning")
@pytest.mark.parametrize("backend", ["auto", "generic"])
@pytest.mark.parametrize(
    ("f", "given", "slope"),
    [
        (lambda given: given[0] * (3.0 if given is WEIGHTS else 1.0), WEIGHTS, 3.0),
        (lambda given: given[0] * (1.0 if RATES is not given else 3.0), RATES, 3.0),
        (lambda given: given[0] * (3.0 if given is WEIGHTS else 1.0), list(WEIGHTS), 1.0),
        (lambda given: given[0] * len({id(given), id(RATES), id(WEIGHTS)}), RATES, 2.0),
        (lambda given: given[0] * BY_ID.get(id(given), 1.0), WEIGHTS, 3.0),
        (lambda given: given[0] * BY_ID.get(id(given[1]), 1.0), [2.0, STEEL], 3.0),
        (lambda given: math.prod(part[0] for part in copy.deepcopy([WEIGHTS, given])), WEIGHTS, 2.0),
        (lambda given: sum(given[0] for item in given if item is np.nan), [2.0, np.nan, float("nan"), np.nan], 2.0),
        (known_in_a_hot_loop, WEIGHTS, 3.0),
    ],
)
def test_identity_is_that_of_the_original(f, given, slope, backend):
    value, gradient = ad.value_and_grad(f, backend=backend)(given)
    assert (value, gradient[0]) == pytest.approx((f(given), slope))


@pytest.mark.parametrize("key", [id, lambda given: given])
def test_a_result_that_is_remembered_by_identity_is_suspect(key):
    last = []

    def f(given):
        if not last or not (last[0] == key(given) if key is id else last[0] is given):
            last[:] = key(given), given[0] ** 2
        return last[1]

    f(given := [3.0])
    with pytest.warns(ad.SuspectDerivativeWarning, match="by its identity"):
        ad.grad(f, backend="generic")(given)


def test_a_loop_that_asks_for_no_identity_is_compiled_beside_the_original():
    def f(given, fixed):
        [total] = {given[0]}
        for _ in range(100_000):
            total += 1e-5 * given[0] * (1.0 if fixed is None else fixed[1])
        return total

    assert ad.grad(f)(WEIGHTS, WEIGHTS) == pytest.approx([5.0, 0.0])
    assert "the loop in" in str(ad.grad(f).explain(WEIGHTS, WEIGHTS))


def test_an_identity_that_nothing_has_stored_raises_no_doubt(recwarn):
    def f(given):
        return sum({id(part): part[0] ** 2 for part in given}.values())

    given, derivative = [part := [3.0], part], ad.grad(f)
    assert [derivative(given)[0], derivative(given)[0]] == [[6.0], [6.0]]
    assert not recwarn
