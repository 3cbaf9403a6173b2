"""Functions that Numba has compiled, read from their Python source, and the names of Numba's that they use."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.np.numpy_support import as_dtype
from numba.np.ufunc.dufunc import DUFunc
from numba.typed import Dict, List

from adjoint.primitives import intrinsics
from adjoint.primitives.definitions import alias, implements
from adjoint.runtime.threads import prange

# A declared type is the name of a dtype and a rank, which is None for a scalar. None stands for any other type.
Declared = tuple[str, int | None] | None
Signature = tuple[tuple[Declared, ...], tuple[Declared, ...]]

_with_signatures: weakref.WeakKeyDictionary[Any, Callable[..., Any]] = weakref.WeakKeyDictionary()


def python_of(jitted: Any) -> Callable[..., Any] | None:
    """A Python function that computes what a `jit`, `vectorize` or `cfunc` function does. Guards call this."""
    if isinstance(jitted, Dispatcher):
        function, declared = jitted.py_func, not jitted._can_compile
    elif isinstance(jitted, DUFunc):
        function, declared = jitted._dispatcher.py_func, jitted._frozen
    elif isinstance(jitted, CFunc):
        function, declared = jitted._pyfunc, True
    else:
        return None
    # The source of Numba's own functions is written for Numba alone.
    if (function.__module__ or "numba").partition(".")[0] == "numba":
        return None
    if declared:
        if jitted not in _with_signatures:
            names = function.__code__.co_varnames[: function.__code__.co_argcount]
            _with_signatures[jitted] = functools.partial(_call_declared, function, names, _signatures(jitted))
        function = _with_signatures[jitted]
    return functools.partial(_call_elementwise, function) if isinstance(jitted, DUFunc) else function


def _signatures(jitted: Any) -> tuple[Signature, ...]:
    def declared(type: Any) -> Declared:
        if isinstance(type, numba.types.Array):
            return as_dtype(type.dtype).name, type.ndim
        return (as_dtype(type).name, None) if isinstance(type, numba.types.Number | numba.types.Boolean) else None

    if isinstance(jitted, DUFunc):
        found = list(jitted._dispatcher.overloads)
    else:
        found = [jitted._sig] if isinstance(jitted, CFunc) else jitted.nopython_signatures
    results = [s.return_type if isinstance(s.return_type, numba.types.BaseTuple) else [s.return_type] for s in found]
    return tuple((tuple(map(declared, s.args)), tuple(map(declared, types))) for s, types in zip(found, results))


def _call_declared(
    function: Any, names: tuple[str, ...], signatures: tuple[Signature, ...], /, *args: Any, **kwargs: Any
) -> Any:
    """Numba converts numbers to the declared types, and one that becomes an integer loses its derivative."""
    parameters, results = _choose(signatures, args)
    named = dict(zip(names, parameters))
    kwargs = {name: _convert(value, named.get(name)) for name, value in kwargs.items()}
    result = function(*[_convert(arg, declared) for arg, declared in zip(args, parameters)], **kwargs)
    if isinstance(result, tuple):
        return tuple(_convert(item, declared) for item, declared in zip(result, results))
    return _convert(result, results[0])


def _choose(signatures: tuple[Signature, ...], args: tuple[Any, ...]) -> Signature:
    for casting in ("equiv", "safe", "same_kind", "unsafe"):
        for signature in signatures:
            if len(args) <= len(signature[0]) and all([_fits(*pair, casting) for pair in zip(args, signature[0])]):
                return signature
    raise TypeError("the arguments fit none of the signatures that this Numba function declares")


def _fits(value: Any, declared: Declared, casting: Any) -> bool:
    if declared is None:
        return True
    if not intrinsics.is_typed(value):
        intrinsics.decline()
    if isinstance(value, np.ndarray):
        return value.ndim == declared[1] and value.dtype == np.dtype(declared[0])
    return declared[1] is None and np.can_cast(np.asarray(value).dtype, np.dtype(declared[0]), casting)


def _convert(value: Any, declared: Declared) -> Any:
    if declared is None or declared[1] is not None:
        return value
    if declared[0] == "float64":
        return float(value)
    return int(value) if declared[0] == "int64" else np.dtype(declared[0]).type(value)


def _call_elementwise(function: Any, /, *args: Any) -> Any:
    if all([np.ndim(arg) == 0 for arg in args]):
        return function(*[np.asarray(arg)[()] for arg in args])
    arrays = np.broadcast_arrays(*args)
    flat = [np.ravel(array) for array in arrays]
    return np.array([function(*[items[k] for items in flat]) for k in range(arrays[0].size)]).reshape(arrays[0].shape)


for _type in (*numba.types.number_domain, numba.types.boolean):
    alias(_type, as_dtype(_type).type)


@implements(List)
def _list(items: Any = ()) -> list[Any]:
    return list(items)


@implements(List.empty_list.__func__)
def _empty_list(cls: Any, item_type: Any, allocated: int = 0) -> list[Any]:
    return []


@implements(Dict, Dict.empty.__func__)
def _empty_dict(*args: Any, key_type: Any = None, value_type: Any = None) -> dict[Any, Any]:
    if len(args) == 1 and key_type is None:
        return dict(args[0])
    return {}


@implements(numba.prange)
def _prange(*bounds: int) -> range:
    return prange(*bounds)


@implements(numba.pndindex)
def _pndindex(*shape: Any) -> Any:
    return np.ndindex(*shape)
