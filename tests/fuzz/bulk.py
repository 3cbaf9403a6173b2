"""Checks random programs in bulk. Each seed fixes a program, one check of it, and the back ends.

Every program runs as generic code, and a share of them as typed code too. Both are compared with CPython.

Programs run in worker processes, so a crash or a hang costs one program and is reported like a wrong answer.
"""

import argparse
import collections
import functools
import gc
import multiprocessing
import multiprocessing.connection
import os
import random
import signal
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1]))

from fuzz.nest_checks import check_nest, mode_of
from fuzz.nest_programs import NestWriter
from fuzz.program_checks import CHECKS, Oracle, load
from fuzz.random_programs import FAMILIES, write_program
from fuzz.tie_programs import TieWriter, check_ties

import adjoint as ad
from adjoint.driver import pipeline, reruns

# How often each check is drawn, against 1 for the others: those of second order cost several times as much.
WEIGHTS = {"reverse": 12, "forward": 4, "pullback": 2, "shadows": 2, "one_input": 2, "unoptimized": 2}
# Nests run at many lengths, and their typed code is always machine code. Only their seed chooses their size and check.
FAMILY_WEIGHTS = {**dict.fromkeys(FAMILIES, 5), "nests": 1, "ties": 2}
# How long a program may compute, and how long it may take on a busy machine.
CPU_SECONDS, SECONDS = 120, 1200
# A worker keeps all that it has compiled, so it is replaced after this many programs.
WORKER_LIFE = 250


def allowed(backend, family):
    """Programs with objects may have dynamic operations, which "native" refuses."""
    return "auto" if backend == "native" and family in ("objects", "classes", "pools") else backend


def failure(source, check, folder):
    """What a check raises, if the source is a program at all."""
    try:
        program = load(source, folder)
    except SyntaxError:
        return None
    return raised(check, program)


def raised(function, *args):
    try:
        function(*args)
    except Exception as error:
        return error
    return None


def tame_oracle(program):
    """None for a program that raises in CPython, or whose derivatives rounding decides."""
    try:
        oracle = Oracle(program)
    except Exception:
        return None
    return oracle if oracle.is_tame else None


def against_complex_step(check, backends, program):
    if oracle := tame_oracle(program):
        on_each(backends, lambda backend: CHECKS[check](program, oracle, backend))


def nest_on_each(seed, backends, program):
    on_each(backends, lambda backend: check_nest(program, seed, backend))


def on_each(backends, check):
    for backend in backends:
        try:
            check(backend)
        except Exception as error:
            error.add_note(f"with backend={backend!r}")
            raise


def split_header(source):
    """A module up to the first line of its program, and the rest."""
    end = source.index("\n", source.index("def program(")) + 1
    return source[:end], source[end:]


def shrunk(source, error, *how):
    """The program without the lines that its failure does not need."""
    header, body = split_header(source)
    lines = body.splitlines()
    for k in reversed(range(max(k for k, line in enumerate(lines) if line.startswith("    return")))):
        depth, end = len(lines[k]) - len(lines[k].lstrip()), k + 1
        while lines[end].startswith(" " * (depth + 1)):
            end += 1
        for fewer in ([], [line[4:] for line in lines[k + 1 : end]])[: 1 + (end > k + 1)]:
            if type(failure(header + "\n".join(lines[:k] + fewer + lines[end:]), *how)) is type(error):
                lines[k:end] = fewer
                break
    return header + "\n".join(lines) + "\n"


def judge(seed, options, folder, pipe, runs):
    rng = random.Random(seed)
    [family] = rng.choices(options.families, [FAMILY_WEIGHTS[name] for name in options.families])
    is_typed = random.Random(f"typed {seed}").random() < options.typed
    if family == "nests":
        is_generic = not is_typed or random.Random(f"generic {seed}").random() < options.generic
        backends = ("generic",) * is_generic + ("auto",) * is_typed
        pipe.send((seed, (family, mode_of(seed), *backends), None))
        source = NestWriter(random.Random(seed)).program()
        check = functools.partial(nest_on_each, seed, backends)
        error = failure(source, check, folder)
    elif family == "ties":
        backend = ("native" if rng.random() < options.native else "python") if is_typed else "generic"
        pipe.send((seed, (family, "warning", backend), None))
        source, check = TieWriter(rng, is_typed).program(), functools.partial(check_ties, seed=seed, backend=backend)
        error = failure(source, check, folder)
    else:
        [name] = rng.choices(options.checks, [WEIGHTS.get(name, 1) for name in options.checks])
        # Machine code differs most from the Python back end in loops over long arrays.
        native = rng.random() < options.native * (2 if family == "loops" else 0.5) or options.native >= 1
        backends = ("generic", allowed("native" if native else "python", family))[: 1 + is_typed]
        pipe.send((seed, (family, name, *backends), None))
        while not (oracle := tame_oracle(program := load(source := write_program(rng, family, options.size), folder))):
            pass
        check = functools.partial(against_complex_step, name, backends)
        error = raised(on_each, backends, lambda backend: CHECKS[name](program, oracle, backend))
    pipe.send((seed, ("with pools",) * bool(runs.call_count), None))
    if error and options.shrink:
        signal.alarm(0)
        signal.setitimer(signal.ITIMER_PROF, 0)
        source = shrunk(source, error, check, folder)
    if not error:
        return ""
    # The classes are random too.
    shown = source[source.index("class ") :] if family == "classes" else split_header(source)[1]
    return f"{type(error).__name__} {' '.join(getattr(error, '__notes__', ()))}: {str(error).strip()[:600]}\n{shown}"


def work(seeds, options, folder, pipe):
    warnings.simplefilter("ignore")
    pipeline.settings.verify = options.verify
    with tempfile.TemporaryDirectory(dir=folder) as own:
        for seed in seeds:
            if time.monotonic() > options.deadline:
                return pipe.send(None)
            signal.alarm(SECONDS)
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            with mock.patch.object(reruns, "run", wraps=reruns.run) as runs:
                pipe.send((seed, None, judge(seed, options, Path(own), pipe, runs)))


def outcomes(options, folder):
    """For each seed: itself, what it drew, and a report that is empty if all is well."""
    seeds, context = range(options.first, options.first + options.count), multiprocessing.get_context("fork")
    life = min(WORKER_LIFE, -(-options.count // options.jobs))
    waiting, running, drawn = [list(seeds[k : k + life]) for k in range(0, len(seeds), life)], {}, {}
    while waiting or running:
        while waiting and len(running) < options.jobs:
            (reader, writer), share = context.Pipe(duplex=False), waiting.pop(0)
            running[reader] = context.Process(target=work, args=(share, options, folder, writer), daemon=True), share
            running[reader][0].start()
            writer.close()
        for reader in multiprocessing.connection.wait(running):
            process, share = running[reader]
            try:
                message = reader.recv()
            except EOFError:
                del running[reader]
                process.join()
                if share:
                    yield share[0], drawn.get(share[0], ()), f"the worker ended with status {process.exitcode}"
                    waiting += [share[1:]] if share[1:] else []
                continue
            if message is None:
                share.clear()
                continue
            seed, what, report = message
            drawn[seed] = (*drawn.get(seed, ()), *(what or ()))
            if what is None:
                yield share.pop(0), drawn[seed], report


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many programs")
    parser.add_argument("--size", type=int, default=1, help="1 for a few statements, 3 for a few dozen")
    parser.add_argument("--typed", type=float, default=1.0, help="which share also runs as typed code; 0 for none")
    parser.add_argument(
        "--generic", type=float, default=1.0, help="which share of typed nests also runs as generic code"
    )
    parser.add_argument("--native", type=float, default=0.12, help="about which share of that is machine code")
    parser.add_argument("--families", nargs="+", default=list(FAMILY_WEIGHTS), choices=FAMILY_WEIGHTS)
    parser.add_argument("--checks", nargs="+", default=list(CHECKS), choices=CHECKS)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--verify", action="store_true", help="run the IR verifier")
    parser.add_argument("--shrink", action="store_true", help="cut each failing program down")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no program after this long")
    options = parser.parse_args()
    options.deadline = time.monotonic() + 60 * options.minutes
    os.environ["ADJOINT_CACHE_LIMIT"] = "0"
    # The workers inherit the kernels and the compiler, which would otherwise be compiled and imported in each.
    for backend in ("generic", "python", "native"):
        ad.grad(lambda x: x * x, backend=backend)(1.0)
    gc.freeze()
    counts, checked, failed = collections.Counter(), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        for seed, what, report in outcomes(options, folder):
            counts.update(what)
            checked, failed = checked + 1, failed + bool(report)
            if report:
                print(f"seed {seed} ({', '.join(what)}): {report}", flush=True)
    times = os.times()
    print(", ".join(f"{name} {count}" for name, count in sorted(counts.items())))
    print(f"{checked} programs checked, {failed} failed, {times.children_user + times.children_system:.0f} CPU-seconds")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
