"""Finds the strongly connected components of a graph, and sorts them topologically.

A graph is the list of each node's successors, and nodes are numbers. Each edge is visited a fixed number of times.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence

Graph = Sequence[Sequence[int]]


def ordered_components(successors: Graph) -> Iterator[list[int]]:
    """The components, each sorted. Edges between them point forward; otherwise the lowest node comes first."""
    leaders = _leaders(successors)
    members: dict[int, list[int]] = {}
    waiting = [0] * len(successors)
    for node, targets in enumerate(successors):
        members.setdefault(leaders[node], []).append(node)
        for target in targets:
            waiting[leaders[target]] += leaders[target] != leaders[node]
    ready = [leader for leader in members if not waiting[leader]]
    while ready:
        leader = heapq.heappop(ready)
        yield members[leader]
        for later in (leaders[target] for node in members[leader] for target in successors[node]):
            if later != leader:
                waiting[later] -= 1
                if not waiting[later]:
                    heapq.heappush(ready, later)


def _leaders(successors: Graph) -> dict[int, int]:
    """For each node, the lowest node of its component, by Kosaraju's algorithm."""
    predecessors: list[list[int]] = [[] for _ in successors]
    for source, targets in enumerate(successors):
        for target in targets:
            predecessors[target].append(source)
    seen: set[int] = set()
    finished = [node for root in range(len(successors)) for node in _postorder(successors, root, seen)]
    seen.clear()
    leaders: dict[int, int] = {}
    for root in reversed(finished):
        if component := list(_postorder(predecessors, root, seen)):
            leaders.update(dict.fromkeys(component, min(component)))
    return leaders


def _postorder(graph: Graph, root: int, seen: set[int]) -> Iterator[int]:
    """The nodes that a depth-first search reaches and that are not yet `seen`, each after its descendants."""
    path = [] if root in seen else [(root, iter(graph[root]))]
    seen.add(root)
    while path:
        for node in path[-1][1]:
            if node not in seen:
                seen.add(node)
                path.append((node, iter(graph[node])))
                break
        else:
            yield path.pop()[0]
