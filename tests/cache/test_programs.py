"""What a new process finds in the cache: its own program's code, and never another's."""

import functools
import math
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import adjoint as ad
from adjoint.backends.llvm import jit
from adjoint.cache import store
from adjoint.cache.objects import Uncacheable, decode, encode
from adjoint.ir.operations import Role
from adjoint.primitives.registry import USER_RULES
from adjoint.support import fingerprint as compiler
from adjoint.support.position import Position

NONE, SPECIALISER, TRANSFORMS, ALL = range(4)


MODEL = """
MODE, WEIGHT = "plain", 1.0
def inner(x, power=2):
    return math.sin(x) * x**power
def f(x):
    return WEIGHT * inner(x) if MODE == "plain" else 7.0 * x
"""
SLOPE = math.cos(0.5) * 0.25 + math.sin(0.5)


def test_the_same_program_compiles_nothing_and_gives_the_same_bits(session):
    first = ad.grad(session.start(MODEL).f)(0.5)
    assert (first, session.work) == (pytest.approx(SLOPE), ALL)
    assert (ad.grad(session.start(MODEL).f)(0.5), session.work) == (first, NONE)


@pytest.mark.parametrize(
    ("old", "new", "slope"),
    [
        ("math.sin", "math.cos", -math.sin(0.5) * 0.25 + math.cos(0.5)),
        ("power=2", "power=3", math.cos(0.5) * 0.125 + math.sin(0.5) * 0.75),
        ('= "plain", 1.0', '= "other", 1.0', 7.0),
        ('"plain", 1.0', '"plain", 3.0', 3 * SLOPE),
        ("* x**power", "/ x**power", math.cos(0.5) * 4 - math.sin(0.5) * 16),
    ],
    ids=["callee", "default", "folded global", "numeric global", "operator"],
)
def test_an_edit_that_keeps_every_position_is_seen(session, old, new, slope):
    ad.grad(session.start(MODEL).f)(0.5)
    assert ad.grad(session.start(MODEL.replace(old, new)).f)(0.5) == pytest.approx(slope)


# Ways for a function to reach the callee `CHOSEN`, none of which is in the function's own text.
ROUTES = {
    "global": "g = CHOSEN\ndef f(x): return g(x)",
    "callee's global": "g = CHOSEN\ndef h(x): return g(x)\ndef f(x): return h(x)",
    "inner function's global": "g = CHOSEN\ndef f(x): return sum(g(y) for y in [x])",
    "closure": "def make(g): return lambda x: g(x)\nf = make(CHOSEN)",
    "default": "def f(x, g=CHOSEN): return g(x)",
    "keyword default": "def f(x, *, g=CHOSEN): return g(x)",
    "table": "table = {'g': [(CHOSEN,)]}\ndef f(x): return table['g'][0][0](x)",
    "partial": "import functools\ndef h(g, x): return g(x)\nf = functools.partial(h, CHOSEN)",
    "function's attribute": "def h(): pass\nh.g = CHOSEN\ndef f(x): return h.g(x)",
    "class's attribute": "class C: g = staticmethod(CHOSEN)\ndef f(x): return C.g(x)",
    "base's method": "class B:\n  def g(self, x): return CHOSEN(x)\nclass C(B): pass\ndef f(x): return C().g(x)",
    "property": "class C:\n  g = property(lambda self: CHOSEN)\ndef f(x): return C().g(x)",
    "instance's attribute": "class C: pass\nc = C()\nc._g = CHOSEN\ndef f(x): return c._g(x)",
    "bound method": "class C:\n  def g(self, x): return CHOSEN(x)\nf = C().g",
    "field's factory": "from dataclasses import *\n@dataclass\n"
    "class C: g: object = field(default_factory=lambda: CHOSEN)\ndef f(x): return C().g(x)",
    "named tuple": "import typing\nclass C(typing.NamedTuple): g: object = CHOSEN\ndef f(x): return C().g(x)",
    "enum": "import enum\nclass C(enum.Enum): G = (CHOSEN,)\ndef f(x): return C.G.value[0](x)",
    "opaque object": "import collections\nd = collections.deque([CHOSEN])\ndef f(x): return d[0](x)",
    "module's attribute": "m = type(math)('m')\nm.g = CHOSEN\ndef f(x): return m.g(x)",
    "module passed on": "m = type(math)('m')\nm.g = CHOSEN\ndef h(k, x): return k.g(x)\ndef f(x): return h(m, x)",
    "getattr": "m = type(math)('m')\nm.g = CHOSEN\ndef f(x): return getattr(m, 'g')(x)",
    "import": "import sys\nsys.modules['a_module'].g = CHOSEN\ndef f(x):\n  from a_module import g\n  return g(x)",
    "builtin hidden": "abs = CHOSEN\ndef f(x): return abs(x)",
    "derivative": "import adjoint\ng = adjoint.differentiable(CHOSEN)\ndef f(x): return g(x)",
}


@pytest.mark.parametrize("source", ROUTES.values(), ids=ROUTES)
def test_a_callee_is_seen_however_it_is_reached(session, monkeypatch, source):
    monkeypatch.setitem(sys.modules, "a_module", type(math)("a_module"))
    for callee, slope in [("np.sin", math.cos(1)), ("np.exp", math.e), ("np.sin", math.cos(1))]:
        assert ad.grad(session.start(source.replace("CHOSEN", callee)).f)(1.0) == pytest.approx(slope)
    assert session.work < TRANSFORMS


@pytest.mark.parametrize("question", ["isinstance(part, Soft)", "issubclass(Part, Soft)", "issubclass(Part, (Soft,))"])
def test_a_registered_subclass_is_seen(session, question):
    source = "import abc\nclass Soft(abc.ABC): pass\nclass Part: pass\npart = Part()\n"
    source += f"def f(x): return x * (2 + {question})\n"
    for last, slope in [("Soft.register(Part)", 3.0), ("", 2.0), ("Soft.register(Part)", 3.0)]:
        assert ad.grad(session.start(source + last).f)(1.0) == slope


CLASSES = """
import abc, dataclasses, enum, typing
class Kind(enum.Enum):
    SOFT, HARD = 1, 2
class Point(typing.NamedTuple):
    x: float
    y: float
class Part(abc.ABC):
    @abc.abstractmethod
    def force(self, x): ...
    @property
    def gain(self): return 2.0
@dataclasses.dataclass(frozen=True)
class Spring(Part):
    k: float
    kind: Kind = Kind.SOFT
    def force(self, x): return self.gain * self.k * x**self.kind.value
class Counter:
    __slots__ = ("_total",)
    def __init__(self): self._total = 0.0
    def add(self, x): self._total += x
def f(x, spring):
    counter, point = Counter(), Point(x, 1.0)
    counter.add(spring.force(point.x) * Spring(x).force(point.y))
    return counter._total
"""


def test_a_program_with_classes_compiles_nothing(session):
    def slope(source, k):
        model = session.start(source)
        return ad.grad(model.f)(0.5, model.Spring(k))

    assert (slope(CLASSES, 3.0), session.work) == (12.0, ALL)
    assert (slope(CLASSES, 5.0), session.work) == (20.0, NONE)
    assert slope(CLASSES.replace("= 1, 2", "= 2, 1"), 3.0) == 9.0
    assert slope(CLASSES.replace("return 2.0", "return 1.0"), 3.0) == 3.0
    assert slope(CLASSES.replace("x: float\n    y", "y: float\n    x"), 3.0) == 12.0
    assert slope(CLASSES.replace("x: float\n    y", "y: float\n    x").replace("Point(x, 1", "Point(x, 2"), 3.0) == 24.0


def test_a_patched_function_of_numpy_is_seen(session, monkeypatch):
    source = "def f(x):\n    return np.sinc(x)\n"
    assert ad.grad(session.start(source).f)(1.0) == pytest.approx(-1.0)
    monkeypatch.setattr(np, "sinc", functools.wraps(np.sinc)(lambda x: 4.0 * x))
    assert ad.grad(session.start(source).f)(1.0) == 4.0


def test_a_registered_rule_is_seen(session):
    source = "def f(x):\n    return np.sin(x)\n"
    assert ad.grad(session.start(source).f)(1.0) == pytest.approx(math.cos(1))
    with mock.patch.dict(USER_RULES):
        for slope in (5.0, 6.0):
            ad.register_elementwise(np.sin, lambda x: slope)
            assert ad.grad(session.start(source).f)(1.0) == slope
    assert ad.grad(session.start(source).f)(1.0) == pytest.approx(math.cos(1))


def test_code_from_the_disk_is_still_guarded(session):
    ad.grad(session.start(MODEL).f)(0.5)
    model = session.start(MODEL)
    slope = ad.grad(model.f)
    assert (slope(0.5), session.work) == (pytest.approx(SLOPE), NONE)
    model.WEIGHT = 2.0
    assert (slope(0.5), session.work) == (pytest.approx(2 * SLOPE), NONE)
    model.MODE = "other"
    assert slope(0.5) == 7.0


def test_an_argument_whose_value_was_compiled_in_is_seen(session):
    source = "def f(a, axis):\n    return np.sum(a, axis=axis)[0]\n"
    for axis, wanted in [(0, [[1, 0], [1, 0]]), (1, [[1, 1], [0, 0]]), (1, [[1, 1], [0, 0]])]:
        assert ad.grad(session.start(source).f)(np.ones((2, 2)), axis).tolist() == wanted
    assert session.work == NONE


def test_importing_adjoint_loads_neither_the_compiler_nor_llvm():
    code = "import sys, adjoint; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"adjoint.specialize", "adjoint.transform", "adjoint.backends", "llvmlite", "scipy"} & set(loaded)


def test_constants_that_compare_equal_are_told_apart(session):
    source = "def f(x):\n    return x * math.copysign(1.0, x * +0.0)\n"
    assert ad.grad(session.start(source).f)(2.0) == 1.0
    assert ad.grad(session.start(source.replace("+0.0", "-0.0")).f)(2.0) == -1.0


def test_types_layouts_and_the_request_are_told_apart(session):
    source = "def f(a, b):\n    return a[1] * b[1] ** 2\n"
    a, b = np.arange(1.0, 5.0), np.arange(2.0, 6.0)
    for args, argnums, slope in [((a, b), 0, 9), ((a, b), 1, 12), ((a, b[::2]), 0, 16), ((a.astype("f4"), b), 0, 9)]:
        gradient = ad.grad(session.start(source).f, argnums)(*args)
        assert (gradient[1], gradient.dtype) == (slope, args[argnums].dtype)


def test_overlapping_arguments_get_code_of_their_own(session):
    source = "def f(x, a, b):\n    a[0] = x\n    return b[0] * x\n"
    a = np.full(1, 5.0)
    assert ad.grad(session.start(source).f)(3.0, a.copy(), a.copy()) == 5.0
    assert ad.grad(session.start(source).f)(3.0, a, a) == 6.0
    slope = ad.grad(session.start(source).f)
    assert (slope(4.0, a, a), session.work) == (8.0, NONE)
    assert slope(3.0, a.copy(), a.copy()) == 4.0


def test_cached_code_is_linked_with_this_processs_objects(session):
    source = """
    class Negative(Exception): pass
    def f(x):
        if x < 0: raise Negative("below zero")
        return x * x
    """
    ad.grad(session.start(source).f)(1.0)
    model = session.start(source)
    with pytest.raises(model.Negative, match="below zero"):
        ad.grad(model.f)(-1.0)
    assert session.work == NONE


def test_an_error_points_at_the_line_where_the_code_now_is(session):
    source = "def f(x, i):\n    return x[i]\n"
    for blank_lines, work in [(0, ALL), (0, NONE), (3, TRANSFORMS)]:
        with pytest.raises(IndexError) as caught:
            ad.grad(session.start("\n" * blank_lines + source).f)(np.ones(2), 5)
        assert f"model.py:{4 + blank_lines} in f" in caught.value.__notes__[0]
        assert session.work == work


def test_a_program_is_found_in_another_folder_and_points_at_its_file_there(session, tmp_path):
    for folder, work in [("here", ALL), ("there", NONE)]:
        session.path = tmp_path / folder / "model.py"
        session.path.parent.mkdir()
        with pytest.raises(IndexError) as caught:
            ad.grad(session.start(f"def f(x, i):\n    return x[i]  # {folder}\n").f)(np.ones(2), 5)
        assert f"# {folder}" in caught.value.__notes__[0] and session.work == work


LINKS = """
class Link:
    def __init__(self, k, rest): self.k, self.rest = k, rest
    def pull(self, x): return self.k * x
class Last(Link):
    def pull(self, x): return 2 * x
def chain(count, k, last=Last):
    link = last(k, None)
    for _ in range(count): link = Link(k, link)
    return link
def f(x, link):
    total = 0.0
    while link is not None:
        total += link.pull(x)
        link.k += 1.0
        link = link.rest
    return total
"""


def test_a_program_with_pools_compiles_nothing_and_puts_its_writes_back(session):
    def slope(source, count, k, last="Last"):
        model = session.start(source)
        link = model.chain(count, k, getattr(model, last))
        found = ad.grad(model.f)(1.0, link)
        assert link.k == link.rest.rest.k == k + 1
        return found

    assert (slope(LINKS, 100, 1.0), session.work) == (102.0, ALL)
    assert (slope(LINKS, 3000, 1.0), session.work) == (3002.0, NONE)
    assert slope(LINKS, 100, 1.0, "Link") == 101.0
    assert slope(LINKS.replace("2 * x", "3 * x"), 100, 1.0) == 103.0


def test_what_lies_in_a_long_list_is_seen(session):
    source = """
    class Part:
        def __init__(self, g, k): self.g, self.k = g, k
    def last(x): return 2 * x
    PARTS = [Part(abs, 1.0) for _ in range(99)] + [Part(last, 5.0)]
    def f(x): return sum(part.k * part.g(x) for part in PARTS)
    """
    assert (ad.grad(session.start(source).f)(1.0), session.work) == (109.0, ALL)
    assert (ad.grad(session.start(source.replace("5.0", "6.0")).f)(1.0), session.work) == (111.0, NONE)
    assert ad.grad(session.start(source.replace("2 * x", "3 * x")).f)(1.0) == 114.0


@pytest.mark.parametrize(
    "body",
    [
        "getattr(Part(x), 'k') + hasattr(Part, 'other')",
        "x + 0 * random.Random(0).random()",
        "dataclasses.replace(Part(1.0), k=x).k",
        "np.emath.sqrt(np.ones(9) * x * x)[0].real",
    ],
)
def test_what_is_read_by_name_or_from_a_package_compiles_nothing(session, body):
    source = f"import dataclasses, random\n@dataclasses.dataclass\nclass Part: k: float\ndef f(x): return {body}"
    slopes = [ad.grad(session.start(source).f)(2.0) for _ in range(2)]
    assert (slopes, session.work) == ([1.0, 1.0], NONE)


def test_an_attribute_that_a_module_gains_is_seen(session):
    source = "m = type(math)('m')\ndef f(x): return x * getattr(m, 'ga' + 'in', 2.0)\n"
    for last, slope in [("", 2.0), ("m.gain = 3.0", 3.0), ("m.gain = 4.0", 4.0), ("", 2.0)]:
        assert ad.grad(session.start(source + last).f)(1.0) == slope


def test_a_long_default_is_seen(session):
    source = "import typing\nclass C(typing.NamedTuple): t: tuple = (2.0,) * 70\ndef f(x): return C().t[69] * x"
    for slope in (2.0, 3.0):
        assert ad.grad(session.start(source.replace("2.0", str(slope))).f)(1.0) == slope


# What `f` multiplies by, what comes before it, and an edit that changes it.
EDITS = {
    "key past many instances": (
        "list(T)[44].b", "T = {P(i, 2): 1 for i in range(45)}", "T = {P(i, 2 + i // 44): 1 for i in range(45)}"
    ),
    "key of a subclass": (
        "list(T)[44].b", "class Q(P): pass\nT = {Q(i, 2): 1 for i in range(45)}",
        "T = {Q(i, 2 + i // 44): 1 for i in range(45)}",
    ),
    "class of a key": ("len(str(list(T)[0]))", "T = {(2,): 1}", "T = {(2.0,): 1}"),
    "sign of a key": ("math.copysign(1, list(T)[0])", "T = {0.0: 1}", "T = {-0.0: 1}"),
    "order of a set": ("list(T)[0]", "T = frozenset([1, 9])", "T = frozenset([9, 1])"),
    "defaults of a named tuple": ("P(1).b", "P.__new__.__defaults__ = (2.0,)", "P.__new__.__defaults__ = (3.0, 4.0)"),
    "__new__": ("C().b", "def g(c): return P(1, 3)\nclass C:\n  def __new__(c): return P(1, 2)", "C.__new__ = g"),
    "field of a format": ("len('{0.a}'.format(m))", "m = type(math)('m')\nm.a = 2", "m.a = 222"),
}  # fmt: skip


@pytest.mark.parametrize(("factor", "before", "edit"), EDITS.values(), ids=EDITS)
def test_an_edit_is_seen_by_the_next_call_and_by_the_next_process(session, factor, before, edit):
    source = f"import collections\nP = collections.namedtuple('P', 'a b')\n{before}\ndef f(x): return x * {factor}\n"
    model = session.start(source)
    slope, first = ad.grad(model.f), model.f(1.0)
    assert slope(1.0) == first
    edited = session.start(source + edit)
    assert ad.grad(edited.f)(1.0) == edited.f(1.0) != first
    exec(edit, vars(model))
    assert slope(1.0) == model.f(1.0)


def test_an_argument_that_is_also_a_key_is_seen(session):
    source = "import collections\nP = collections.namedtuple('P', 'a b')\ndef f(x, p, t): return x * list(t)[0].b"
    for b in (2, 3, 3):
        model = session.start(source)
        key = model.P(1, b)
        assert ad.grad(model.f)(1.0, key, {key: 1.0}) == b
    assert session.work == NONE


def test_the_careful_variant_is_kept_too(session):
    source = "def f(x):\n    return np.sum(0.0 * np.sqrt(x) + x)\n"
    assert ad.grad(session.start(source).f)(np.ones(9)).tolist() == [1.0] * 9
    for is_compiled in (True, False):
        assert ad.grad(session.start(source).f)(np.zeros(9)).tolist() == [1.0] * 9
        assert bool(session.work) is is_compiled


def test_debug_nans_gets_code_of_its_own(session):
    source = "def f(x):\n    return np.sqrt(x) * x + np.sqrt(x)\n"
    assert ad.grad(session.start(source).f)(0.0) == math.inf
    with ad.debug_nans(), pytest.raises(ad.NonFiniteError):
        ad.grad(session.start(source).f)(0.0)


def test_a_pullback_takes_its_machine_code_from_the_cache(session):
    for work in (ALL, TRANSFORMS):
        assert ad.vjp(session.start(MODEL).f, 0.5)[1](2.0) == (pytest.approx(2 * SLOPE),)
        assert session.work == work


def test_damaged_entries_cost_a_recompile(session, folder):
    ad.grad(session.start(MODEL).f)(0.5)
    for path in folder.iterdir():
        data = path.read_bytes()
        path.write_bytes(data[: len(data) // 2] + bytes(byte ^ 1 for byte in data[len(data) // 2 :]))
    for work in (ALL, NONE):
        assert (ad.grad(session.start(MODEL).f)(0.5), session.work) == (pytest.approx(SLOPE), work)


def test_another_cpu_or_another_adjoint_finds_nothing(session, monkeypatch):
    ad.grad(session.start(MODEL).f)(0.5)
    triple, cpu, features, version = jit.host()
    for module, name, value in [(jit, "host", (triple, cpu, features + ",", version)), (compiler, "_digest", "new")]:
        with monkeypatch.context() as patch:
            patch.setattr(module, name, lambda: value)
            ad.grad(session.start(MODEL).f)(0.5)
            assert session.work == ALL


def test_nothing_is_stored_once_adjoints_own_files_have_changed(session, monkeypatch):
    monkeypatch.setattr(compiler, "_at_import", compiler._at_import | {compiler.__file__: (0, 0)})
    monkeypatch.setattr(compiler, "_digest", lambda: "unchanged")
    assert ad.grad(session.start(MODEL).f)(0.5) == pytest.approx(SLOPE)
    assert store.entries() == []


def test_a_real_new_process_does_not_import_the_compiler(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, numpy as np, adjoint\n"
        "def f(a):\n    return np.sum(np.exp(a @ a))\n"
        "print(adjoint.grad(f)(np.zeros((30, 30)) + np.eye(30))[0, 0], 'adjoint.specialize' in sys.modules)\n"
    )
    cold, warm = (subprocess.check_output([sys.executable, script], text=True).split() for _ in range(2))
    assert float(cold[0]) == pytest.approx(2 * math.e)
    assert (cold[1], warm) == ("True", [cold[0], "False"])


@pytest.mark.parametrize(
    "thing",
    [
        (None, True, 1, -0.0, math.inf, 1j, "text"),
        slice(1, None, 2),
        np.float32(0.1),
        np.dtype("f4"),
        np.linalg.solve,
        Role.MOVES,
        tuple.__new__,
        functools.wraps.__code__,
        Position("a.py", 1, "f", 2, None, Position("b.py", 3, "g")),
        functools.partial(np.sum, axis=(0, 1)),
    ],
    ids=lambda thing: type(thing).__name__,
)
def test_objects_make_the_round_trip(thing):
    assert repr(decode(encode(thing, {}), [])) == repr(thing)


@pytest.mark.parametrize("thing", [[], np.ones(1), lambda: 0, mock.Mock, subprocess.run, np.dtype(">f8"), (object(),)])
def test_other_objects_are_not_written_down(thing):
    with pytest.raises(Uncacheable):
        encode(thing, {})


UNTYPED = """
LOOSE = True
class Body:
    @staticmethod
    def make(x):
        from fractions import Fraction
        return Body(x)
    def __init__(self, x):
        self.x = x
def f(x):
    bodies = [Body.make(x), Body.make(2 * x)]
    return sum(body.x**2 for body in (frozenset(bodies) if LOOSE else bodies))
"""


@pytest.mark.parametrize(
    ("old", "new", "work"),
    [
        ("", "", NONE),
        ("LOOSE = True", "LOOSE = False", ALL),
        ("frozenset(bodies)", "bodies", ALL),
        ("= x", "= x + 0", SPECIALISER),
    ],
)
def test_a_verdict_for_generic_code_lasts_until_its_reason_may_be_gone(session, monkeypatch, old, new, work):
    for source in UNTYPED, UNTYPED.replace(old, new):
        monkeypatch.setitem(sys.modules, "model", model := session.start(source))
        assert ad.grad(model.f)(0.5) == 5.0
    assert session.specialize.called == (work != NONE) and session.differentiate.called == (work == ALL)
