"""What a long compilation shows."""

import io
import sys
import threading

import pytest

import adjoint as ad
from adjoint.diagnostics import progress
from adjoint.driver import pipeline


class Stream(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.written = lambda: is_terminal, threading.Event()

    def flush(self):
        self.written.set()


@pytest.mark.parametrize(("is_terminal", "silence", "shows"), [(True, 0, True), (True, 1000, False), (False, 0, False)])
def test_only_a_long_wait_at_a_terminal_shows(monkeypatch, is_terminal, silence, shows):
    stream, compile_program = Stream(is_terminal), pipeline.compile_program
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "SECONDS_OF_SILENCE", silence)
    monkeypatch.setattr(
        pipeline, "compile_program", lambda unit: (stream.written.wait(60 * shows), compile_program(unit))[1]
    )
    energy = lambda x, power: x**2
    energy.__name__, energy.__code__ = "ener\x1bgy", energy.__code__.replace()
    assert ad.grad(energy, backend="python")(3.0, f"{is_terminal} {silence}") == 6.0
    text = stream.getvalue()
    assert ("adjoint is compiling energy ..." in text and text.endswith(" \r")) if shows else not text
