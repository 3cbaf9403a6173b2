"""Loops on threads: errors, Ctrl-C, limits, forks, and callers on several threads."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import adjoint as ad
from adjoint.runtime import threads

X = np.linspace(0.1, 1, 200)


@pytest.fixture(autouse=True)
def four_threads(no_threads_asked_for):
    ad.set_num_threads(4)


def paths(x, steps, picks):
    s = 0.0
    for i in ad.prange(len(steps)):
        y = x * x[i]
        for _ in range(steps[i]):
            y = np.sin(y) + 0.1
        s += y[picks[i]]
    return s * s


gradient = ad.grad(paths, backend="native")
STEPS, PICKS = np.full(64, 20), np.arange(64)


def test_the_error_is_that_of_the_first_failing_trip():
    """The later ones fail sooner."""
    expected, steps, picks = gradient(X, STEPS, PICKS), STEPS.copy(), PICKS.copy()
    steps[5], picks[5], picks[9:] = 2000, 1005, 2000
    gc.collect()
    references = sys.getrefcount(X)
    for _ in range(5):
        with pytest.raises(IndexError, match="index 1005 ") as caught:
            gradient(X, steps, picks)
        assert "s += y[picks[i]]" in caught.value.__notes__[0]
    del caught
    gc.collect()
    assert sys.getrefcount(X) == references
    assert_array_equal(gradient(X, STEPS, PICKS), expected)


def spin(x, goals):
    s = 0.0
    for i in ad.prange(len(goals)):
        if goals[i] > 1000:
            raise ValueError(f"goal {i} is too far")
        count = 0
        while count != goals[i]:
            count = (count + 1) % 1000
        s += x * count
    return s


def test_an_error_cancels_later_trips():
    with pytest.raises(ValueError, match="goal 3 is too far"):
        ad.value_and_grad(spin, backend="native")(1.0, np.array([999, 999, 999, 2000, *[-1] * 20]))


@pytest.mark.parametrize("goals", [[-1] * 8, [*[999] * 3000, -1]], ids=["everywhere", "at the end"])
def test_ctrl_c(goals):
    derivative = ad.value_and_grad(spin, backend="native")
    assert derivative(1.0, np.arange(8)) == (28.0, 28.0)
    timer = threading.Timer(0.1, signal.raise_signal, (signal.SIGINT,))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            derivative(1.0, np.array(goals))
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    assert derivative(1.0, np.arange(8)) == (28.0, 28.0)


def test_tape_limit(monkeypatch):
    expected = gradient(X, STEPS, PICKS)
    monkeypatch.setenv("ADJOINT_TAPE_LIMIT", "20000000")
    with pytest.raises(MemoryError, match="ADJOINT_TAPE_LIMIT"):
        gradient(X, STEPS * 10**6, PICKS)
    assert_array_equal(gradient(X, STEPS, PICKS), expected)


def test_callers_on_several_threads():
    inputs = [X + k / 100 for k in range(16)]
    expected = [gradient(x, STEPS, PICKS) for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(lambda x: gradient(x, STEPS, PICKS), inputs)), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork, and Linux's list of threads")
def test_a_forked_child_starts_helpers_of_its_own():
    expected, going = gradient(X, STEPS, PICKS), threading.Event()

    def keep_helpers_busy():
        while not going.is_set():
            gradient(X, STEPS, PICKS)

    thread = threading.Thread(target=keep_helpers_busy)
    thread.start()
    time.sleep(0.02)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            same = np.array_equal(gradient(X, STEPS, PICKS), expected)
            os._exit(0 if same and len(os.listdir("/proc/self/task")) == 4 else 1)
        finally:
            os._exit(2)
    going.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_setting_the_number_of_threads(monkeypatch):
    assert ad.get_num_threads() == 4
    with pytest.raises(ValueError, match="at least 1"):
        ad.set_num_threads(0)
    with pytest.raises(TypeError):
        ad.set_num_threads(2.5)
    threads.thread_count.value = 0
    monkeypatch.setenv("ADJOINT_NUM_THREADS", "many")
    with pytest.raises(ad.AdjointError, match="ADJOINT_NUM_THREADS must be a positive integer, not 'many'"):
        gradient(X, STEPS, PICKS)
    monkeypatch.setenv("ADJOINT_NUM_THREADS", "3")
    gradient(X, STEPS, PICKS)
    assert threads.thread_count.value == 3


def test_a_process_whose_helpers_have_called_python_exits(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import numpy as np, adjoint as ad\n"
        "def f(a, x):\n"
        "    s = 0.0\n"
        "    for i in ad.prange(64):\n"
        "        s += a * np.argmax(x * i)\n"
        "    return s\n"
        "ad.set_num_threads(4)\n"
        "print(ad.grad(f)(1.0, np.arange(100001.0)))\n"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120, env=environment)
    assert (done.returncode, done.stdout, done.stderr) == (0, "6300000.0\n", "")
