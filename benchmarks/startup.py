"""Time what comes before and around the arithmetic: the import, the first call, one scalar call, and an edit.

Times are CPU seconds on one core, each the least of `--repeat` fresh processes. The exit status is 1 if one misses
its limit.
"""

import argparse
import importlib
import json
import math
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from unittest import mock

import numpy as np
import workloads

IMPORT, COLD, WARM, CALL = 0.15, 2.0, 0.2, 2e-6
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "ADJOINT")}
WORKLOADS = {workload.name: workload for workload in workloads.WORKLOADS}
# Replacements in the source of `column_model.py`.
EDITS = {
    "none: an empty cache": ("", ""),
    "a function that most others reach": ("return 0.2 * (frozen", "return 0.2 * math.cos(0.1 * t) * (frozen"),
    "the top function": ("total += 0.5 * misfit(t, q)", "total += 0.5 * misfit(t, q) * u[1]"),
    "a comment, which moves all functions": ("import math", "# A remark.\nimport math"),
}


def timed(run):
    start = time.process_time()
    run()
    return time.process_time() - start


def first_call(name):
    """The import of adjoint after NumPy's, and the first call."""
    workload, start = WORKLOADS[name], time.process_time()
    import adjoint as ad

    imported, args = time.process_time() - start, workload.make_args(1)
    return imported, timed(lambda: ad.value_and_grad(workload.function, workload.wrt, backend="native")(*args))


def wave(x):
    return x * math.sin(x)


def scalar_call():
    import adjoint as ad

    slope = ad.grad(wave)
    slope(1.5)
    return [min(timeit.repeat("slope(1.5)", timer=time.process_time, number=10_000, globals=locals())) / 10_000]


def after_edit(edit):
    """The first call of the edited model, the part of it that LLVM takes, and how many modules LLVM compiles."""
    import adjoint as ad
    from adjoint.backends.llvm import jit

    jit.runtime()
    seconds = []

    def object_codes(*args, original=jit.object_codes):
        start, codes = time.process_time(), original(*args)
        seconds.append(time.process_time() - start)
        return codes

    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_name("column_model.py").read_text()
        Path(folder, "edited.py").write_text(source.replace(*EDITS[edit]))
        sys.path.append(folder)
        gradient, optimized = ad.grad(importlib.import_module("edited").loss), mock.Mock(wraps=jit.optimized)
        with mock.patch.multiple(jit, object_codes=object_codes, optimized=optimized):
            return timed(lambda: gradient(np.linspace(0.3, 0.9, 64))), sum(seconds), optimized.call_count


def run(cache, *task):
    environment = os.environ | ONE_THREAD | {"ADJOINT_CACHE_DIR": cache}
    return json.loads(subprocess.check_output([sys.executable, __file__, "--child", *task], env=environment))


def measure(repeat, *task, warm=False):
    """The least of each figure that a task gives in new processes, with an empty cache or with one that it filled."""
    with tempfile.TemporaryDirectory() as cache:
        rows = [run(cache if warm else f"{cache}/{k}", *task) for k in range(repeat + warm)]
    return [min(column) for column in zip(*rows[warm:])]


def report_first_calls(options):
    print("| workload | import, s | first call, empty cache, s | first call, warm cache, s |\n|---|--:|--:|--:|")
    for name in options.only or WORKLOADS:
        imported, cold = measure(options.repeat, "first_call", name)
        _, warm = measure(options.repeat, "first_call", name, warm=True)
        print(f"| {name} | {imported:.3f} | {cold:.2f} | {warm:.3f} |", flush=True)
        yield imported < IMPORT and cold < COLD and warm < WARM


def report_scalar_call(options):
    [seconds] = measure(options.repeat, "scalar_call")
    print(f"A call of the gradient of x * sin(x): {1e6 * seconds:.2f} µs")
    yield seconds < CALL


def report_edits(options):
    """These have no limit. Each edit is one of the original."""
    print("| edit | first call, s | of that LLVM, s | modules compiled |\n|---|--:|--:|--:|")
    rounds = []
    for _ in range(options.repeat):
        with tempfile.TemporaryDirectory() as cache:
            rounds.append([run(cache, "after_edit", edit) for edit in EDITS])
    for edit, rows in zip(EDITS, zip(*rounds)):
        print("| {} | {:.2f} | {:.2f} | {} |".format(edit, *min(rows)))
    return []


def main():
    reports = {"first": report_first_calls, "call": report_scalar_call, "edits": report_edits}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=reports, default=list(reports))
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--repeat", type=int, default=2)
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        task, *args = options.child
        tasks = {"first_call": first_call, "scalar_call": scalar_call, "after_edit": after_edit}
        print(json.dumps(tasks[task](*args)))
        return 0
    holds = []
    for part in options.parts:
        holds += reports[part](options)
        print()
    return 0 if all(holds) else 1


if __name__ == "__main__":
    sys.exit(main())
