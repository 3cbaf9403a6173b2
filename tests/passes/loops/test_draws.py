"""Loops that draw one number at a time get the numbers that CPython gets, and leave the generator as it does."""

import math
import random

import numpy as np
import pytest

import adjoint as ad
from adjoint.runtime.arrays.draws import BLOCK, SINGLE, DrawnAhead


def walk(scale, rng, steps, failing):
    total = 0.0
    for step in range(steps):
        total += scale * rng.normal()
        if total < 0.0:
            total += scale * rng.standard_normal()
        math.sqrt(abs(step - failing) - 0.5)
    return total


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_the_stream_is_exact_however_the_loop_ends(make):
    derivative, ours, theirs = ad.value_and_grad(walk, backend="native"), make(0), make(0)
    for steps in 0, 5, SINGLE + 1, SINGLE + BLOCK, 2 * BLOCK + 77:
        expected = walk(2.0, theirs, steps, -1)
        assert derivative(2.0, ours, steps, -1) == (expected, pytest.approx(expected / 2))
    with pytest.raises(ValueError, match="math domain|nonnegative") as kept:
        derivative(2.0, ours, BLOCK, SINGLE + 500)
    with pytest.raises(kept.type):
        walk(2.0, theirs, BLOCK, SINGLE + 500)
    assert list(ours.normal(size=3)) == list(theirs.normal(size=3))


def test_two_names_for_one_generator_and_two_kinds_of_draw():
    def mixed(scale, first, second):
        total = 0.0
        for _ in range(3 * SINGLE):
            total += scale * first.random() * second.random()
        for _ in range(3 * SINGLE):
            total += scale * first.random() * first.normal()
        return total

    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    assert ad.value_and_grad(mixed, backend="native")(2.0, ours, ours)[0] == mixed(2.0, theirs, theirs)


def test_numbers_that_another_thread_has_drawn_are_not_drawn_again():
    rng, taken = np.random.default_rng(0), np.zeros(1, int)
    ahead = DrawnAhead(np.random.Generator.random, rng, np.empty(BLOCK), taken)
    ahead.refill()
    taken[0], other = 3, rng.random()
    ahead.settle()
    assert other not in rng.random(2 * BLOCK)


@pytest.mark.parametrize("tier", ["native", "python", "generic"])
def test_the_random_module(tier):
    def draws(scale):
        random.seed(1)
        own, total = random.Random(2), 0.0
        for k in range(9):
            total += random.gauss(scale, scale) + own.normalvariate(0.0, scale) + random.uniform(-scale, 2 * scale)
            total += own.expovariate(1 / scale) * random.random() + scale * own.randint(0, k) * random.randrange(4)
        return total

    expected, following = draws(2.0), random.random()
    assert ad.value_and_grad(draws, backend=tier)(2.0) == (expected, pytest.approx(expected / 2))
    assert random.random() == following
