"""How the cost of typed objects grows with their number. Exits with 1 if ten times as many double either figure.

The figures are the CPU time of value and gradient over CPython's for the value, and the resident memory that a call
adds at its peak, for each object. Each size has a process of its own, which first makes a tiny call. Needs Linux.
"""

import argparse
import ctypes
import heapq
import itertools
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import adjoint as ad

TINY = 100
START = np.linspace(0.5, 1.5, 8)


class Particle:
    def __init__(self, position):
        self.position, self.speed = position, 0.0

    def move(self, stiffness):
        self.speed -= 0.01 * stiffness * math.sin(self.position)
        self.position += 0.01 * self.speed


def swing(particles, x):
    for step in range(16):
        for particle in particles:
            particle.move(x[step % 8])
    return sum(particle.position**2 for particle in particles)


def stepped(x, count):
    """A list of objects, stepped in time."""
    return swing([Particle(x[0] * k / count) for k in range(count)], x)


class Branch:
    def __init__(self, count, x):
        self.length = x[count % 8]
        self.children = [Branch(part, x) for part in (count // 2, (count - 1) // 2) if part]

    def resistance(self, viscosity):
        own = viscosity * self.length
        if not self.children:
            return own
        return own + 1 / sum(1 / child.resistance(viscosity) for child in self.children)


def tree(x, count):
    """A tree that is built and walked by recursion."""
    root = Branch(count, x)
    return sum(root.resistance(viscosity) for viscosity in x[:4])


class Job:
    def __init__(self, work):
        self.work, self.visits = work, 0


def events(x, count):
    """A heap that holds an event for each object."""
    queue, total = [], 0.0
    for k in range(count):
        heapq.heappush(queue, (x[0] * (0.618034 * k % 1), k, Job(x[k % 8])))
    while queue:
        now, k, job = heapq.heappop(queue)
        job.visits += 1
        total += now * job.work
        if job.visits < 3:
            heapq.heappush(queue, (now + job.work, k, job))
    return total


def table(x, count):
    """A dict whose keys are made at run time."""
    heat, side = defaultdict(float), int(math.sqrt(count))
    for k in range(count):
        heat[k // side, k % side] += x[k % 8]
    for _ in range(3):
        for (i, j), here in heat.items():
            heat[i, j] = 0.5 * here + 0.25 * x[1] * (heat.get((i + 1, j), 0.0) + heat.get((i, j - 1), 0.0))
    return sum(value * value for value in heat.values())


class Loan:
    def __init__(self, k):
        self.grade, self.amount, self.term, self.valuations = k % 8, 100.0 + k % 17, 8 + k % 9, 0

    def value(self, rates):
        self.valuations += 1
        return sum(self.amount * math.exp(-0.05 * year * rates[self.grade]) for year in range(self.term))


def argument(x, loans):
    """Objects of the caller's, whose changes are put back."""
    return sum(loan.value(x) for loan in loans)


BOOK = []


def global_list(x, _):
    """The same objects in a global."""
    return sum(loan.value(x) for loan in BOOK)


def fill_book(count):
    BOOK[:] = map(Loan, range(count))
    return count


# Each function, and what makes its second argument from a number of objects.
SHAPES = {
    function.__name__: (function, prepare)
    for function, prepare in [
        (stepped, int),
        (tree, int),
        (events, int),
        (table, int),
        (argument, lambda count: [Loan(k) for k in range(count)]),
        (global_list, fill_book),
    ]
}


def seconds(function, data):
    times = []
    while len(times) < 3 or sum(times) < 0.3:
        start = time.process_time()
        function(START, data)
        times.append(time.process_time() - start)
    return min(times)


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(name, count):
    function, prepare = SHAPES[name]
    gradient = ad.value_and_grad(function)
    gradient(START, prepare(TINY))
    data = prepare(count)
    ctypes.CDLL(None).malloc_trim(0)  # or else the call would use what is free and already resident
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    value, _ = gradient(START, data)
    memory = resident("VmHWM") - before
    np.testing.assert_allclose(value, function(START, data), rtol=1e-9)
    return seconds(gradient, data) / seconds(function, data), memory / count


def in_a_process(name, count, cache):
    command = [sys.executable, __file__, "--child", name, str(count)]
    environment = os.environ | {"ADJOINT_CACHE_DIR": cache}
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1_000, 10_000, 100_000])
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(measure(options.child[0], int(options.child[1]))))
        return 0
    print(f"{'':12}{'objects':>9}{'over CPython':>14}{'bytes each':>12}")
    growths = []
    with tempfile.TemporaryDirectory() as cache:
        for name in options.only:
            in_a_process(name, TINY, cache)  # so that no process that is measured has compiled
            rows = [in_a_process(name, count, cache) for count in options.sizes]
            for count, (ratio, memory) in zip(options.sizes, rows):
                print(f"{name:12}{count:9}{ratio:14.3f}{memory:12.0f}", flush=True)
            growths += [np.divide(larger, smaller) for smaller, larger in itertools.pairwise(rows)]
    ratio, memory = np.max(growths, axis=0)
    print(f"from one size to the next, the ratio grows {ratio:.2f} times at most, and the memory {memory:.2f} times")
    return int(max(ratio, memory) > 2)


if __name__ == "__main__":
    sys.exit(main())
