"""Check that twice the source takes at most 2.3 times as long to compile. The exit status is 1 if it does not.

Each style of `long_functions.py` is compiled at lengths n, 2n and 4n, each in a new process with an empty cache.
A tiny program goes first, so that importing the compiler and compiling its runtime do not hide the growth. The time is
the CPU time of the first call, less that of the second. A style that misses is timed again, and the least times count.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import long_functions
from startup import ONE_THREAD, timed, wave

LIMIT = 2.3
STYLES = {style.__name__: style for style in long_functions.STYLES}


def compile_time(style, length, folder, backend="auto"):
    """The seconds, and the tier."""
    import adjoint as ad
    from adjoint.driver import dispatch

    function, x = long_functions.make(style, length, folder)
    gradient = ad.grad(function, backend=backend)
    with mock.patch.object(dispatch, "run_generic", wraps=dispatch.run_generic) as generic:
        return timed(lambda: gradient(x)) - timed(lambda: gradient(x)), "generic" if generic.called else "typed"


def in_this_process(name, length):
    """Only the runtimes of both tiers come from the cache that all processes share."""
    import adjoint as ad

    for backend in "native", "generic":
        ad.grad(wave, backend=backend)(1.5)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ADJOINT_CACHE_DIR"] = f"{folder}/tiny"
        for backend in "auto", "generic":
            compile_time(STYLES[name], 2, Path(folder), backend)
        os.environ["ADJOINT_CACHE_DIR"] = f"{folder}/empty"
        return compile_time(STYLES[name], int(length), Path(folder))


def measure(name, length):
    return tuple(json.loads(subprocess.check_output([sys.executable, __file__, "--child", name, str(length)])))


def report(name, options):
    """Print a style's row, and give whether it keeps the limit."""
    lengths = [options.scale * long_functions.STYLES[STYLES[name]] * factor for factor in (1, 2, 4)]
    rounds = []
    for _ in range(options.repeat):
        rounds.append([measure(name, length) for length in lengths])
        times, tiers = zip(*map(min, zip(*rounds)))
        ratios = [long / short for short, long in itertools.pairwise(times)]
        if max(ratios) <= LIMIT:
            break
    cells = [map(str, lengths), tiers, (f"{time:.2f}" for time in times), (f"{ratio:.2f}" for ratio in ratios)]
    verdict = "ok" if max(ratios) <= LIMIT else "MISS"
    print(f"| {' | '.join([name, *map(', '.join, cells), verdict])} |", flush=True)
    return verdict == "ok"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=STYLES, metavar="STYLE")
    parser.add_argument("--scale", type=int, default=1, help="multiplies all lengths")
    parser.add_argument("--repeat", type=int, default=2, help="how often a style may be timed")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(in_this_process(*options.child)))
        return 0
    print("| style | lengths | tiers | compile, s | ratios | |\n|---|--:|---|--:|--:|---|")
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(ONE_THREAD, ADJOINT_CACHE_DIR=cache)
        holds = [report(name, options) for name in options.only or STYLES]
    return 0 if all(holds) else 1


if __name__ == "__main__":
    sys.exit(main())
