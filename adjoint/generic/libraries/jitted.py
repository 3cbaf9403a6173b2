"""Functions that Numba has compiled. Where an active value reaches one, its Python source runs in its place."""

from __future__ import annotations

from typing import Any

from numba.np.ufunc.dufunc import DUFunc

from adjoint.generic.core.calls import call, opaque
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.tables import FAMILIES, handles_each, kernels
from adjoint.library.implicit import as_tuple
from adjoint.library.packages.jitted import python_of


def _for_jitted(function: Any) -> Any:
    if (source := python_of(function)) is None:
        return None

    def jitted(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs) if is_inert((*args, *kwargs.values())) else call(source, *args, **kwargs)

    return jitted


FAMILIES.append(_for_jitted)


@handles_each(super(DUFunc, DUFunc).__call__)  # type: ignore[misc]
def _vectorized(compiled: Any) -> Any:
    """What the `__call__` of a `vectorize` function calls, unless an argument such as a `Series` takes over."""

    def handler(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        source, (out, *_) = python_of(self), args[self.nin :] or as_tuple(kwargs.get("out"))
        if source is None or kwargs.keys() - {"out"} or is_inert((*args, out)):
            return opaque(compiled)(self, *args, **kwargs)
        result = call(source, *args[: self.nin])
        if out is not None:
            kernels.set_item(result, out, ...)
        return result if out is None else out

    return handler
