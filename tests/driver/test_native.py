"""Where machine code does not load, "auto" warns once and answers, and "native" says why it cannot."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import adjoint as ad
from adjoint.backends.llvm import jit, run
from adjoint.driver import dispatch, native

SCRIPT = """
import ctypes, os, sys, warnings
import numpy as np
{fault}
import adjoint as ad
from adjoint.cli import main

def power(x):
    y = 1.0
    for _ in range(3000):
        y = y * x
    return y

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    print(ad.grad(power, backend="python")(1.0), len(caught))
    print(ad.grad(power)(1.0), ad.grad(power, backend="generic")(1.0), ad.vjp(power, 1.0)[1](2.0)[0])
print([(warning.category.__name__, warning.filename == __file__) for warning in caught])
for call in (ad.grad(power, backend="native"), ad.grad(power).cfunc):
    try:
        call(1.0)
    except ad.UnsupportedError as error:
        print(error.problem)
print(main(["dump", f"{{os.path.dirname(__file__)}}/model.py:square", "--args", "f64", "--emit", "llvm"]))
"""
NO_LINKER = """
import llvmlite.binding as llvm

def refuse(*args, **kwargs):
    raise RuntimeError("no linker")

llvm.create_lljit_compiler = refuse
del os.sysconf, ctypes.CDLL
"""
FAULTS = {"llvmlite": "sys.modules['llvmlite'] = None", "no linker": NO_LINKER}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_process_without_machine_code(reason, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT.format(fault=FAULTS[reason]))
    (tmp_path / "model.py").write_text("def square(x):\n    return x * x\n")
    path = os.pathsep.join([str(Path(ad.__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [sys.executable, script], env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    *answers, refusal, without_entry, status = done.stdout.splitlines()
    assert answers == ["3000.0 0", "3000.0 3000.0 6000.0", "[('RuntimeWarning', True)]"]
    assert refusal.startswith("machine code cannot be loaded here: ") and reason in refusal
    assert without_entry.startswith("`cfunc` needs LLVM")
    assert status == "1" and "--emit llvm needs LLVM" in done.stderr


def test_a_symbol_that_one_program_lacks(monkeypatch):
    def cubes(u):
        total = 0.0
        for x in u:
            total += x * x * x
        return total

    code = jit.object_code("declare void @absent()\ndefine void @entry() {\ncall void @absent()\nret void\n}")
    monkeypatch.setattr(run, "machine_code", lambda texts, cached: [code])
    monkeypatch.setattr(native, "_unwarned", threading.Lock())
    u = np.arange(3.0)
    with pytest.warns(RuntimeWarning, match="cannot be loaded"):
        _, pullback = ad.vjp(cubes, u)
    assert pullback(1.0)[0].tolist() == [0.0, 3.0, 12.0]
    with pytest.raises(ad.UnsupportedError, match="cannot be loaded"):
        ad.grad(cubes, backend="native")(u)


def test_windows_on_arm_is_not_tried(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(sys, "version", "3.12.0 [MSC v.1935 64 bit (ARM64)]")
        reason = native.llvm_obstacle.__wrapped__()
    assert "Windows" in reason


@pytest.mark.parametrize("tier", ["native", "python"])
def test_explain_says_how_a_typed_loop_ran(monkeypatch, tier):
    def decay(x):
        level = x
        for _ in range(60_000):
            level = level - 1e-6 * level * level
        return level

    if tier == "python":
        monkeypatch.setattr(native, "is_available", lambda backend: False)
        monkeypatch.setattr(dispatch, "_dispatchers", {})
    assert f"{tier:8} the loop in" in str(ad.grad(lambda x: sum(map(decay, {x}))).explain(1.0))
