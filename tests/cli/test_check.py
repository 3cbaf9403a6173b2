"""`adjoint check`."""

import sys

import pytest

from adjoint.cli import main

MODEL = """
import numpy as np
import adjoint as ad

START = np.arange(1.0, 101.0)

def loss(x, scale=2.0):
    return scale * np.sum(np.abs(x) ** 2)

@ad.custom_vjp(lambda x: (x * x, x), lambda x, d: (3.0 * x * d,))
def wrong(x):
    return x * x

def waves(x):
    return np.sin(x)

@ad.differentiable(has_aux=True)
def logged(x):
    return x * x, "note"
"""


@pytest.fixture
def check(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "checked.py").write_text(MODEL)

    def run(name, *options):
        status = main(["check", f"{tmp_path / 'checked.py'}:{name}", "--backend", "python", *options])
        out, err = capsys.readouterr()
        return status, [line.split() for line in out.splitlines()], err

    return run


def test_gradient_stands_beside_its_differences(check):
    status, lines, _ = check("loss", "--at", "np.ones(2), 3.0", "--argnums", "0,1")
    assert lines[1:4] == [["x[0]", "6", "6"], ["x[1]", "6", "6"], ["scale", "2", "2"]]
    assert (status, lines[4][:4]) == (0, ["OK:", "forward", "and", "reverse"])


def test_wrong_rule_fails(check):
    status, lines, err = check("wrong", "--at", "1.5")
    assert (status, lines[1]) == (1, ["x", "4.5", "3", "differs"])
    assert err.startswith("GradientMismatch: wrong") and "Traceback" not in err


def test_long_gradient_is_sampled(check):
    status, lines, _ = check("loss", "--at", "START")
    assert (status, lines[24][:2], lines[25][2:5]) == (0, ["x[99]", "400"], ["24", "of", "100"])


@pytest.mark.parametrize(
    "options", [("loss",), ("loss", "--at", "1 + 2j"), ("waves", "--at", "START", "--order", "2"), ("logged",)]
)
def test_other_functions_and_points(check, options):
    status, lines, _ = check(*options)
    assert (status, lines[-1][0]) == (0, "OK:")


@pytest.mark.parametrize("text", ["np.ones(", "unknown", "1.0, 2.0, 3.0", ""])
def test_wrong_point_is_wrong_usage(check, text):
    status, _, err = check("loss", "--at", text)
    assert status == 2 and err.startswith("adjoint: --at")
