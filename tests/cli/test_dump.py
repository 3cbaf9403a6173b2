"""`adjoint dump`."""

import subprocess
import sys

import numpy as np
import pytest

import adjoint as ad
from adjoint.diagnostics.examples import examples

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
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "model.py").write_bytes(MODEL.replace("\n", "\r\n").encode())
    (tmp_path / "broken.py").write_text("raise RuntimeError('no licence')")
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "__init__.py").write_text("def twice(x):\n    return 2 * x\n")
    (tmp_path / "package" / "part.py").write_text("from . import twice\ndef f(x):\n    return x * twice(x)\n")

    def run(*arguments):
        command = [sys.executable, "-m", "adjoint", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert "Traceback" not in done.stderr
        return done

    return run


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
        ("dump model.py:opaque", 1, "model.py:16 in opaque"),
        ("explain model.py:square", 0, "Active"),
        ("dump model.py:loss", 1, "--args"),
        ("", 2, "usage"),
        ("dump model.py", 2, "path.py:name"),
        ("dump absent.py:f", 2, "absent.py"),
        ("dump broken.py:f", 2, "no licence"),
        ("dump model.py:missing", 2, "missing"),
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


def test_example_arguments():
    def f(a, b: int, c: np.typing.NDArray[np.float32], d: "c128[:, :]", e="mean"):  # noqa: F821
        pass

    def kinds(types):
        return [(x.dtype.name, x.ndim) if isinstance(x, np.ndarray) else type(x) for x in examples(f, types)]

    assert kinds(None) == [float, int, ("float32", 1), ("complex128", 2), str]
    assert kinds("f32, bool, int[:, :, :], f64[]") == [np.float32, bool, ("int64", 3), ("float64", 0)]
