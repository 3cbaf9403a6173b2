"""How much faster gradients run on more threads: `python benchmarks/thread_scaling.py [THREADS]`.

It fails unless each compute-bound `prange` gradient is at least 1.6 times faster, with the same bits.
"""

import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import adjoint as ad

TARGET = 1.6


def pair_energy(x):
    """Every trip reads all of `x`, so chunks add to private shadows."""
    energy = 0.0
    for i in ad.prange(len(x)):
        for j in range(len(x)):
            r2 = (x[i, 0] - x[j, 0]) ** 2 + (x[i, 1] - x[j, 1]) ** 2 + (x[i, 2] - x[j, 2]) ** 2
            energy += math.exp(-r2) / math.sqrt(r2 + 0.1)
    return energy


def pendulums(angles):
    """Each trip has a tape of its own, which a second loop pops."""
    ends = np.empty_like(angles)
    for i in ad.prange(len(angles)):
        angle, speed = angles[i], 0.0
        for _ in range(500):
            speed -= 0.01 * math.sin(angle)
            angle += 0.01 * speed
        ends[i] = angle
    return np.var(ends)


def ensemble(starts):
    """Trips that allocate small arrays."""
    total = 0.0
    for i in ad.prange(len(starts)):
        y = starts[i]
        for _ in range(50):
            y = y + 0.05 * np.sin(y[::-1]) * np.tanh(y)
        total += np.sum(y * y)
    return math.sqrt(total)


def best_of(call, repeats=15):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def report(name, one, many, note=""):
    print(f"{name:28}{one * 1e3:12.2f}{many * 1e3:12.2f}{one / many:10.2f}  {note}")


def main(threads):
    rng, passed = np.random.default_rng(0), True
    cases = {pair_energy: (1500, 3), pendulums: (2000,), ensemble: (400, 32)}
    print(f"{'':28}{'1 thread, ms':>12}{f'{threads}, ms':>12}{'speed-up':>10}")
    for function, shape in cases.items():
        x, gradient, found = rng.normal(size=shape), ad.grad(function), []
        for count in (1, threads):
            ad.set_num_threads(count)
            found.append(best_of(lambda: gradient(x)))
        (one, first), (many, second) = found
        same = first.tobytes() == second.tobytes()
        passed &= same and one / many >= TARGET
        report(f"prange: {function.__name__}", one, many, "" if same else "DIFFERENT BITS")

    ad.set_num_threads(1)
    gradient, inputs = ad.grad(pair_energy), list(rng.normal(size=(threads, 1500, 3)))
    with ThreadPoolExecutor(threads) as pool:
        one, _ = best_of(lambda: list(map(gradient, inputs)))
        many, _ = best_of(lambda: list(pool.map(gradient, inputs)))
    report("Python threads, one call each", one, many)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 2))
