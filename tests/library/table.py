"""The one checker for library definitions and derivative rules.

A row is a line of Python whose last statement is its result. It names its inputs from `INPUTS`, which are
differentiated, and from `CONSTANTS`, which are not. NumPy running the same line is the oracle for values, types,
writes, views and exceptions; derivatives go through `check_grads`, with shadows that do not start at zero.
"""

import ast
import cmath
import copy
import functools
import io
import linecache
import math
import os
import pickle
import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from library.array_classes import CLASSES

import adjoint as ad
from adjoint.api.checks import Check

ALL_ROWS = bool(os.environ.get("ADJOINT_ALL_ROWS"))

_draw = np.random.default_rng(0)
_SHAPES = {
    "o": (), "one": (1,), "u": (3,), "v": (4,), "w": (4,), "long": (9,), "col": (3, 1), "m": (3, 4), "n": (4, 3),
    "a": (3, 3), "b": (3, 3), "t": (2, 3, 4), "batch": (2, 3, 3), "tall": (5, 3), "e": (0,), "em": (0, 3),
}  # fmt: skip
# Real inputs lie between 0.1 and 0.9, inside the domain of most functions.
INPUTS = {name: np.asarray(_draw.uniform(0.1, 0.9, shape)) for name, shape in _SHAPES.items()}
INPUTS |= {"x": 0.7, "y": 0.4, "c": 0.6 - 0.3j}
INPUTS |= {
    name: _draw.uniform(0.1, 0.9, shape) + 1j * _draw.uniform(-0.9, 0.9, shape)
    for name, shape in (("z", 4), ("za", (3, 3)))
}
CONSTANTS = {
    "i": np.array([2, 0, 2, -1]),
    "j": np.array([1, 1, 1, 0]),
    "ij": np.array([[0, 1], [2, 0]]),
    "mask": np.array([True, False, True, True]),
    "grid": np.arange(12).reshape(3, 4) % 3 == 0,
    "two": 2,
}
_MODULES = {"np": np, "math": math, "cmath": cmath, "special": scipy.special, "sla": scipy.linalg, "la": np.linalg}
_MODULES |= {"io": io, "copy": copy, "pickle": pickle, "tricks": np.lib.stride_tricks, **CLASSES}


def rows(table):
    """Run a test on each line of a table. Machine code is slow to make, so by default only the first line gets it."""
    lines = [line.strip() for line in table.strip().splitlines()]
    native = lines if ALL_ROWS else lines[:1]
    cases = [(line, tier) for line in lines for tier in ("python", "generic")] + [(line, "native") for line in native]
    return pytest.mark.parametrize(("row", "backend"), cases)


def generic_rows(table):
    return pytest.mark.parametrize("row", [line.strip() for line in table.strip().splitlines()])


@functools.cache
def function_of(row):
    """The row as a function, and the names of its parameters."""
    tree = ast.parse(row)
    names = sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} & INPUTS.keys())
    *statements, result = map(ast.unparse, tree.body)
    lines = [f"def row({', '.join(names)}):\n", *(f"    {line}\n" for line in [*statements, f"return {result}"])]
    file = f"<row {row}>"
    linecache.cache[file] = 0, None, lines, file
    namespace = {**_MODULES, **CONSTANTS, "__name__": "rows"}
    exec(compile("".join(lines), file, "exec"), namespace)
    return namespace["row"], names


def leaves(tree):
    return [leaf for item in tree for leaf in leaves(item)] if isinstance(tree, tuple | list) else [tree]


def _is_inexact(leaf):
    return np.asarray(leaf).dtype.kind in "fc"


def _random_like(tree, draw):
    if isinstance(tree, tuple | list):
        items = [_random_like(item, draw) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    if not _is_inexact(tree):
        return None
    values = draw.normal(size=np.shape(tree)) + (1j * draw.normal(size=np.shape(tree)) if np.iscomplexobj(tree) else 0)
    return np.asarray(values, tree.dtype) if isinstance(tree, np.ndarray) else type(tree)(values)


def _prepared(value, single=False, strided=False):
    """A copy of an input; if `strided`, with gaps, in reverse and in column order."""
    if not isinstance(value, np.ndarray):
        return value
    dtype = {"f": np.float32, "c": np.complex64}[value.dtype.kind] if single else value.dtype
    if not strided or not value.ndim:
        return value.astype(dtype)
    spread = np.zeros([2 * length for length in value.shape], dtype, order="F")[(slice(None, None, -2),) * value.ndim]
    spread[...] = value
    return spread


def _assert_same(found, expected, tolerance):
    for ours, theirs in zip(leaves(found), leaves(expected), strict=True):
        assert type(ours) is type(theirs), f"{type(ours)} in place of {type(theirs)}"
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


def _sharing(result, args):
    return [[bool(np.shares_memory(leaf, arg)) for arg in args] for leaf in leaves(result)]


def check_mode(row, backend, mode, single=False, strided=False):
    function, names = function_of(row)
    theirs, given = (tuple(_prepared(INPUTS[name], single, strided) for name in names) for _ in range(2))
    expected, close = function(*theirs), 2e-4 if single else 1e-11
    if given:
        value, ours = Check(function, given, rtol=None if single else 1e-7, backend=backend).check(mode)
    else:
        value, ours = ad.vjp(function, backend=backend)[0], ()
    _assert_same(value, expected, close)
    _assert_same(ours, theirs, close)
    assert _sharing(value, ours) == _sharing(expected, theirs), "a view in place of a copy, or the reverse"


def _skip_if_too_new(row):
    function, names = function_of(row)
    try:
        function(*(_prepared(INPUTS[name]) for name in names))
    except (AttributeError, ValueError) as error:
        pytest.skip(f"this NumPy cannot run the row: {error}")


def check(row, backend, forward=True):
    """Both modes. Between them, the back ends see each mode with each precision and each layout."""
    native = backend != "python"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if np.lib.NumpyVersion(np.__version__) < "2.2.0":
            _skip_if_too_new(row)
        check_mode(row, backend, "reverse", single=not native, strided=native)
        if forward:
            check_mode(row, backend, "forward", single=native, strided=not native)
    if ALL_ROWS and backend == "generic" and function_of(row)[1]:
        check_nested(row, backend)


def check_definition(row, backend):
    """A definition states no derivative, so by default one mode is enough."""
    check(row, backend, forward=ALL_ROWS or backend == "generic")


def check_second_order(row, backend):
    """Forward and reverse over reverse, for a row with one input and a real scalar result."""
    function, [name] = function_of(row)
    ad.check_grads(ad.grad(function, backend=backend), (INPUTS[name],), rtol=1e-6, backend=backend)


def check_nested(row, backend):
    """Second derivatives of any row."""
    function, names = function_of(row)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        outer = Check(function, tuple(_prepared(INPUTS[name]) for name in names), rtol=1e-5, backend=backend)
        outer.derivative("reverse").check("reverse")
        if ALL_ROWS:
            outer.derivative("forward").check("forward")


def check_raises(row, backend):
    """The derivative raises what the row itself does."""
    function, names = function_of(row)
    with pytest.raises(Exception) as expected:  # noqa: B017
        function(*(_prepared(INPUTS[name]) for name in names))
    builtin = next(cls for cls in expected.type.__mro__ if not cls.__name__.startswith(("_", "UFunc")))
    with pytest.raises(builtin) as found:
        ad.vjp(function, *(_prepared(INPUTS[name]) for name in names), backend=backend)
    assert not isinstance(found.value, ad.AdjointError)


def check_refused(row, backend):
    function, names = function_of(row)
    with pytest.raises(ad.UnsupportedError):
        value, pullback = ad.vjp(function, *(_prepared(INPUTS[name]) for name in names), backend=backend)
        pullback(_random_like(value, np.random.default_rng(1)))
