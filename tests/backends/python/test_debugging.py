import io
import pdb
import sys
import traceback

import numpy as np
import pytest

import adjoint as ad


def paused(x):
    y = np.sin(x)
    breakpoint()
    return y * y


def test_a_breakpoint_stops_in_generated_code_and_steps_into_the_sweep(monkeypatch):
    commands, shown = io.StringIO("p round(float(y), 3)\nreturn\nnext\nstep\nlonglist\ncontinue\n"), io.StringIO()
    debugger = pdb.Pdb(stdin=commands, stdout=shown, nosigint=True, readrc=False)
    monkeypatch.setattr(sys, "breakpointhook", lambda: debugger.set_trace(sys._getframe(1)))
    assert ad.grad(paused, backend="python")(1.0) == pytest.approx(np.sin(2.0))
    assert "0.841" in shown.getvalue() and "def paused_reverse(" in shown.getvalue()


def beyond(x):
    return x[0] * x[5]


def test_a_traceback_has_the_generated_line_and_the_users():
    with pytest.raises(IndexError) as caught:
        ad.grad(beyond, backend="python")(np.ones(3))
    last = traceback.extract_tb(caught.tb)[-1]
    assert last.name == "beyond_augmented" and "x[5]" in last.line
    assert "return x[0] * x[5]" in caught.value.__notes__[0]
