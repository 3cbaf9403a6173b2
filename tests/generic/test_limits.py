"""What generic code refuses, and what it leaves behind: refusals, threads, pickles, tracebacks and the disk cache."""

import concurrent.futures
import contextlib
import decimal
import functools
import io
import os
import queue
import struct
import subprocess
import sys
import threading
import time
import traceback
import warnings

import cloudpickle
import numpy as np
import pytest

import adjoint as ad
from adjoint.generic.core import versions


def slope(function, x=1.5):
    return ad.grad(function, backend="generic")(x)


def lose(x):
    return struct.pack("d", x)


class Swallows:
    def __enter__(self):
        return self

    def __exit__(self, *exception):
        return True


class LosesAtDeath:
    def __init__(self, x):
        self.x = x

    def __del__(self):
        lose(self.x)


def in_a_handler(x):
    while True:
        try:
            return lose(x)
        except BaseException:
            continue


def in_a_group_handler(x):
    try:
        lose(x)
    except* Exception:
        pass
    return x


def in_finally(x):
    try:
        lose(x)
    finally:
        return x  # noqa: B012


def in_exit(x):
    with Swallows(), contextlib.suppress(Exception), contextlib.ExitStack() as stack:
        stack.push(lambda *_: True)
        lose(x)
    return x


def in_a_destructor(x):
    LosesAtDeath(x)
    return x


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("program", [in_a_handler, in_a_group_handler, in_finally, in_exit, in_a_destructor])
def test_nothing_swallows_a_refusal(program):
    with pytest.raises(ad.UnsupportedError, match="pack has no derivative"):
        slope(program)


def through_a_stream(x):
    stream = io.BytesIO()
    stream.write(np.array([x]))
    return np.frombuffer(stream.getvalue())[0]


def over_an_active_array(x):
    io.BytesIO(bytes(8)).readinto(values := np.array([x]))
    return values[0]


@pytest.mark.parametrize(
    "program",
    [
        lambda x: float(decimal.Decimal(str(x)) * 2),
        lambda x: float(b"%f" % x),
        lambda x: float("{.real}".format(x)),  # noqa: UP032
        lambda x: eval(f"2 * {x}"),
        lambda x: eval(compile(f"2 * {x}", "<text>", "eval")),
        through_a_stream,
        over_an_active_array,
    ],
)
def test_round_trips_are_refused(program):
    with pytest.raises(ad.UnsupportedError):
        slope(program)


def test_a_queue_to_a_running_thread_is_refused():
    jobs, results = queue.Queue(), queue.Queue()
    worker = threading.Thread(target=lambda: results.put(jobs.get() ** 2), daemon=True)
    worker.start()
    with pytest.raises(ad.UnsupportedError, match="another thread"):
        slope(lambda x: jobs.put(x) or results.get(timeout=60) + x)
    assert "_get" not in vars(jobs)


@pytest.mark.parametrize("wake", ["put", "put_nowait"])
def test_waking_an_older_thread_that_shares_state_is_refused(wake):
    jobs, results, state = queue.Queue(), queue.Queue(), np.ones(2)

    def serve():
        while jobs.get():
            results.put(state.sum())

    def program(x, shared):
        state[0] = x if shared else 2.0
        getattr(jobs, wake)(True)
        return x * results.get(timeout=60)

    threading.Thread(target=serve, daemon=True).start()
    assert slope(lambda x: program(x, False)) == 3.0
    with pytest.raises(ad.UnsupportedError, match="another thread"):
        slope(lambda x: program(x, True))
    jobs.put(False)


def test_a_running_pool_is_refused():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert slope(lambda x: x * pool.submit(abs, -2.0).result()) == 2.0
        with pytest.raises(ad.UnsupportedError, match="another thread"):
            slope(lambda x: pool.submit(abs, x).result())


def test_a_value_shared_after_the_start_is_refused():
    ready = threading.Event()

    def program(x):
        box = []
        worker = threading.Thread(target=lambda: ready.wait(60) and box.append(2 * sum(box)), daemon=True)
        worker.start()
        box.append(x)
        ready.set()
        worker.join()
        return box[-1]

    with pytest.raises(ad.UnsupportedError, match="another thread"):
        slope(program)
    ready.set()


def test_a_generator_from_outside_is_refused():
    def doubler():
        value = 0.0
        while True:
            value = yield 2 * (value or 0.0)

    def delegating(x):
        def outer():
            yield from running

        g = outer()
        next(g)
        return g.send(x)

    next(running := doubler())
    for program in (lambda x: running.send(x), delegating):
        with pytest.raises(ad.UnsupportedError, match="began outside"):
            slope(program)


def test_a_cache_keeps_no_active_value():
    square = functools.cache(lambda v: v * v)
    assert [slope(square), square(1.5), slope(square), slope(lambda x: x * square(1.5))] == [3.0, 2.25, 3.0, 2.25]


def test_special_methods_get_their_own_code_back():
    class Sized:
        def __len__(self):
            raise KeyError

    code = Sized.__len__.__code__
    with pytest.raises(KeyError):
        slope(lambda x: len(Sized()))
    assert Sized.__len__.__code__ is code


def test_a_descriptor_may_be_deleted_while_it_is_looked_up():
    class Key:
        def __hash__(self):
            return hash("rate")

        def __eq__(self, other):
            Model.rate = None
            return False

    class Rate:
        def __get__(self, thing, owner):
            return 3.0

    class Model:
        rate = Rate()

    vars(model := Model())[Key()] = 0
    assert slope(lambda x: x * model.rate) == 3.0


def test_a_function_made_by_generic_code_goes_to_another_process():
    made = []

    def program(x):
        made.append(lambda v: [3 * k + abs(v) for k in (v, 1)][0] * len(str(v)))
        return x

    slope(program)
    script = "import pickle, sys; f = pickle.load(sys.stdin.buffer); print(f(2)); import adjoint; "
    script += "print(adjoint.grad(f, backend='generic')(2.0))"
    done = subprocess.run([sys.executable, "-c", script], input=cloudpickle.dumps(made[0]), capture_output=True)
    assert done.stdout.split() == [b"8", b"12.0"], done.stderr.decode()


def test_a_function_from_the_command_line():
    script = "import adjoint\ndef f(x):\n for k in range(3): x = x * x if k else x + 1\n return x\n"
    script += "print(adjoint.grad(f)(1.0))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "32.0\n", done.stderr


class Chain:
    def __init__(self, x, length):
        self.x, self.rest = x, Chain(x, length - 1) if length else None

    @property
    def total(self):
        return self.x + (self.rest.total if self.rest else 0.0)


class Countdown:
    def __init__(self, x):
        self.x = x

    def __getitem__(self, k):
        return self[k - 1] * 1.0 if k else self.x


def descend(x, depth):
    return descend(x, depth - 1) if depth else sum(v * v for v in [x])


@pytest.fixture
def usual_limit():
    """Packages that other tests import change the limit."""
    outer = sys.getrecursionlimit()
    sys.setrecursionlimit(1000)
    yield
    sys.setrecursionlimit(outer)


def test_recursion_goes_as_deep_as_in_cpython(usual_limit):
    room = sys.getrecursionlimit() - len(traceback.extract_stack()) - 50

    def program(x):
        chain = Chain(x, room // 2)
        return chain.total + Countdown(x)[room] + descend(x, room)

    assert ad.value_and_grad(program, backend="generic")(1.5) == (program(1.5), room // 2 + 5)


def test_endless_recursion_is_an_error(usual_limit):
    limit = sys.getrecursionlimit()
    for program in (lambda x: Chain(x, -1), lambda x: descend(x, -1)):
        with pytest.raises(RecursionError):
            slope(program)
    assert sys.getrecursionlimit() == limit


def lines_of_failure(call):
    with pytest.raises(ZeroDivisionError) as caught:
        call()
    frames = [frame for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__]
    return [(frame.name, frame.lineno, frame.colno) for frame in frames[2:]]


def test_tracebacks_have_cpythons_lines_and_columns():
    class Ratio:
        def of(self, x):
            return [
                1 + x
                / (x - x) for _ in "a"
            ]  # fmt: skip

    def program(x):
        return (
            Ratio()
            .of(x)
        )  # fmt: skip

    assert lines_of_failure(lambda: ad.grad(program, backend="generic")(1.0)) == lines_of_failure(lambda: program(1.0))


def test_a_warning_names_its_callers_line():
    def old(x):
        warnings.warn("old", stacklevel=2)
        return x

    with pytest.warns(UserWarning) as caught:
        slope(lambda x: old(x))
    assert (caught[0].filename, caught[0].lineno) == (__file__, sys._getframe().f_lineno - 1)


def test_generic_code_comes_from_the_disk_cache(tmp_path, monkeypatch):
    def made(text):
        exec(text, namespace := {})
        return namespace["f"]

    monkeypatch.setenv("ADJOINT_CACHE_DIR", str(tmp_path))
    assert slope(made("f = lambda x: 2 * x")) == 2.0 and os.listdir(tmp_path)
    assert slope(made("f = lambda x: 3 * x")) == 3.0
    monkeypatch.setattr(versions, "find_syntax", None)
    assert slope(made("f = lambda x: 2 * x")) == 2.0


@pytest.mark.parametrize("backend", ["auto", "generic"])
def test_sleeping_while_an_older_thread_polls_is_refused(backend):
    box, stop = {"job": None, "result": None}, threading.Event()

    def serve():
        while not stop.wait(0.001):
            box["result"] = box["job"] and 2 * box["job"]

    def program(x):
        box["job"] = x * x
        time.sleep(0.01)
        return x * (box["result"] or 1.0)

    (worker := threading.Thread(target=serve, daemon=True)).start()
    try:
        with pytest.raises(ad.UnsupportedError, match="another thread"):
            ad.grad(program, backend=backend)(1.5)
    finally:
        stop.set()
        worker.join()


def test_memory_that_is_lent_by_its_address_is_refused():
    class Field:
        def __init__(self, values):
            self.values, self.__array_interface__ = values, values.__array_interface__

    assert slope(lambda x: x * np.asarray(Field(np.ones(3))).sum()) == 3.0
    with pytest.raises(ad.UnsupportedError, match="__array__"):
        slope(lambda x: np.asarray(Field(np.full(3, x))).sum())
