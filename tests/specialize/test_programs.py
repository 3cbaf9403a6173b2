"""Each program gives CPython's value, output or exception, and the gradient that finite differences give."""

import inspect

import numpy as np
import pytest
from specialize import container_programs, control_programs, object_programs

import adjoint as ad

POINTS = [(0.7, 1.3), (1.6, 0.45), (2.3, 2.1), (-0.6, 0.8)]
PROGRAMS = [
    function
    for module in (control_programs, object_programs, container_programs)
    for name, function in vars(module).items()
    if inspect.isfunction(function) and not name.startswith("_")
]


def outcome(capsys, function, *args):
    try:
        result = function(*args)
    except ad.AdjointError:
        raise
    except Exception as error:
        result = type(error)
    return result, capsys.readouterr().out


def differences(function, x, y, h=1e-6):
    return [(function(x + a, y + b) - function(x - a, y - b)) / (2 * h) for a, b in ((h, 0), (0, h))]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_program(program, capsys):
    derivative = ad.value_and_grad(program, (0, 1), backend="python")
    for point in POINTS:
        expected, printed = outcome(capsys, program, *point)
        if isinstance(expected, type):
            with pytest.raises(expected):
                derivative(*point)
            assert capsys.readouterr().out == printed
            continue
        value, gradient = derivative(*point)
        assert capsys.readouterr().out == printed
        assert value == pytest.approx(expected, rel=1e-12)
        np.testing.assert_allclose(gradient, differences(program, *point), rtol=1e-6, atol=1e-7)
        capsys.readouterr()
