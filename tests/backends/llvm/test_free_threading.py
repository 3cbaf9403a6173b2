"""Without a GIL, other threads change what the native kernels read, and chunks meet inside the runtime.

A fault here ends the process, so each program runs in one of its own.
"""

import collections
import os
import subprocess
import sys
import sysconfig
import threading

import numpy as np
import pytest

import adjoint as ad

pytestmark = pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a free-threaded build")
TRIPS = 10_000
items, table = [1.0], collections.defaultdict(list)


class Settings:
    rate = [1.0]


def change_a_list():
    items.extend([float(k) for k in range(300)])
    items.clear()


def change_a_dict():
    table["key"] = [1.0] * 50


def change_a_class():
    Settings.rate = [1.0] * 50


def read_a_list(x):
    for _ in range(TRIPS):
        assert np.all(np.array(items) < 300) and items != x
    return x * x


def read_a_dict(x):
    for _ in range(20 * TRIPS):
        assert len(table["key"]) in (0, 50)
    return x * x


def read_a_class(x):
    settings = Settings()
    for _ in range(20 * TRIPS):
        assert len(settings.rate) in (1, 50)
    return x * x


def beside(change, read):
    done = threading.Event()

    def keep_changing():
        while not done.is_set():
            change()

    slope = ad.grad(read, backend="generic")
    threading.Thread(target=keep_changing).start()
    try:
        assert slope(3.0) == 6.0
    finally:
        done.set()


def chunks_that_all_fail():
    def overrun(u):
        total = 0.0
        for i in ad.prange(64):
            for k in range(len(u) + 1 + i):
                total += np.sin(u[k])
        return total

    slope = ad.grad(overrun, backend="native")
    for _ in range(300):
        with pytest.raises(IndexError, match="index 20000"):
            slope(np.ones(20_000))


def chunks_that_share_a_new_array():
    def products(u):
        shared, total = np.outer(u, u) + np.eye(len(u)), 0.0
        for i in ad.prange(32):
            total += np.sum(shared @ shared) * i
        return total

    u = np.linspace(0.0, 1.0, 80)
    slope = ad.grad(products, backend="native")
    expected = 496 * ((2 * (u @ u) + 4) * u.sum() + 2 * u.sum() ** 2 * u)
    for _ in range(100):
        np.testing.assert_allclose(slope(u), expected)


def an_error_of_the_users():
    def checked(x):
        if x > 0:
            raise ValueError(x)
        return x

    with pytest.raises(ValueError, match="2.0"):
        ad.grad(checked, backend="native")(2.0)


PROGRAMS = {
    "list": lambda: beside(change_a_list, read_a_list),
    "dict": lambda: beside(change_a_dict, read_a_dict),
    "class": lambda: beside(change_a_class, read_a_class),
    "failures": chunks_that_all_fail,
    "buffers": chunks_that_share_a_new_array,
    "raise": an_error_of_the_users,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_process_survives(name):
    settings = os.environ | {"ADJOINT_NUM_THREADS": "4", "PYTHONMALLOC": "debug"}
    done = subprocess.run([sys.executable, __file__, name], env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    PROGRAMS[sys.argv[1]]()
