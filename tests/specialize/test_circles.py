"""Methods of several classes that call each other, as those of an expression's tree do."""

import numpy as np
import pytest
from transform.oracles import check_first_order, check_second_order

import adjoint as ad
from adjoint.driver import dispatch
from adjoint.specialize.program import deep_recursion, specialize


class Binary:
    def __init__(self, left, right):
        self.left, self.right, self.visits = left, right, 0


class Sum(Binary):
    def value(self, scope):
        return np.sin(self.left.value(scope) + self.right.value(scope))


class Product(Binary):
    def value(self, scope):
        self.visits += 1
        return self.left.value(scope) * self.right.value(scope) / self.visits


class Fallback(Binary):
    def value(self, scope):
        try:
            return self.left.value(scope)
        except KeyError:
            return np.cos(self.right.value(scope))


class Rescaled:
    def __init__(self, inner):
        self.inner = inner

    def value(self, scope):
        return self.inner.value({"scale": 0.5 * scope["scale"]})


class Number:
    def __init__(self, number):
        self.number = number

    def value(self, scope):
        if self.number > 1e3:
            raise KeyError
        return self.number * scope["scale"]


class One:
    def value(self, scope):
        return 1


def tree_of(x, has_fallbacks=False):
    nodes = [Number(a) for a in x]
    for i in range(2 * len(x)):
        left, right = nodes[-1], nodes[i]
        if i % 4 == 0:
            nodes.append(Sum(left, One()))
        elif i % 4 == 1:
            nodes.append(Product(left, right))
        elif has_fallbacks and i % 4 == 2:
            nodes.append(Fallback(Sum(right, Number(2e3 * (i % 8 - 2))), left))
        else:
            nodes.append(Sum(Rescaled(right), left))
    return nodes[-1]


def once(x):
    return tree_of(x).value({"scale": x[0]})


def with_exceptions(x):
    return tree_of(x, True).value({"scale": x[0]})


def in_a_scope_that_changes(x):
    tree, scope = tree_of(x), {"scale": x[0]}
    first = tree.value(scope)
    scope["scale"] = x[1] * first
    for _ in range(2):
        scope["scale"] = tree.value(scope) + tree.value(scope)
    return first * scope["scale"]


def partly_checkpointed(x):
    tree, scope = tree_of(x), {"scale": x[0]}
    total = tree.value(scope)
    for _ in ad.checkpointed(range(3)):
        total = np.sin(total) + tree.value(scope)
    return total


class Link:
    def __init__(self, rest):
        self.rest, self.level = rest, None


def same_or_new(scope, depth):
    return same_or_new(scope, depth - 1) if depth > 0 else scope if depth == 0 else {"scale": 1.0}


def look_up(depth, scope, link):
    """This turns out to recur only once the level is known to be a number."""
    found = same_or_new(scope, depth)
    if link.level is not None and depth > 0:
        look_up(depth - 1, scope, link)
    return found


def rescale(x, link):
    scope = {"scale": x[0]}
    found = look_up(len(x), scope, link)
    if link.level is not None:
        scope["scale"] = 3 * x[5]
    link.level = x[1]
    return found["scale"]


def in_code_that_is_taken_back(x):
    link, totals = None, np.zeros(2)
    for _ in x:
        link = Link(link)
    link = Link(link)
    while totals[0] < len(x):
        totals += [1, rescale(x, link)]
    return totals[1]


@pytest.fixture(autouse=True)
def typed_only(monkeypatch):
    monkeypatch.delattr(dispatch, "run_generic")


@pytest.mark.parametrize(
    "program", [once, with_exceptions, in_a_scope_that_changes, partly_checkpointed, in_code_that_is_taken_back]
)
def test_first_order(program):
    check_first_order(program, "python")


def test_machine_code():
    check_first_order(once, "native")


def test_second_order():
    check_second_order(once, "python")


def test_each_method_is_defined_once():
    with deep_recursion():
        program = specialize(once, (np.ones(40),), {}, pools=True)
    assert 1 < [function.name for function in program.function.reachable()].count("value") <= 3
