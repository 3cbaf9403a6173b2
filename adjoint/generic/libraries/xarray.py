"""xarray in generic code. It is Python over NumPy, SciPy and pandas, so it only needs to be kept off accelerators."""

from __future__ import annotations

import functools
import types
from typing import Any

import numpy as np
from xarray.core import utils

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import SCREENED, is_inert
from adjoint.generic.core.tables import FAMILIES, handles, runs_as_is
from adjoint.generic.libraries.screening import screened

SCREENED["xarray"] = lambda cls: None
runs_as_is(np.generic.__array_namespace__)
_ACCELERATORS = "flox", "numbagg", "opt_einsum"
_REDUCTIONS = "sum", "mean", "min", "max", "median", "std", "var"


def for_xarray(function: Any) -> Any:
    if type(function) is types.FunctionType and str(function.__globals__.get("__name__")).startswith("xarray."):
        # By name, since the modules of these private functions move between versions.
        if function.__qualname__ == "_push":
            return functools.partial(_fill_forward, function)
        is_reducer = function.__qualname__ == "DataArrayRolling._array_reduce"
        return _window_reducer(function) if is_reducer else screened(function)
    if type(function) is types.BuiltinFunctionType and str(function.__module__).startswith("bottleneck."):
        return _for_bottleneck(function)
    return None


FAMILIES.append(for_xarray)


def _for_bottleneck(function: Any) -> Any:
    if function.__name__ in ("rankdata", "nanrankdata"):
        return function
    if (same := getattr(np, function.__name__, None)) is None or not function.__name__.endswith(_REDUCTIONS):
        return None
    return lambda array, *args, **kwargs: (
        function(array, *args, **kwargs) if is_inert([array]) else call(same, array, *args, **kwargs)
    )


@handles(utils.module_available)
def _module_available(module: str, *args: Any, **kwargs: Any) -> bool:
    return module not in _ACCELERATORS and utils.module_available(module, *args, **kwargs)


@handles(utils.contains_only_chunked_or_numpy)
def _suits_flox(thing: Any) -> bool:
    return is_inert([thing]) and utils.contains_only_chunked_or_numpy(thing)


def _window_reducer(function: Any) -> Any:
    inner = screened(function)

    def reduce(self: Any, **options: Any) -> Any:
        return inner(self, **options if is_inert([self]) else options | {"bottleneck_move_func": None})

    return reduce


def _fill_forward(function: Any, array: Any, n: int | None = None, axis: int = -1) -> Any:
    if is_inert([array]):
        return function(array, n, axis)
    own = np.indices(array.shape)[axis]
    latest = np.maximum.accumulate(np.where(np.isnan(array), 0, own), axis)
    return call(np.take_along_axis, array, latest if n is None else np.where(own - latest > n, own, latest), axis)
