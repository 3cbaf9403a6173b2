"""Ctrl-C at some point of a process's first call leaves later calls unharmed."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import math, signal, sys
import numpy as np
import adjoint as ad

def f(x):
    return np.sum(np.outer(x, x)) + math.sin(x[0])

class AtImport:
    def find_spec(self, name, path, target=None):
        if {condition}:
            sys.meta_path.remove(self)
            {action}

def loaded(prefix):
    return sum(name.startswith(prefix) for name in sys.modules)

def interrupt():
    raise KeyboardInterrupt

sys.meta_path.insert(0, AtImport())
try:
    ad.grad(f)(np.zeros(2))
except KeyboardInterrupt:
    print("interrupted")
print(ad.grad(f)(np.array([0.0, 1.0])), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""


@pytest.mark.parametrize(
    "condition, action",
    [
        ("loaded('adjoint.specialize.') >= 24", "interrupt()"),
        ("loaded('adjoint.library.numpy.') >= 9", "interrupt()"),
        ("loaded('adjoint.transform.') >= 8", "interrupt()"),
        ("loaded('llvmlite.binding.') >= 6", "signal.raise_signal(signal.SIGINT)"),
    ],
)
def test_interrupted_import(tmp_path, condition, action):
    script = tmp_path / "script.py"
    # A process that is started in the background inherits an ignored SIGINT.
    head = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    script.write_text(head + SCRIPT.format(condition=condition, action=action))
    environment = os.environ | {"ADJOINT_CACHE_DIR": str(tmp_path / "cache")}
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, env=environment)
    assert run.stdout.splitlines() == ["interrupted", "[3. 2.] True"], run.stderr
