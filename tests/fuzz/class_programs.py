"""Writes random classes and generators, and a program that uses them with containers.

Methods change their objects, so a call that is missed, repeated or out of order shows in the value.
"""

import re

HEADER = """import collections
import contextlib
import copy
import dataclasses
import functools
import heapq
import itertools
import operator

import numpy as np

"""

# In a template, `$` stands for a scalar, `@` for an object, `#` for an index and `?` for a condition. In a method, `~`
# stands for a formula of the object's fields and `k`, and `^` for one of the fields alone.
MEMBERS = [
    ("def step(self, k):\n self.a = np.sin(~)\n return ~",),
    ("@property\ndef size(self):\n return ^\n@size.setter\ndef size(self, k):\n self.b = np.tanh(~)", "size = Gauge()"),
    ("@functools.cached_property\ndef once(self):\n return ^",
     "def __getattr__(self, name):\n if name != 'once':\n  raise AttributeError(name)\n return ^"),
    ("def __add__(self, other):\n k = getattr(other, 'a', other)\n return type(self)(np.sin(~), ~)",),
    ("def __rmul__(self, k):\n return ~", "def __rmul__(self, k):\n self.b = np.cos(~)\n return self.b"),
    ("def __neg__(self):\n return type(self)(self.b, ^)",),
    ("def __call__(self, k):\n return ~",),
    ("def __getitem__(self, k):\n return ~\ndef __setitem__(self, index, k):\n self.a = np.sin(~ + index)",),
    ("def __iter__(self):\n yield ^\n self.b = np.sin(^)\n yield ^", "def __iter__(self):\n return iter((^, ^))"),
    ("def __lt__(self, other):\n return self.a.real < other.a.real",
     "def __lt__(self, other):\n return self.once.real < other.once.real"),
    ("def __enter__(self):\n return ^\ndef __exit__(self, cls, *_):\n self.a = np.cos(^)\n"
     " return cls is KeyError",),
]  # fmt: skip
OVERRIDES = [
    "def step(self, k):\n return super().step(~) * self.b",
    "def __call__(self, k):\n self.__own = ~\n return super().__call__(self.__own)",
    "def __iadd__(self, other):\n self.a = np.sin(^)\n return self",
    "def __radd__(self, other):\n return Base(^, other.b)",
    "def __bool__(self):\n return bool(self.a.real > 0)",
    "def __setattr__(self, name, k):\n super().__setattr__(name, 0.9 * k)",
    "def __init__(self, a, b):\n super().__init__(b, np.sin(a * b))",
]
INITIALIZERS = [
    "class Base:\n    def __init__(self, a, b):\n        self.a, self.b = a, b",
    "@dataclasses.dataclass(eq=False)\nclass Base:\n    a: float\n    b: float",
    "@dataclasses.dataclass(eq=False)\nclass Base:\n    a: float\n    b: float\n"
    "    def __post_init__(self):\n        self.b = ^",
]  # fmt: skip
HELPERS = {
    "Gauge": "class Gauge:\n def __get__(_, self, owner):\n  return ^\n def __set__(_, self, k):\n  self.a = np.sin(~)",
    "Pair": "Pair = collections.namedtuple('Pair', 'a b')",
    "stream": "def stream(self, k):\n for _ in range(3):\n  sent = yield ~\n"
              "  k = np.sin(~) if sent is None else sent\n return ~",
    "relay": "def relay(self, k):\n k = yield from stream(self, ~)\n while True:\n"
             "  try:\n   yield ~\n  except KeyError as error:\n   k = error.args[0]",
    "scaled": "@contextlib.contextmanager\ndef scaled(self, k):\n try:\n  yield ~\n finally:\n  self.b = np.sin(~)",
}  # fmt: skip
PROLOGUE = """\
s = p * 0.5
t = 0.25
j = 1
u = Base(x[0], p)
v = Derived(y[1], s)
things = [u, v, Base(m[0, 1], one[0])]
numbers = [p, x[1], y[0]]
table = collections.defaultdict(lambda: s * p, {0: x[2]})
ring = collections.deque([s, y[2]], 3)
flow = relay(v, p)
"""
SCALARS = """
    @.step($) | @($) | (0.5 * @) | @[#] | ($ * $) | ($ + $) | np.sin($) | ($ if ? else $) | sum(@) | operator.mul(*@)
    sum(stream(@, $)) | sum(k * $ for k in numbers[:3]) | Pair($, $).b | max(things).b
    sorted(things)[#].a | next(flow)
    functools.reduce(lambda a, b: np.sin(a) * b, ring) | sum(map(@, numbers[:2])) | {**table, 1: $}[j % 2 or 1]
    [a * b for a, b in zip(@, stream(@, $))][-1] | list(itertools.accumulate(@))[1] | getattr(@, 'size') | (@ or @).a
"""
ATOMS = "s | t | p | x[#] | y[#] | @.a | @.b | @.size | @.once | numbers[#] | table[#] | ring[-1] | 0.6"
OBJECTS = "(@ + @) | (-@) | Base($, $) | Derived($, $) | copy.copy(@) | copy.deepcopy(@) | min(@, @)"
STATEMENTS = """
    s = $ | t += $ | s, t = @ | s, *numbers[3:] = $, $, $ | x[#] = $ | y[#] *= $ | m[#, #] += $ | j = (j + 1) % 3
    @.a = $ | @.b *= $ | @.size = $ | @.size += $ | @[#] = $ | @[#] -= $ | u.a, v.size = $, $ | u.b = t = $
    u = @ | v += @
    things[#] = @ | things.sort() | things.reverse() | heapq.heapreplace(things, @)
    numbers.append($) | numbers[#] *= $
    numbers.extend(@) | table[#] = $ | table.pop(#, None) | table.update(enumerate(@)) | ring.append($) | ring.rotate()
    flow = relay(@, $) | s = next(flow) + flow.send($) | t = [*itertools.islice(flow, 4), flow.throw(KeyError($))][-1]
"""
# Each line is followed by a block, unless it is indented.
COMPOUNDS = [
    ("if ?:",), ("if ?:", "else:"), ("for t in @:",), ("for s in stream(@, $):",), ("for u in things[:]:",),
    ("for j, (s, t) in enumerate(things[:2]):",), ("with @ as s:",), ("with scaled(@, $) as u.a:",),
    ("with @ as t:", "    raise KeyError"),
    ("try:", "    raise ValueError($)", "except ValueError as error:", "    s = error.args[0]", "finally:"),
    ("match @, numbers:", "    case Base(a=s, size=t), [_, *_] if s.real > 0: x[#] = $", "    case _, [*_, t]: s = $"),
]  # fmt: skip


def _choices(text):
    return re.split(r" \| |\n +", text.strip())


class ClassWriter:
    def __init__(self, rng, size):
        self.rng, self.size = rng, size

    def formula(self, *names):
        a, b, c = (self.rng.choice(names) for _ in range(3))
        return self.rng.choice([f"{a} * {b}", f"np.sin({a} + {b} * {c})", f"({a} - 0.4 * {b})", f"np.cos({a}) * {b}"])

    def part(self, sign, depth):
        choose, is_leaf = self.rng.choice, depth <= 0 or self.rng.random() < 0.3
        if sign in "~^":
            return self.formula("self.a", "self.b", *"k" * (sign == "~"))
        template = {
            "$": choose(_choices(ATOMS if is_leaf else SCALARS)),
            "@": choose(["u", "v", "things[#]"] if is_leaf or self.rng.random() < 0.6 else _choices(OBJECTS)),
            "#": choose(["0", "1", "-1", "j"]),
            "?": choose(["$.real > 0.1", "@ < @", "j in table", "not @", "-0.5 < $.real < 0.5"]),
        }[sign]
        return self.fill(template, depth - 1)

    def fill(self, template, depth):
        return re.sub(r"[$#?]|@(?![a-z])|[~^]", lambda sign: self.part(sign[0], depth), template)

    def definition(self, template, level=0):
        """A template is indented by one space for each level."""
        return re.sub(r"(?m)^ *", lambda spaces: "    " * (level + len(spaces[0])), self.fill(template, 0))

    def classes(self):
        lines = [self.definition(template) for template in HELPERS.values()]
        lines += [self.fill(self.rng.choice(INITIALIZERS), 0), "    __array_ufunc__ = None"]
        lines += [self.definition(self.rng.choice(forms), 1) for forms in MEMBERS]
        lines += ["class Derived(Base):", *(self.definition(form, 1) for form in self.rng.sample(OVERRIDES, 3))]
        return "\n".join(lines)

    def block(self, level, count):
        lines = []
        for _ in range(count):
            depth = self.rng.randint(1, min(self.size + 1, 3))
            if level > self.size or self.rng.random() < 0.7:
                lines.append("    " * level + self.fill(self.rng.choice(_choices(STATEMENTS)), depth))
                continue
            for line in self.rng.choice(COMPOUNDS):
                lines.append("    " * level + self.fill(line, depth - 1))
                lines += [] if line.startswith((" ", "match")) else self.block(level + 1, self.rng.randint(1, 2))
        return lines


def write_classes(rng, size):
    """The definitions before the program, its prologue, and its other lines."""
    writer = ClassWriter(rng, size)
    lines = writer.block(1, rng.randint(2, 2 + 2 * size))
    used = "\n".join(lines)
    states = {"things": "sum(k.a * k.b for k in things)", "numbers": "sum(numbers)", "table": "sum(table.values())"}
    result = " + ".join(["s * t + u.a * v.b + u.b * v.a", *(text for name, text in states.items() if name in used)])
    return f"{HEADER}{writer.classes()}\n\n\n", PROLOGUE, [*lines, f"    return {result} + x @ y"]
