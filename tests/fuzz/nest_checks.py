"""Compares a random loop nest with CPython and central differences: its value, writes, exception and derivative.

A program is compiled once, and then runs at lengths on both sides of every vector width.
"""

import random

import numpy as np

import adjoint as ad

LENGTHS = 7, 8, 9, 11, 12, 15, 16, 17, 20, 23, 24, 31, 32, 33, 36, 49, 67


def arranged(array, layout, dtype):
    """A fresh array of the same contents."""
    array = array.astype(dtype)
    if layout == "reversed":
        return np.ascontiguousarray(array[..., ::-1])[..., ::-1]
    return np.repeat(array, 2, -1)[..., ::2] if layout == "gaps" else np.array(array, order=layout)


def differences(f, seed, mode, backend):
    """For each length that can be judged, what differs as text, or None."""
    choose, rng = random.Random(seed), np.random.default_rng(seed)
    dtype, layout = choose.choice(["f8", "f8", "f4"]), choose.choice(["C", "C", "C", "F", "reversed", "gaps"])
    close = 2e-3 if dtype == "f4" else 1e-9
    for n in LENGTHS:
        r = choose.choice([7, 8, 10, 11, 19])
        point = [rng.uniform(-1, 1, shape).astype(dtype).astype("f8") for shape in (n, (r, n))] + [0.75]
        along = [rng.normal(size=n), rng.normal(size=(r, n)), 0.6]
        rest = rng.integers(0, n, n), rng.random(n) < 0.6, choose.randint(0, 5), choose.randint(1, 3)

        def arguments(shift=0.0, dtype=dtype):
            x, m, p = (value + shift * direction for value, direction in zip(point, along))
            return arranged(x, layout, dtype), arranged(m, layout, dtype), p, *rest

        def outcome(call, args):
            try:
                return call(*args)
            except (IndexError, ValueError, ZeroDivisionError) as error:
                return type(error)

        def derivative(*args, backend=backend):
            if mode == "reverse":
                value, gradient = ad.value_and_grad(f, (0, 1, 2), backend=backend)(*args)
                return value, sum(np.sum(part * direction) for part, direction in zip(gradient, along))
            tangents = *(arranged(d, layout, dtype) for d in along[:2]), along[2], None, None, None, None
            return ad.jvp(f, args, tangents, backend=backend)

        theirs, ours = arguments(), arguments()
        expected, found = outcome(f, theirs), outcome(derivative, ours)
        where = f"{mode} {dtype} {layout} n={n} r={r} k={rest[2]} step={rest[3]}"
        if isinstance(expected, type) or isinstance(found, type):
            got = found if isinstance(found, type) else "a result"
            yield None if expected is found else f"{where}: {got} in place of {expected}"
            continue
        slopes = [(f(*arguments(h, "f8")) - f(*arguments(-h, "f8"))) / (2 * h) for h in (1e-6, 3e-6)]
        # Differences say nothing on a kink, nor where rounding to single precision takes another branch.
        if not abs(slopes[0] - slopes[1]) <= 1e-6 * (1 + abs(slopes[0])) or not abs(slopes[0]) < 1e3:
            continue
        if not np.isclose(f(*arguments(0.0, "f8")), expected, 1e-5, 1e-4):
            continue
        value, slope = found
        if dtype == "f4" and not np.isclose(slope, slopes[0], close, close):
            # A long sum in single precision may end so far from the one in double that the slope there is another.
            other = derivative(*arguments(), backend="python" if backend == "generic" else "generic")[1]
            if np.isclose(slope, other, close, close) and not np.isclose(f(*arguments(0.0, "f8")), expected, 1e-6, 0):
                continue
        if not np.isclose(value, expected, close, close):
            yield f"{where}: value {value} in place of {expected}"
        elif not all(np.allclose(a, b, close, close) for a, b in zip(ours[:2], theirs[:2])):
            yield f"{where}: the arguments end with other contents"
        elif not np.isclose(slope, slopes[0], max(close, 1e-5), max(close, 1e-5)):
            yield f"{where}: slope {slope} in place of {slopes[0]}"
        else:
            yield None


def mode_of(seed):
    return "forward" if seed % 5 == 4 else "reverse"


def check_nest(program, seed, backend="auto"):
    """Give the number of lengths that were judged."""
    found = list(differences(program, seed, mode_of(seed), backend))
    faults = list(filter(None, found))
    assert not faults, f"{len(faults)} lengths differ, first {faults[0]}"
    return len(found)
