"""Programs that are native only for the sizes of their short arrays."""

import numpy as np
import pytest
from transform.oracles import assert_close, check_first_order, gradient

import adjoint as ad


class Body:
    def __init__(self, x, v=0.0, before=None):
        self.x, self.v, self.before = x, v, before


def bodies(x):
    moving = [Body(position) for position in x]
    for _ in range(2):
        for body, other in zip(moving, moving[1:]):
            body.v += np.sin(other.x - body.x)
            body.x += body.v
    return sum(body.x * body.v for body in moving)


def table(x):
    cost = [[1.0] * 3 for _ in range(len(x) // 2)]
    for i in range(1, len(cost)):
        for j in (1, 2):
            cost[i][j] = x[2 * i + j - 1] * cost[i - 1][j] + np.sin(cost[i][j - 1])
    return cost[-1][-1]


def spread_and_linked(x):
    head, total = Body(*x[:2]), 1.0
    for value in (x * x)[:1:-2]:
        head = Body(value, 0.0, head)
    while head is not None:
        total, head = total * head.x + head.v, head.before
    return total


def memoised(x):
    known = {}

    def term(n):
        if n not in known:
            known[n] = x[n] if n < 2 else x[n] * term(n - 1) + term(n - 2)
        return known[n]

    return term(len(x) - 1)


@pytest.mark.parametrize("program", [bodies, table, spread_and_linked, memoised])
def test_small_sizes_are_native(program):
    check_first_order(program, "native")


def test_each_size_gets_its_own_code_whatever_came_before():
    automatic, native = ad.grad(bodies), ad.grad(bodies, backend="native")
    for size in (3, 40, 2):
        x = np.linspace(0.1, 0.9, size) ** 2
        assert_close(automatic(x), gradient(bodies, x))
    assert_close(native(x), gradient(bodies, x))
