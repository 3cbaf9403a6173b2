"""Other systems' answers, imitated on this one."""

import builtins
import ctypes
import os
import sys
import threading
import types

import pytest

from adjoint.support import system

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="imitates other systems from Linux")


def c_library(monkeypatch, **functions):
    library = types.SimpleNamespace(pthread_self=lambda: 7, **functions)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: library)
    monkeypatch.setattr(system, "_thread", threading.local())


def test_memory_without_proc_or_sysconf(monkeypatch):
    def missing(*args):
        raise FileNotFoundError

    half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "open", missing)
        without_proc = system.spare_memory()
        patch.delattr(os, "sysconf")
        without_either = system.spare_memory()
    assert (without_proc, without_either) == (half, 2 << 30)


def test_memory_on_windows(monkeypatch):
    def report(reference):
        words = (ctypes.c_uint32 * 16).from_buffer(reference._obj)
        words[4] = 4000
        return words[0] == 64

    kernel = types.SimpleNamespace(GlobalMemoryStatusEx=report)
    with monkeypatch.context() as patch:
        patch.setattr(ctypes, "windll", types.SimpleNamespace(kernel32=kernel), raising=False)
        patch.setattr(sys, "platform", "win32")
        found = system.spare_memory()
    assert found == 3000


def test_the_stack_on_macos(monkeypatch):
    top, size = 1 << 40, 8 << 20
    c_library(monkeypatch, pthread_get_stackaddr_np=lambda thread: top, pthread_get_stacksize_np=lambda thread: size)
    assert system.stack_floor(top - 1000) == top - size + (1 << 18)


@pytest.mark.parametrize(("is_first", "room"), [(True, 2 << 20), (False, 200_000)])
def test_a_stack_of_unknown_size(monkeypatch, is_first, room):
    c_library(monkeypatch)
    monkeypatch.setattr("resource.getrlimit", lambda which: (8 << 20, -1))
    monkeypatch.setattr(threading, "get_native_id", lambda: os.getpid() + (not is_first))
    assert [system.stack_floor(frame) for frame in (1 << 40, (1 << 40) - 5000)] == [(1 << 40) - room] * 2


def test_the_stack_under_gevent(monkeypatch):
    floor = system.stack_floor(0)
    with monkeypatch.context() as patch:
        patch.setattr(threading, "get_ident", lambda: 1)
        patched = system.stack_floor(0)
    assert patched == floor > 0
