"""More programs of objects: graphs, trees, events, tables and global state. Run with `run_programs.py`."""

import heapq
import math
import random
from collections import defaultdict, deque
from dataclasses import dataclass, field
from enum import Enum

import numpy as np


class Health(Enum):
    WELL, ILL, IMMUNE = range(3)


class Person:
    def __init__(self, caution):
        self.caution, self.load, self.state, self.friends = caution, 0.0, Health.WELL, []

    def exposure(self):
        return sum(friend.load for friend in self.friends if friend.state is Health.ILL) / (1 + self.caution)


def epidemic(cautions):
    """Agents on a random graph, with cycles and an enum."""
    rng, people = random.Random(3), [Person(c) for c in cautions]
    for person in people:
        for _ in range(3):
            other = rng.choice(people)
            if other is not person and other not in person.friends:
                person.friends.append(other)
                other.friends.append(person)
    people[0].load, people[0].state = 1.0, Health.ILL
    for _ in range(30):
        doses = [person.exposure() for person in people]
        for person, dose in zip(people, doses):
            person.load = 0.8 * person.load + 0.1 * math.tanh(dose)
            if person.state is Health.WELL and person.load > 0.05:
                person.state = Health.ILL
            elif person.state is Health.ILL and person.load < 0.03:
                person.state = Health.IMMUNE
    return np.mean([person.load for person in people])


def shortest_paths(weights):
    """Dijkstra on a grid: tuples as keys, a set and a heap."""
    side, graph = 20, defaultdict(list)
    for i in range(side):
        for j in range(side):
            for di, dj in ((0, 1), (1, 0)):
                if i + di < side and j + dj < side:
                    w = weights[(7 * i + 3 * j + di) % len(weights)] + 0.01 * math.sin(i * j + i + 2 * dj)
                    graph[i, j].append(((i + di, j + dj), w))
                    graph[i + di, j + dj].append(((i, j), w))
    total = 0.0
    for start in range(5):
        distances, done, queue = {(start, 0): 0.0}, set(), [(0.0, (start, 0))]
        while queue:
            distance, node = heapq.heappop(queue)
            if node in done:
                continue
            done.add(node)
            for neighbour, w in graph[node]:
                if neighbour not in distances or distance + w < distances[neighbour]:
                    distances[neighbour] = distance + w
                    heapq.heappush(queue, (distance + w, neighbour))
        total += sum(distances.values())
    return total


class Node:
    __slots__ = ("key", "left", "right")

    def __init__(self, key):
        self.key, self.left, self.right = key, None, None


def insert(node, key):
    if node is None:
        return Node(key)
    if key < node.key:
        node.left = insert(node.left, key)
    else:
        node.right = insert(node.right, key)
    return node


def weigh(node, depth):
    if node is None:
        return 0.0
    return node.key**2 / depth + weigh(node.left, depth + 1) + weigh(node.right, depth + 1)


def search_tree(scales):
    """None links and recursion."""
    root = None
    for k in range(2000):
        root = insert(root, math.sin(1.7 * k * k) + 1e-3 * scales[k % len(scales)])
    return weigh(root, 1)


@dataclass(order=True)
class Event:
    time: float
    serial: int
    kind: str = field(compare=False)
    shop: object = field(compare=False)


@dataclass
class Shop:
    speed: float
    line: deque = field(default_factory=deque)
    busy: bool = False
    waits: list = field(default_factory=list)


def shops(speeds):
    """Events as ordered dataclasses, with strings, deques and NumPy's generator."""
    rng, stores, events, now = np.random.default_rng(0), [Shop(s) for s in speeds], [], 0.0
    for serial in range(1000):
        now += rng.exponential(0.2)
        heapq.heappush(events, Event(now, serial, "arrive", stores[serial % len(stores)]))
    while events:
        event = heapq.heappop(events)
        shop = event.shop
        if event.kind == "arrive":
            shop.line.append(event.time)
        else:
            shop.busy = False
        if shop.line and not shop.busy:
            shop.waits.append(event.time - shop.line.popleft())
            shop.busy = True
            heapq.heappush(events, Event(event.time + 1 / shop.speed, event.serial, "leave", shop))
    return sum(sum(shop.waits) / len(shop.waits) for shop in stores)


def alignment(costs):
    """A table as a list of lists, and dicts that serve as records."""
    n = 60
    table = [[0.0] * (n + 1) for _ in range(n + 1)]
    letters = [{"code": k * k % 7, "weight": costs[k % len(costs)]} for k in range(n)]
    for i in range(1, n + 1):
        for j in range(1, n + 1):
            a, b = letters[i - 1], letters[n - j]
            match = table[i - 1][j - 1] + (a["weight"] if a["code"] == b["code"] else -b["weight"])
            table[i][j] = math.log(math.exp(match) + math.exp(table[i - 1][j] - 1) + math.exp(table[i][j - 1] - 1))
    return table[n][n]


class Reservoir:
    def __init__(self, name, area, downstream):
        self.name, self.area, self.downstream, self.level = name, area, downstream, 1.0


RIVER = []
for _k in range(100):
    RIVER.append(Reservoir(f"dam {_k}", 1 + 0.01 * _k, RIVER[_k // 2] if _k else None))


def cascade(gates):
    """Global objects that are changed, and a sort."""
    for dam in RIVER:
        dam.level = 1.0
    for _ in range(50):
        for k, dam in enumerate(RIVER):
            flow = 0.05 * gates[k % len(gates)] * math.sqrt(dam.level)
            dam.level += 0.06 - flow / dam.area
            if dam.downstream is not None:
                dam.downstream.level += flow / dam.downstream.area
    fullest = sorted(RIVER, key=lambda dam: dam.level, reverse=True)[:10]
    return sum(dam.level * k for k, dam in enumerate(fullest))


CASES = [
    (epidemic, np.linspace(0.1, 1.0, 200), None),
    (shortest_paths, np.linspace(1.0, 2.0, 23), None),
    (search_tree, np.linspace(0.5, 1.5, 10), None),
    (shops, np.linspace(0.8, 1.3, 6), None),
    (alignment, np.linspace(0.2, 1.0, 9), None),
    (cascade, np.linspace(0.5, 1.0, 11), None),
]
