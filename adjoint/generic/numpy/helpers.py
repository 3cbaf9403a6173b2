"""Stands in for private helpers that NumPy 2.6 has moved to C, and through which its functions pass active values."""

from __future__ import annotations

import functools
from contextlib import suppress
from typing import Any

from numpy._core import _multiarray_umath as compiled  # type: ignore[attr-defined]
from numpy.lib import _function_base_impl

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.tables import handles


def _by_own_method(thing: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """A method that rejects the arguments is taken for one that only shares its name with that of arrays."""
    if (method := getattr(thing, name, None)) is not None:
        with suppress(TypeError):
            return method(*args, **kwargs)
    return _by_array_method(thing, name, *args, **kwargs)


def _by_array_method(thing: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    converter = compiled._array_converter(thing)
    method = getattr(converter.as_arrays(subok=False)[0], name)
    return converter.wrap(method(*args, **kwargs), to_scalar=False)


def _unwrapped(p: Any, discont: Any, period: Any, *, signature: Any, axis: int) -> Any:
    return vars(_function_base_impl)["_unwrap_fallback"](p, discont, period, axis)


def _handler(helper: Any, stand_in: Any, /, *args: Any, **kwargs: Any) -> Any:
    return helper(*args, **kwargs) if is_inert((*args, *kwargs.values())) else call(stand_in, *args, **kwargs)


for _name, _stand_in in {"_wrapfunc": _by_own_method, "_wrapit": _by_array_method, "_unwrap": _unwrapped}.items():
    if _helper := getattr(compiled, _name, None):
        handles(_helper)(functools.partial(_handler, _helper, _stand_in))
