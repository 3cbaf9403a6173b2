"""Writes the loops of numerical codes, over arrays long enough to vectorise: stencils, sums, sweeps and time steps.

They have the arguments of `random_programs`, except that `m` has `r = n - 3` rows. Each index stays two away from the
ends of its axis, so that any shift is in range. Values are damped, which keeps long recurrences tame.
"""

PROLOGUE = """\
r = n - 3
s = p * 0.5
t = 0.25
u = x * y
v = np.zeros(n, x.dtype)
w = np.empty(n, x.dtype); w[:] = fixed
a = m * 0.5
b = np.zeros((r, n), x.dtype)
"""

SHIFTS = "", "", "", " - 1", " + 1", " - 2", " + 2"
SLICES = "2:-2", "2:-2", "1:-3", "3:-1", ":-4", "4:", "-3:1:-1"


class LineWriter:
    def __init__(self, rng):
        self.rng, self.lines = rng, []

    def line(self, level, text):
        self.lines.append("    " * level + text)

    def pick(self, *options):
        return self.rng.choice(options)


class LoopWriter(LineWriter):
    def __init__(self, rng, size):
        super().__init__(rng)
        self.size = size
        self.vectors = rng.sample(["x", "y", "u", "v", "w", "scratch"], rng.randint(2, 3))
        self.matrices = rng.sample(["m", "a", "b"], rng.randint(1, 2))
        # The counters that may index a column or a vector, those that may index a row, and what must not be read.
        self.columns, self.rows, self.hidden = [], [], set()

    def name(self, names, spare):
        return self.rng.choice([name for name in names if name not in self.hidden] or [spare])

    def index(self, counters, length):
        if not counters or self.rng.random() < 0.06:
            return self.pick("0", "2", "-1")
        counter = self.rng.choice(counters)
        if self.rng.random() < 0.15:
            return self.pick(f"{length} - 1 - {counter}", f"{counter} // 2", f"(2 * {counter}) % {length}")
        return f"picks[{counter}]" if length == "n" and self.rng.random() < 0.05 else counter + self.pick(*SHIFTS)

    def element(self):
        column = self.index(self.columns + self.rows, "n")
        if self.rows and self.rng.random() < 0.6 and not self.hidden.issuperset(self.matrices):
            return f"{self.name(self.matrices, '')}[{self.index(self.rows, 'r')}{self.pick(', ', ', ', '][')}{column}]"
        return f"{self.name(self.vectors, 'fixed')}{self.pick(*[''] * 8, '[::-1]', '[:]')}[{column}]"

    def scalar(self):
        return self.pick(*(self.element() for _ in range(6)), "p", "one[0]", "0.6", self.name("st", "p"))

    def strip(self):
        """A vector of length n - 4."""
        if self.rng.random() < 0.3 and not self.hidden.issuperset(self.matrices):
            return f"{self.name(self.matrices, '')}[{self.index(self.rows, 'r')}, {self.pick(*SLICES)}]"
        return f"{self.name(self.vectors, 'fixed')}[{self.pick(*SLICES)}]"

    def patch(self):
        return f"{self.rng.choice(self.matrices)}[{self.pick(*SLICES)}, {self.pick(*SLICES)}]"

    def formula(self, leaf, *others):
        a, (b, c) = leaf(), (self.pick(leaf, leaf, *others)() for _ in range(2))
        return self.pick(
            *(f"0.5 * {a} * {b}", f"0.3 * ({a} + {b} - {c})", f"0.3 * ({a} - {b}) ** 2", f"np.sin({a}) * {b}"),
            *(f"{a} / (2 + {b} ** 2)", f"np.sqrt(1 + {a} ** 2) * 0.3 * {b}", f"np.exp(-{a} ** 2) * {b}", a),
            *(f"np.tanh({a} * {b} + {c})", f"0.4 * {a} + 0.1 * p * ({b} - 2 * {c})"),
        )

    def update(self, target, value):
        return self.pick(*[f"{target} = {value}"] * 3, f"{target} += 0.1 * ({value})", f"{target} *= np.cos({value})")

    def on_elements(self, level):
        value, total, kind = self.formula(self.element, self.scalar), self.pick("s", "t"), self.rng.random()
        if kind < 0.12:
            self.line(level, f"if {self.element()}.real > 0.1:")
            level += 1
        if self.rng.random() < 0.55:
            self.line(level, self.update(self.element(), value))
        else:
            self.line(level, self.pick(*[f"{total} += 0.1 * ({value})"] * 3, f"{total} = 0.5 * {total} + {value}"))

    def on_slices(self, level):
        leaf = self.pick(self.strip, self.strip, self.patch)
        value = self.formula(leaf, self.strip, self.scalar)
        first, second = self.rng.sample(self.vectors, 2)
        whole = self.formula(lambda: self.rng.choice(self.vectors), self.scalar)
        self.line(
            level,
            self.pick(
                *[self.update(leaf(), value)] * 4,
                *(f"s += np.mean({value})", f"t += 0.1 * np.sum({value})", f"{first}[:] = 0"),
                *(f"{first} = {whole}", f"{first}[:] = {whole}", f"{first}, {second} = {second}, {first}"),
                f"{first} = {first} + 0.1 * (np.roll({second}, 1) - {first})",
                f"{first}[:r] = np.tanh({self.rng.choice(self.matrices)} @ {second})",
            ),
        )

    def header(self, level, name, length, counters):
        inner = f"2, {length} - 2"
        triangular = [f"2, {row}" for row in self.rows] + [f"{row} + 1, {length} - 2" for row in self.rows]
        bounds = self.pick(inner, inner, inner, f"{length} - 3, 1, -1", f"{inner}, 2", *triangular)
        self.line(level, f"for {name} in range({bounds}):")
        counters.append(name)

    def sweep(self, level):
        self.header(level, "j", "n", self.columns)
        for _ in range(self.rng.randint(1, self.size + 1)):
            self.on_elements(level + 1)
        self.columns.pop()

    def nest(self, level):
        self.header(level, "i", "r", self.rows)
        reduces = self.rng.random() < 0.3
        if reduces:
            self.line(level + 1, self.pick("t = 0.0", f"t = {self.element()}"))
        self.pick(self.sweep, self.sweep, self.sweep, self.on_slices)(level + 1)
        if reduces:
            self.line(level + 1, self.update(self.element(), "np.sin(t)"))
        elif self.rng.random() < 0.3:
            self.pick(self.sweep, self.on_slices)(level + 1)
        self.rows.pop()

    def parallel(self, level):
        """Trips that write their own row or element, read nothing that another writes, and add to a sum."""
        by_rows = self.rng.random() < 0.5
        target = self.rng.choice(self.matrices if by_rows else self.vectors)
        self.line(level, f"{target} = {target}.copy()")
        self.line(level, "for i in ad.prange(2, r - 2):")
        self.rows, self.hidden = ["i"], {target, "s", "t"}
        self.line(level + 1, f"k = {self.formula(self.element, self.scalar)}")
        if self.rng.random() < 0.6:
            self.header(level + 1, "j", "n", self.columns)
            place = f"{target}[i, j]" if by_rows else f"{target}[i]"
            self.line(level + 2, self.update(self.pick("k", place), f"k * {self.formula(self.element, self.scalar)}"))
            self.columns.pop()
        self.line(level + 1, self.update(f"{target}[i]", "np.sin(k)"))
        if self.rng.random() < 0.6:
            self.line(level + 1, f"s += 0.1 * k * {self.element()}")
        self.rows, self.hidden = [], set()

    def terms(self, level):
        """Trips that only add to a sum, by way of a scratch array that each fills anew."""
        self.header(level, "i", "r", self.rows)
        self.hidden = {"w", "s", "t"}
        if self.rng.random() < 0.5:
            self.line(level + 1, f"w[2:-2] = {self.formula(self.strip, self.scalar)}")
        else:
            self.header(level + 1, "j", "n", self.columns)
            self.line(level + 2, f"w[j] = {self.formula(self.element, self.scalar)}")
            self.columns.pop()
        total = self.pick("np.sum(w[2:-2] ** 2)", "w[2] * w[i]", "np.log(2 + np.mean(w**2))", "w @ fixed")
        self.line(level + 1, f"s += 0.1 * {total} * {self.scalar()}")
        self.rows, self.hidden = [], set()

    def stage(self, level):
        self.pick(
            self.sweep, self.sweep, self.nest, self.nest, self.on_slices, self.on_slices, self.terms, self.parallel
        )(level)

    def steps(self, level):
        trips = f"range({self.pick(1, 2, 3, 5)})"
        if self.rng.random() < 0.35:
            trips = f"ad.checkpointed({trips}{self.pick('', ', snapshots=2', ', snapshots=1')})"
        self.line(level, f"for step in {trips}:")
        for _ in range(self.rng.randint(1, self.size + 1)):
            self.stage(level + 1)


def write_loops(rng, size):
    """The prologue and the other lines of a function's body."""
    writer = LoopWriter(rng, size)
    for _ in range(rng.randint(1, size)):
        rng.choice([writer.steps, writer.stage])(1)
    vector, matrix = rng.choice(writer.vectors), rng.choice(writer.matrices)
    terms = ["s * t", f"np.sum({vector} * fixed)", f"np.mean({matrix} ** 2)", f"{writer.vectors[0]}[4] ** 2"]
    writer.line(1, "return " + " + ".join(["s", *rng.sample(terms, rng.randint(0, 3))]))
    return PROLOGUE, writer.lines
