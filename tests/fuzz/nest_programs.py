"""Writes loop nests that strain the loop passes: masks, gathers, early exits, overlapping views and run-time steps.

Unlike those of `loop_programs`, they have kinks, may raise, and do not run on complex numbers. `nest_checks` runs them.
"""

from fuzz.loop_programs import LineWriter

HEADER = """\
import numpy as np
import adjoint as ad


def program(x, m, p, idx, mask, k, step):
"""
PROLOGUE = """\
    n = len(x)
    r = m.shape[0]
    s = 0.1 * p
    t = 0.3
    top = -9.0
    at = 0
    c = 0
    u = {u}
    v = np.cos(x)
    w = np.zeros(n, {other})
    a = {a}
    b = np.zeros((r, n), x.dtype){order}
    hits = np.zeros(n, np.{ints})
    g = {g}
    h = {h}
"""
EPILOGUE = """\
    ramp = np.cos(np.arange(n) * 0.7)
    total = s + 0.7 * t + 0.1 * top + 0.01 * (at + c) * p + 0.01 * np.sum(hits * ramp)
    return total + np.sum({vectors}) + np.sum({matrices})
"""
VIEWS = "u[::-1]", "u[:]", "v[::-1]", "a[1]", "a[k]", "a[-1, ::-1]", "b[2]", "a.T[:, 1]", "u if k > 1 else v", "x * p"


class NestWriter(LineWriter):
    def __init__(self, rng):
        super().__init__(rng)
        self.depth = 1
        self.columns, self.rows = [], []
        self.vectors = self.rng.sample(["u", "v", "w", "g", "h"], self.rng.randint(2, 3))
        self.matrices = self.rng.sample(["a", "b"], self.rng.randint(1, 2))
        self.writes_arguments = self.chance(0.2)

    def chance(self, share):
        return self.rng.random() < share

    def say(self, text):
        self.line(self.depth, text)

    def column(self):
        if not self.columns or self.chance(0.07):
            return self.pick("0", "-1", "k", "3", "n // 2")
        j = self.pick(*self.columns, self.columns[-1])
        if self.chance(0.72):
            return j + self.pick("", "", "", "", " - 1", " + 1", " - 2", " + 2", " - 3", " - 4", " - k")
        odd = f"-{j}", f"n - 1 - {j}", f"({j} + k) % n", f"idx[{j}]", f"{j} // 3", f"min({j} + 3, n - 1)", f"~{j}"
        return self.pick(*odd, f"max({j} - k, 0)", f"{j} & 3", "c % n", f"{j} - n")

    def row(self):
        if not self.rows or self.chance(0.1):
            return self.pick("0", "-1", "k")
        return self.rows[-1] + self.pick("", "", "", " - 1", " + 1", " - k")

    def element(self, writing=False):
        if self.chance(0.55 if self.rows else 0.15):
            return f"{self.pick(*self.matrices, *(() if writing else 'm'))}[{self.row()}, {self.column()}]"
        return f"{self.pick(*self.vectors, *(() if writing else 'xx'))}[{self.column()}]"

    def number(self):
        if self.chance(0.8):
            return self.element()
        return self.pick("p", "p", "t", "0.4", f"(0.02 * {self.pick(*self.columns, 'k')})", f"mask[{self.column()}]")

    def test(self):
        j = self.pick(*self.columns, *self.rows) if self.columns or self.rows else "k"
        plain = f"{self.element()} > 0.13", f"mask[{self.column()}]", f"{j} % 3 == 1", f"{j} > 5", f"{j} != k + 4"
        return self.pick(*plain, f"mask[{j}] and {self.element()} < 0.57", f"not mask[{j}] or {self.element()} > 0.21")

    def formula(self, leaf, other):
        a, b, c = leaf(), other(), other()
        smooth = [f"0.6 * {a} * {b}", f"0.3 * ({a} + {b} - {c})", f"0.5 * {a} + 0.2 * {b}"]
        smooth += [f"{a} / (1.5 + {b} * 1.0 * {b})", f"np.sin({a}) * {b}", f"np.tanh({a} + {b})"]
        smooth += [f"0.3 * np.log(2 + {a} ** 2) - 0.2 * {c}", f"0.9 * {a}"]
        kinked = [f"np.maximum({a}, 0.5 * {b} + 0.11)", f"0.5 * abs({a} - 0.37)"]
        kinked += [f"np.where({a} > 0.17, 0.5 * {b}, 0.7 * {c})"]
        if leaf == self.element:
            kinked += [f"min({a}, 0.7 * {b} + 0.23)", f"(0.5 * {a} if {self.test()} else 0.3 * {b})"]
            kinked += [f"(np.sqrt({a}) if {a} > 0.19 else 0.1 * {b})"]
        return self.pick(*smooth, *smooth[:3], *kinked)

    def assign(self, target, value):
        forms = f"{target} = {value}", f"{target} += 0.1 * ({value})", f"{target} -= 0.1 * ({value})"
        return self.pick(*forms, forms[0], f"{target} *= np.cos({value})")

    def statement(self, exits):
        value, kind = self.formula(self.element, self.number), self.rng.random()
        if kind < 0.16:
            self.say(f"if {self.test()}:")
            self.depth += 1
            self.statement(False)
            if exits and self.chance(0.35):
                self.say(self.pick("continue", "continue", "break"))
            self.depth -= 1
            if self.chance(0.35):
                self.say("else:")
                self.say("    " + self.assign(self.element(True), value))
        elif kind < 0.62:
            self.say(self.assign(self.element(True), value))
        elif kind < 0.78:
            self.say(self.pick(*[f"s += 0.05 * ({value})"] * 3, f"s -= 0.05 * ({value})", f"t += 0.01 * ({value})"))
        elif kind < 0.86:
            self.say(self.pick(f"t = 0.5 * t + 0.5 * ({value})", f"t = {value}", f"t *= 1 + 0.01 * ({value})"))
        elif kind < 0.90:
            j = self.pick(*self.columns, "k")
            self.say(f"z = {value} + 0.001 * {j}")
            self.say(self.pick("top = max(top, z)", "top = np.maximum(top, z)", f"if z > top: top, at = z, {j}"))
        elif kind < 0.96:
            self.say(
                self.pick("c += 1", f"hits[{self.column()}] += 1", f"c += int({self.test()})", f"at = {self.column()}")
            )
        else:
            first, second = self.element(True), self.element(True)
            self.say(f"{first}, {second} = {second}, 0.9 * {first}")

    def loop(self, name, length, counters, body):
        bounds = f"{length} - 2", f"2, {length} - 2", f"k, {length} - 2", f"{length} - 3, -1, -1", f"1, {length} - 2, 2"
        bounds += bounds[:4] + (f"0, {length} - 2, step", f"{length} - 3, 0, -step")
        if length == "n":
            bounds += tuple(f"min({outer}, n - 2)" for outer in self.columns + self.rows)
        self.say(f"for {name} in {self.pick(*['range'] * 7, 'ad.prange')}({self.pick(*bounds)}):")
        counters.append(name)
        self.depth += 1
        body()
        self.depth -= 1
        counters.pop()

    def statements(self):
        for _ in range(self.pick(1, 1, 2, 2, 3)):
            self.statement(True)

    def sweep(self):
        self.loop("j", "n", self.columns, self.statements)

    def grid(self):
        if self.chance(0.6):
            self.loop("i", "r", self.rows, self.sweep)
        else:
            self.loop("j", "n", self.columns, lambda: self.loop("i", "r", self.rows, self.statements))

    def particles(self):
        """Trips with a state of their own and an inner loop, which invite vectors across the outer loop."""

        def body():
            state = self.pick("q", "q", "q[0]")
            start = self.element() if state == "q" else f"np.full({self.pick('2', '3', 'r')}, {self.element()})"
            self.say(f"q = {start}")
            self.say(f"for i in range({self.pick('r - 1', 'k', '3', 'j % 4', 'min(j, r - 1)')}):")
            self.rows.append("i")
            self.depth += 1
            if self.chance(0.3):
                test = self.pick(f"{state} > 0.41", self.test())
                self.say(f"if {test}: {self.pick('continue', 'break', f'{state} *= 0.7')}")
            kept = self.pick(f"np.sin({state})", f"0.6 * {state}")
            self.say(f"{state} = {kept} + 0.3 * ({self.formula(self.element, self.number)})")
            if state != "q":
                self.say(self.pick("q[1] += 0.1 * q[0] * p", "q[i % 2] *= 0.9", "q = q[::-1] * 0.9", "q[1:] = q[:-1]"))
            if self.chance(0.25):
                self.statement(False)
            self.depth -= 1
            self.rows.pop()
            result = "q" if state == "q" else self.pick("np.mean(q)", "q[1]")
            self.say(self.pick(f"s += 0.05 * {result} ** 2", self.assign(self.element(True), result)))

        self.loop("j", "n", self.columns, body)

    def pairs(self):
        self.loop("j", "n", self.columns, lambda: self.loop("l", "n", self.columns, self.statements))

    def slices(self):
        cuts = self.pick(
            ("1:-1", "2:", ":-2", "-2:0:-1"), ("k:", ":n - k"), (":n // 2 * 2:2", "1::2", ":n // 2"), (":", "::-1"),
            ("mask",), ("idx", ":"),
        )  # fmt: skip

        def leaf():
            if self.chance(0.3):
                return f"{self.pick(*self.matrices)}[{self.row()}, {self.pick(*cuts)}]"
            return f"{self.pick(*self.vectors)}[{self.pick(*cuts)}]"

        def patch():
            return f"{self.pick(*self.matrices)}[{self.pick('1:', ':-1', ':0:-1')}, {self.pick(*cuts)}]"

        for _ in range(self.rng.randint(1, 3)):
            main = self.pick(leaf, leaf, patch)
            value = self.formula(main, lambda: self.pick(main, leaf, self.number)())
            self.say(self.pick(*[self.assign(main(), value)] * 3, f"s += 0.02 * np.sum({value})"))

    def program(self):
        for _ in range(self.pick(1, 1, 2)):
            steps = self.chance(0.3)
            if steps:
                self.say(f"for _ in {self.pick('range(k + 1)', 'range(2)', 'ad.checkpointed(range(k + 2), 2)')}:")
                self.depth += 1
            self.pick(*[self.sweep] * 3, *[self.grid] * 2, *[self.particles] * 2, self.pairs, self.slices)()
            if steps:
                self.say(self.pick("u, v = v, u", "u[:] = 0.5 * (u + v)", "t *= 0.9", "v = 0.5 * (v + u[::-1])"))
                self.depth -= 1
        head = PROLOGUE.format(
            u="x" if self.writes_arguments else self.pick("x.copy()", "x * p", "np.repeat(x, 2)[::2]"),
            a="m" if self.writes_arguments else self.pick("m.copy()", "m * 0.8"),
            other=self.pick("x.dtype", "x.dtype", "np.float64"),
            order=self.pick("", "", ".T.copy().T"),
            ints=self.pick("int64", "int32", "int16"),
            g=self.pick(*VIEWS),
            h=self.pick(*VIEWS),
        )
        vectors = " + ".join(f"np.sin({name} + ramp)" for name in self.vectors)
        matrices = " + ".join(f"np.sin({name} + ramp)" for name in self.matrices)
        return HEADER + head + "\n".join(self.lines) + "\n" + EPILOGUE.format(vectors=vectors, matrices=matrices)
