"""Writes functions of any length, in several styles, for measuring how compile time grows."""

import importlib.util

import numpy as np

HEAD = """\
import math
import numpy as np

def helper(a, b, c):
    return a * math.cos(b) + c if b > 0.0 else a - b * c

def f(x):
"""


def scalars(n):
    """Straight-line arithmetic, with a new variable on each line."""
    yield "v0, v1 = x[0], x[1]"
    for k in range(2, n + 2):
        yield f"v{k} = math.sin(v{k - 1}) * v{k - 2} + {1 / k} * v{k // 2} / (2.0 + v{k - 1} ** 2)"
    yield f"return v{n + 1}"


def elements(n):
    """Loads and stores of single elements."""
    yield "y = x.copy()"
    for k in range(n):
        yield f"y[{k % 8}] = y[{(k + 3) % 8}] * x[{k % 5}] + {1 / (k + 1)}"
    yield "return np.sum(y)"


def branches(n):
    yield "a, b = x[0], x[1]"
    for k in range(n):
        yield from (f"if a > {1 / (k + 1.5)}:", "    a = math.sin(a) * b", "else:", "    b = b * a + 0.5")
    yield "return a * b"


def calls(n):
    yield "a, b = x[0], x[1]"
    for k in range(n):
        yield f"a, b = b, helper(a, b, {1 / (k + 1)})"
    yield "return a * b"


def arrays(n):
    """Whole-array statements, a third of them with a reduction."""
    yield "v0 = x"
    for k in range(1, n + 1):
        term = f"np.mean(v{k - 1})" if k % 3 == 0 else f"v{k // 2}"
        yield f"v{k} = np.tanh(v{k - 1}) * x + {1 / k} * {term}"
    yield f"return np.sum(v{n})"


def loops(n):
    yield "y, total = x.copy(), 0.0"
    for k in range(n):
        yield "for i in range(1, len(y)):"
        yield f"    y[i] = {1 / (k + 2)} * y[i - 1] * y[i] + x[i]"
        yield "    total += y[i] * x[i]"
    yield "return total"


# Each style, with the length of its shorter function.
STYLES = {scalars: 80, elements: 80, branches: 40, calls: 40, arrays: 10, loops: 5}


def make(style, length, folder):
    """A function in a file of its own, and its argument."""
    path = folder / f"{style.__name__}_{length}.py"
    path.write_text(HEAD + "".join(f"    {line}\n" for line in style(length)))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.f, np.linspace(0.1, 0.9, 8)
