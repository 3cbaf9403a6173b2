"""Functions that Numba has compiled. Where an active value reaches one, its Python source runs in its place."""

from __future__ import annotations

from typing import Any

from adjoint.generic.core.calls import call
from adjoint.generic.core.looking import is_inert
from adjoint.generic.core.tables import FAMILIES
from adjoint.library.packages.jitted import python_of


def _for_jitted(function: Any) -> Any:
    if (source := python_of(function)) is None:
        return None

    def jitted(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs) if is_inert((*args, *kwargs.values())) else call(source, *args, **kwargs)

    return jitted


FAMILIES.append(_for_jitted)
