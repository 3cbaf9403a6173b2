"""Strongly connected components are SciPy's, and come in an order that keeps every edge."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from adjoint.analysis.components import ordered_components


@pytest.mark.parametrize("density", [0.0, 0.02, 0.05, 0.3])
def test_random_graphs(density):
    rng = np.random.default_rng(0)
    for _ in range(10):
        edges = rng.random((30, 30)) < density
        found = list(ordered_components([np.flatnonzero(row).tolist() for row in edges]))
        count, labels = connected_components(edges, connection="strong")
        assert sorted(found) == sorted(np.flatnonzero(labels == label).tolist() for label in range(count))
        place = {node: k for k, component in enumerate(found) for node in component}
        assert all(place[source] <= place[target] for source, target in np.argwhere(edges))


def test_nodes_keep_their_order_where_edges_allow():
    assert list(ordered_components([[], [4], [], [0], [1]])) == [[1, 4], [2], [3], [0]]


def test_one_long_cycle_takes_linear_work():
    """Hashing and comparing are counted, since a search of a list calls no function that a profile would show."""
    steps = 0

    class Node(int):
        def __hash__(self):
            nonlocal steps
            steps += 1
            return int(self)

        def __eq__(self, other):
            return hash(self) == int(other)

    size = 2000
    assert list(ordered_components([[Node((k + 1) % size), Node(k // 2)] for k in range(size)])) == [list(range(size))]
    assert 2 * size < steps < 40 * size
