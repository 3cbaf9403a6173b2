"""The translator of the subset of Python in which the native kernels are written."""

import ast
import ctypes
import itertools
import math

import pytest

from adjoint.backends.llvm import jit
from adjoint.backends.llvm.kernels.low_level import Module, Untranslatable

SOURCE = """
def arithmetic(a: int, b: int) -> int:
    a, b = b, a
    a += LIMIT
    return -a * b - (a & b | 3) + (a << 2)

def logic(a: int, b: int) -> int:
    return (1 if a and not b or a < b else 0) + 2 * (a == b) + 4 * (a >= 0 and b != 2)

def loops(a: int, b: int) -> int:
    total = 0
    for k in range(a):
        if k == 1:
            continue
        while b > 0:
            b -= 1
            if b == 3:
                break
            total += k + 1
    return total + arithmetic(a, b)

def mixed(a: int, b: int) -> int:
    return int(a / 2 + 0.75 * b)

def truth(x: float, y: float) -> int:
    return (1 if x else 0) + 2 * (x == y) + 4 * (x != y) + 8 * (x < y) + 16 * (-x >= y)

def memory(a: int, b: int) -> int:
    room = local(16)
    word[room], real[room + 8] = 0, b
    int32[room] = a
    return int32[room] + int(real[room + 8])
"""


def translated(source, exported):
    return Module(ast.parse(source).body, {"LIMIT": 7}).text(exported)


@pytest.fixture(scope="module")
def addresses():
    names = [node.name for node in ast.parse(SOURCE).body]
    return jit.addresses_of(bytes(jit.machine(1).emit_object(jit.optimized(translated(SOURCE, names)))), {}, names)


@pytest.mark.parametrize("name", ["arithmetic", "logic", "loops", "mixed", "truth", "memory"])
def test_machine_code_agrees_with_python(addresses, name):
    namespace = {"LIMIT": 7}
    exec(SOURCE, namespace)
    expected = (lambda a, b: a + b) if name == "memory" else namespace[name]
    given, values = ctypes.c_int64, [-5, 0, 1, 2, 9]
    if name == "truth":
        given, values = ctypes.c_double, [0.0, -0.0, 1.5, -math.inf, math.nan]
    function = ctypes.CFUNCTYPE(ctypes.c_int64, given, given)(addresses[name])
    for args in itertools.product(values, repeat=2):
        assert function(*args) == expected(*args), args


@pytest.mark.parametrize("body", ["return a % 2", "return 0 < a < 2", "return g(a)", "return [a]", "del a"])
def test_the_rest_of_python_is_rejected(body):
    with pytest.raises(Untranslatable):
        translated(f"def f(a: int) -> int:\n    {body}", ["f"])
