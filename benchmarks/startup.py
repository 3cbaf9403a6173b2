"""Time what comes before and around the arithmetic: the import, the first call, and one scalar call.

Times are CPU seconds on one core, each the least of `--repeat` fresh processes. The exit status is 1 if one misses
its limit.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
import timeit

import workloads

IMPORT, COLD, WARM, CALL = 0.15, 2.0, 0.2, 2e-6
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "ADJOINT")}
WORKLOADS = {workload.name: workload for workload in workloads.WORKLOADS}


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


def measure(repeat, *task, warm=False):
    """The least of each figure that a task gives in new processes, with an empty cache or with one that it filled."""

    def run(cache):
        environment = os.environ | ONE_THREAD | {"ADJOINT_CACHE_DIR": cache}
        return json.loads(subprocess.check_output([sys.executable, __file__, "--child", *task], env=environment))

    with tempfile.TemporaryDirectory() as cache:
        rows = [run(cache if warm else f"{cache}/{k}") for k in range(repeat + warm)]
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


def main():
    reports = {"first": report_first_calls, "call": report_scalar_call}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=reports, default=list(reports))
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--repeat", type=int, default=2)
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        task, *args = options.child
        print(json.dumps({"first_call": first_call, "scalar_call": scalar_call}[task](*args)))
        return 0
    holds = []
    for part in options.parts:
        holds += reports[part](options)
        print()
    return 0 if all(holds) else 1


if __name__ == "__main__":
    sys.exit(main())
