"""Differentiate whole programs, and time each gradient against the plain call in CPython.

A file lists CASES of (function, start, needs): a function from one array to a float, where to differentiate it, and the
package that it calls, if any. Each case gets a process of its own and an empty compile cache. Times are CPU seconds.
The verdicts are right, warned (not right, with a SuspectDerivativeWarning), refused (an AdjointError), crashed
(anything else, or no answer in time) and WRONG. A warning beside a right gradient counts as an alarm.
"""

import argparse
import collections
import importlib
import importlib.metadata
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA", "ADJOINT")}
TABLE = re.compile(r"<!-- table -->(.*)<!-- end of table -->", re.DOTALL)


def timed(function, start):
    x, before = start.copy(), time.process_time()
    result = function(x)
    return time.process_time() - before, result


def best(function, start, budget=0.5):
    times = []
    while sum(times) < budget and len(times) < 50:
        times.append(timed(function, start)[0])
    return min(times)


def agrees(function, start, gradient):
    """Whether the slope in each of two random directions matches a central difference at some step size."""
    rng = np.random.default_rng(0)
    for _ in range(2):
        way = np.where(start == 0, 1.0, np.abs(start)) * rng.normal(size=start.shape)
        slope, size = np.sum(gradient * way), np.linalg.norm(gradient * way)
        differences = (
            (function(start + h * way) - function(start - h * way)) / (2 * h) for h in (1e-5, 1e-6, 1e-4, 1e-7, 1e-3)
        )
        if not any(abs(slope - difference) <= 2e-4 * size for difference in differences):
            return False
    return True


def measure(function, start, backend):
    import adjoint as ad

    value = function(start.copy())
    row = {"plain": best(function, start)}
    try:
        derivative = ad.value_and_grad(function, backend=backend)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            row["first"], (got, gradient) = timed(derivative, start)
        row["alarm"] = any(warning.category.__name__ == "SuspectDerivativeWarning" for warning in caught)
        row["later"] = best(derivative, start)
    except Exception as error:
        return row | {"verdict": "refused" if isinstance(error, ad.AdjointError) else "crashed", "detail": repr(error)}
    right = np.isclose(got, value, rtol=1e-6, atol=0.0) and agrees(function, start, gradient)
    return row | {"verdict": "right" if right else "warned" if row["alarm"] else "WRONG"}


def in_a_process(name, cache, seconds):
    environment = (
        os.environ | ONE_THREAD | {"ADJOINT_CACHE_DIR": cache, "ADJOINT_TAPE_LIMIT": str(4 << 30), "MPLBACKEND": "Agg"}
    )
    command = [sys.executable, *sys.argv, "--child", name]
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return {"verdict": "crashed", "detail": f"no answer in {seconds} s"}
    if done.returncode:
        return {"verdict": "crashed", "detail": f"no answer (status {done.returncode}) {done.stderr[-150:]}"}
    return json.loads(done.stdout.splitlines()[-1])


def isolated(name, options):
    with tempfile.TemporaryDirectory() as cache:
        row = in_a_process(name, cache, options.seconds)
        if not options.warm or row["verdict"] != "right":
            return row
        again = in_a_process(name, cache, options.seconds)
        return row | {"warm": again["first"]} if again["verdict"] == "right" else again


def summarise(rows, options):
    """Print the last line; return whether every limit holds."""
    counts = collections.Counter(row["verdict"] for row in rows)
    right = [row for row in rows if row["verdict"] == "right"]
    alarms = sum(row["alarm"] for row in right)
    line = f"{len(right)}/{len(rows)} right" + "".join(
        f", {n} {verdict}" for verdict, n in counts.items() if verdict != "right"
    )
    line += f", {alarms} alarms" if alarms else ""
    answered = len(right) + (counts["warned"] if options.or_warned else 0)
    holds = (
        answered >= options.need * len(rows) and not counts["WRONG"] + counts["crashed"] and alarms <= options.alarms
    )
    if right:
        ratios, firsts = [row["later"] / row["plain"] for row in right], [row["first"] for row in right]
        ratio, first = statistics.geometric_mean(ratios), statistics.median(firsts)
        line += (
            f"; over CPython {ratio:.3g} (worst {max(ratios):.3g}); first call {first:.1f} s (worst {max(firsts):.1f})"
        )
        figures, limits = (ratio, max(ratios), first, max(firsts)), (*options.ratio, *options.first)
        holds &= all(figure <= limit for figure, limit in zip(figures, limits))
        if options.warm:
            warm = statistics.median(row["warm"] for row in right)
            line += f"; warm {warm:.2f} s"
            holds &= warm <= options.warm
    print(line)
    return holds


def write_table(page, cases, rows):
    """Replace the table of a page of the docs with one of these results, by the packages' installed versions."""
    lines = [
        "| package | program | agrees with differences | time over CPython | first call, s |",
        "|---|---|---|--:|--:|",
    ]
    for (function, _, package), row in zip(cases, rows):
        job = " ".join(re.split(r", by |;|\.$", function.__doc__)[0].split())
        verdict = {"right": "yes", "WRONG": "no"}.get(row["verdict"], row["verdict"])
        costs = f"{row['later'] / row['plain']:.1f} | {row['first']:.1f}" if "later" in row else " | "
        lines.append(f"| {package} {importlib.metadata.version(package)} | {job} | {verdict} | {costs} |")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("NumPy", "SciPy", "pandas"))
    lines += ["", f"With Python {platform.python_version()}, {versions}, on one {platform.machine()} core."]
    before, _, after = TABLE.split(page.read_text())
    page.write_text("\n".join([before + "<!-- table -->", *lines, "<!-- end of table -->" + after]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument(
        "--need", type=float, default=1.0, help="share that must be right; the rest must be refused or warned"
    )
    parser.add_argument("--ratio", nargs=2, type=float, default=[np.inf] * 2, metavar=("MEAN", "WORST"))
    parser.add_argument("--first", nargs=2, type=float, default=[np.inf] * 2, metavar=("MEDIAN", "WORST"))
    parser.add_argument(
        "--warm", type=float, metavar="MEDIAN", help="also time the first call of a second process, on the same cache"
    )
    parser.add_argument("--or-warned", action="store_true", help="a warned case counts towards --need")
    parser.add_argument("--alarms", type=float, default=np.inf, help="how many right gradients may come with a warning")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--seconds", type=int, default=120, help="time for each case")
    parser.add_argument("--table", type=Path, metavar="PAGE", help="write the results into a page of the docs")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    sys.path.insert(0, str(options.file.parent))
    cases = {case[0].__name__: case for case in importlib.import_module(options.file.stem).CASES}
    if options.child:
        print("\n" + json.dumps(measure(*cases[options.child][:2], options.backend)))
        return 0
    rows = []
    print(f"{'':34}{'':8}{'plain, ms':>10}{'later, ms':>11}{'ratio':>9}{'first, s':>10}")
    for name in options.only or cases:
        rows.append(row := isolated(name, options))
        if "later" in row:
            plain, later = 1e3 * row["plain"], 1e3 * row["later"]
            detail = f"{plain:10.2f}{later:11.2f}{later / plain:9.2f}{row['first']:10.1f}"
        else:
            detail = " ".join(row["detail"].split())[:160]
        print(f"{name:34}{row['verdict']:8}{detail}", flush=True)
    if options.table:
        write_table(options.table, [cases[name] for name in options.only or cases], rows)
    return 0 if summarise(rows, options) else 1


if __name__ == "__main__":
    sys.exit(main())
