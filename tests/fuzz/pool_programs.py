"""Writes random programs whose objects cannot stay virtual: they are made in loops, linked, shared and changed.

Some of the objects are global. `reset` puts those in their first state, and `snapshot` describes what a call has left.
"""

import re

HEADER = """import collections
import copy
import dataclasses
import datetime
import functools
import heapq
import itertools
import random

import numpy as np


@dataclasses.dataclass(frozen=True)
class Pair:
    a: float
    b: float

    def __add__(self, other):
        return Pair(np.sin(self.a + other.b), self.b * other.a)


class Spot:
    def __init__(self, a):
        self.a = a


@dataclasses.dataclass(order=True)
class Job:
    rank: int
    load: float = dataclasses.field(compare=False)


@dataclasses.dataclass(frozen=True)
class Key:
    i: int
    name: str


class Event:
    def __init__(self, rank, load):
        self.rank, self.load = rank, load

    def __lt__(self, other):
        return self.rank > other.rank


class Node:
    SLOTS
    def __init__(self, a, b, link=None):
        self.a, self.b, self.link, self.name = a, b, link, "n"
        EXTRAS

    def step(self, k):
        self.a = np.sin(self.a * k + self.b)
        return self.a * k

    def total(self, depth):
        if self.link is None or depth == 0:
            return self.a
        self.b = np.cos(self.b * self.a)
        return np.sin(self.b + self.link.total(depth - 1))


class Leaf(Node):
    def step(self, k):
        self.b = 0.5 * super().step(k)
        return self.b + k

    def total(self, depth):
        return np.sin(self.a * self.link.total(depth - 1)) if self.link and depth else self.b


def grow(node, k, depth):
    if depth == 0:
        return node
    return Node(np.sin(k), node.a, grow(node, k * node.b, depth - 1))


def reset(dtype):
    made = globals()
    made["kind"] = complex if dtype is complex else float
    made["world"] = world = [Node(0.1 * k, np.float64(0.3)) for k in range(3)]
    world[0].link, world[1].link = world[1], world[0]
    world += [world[0], Leaf(0.2, -0.4, world[2])]
    made["ledger"] = {k: 0.2 * k for k in range(5)}


def snapshot():
    numbers, seen = [], {}

    def shape(thing):
        if isinstance(thing, float | np.ndarray):
            numbers.extend(np.ravel(thing))
        if isinstance(thing, float | int | str | None):
            return type(thing).__name__ if isinstance(thing, float) else thing
        if not isinstance(thing, tuple) and id(thing) in seen:
            return seen[id(thing)]
        seen[id(thing)] = len(seen)
        if isinstance(thing, dict):
            return [(shape(key), shape(value)) for key, value in thing.items()]
        if isinstance(thing, list | tuple | np.ndarray):
            return type(thing).__name__, [shape(item) for item in thing if not isinstance(thing, np.ndarray)]
        names = "a b link name pair spot notes vector late".split()
        return type(thing).__name__, [shape(getattr(thing, name, None)) for name in names]

    return [shape(world), shape(ledger)], numbers


"""
FOOTER = "program.reset, program.snapshot = reset, snapshot\n"

# Attributes that a node has only if the program uses them.
EXTRAS = {
    "pair": "self.pair = Pair(a, b)",
    "spot": "self.spot = Spot(b)",
    "notes": "self.notes = [a]",
    "vector": "self.vector = np.array([a, b]).astype(kind)",
}
PROLOGUE = """\
s = p * 0.5
t = 0.25
j = 1
nodes = [Node(k, p) for k in x]
u = nodes[0]
v = Leaf(y[1], s, nodes[1])
numbers = [k * p for k in y]
grid = [[k * i for k in x] for i in range(n)]
table = TABLE((i, k) for i, k in enumerate(y))
names = collections.defaultdict(float)
groups = collections.defaultdict(list)
weights = {node: node.a for node in nodes}
seen = set()
ring = collections.deque(y, 5)
heap = [(i % 2, i, k) for i, k in enumerate(x)]
jobs = [Job(i % 2, k) for i, k in enumerate(y)]
records = [{'a': k, 'count': 0} for k in x]
rng = random.Random(5)
marks = {37 * i for i in range(n + 4)}
labels = {(f'k{i}', i % 2) for i in range(n)}
keyed = {Key(i, 'n'): k for i, k in enumerate(x)}
events = [Event(i % 2, k) for i, k in enumerate(y)]
day = datetime.date(2000, 1, 28 + n % 2)
cached = functools.cache(lambda i: np.sin(nodes[0].a * i))
"""
# `$` stands for a scalar, `@` for a node, `#` for an index and `?` for a condition.
ATOMS = """
    s | t | p | x[#] | y[#] | @.a | @.b | @.a | 0.6 | numbers[#] | grid[#][#] | table.get(#, p) | names[f'k{j}']
    names[@.name] | ring[#] | records[#]['a'] | @.pair.a | @.spot.a | @.notes[-1] | @.vector[j % 2] | rng.random()
    weights.get(@, s) | getattr(@, 'late', t) | ledger.get(#, t) | keyed.get(Key(#, @.name), p) | cached(#)
    0.1 * (day.month - day.day + day.weekday())
"""
SCALARS = """
    @.step($) | @.total(3) | ($ * $) | ($ + $) | np.sin($) | ($ if ? else $) | np.sin(sum(k.a for k in nodes))
    np.sum(np.sin(numbers)) | np.mean(np.array(grid)) | sum(k * i for i, k in enumerate(table.values()))
    sorted(nodes, key=lambda k: k.a.real)[#].b | sorted(heap, key=lambda k: k[0], reverse=True)[#][2]
    max(nodes, key=lambda k: k.b.real).a | sum(@.notes) | (@.pair + @.pair).a | (@.vector @@ @.vector)
    sum(a.a * b.b for a, b in zip(nodes, nodes[1:] + nodes[:1])) | tuple(numbers)[#] | 0.1 * len(groups[j, 'a'])
    sorted(jobs)[#].load | collections.Counter(k % 2 for k in table)[#]
    heapq.heappushpop(jobs, Job(#, $)).load | table.setdefault(#, $) | table.pop(#, t) | sum(reversed(numbers))
    sorted(events)[#].load | heapq.nlargest(2, events)[-1].load | list(zip(*heap))[2][#] | list(zip(*grid))[#][1]
    Node(*numbers[:2]).b | sum(itertools.chain(*grid)) | 0.01 * min(marks, key=lambda k: k % 2)
    0.01 * sorted(marks ^ {-1, j})[#]
    0.1 * len(marks & table.keys()) | 0.1 * collections.Counter(k % 3 for k in marks).most_common(2)[-1][0]
"""
NODES = "Node($, $) | Leaf($, $, @) | (@.link or @) | grow(@, $, 2) | rng.choice(nodes) | world[#] | copy.copy(@)"
CONDITIONS = """
    $.real > 0.1 | @ is @ | @.link is None | @ in nodes | j in table | isinstance(@, Leaf) | (j, @) in seen
    @.name == 'k1' | @.spot is @.spot | len(nodes) > 4 | @.notes is @.notes | {0, 37 * j} <= marks
"""
STATEMENTS = """
    s = $ | t += $ | s = $ | x[#] = $ | j = (j + 1) % 3 | u = @ | u, v = @, @ | @.a = $ | @.b *= $ | @.a += $
    @.link = @ | @.link = None | @.name = f'k{j}' | @.late = $ | @.pair += @.pair | @.spot = @.spot | @.spot.a = $
    @.notes.append($) | @.notes = @.notes | @.vector = np.sin(@.vector * $) | @.vector = @.vector
    @.vector *= np.cos($) | @.vector[0] = $ | w = np.sin(@.vector); @.vector = w; w[0] = $
    nodes.append(@) | nodes[#] = @ | nodes.reverse() | nodes.insert(#, @) | nodes.append(nodes.pop(#))
    nodes.sort(key=lambda k: k.b.real) | nodes += [@] | nodes[:] = nodes[::-1] | nodes.append(k := @); nodes.remove(k)
    numbers.append($) | numbers[#] *= $ | numbers.append(numbers.pop(0)) | grid[#][#] = $ | grid[#] = grid[#]
    grid[#] = list(grid[#]) | table[#] = $ | table.pop(#, None) | table.clear() | table = dict(table)
    names[f'k{j}'] += $ | names[@.name] = $ | groups[j, 'a'].append(@) | weights[@] = $ | seen.add((j, @))
    seen.discard((j, @)) | ring.append($) | ring.appendleft($) | ring.append(ring.popleft() * $)
    heapq.heappush(heap, (#, len(heap) + 9 * j, 0.5)) | heapq.heapify(jobs) | heapq.heappush(jobs, Job(#, $))
    t += heapq.heapreplace(jobs, Job(#, $)).load | jobs.append(Job(j, $)); s = heapq.heappop(jobs).load
    records[#]['a'] *= $ | records[#]['count'] += 1 | records.append({'a': $, 'count': j}) | records[#]['more'] = $
    s, *_, t = numbers | ledger[#] = $ | ledger.pop(#, None) | world.append(@) | world[#].a = $ | world[#].link = @
    marks.add(8 * len(marks) + j) | marks.discard(37 * j) | marks.update(range(j, 20, 3))
    marks = set(dict.fromkeys(marks)) | t += sum(k.a for k in {u, v}.union(nodes))
    marks.clear(); marks.add(8); marks.add(j) | labels.add((@.name, j)) | keyed[Key(j, @.name)] = $
    events.append(Event(#, $)) | events.sort(reverse=True) | numbers[j:2] = [$, $] | ring.rotate(#)
    numbers += [$, $]; del numbers[j : j + 2] | day += datetime.timedelta(weeks=j) * 5
    day = day.replace(year=day.year + 1, day=1 + j) - datetime.timedelta(days=2)
"""
COMPOUNDS = [
    ("if ?:",), ("if ?:", "else:"), ("for u in nodes[:3]:",), ("for j in range(n - 1):",), ("for _ in range(n):",),
    ("for j, t in ((2, 0.5), (0, 0.1), (j, 0.3)):",),
    ("for v in world[:3]:",), ("for j, t in list(table.items())[:2]:", "    j %= 3"),
    ("try:", "    s = table[#]", "except KeyError:"),
    ("try:", "    s = nodes[3 * j].late", "except (IndexError, AttributeError):"),
]  # fmt: skip
# What the result takes from each container. The weights make it depend on the order of the items.
RESULTS = {
    "nodes": "k.a * k.b for k in nodes", "numbers": "k for k in numbers", "grid": "k[1] for k in grid",
    "table": "k * (key + 2) for key, k in table.items()", "names": "k for k in names.values()",
    "ring": "k for k in ring",
    "groups": "k.a for group in groups.values() for k in group", "weights": "k * key.b for key, k in weights.items()",
    "heap": "k[2] for k in heap", "jobs": "k.load for k in jobs",
    "records": "k['a'] * (1 + k['count']) for k in records",
    "vector": "k.vector[0] for k in nodes", "notes": "sum(k.notes) for k in nodes", "spot": "k.spot.a for k in nodes",
    "pair": "k.pair.a for k in nodes", "marks": "0.01 * k * p for k in marks", "events": "k.load for k in events",
    "labels": "p * k[1] for k in labels", "keyed": "k * key.i for key, k in keyed.items()",
}  # fmt: skip
FEATURES = [*RESULTS, "world", "ledger", "seen", "rng", "late", "copy", "day", "cached"]


class PoolWriter:
    """Each program keeps to a few features, so that they meet often and it stays short."""

    def __init__(self, rng, size):
        self.rng, self.size = rng, size
        self.unused = set(FEATURES) - {"nodes", *rng.sample(FEATURES, 2 + size)}

    def is_allowed(self, text):
        return self.unused.isdisjoint(re.findall(r"\w+", text))

    def choose(self, text):
        return self.rng.choice(list(filter(self.is_allowed, re.split(r" \| |\n +", text.strip()))))

    def part(self, sign, depth):
        is_leaf = depth <= 0 or self.rng.random() < 0.4
        texts = {
            "$": ATOMS if is_leaf else SCALARS,
            "@": "u | v | nodes[#] | nodes[#] | world[#]" if is_leaf or self.rng.random() < 0.5 else NODES,
            "#": "0 | 1 | -1 | j",
            "?": CONDITIONS,
        }
        return "@" if sign == "@@" else self.fill(self.choose(texts[sign]), depth - 1)

    def fill(self, template, depth):
        return re.sub(r"@@|[$#?@]", lambda sign: self.part(sign[0], depth), template)

    def block(self, level, count):
        lines = []
        for _ in range(count):
            depth = self.rng.randint(1, min(self.size + 1, 3))
            if level > self.size + 1 or self.rng.random() < 0.75:
                lines.append("    " * level + self.fill(self.choose(STATEMENTS), depth))
                continue
            compound = self.rng.choice([form for form in COMPOUNDS if self.is_allowed(" ".join(form))])
            for line, following in zip(compound, [*compound[1:], ""]):
                lines.append("    " * level + self.fill(line, depth - 1))
                is_filled = following.startswith(" ") or line.startswith(" ") and following
                lines += [] if is_filled else self.block(level + 1, self.rng.randint(1, 2))
        return lines


def write_pools(rng, size):
    """The definitions before the program, its prologue, and its other lines."""
    writer = PoolWriter(rng, size)
    lines = ["    for node in nodes:", "        node.b = node.b * s", *writer.block(1, rng.randint(2, 3 + 2 * size))]
    words = set(re.findall(r"\w+", "\n".join(lines)))
    sums = [f"sum(k / (i + 1) for i, k in enumerate({items}))" for name, items in RESULTS.items() if name in words]
    extras = [text for name, text in EXTRAS.items() if name in words]
    slots = f"__slots__ = {(*'a b link name late'.split(), *EXTRAS)}" if rng.random() < 0.2 else ""
    header = HEADER.replace("SLOTS", slots).replace("EXTRAS", "\n        ".join(extras))
    prologue = PROLOGUE.replace("TABLE", "collections.OrderedDict" if rng.random() < 0.2 else "dict")
    return header, prologue, [*lines, f"    return {' + '.join(['s * t + u.a * v.b', *sums])}"]
