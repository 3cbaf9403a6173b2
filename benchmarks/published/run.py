"""Differentiate calls into published packages, and compare with finite differences.

    python benchmarks/published/run.py [--calls FILE] [--second] [WORD ...]

A verdict is right, refused (an AdjointError), crashed (any other exception) or WRONG.
"""

import argparse
import collections
import copy
import importlib.util
import runpy
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import adjoint as ad

STEP = 1e-6


def along(function, point, direction):
    """The central difference of a function, or of each of its results, in a direction."""
    ahead, behind = (function(*(x + step * d for x, d in zip(point, direction))) for step in (STEP, -STEP))
    if isinstance(ahead, tuple):
        return [(a - b) / (2 * STEP) for a, b in zip(ahead, behind)]
    return (ahead - behind) / (2 * STEP)


def disagreement(function, point, second, backend):
    """What is wrong with a function's value or derivatives, if anything."""
    rng = np.random.default_rng(0)
    gradient = ad.value_and_grad(function, tuple(range(len(point))), backend=backend)
    value, slopes = gradient(*copy.deepcopy(point))
    expected = function(*copy.deepcopy(point))
    if not np.isclose(value, expected, rtol=1e-7, atol=1e-12):
        return f"the value is {value}, not {expected}"
    for k, x in enumerate(point):
        direction = [0 * other for other in point]
        direction[k] = rng.normal(size=np.shape(x) or None) * np.maximum(1, np.abs(x))
        terms, expected = slopes[k] * direction[k], along(function, point, direction)
        if not abs(np.sum(terms) - expected) <= 1e-5 * np.sum(np.abs(terms)) + 1e-8 * max(1, abs(value)):
            return f"the slope in argument {k} is {np.sum(terms)}, not {expected}"
    if second:
        direction = tuple(rng.normal(size=np.shape(x) or None) for x in point)
        slope = ad.grad(function, tuple(range(len(point))), backend=backend)
        for got, expected in zip(ad.jvp(slope, point, direction, backend=backend)[1], along(slope, point, direction)):
            if not np.all(np.abs(got - expected) <= 1e-4 * np.max(np.abs(expected)) + 1e-6):
                return f"a second derivative is {got}, not {expected}"
    return None


def judge(*check):
    try:
        problem = disagreement(*check)
    except ad.AdjointError as error:
        return "refused", str(error)
    except Exception as error:
        return "crashed", repr(error)
    return ("WRONG", problem) if problem else ("right", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="run only the calls whose names contain one of these")
    parser.add_argument("--calls", default=str(Path(__file__).with_name("calls.py")), help="a file that defines CALLS")
    parser.add_argument("--second", action="store_true", help="check second derivatives too")
    parser.add_argument("--backend", default="auto", choices=["auto", "python", "native"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    counts = collections.Counter()
    for name, (function, point) in runpy.run_path(options.calls)["CALLS"].items():
        if options.words and not any(word in name for word in options.words):
            continue
        start = time.process_time()
        if importlib.util.find_spec(name.partition(".")[0]):
            verdict, detail = judge(function, point, options.second, options.backend)
        else:
            verdict, detail = "skipped", "not installed"
        counts[verdict] += 1
        print(f"{verdict:8}{time.process_time() - start:5.1f} s  {name}  {detail}".rstrip(), flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    return 1 if counts["WRONG"] or counts["crashed"] else 0


if __name__ == "__main__":
    sys.exit(main())
