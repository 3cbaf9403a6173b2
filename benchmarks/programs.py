"""Simulations in the style that Numba and JAX cannot take: objects in lists, dicts, queues and trees.

Each takes one array and returns a float. `run_programs.py` times its gradient against the plain call in CPython.
"""

import bisect
import datetime
import heapq
import math
import random
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

CASES = []


def case(start):
    def register(function):
        CASES.append((function, start, None))
        return function

    return register


class Vec:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __sub__(self, other):
        return Vec(self.x - other.x, self.y - other.y)

    def __mul__(self, k):
        return Vec(self.x * k, self.y * k)

    def dot(self, other):
        return self.x * other.x + self.y * other.y

    def norm(self):
        return math.sqrt(self.dot(self))


@dataclass
class Body:
    mass: float
    position: Vec
    velocity: Vec


def spiral(masses):
    return [Body(m, Vec(math.cos(i), math.sin(i)) * (1 + i), Vec(0.0, 0.1)) for i, m in enumerate(masses)]


@case(np.linspace(1.0, 2.0, 40))
def swarm(masses):
    """A list of mutable objects that hold small immutable ones."""
    bodies = spiral(masses)
    for _ in range(10):
        for a in bodies:
            force = Vec(0.0, 0.0)
            for b in bodies:
                if a is not b:
                    d = b.position - a.position
                    force = force + d * (b.mass / d.norm() ** 3)
            a.velocity = a.velocity + force * 0.1
        for a in bodies:
            a.position = a.position + a.velocity * 0.1
    return sum(b.position.norm() for b in bodies)


class Cell:
    def __init__(self, centre, half):
        self.centre, self.half = centre, half
        self.mass, self.moment = 0.0, Vec(0.0, 0.0)
        self.body, self.children = None, {}

    def insert(self, body):
        if self.mass == 0.0:
            self.body = body
        else:
            if self.body is not None:
                self.child_for(self.body).insert(self.body)
                self.body = None
            self.child_for(body).insert(body)
        self.mass += body.mass
        self.moment = self.moment + body.position * body.mass

    def child_for(self, body):
        side = (1 if body.position.x > self.centre.x else -1, 1 if body.position.y > self.centre.y else -1)
        if side not in self.children:
            self.children[side] = Cell(self.centre + Vec(*side) * (self.half / 2), self.half / 2)
        return self.children[side]

    def potential(self, body):
        if self.body is body:
            return 0.0
        if self.body is not None or self.half < 0.3 * (self.centre - body.position).norm():
            return -self.mass / (self.moment * (1 / self.mass) - body.position).norm()
        return sum(child.potential(body) for child in self.children.values())


@case(np.linspace(1.0, 2.0, 200))
def quadtree(masses):
    """A tree of objects, built and walked by recursion."""
    bodies, root = spiral(masses), Cell(Vec(0.3, 0.2), 256.0)
    for body in bodies:
        root.insert(body)
    return sum(body.mass * root.potential(body) for body in bodies)


class Reaction:
    def __init__(self, rate, reactants, products):
        self.rate, self.reactants, self.products = rate, reactants, products

    def flux(self, amounts):
        flux = self.rate
        for name, order in self.reactants.items():
            flux *= amounts[name] ** order
        return flux


@case(np.linspace(0.5, 1.5, 40))
def reactions(rates):
    """Dicts whose keys are made at run time."""
    network = [
        Reaction(k, {f"S{i % 12}": 1, f"E{i % 5}": 2}, {f"S{(3 * i + 1) % 12}": 1, f"E{i % 5}": 2})
        for i, k in enumerate(rates)
    ]
    amounts = {name: 0.7 for reaction in network for name in reaction.reactants}
    for _ in range(200):
        change = defaultdict(float)
        for reaction in network:
            flux = reaction.flux(amounts)
            for name, count in reaction.reactants.items():
                change[name] -= count * flux
            for name, count in reaction.products.items():
                change[name] += count * flux
        for name in amounts:
            amounts[name] += 0.01 * change[name]
    return sum(amount**2 for amount in amounts.values())


class Part:
    def __init__(self, a, b):
        self.a, self.b = a, b

    def stamp(self, matrix, residual, volts, dt):
        current, conductance = self.law(volts[self.a] - volts[self.b], dt)
        for i, sign in ((self.a, 1), (self.b, -1)):
            residual[i] += sign * current
            matrix[i, self.a] += sign * conductance
            matrix[i, self.b] -= sign * conductance

    def accept(self, volts):
        pass


class Resistor(Part):
    def __init__(self, a, b, ohms):
        super().__init__(a, b)
        self.ohms = ohms

    def law(self, v, dt):
        return v / self.ohms, 1 / self.ohms


class Diode(Part):
    def law(self, v, dt):
        growth = math.exp(v / 0.5)
        return 0.01 * (growth - 1), 0.02 * growth


class Capacitor(Part):
    def __init__(self, a, b, farads):
        super().__init__(a, b)
        self.farads, self.before = farads, 0.0

    def law(self, v, dt):
        return self.farads * (v - self.before) / dt, self.farads / dt

    def accept(self, volts):
        self.before = volts[self.a] - volts[self.b]


@case(np.linspace(0.8, 1.6, 24))
def circuit(values):
    """A list of objects of several classes, which write to arrays that LAPACK then solves."""
    parts, nodes = [], len(values) // 2 + 1
    for k in range(1, nodes):
        parts += [Resistor(k - 1, k, values[2 * k - 2]), Capacitor(k, 0, values[2 * k - 1]), Diode(k, 0)]
    volts, energy = np.zeros(nodes), 0.0
    for step in range(60):
        for _ in range(4):
            matrix, residual = np.zeros((nodes, nodes)), np.zeros(nodes)
            residual[-1] = -math.sin(0.2 * step)
            for part in parts:
                part.stamp(matrix, residual, volts, 0.1)
            volts[1:] -= np.linalg.solve(matrix[1:, 1:], residual[1:])
        for part in parts:
            part.accept(volts)
        energy += volts @ volts
    return energy


@case(np.linspace(0.5, 0.8, 6))
def tandem_queue(service_means):
    """Events on a heap, ordered by times that have derivatives."""
    rng, events, free_at, waited = random.Random(1), [], [0.0] * len(service_means), 0.0
    clock = 0.0
    for job in range(1500):
        clock += rng.expovariate(1.0)
        heapq.heappush(events, (clock, job, 0))
    while events:
        now, job, station = heapq.heappop(events)
        start = max(now, free_at[station])
        waited += start - now
        free_at[station] = start + service_means[station] * job_size(job, station)
        if station + 1 < len(free_at):
            heapq.heappush(events, (free_at[station], job, station + 1))
    return waited / 1500


def job_size(job, station):
    return 1.0 + 0.5 * math.sin(12.9898 * job + 78.233 * station)


class Curve:
    def __init__(self, today, tenors, rates):
        self.today, self.tenors, self.rates = today, tenors, rates

    def discount(self, day):
        t = (day - self.today).days / 365.0
        k = min(max(bisect.bisect(self.tenors, t), 1), len(self.tenors) - 1)
        share = (t - self.tenors[k - 1]) / (self.tenors[k] - self.tenors[k - 1])
        return math.exp(-t * ((1 - share) * self.rates[k - 1] + share * self.rates[k]))


@dataclass
class Swap:
    currency: str
    days: list
    fixed: float
    notional: float = 1.0

    def value(self, curves):
        curve = curves[self.currency]
        annuity = sum(0.5 * curve.discount(day) for day in self.days[1:])
        return self.notional * (curve.discount(self.days[0]) - curve.discount(self.days[-1]) - self.fixed * annuity)


TODAY = datetime.date(2020, 1, 15)
BOOK = [
    Swap(
        ("EUR", "USD")[i % 2],
        [TODAY + datetime.timedelta(days=i + 182 * k) for k in range(4 + i % 37)],
        0.02 + 1e-5 * i,
    )
    for i in range(500)
]


@case(np.linspace(0.01, 0.04, 24))
def swap_book(rates):
    """A long global list of objects, with dates and strings in them."""
    tenors = [0.0, 0.5, 1.0, 2.0, 3.0, 5.0, 7.0, 10.0, 12.0, 15.0, 20.0, 30.0]
    curves = {"EUR": Curve(TODAY, tenors, list(rates[:12])), "USD": Curve(TODAY, tenors, list(rates[12:]))}
    return sum(swap.value(curves) for swap in BOOK)
