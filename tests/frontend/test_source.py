"""Finding the source of a function, and never trusting text that is not what runs."""

import importlib.util
import linecache

import gast
import pytest

import adjoint as ad
from adjoint.frontend.source import find_definition


def load(path, content):
    path.write_bytes(content)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


CUBES = {
    "crlf": b"def f(x):\r\n    y = x * x\r\n    return y * x\r\n",
    "cr": b"def f(x):\r    y = x * x\r    return y * x\r",
    "tabs": b"if True:\n\tdef f(x):\n\t\treturn x ** 3\n",
    "latin": "# coding: latin-1\ndef f(é):\n    return é ** 3  # ß\n".encode("latin-1"),
    "mark": b"\xef\xbb\xbfdef f(x):\n    return x ** 3",
    "form_feed": b"\x0c\n# a\x0cb\ndef f(x):\n    return x ** 3\n",
    "normalised_name": "def f(ϕ):\n    return φ ** 3\n".encode(),
    "continuation": b"def f(x): y = x * \\\n  x; return y * x\n",
    "string_at_margin": b'class A:\n    def f(x):\n        """a\nb"""\n        return x ** 3\nf = A.f\n',
    "two_lambdas": b"g, f = lambda x: x * x, lambda x: x ** 3\n",
    "lambdas_after_accents": "é, g, f = 'ééééééééé', lambda x: x * x, lambda x: x ** 3\n".encode(),
    "nested_lambdas": b"f = (lambda k: lambda x: (lambda y: y ** k)(x))(3)\n",
    "lambda_in_default": b"def f(x, g=lambda x: x ** 3): return (lambda x: g(x))(x)\n",
    "constant_lambdas": b"def f(x):\n    a, b = lambda: 1, lambda: 3\n    return a() * x ** b()\n",
    "redefined": b"def f(x):\n    return x\ndef f(x):\n    return x ** 3\n",
    "decorated": b"def same(g):\n    return g\n@same\n\n@same\ndef f(\n    x,\n):\n    return x ** 3\n",
    "annotations": b"from __future__ import annotations\ndef f(x: No) -> No:\n    y: No = x\n    return y ** 3\n",
    "lambda_in_comprehension": b"def f(x):\n    return [g(x) for g in [lambda v: v ** k for k in (3,)]][0]\n",
    "private_names": b"class A:\n def __g(s, __x):\n  return (lambda: __x ** 3)()\n def f(s, x):\n  return s.__g(x)\n"
    b"f = A().f\n",
}


@pytest.mark.parametrize("name", CUBES)
def test_source_is_found(tmp_path, name):
    assert ad.grad(load(tmp_path / f"{name}.py", CUBES[name]).f, backend="python")(2.0) == 12.0


def test_function_that_pytest_has_rewritten():
    def cube(x):
        assert x > 0, "negative"
        return x**3

    assert ad.grad(cube, backend="python")(2.0) == 12.0
    with pytest.raises(AssertionError):
        ad.grad(cube, backend="python")(-2.0)


@pytest.mark.parametrize("edit", [b"3.0 * x", b"2.0 + x", b"2 * x", b"2.0 * (", b"x * 2.0 * x"])
def test_edited_file_is_refused(tmp_path, edit):
    module = load(tmp_path / "edited.py", b"def f(x):\n    return 2.0 * x\n")
    (tmp_path / "edited.py").write_bytes(b"def f(x):\n    return " + edit + b"\n")
    with pytest.raises(ad.SourceError, match="reload"):
        ad.grad(module.f, backend="python")(1.0)


def test_edit_elsewhere_in_the_file_does_no_harm(tmp_path):
    module = load(tmp_path / "grown.py", b"def f(x):\n    return 2.0 * x\n")
    (tmp_path / "grown.py").write_bytes(b"def f(x):\n    return 2.0 * x  # twice\nother = 1\n")
    assert ad.grad(module.f, backend="python")(1.0) == 2.0


def test_function_without_source_is_decompiled():
    square = eval("lambda x: x * x")
    assert ad.grad(lambda x: square(x), backend="python")(3.0) == 6.0


def test_function_that_cannot_be_decompiled_is_refused_only_when_active():
    exec("def square(x):\n match x:\n  case float(): return x * x", namespace := {})
    square = namespace["square"]
    assert ad.grad(lambda x: x * square(3.0), backend="python")(1.0) == 9.0
    with pytest.raises(ad.SourceError, match="file or a notebook"):
        ad.grad(lambda x: square(x), backend="python")(1.0)


def test_notebook_cell(monkeypatch):
    text, namespace = "import math\ndef f(x):\n    return math.sin(x)\n", {}
    monkeypatch.setitem(linecache.cache, "<cell 1>", (len(text), None, text.splitlines(True), "<cell 1>"))
    exec(compile(text, "<cell 1>", "exec"), namespace)
    assert ad.grad(namespace["f"], backend="python")(0.0) == 1.0


LAYOUTS = {
    "string at the margin": 'def f(x):\n    y = 3 * x\n    return y\n    """\ntext\n"""\n',
    "comment at the margin": "def f(x):\n    y = x\n# note\n\n    return 3 * y\nz = 1\n",
    "bracket at the margin": "def f(\n    x,\n):\n    return (3 *\nx\n)\n",
    "one line, indented": "if True:\n    def f(x): return 3 * x\nelse:\n    pass\n",
    "decorated, with tabs": "class C:\n\t@staticmethod\n\tdef f(x):\n\t\treturn 3 * x\n\tz = 1\nf = C.f\n",
    "form feed": "\fdef f(x):\n y = 3 * x\n\f return y\n",
    "no last newline": "def f(x):\n    return 3 * x",
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_a_definition_is_the_same_as_in_the_tree_of_its_whole_file(text, tmp_path):
    path, namespace = tmp_path / "layout.py", {}
    path.write_text(text)
    exec(compile(text, str(path), "exec"), namespace)
    [whole] = [node for node in gast.walk(gast.parse(text)) if isinstance(node, gast.FunctionDef)]
    found = find_definition(namespace["f"].__code__, namespace)
    assert gast.dump(found, include_attributes=True) == gast.dump(whole, include_attributes=True)
