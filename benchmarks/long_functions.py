"""Writes programs of any length, in several styles, for measuring how compile time grows.

A style yields the lines of `f(x)`. One that begins with a bar stands before `f`, in the module itself.
"""

import importlib.util

import numpy as np

HEAD = """\
import collections
import math
import numpy as np

def helper(a, b, c):
    return a * math.cos(b) + c if b > 0.0 else a - b * c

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


def loop_body(n):
    yield from ("a, b = 0.1, 0.2", "for item in x:")
    for k in range(n):
        yield f"    a, b = b - {1e-5 * (k + 1)} * item * a, a + 0.002 * b * (1.0 - b)"
    yield "return a * b"


def time_step(n):
    """Stencils on two fields, in a loop."""
    yield from ("p, q = np.outer(x, 1.0 - x), np.outer(x, x)", "for _ in range(5):")
    for k in range(n):
        a, b = "pq" if k % 2 else "qp"
        flux = f"{b}[:-2, 1:-1] * {a}[1:-1, 2:] - {b}[2:, 1:-1] * {a}[1:-1, :-2]"
        yield f"    {a}[1:-1, 1:-1] -= {1e-3 + 1e-5 * k} * ({flux})"
    yield "return np.sum(p * q)"


def call_tree(n):
    """Each function calls the one before it twice."""
    yield "|def level0(a): return math.cos(a)"
    for k in range(1, n + 1):
        yield f"|def level{k}(a): return 0.3 * level{k - 1}(0.8 * a) + 0.7 * level{k - 1}(1.2 * a)"
    yield f"return x[0] * level{n}(x[1])"


def array_call_tree(n):
    yield "|def level0(u): u[:-1] += 0.02 * np.tanh(u[1:])"
    for k in range(1, n + 1):
        yield f"|def level{k}(u): level{k - 1}(u[::-1]); level{k - 1}(u); u *= 0.98"
    yield from ("y = x.copy()", f"level{n}(y)", "return np.sum(y * y)")


def call_chain(n):
    """Each function calls the one before it in both of its branches."""
    yield "|def level0(a, b): return a * b"
    for k in range(1, n + 1):
        yield f"|def level{k}(a, b):"
        yield f"|    if a > {1 / (k + 1.5)}: return b * level{k - 1}(math.sin(a), b)"
        yield f"|    return math.cos(level{k - 1}(a + b * b, a))"
    yield f"return level{n}(x[0], x[1])"


def _classes(n):
    for k in range(n):
        yield f"|class Stage{k}:"
        yield "|    def __init__(self, weight): self.weight = weight"
        yield f"|    def apply(self, a): return 0.9 * a + self.weight * math.sin(a + {1 / (k + 1)})"
    yield f"|STAGES = [{', '.join(f'Stage{k}' for k in range(n))}]"


def classes(n):
    """One instance of each class, in a list."""
    yield from _classes(n)
    yield "a, stages = 0.2, [cls(x[k % 8]) for k, cls in enumerate(STAGES)]"
    yield from ("for _ in range(10):", "    for stage in stages:", "        a = stage.apply(a)", "return a")


def pooled_classes(n):
    """A list that gains instances of any class in a loop."""
    yield from _classes(n)
    yield from ("a, stages = 0.2, []", "for i in range(len(x)):")
    for k in range(n):
        yield f"    if i % {k + 2} == 0: stages.append(Stage{k}(x[i]))"
    yield from ("for stage in stages:", "    a = stage.apply(a)", "return a")


def containers(n):
    yield "|class Job:"
    yield "|    def __init__(self, size): self.size = size"
    yield "total = 0.0"
    for k in range(n):
        yield from (
            f"queue{k} = collections.deque()",
            "for item in x:",
            f"    queue{k}.append(Job(item - total))",
        )
        yield from (f"while queue{k}:", f"    total = 0.5 * total + math.sin(queue{k}.popleft().size)")
    yield "return total"


def fields(n):
    """Linked objects with many fields."""
    yield from ("|class Cell:", "|    def __init__(self, a, left):", "|        self.left = left")
    yield from (f"|        self.field{k} = a * {1 / (k + 1)}" for k in range(n))
    yield from ("cell, total = None, 0.0", "for item in x:", "    cell = Cell(item, cell)", "while cell is not None:")
    yield from (f"    cell.field{k} += total * cell.field{(k + 1) % n}" for k in range(n))
    yield from ("    total, cell = 0.1 * cell.field0 + 0.1 * cell.field1, cell.left", "return total")


# Each style, with the length of its shortest program.
STYLES = {
    scalars: 50, elements: 80, branches: 40, calls: 40, arrays: 15, loops: 6, loop_body: 50, time_step: 10,
    call_tree: 5, array_call_tree: 4, call_chain: 8, classes: 125, pooled_classes: 3, containers: 3, fields: 20,
}  # fmt: skip


def make(style, length, folder):
    """A function in a file of its own, and its argument."""
    path, lines = folder / f"{style.__name__}_{length}.py", list(style(length))
    before = [line[1:] for line in lines if line.startswith("|")]
    body = [f"    {line}" for line in lines if not line.startswith("|")]
    path.write_text(HEAD + "\n".join([*before, "def f(x):", *body, ""]))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.f, np.linspace(0.1, 0.9, 24)
