"""As generic code, each program gives CPython's value, output or exception, and the right derivatives."""

import subprocess
import sys

import numpy as np
import pytest
from generic import idiom_programs, language_programs
from generic.escapes import escapes
from specialize import test_programs as typed
from transform import test_programs as transformed

import adjoint as ad

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# Typed code refuses these.
ALLOWED = (
    "cached_function_of_an_active_value class_statement evaluation number_subclass attribute_of_a_local_function"
).split()
LANGUAGE = typed.programs_in(language_programs)
PROGRAMS = LANGUAGE | typed.PROGRAMS | {name: typed.REFUSED[name] for name in ALLOWED}


@pytest.mark.parametrize("name", PROGRAMS)
def test_reverse(name, capsys):
    typed.check(PROGRAMS[name], ad.value_and_grad(PROGRAMS[name], (0, 1), backend="generic"), capsys)


@pytest.mark.parametrize("name", LANGUAGE)
def test_second_order(name):
    gradient, h = ad.grad(LANGUAGE[name], backend="generic"), 1e-6
    expected = (gradient(0.7, 1.3 + h) - gradient(0.7, 1.3 - h)) / (2 * h)
    assert ad.jvp(gradient, (0.7, 1.3), (0.0, 1.0), backend="generic")[1] == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_no_original_frame_gets_an_active_value():
    found = {}
    for name, program in PROGRAMS.items():
        gradient = ad.grad(program, (0, 1), backend="generic")
        try:
            gradient(0.7, 1.3)
        except Exception:
            continue
        with escapes() as found[name]:
            gradient(0.7, 1.3)
    assert len(found) > 0.9 * len(PROGRAMS)
    assert {name: frames for name, frames in found.items() if frames} == {}


def test_the_watch_sees_an_escape():
    def square(v):
        return v * v

    def leaky(x):
        return sys.call_tracing(square, (x,))

    with escapes() as found:
        ad.grad(leaky, backend="generic")(1.0)
    assert found == [square.__qualname__]


@pytest.mark.parametrize("name", [name for name in typed.REFUSED if name not in ALLOWED])
def test_refused(name):
    with pytest.raises(ad.UnsupportedError, match=r"refused_programs\.py:\d+"):
        ad.grad(typed.REFUSED[name], (0, 1), backend="generic")(0.7, 1.3)


@transformed.each(transformed.CASES)
def test_programs_that_trip_reverse_mode(case):
    transformed.test_reverse(case, "generic")
    if case.group in ("control", "mutation"):
        transformed.test_forward(case, "generic")
        transformed.test_second_order(case, "generic")


@pytest.mark.parametrize(("program", "start"), idiom_programs.CASES, ids=lambda item: getattr(item, "__name__", ""))
def test_idioms(program, start):
    idiom_programs.TICKETS.clear()
    with escapes() as found:
        value, gradient = ad.value_and_grad(program, backend="generic")(start.copy())
    expected = [(program(start + step) - program(start - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    assert (value, found) == (program(start), [])
    assert gradient == pytest.approx(expected, rel=1e-6)


WITHOUT_NATIVE_KERNELS = """
import sys, pytest
from adjoint.backends.llvm.kernels import loading
from adjoint.generic.core.tables import kernels

loading.load = lambda: None
status = pytest.main(["-q", "-p", "no:cacheprovider", "-k", "test_reverse or test_idioms", sys.argv[1]])
sys.exit(status or type(kernels.add) is type(len))
"""


def test_with_the_python_kernels_alone():
    done = subprocess.run([sys.executable, "-c", WITHOUT_NATIVE_KERNELS, __file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
