"""Time for each operation of generic code as the number of live objects grows, and the error of a runaway record.

Times are CPU time for value and gradient, the least of five calls. Every size does the same number of updates.
"""

import os
import sys
import time

import numpy as np

import adjoint as ad

SIZES = 100, 1_000, 10_000, 100_000
UPDATES = 1_000_000


class Particle:
    def __init__(self, position):
        self.position, self.speed = position, 0.0

    def move(self, stiffness):
        self.speed -= stiffness * self.position
        self.position += 0.01 * self.speed


def energy(x, count):
    stiffness, start = x.tolist()
    particles = [Particle(start * k / count) for k in range(count)]
    for _ in range(UPDATES // count):
        for particle in particles:
            particle.move(stiffness)
    return sum(particle.position**2 for particle in particles)


def nanoseconds(function, count):
    times = []
    for _ in range(5):
        start = time.process_time()
        function(np.array([0.01, 1.0]), count)
        times.append(time.process_time() - start)
    return min(times) / UPDATES * 1e9


def runaway(x):
    while True:
        x = x * x - 1.9


def main():
    gradient, costs = ad.value_and_grad(energy, backend="generic"), []
    print(f"{'objects':>8}{'CPython, ns':>14}{'gradient, ns':>14}")
    for count in SIZES:
        costs.append(nanoseconds(gradient, count))
        print(f"{count:8}{nanoseconds(energy, count):14.0f}{costs[-1]:14.0f}")
    os.environ["ADJOINT_TAPE_LIMIT"] = "1e8"
    try:
        ad.grad(runaway, backend="generic")(0.3)
    except MemoryError as error:
        print(f"MemoryError: {error}", *error.__notes__, sep="\n")
    return int(max(costs) > 2 * min(costs))


if __name__ == "__main__":
    sys.exit(main())
