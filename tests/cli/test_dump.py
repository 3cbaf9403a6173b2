"""`adjoint dump` and `adjoint explain`."""

import os
import subprocess
import sys

import numpy as np
import pytest

import adjoint as ad

MODEL = """\ufeff# café
import numpy as np
import adjoint as ad
print("imported")
size = 3
def square(x):
\treturn x * x
def loss(u, k):
\tu[0, 1:-1] *= k
\treturn u[0, 1] ** 2
@ad.differentiable(argnums=1)
def marked(n: int, θ: np.ndarray, gain=2.0):
\treturn gain * θ[n] ** 2
def opaque(x):
\tfrom scipy.special import hyp2f1
\treturn hyp2f1(x, 1.0, 2.0, 0.3)
class Spring:
\tdef __init__(self, stiffness=3.0):
\t\tself.stiffness = stiffness
\tdef energy(self, x):
\t\treturn self.stiffness * x * x
class Table(Spring):
\tdef __init__(self, path):
\t\topen(path)
"""


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "model.py").write_bytes(MODEL.replace("\n", "\r\n").encode())
    (tmp_path / "broken.py").write_text("\nraise RuntimeError('no licence')")
    (tmp_path / "typo.py").write_text("def f(x):\n    return (x\n")
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "__init__.py").write_text("def twice(x):\n    return 2 * x\n")
    (tmp_path / "package" / "part.py").write_text("from . import twice\ndef f(x):\n    return x * twice(x)\n")


def module(text):
    namespace = {}
    exec(text, namespace)
    return namespace


def test_a_dump_is_a_module_that_computes_the_gradient(run):
    done = run("dump", "model.py:loss", "--args", "f64[:,:], f64", "--argnums", "0,1")
    assert (done.returncode, done.stderr) == (0, "imported\n")
    generated = module(done.stdout)
    assert {"loss_augmented", "loss_reverse"} <= generated.keys()
    value, (du, dk) = generated["loss_value_and_grad"](u=np.array([[1.0, 3.0, 1.0]]), k=2.0)
    assert (value, du.tolist(), dk) == (36.0, [[0.0, 24.0, 0.0]], 36.0)


def test_types_and_argnums_come_from_the_definition(run, tmp_path):
    assert run("dump", "model:marked", "-o", "out.py").stdout == ""
    generated = module((tmp_path / "out.py").read_text(encoding="utf-8"))
    assert generated["marked_value_and_grad"](n=1, θ=np.array([1.0, 3.0]), gain=2.0)[1].tolist() == [0.0, 12.0]


@pytest.mark.parametrize("target", ["package/part.py:f", "package.part:f"])
def test_forward_mode_of_a_function_in_a_package(run, target):
    assert module(run("dump", target, "--mode", "forward").stdout)["f_jvp"](x=3.0, d_x=0.5) == (18.0, 6.0)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--version", 0, ad.__version__),
        ("dump model.py:square --emit ir", 0, "function square_reverse("),
        ("dump model.py:square --emit llvm", 0, "define"),
        ("dump model.py:square --emit asm", 0, "ret"),
        ("dump model.py:square --args f64[:]", 1, "real scalar"),
        ("dump model.py:opaque", 0, "runs as generic code"),
        ("dump model.py:opaque --emit llvm", 1, "model.py:16 in opaque"),
        ("explain model.py:square", 0, "Active"),
        ("explain model.py:square", 0, "compile time: "),
        ("dump model.py:square --after inline", 2, "inline_calls, "),
        ("dump model.py:square --after fuse --emit llvm", 2, "--emit llvm"),
        ("dump model.py:square --after unroll_loops", 1, "unroll_loops did not run"),
        ("dump model.py:loss", 1, "--args"),
        ("", 2, "usage"),
        ("dump model.py", 2, "path.py:name"),
        ("dump absent.py:f", 2, "absent.py"),
        ("dump broken.py:f", 2, "broken.py:2"),
        ("dump typo.py:f", 2, "typo.py:2"),
        ("dump model.py:sqare", 2, "did you mean 'square'"),
        ("dump model.py:Table.energy", 2, "cannot make a Table"),
        ("dump model.py:size", 2, "not a function"),
        ("dump model.py:square --args f65", 2, "f65"),
        ("dump model.py:square --args f64,f64", 2, "do not fit"),
        ("dump model.py:square --argnums 1", 2, "argument 1"),
        ("dump model.py:square --argnums x", 2, "integers"),
        ("dump model.py:square -o absent/out.py", 2, "cannot write"),
        ("dump model:square -o model.py", 2, "source"),
    ],
)
def test_exit_status(run, arguments, status, words):
    done = run(*arguments.split())
    assert done.returncode == status
    assert words in (done.stderr if status else done.stdout)


def test_the_ir_after_a_pass(run):
    def after(name):
        done = run("dump", "model.py:loss", "--args", "f64[:,:], f64", "--argnums", "0,1", "--after", name)
        assert done.returncode == 0
        return done

    assert "derive" in after("remove_exits").stdout and "derive" not in after("expand_derivatives").stdout
    assert "loop" not in after("state_layouts").stdout and "loop" in after("fuse").stdout
    assert "after the last" in after("remove_dead").stderr


def test_a_method(run):
    done = run("dump", "model.py:Spring.energy")
    assert "Spring(3.0)" in done.stderr
    assert module(done.stdout)["energy_value_and_grad"](2.0, 2.0)[0] == 8.0


def test_a_script_in_latin_1_with_a_neighbour_and_its_own_options(run, tmp_path):
    folder = tmp_path / "my models"
    folder.mkdir()
    (folder / "neighbour.py").write_text("def cube(x):\n    return x**3\n")
    script = "# coding: latin-1\nimport argparse, neighbour\nargparse.ArgumentParser().parse_args()\n"
    (folder / "first try.py").write_bytes(f"{script}def f(é):\n    return neighbour.cube(é)\n".encode("latin-1"))
    assert module(run("dump", "my models/first try.py:f").stdout)["f_value_and_grad"](2.0) == (8.0, 12.0)


@pytest.mark.parametrize("command", ["dump", "explain"])
def test_colour_only_on_a_terminal(run, command, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[" not in run(command, "model.py:square").stdout
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda self: True, raising=False)
    assert "\x1b[" in run(command, "model.py:square").stdout
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b[" not in run(command, "model.py:square").stdout


def test_output_is_utf_8_in_any_locale(tmp_path):
    command, locale = [sys.executable, "-m", "adjoint", "dump", "model.py:marked"], {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, env=os.environ | locale)
    assert done.returncode == 0 and "d_θ" in done.stdout.decode()
