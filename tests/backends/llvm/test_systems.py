"""The code for other systems: compiled for each, and loaded by their linkers where this machine can run it."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import pytest

import adjoint as ad
from adjoint.backends.llvm import elf, jit, layout
from adjoint.backends.llvm.assembler import COMPLEX, Assembler, Module
from adjoint.support import system

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="imitates other systems from x86-64 Linux"
)

PROGRAM = """
import cmath, ctypes
import llvmlite.binding as llvm
import numpy as np
import adjoint as ad
from adjoint.support import system
{imitation}
from adjoint.backends.llvm import modules

def waves(u):
    total = 0.0
    for i in ad.prange(len(u)):
        total += np.tan(u[i]) + cmath.exp(1j * u[i]).imag
    return total

u = np.linspace(0.0, 1.0, 20_000)
np.testing.assert_allclose(ad.grad(waves, backend="native")(u), np.cos(u) ** -2 + np.cos(u))

# Modules that call each other, and an error in one of them.
def power(u, k):
    return u[k] * power(u, k - 1) if k else 1.0

modules.LIGHT = 0
slopes = ad.grad(lambda u, k: power(u, k), backend="native")
assert slopes(np.arange(4.0), 3).tolist() == [0.0, 6.0, 3.0, 2.0]
try:
    slopes(np.arange(4.0), 4)
except IndexError as error:
    assert "u[k] * power" in error.__notes__[0]
else:
    raise AssertionError
"""
IMITATIONS = {
    # The older linker, the large code model, and symbols that are looked up one by one.
    "windows": """
def find(name):
    return ctypes.cast(getattr(ctypes.CDLL(None), name, None), ctypes.c_void_p).value or 0

def create(machine, use_jit_link=False, real=llvm.create_lljit_compiler):
    if use_jit_link:
        raise RuntimeError("JITLink is not currently available on Windows")
    return real(machine)

llvm.create_lljit_compiler, system.CONVENTIONS = create, system.Conventions(find_symbol=find)
""",
    # Mach-O objects. An Intel Mac calls functions as Linux does. For these JITLink starts only on a real one.
    "macos": """
llvm.get_process_triple = lambda: "x86_64-apple-darwin20"
""",
}


@pytest.fixture(autouse=True)
def this_machine():
    """LLVM is set up once for the process, and must not see an imitation."""
    jit.machine()


@pytest.mark.parametrize("name", IMITATIONS)
def test_loading(name, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(PROGRAM.format(imitation=IMITATIONS[name]))
    path = os.pathsep.join([str(Path(ad.__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    settings = os.environ | {"PYTHONPATH": path, "ADJOINT_CACHE_LIMIT": "0", "ADJOINT_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, script], env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def needed_on_windows(text):
    target = llvm.Target.from_triple("x86_64-pc-windows-msvc-elf").create_target_machine(opt=0, codemodel="large")
    return set(elf.undefined_symbols(target.emit_object(llvm.parse_assembly(text))))


def test_the_runtime_for_windows_needs_nothing_of_posix(monkeypatch):
    posix = {function.name for function in llvm.parse_assembly(layout._file("posix")).functions}
    monkeypatch.setattr(system, "CONVENTIONS", system.WINDOWS)
    needed = needed_on_windows(layout.runtime_text())
    assert "pthread_create" in posix and {"_beginthreadex", "PyEval_SaveThread"} <= needed and not needed & posix


def test_a_large_frame_is_probed_on_windows():
    text = "declare void @use(ptr)\ndefine void @f() {\n%a = alloca [9000 x i8]\ncall void @use(ptr %a)\nret void\n}"
    assert needed_on_windows(text) == {"__chkstk", "use"}


@pytest.mark.parametrize(
    ("conventions", "declared"),
    [(system.Conventions(), f"{COMPLEX} @csin(double, double)"), (system.WINDOWS, "void @csin(ptr, ptr)")],
)
def test_complex_arguments(monkeypatch, conventions, declared):
    monkeypatch.setattr(system, "CONVENTIONS", conventions)
    module = Module()
    Assembler(module).call_for_complex("csin", f"{COMPLEX} %z")
    assert declared in module.text()


def test_a_processor_whose_features_llvm_cannot_list(monkeypatch):
    def refuse():
        raise RuntimeError("failed to get host cpu features")

    triple, cpu, _, setup = jit.host()
    monkeypatch.setattr(llvm, "get_host_cpu_features", refuse)
    assert jit.host.__wrapped__() == (triple, cpu, "", setup)
