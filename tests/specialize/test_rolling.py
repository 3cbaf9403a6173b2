"""Loops over a few offsets in programs with pools."""

import itertools

import numpy as np
import pytest
from transform.oracles import check_first_order

from adjoint.specialize.pools import rolling
from adjoint.specialize.program import deep_recursion, specialize

STEPS = [(0, 1), (1, 0), (0, -1), (-1, 0)]


class Patch:
    def __init__(self, level):
        self.level = level


def spread(x, neighbours):
    grid = {(i % 3, i // 3): Patch(level) for i, level in enumerate(x)}
    for (i, j), patch in grid.items():
        for place in neighbours(i, j):
            if place == (2, 2):
                break
            if place in grid:
                patch.level = np.sin(patch.level) + 0.3 * grid[place].level
    return sum(patch.level**2 for patch in grid.values())


def by_constants(x):
    return spread(x, lambda i, j: ((i + a, j + b) for a, b in itertools.product((-1, 0, 1), repeat=2)))


def by_a_global(x):
    return spread(x, lambda i, j: ((i + a, j + b) for a, b in STEPS))


def by_places(x):
    return spread(x, lambda i, j: ((i + 1, j), (i - 1, j), (i, j + 1), (i, j - 1)))


def along_axes(x):
    patches, table = [Patch(level) for level in x], np.outer(x, x * x)
    for axis in (0, 1, 0):
        for patch in patches:
            patch.level *= np.cos(np.sum(table, axis)[1] * patches[0].level)
    return patches[1].level


def size_of(program):
    with deep_recursion():
        found = specialize(program, (np.ones(40),), {}, pools=True)
    assert found.pooling
    return sum(1 for _ in found.function.walk())


@pytest.mark.parametrize("program", [by_constants, by_a_global, by_places, along_axes])
def test_derivatives(program, backend, monkeypatch):
    monkeypatch.setattr(rolling, "MOST_COPIED", 0)
    size_of(program)
    check_first_order(program, backend)


@pytest.mark.parametrize("program", [by_constants, by_a_global, by_places])
def test_the_body_is_not_copied(program, monkeypatch):
    monkeypatch.setattr(rolling, "MOST_COPIED", 0)
    rolled = size_of(program)
    monkeypatch.setattr(rolling, "MOST_COPIED", 10**6)
    assert rolled < 0.8 * size_of(program)
