"""Random programs that branch, search and remember, started at zeros, ties and small integers.

A gradient must warn, or agree with the one-sided differences wherever those agree with each other. From a start with
no ties it must not warn. `abs` and `max` occur only in conditions, since their slopes at a kink are stated.
"""

import random
import warnings

import numpy as np

import adjoint as ad

NAMES = "a", "b", "c"
STEP = 1e-6


class TieWriter:
    def __init__(self, rng, is_typed):
        self.rng, self.is_typed = rng, is_typed

    def pick(self, *choices):
        return self.rng.choice(choices)

    def atom(self):
        return self.pick(*NAMES, *NAMES, "x[0]", "x[1]", "x[2]", "v[0]", "v[1]")

    def number(self):
        return self.pick("0.0", "0", "1.0", "2", "-1.0")

    def value(self, depth=2):
        if not depth or self.rng.random() < 0.25:
            return self.atom()
        u, w = self.value(depth - 1), self.value(depth - 1)
        forms = f"({u} + {w})", f"({u} - {w})", f"({u} * {w})", f"(2.0 * {u})", f"({u} + 1.0)", f"math.sin({u})"
        return self.pick(*forms, *forms, f"({u}) ** 2", f"({u} / (2.0 + math.cos({w})))", "(v @ v)", "np.sum(v)")

    def condition(self):
        u, w, sign = self.value(1), self.value(1), self.pick("==", "!=", "<", "<=", ">", ">=")
        return self.pick(
            f"{u} {sign} {w}",
            f"{u} {sign} {self.number()}",
            f"{u} {self.pick('==', '!=')} {self.number()}",
            u,
            f"not {u}",
            f"abs({u} - {w}) < 1e-12",
            f"math.isclose({u}, {w}, abs_tol=1e-12)",
            f"{u} == {self.number()} {self.pick('and', 'or')} {w} {sign} {self.number()}",
            f"({u}, 1) == ({w}, 1)",
            f"{u} in (0.0, 1.0)",
            self.pick("np.all(v == 0)", "v.any()", "(v != x[:2]).any()", "np.array_equal(v, x[1:])"),
            self.pick("np.linalg.norm(v) < 1e-12", "v @ v == 0.0", "np.max(np.abs(v - x[1:])) <= 1e-12"),
            self.pick("np.std(v) < 1e-12", "v.max() == v.min()", "np.count_nonzero(v) < 2", "v @ x[:2] == 0"),
        )

    def statement(self, depth):
        name, kind = self.pick(*NAMES), self.rng.random()
        if kind < 0.35 and depth:
            otherwise = ["else:", *self.block(depth - 1)] if self.rng.random() < 0.5 else []
            return [f"if {self.condition()}:", *self.block(depth - 1), *otherwise]
        if kind < 0.42 and depth:
            return ["for _ in range(2):", *self.block(depth - 1)]
        if kind < 0.48:
            residual = f"{name} + 0.25 * {name} ** 3 - goal"
            return [
                f"goal = 1.25 * math.sin({self.value(1)})",
                f"{name} = 0.0",
                f"while abs({residual}) > 1e-13:",
                f"    {name} -= ({residual}) / (1.0 + 0.75 * {name} ** 2)",
            ]
        if kind < 0.51:
            mask = self.pick("v == 0", "v == x[:2]", "np.abs(v) < 1e-12", "np.isclose(v, 1.0)")
            return [self.pick(f"v = np.where({mask}, {self.atom()}, v)", f"v[{mask}] = {self.number()}")]
        if kind < 0.53:
            quotient = f"{name} = math.expm1(math.sin({(u := self.value(1))})) / math.sin({u})"
            return ["try:", f"    {quotient}", "except ZeroDivisionError:", f"    {name} = 1.0"]
        if kind < 0.6 and not self.is_typed:
            key, given = self.pick("k", "(k, 1)", "np.array([k]).tobytes()", "repr(float(k))"), self.value(1)
            return [f"k = {given}", f"{name} = seen.setdefault({key}, math.sin(k))"]
        return [
            self.pick(
                f"{name} = {self.value()}",
                f"{name} += {self.value()}",
                f"{name} = {self.value(1)} + 1.0 if {self.condition()} else {self.value(1)} + 1.0",
                f"v[{self.pick(0, 1)}] = {self.value()}",
                f"v = v * {self.atom()} + x[:2]",
            )
        ]

    def block(self, depth, most=2):
        return ["    " + line for _ in range(self.rng.randint(1, most)) for line in self.statement(depth)]

    def program(self):
        head = ["import math", "import numpy as np", "def program(x):", "    a, b, c = x[0], x[1] + 1.0, 0.0"]
        head += ["    v = x[1:] * 1.0"] + ["    seen = {}"] * (not self.is_typed)
        return "\n".join([*head, *self.block(2, 4), "    return a + 2.0 * b - 3.0 * c + v[0] - 0.5 * v[1]\n"])


def _gradient(derivative, x):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gradient = derivative(x.copy())
    return gradient, [str(one.message) for one in caught if one.category is ad.SuspectDerivativeWarning]


def check_ties(program, seed, backend="generic"):
    """Give how many of the starts had a wrong slope, and so a warning."""
    rng, derivative, wrong = random.Random(seed), ad.grad(program, backend=backend), 0
    for _ in range(4):
        x = np.array(rng.choices([0.0, 0.0, 0.0, 1.0, 1.0, 2.0, -1.0], k=3))
        gradient, messages = _gradient(derivative, x)
        steps, value = STEP * np.eye(3), program(x.copy())
        right, left = (np.array([(program(x + k * step) - value) / (k * STEP) for step in steps]) for k in (1, -1))
        # A difference of large values has lost its last digits.
        scale = 1.0 + np.abs(right) + 1e-6 * abs(value)
        differs = (np.abs(right - left) < 1e-4 * scale) & (np.abs(gradient - right) > 1e-2 * scale)
        assert messages or not differs.any(), f"at {x} the gradient {gradient} is silent, and should be {right}"
        wrong += differs.any()
    x = np.array([rng.uniform(0.3, 0.9) * rng.choice([1, -1]) for _ in range(3)])
    assert not (messages := _gradient(derivative, x)[1]), f"at {x.tolist()}: {messages[0]}"
    return wrong
