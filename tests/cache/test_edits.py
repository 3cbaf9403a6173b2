"""What LLVM compiles again after an edit of a program whose calls stay calls."""

import numpy as np
import pytest

import adjoint as ad
from adjoint.backends.llvm import jit, modules, run
from adjoint.backends.llvm.assembler import literal
from adjoint.cache import store
from adjoint.driver import pipeline
from adjoint.specialize import sharing

# Each function has a number of its own, by which its machine code is known.
MARKS = {"left": 1.125, "right": 1.375, "middle": 1.625, "even": 1.875, "f": 2.125}
MODEL = """
def left(u, k):
    total = 0.0
    for i in range(k):
        total = 1.125 * np.sin(total) + u[i] * u[k]
    return total

def right(u, a):
    for i in range(1, len(u)):
        u[i] = np.cos(1.375 * u[i - 1]) * a

def middle(u, k):
    return np.sin(1.625 * left(u, k)) * left(u, k - 1)

def even(a, n):
    return np.sin(1.875 * odd(a, n - 1)) if n else a

def odd(a, n):
    return a * even(a, n - 1) if n else a * a

def f(x, k):
    u = x.copy()
    right(u, middle(x, k))
    right(u, middle(u, k + 1))
    return np.sin(2.125 * u[3]) * even(u[1], k) + odd(u[2], k)
"""
X = np.linspace(0.2, 0.9, 20)


@pytest.fixture(autouse=True)
def small_programs_count_as_large(monkeypatch):
    monkeypatch.setattr(sharing, "MOST_REPEATED", 0)
    monkeypatch.setattr(modules, "LIGHT", 0)


def compiled_by(session, source):
    """The functions that LLVM compiles for a gradient, which must be right."""
    f = session.start(source).f
    expected = [f(X + 1e-30j * step, 3).imag * 1e30 for step in np.eye(len(X))]
    np.testing.assert_allclose(ad.grad(f, backend="native")(X, 3), expected, rtol=1e-10, atol=1e-15)
    text = "".join(call.args[0] for call in session.optimized.call_args_list)
    return {name for name, mark in MARKS.items() if literal(mark, X.dtype) in text}


def test_an_edit_compiles_its_function_and_at_most_the_callers(session):
    assert compiled_by(session, MODEL) == set(MARKS)
    for old, new, expected in [
        ("+ odd(u[2], k)", "- u[4] * odd(u[2], k)", {"f"}),
        ("+ u[i] * u[k]", "- u[i] * u[k]", {"left"}),
        # This one puts more on the tape, which its callers pass on.
        ("+ u[i] * u[k]", "+ np.exp(u[i] * total) * u[k]", {"left", "middle", "f"}),
        ("a * even(a, n - 1)", "a * even(-a, n - 1)", {"even"}),
        ("def left", "\n\n# All has moved.\ndef left", set()),
    ]:
        assert compiled_by(session, MODEL.replace(old, new)) == expected, new
    assert session.differentiate.called and not session.optimized.called


def test_an_error_points_at_a_function_that_has_moved(session):
    compiled_by(session, MODEL)
    # The second time, all modules come from the call's entry.
    for specializes in True, False:
        model = session.start("\n" * 10 + MODEL)
        with pytest.raises(IndexError) as caught:
            ad.grad(model.f, backend="native")(X, 19)
        outer, inner, _ = caught.value.__notes__[0].splitlines()
        assert f"model.py:{model.f.__code__.co_firstlineno + 3} in f" in outer
        assert f"model.py:{model.left.__code__.co_firstlineno + 3} in left" in inner
        assert session.specialize.called == specializes


def test_a_damaged_module_is_compiled_alone(session, folder, monkeypatch):
    written, write = {}, store.write
    monkeypatch.setattr(store, "write", lambda key, payload: (written.update({key: payload}), write(key, payload)))
    compiled_by(session, MODEL)
    text = next(call.args[0] for call in session.optimized.call_args_list if literal(1.375, X.dtype) in call.args[0])
    [key] = (key for key, payload in written.items() if payload == jit.object_code(text))
    (folder / f"{key}.code").write_bytes(written[key][:100])
    assert compiled_by(session, "\n" + MODEL) == {"right"} and session.optimized.call_count == 1


def test_a_dump_has_every_function(session):
    lowered = pipeline.for_native(*ad.grad(session.start(MODEL).f).program(X, 3))
    text, assembly = run.llvm_text(*lowered), run.assembly_text(*lowered)
    assert all(f"{mark:e}" in text for mark in MARKS.values())
    assert "callee." not in text + assembly and "@sites" not in text
