"""Ufuncs on arrays of objects, and those of `frompyfunc`. NumPy's own loops run, over generic code for each element."""

from __future__ import annotations

import gc
import operator
from typing import Any

import numpy as np

from adjoint.generic.core.tables import kernels, runs_as_is
from adjoint.generic.numpy.conversion import as_array, as_objects
from adjoint.generic.python.operators import BINARY, COMPARISONS, UNARY

# What a ufunc calls for each element. For any other it is the method of the same name.
_OPERATORS = {row[1]: name for name, row in (BINARY | COMPARISONS).items()} | {v: k for k, v in UNARY.items()}
_FUNCTIONS: dict[Any, Any] = {
    np.maximum: max, np.fmax: max, np.minimum: min, np.fmin: min, np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x, np.logical_and: lambda x, y: x and y, np.logical_or: lambda x, y: x or y,
    np.logical_not: operator.not_,
}  # fmt: skip
# These give integers or truth values.
_LOOKING = frozenset([np.sign, np.floor, np.ceil, np.trunc, *(getattr(np, row[1]) for row in COMPARISONS.values())])

runs_as_is(np.frompyfunc)


def is_from_python(ufunc: Any) -> bool:
    return bool(ufunc.ntypes == 1 and ufunc.__name__.endswith(" (vectorized)"))


def _for_elements(ufunc: Any) -> Any:
    if is_from_python(ufunc):
        # A ufunc shows its function to the cycle collector, and to nothing else.
        return kernels.callee(next(filter(callable, gc.get_referents(ufunc))))
    if ufunc.__name__ in _OPERATORS:
        return getattr(kernels, _OPERATORS[ufunc.__name__])
    if ufunc in _FUNCTIONS:
        return kernels.callee(_FUNCTIONS[ufunc])
    return lambda x, *others: kernels.method(x, ufunc.__name__)(*others)


def on_objects(ufunc: Any, method: str, args: list[Any], options: dict[str, Any]) -> Any:
    """`getattr(ufunc, method)(*args, **options)`, where the options hold no `out` of numbers."""
    if ufunc in _LOOKING or not ufunc.signature and not is_from_python(ufunc) and "O" not in "".join(ufunc.types):
        return getattr(ufunc, method)(*args, **options)
    if ufunc is np.matmul:
        a, b = map(as_array, args)
        factors = [a[..., None] if b.ndim > 1 else a, b[..., None, :, :] if min(a.ndim, b.ndim) > 1 else b]
        terms = on_objects(np.multiply, "__call__", factors, {})
        return on_objects(np.add, "reduce", [terms], {"axis": -2 if b.ndim > 1 else -1} | options)
    if method == "reduce" and not np.size(args[0]):
        return ufunc.reduce(*args, **options)
    loop = np.frompyfunc(_for_elements(ufunc), ufunc.nin, ufunc.nout, identity=None)
    indices = 1 if method in ("at", "reduceat") else None
    return getattr(loop, method)(*(x if k == indices else as_objects(x) for k, x in enumerate(args)), **options)
