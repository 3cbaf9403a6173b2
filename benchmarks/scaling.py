"""Measure how a gradient's memory and time grow with the work, beside the value alone compiled by Numba.

Memory is the growth of the process's peak resident size during two calls, the gradient itself included, once the
code is compiled. It needs Linux. The exit status is 1 if a figure misses its limit.
"""

import argparse
import ctypes
import gc
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import workloads
from compare import ONE_THREAD, best, keep_freed_memory

SCALE, MEMORY_GROWTH, RATIO_GROWTH = 10, 12, 1.5
SMALL_MEGABYTES = {"cholesky": 5, "nbody": 5}
# Below this many megabytes, a figure shows the allocator's granularity and not the program's needs.
NOISE = 0.5
WORKLOADS = {workload.name: workload for workload in workloads.WORKLOADS}


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def peak_memory(run):
    """Free memory goes back to the system first, so that reusing it counts."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    run()
    run()
    return megabytes("VmHWM") - before


def measure(workload, scale):
    """The gradient's peak memory, and its time over the primal's."""
    import numba

    import adjoint as ad

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    derivative = ad.value_and_grad(workload.function, workload.wrt, backend="native")
    # Tapes are kept between calls, so the call that compiles is small: but not so small as to get code of its own.
    derivative(*workload.make_args(0.03))
    args = workload.make_args(scale)
    memory = peak_memory(lambda: derivative(*args))
    gradient = best(lambda: derivative(*args))
    for helper in workloads.HELPERS:
        numba.extending.register_jitable(helper)
    primal = numba.njit(workload.function)
    primal(*args)
    keep_freed_memory()
    return memory, gradient / best(lambda: primal(*args))


def in_new_process(name, scale):
    command = [sys.executable, __file__, "--child", name, str(scale)]
    return json.loads(subprocess.check_output(command, env=os.environ | ONE_THREAD))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(measure(WORKLOADS[options.child[0]], float(options.child[1]))))
        return 0
    print(f"| workload | memory, MB | at scale {SCALE} | growth | time over the primal's | at scale {SCALE} | growth |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    missed = []
    for name in options.only or WORKLOADS:
        (memory, ratio), (more_memory, later_ratio) = in_new_process(name, 1), in_new_process(name, SCALE)
        growth = more_memory / max(memory, NOISE)
        times = f"{ratio:.2f} | {later_ratio:.2f} | {later_ratio / ratio:.2f}"
        print(f"| {name} | {memory:.1f} | {more_memory:.1f} | {growth:.1f} | {times} |", flush=True)
        too_large = growth > MEMORY_GROWTH or memory >= SMALL_MEGABYTES.get(name, float("inf"))
        missed += [f"{name}'s memory"] * too_large + [f"{name}'s time"] * (later_ratio > RATIO_GROWTH * ratio)
    print("\nBeyond the limits:", ", ".join(missed) or "nothing")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
