"""Writes random programs that also run on complex numbers, so that the complex step is their oracle."""

import re

import numpy as np
from fuzz.class_programs import write_classes
from fuzz.loop_programs import write_loops
from fuzz.pool_programs import FOOTER, write_pools

FAMILIES = "statements", "objects", "loops", "classes", "pools"
LENGTH = 4

HEADER = """import numpy as np

import adjoint as ad


def axpy(k, source, target):
    for i in range(len(target)):
        target[i] += 0.3 * k * np.sin(source[i])
    return target


def first_above(values, level):
    for i in range(len(values)):
        if values[i].real > level.real:
            return values[i] * level
        values[i] = values[i] * np.cos(level)
    return level


def descend(values, k, depth):
    if depth <= 0:
        return k * values[0]
    values[depth] = np.sin(values[depth] * k) + values[depth - 1]
    return np.sin(descend(values, k * values[depth], depth - 1)) * values[depth]


def branches(values, depth):
    if depth <= 0:
        return values
    return np.sin(branches(values[::-1], depth - 1) * branches(values * 0.7, depth - 2))


class Holder:
    def __init__(self, values, weight):
        self.values, self.weight = values, weight

    def update(self, k):
        self.values[0] *= np.cos(k)
        self.weight = np.sin(self.weight + self.values[1])
        return self.weight


def checked(k):
    if k.real < 0:
        raise ValueError("negative")
    return k * k


"""
SIGNATURE = "def program(x, y, m, p, one, scratch, fixed, picks, n):\n"

PROLOGUE = """\
s = p * 0.5
t = 0.25
j = 1
u = x * y
v = np.zeros(n, x.dtype)
w = np.concatenate((y, fixed))
a = m * 0.5
closure = lambda k: k * p + np.sin(u[1] * s)
"""

OBJECTS = """\
numbers = [p, s]
arrays = [v, y * p]
table = {0: s, 1: x[0], 2: 0.5, 3: p}
holder = Holder(u, p)
actions = [axpy, lambda k, source, target: np.multiply(source, np.cos(k), out=target)]
"""

# The arguments that are differentiated.
ACTIVE = 0, 1, 2, 3, 4


def arguments(program, dtype=np.float64):
    rng, n = np.random.default_rng(0), program.shape[1]
    shapes = n, n, program.shape, 1, n, n
    x, y, m, one, scratch, fixed = (rng.uniform(-1, 1, shape).astype(dtype) for shape in shapes)
    if hasattr(program, "reset"):
        program.reset(dtype)
    if program.strided:
        x, y, m = np.repeat(x, 2)[::2], y[::-1], np.asfortranarray(m)
    return [x, y, m, 0.7, one, scratch, fixed, np.resize([2, 0, 2, -1], n), n]


class Writer:
    """Every variable is assigned in the prologue, so a program stays valid when statements are left out."""

    def __init__(self, rng, size, objects):
        self.rng, self.size, self.objects, self.counters, self.lines = rng, size, objects, [], []
        # A program that keeps to a few variables has more of them interfere.
        self.vectors = rng.sample(["x", "y", "u", "v", "scratch"], rng.randint(1, 3))
        self.matrices = rng.sample(["m", "a"], rng.randint(1, 2))
        # How often a statement works on whole arrays.
        self.elementwise = rng.choice([0, 0, 0.1, 0.5, 0.9])

    def fill(self, *templates, depth=0):
        """One of the templates, with each capital letter replaced by an expression of its kind."""
        kinds = {
            "I": self.index,
            "S": lambda: self.scalar(depth - 1),
            "V": lambda: self.vector(depth - 1),
            "M": lambda: self.matrix(depth - 1),
            "P": self.vector_place,
            "Q": self.matrix_place,
            "E": self.element,
            "C": self.condition,
            "N": lambda: self.rng.choice(self.vectors),
            "A": lambda: self.rng.choice(self.matrices),
            "R": lambda: self.rng.choice("st"),
            "F": lambda: self.rng.choice(["np.sin", "np.cos", "np.tanh"]),
        }
        return "".join(kinds[letter]() if letter in kinds else letter for letter in self.rng.choice(templates))

    def index(self):
        counted = [form for name in self.counters for form in (name, name, f"{name} - 1", f"picks[{name}]")]
        return self.rng.choice(["0", "1", "-1", "j", "picks[j]", *counted, *counted])

    def element(self):
        return self.fill("N[I]", "N[I]", "N[I]", "A[I, I]", "P[I]")

    def vector_place(self):
        if self.objects and self.rng.random() < 0.2:
            return self.fill("arrays[-1]", "arrays[j % 2]", "holder.values")
        if self.rng.random() < 0.55:
            return self.fill("N")
        return self.fill("N[::-1]", "N[:]", "Q[I]", "Q[:, I]", "w[j : j + n]", "w[::2]", "Q.reshape(-1)[j : j + n]")

    def matrix_place(self):
        return self.fill("A", "A", "A", "A", "A.transpose()", "A[::-1]", "A[:, ::-1]", "A.reshape(2, -1).reshape(n, n)")

    def condition(self):
        return self.fill("E.real > 0.1", "R.real < E.real", "(I) % 2 == 0", "j > 1", "R.real > 0.2 and E.real < 0.5")

    def scalar(self, depth):
        if self.objects and self.rng.random() < 0.2:
            return self.fill(
                "numbers[-1]", "numbers[j % 2]", "sum(numbers)", "table[j]", "holder.weight", "holder.update(R)"
            )
        if depth <= 0:
            return self.fill("E", "E", "E", "E", "R", "R", "p", "0.6", "fixed[I]")
        if self.rng.random() < self.elementwise / 2:
            return self.fill("np.sum(V)", "np.mean(M)", "(V @ V)", "np.max(V + fixed)", "V[I]", depth=depth)
        if self.rng.random() < 0.03 + self.elementwise / 6:
            return self.fill("closure(S)", "first_above(P, S)", "descend(P, S, j)", "(S if C else S)", depth=depth)
        return self.fill("(S * S)", "(S * S)", "(S + S)", "(S - S)", "F(S)", "(S / (2 + S**2))", "S", depth=depth)

    def vector(self, depth):
        if depth <= 0:
            return self.fill("P", "P", "P", "P", "P", "fixed", "P[picks]")
        if self.rng.random() < 0.35:
            return self.fill(
                *("(M @ V)", "(V @ M)", "M.sum(axis=0)", "M.mean(axis=1)", "V.copy()", "np.diagonal(M)", "V[::-1]"),
                *("np.where(V.real > 0.1, V, S)", "np.cumsum(V)", "branches(V, j)", "axpy(S, V, P)", "M[I]"),
                *("np.roll(V, 1)", "np.full(n, S, x.dtype)", "np.broadcast_to(one * S, (n,))", "(V if C else V)"),
                *("np.array([S, S, s, p])", "np.concatenate((V[1:], V[:1]))", "np.linalg.solve(M + 9 * np.eye(n), V)"),
                depth=depth,
            )
        return self.fill("(V * V)", "(V * V)", "(V + V)", "(V - S)", "(S * V)", "F(V)", "(V * F(one))", depth=depth)

    def matrix(self, depth):
        if depth <= 0:
            return self.fill("Q")
        return self.fill(
            *("(M * M)", "(M + V)", "(M * V[:, np.newaxis])", "np.outer(V, V)", "F(M)", "(M @ M)", "(M * S)"),
            *("(M[:j][:1] * M)", "(M - M.sum(axis=1, keepdims=True))", "M.transpose()", "(one * V + M)"),
            depth=depth,
        )

    def simple(self):
        depth = self.rng.randint(1, min(self.size, 3))
        if self.objects and self.rng.random() < 0.35:
            return self.fill(
                *("numbers.append(S)", "numbers[j % 2] *= S", "arrays.append(P)", "arrays.append(F(V))"),
                *("arrays[j % 2] = P", "table[j] = S", "holder.values = P", "holder.weight = S", "arrays.reverse()"),
                *("actions.reverse()", "actions[j % 2](S, V, P)", "N = actions[0](S, P, P)"),
                *("R += np.sum(np.array(numbers) ** 2)", "R += sum(k[1] * k[0] for k in arrays)"),
                depth=depth,
            )
        if self.rng.random() < 0.08:
            return self.fill("picks[I] = j", "picks[I] = (picks[I] + 1) % n", "picks[:] = picks[::-1]")
        if self.rng.random() > self.elementwise:
            return self.fill(
                *("R = S", "R += S", "R = F(S) * R", "E = S", "E = F(S)", "E += S", "E *= S", "E -= S"),
                *(
                    "R = np.sin(R * E)",
                    "E = np.sin(R * E)",
                    "E, E = S, S",
                    "s, t = t, S",
                    "j = (j + 1) % n",
                    "one[0] *= S",
                ),
                depth=depth,
            )
        if self.rng.random() < 0.4:
            return self.fill(
                *("N, N = N, N", "u, v = v, u", "N = P", "N = V * 0.9", "N = N + 0.3 * V", "N = N + 0.3 * F(V)"),
                *("A = Q", "A = F(M)"),
                depth=depth,
            )
        return self.fill(
            *("P[:] = V", "P[:] = F(V)", "P[:] = S", "P[:] += V", "N *= V", "N += S", "N -= V", "N *= one"),
            *("P[1:] = V[:-1]", "P[:-1] += V[1:]", "P[:j] *= V[:j]", "P[picks] = V", "P[picks] += V", "R += np.sum(V)"),
            *("P[fixed.real > 0] = S", "np.multiply(V, V, out=P)", "np.sin(V, out=P)", "np.add.at(P, picks, V)"),
            *("Q[:] = M", "A += V", "A *= F(M)", "Q[1:, :-1] = M[:-1, 1:]", "axpy(S, V, P)", "P[:] = one"),
            depth=depth,
        )

    def block(self, level, count):
        for _ in range(count):
            self.statement(level)

    def line(self, level, text):
        self.lines.append("    " * level + text)

    def statement(self, level):
        choice = self.rng.random() if level <= min(self.size + 1, 3) else 1
        if choice < 0.3 / level**0.5:
            self.loop(level)
        elif choice < 0.4:
            self.line(level, self.fill("if C:"))
            self.block(level + 1, self.rng.randint(1, min(self.size, 2)))
            if self.rng.random() < 0.3:
                self.line(level + 1, self.fill("return S", *["break", "continue"] * bool(self.counters), depth=2))
            if self.rng.random() < 0.5:
                self.line(level, "else:")
                self.block(level + 1, self.rng.randint(1, min(self.size, 2)))
        elif choice < 0.44:
            self.line(level, "try:")
            self.line(level + 1, self.simple())
            self.line(level + 1, self.fill("E = checked(S)"))
            self.line(level, "except ValueError:")
            self.line(level + 1, self.simple())
        else:
            for _ in range(self.rng.randint(1, min(self.size, 2 if self.elementwise else 3))):
                self.line(level, self.simple())

    def loop(self, level):
        name = f"i{level}"
        if self.rng.random() < 0.2:
            self.line(level, f"{name} = 0")
            self.line(level, f"while {name} < n - 1 and ({name} < 1 or {self.condition()}):")
            self.line(level + 1, f"{name} += 1")
        else:
            bounds = self.rng.choice(
                ["n", "n", "1, n", "n - 1, -1, -1", "0, n, 2", "j", "2", "picks[0]", *self.counters]
            )
            self.line(level, f"for {name} in range({bounds}):")
        self.counters.append(name)
        self.block(level + 1, self.rng.randint(1, min(self.size + 1, 3)))
        self.counters.pop()


def write_statements(rng, size, objects):
    """The prologue and the other lines of a function's body."""
    writer = Writer(rng, size, objects)
    writer.block(1, rng.randint(0, size - 1))
    writer.loop(1)
    writer.block(1, rng.randint(0, size))
    results = "s + t * S + np.sum(N * N) + np.sum(A * fixed)", "s * t + N @ fixed", "S * S + s + t + N @ N"
    writer.line(1, "return " + writer.fill(*results, depth=min(size - 1, 2)))
    return PROLOGUE + OBJECTS * objects, writer.lines


def _needed(prologue, lines):
    """The statements of a prologue that the lines use. Compiling the others would take longer than all the rest."""
    for statement in reversed(prologue.splitlines()):
        if re.search(rf"\b{statement.split()[0]}\b", "\n".join(lines)):
            lines = ["    " + statement, *lines]
    return lines


def write_program(rng, family, size):
    """The source of a module with a function `program`, which has about `3 * size` statements."""
    header = HEADER
    if family == "classes":
        shape, (header, prologue, lines) = (LENGTH, LENGTH), write_classes(rng, size)
    elif family == "pools":
        shape, (header, prologue, lines) = (LENGTH, LENGTH), write_pools(rng, size)
    elif family == "loops":
        length = rng.choice([8, 9, 14, 23, 37])
        shape, (prologue, lines) = (length - 3, length), write_loops(rng, size)
    else:
        shape, (prologue, lines) = (LENGTH, LENGTH), write_statements(rng, size, family == "objects")
    if rng.random() < 0.4:
        # A function that leaves its arguments alone may be run speculatively, and again.
        prologue = (
            "".join(f"{name} = {name}.copy()\n" for name in ("x", "y", "m", "one", "scratch", "picks")) + prologue
        )
    # Sizes that are known at compile time take other ways through the compiler.
    prologue = f"n = {shape[1]}\n" * (rng.random() < 0.3) + prologue
    body = "\n".join(_needed(prologue, lines))
    footer = FOOTER * (family == "pools")
    return f"{header}{SIGNATURE}{body}\n\n\n{footer}program.shape, program.strided = {shape}, {rng.random() < 0.3}\n"
