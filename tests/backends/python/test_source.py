"""The text of generated modules."""

import ast
import math
import runpy

import numpy as np
import pytest
from transform.programs import CASES

import adjoint as ad


def define(tmp_path, text):
    (tmp_path / "model.py").write_text(text, encoding="utf-8")
    return runpy.run_path(str(tmp_path / "model.py"))["f"]


@pytest.mark.parametrize(
    "case", [case for case in CASES if case.group in ("control", "mutation")], ids=lambda case: case.function.__name__
)
def test_a_dump_stands_alone_and_imports_only_what_it_uses(case):
    source = ad.grad(case.function).source(*case.make_args())
    namespace = {}
    exec(source, namespace)
    used = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    assert namespace.keys() - used == {"__builtins__", f"{case.function.__name__}_grad"}
    assert "constants" not in used


def test_the_users_names_do_not_hide_the_modules(backend):
    def f(scale, np, _):
        Tape, f_reverse = scale * np, _
        for range in (1, 2):
            for i in [0, 1, 2]:
                Tape = math.sin(Tape) * f_reverse * range + i
        return Tape

    expected = (f(0.3 + 1e-6, 0.7, 0.2) - f(0.3 - 1e-6, 0.7, 0.2)) / 2e-6
    assert ad.grad(f, backend=backend)(0.3, 0.7, 0.2) == pytest.approx(expected, rel=1e-5)


def test_the_users_text_stays_text(backend, capsys):
    text = '"""\')\n\\ {x} \x00 #:'

    def show(**named):
        print(named)

    def f(table):
        print(text, end=text)
        show(**{text: 1, "class": 2, "ﬁ": 3})
        return table[text] * table["lambda"]

    table = {text: 2.0, "lambda": 3.0}
    f(table)
    printed = capsys.readouterr().out
    assert ad.grad(f, backend=backend)(table) == {text: 3.0, "lambda": 2.0}
    assert capsys.readouterr().out == printed


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: (a % b) * a * a * a,
        lambda a, b: divmod(a * a * a, b),
        lambda a, b: len(range(0, a, b)) * a * a,
        lambda a, b: [a + k for k in range(b)][2] * a * a,
    ],
)
def test_integers_are_unbounded(f):
    assert ad.differentiable(f, backend="python")(10**7 + 1, 7) == f(10**7 + 1, 7)


def test_a_long_chain_of_elifs(tmp_path):
    arms = "".join(f"    elif x < {k}:\n        y = {k} * x\n" for k in range(1, 120))
    f = define(tmp_path, f"def f(x):\n    if x < 0:\n        y = x\n{arms}    else:\n        y = x\n    return y\n")
    gradient = ad.grad(f, backend="python")
    assert [gradient(x) for x in (-1.0, 0.5, 110.5, 200.0)] == [1.0, 1.0, 111.0, 1.0]


def test_a_long_expression(tmp_path):
    f = define(tmp_path, "def f(x):\n    return " + " + ".join(f"{k} * x" for k in range(300)))
    assert ad.grad(f, backend="python")(1.0) == sum(range(300))


def test_loops_that_python_cannot_nest_are_refused(tmp_path):
    def nest(name, innermost):
        loops = "".join(f"{' ' * k}for i in range(n):\n" for k in range(1, 13))
        return f"def {name}(x, n):\n{loops}{' ' * 13}x = {innermost}\n return x\n"

    f = define(tmp_path, nest("g", "x * x") + nest("f", "g(x, n)"))
    with pytest.raises(ad.UnsupportedError, match="native"):
        ad.grad(f, backend="python")(3.0, 1)


@pytest.mark.parametrize("make", [lambda: 0.5, lambda: np.full(1000, 0.5)], ids=["numbers", "arrays"])
def test_a_runaway_tape_is_a_memory_error_at_its_loop(backend, monkeypatch, make):
    def f(x, steps):
        for _ in range(steps):
            x = np.sin(x)
        return np.sum(x)

    monkeypatch.setenv("ADJOINT_TAPE_LIMIT", "1e6")
    derivative = ad.grad(f, backend=backend)
    with pytest.raises(MemoryError, match="ADJOINT_TAPE_LIMIT") as caught:
        derivative(make(), 10**6 // np.size(make()))
    assert "test_source.py" in "".join(caught.value.__notes__)
    assert derivative(make(), 1) == pytest.approx(np.cos(make()))
